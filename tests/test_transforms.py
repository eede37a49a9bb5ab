"""Every autograd transform, by value, against finite differences or plain reverse mode."""

import oracle
import pytest
import torch
from oracle import assert_close
from torch import func

import torchspectral as ts


def projector(vectors):
    return vectors[:8] @ vectors[:8].T


def signal(g):
    return torch.linspace(-1, 2, 2 * g.num_nodes, dtype=torch.float64).view(-1, 2).sin()


def everything(pairs):
    return torch.cat([pairs[0].flatten(), pairs[1][:: len(pairs[1]) // 6].flatten()])


def small():
    return oracle.weighted(ts.graphs.lollipop(4, 3))


def large():
    return oracle.weighted(ts.graphs.grid(9, 12))


# Each case maps a graph and three more parameters to a tensor.
CASES = {
    "laplacian": (small, lambda g, p: ts.laplacian(g, tau=p[0]) @ (signal(g) * p[1:])),
    "energy": (small, lambda g, p: ts.dirichlet_energy(g, signal(g) * p[1:], "sym")),
    "dense eigenpairs": (small, lambda g, p: everything(ts.eigenpairs(g, 3, tau=p[0]))),
    "iterative eigenpairs": (large, lambda g, p: everything(ts.eigenpairs(g, 3, "rw", tol=1e-12))),
    "mass": (large, lambda g, p: everything(ts.eigenpairs(g, 3, mass=2 + signal(g)[:, 0] * p[0], tol=1e-12))),
    "null vectors": (lambda: oracle.zoo("disconnected"), lambda g, p: everything(ts.eigenpairs(g, 4, "rw"))),
    "part of the null space": (
        lambda: oracle.zoo("disconnected"),
        lambda g, p: everything(ts.eigenpairs(g, 2)),
    ),
    "skip_null": (
        lambda: oracle.union(large(), small()),
        lambda g, p: everything(ts.eigenpairs(g, 2, skip_null=True)),
    ),
    "strays": (
        lambda: oracle.union(ts.graphs.path(1), large(), ts.graphs.path(2)),
        lambda g, p: ts.diffusion_map(g, 2)[::9],
    ),
    "batch": (
        lambda: oracle.union(small(), oracle.zoo("path"), batch=True),
        lambda g, p: ts.spectral_embedding(g, 2),
    ),
    "dense filter": (small, lambda g, p: ts.heat(oracle.adjacency(g), signal(g) * p[0], p[1:], tau=p[0])),
    "dense solve": (small, lambda g, p: ts.solve(oracle.adjacency(g), signal(g) * p[1:])),
    "dense embedding": (
        small,
        lambda g, p: ts.diffusion_map(ts.as_graph(oracle.adjacency(g), mask=torch.arange(7) < 6), 2, p[1], alpha=p[0]),
    ),
    "heat": (small, lambda g, p: ts.heat(g, signal(g) * p[0], p[1:])),
    "heat with tau": (small, lambda g, p: ts.heat(g, signal(g), p[1], "none", tau=p[0])),
    "ppr": (small, lambda g, p: ts.ppr(g, signal(g) * p[1:], p[0], "col")),
    "appnp": (small, lambda g, p: ts.ppr(g, signal(g), p[:2], steps=4)),
    "polynomial": (small, lambda g, p: ts.polynomial_filter(g, signal(g), p, "none")),
    "filter at ties": (
        lambda: oracle.zoo("cycle"),
        lambda g, p: ts.spectral_filter(g, signal(g), lambda v: 1 / (p[0] + v), k=5),
    ),
    "filter": (small, lambda g, p: ts.spectral_filter(g, signal(g), lambda v: (v[:, None] * p[1:]).cos() * p[0])),
    "basis at ties": (lambda: oracle.zoo("cycle"), lambda g, p: ts.eigenbasis(g, 5, "rw").heat(signal(g), p[1:])),
    "diagonal at ties": (
        lambda: oracle.zoo("cycle"),
        lambda g, p: ts.eigenbasis(g, 5).diagonal(lambda v: (-v[:, None] * p).exp()),
    ),
    "factor": (small, lambda g, p: ts.factorize(g, shift=p[0]).solve(signal(g) * p[1:])),
    "directed ppr": (oracle.arcs, lambda g, p: ts.ppr(g, signal(g) * p[1:], p[0])),
    "directed walk": (oracle.arcs, lambda g, p: ts.lazy_walk(g, signal(g), 3, laziness=p[0])),
    "walk encoding": (small, lambda g, p: ts.random_walk_encoding(g, 4)),
    "pagerank": (oracle.arcs, lambda g, p: ts.pagerank(g, p[0], personalization=p[1] + signal(g)[:, 0] ** 2)),
    "katz": (small, lambda g, p: ts.katz(g, p[0] / 4)),
    "centrality": (small, lambda g, p: ts.eigenvector_centrality(g)),
    "directed centrality": (oracle.arcs, lambda g, p: ts.eigenvector_centrality(g)),
    "solve": (small, lambda g, p: ts.solve(g, signal(g) * p[1:], shift=p[0])),
    "singular solve": (lambda: oracle.zoo("disconnected"), lambda g, p: ts.solve(g, signal(g) * p[1:])),
    "iterative solve": (
        lambda: oracle.weighted(ts.graphs.grid(21, 20)),
        lambda g, p: ts.solve(g, signal(g) * p[1:])[::40],
    ),
    "harmonic": (small, lambda g, p: ts.harmonic(g, signal(g) * p[1:], torch.arange(7) % 3 == 0)),
    "poisson": (small, lambda g, p: ts.propagate_labels(g, torch.eye(7, 2).double() * p[1:])),
    "consistency": (
        small,
        lambda g, p: ts.propagate_labels(g, torch.eye(7, 2).double() * p[1:], "consistency", teleport=p[0]),
    ),
    "soft labels": (small, lambda g, p: ts.propagate_labels(g, [0, -1, -1, 1, -1, -1, 0], "soft", fidelity=p[0])),
    "commute time": (lambda: oracle.zoo("disconnected"), lambda g, p: ts.commute_time(g)),
    "solved resistance": (
        lambda: oracle.weighted(ts.graphs.expander(402)),
        lambda g, p: ts.resistance(g, [(0, 9), (5, 70)]),
    ),
    "resistance matrix": (small, lambda g, p: ts.resistance_matrix(g)),
    "kirchhoff": (small, lambda g, p: ts.kirchhoff_index(g) + ts.kirchhoff_index(g, samples=3)),
    "sketch": (small, lambda g, p: ts.resistance_embedding(g, 3) * ts.leverage_scores(g, dim=9)[0]),
    "total variation": (
        small,
        lambda g, p: ts.total_variation(g, signal(g) * p[1:]) * ts.total_variation(g, signal(g), huber=p[1]),
    ),
    "tv prox": (small, lambda g, p: ts.tv_prox(g, signal(g) * p[2], p[:2] / 4, mass=2 + p[0] * signal(g)[:, 0])),
    "huber prox": (small, lambda g, p: ts.tv_prox(g, signal(g) * p[2], p[0] / 2, huber=p[1] / 3)),
    "unrolled prox": (small, lambda g, p: ts.tv_prox(g, signal(g) * p[2], p[0] / 4, huber=p[1] / 9, iterations=4)),
    "tv spectrum": (small, lambda g, p: ts.tv_spectrum(g, signal(g)[:, 0] * p[2], p[0] / 8, 2).bands),
    "median flow": (
        small,
        lambda g, p: torch.cat(
            ts.rayleigh_flow(g, signal(g)[:, 0] + signal(g)[:, 1] ** 2 * p[1], center="median", steps=2, pace=p[0] / 3)
        ),
    ),
    "smoothed flow": (
        small,
        lambda g, p: ts.rayleigh_flow(
            g, signal(g)[:, 0], p=1 + p[0], center="median", steps=1, dt=p[2] / 4, smoothing=p[1] / 4, huber="auto"
        )[0],
    ),
    "multiclass flow": (small, lambda g, p: ts.multiclass_flow(g, signal(g) ** 3 * p[1:], steps=1, pace=p[0] / 5)[0]),
    "eigsh": (small, lambda g, p: everything(ts.eigsh(p[0] * oracle.adjacency(g), 2, "largest"))),
    "scaling at ties": (lambda: oracle.zoo("cycle"), lambda g, p: projector(ts.kernel_pca(oracle.adjacency(g), 2))),
    "min cut": (small, lambda g, p: ts.min_cut(g, 0, 6)[1] ** 2 + ts.sweep_cut(g, signal(g)[:, 0])[1]),
    "mixing time": (small, lambda g, p: ts.mixing_time(g, p[1])),
    "ties": (lambda: oracle.zoo("cycle"), lambda g, p: projector(ts.spectral_embedding(g, 2, "sym"))),
    "diffusion map": (
        lambda: oracle.zoo("cycle"),
        lambda g, p: projector(ts.diffusion_map(g, 4, p[0], alpha=p[1])),
    ),
    "commute embedding": (lambda: oracle.zoo("clique"), lambda g, p: projector(ts.commute_embedding(g, 3))),
}


@pytest.fixture(params=CASES)
def case(request, iterative, monkeypatch):
    """A function of six parameters, three of which move the weights."""
    build, call = CASES[request.param]
    g = build()
    moves = 0.3 * torch.randn(g.num_edges, 3, dtype=torch.float64)
    point = torch.tensor([0, 0, 0, 0.7, 0.4, 1.3], dtype=torch.float64)
    return lambda p: call(
        ts.Graph(g.edge_index, g.weight * (moves @ p[:3]).exp(), g.num_nodes, batch=g.batch, directed=g.directed), p[3:]
    ), point


def test_finite_differences(backend, case):
    f, point = case
    assert torch.autograd.gradcheck(f, point.requires_grad_(), check_forward_ad=True, fast_mode=True)
    # A step of 1e-6 splits ties by so little that the differences of gradients are mostly rounding.
    assert torch.autograd.gradgradcheck(f, point, eps=1e-4, check_fwd_over_rev=True, fast_mode=True)


def test_torch_func(case):
    f, point = case
    probe, direction = torch.randn_like(f(point)), torch.randn_like(point)

    def loss(p):
        return (f(p) * probe).sum()

    slope, hessian = (
        torch.autograd.functional.jacobian(loss, point),
        torch.autograd.functional.hessian(loss, point),
    )
    assert_close(func.grad(loss)(point), slope)
    assert_close(func.jvp(loss, (point,), (direction,))[1], slope @ direction)
    assert_close(func.hessian(loss)(point), hessian, 1e-7)
    assert_close(func.jacrev(func.jacfwd(loss))(point), hessian, 1e-7)
    points = torch.stack([point, point + 0.1])
    assert_close(func.vmap(f)(points), torch.stack([f(p) for p in points]))
    assert_close(func.vmap(func.grad(loss))(points), torch.stack([func.grad(loss)(p) for p in points]))
    try:
        assert_close(func.jacfwd(func.jacfwd(loss))(point), hessian, 1e-7)
    except NotImplementedError as error:
        assert "nest forward mode" in str(error)


def test_knn_weights_under_torch_func():
    x = torch.randn(12, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: ts.knn_graph(x, 3).weight, x)
    expected = torch.autograd.functional.jacobian(lambda x: ts.knn_graph(x, 3).weight, x)
    for transform in (func.jacrev, func.jacfwd):
        assert_close(transform(lambda x: ts.knn_graph(x, 3).weight)(x.detach()), expected)


def test_vmap_over_dense_matrices():
    stack = torch.stack([oracle.adjacency(oracle.weighted(small(), seed)) for seed in range(2)])
    assert_close(func.vmap(lambda a: ts.eigenpairs(a, 3)[1])(stack), ts.eigenpairs(stack, 3)[1])


def test_compile():
    layer, x = (
        ts.nn.DiffusionMap(3, learnable=True),
        torch.rand(200, 3, dtype=torch.float64, requires_grad=True),
    )

    def loss(x):
        g = ts.knn_graph(x.tanh(), 6)
        return (
            ts.heat(g, ts.laplacian(g) @ layer(g), layer.t).sin().sum()
            + ts.eigenpairs(g.with_weight(g.weight * 2), 3, "none")[0].sum()
        )

    actual, expected = torch.compile(loss)(x), loss(x)
    assert_close(actual, expected)
    for pair in zip(*(torch.autograd.grad(value, (x, layer.raw_t)) for value in (actual, expected)), strict=True):
        assert_close(*pair, 1e-6)


def test_a_graph_first_used_in_inference_mode_still_trains():
    edges = small().edge_index
    with torch.inference_mode():
        g = ts.Graph(edges, batch=torch.zeros(7, dtype=torch.long))
        ts.eigenpairs(g, 2)
    assert torch.autograd.gradcheck(lambda w: ts.eigenpairs(g.with_weight(w), 2), small().weight.requires_grad_())
