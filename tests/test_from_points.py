import oracle
import pytest
import torch
from oracle import assert_close, gradient

import torchspectral as ts


def reference(x, kind, bandwidth, k=4):
    squares, off = (x[:, None] - x).square().sum(2), ~torch.eye(len(x), dtype=torch.bool)
    reach = squares.sort(1).values[:, min(k, len(x) - 1)]
    chooses = squares <= reach[:, None]
    kept = {
        "knn": chooses | chooses.T,
        "mutual": chooses & chooses.T,
        "radius": squares <= x.shape[1],
        "full": off,
    }[kind]
    if bandwidth is not None:
        return torch.exp(-squares / (2 * bandwidth**2)) * kept * off
    tuned = torch.exp(-4 * squares / (x.shape[1] if kind == "radius" else reach[:, None].clamp_min(1e-9)))
    return tuned.maximum(tuned.T) * kept * off


BUILDERS = {
    "knn": lambda x, **options: ts.knn_graph(x, 4, **options),
    "mutual": lambda x, **options: ts.knn_graph(x, 4, mutual=True, **options),
    "radius": lambda x, **options: ts.radius_graph(x, x.shape[-1] ** 0.5, **options),
    "full": lambda x, **options: ts.gaussian_graph(x, k=4, **options),
}


@pytest.mark.parametrize("kind", BUILDERS)
@pytest.mark.parametrize("dimension", [2, 20, 50])
@pytest.mark.parametrize("tuned", [False, True])
def test_weights_and_gradients(backend, kind, dimension, tuned):
    x = (torch.randn(40, dimension, dtype=torch.float64) + 1000).requires_grad_()
    sigma = torch.tensor(1.5, dtype=torch.float64, requires_grad=True)
    batch, bandwidth = torch.tensor([0] * 20 + [1] * 3 + [3] * 16 + [4]), None if tuned else sigma
    order, probe = torch.randperm(40), torch.randn(40, 40)
    blocks = torch.block_diag(*(reference(part, kind, bandwidth) for part in x.split([20, 3, 16, 1])))
    cases = [
        (BUILDERS[kind](x, bandwidth=bandwidth), reference(x, kind, bandwidth)),
        (BUILDERS[kind](x[order], bandwidth=bandwidth, batch=batch[order]), blocks[order][:, order]),
    ]
    for g, expected in cases:
        assert_close(oracle.adjacency(g), expected)
        for pair in zip(*(gradient((a * probe).sum(), x, sigma) for a in (oracle.adjacency(g), expected)), strict=True):
            assert_close(*pair)


@pytest.mark.parametrize("dimension", [2, 20])
def test_duplicate_points(backend, dimension):
    x = torch.randn(3, dimension).repeat(8, 1).requires_grad_()
    g = ts.knn_graph(x, 4)
    assert (g.weight == 1).all() and (ts.degree(g) >= 4).all()
    assert not gradient(g.weight.sum(), x)[0].any()


def test_a_stack_of_clouds_is_a_dense_batch():
    x = torch.randn(3, 30, 2, dtype=torch.float64)
    assert_close(ts.spectral_embedding(ts.knn_graph(x, 6), 2)[1], ts.spectral_embedding(ts.knn_graph(x[1], 6), 2))


@pytest.mark.parametrize("x", [1_700_000_000 + 7 * torch.arange(1000), 1_700_000_000 * 10**9 + 7 * torch.arange(1000)])
def test_large_integers_are_not_rounded(x):
    g, expected = ts.knn_graph(x[:, None], 4), ts.knn_graph(7 * torch.arange(1000.0)[:, None], 4)
    assert g.dtype == torch.float32 and torch.equal(g.edge_index, expected.edge_index)
    assert_close(g.weight, expected.weight, 1e-7)
    assert_close(*(ts.image_graph(image.view(25, 40)).weight for image in (x, (x - x[0]).float())), 1e-6)


def test_a_list_of_floats_is_not_rounded():
    assert ts.components(ts.knn_graph([[1.7e9 + i] for i in range(500)], 2)).max() == 0


def test_fewer_points_than_neighbours():
    x = torch.randn(5, 3)
    assert_close(oracle.adjacency(ts.knn_graph(x, 10)), reference(x, "full", None, 10), 1e-6)
    assert ts.knn_graph(x[:1], 10).num_edges == 0


@pytest.mark.parametrize("dimension", [3, 40])
def test_a_pile_of_equal_points_makes_no_hub(dimension):
    x = torch.cat([torch.zeros(100_000, dimension), 10 + torch.randn(50, dimension)])
    g = ts.knn_graph(x, 10)
    assert ts.components(g).bincount().tolist() == [100_000, 50]
    assert 10 <= ts.degree(g)[:100_000].min() <= ts.degree(g).max() <= 20


@pytest.mark.parametrize("dimension", [3, 100])
@pytest.mark.parametrize("bandwidth", [None, 9.0])
@pytest.mark.parametrize("kind", ["plain", "far clusters", "duplicates"])
def test_full_graphs_in_float32(kind, bandwidth, dimension):
    x = torch.randn(2, 30, dimension) + 1e5 * (kind == "far clusters") * (torch.arange(30) % 2)[:, None]
    x = (x[:, torch.arange(30) // 10] if kind == "duplicates" else x).requires_grad_()
    g, probe = ts.gaussian_graph(x, bandwidth, k=4), torch.randn(30, 2)
    results = (
        ts.heat(g, probe.expand(2, 30, 2), 1.0)[1],
        ts.heat(reference(x[1].double(), "full", bandwidth), probe, 1.0),
    )
    assert g.num_edges == 870
    assert_close(*results, 1e-5)
    assert_close(*(gradient((y * probe).sum(), x)[0] for y in results), 1e-4)
