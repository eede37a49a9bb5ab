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
@pytest.mark.parametrize("dimension", [2, 20])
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
