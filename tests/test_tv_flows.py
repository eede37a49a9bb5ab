"""The properties of the TV flow, its spectrum, and the Rayleigh flows."""

import cvxpy as cp
import oracle
import pytest
import torch
import tv_oracle
from oracle import assert_close

import torchspectral as ts

SUPPORTS = [oracle.weighted(ts.graphs.grid(6, 7)), oracle.zoo("large heavy-tailed"), ts.Grid((7, 6))]


def start(g, *channels):
    return torch.randn(g.num_nodes, *channels, dtype=torch.float64)


def assert_subgradient(g, u, p, tol):
    """p is in ∂TV(u) if it attains TV(u), and is in ∂TV(0), which holds if the prox flattens it."""
    assert_close(p @ u, tv_oracle.variation(g, u), tol)
    assert_close(ts.tv_prox(g, p, 1.0), 0 * p, tol)


def eigenfunction():
    """Of a dumbbell, with the eigenvalue 1/4."""
    return ts.graphs.dumbbell(4).to(torch.float64), torch.tensor([1.0, -1.0], dtype=torch.float64).repeat_interleave(4)


def test_an_eigenfunction_decays_linearly_and_fills_two_bands():
    g, u = eigenfunction()
    assert_close(ts.tv_flow(g, u, 0.7, 8), (1 - 0.7 * torch.arange(9.0).double() / 4).clamp_min(0)[:, None] * u)
    bands, residual, spectrum = ts.tv_spectrum(g, u + 2, 0.7, 8)
    assert (spectrum > 1e-9).nonzero()[:, 0].tolist() == [4, 5]
    assert_close(bands.sum(0), u)
    assert_close(residual, 2 + 0 * u)


@pytest.mark.parametrize("g", SUPPORTS, ids=str)
def test_bands_reconstruct_and_filter(g):
    f = start(g, 2)
    parts, states = ts.tv_spectrum(g, f, 0.05, 6), ts.tv_flow(g, f, 0.05, 4)
    assert parts.spectrum.shape == (6, 2)
    assert_close(parts.reconstruct(), f)
    assert_close(parts.reconstruct(torch.arange(6) >= 3), 4 * states[3] - 3 * states[4], 1e-5)


def test_the_last_shape_is_an_eigenfunction():
    g = SUPPORTS[0]
    f = start(g)
    states = ts.tv_flow(g, f - f.mean(), 0.002, 1500)
    u = states[(states.abs().amax(1) > 1e-9).sum() - 1]
    u = u / u.norm()
    assert_subgradient(g, u, tv_oracle.variation(g, u) * u, 1e-6)


@pytest.mark.parametrize("g", SUPPORTS, ids=str)
@pytest.mark.parametrize("p", [1, 1.3, 2, 5])
@pytest.mark.parametrize("center", ["mean", "median"])
@pytest.mark.parametrize("dt", [None, 1e-3, 1, 1e6])
def test_the_ratio_falls_and_the_norms_hold(g, p, center, dt):
    mass = 0.5 + torch.rand(g.num_nodes, dtype=torch.float64)
    u, ratios = ts.rayleigh_flow(g, start(g) + 3, p=p, center=center, dt=dt, steps=6, mass=mass)
    assert (ratios.diff() <= 1e-10 * ratios[:-1]).all() and ratios[-1] < ratios[0]
    assert_close(mass @ u.square(), 1)
    assert_close(ratios[-1], tv_oracle.variation(g, u) / (mass @ u.abs() ** p) ** (1 / p))
    if center == "mean":
        assert_close(mass @ u, 0)
    else:
        assert all(mass @ (u + c).abs() ** p >= mass @ u.abs() ** p - 1e-12 for c in (-1e-4, 1e-4))


@pytest.mark.parametrize("g", SUPPORTS, ids=str)
@pytest.mark.parametrize("p", [1, 1.5, 2])
def test_the_limit_condition(g, p):
    u, ratios, found = ts.rayleigh_flow(g, start(g), p=p, steps=100, return_subgradient=True)
    q = u.sign() * (u.abs() / u.norm(p)) ** (p - 1)
    assert_close(found, ratios[-1] * (q - q.mean()), 1e-4)
    assert_subgradient(g, u, found, 1e-4)


def test_one_step_by_hand():
    g, dt = SUPPORTS[0], 0.2
    u = start(g)
    u = (u - u.mean()) / (u - u.mean()).norm()
    v = tv_oracle.prox(g, u + dt * tv_oracle.variation(g, u) / u.abs().sum() * (u.sign() - u.sign().mean()), dt)
    assert v.norm() >= 1
    assert_close(ts.rayleigh_flow(g, u, steps=1, dt=dt)[0], v / v.norm(), 1e-6)


