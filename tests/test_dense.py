"""Full matrices against the same graphs as edge lists, which other tests hold to the oracle."""

import copy
import io
import logging

import oracle
import pytest
import torch
from calls import CALLS
from oracle import assert_close, gradient

import torchspectral as ts

ON_GRAPHS = [name for name in CALLS if name not in ("isomap", "lle", "grid prox") and not name.endswith("_graph")]


def affinities(*shape, dtype=torch.float64, bandwidth=1.0):
    """Exactly symmetric, with ones on the diagonal."""
    x = torch.randn(*shape, 3, dtype=torch.float64) * torch.tensor([1.5, 1, 0.7])
    return (-(x[..., None, :] - x[..., None, :, :]).square().sum(-1) / bandwidth).exp().to(dtype).requires_grad_()


def listed(matrix):
    return ts.Graph(torch.ones_like(matrix).nonzero().T, matrix.flatten())


def assert_same(actual, expected, inputs, tol):
    probe = torch.randn_like(expected)
    for ours, theirs in zip(*((y, *gradient((y * probe).sum(), *inputs)) for y in (actual, expected)), strict=True):
        assert (ours - theirs).norm() <= tol * (theirs.norm() + 1e-4)


INFINITE_OR_TIED = "mds", "eigsh", "eigsh of a function", "kirchhoff_index", "resistance", "mixing_time", "commute_time"


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, "full") for name in ON_GRAPHS] + [(name, "split") for name in ON_GRAPHS if name not in INFINITE_OR_TIED],
)
def test_a_matrix_is_its_edge_list(backend, name, kind):
    leaf, x = affinities(15, bandwidth=4), torch.randn(15, 2, dtype=torch.float64, requires_grad=True)
    parts = torch.tensor([0] * 9 + [1] * 5 + [2]) * (kind == "split")
    a = (leaf + leaf.T) / 2 * (parts[:, None] == parts)
    assert_same(CALLS[name](ts.as_graph(a), x), CALLS[name](listed(a), x), (leaf, x), 1e-6)


@pytest.mark.parametrize(("dtype", "tol"), [(torch.float64, 1e-7), (torch.float32, 2e-2)])
@pytest.mark.parametrize(
    "settings", [{}, {"norm": "rw", "skip_null": True}, {"norm": "none"}, {"tau": 0.5}, {"norm": "none", "tau": 2.0}]
)
@pytest.mark.parametrize("k", [1, 2, 8])
def test_block_lanczos(caplog, k, settings, dtype, tol):
    stack = affinities(3, 400, dtype=dtype, bandwidth=3)
    with caplog.at_level(logging.DEBUG, "torchspectral"):
        values, vectors = ts.eigenpairs(stack, k, **settings)
    assert "block Lanczos" in caplog.text or "none" in settings.values()
    for b, a in enumerate(stack.double()):
        expected = oracle.eigenpairs(a.detach(), settings.get("norm", "sym"), settings.get("tau", 0))[0]
        assert_close(values[b], expected[int("skip_null" in settings) :][:k], tol / 100)
        sparse = ts.eigenpairs(listed(a), k, init=vectors[b], **settings)
        assert_same(torch.cat([values[b, None], vectors[b]]), torch.cat([sparse[0][None], sparse[1]]), [stack], tol)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["clique", "blocks", "circle", "narrow", "outlier"])
def test_matrices_on_which_lanczos_fails(name, dtype):
    n, angles = 300, torch.arange(300, dtype=torch.float64) * (2 * torch.pi / 300)
    blocks = torch.arange(n) // 25
    a = (
        {
            "clique": lambda: torch.ones(n, n),
            "blocks": lambda: (blocks[:, None] == blocks) + 1e-3,
            "circle": lambda: (8 * (angles[:, None] - angles).cos()).exp(),
            "narrow": lambda: affinities(n, bandwidth=0.05).detach(),
            "outlier": lambda: (
                affinities(n).detach() * (lambda s: s[:, None] * s)(torch.tensor([1e-12] + [1] * (n - 1)))
            ),
        }[name]()
        .to(dtype)
        .requires_grad_()
    )
    values, vectors = ts.eigenpairs(a.detach(), 7, "rw")
    expected = oracle.eigenpairs(a.detach().double(), "rw")[0][:7]
    assert (values - expected).abs().max() <= 1e-3 * expected[-1] + 1e-13
    residual = oracle.laplacian(a.detach().double(), "rw") @ vectors.double() - vectors * values
    assert (residual.abs().amax(0) <= 2e-3 * vectors.abs().amax(0)).all()
    assert gradient(ts.eigenpairs(a, 7)[1][0].sum(), a)[0].isfinite().all()


