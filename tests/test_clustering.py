"""Spectral clustering, the eigengap and the soft cut losses."""

import oracle
import pytest
import torch
from oracle import assert_close
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import torchspectral as ts
from torchspectral._ops.cuts.clustering import METHODS
from torchspectral._ops.parts import induced


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [40, 200])
def test_every_method_recovers_blocks(method, size):
    g, blocks = ts.graphs.block_model([size, size + 10, size - 5], 0.6, 0.03)
    assert torch.equal(ts.spectral_clustering(g, 3, method), blocks)
    assert ts.suggest_k(g) == 3


@pytest.mark.parametrize("sizes", [[300, 300, 300], [2000, 30, 400, 15], [50] * 12])
def test_separated_blobs_come_out_exactly(sizes):
    blobs = torch.repeat_interleave(torch.tensor(sizes))
    g = ts.knn_graph(torch.randn(len(blobs), 3) + 20 * blobs[:, None], 10)
    assert torch.equal(ts.spectral_clustering(g, len(sizes)), blobs)


def test_touching_blobs_beside_a_far_one():
    blobs = torch.repeat_interleave(torch.tensor([400, 400, 100]))
    g = ts.knn_graph(torch.randn(900, 2) + torch.tensor([0, 3.5, 50])[blobs, None], 15)
    assert adjusted_rand_score(blobs, ts.spectral_clustering(g, 3)) > 0.93


@pytest.mark.parametrize("method", ["regularized", "auto"])
def test_polblogs(method):
    g, sides = oracle.real_graph("polblogs"), oracle.real_labels("polblogs")
    main = ts.components(g) == ts.components(g).bincount().argmax()
    wrong = int((ts.spectral_clustering(induced(g, main), 2, method) != sides[main]).sum())
    assert min(wrong, 1222 - wrong) <= 85


def test_cora_is_not_split_into_fragments():
    classes = ts.spectral_clustering(oracle.real_graph("cora"), 7)
    assert classes.bincount().max() < 0.6 * len(classes) and classes.bincount().min() > 30
    assert normalized_mutual_info_score(oracle.real_labels("cora"), classes) > 0.33


@pytest.mark.parametrize("name", oracle.ZOO)
@pytest.mark.parametrize("method", METHODS)
def test_any_graph_alone_or_in_a_batch(name, method):
    g = oracle.zoo(name)
    alone = ts.spectral_clustering(g, min(2, g.num_nodes), method)
    assert alone.unique().tolist() == [0, 1][: g.num_nodes]
    assert torch.equal(ts.spectral_clustering(oracle.union(ts.graphs.path(4), g, batch=True), 2, method)[4:], alone)


@pytest.mark.parametrize("name", ["loops and repeats", "isolated nodes", "square grid"])
def test_soft_cuts(name):
    g = oracle.learnable(oracle.zoo(name))
    p, a = torch.randn(g.num_nodes, 3, dtype=torch.float64).softmax(1).requires_grad_(), oracle.adjacency(g)
    cuts = (p * ((a - a.diag().diag()) @ (1 - p))).sum(0)
    for loss, sizes, objective in (
        (ts.normalized_cut_loss, a.sum(1) @ p, "normalized"),
        (ts.ratio_cut_loss, p.sum(0), "ratio"),
    ):
        actual, expected, mask = loss(g, p), (cuts / sizes).sum(), torch.arange(g.num_nodes) < 2
        for pair in zip(
            (actual, *oracle.gradient(actual, g.weight, p)),
            (expected, *oracle.gradient(expected, g.weight, p)),
            strict=True,
        ):
            assert_close(*pair)
        assert_close(loss(g, torch.stack([mask, ~mask], 1)), ts.cut_value(g, mask, objective))


@pytest.mark.parametrize("scale", [1e-50, 1e60])
def test_the_scale_of_the_weights_does_not_matter(scale):
    g, blocks = ts.graphs.block_model([100, 120, 90], 0.3, 0.02)
    scaled = g.with_weight(scale * g.weight.double())
    for classes in (*(ts.spectral_clustering(scaled, 3, method) for method in METHODS), ts.tv_cluster(scaled, 3)):
        assert torch.equal(classes, blocks)
    assert ts.suggest_k(scaled) == 3
    assert_close(ts.cheeger_cut(scaled, "conductance")[1], ts.cheeger_cut(g, "conductance")[1], 1e-6)


CLUSTERINGS = {method: lambda g, _, method=method: ts.spectral_clustering(g, 3, method) for method in METHODS} | {
    "flows": lambda g, _: ts.tv_cluster(g, 3, starts=3),
    "labels": lambda g, labels: ts.tv_cluster(g, 3, starts=3, labels=labels),
}


@pytest.mark.parametrize("name", CLUSTERINGS)
def test_small_members_go_together_and_get_their_own_classes(name, caplog):
    sizes = [3, 170, *torch.randint(8, 60, (12,)).tolist()]
    graphs = [oracle.weighted(ts.graphs.erdos_renyi(n, 3 / n), seed) for seed, n in enumerate(sizes)]
    labels = [torch.arange(n).where(torch.arange(n) < 3, -1) for n in sizes]
    with caplog.at_level("DEBUG", "torchspectral"):
        together = CLUSTERINGS[name](oracle.union(*graphs, batch=True), torch.cat(labels)).split(sizes)
    assert caplog.text.count("dense decomposition") <= 6
    for g, own, classes in zip(graphs, labels, together, strict=True):
        assert torch.equal(CLUSTERINGS[name](g, own), classes)


def test_a_members_ties_break_alike_beside_any_other():
    path, clique, ring = (
        make(n).edge_index for make, n in ((ts.graphs.path, 6), (ts.graphs.clique, 6), (ts.graphs.cycle, 12))
    )
    labels = torch.tensor([0, -1, -1, -1, -1, 1])
    interleaved = ts.Graph(torch.cat([2 * clique, 2 * path + 1], 1), batch=torch.arange(12) % 2)
    classes = ts.tv_cluster(interleaved, 2, labels=labels.repeat_interleave(2))
    assert torch.equal(classes[::2], ts.tv_cluster(clique, 2, labels=labels))
    faint = oracle.union(ts.Graph(ring), ts.Graph(path, torch.full((5,), 1e-12)), batch=True)
    for method in METHODS:
        assert torch.equal(ts.spectral_clustering(faint, 3, method)[:12], ts.spectral_clustering(ring, 3, method))
