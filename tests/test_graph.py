import copy
import io
import pickle

import networkx as nx
import numpy as np
import oracle
import pytest
import scipy.sparse as sp
import torch
from oracle import assert_close
from torch_geometric.data import Batch, Data

import torchspectral as ts

EDGES = torch.tensor([[0, 1, 2], [1, 2, 3]])


def dense(g):
    return ts.laplacian(g, "rw").to_dense()


@pytest.mark.parametrize("seed", range(10))
def test_any_listing_follows_the_conventions(backend, seed):
    generator = torch.Generator().manual_seed(seed)
    edges = torch.randint(7, (30, 2), generator=generator, dtype=torch.int32).T
    g = ts.Graph(edges, torch.rand(30, 2, generator=generator, dtype=torch.float64)[:, :1], 9)
    assert g.edge_index is edges and g.weight.shape == (30, 1)
    assert_close(dense(g), oracle.laplacian(oracle.adjacency(g), "rw"))
    unweighted, pattern = ts.Graph(edges, None, 9), (oracle.adjacency(g) > 0).double()
    assert_close(ts.degree(unweighted), pattern.sum(1))
    assert_close(ts.degree(unweighted.with_weight(unweighted.weight)), pattern.sum(1), 1e-6)
    arcs = ts.Graph(edges, g.weight, 9, directed=True)
    assert_close(ts.degree(arcs), oracle.adjacency(arcs).sum(1))


def _pyg(a):
    edges = a.nonzero().T
    return Data(edge_index=edges, edge_weight=a[tuple(edges)], edge_attr=torch.rand(edges.shape[1]), num_nodes=len(a))


