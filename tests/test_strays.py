"""Clusterings and embeddings set stray components aside, and keep the real ones."""

import oracle
import pytest
import torch
from oracle import assert_close, gradient
from sklearn.metrics import adjusted_rand_score
from torch_geometric.utils import to_dense_adj

import torchspectral as ts
from torchspectral._ops.parts import induced
from torchspectral._ops.strays import stray_nodes
from torchspectral.sklearn import SpectralEmbedding

CLUSTERINGS = {
    **{
        m: lambda g, k, m=m: ts.spectral_clustering(g, k, m)
        for m in ("auto", "ratio", "shi-malik", "njw", "regularized")
    },
    "tv": ts.tv_cluster,
}
EMBEDDINGS = {
    "rw": ts.spectral_embedding,
    "none": lambda g, k: ts.spectral_embedding(g, k, "none", tau=0.1),
    "diffusion": lambda g, k: ts.diffusion_map(g, k, alpha=0.5),
}


@pytest.mark.parametrize(
    ("sizes", "k", "kept"),
    [
        ([40, 1], 2, [40]),
        ([40, 3], 2, [40]),
        ([3, 6, 4], 2, [3, 6, 4]),
        ([2000, 30, 400, 15], 4, [2000, 30, 400, 15]),
        ([2000, 30, 2, 2, 5, *[1] * 100], 3, [2000, 30]),
        ([2000, 30, *[2] * 20], 50, [2000]),
        ([2000, 30, 30, 30], 4, [2000, 30, 30, 30]),
        ([2000, 30, 30, 30], 3, [2000]),
        ([4000, 100, 100, *[2] * 90], 50, [4000, 100, 100]),
    ],
)
def test_the_rule(sizes, k, kept):
    g = oracle.union(*map(ts.graphs.path, sizes))
    expected = torch.tensor([size not in kept for size in sizes]).repeat_interleave(torch.tensor(sizes))
    in_a_batch = stray_nodes(oracle.union(ts.graphs.path(1), g, ts.graphs.path(9000), batch=True), k)
    assert torch.equal(in_a_batch[1:-9000], expected) and not in_a_batch[-9000:].any()


@pytest.mark.parametrize("name", CLUSTERINGS)
def test_nodes_numbered_from_one(name):
    edges = ts.graphs.dumbbell(20).edge_index + 1
    assert CLUSTERINGS[name](edges, 2)[1:].diff().nonzero().tolist() == [[19]]
    assert ts.suggest_k(edges) == 2


@pytest.mark.parametrize("name", ["auto", "regularized", "tv"])
def test_bitcoin_alpha(name):
    arcs = oracle.real_data("bitcoin_alpha")["arcs"]
    assert CLUSTERINGS[name](ts.Graph(arcs), 5).bincount().sort().values[-3] > 100


@pytest.mark.parametrize("build", [lambda x: ts.knn_graph(x, 10), lambda x: ts.gaussian_graph(x.double(), 0.7)])
def test_a_small_distant_blob_is_a_cluster(build):
    blobs = torch.repeat_interleave(torch.tensor([1000, 1000, 30]))
    x = torch.randn(2030, 2) + torch.tensor([[0, 0], [4, 0], [2, 14]])[blobs]
    classes = ts.spectral_clustering(build(x), 3)
    assert adjusted_rand_score(blobs, classes) > 0.88 and (classes == classes[-1]).sum() == 30


@pytest.mark.parametrize("name", EMBEDDINGS)
@pytest.mark.parametrize("k", [2, 16])
def test_all_of_cora_is_embedded_as_its_main_component(name, k):
    g = oracle.learnable(oracle.weighted(oracle.real_graph("cora")))
    main = ts.components(g) == ts.components(g).bincount().argmax()
    whole, part = EMBEDDINGS[name](g, k), EMBEDDINGS[name](induced(g, main), k)
    assert not whole[~main].any()
    assert_close(whole[main], part)
    assert_close(*(gradient(z.sin().sum(), g.weight)[0] for z in (whole, part)), 1e-7)


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_padding_changes_nothing(backend, name):
    graphs = [oracle.weighted(ts.graphs.heavy_tailed(n, 2)) for n in (9, 4, 14)] + [oracle.zoo("one node")]
    batch = oracle.union(*graphs, batch=True)
    half = to_dense_adj(batch.edge_index, batch.batch, batch.weight).requires_grad_()
    stack = half + half.mT
    for padded, matrix, g in zip(EMBEDDINGS[name](stack, 5), stack, graphs, strict=True):
        n = g.num_nodes
        alone = EMBEDDINGS[name](matrix[:n, :n], 5)
        assert not padded[n:].any()
        assert_close(padded[:n], alone)
        assert_close(*(gradient(z.sin().sum(), half)[0] for z in (padded, alone)))


def test_the_estimator_follows_the_rule():
    a = oracle.adjacency(oracle.weighted(ts.Graph(ts.graphs.grid(5, 8).edge_index + 2)))
    found = SpectralEmbedding(affinity="precomputed").fit_transform(a.numpy())
    assert_close(abs(found[2:]), oracle.eigenpairs(a[2:, 2:], "rw")[1][:, 1:3].abs(), 1e-5)
