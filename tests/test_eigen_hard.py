"""Graphs on which iterative eigensolvers miss eigenvalues, stall or lose accuracy."""

import math

import oracle
import pytest
import torch
from oracle import assert_close, gradient

import torchspectral as ts
from torchspectral import _kernels
from torchspectral._solvers.eigen.policy import Policy


def check_pairs(g, expected, norm="none", **options):
    g = oracle.learnable(g)
    values, vectors = ts.eigenpairs(g, len(expected), norm, **options)
    exact, top = vectors.detach().double(), float(expected[-1])
    rounding = 4 * torch.finfo(g.dtype).eps * (float(ts.degree(g).detach().max()) if norm == "none" else 1)
    assert (values.detach() - expected).abs().max() <= 1e-3 * top + 1e-7 * rounding + 1e-14 * (
        rounding / torch.finfo(g.dtype).eps
    )
    assert (ts.laplacian(g, norm) @ exact - exact * values).norm(dim=0).max() <= 1e-3 * top + rounding
    assert_close(exact.T @ exact, torch.eye(len(expected)), 1e-4)
    assert gradient((vectors * torch.randn_like(vectors)).sum(), g.weight)[0].isfinite().all()


def lattice_spectrum(*sides):
    lines = [2 - 2 * torch.cos(math.pi * torch.arange(side, dtype=torch.float64) / side) for side in sides]
    return sum(torch.meshgrid(*lines, indexing="ij")).flatten().sort().values


@pytest.mark.parametrize("sides", [(50_000,), (250, 250), (25, 25, 25), (3, 4000), (2,) * 13])
def test_lattices(sides):
    check_pairs(ts.graphs.grid(sides), lattice_spectrum(*sides)[:16])


