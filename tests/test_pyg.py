"""The transforms beside PyG's own, and our layers inside its containers and loaders."""

import oracle
import pytest
import torch
from oracle import assert_close
from torch_geometric import nn, transforms
from torch_geometric.data import Batch, Data, Dataset
from torch_geometric.loader import DataLoader

import torchspectral as ts


def molecule(n, seed=0):
    edges = ts.graphs.heavy_tailed(n, 2, generator=torch.Generator().manual_seed(seed)).edge_index
    return Data(x=torch.ones(n, 2), edge_index=torch.cat([edges, edges.flip(0)], 1))


class Molecules(Dataset):
    def len(self):
        return 6

    def get(self, index):
        return molecule(12 + index, index)


@pytest.mark.parametrize("n", [20, 300])
@pytest.mark.parametrize("together", [False, True])
def test_encodings_equal_pygs(n, together):
    graphs = [molecule(n), molecule(25, 1)]
    graphs[1].edge_index = torch.cat([graphs[1].edge_index, torch.tensor([[3], [3]])], 1)
    ours, theirs = (
        transforms.Compose(
            [library.AddLaplacianEigenvectorPE(3, is_undirected=True, tol=1e-6), library.AddRandomWalkPE(7, None)]
        )
        for library in (ts.pyg, transforms)
    )
    found = ours(Batch.from_data_list(graphs)).to_data_list() if together else map(ours, graphs)
    for actual, expected in zip(found, map(theirs, graphs), strict=True):
        assert_close(actual.x, expected.x, 1e-6)
        assert_close(
            (actual.laplacian_eigenvector_pe * expected.laplacian_eigenvector_pe).sum(0).abs(), [1, 1, 1], 1e-4
        )
    assert graphs[0].x.shape == (n, 2) and "laplacian_eigenvector_pe" not in graphs[0]


@pytest.mark.parametrize("sizes", [(20, 1), (1, 20, 2, 1), (9, 14), (9, 1, 14), (8, 9, 10), (1, 1, 1), (3, 1)])
def test_molecules_in_several_pieces_get_their_spectral_embedding(sizes):
    a = torch.block_diag(*((torch.rand(size, size, dtype=torch.float64) + 0.1).triu(1) for size in sizes))
    a = a + a.T
    data = Data(edge_index=a.nonzero().T, edge_weight=a[a > 0], num_nodes=len(a))
    actual, expected = ts.pyg.AddLaplacianEigenvectorPE(4, "z")(data).z, ts.spectral_embedding(data, 4, "sym")
    assert_close(actual * (actual * expected).sum(0).sign(), expected, 1e-8)
    assert torch.equal(actual.any(0), expected.any(0))


def test_walks_follow_arcs_and_end_at_dangling_nodes():
    data = Data(edge_index=oracle.arcs().edge_index, num_nodes=7)
    for given in (data, Batch.from_data_list([data])):
        assert_close(
            ts.pyg.AddRandomWalkPE(6)(given).random_walk_pe, transforms.AddRandomWalkPE(6)(data).random_walk_pe, 1e-6
        )


def test_tiny_graphs_are_padded_and_resistances_split_again():
    pair = Data(x=torch.ones(3, 2), edge_index=torch.tensor([[0, 1], [1, 0]]))
    assert not ts.pyg.AddLaplacianEigenvectorPE(4)(pair).laplacian_eigenvector_pe[:, 2:].any()
    parts = ts.pyg.AddResistance(None)(Batch.from_data_list([pair, molecule(9)])).to_data_list()
    assert_close(parts[1].edge_attr[:, 0], ts.resistance(molecule(9)), 1e-6)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ts.pyg.AddLaplacianEigenvectorPE(2, "z"),
        lambda: ts.pyg.AddRandomWalkPE(4, "z"),
        lambda: ts.pyg.AddResistance("z"),
    ],
)
def test_gradients_reach_the_edge_weights(build):
    data = molecule(10)
    weight = (0.5 + torch.rand(data.num_edges, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda w: build()(Data(**data.to_dict(), edge_weight=w)).z.square(), weight, fast_mode=True
    )


def test_layers_in_sequential_behind_a_loader_with_workers():
    layers = [ts.nn.HeatDiffusion(learnable=True), ts.nn.TVProx(learnable=True), ts.nn.RayleighFlow(learnable=True)]
    steps = [(layer, "x, edge_index, weight, batch -> x") for layer in layers]
    model = nn.Sequential("x, edge_index, weight, batch", [(nn.GCNConv(5, 4), "x, edge_index -> x"), *steps])
    workers = {"num_workers": 1, "timeout": 120, "multiprocessing_context": "fork"}
    for batch in DataLoader(Molecules(transform=ts.pyg.AddRandomWalkPE(3, None)), 3, **workers):
        x = model(batch.x * torch.randn_like(batch.x), batch.edge_index, None, batch.batch)
        (x * torch.randn_like(x)).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert all(parameter.grad != 0 for layer in layers for parameter in layer.parameters())


def test_keywords_are_honoured_or_refused():
    data, fixed = molecule(20), ts.pyg.AddLaplacianEigenvectorPE(8, "z", random_sign=False, maxiter=50)
    for _ in range(3):
        assert_close(fixed(data).z, ts.spectral_embedding(data, 8, "sym"))
    with pytest.raises(TypeError, match="does not take sigma"):
        ts.pyg.AddLaplacianEigenvectorPE(8, sigma=0.5)


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_transforms_after_to_sparse_tensor(layout):
    graphs = [molecule(9), molecule(12)]
    for data in graphs:
        data.edge_weight = 1 + torch.rand(data.num_edges)
    steps = ts.pyg.AddRandomWalkPE(3, None), ts.pyg.AddLaplacianEigenvectorPE(2, None, random_sign=False)
    encode, sparse = transforms.Compose(steps), list(map(transforms.ToSparseTensor(layout=layout), graphs))
    assert_close(encode(Batch.from_data_list(sparse)).x, encode(Batch.from_data_list(graphs)).x, 1e-6)
    resistances = ts.pyg.AddResistance("z")(Batch.from_data_list(sparse)).z[:, 0]
    assert_close(resistances, torch.cat([ts.resistance(data) for data in sparse]), 1e-6)