@pytest.mark.parametrize(
    ("center", "weighted", "objective", "factor"),
    [("mean", False, "ratio", 0.5), ("median", False, "expansion", 1), ("median", True, "conductance", 1)],
)
def test_limits_are_cuts(center, weighted, objective, factor):
    g = SUPPORTS[0]
    u, ratios = ts.rayleigh_flow(g, start(g), center=center, steps=60, mass=ts.degree(g) if weighted else None)
    assert_close(ratios[-1], factor * ts.sweep_cut(g, u, objective)[1], 1e-6)


@pytest.mark.parametrize("p", [1, 1.02, 1.5, 2])
@pytest.mark.parametrize("smoothing", [1e-3, 0.1, 5])
def test_smoothing_is_the_moreau_envelope(p, smoothing):
    g = SUPPORTS[0]
    u, ratios = ts.rayleigh_flow(g, start(g), p=p, smoothing=smoothing, steps=1)
    v = cp.Variable(len(u))
    envelope = cp.Problem(cp.Minimize(cp.pnorm(v, p) + cp.sum_squares(v - u.numpy()) / (2 * smoothing))).solve()
    assert_close(tv_oracle.variation(g, u) / ratios[-1], envelope, 1e-5)


@pytest.mark.parametrize(
    "keywords", [{}, {"center": "median"}, {"p": 1.5, "smoothing": "auto"}, {"huber": "auto"}], ids=str
)
def test_batches_constants_and_components(keywords):
    parts = [oracle.zoo(name) for name in ("path", "one node", "disconnected", "no edges")]
    whole = oracle.learnable(oracle.union(*parts, batch=True))
    u0 = torch.cat([start(whole, 1), torch.full((whole.num_nodes, 1), 0.1, dtype=torch.float64)], 1).requires_grad_()
    u, ratios = ts.rayleigh_flow(whole, u0, steps=8, **keywords)
    assert not u[:, 1].any() and not ratios[..., 1].any()
    for member, g in enumerate(parts):
        alone = ts.rayleigh_flow(g, u0[whole.batch == member, 0], steps=8, **keywords)
        assert_close(u[whole.batch == member, 0], alone[0], 1e-6)
        assert_close(ratios[member, :, 0], alone[1], 1e-6)
    assert all(x.isfinite().all() for x in oracle.gradient(u.sin().sum() + ratios.sum(), whole.weight, u0))


def test_backward_memory_does_not_follow_the_inner_solver():
    g, saved = oracle.learnable(oracle.weighted(ts.graphs.grid(40, 40))), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
        ts.rayleigh_flow(g, start(g), steps=10)
    assert sum(saved) < 10 * 25 * (g.num_nodes + g.num_edges)


@pytest.mark.parametrize("labelled", [False, True])
def test_multiclass_flow_recovers_blocks(labelled):
    g, blocks = ts.graphs.block_model([60, 50, 70], 0.3, 0.02)
    u0 = torch.randn(180, 3) + torch.nn.functional.one_hot(blocks)
    labels = torch.full((180,), -1).index_fill(0, torch.tensor([0]), 2) if labelled else None
    u, ratios = ts.multiclass_flow(g, 100 * u0, labels=labels)
    assert ratios.shape == (21, 3) and ratios[-1].sum() < ratios[0].sum() / 3
    assert_close(u.sum(1), torch.zeros(180), 1e-6)
    assert u.argmax(1).tolist() == [2 if labelled else 0, *blocks[1:].tolist()]


@pytest.mark.parametrize("layer", [ts.nn.TVProx, ts.nn.TVFlow, ts.nn.RayleighFlow, ts.nn.MulticlassFlow])
@pytest.mark.parametrize("build", [lambda: ts.graphs.dumbbell(5), lambda: ts.graphs.two_moons(400)[0]])
def test_default_layers_train(layer, build):
    g, layer = oracle.learnable(oracle.weighted(build()).to(torch.float32)), layer(learnable=True)
    x = torch.randn(g.num_nodes, 3, requires_grad=True)
    y = layer(x, g.edge_index, g.weight)
    assert y.shape == x.shape and len(layer.state_dict()) == 1
    for slope in oracle.gradient((y * torch.randn_like(y)).sum(), g.weight, x, *layer.parameters()):
        assert slope.isfinite().all() and slope.norm() > 1e-5