def test_a_long_path_on_both_back_ends(backend):
    g = ts.graphs.path(1500)
    vectors = ts.eigenpairs(g, 2, "none")[1]
    assert_close(vectors[:, 1], torch.cos(math.pi * (torch.arange(1500) + 0.5) / 1500) / 750**0.5, 1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_multiplicity_beyond_the_block(backend, dtype):
    check_pairs(ts.graphs.star(3000).to(dtype), torch.tensor([0.0] + [1.0] * 9))
    check_pairs(ts.graphs.clique(200).to(dtype), torch.tensor([0.0] + [200.0] * 9))
    copies = oracle.union(*[ts.graphs.path(30)] * 40).to(dtype)
    check_pairs(copies, lattice_spectrum(30)[1].expand(10), skip_null=True)


@pytest.mark.parametrize("link", [1e-3, 1e-7, 1e-12, 1e-25])
@pytest.mark.parametrize("k", [8, 20])
def test_nearly_disconnected_clusters(link, k):
    parts = oracle.union(*[ts.graphs.expander(100, 6)] * 12)
    links = ts.graphs.cycle(12).edge_index * 100
    g = ts.Graph(torch.cat([parts.edge_index, links], 1), torch.cat([parts.weight.float(), torch.full((12,), link)]))
    check_pairs(g, oracle.eigenpairs(oracle.adjacency(g), "sym")[0][:k].clamp_min(0), "sym")


def random_graph(generator):
    def draw(low, high):
        return int(torch.randint(low, high, (), generator=generator))

    families = [
        lambda: ts.graphs.grid(draw(2, 20), draw(5, 30)),
        lambda: ts.graphs.heavy_tailed(draw(50, 400), draw(1, 4), generator=generator),
        lambda: ts.graphs.erdos_renyi(draw(100, 400), 0.01, generator=generator),
        lambda: ts.graphs.lollipop(draw(5, 40), draw(20, 200)),
        lambda: ts.graphs.tree(draw(50, 400), draw(2, 6)),
        lambda: ts.graphs.small_world(draw(50, 400), generator=generator),
    ]
    g = oracle.union(*(families[draw(0, 6)]() for _ in range(draw(1, 4))))
    decades, scale = (0, 0, 2, 6, 12)[draw(0, 5)], (1, 1, 1e-12, 1e12)[draw(0, 4)]
    weight = scale * 10 ** (-decades * torch.rand(g.num_edges, generator=generator, dtype=torch.float64))
    return (
        g.with_weight(weight.to((torch.float32, torch.float64)[draw(0, 2)])),
        draw(1, 24),
        ("none", "sym")[draw(0, 2)],
    )


@pytest.mark.parametrize("seed", [*range(40), 1567, 1578, 1721, 2435, 2655])
def test_random_graphs(seed):
    g, k, norm = random_graph(torch.Generator().manual_seed(seed))
    nullity = int(ts.components(g).max()) + 1
    expected = oracle.eigenpairs(oracle.adjacency(g), norm)[0][nullity : nullity + k].clamp_min(0)
    check_pairs(g, expected, norm, skip_null=True)


@pytest.mark.parametrize("family", ["grid", "heavy_tailed"])
@pytest.mark.parametrize("missing", [1, 5, 9, None])
def test_a_warm_start_finds_what_init_lacks(family, missing):
    g = oracle.weighted(ts.graphs.grid(30, 40) if family == "grid" else ts.graphs.heavy_tailed(1200))
    values, vectors = oracle.eigenpairs(oracle.adjacency(g), "sym")
    init = vectors[:, [i for i in range(11) if i != missing]] if missing else torch.ones(1200, 10)
    check_pairs(g.to(torch.float32), values[:10], "sym", init=init)


def test_outliers_with_tiny_degrees_get_right_entries_and_gradients():
    x = torch.cat([torch.rand(400, 2), torch.tensor([[1.6, 0.5], [0.5, -0.35]])]).requires_grad_()
    g, probe = ts.knn_graph(x, 8, bandwidth=0.08), torch.randn(402, 3)
    assert ts.degree(g).min() < 1e-10
    embedding, expected = ts.spectral_embedding(g, 3), oracle.eigenpairs(oracle.adjacency(g), "rw")[1][:, 1:4]
    expected = expected * (expected * embedding).sum(0).sign()
    assert_close(embedding, expected, 1e-3)
    assert_close(gradient((embedding * probe).sum(), x)[0], gradient((expected * probe).sum(), x)[0], 1e-2)


def test_a_stall_raises(monkeypatch, choose):
    choose(widest_block=16)
    monkeypatch.setattr(Policy, "choose", lambda *_: lambda residual, _: torch.randn_like(residual))
    with pytest.raises(ts.ConvergenceError, match="residual of .*tol"):
        ts.eigenpairs(ts.graphs.grid(40, 40), 4)


@pytest.mark.parametrize("norm", ["none", "sym"])
@pytest.mark.parametrize("tau", [0.1, 30.0, 1e6])
@pytest.mark.parametrize("side", [8, 25])
def test_a_large_tau_costs_no_accuracy(norm, tau, side):
    g = oracle.learnable(oracle.weighted(ts.graphs.grid(side, side + 7)).to(torch.float32))
    values, vectors = ts.eigenpairs(g, 4, norm, tau=tau)
    expected, basis = (part[..., :4] for part in oracle.eigenpairs(oracle.adjacency(g), norm, tau))
    assert_close(values, expected, 1e-6)
    assert_close(vectors @ vectors.T, basis @ basis.T, 1e-3)
    probe = torch.randn(g.num_nodes)
    actual, reference = (gradient((probe @ v.float()).square().sum(), g.weight)[0] for v in (vectors, basis))
    assert (actual - reference).norm() < 1e-2 * reference.norm()


@pytest.mark.parametrize("norm", ["none", "sym"])
@pytest.mark.parametrize("scale", [1, 1e-20])
def test_weights_far_below_tau(norm, scale):
    g = ts.knn_graph(torch.randn(400, 64), 8, bandwidth=1.0)
    g = g.with_weight(g.weight * scale)
    check = oracle.eigenpairs(oracle.adjacency(g), norm, 0.01)[0][:4]
    values, vectors = ts.eigenpairs(g := oracle.learnable(g), 4, norm, tau=0.01)
    assert_close(values, check, 1e-6)
    assert not gradient(vectors[0].sum(), g.weight)[0].isnan().any()


def test_backward_on_a_spectrum_too_crowded_for_tol_needs_no_factor(monkeypatch):
    monkeypatch.setattr(Policy, "try_harder", lambda _: False)
    g = oracle.learnable(ts.graphs.expander(20_000, 8))
    vectors = ts.eigenpairs(g, 16, tol=2e-2)[1]
    assert gradient((vectors * torch.randn_like(vectors)).sum(), g.weight)[0].isfinite().all()


@pytest.mark.parametrize("seed", range(6))
def test_tiny_decompositions_agree_with_lapack(seed):
    torch.manual_seed(seed)
    stacks = []
    for n in (1, 2, 3, 7, 30, 64, 65):
        plain = torch.randn(4, n, n, dtype=torch.float64)
        grades = 10 ** (-30.0 * seed * torch.rand(4, n, 1, dtype=torch.float64) ** 3)
        kinds = plain, plain * grades * grades.mT, (plain > 1.5).double(), 0 * plain, 0 * plain + 1, plain * 1e200
        stacks += [kind + kind.mT for kind in kinds]
    for stack, (values, vectors) in zip(stacks, _kernels.cpu.eigh([stack.tril() for stack in stacks]), strict=True):
        scale = stack.abs().amax((1, 2), keepdim=True).clamp_min(1e-300)
        expected, identity = torch.linalg.eigvalsh(stack / scale), torch.eye(stack.shape[1])
        assert (values / scale[:, 0] - expected).abs().max() < 1e-12
        assert ((stack @ vectors - vectors * values[:, None]) / scale).abs().max() < 1e-12
        assert (vectors.mT @ vectors - identity).abs().max() < 1e-13


@pytest.mark.parametrize("nodes", [12, 400])
def test_a_shift_that_leaves_only_one_member_singular(nodes):
    graphs, probe = (ts.graphs.cycle(nodes), ts.graphs.lollipop(4, nodes - 4)), torch.randn(2 * nodes).double()
    g = oracle.learnable(oracle.union(*graphs, batch=True).to(torch.float64))
    a = oracle.adjacency(g).view(2, nodes, 2, nodes).diagonal(0, 0, 2).movedim(-1, 0)
    scale = (a.sum(2, keepdim=True) + 0.5).rsqrt()
    expected = torch.linalg.eigh(torch.eye(nodes) - scale * a * scale.mT)[1][..., 0].flatten()
    losses = [vector.abs() @ probe for vector in (ts.eigenpairs(g, 3, tau=0.5)[1][:, 0], expected)]
    torch.testing.assert_close(*losses)
    step = torch.randn_like(g.weight) * 1e-7
    ahead, behind = (
        ts.eigenpairs(g.with_weight(g.weight + s), 3, tau=0.5)[1][:, 0].abs() @ probe for s in (step, -step)
    )
    torch.testing.assert_close(oracle.gradient(losses[0], g.weight)[0] @ step, (ahead - behind) / 2, atol=0, rtol=1e-3)