FORMATS = {
    "dense": lambda a: a,
    "coo": lambda a: a.to_sparse(),
    "csr": lambda a: a.to_sparse_csr(),
    "csc": lambda a: a.to_sparse_csc(),
    "pyg": _pyg,
    "numpy": lambda a: a.numpy(),
    "scipy": lambda a: sp.csr_array(a.numpy()),
    "scipy matrix": lambda a: sp.lil_matrix(a.numpy()),
    "networkx": lambda a: nx.relabel_nodes(nx.from_numpy_array(a.numpy()), lambda i: f"node {9 - i}"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats_give_the_same_graph(name):
    a = oracle.adjacency(oracle.zoo("loops and repeats"))
    assert_close(dense(FORMATS[name](a)), oracle.laplacian(a, "rw"), 1e-7)


@pytest.mark.parametrize("name", ["dense", "coo", "csr"])
def test_gradients_reach_matrix_values(name):
    a, x = oracle.adjacency(oracle.zoo("path")), torch.randn(7, dtype=torch.float64)
    matrix = FORMATS[name](a.clone()).requires_grad_()
    ts.dirichlet_energy(matrix, x).backward()
    assert_close(matrix.grad.to_dense(), (x[:, None] - x) ** 2 / 2 * ((a > 0) | (name == "dense")))


def test_pyg_and_dense_batches():
    stack = torch.stack([oracle.adjacency(oracle.weighted(ts.graphs.cycle(6), seed)) for seed in range(3)])
    values, vectors = ts.eigenpairs(stack, 3)
    assert vectors.shape == (3, 6, 3) and ts.degree(stack).shape == (3, 6)
    assert_close(values, torch.stack([oracle.eigenpairs(a, "sym")[0][:3] for a in stack]))
    assert_close(ts.laplacian(stack) @ vectors, vectors * values[:, None])
    assert_close(ts.laplacian(stack).to_sparse().to_dense() @ vectors, vectors * values[:, None])
    assert_close(ts.eigenpairs(Batch.from_data_list([_pyg(a) for a in stack]), 3)[1], vectors.flatten(0, 1))


def test_in_place_steps_take_effect_and_are_checked():
    weight = torch.ones(3)
    g = ts.Graph(EDGES, weight)
    operator = ts.laplacian(g, "none")
    assert ts.components(g).max() == 0
    weight.data[1] = 0
    assert ts.components(g).tolist() == [0, 0, 1, 1] and operator.to_dense()[1, 2] == 0
    weight.data[1] = -1
    with pytest.raises(ValueError, match=r"weight\[1\] is -1"):
        ts.eigenpairs(g, 2)


def test_saving_keeps_the_graph_and_drops_the_caches():
    g = oracle.union(ts.graphs.grid(20, 20), ts.graphs.path(3), batch=True)
    size, values, stream = len(pickle.dumps(g)), ts.eigenpairs(g, 3)[0], io.BytesIO()
    assert len(pickle.dumps(g)) < size + 100
    torch.save(g, stream)
    for restored in (torch.load(io.BytesIO(stream.getvalue())), copy.deepcopy(g), g.to("cpu")):
        assert_close(ts.eigenpairs(restored, 3)[0], values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.Graph(EDGES, torch.tensor([1, -2.0, 1])), r"weight\[1\] is -2"),
        (lambda: ts.Graph(EDGES, torch.tensor([1, 1, torch.nan])), r"weight\[2\] is nan"),
        (lambda: ts.Graph(EDGES, torch.tensor([torch.inf, 1, 1])), r"weight\[0\] is inf"),
        (lambda: ts.Graph(EDGES, torch.ones(4)), r"weight must have shape \(3,\)"),
        (lambda: ts.Graph(EDGES, num_nodes=3), r"out of range.*edge_index\[1, 2\] is 3"),
        (lambda: ts.Graph(EDGES - 1), r"edge_index\[0, 0\] is -1"),
        (lambda: ts.Graph(EDGES * 10**12), "out of range"),
        (lambda: ts.Graph(EDGES.repeat(2, 1)), r"edge_index must have shape \(2, m\)"),
        (lambda: ts.Graph(EDGES + 0.5), "edge_index must hold integers"),
        (lambda: ts.Graph(EDGES + 2.0**24), "rounded numbers this large"),
        (lambda: ts.as_graph(np.array([[0, 1], [1, 0]])), "2 × 2 array is ambiguous"),
        (lambda: ts.Graph(np.array([[0, 1], [2, 3]])), "2 × 2, which is ambiguous"),
        (lambda: ts.resistance(EDGES, [[0, 1], [2, 3]]), "2 × 2, which is ambiguous"),
        (lambda: ts.as_graph(torch.rand(3, 3), directed=False), "not symmetric"),
        (lambda: ts.as_graph(sp.coo_array(([1.0, -2, -1], ([0, 0, 1], [1, 1, 0])))), "values must be .* at least 0"),
        (lambda: ts.laplacian(EDGES, mass=torch.ones(4, 4)), "mass must be diagonal"),
        (lambda: ts.laplacian(EDGES, mass=sp.csr_array(np.ones((4, 4)))), "mass must be diagonal"),
        (lambda: ts.Graph(EDGES, batch=torch.tensor([0, 0, 1, 1])), r"edge \(1, 2\) across batch members"),
        (lambda: ts.Graph(EDGES, None, 4, batch=torch.zeros(5).long()), r"batch must have shape \(4,\)"),
        (lambda: ts.as_graph(torch.ones(3, 3).triu()), r"not symmetric.*A \+ A.T"),
        (lambda: ts.as_graph(-torch.eye(3).flip(0)), r"adjacency\[0, 2\] is -1"),
        (lambda: ts.as_graph(torch.ones(2, 3, 3).to_sparse()), "only dense batches"),
        (lambda: ts.as_graph(np.ones((3, 4))), "square"),
        (lambda: ts.as_graph("graph.csv"), "cannot read a graph from str"),
        (lambda: ts.laplacian(EDGES, "symmetric"), "norm must be one of"),
        (lambda: ts.laplacian(EDGES, tau=-1), "tau must be"),
        (lambda: ts.laplacian(EDGES, mass=torch.zeros(4)), "mass must be"),
        (lambda: ts.laplacian(EDGES) @ torch.ones(5), r"x must have shape \(4, ...\)"),
        (lambda: ts.laplacian(nx.DiGraph([(0, 1)])), "directed"),
        (lambda: ts.laplacian(ts.graphs.path(40_000)).to_dense(), "to_sparse"),
        (lambda: ts.eigenpairs(EDGES, 5), "k is too large"),
        (lambda: ts.eigenpairs(EDGES, 4, skip_null=True), "k is too large"),
        (lambda: ts.eigenpairs(ts.graphs.path(30_000), 10_000), "k is too large"),
        (lambda: ts.eigenpairs(EDGES, 0), "k must be at least 1"),
        (lambda: ts.eigenpairs(EDGES, 2.0), "k must be an integer"),
        (lambda: ts.eigenpairs(EDGES, 2, tol=0), "tol must be"),
        (lambda: ts.eigenpairs(EDGES, 2, init=torch.ones(4, 3)), "init must have 2 columns"),
        (lambda: ts.diffusion_map(EDGES, 2, t=-1), "t must be"),
        (lambda: ts.knn_graph(torch.rand(5, 2) / 0, 2), "x must be finite"),
        (lambda: ts.knn_graph(torch.rand(5, 2), 2, bandwidth=0), "bandwidth must be"),
        (lambda: ts.gaussian_graph(torch.rand(20_000, 2)), "use knn_graph"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_learned_matrix_gets_loops_and_takes_a_batch():
    matrix = oracle.adjacency(oracle.union(ts.graphs.path(3), ts.graphs.path(2))).requires_grad_()
    assert ts.degree(ts.add_self_loops(matrix)).tolist() == [2, 3, 2, 2, 2]
    g = ts.as_graph(matrix, batch=torch.tensor([0, 0, 0, 1, 1]))
    assert ts.dirichlet_energy(g, torch.tensor([0.0, 1, 2, 0, 3])).tolist() == [2, 9]
    with pytest.raises(ValueError, match="across batch members"):
        ts.as_graph(matrix, batch=torch.tensor([0, 0, 1, 1, 1]))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint32])
def test_unsigned_edge_lists(dtype):
    edges = torch.tensor([[1, 1], [0, 2]]).to(dtype)
    assert ts.incidence(edges).to_dense().tolist() == [[-1, 1, 0], [0, 1, -1]]
    assert ts.degree(ts.add_self_loops(edges)).tolist() == [2, 3, 2]