@pytest.mark.parametrize("link", [1e-3, 1e-5, 1e-7, 1e-10])
@pytest.mark.parametrize("n", [30, 400])
def test_tiny_eigenvalues_of_separate_clusters_in_float32(n, link):
    side, noise = torch.arange(n) % 3, torch.rand(n, n)
    a = ((noise + noise.T) * torch.where(side[:, None] == side, 1, link)).float()
    expected = oracle.eigenpairs(a.double(), "sym")[0][1:5]
    assert_close(ts.eigenpairs(a, 5)[0][1:] / expected, torch.ones(4), 2e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (3, 7)])
def test_the_layout_of_full_matrices_is_that_of_their_list(shape):
    stack = affinities(*shape)
    g = ts.as_graph(stack)
    ours, merged = g._topology, ts.Graph(g.edge_index)._topology
    for name in ("ends", "pair_of", "share", "repeats"):
        torch.testing.assert_close(getattr(ours, name), getattr(merged, name))


@pytest.mark.parametrize("bandwidth", [2, 0.02])
@pytest.mark.parametrize("shift", [0, 1e-12, 0.5])
def test_solves_in_a_batch(bandwidth, shift):
    stack, b = affinities(3, 40, bandwidth=bandwidth), torch.randn(3, 40, 2, dtype=torch.float64)
    expected = torch.stack([ts.solve(listed(a), own, shift=shift) for a, own in zip(stack, b, strict=True)])
    assert_same(ts.solve(stack, b, shift=shift), expected, [stack], 1e-8)


def test_a_dense_graph_is_a_copy_that_can_be_saved_and_moved():
    stack = affinities(2, 5).detach()
    g, expected = ts.as_graph(stack, mask=torch.arange(10).view(2, 5) != 4), ts.degree(stack[1])
    stack *= 2
    torch.save(g, stream := io.BytesIO())
    for other in (g, torch.load(io.BytesIO(stream.getvalue())), copy.deepcopy(g), g.to("cpu"), g.to(torch.float32)):
        assert_close(ts.degree(other)[1], expected, 1e-6)
        assert ts.degree(other)[0, 4] == 0 and other.num_edges == 41 and other.batch.tolist() == [0] * 5 + [1] * 5
    assert g.edge_index is not ts.as_graph(stack).edge_index


@pytest.mark.parametrize("build", [lambda x: ts.as_graph(x @ x.T), ts.gaussian_graph])
def test_the_listed_weights_count_once_they_are_read(build):
    x = torch.rand(6, 2, dtype=torch.float64, requires_grad=True)
    g = build(x.detach())
    before = ts.degree(g)
    g.weight.mul_(2)
    assert_close(ts.degree(g), 2 * before)
    with torch.no_grad():
        weight = (g := torch.enable_grad()(build)(x)).weight
    assert all(grad.any() for grad in gradient(ts.degree(g).square().sum(), weight, x))


def test_what_is_made_in_inference_mode_still_trains():
    a, x = affinities(9).detach(), torch.randn(9, dtype=torch.float64, requires_grad=True)
    with torch.inference_mode():
        g, basis, factor = ts.as_graph(a), ts.eigenbasis(a, 9), ts.factorize(a)
    for actual, expected in (
        (ts.heat(g, x, 1), ts.heat(a, x, 1)),
        (basis.heat(x, 1), ts.heat(a, x, 1)),
        (factor.solve(x), ts.solve(a, x)),
    ):
        assert_same(actual, expected, [x], 1e-8)


def test_a_matrix_first_listed_in_inference_mode_still_trains():
    g = ts.as_graph(matrix := torch.ones(6, 6, requires_grad=True))
    with torch.inference_mode():
        ts.random_walk_encoding(g, 3)
    assert_close(*(oracle.gradient(ts.resistance(own).square().sum(), matrix)[0] for own in (g, matrix)), 1e-6)
