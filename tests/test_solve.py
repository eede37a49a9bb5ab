"""Solves, harmonic extension and label propagation, against dense float64 algebra."""

from fractions import Fraction

import networkx as nx
import oracle
import pytest
import torch
from oracle import assert_close

import torchspectral as ts
from torchspectral._kernels import cpu

METHODS = ["poisson", "harmonic", "consistency", "soft"]


def dense_labels(a, y, known, method):
    if method == "consistency":
        return 0.15 * torch.linalg.solve(0.15 * torch.eye(len(a), dtype=a.dtype) + 0.85 * oracle.laplacian(a, "sym"), y)
    if method == "soft":
        return oracle.pseudo_inverse(a, known.double()) @ y
    if method == "harmonic":
        free, u = ~known, y.clone()
        u[free] = oracle.pseudo_inverse(a[free][:, free], a[free][:, known].sum(1)) @ a[free][:, known] @ y[known]
        return u
    same = oracle.same_component(a).double()
    mean = same @ y / (same @ known.double()).clamp_min(1)[:, None]
    u = oracle.pseudo_inverse(a) @ (y - known[:, None] * mean)
    u = u - (same * a.sum(1)) @ u / (same @ a.sum(1)).clamp_min(1e-100)[:, None]
    return u + mean * ((mean > 0).sum(1, keepdim=True) == 1)


@pytest.mark.parametrize("name", oracle.ZOO)
@pytest.mark.parametrize("shifted", ["no", "scalar", "few"])
def test_solve_values_and_gradients(backend, solver, name, shifted):
    g = oracle.learnable(oracle.zoo(name))
    n = g.num_nodes
    b, probe = torch.randn(2, n, 3, dtype=torch.float64)
    shift = {"no": torch.zeros(()), "scalar": torch.tensor(0.3), "few": 2.0 * (torch.arange(n) % 150 == 1)}[shifted]
    inputs = g.weight, b.requires_grad_(), shift.double().requires_grad_()
    actual = ts.solve(g, b, shift=inputs[2])
    expected = oracle.pseudo_inverse(oracle.adjacency(g), inputs[2].expand(n)) @ b
    assert_close(actual, expected)
    compared = inputs[: 3 if shifted == "scalar" else 2]
    for pair in zip(*(oracle.gradient((u * probe).sum(), *compared) for u in (actual, expected)), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("columns", [1, 5, 40])
@pytest.mark.parametrize("build", [lambda: ts.graphs.grid(150, 150), lambda: ts.graphs.heavy_tailed(5000)])
def test_tol_bounds_the_residual(build, columns):
    g, b = oracle.weighted(build()), torch.randn(build().num_nodes, columns, dtype=torch.float64)
    b -= b.mean(0)
    for tol in (1e-3, 1e-6, 1e-10):
        residual = ts.laplacian(g, "none") @ ts.solve(g, b, tol=tol) - b
        assert (residual.norm(dim=0) <= tol * b.norm(dim=0)).all()


@pytest.mark.parametrize("bridge", [1.0, 1e-2, 1e-12])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_bottleneck_between_expanders_is_not_missed(bridge, dtype):
    halves = oracle.union(ts.graphs.expander(4000, 8), ts.graphs.expander(4000, 8))
    edges, weight = torch.cat([halves.edge_index, torch.tensor([[0], [4000]])], 1), halves.weight.tolist()
    g = ts.Graph(edges, torch.tensor([*weight, bridge], dtype=dtype))
    assert_close(ts.resistance(g, dim=8)[-1] * bridge, 1, 1e-2)
    # No current crosses the bridge, so the far half sits at the potential of its near end.
    b = torch.zeros(8000, dtype=dtype).index_put_((torch.tensor([0, 7]),), torch.tensor([1, -1], dtype=dtype))
    u = ts.solve(g, b)
    assert_close(u[4000:] / u.abs().max(), (u[0] / u.abs().max()).expand(4000), 1e-3)


@pytest.mark.parametrize("shift", [1e-30, 1e-12, 1e-6, 1e6, 1e20])
def test_extreme_shifts(solver, shift):
    g, b = oracle.zoo("large square grid"), torch.randn(324, 2, dtype=torch.float64)
    values, vectors = oracle.eigenpairs(oracle.adjacency(g), "none")
    values[0] = 0
    expected = vectors @ (vectors.T @ b / (values + shift)[:, None])
    assert_close(ts.solve(g, b, shift=shift) / expected.abs().max(), expected / expected.abs().max())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("decades", [12, 100])
def test_harmonic_against_exact_fractions(solver, decades, seed):
    g = oracle.spread(ts.graphs.grid(5, 6), decades, seed)
    rows = [[Fraction(-w) for w in row] + [Fraction(0)] for row in oracle.adjacency(g).tolist()]
    for i, row in enumerate(rows):
        row[i] = -sum(row)
    for i, value in ((0, 0), (29, 1)):
        rows[i] = [Fraction(j == i) for j in range(30)] + [Fraction(value)]
    for i in range(30):
        pivot = [x / rows[i][i] for x in rows[i]]
        rows = [
            pivot if j == i else [x - row[i] * p for x, p in zip(row, pivot, strict=True)] for j, row in enumerate(rows)
        ]
    nodes = torch.arange(30)
    assert_close(
        ts.harmonic(g, (nodes == 29).double(), nodes % 29 == 0),
        torch.tensor([float(r[-1]) for r in rows], dtype=torch.float64),
    )


def test_each_graph_of_a_batch_is_solved_to_its_own_scale():
    parts = [oracle.weighted(g) for g in (ts.graphs.grid(25, 25), ts.graphs.path(5), ts.graphs.expander(600))]
    parts[2] = parts[2].with_weight(parts[2].weight * 1e9)
    loads = [torch.randn(g.num_nodes, 2) * size for g, size in zip(parts, (1e-8, 1, 1e8), strict=True)]
    together = ts.solve(oracle.union(*parts, batch=True), torch.cat(loads)).split([625, 5, 600])
    for g, b, u in zip(parts, loads, together, strict=True):
        expected = oracle.pseudo_inverse(oracle.adjacency(g)) @ b.double()
        assert_close(u / expected.abs().max(), expected / expected.abs().max(), 1e-4)


def test_one_factor_serves_forward_and_backward(monkeypatch, choose):
    made, factorize = [], cpu.sample_elimination
    monkeypatch.setattr(cpu, "sample_elimination", lambda *args: made.append(1) or factorize(*args))
    choose(solve_factor_work=(-1, -1))
    g = oracle.learnable(oracle.weighted(ts.graphs.grid(60, 60)))
    ts.solve(g, torch.randn(3600, 40)).square().sum().backward()
    assert len(made) == 1


def test_a_stall_raises(choose):
    choose(eliminated_nodes=0, solve_factor_work=(-1, -1), factor_entries=0, factored_steps=1)
    with pytest.raises(ts.ConvergenceError, match="stalled at"):
        ts.solve(oracle.spread(ts.graphs.grid(12, 12, 12), 12), torch.randn(1728, dtype=torch.float64))


@pytest.mark.parametrize("name", oracle.ZOO)
@pytest.mark.parametrize("method", METHODS)
def test_label_values_and_gradients(solver, name, method):
    g = oracle.learnable(oracle.zoo(name))
    nodes = torch.arange(g.num_nodes)
    labels = (nodes % 3).where((nodes % 2 == 0) & (nodes < 9) | (nodes % 50 == 49), -1)
    y = (labels[:, None] == torch.arange(3)).double().requires_grad_()
    expected, probe = (
        dense_labels(oracle.adjacency(g), y * (labels >= 0)[:, None], labels >= 0, method),
        torch.randn_like(y),
    )
    assert_close(ts.propagate_labels(g, labels, method, num_classes=3), expected)
    actual = ts.propagate_labels(g, y, method, known=labels >= 0)
    for pair in zip(*(oracle.gradient((u * probe).sum(), g.weight, y) for u in (actual, expected)), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("method", METHODS)
def test_components_with_one_class_or_none(method):
    edges = torch.tensor([[0, 1, 3, 5, 4], [1, 2, 4, 6, 5]])
    g = oracle.learnable(ts.Graph(edges, torch.tensor([1.0, 1, 1, 1, 0])))
    scores = ts.nn.LabelPropagation(method)(torch.tensor([0, -1, 1, 2, -1, -1, -1]), g)
    assert scores.argmax(1)[[0, 2, 3, 4]].tolist() == [0, 1, 2, 2]
    assert not scores[5:].any()
    slope = oracle.gradient((scores * torch.randn(7, 3)).sum(), g.weight)[0]
    assert slope.isfinite().all()
    assert method == "consistency" or slope[4] == 0


def test_harmonic_labels_match_networkx():
    club = nx.karate_club_graph()
    club.nodes[0]["label"], club.nodes[33]["label"] = 0, 1
    labels = torch.tensor([0] + [-1] * 32 + [1])
    expected = nx.node_classification.harmonic_function(club, max_iter=2000)
    assert ts.propagate_labels(club, labels, "harmonic").argmax(1).tolist() == expected


def test_harmonic_ignores_unknown_values_and_takes_dense_batches():
    stack = torch.rand(2, 6, 6, dtype=torch.float64)
    stack, known = stack + stack.mT, torch.arange(6).expand(2, 6) < torch.tensor([[2], [3]])
    values = torch.randn(2, 6, 2, dtype=torch.float64).where(known[..., None], torch.nan)
    alone = [dense_labels(a, y.nan_to_num(), mask, "harmonic") for a, y, mask in zip(stack, values, known, strict=True)]
    assert_close(ts.harmonic(stack, values, known), torch.stack(alone))


@pytest.mark.parametrize("method", ["consistency", "soft"])
def test_layer_learns_its_hyperparameter(method):
    layer = ts.nn.LabelPropagation(method, learnable=True)
    layer(torch.tensor([0, -1, -1, 1]), ts.graphs.path(4).edge_index)[1, 0].backward()
    assert [bool(parameter.grad != 0) for parameter in layer.parameters()] == [True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: ts.solve(g, torch.ones(4)), "b must have shape"),
        (lambda g: ts.solve(g, torch.tensor([1, torch.nan, 0])), r"b\[1\] is nan"),
        (lambda g: ts.solve(g, torch.ones(3), shift=-1), "shift must be"),
        (lambda g: ts.solve(g, torch.ones(3), shift=torch.ones(2)), "shift must have shape"),
        (lambda g: ts.solve(oracle.arcs(), torch.ones(7)), "undirected"),
        (lambda g: ts.harmonic(g, torch.ones(3), torch.tensor([0, 2])), "boolean mask"),
        (lambda g: ts.propagate_labels(g, torch.tensor([0.5, 1, -1])), "must hold integers"),
        (lambda g: ts.propagate_labels(g, torch.tensor([0, 1, -2])), r"labels\[2\] is -2"),
        (lambda g: ts.propagate_labels(g, torch.tensor([-1, -1, -1])), "no labelled node"),
        (lambda g: ts.propagate_labels(g, torch.tensor([0, 10**12, -1])), "number them from 0"),
        (lambda g: ts.propagate_labels(g, torch.tensor([0, 1, -1]), "heat"), "method must be"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(ts.graphs.path(3))


def test_iterating_on_components_of_far_apart_scales(backend, solver):
    parts = [oracle.spread(ts.graphs.grid(5, 6), 4, seed) for seed in (0, 1)]
    parts = [g.with_weight(g.weight * scale) for g, scale in zip(parts, (1e14, 1e-14), strict=True)]
    b, shift = torch.randn(30, dtype=torch.float64), torch.cat([1e-3 * ts.degree(g) for g in parts])
    together = ts.solve(oracle.union(*parts), b.repeat(2), shift=shift).split(30)
    for g, u, own in zip(parts, together, shift.split(30), strict=True):
        assert_close(oracle.pencil(oracle.adjacency(g), "none", own)[0] @ u, b)


@pytest.mark.parametrize("seed", range(8))
def test_one_known_node_spreads_its_value(backend, solver, seed):
    g = oracle.weighted(oracle.union(ts.graphs.heavy_tailed(20, 2), ts.graphs.star(9), ts.graphs.cycle(12)), seed)
    values, known = torch.randn(41, 2, dtype=torch.float64), torch.isin(torch.arange(41), torch.tensor([0, 21, 29]))
    assert_close(ts.harmonic(g, values, known), values[known][ts.components(g)])


@pytest.mark.parametrize("teleport", [0.15, 0.9])
def test_consistency_reaches_far_nodes(backend, teleport):
    g, _, moons = ts.graphs.two_moons(1000, noise=0.08)
    g, labels = oracle.learnable(g), torch.full((1000,), -1)
    labels[(moons == 0).nonzero()[0]], labels[(moons == 1).nonzero()[0]] = 0, 1
    matrix = teleport * torch.eye(1000) + (1 - teleport) * oracle.laplacian(oracle.adjacency(g), "sym")
    expected = torch.linalg.solve(matrix, (labels[:, None] == torch.arange(2)).double())
    actual = ts.propagate_labels(g, labels, "consistency", teleport=teleport)
    shares, probe = [scores / scores.sum(1, keepdim=True) for scores in (actual, expected)], torch.randn(1000, 2)
    assert expected.amax(1).min() < 1e-12  # Far below what a series resolves.
    assert_close(*shares, 1e-4)
    assert_close(*(oracle.gradient((share * probe).sum(), g.weight)[0] for share in shares), 1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("n", [600, 6000])
def test_consistency_beyond_the_range_of_floats(n, dtype):
    g, labels = oracle.learnable(ts.graphs.path(n).to(dtype)), torch.tensor([1, *[-1] * (n - 2), 0])
    scores = ts.propagate_labels(g, labels, "consistency")
    assert scores.argmax(1).tolist() == [1] * (n // 2) + [0] * (n // 2)
    assert oracle.gradient((scores[:, 0] / scores.sum(1)).sum(), g.weight)[0].isfinite().all()


@pytest.mark.parametrize("shape", [(3,), (1, 3), (7, 3)])
def test_a_shift_for_each_channel(shape):
    g, b = oracle.learnable(oracle.zoo("path")), torch.randn(7, 3, dtype=torch.float64)
    shift, a = torch.rand(shape, dtype=torch.float64, requires_grad=True), oracle.adjacency(g)
    expected = torch.stack([oracle.pseudo_inverse(a, shift.expand(7, 3)[:, c]) @ b[:, c] for c in range(3)], 1)
    assert_close(actual := ts.solve(g, b, shift=shift), expected)
    for pair in zip(*(oracle.gradient(u.sin().sum(), g.weight, shift) for u in (actual, expected)), strict=True):
        assert_close(*pair)


def test_a_shift_for_each_of_no_channels():
    assert ts.solve(ts.graphs.path(3), torch.ones(3, 0), shift=torch.ones(0)).shape == (3, 0)
