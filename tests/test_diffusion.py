"""Diffusions and filters against dense `matrix_exp`, `solve` and powers."""

import oracle
import pytest
import torch
from oracle import NORMS, ZOO, assert_close, gradient
from torch_geometric.nn import APPNP

import torchspectral as ts


def eye(m):
    return torch.eye(len(m), dtype=m.dtype)


def dense_ppr(m, x, a):
    return a * torch.linalg.solve(a * eye(m) + (1 - a) * m, x)


def dense_appnp(m, x, a, steps=5):
    return x if not steps else (1 - a) * (eye(m) - m) @ dense_appnp(m, x, a, steps - 1) + a * x


# Each pair takes (graph or dense Laplacian, signal, a hyperparameter in (0, 1)).
CASES = {
    "heat": (lambda g, x, p, **o: ts.heat(g, x, 3 * p, **o), lambda m, x, p: torch.matrix_exp(-3 * p * m) @ x),
    "ppr": (ts.ppr, dense_ppr),
    "appnp": (lambda g, x, p, **o: ts.ppr(g, x, p, steps=5, **o), dense_appnp),
    "lazy": (
        lambda g, x, p, **o: ts.lazy_walk(g, x, 4, laziness=p, **o),
        lambda m, x, p: (eye(m) - (1 - p) * m).matrix_power(4) @ x,
    ),
    "monomial": (
        lambda g, x, p, **o: ts.polynomial_filter(g, x, [1, p, -p], basis="monomial", **o),
        lambda m, x, p: x + p * m @ (x - m @ x),
    ),
    "function": (
        lambda g, x, p, **o: ts.spectral_filter(g, x, lambda v: torch.cos(v[:, None] * p / 4), **o),
        lambda m, x, p: torch.matrix_exp(0.25j * p * m).real @ x,
    ),
}


def check(actual, expected, *inputs, tol=1e-9):
    assert_close(actual, expected, tol)
    probe = torch.randn_like(expected)
    for pair in zip(*(gradient((result * probe).sum(), *inputs) for result in (actual, expected)), strict=True):
        assert_close(*pair, 10 * tol)


def inputs(g, dtype=torch.float64):
    x, p = torch.randn(g.num_nodes, 3, dtype=dtype), torch.tensor(0.3, dtype=dtype)
    return oracle.learnable(g.to(dtype)), x.requires_grad_(), p.requires_grad_()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", [name for name in ZOO if "large" not in name] + ["large disconnected"])
def test_zoo(backend, name, case):
    (ours, dense), (g, x, p) = CASES[case], inputs(oracle.zoo(name))
    for norm in NORMS:
        check(ours(g, x, p, norm=norm), dense(oracle.laplacian(oracle.adjacency(g), norm), x, p), g.weight, x, p)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("norm", NORMS)
def test_float32_with_a_value_per_channel(case, norm):
    (ours, dense), (g, x, _) = CASES[case], inputs(oracle.zoo("large heavy-tailed"), torch.float32)
    p, m = torch.tensor([0.1, 0.5, 0.9], requires_grad=True), oracle.laplacian(oracle.adjacency(g), norm)
    expected = torch.stack([dense(m, x[:, c].double(), p[c].double()) for c in range(3)], 1)
    check(ours(g, x, p, norm=norm), expected, g.weight, x, p, tol=2e-5)
    check(ours(g.with_weight(g.weight.detach()), x, p.detach(), norm=norm), expected, x, tol=2e-5)


@pytest.mark.parametrize("case", CASES)
def test_tau_mass_and_batches(case):
    ours, dense = CASES[case]
    g, x, p = inputs(oracle.union(oracle.zoo("path"), oracle.zoo("isolated nodes"), batch=True))
    tau, mass = p.detach().clone().requires_grad_(), (1 + torch.rand(15, dtype=torch.float64)).requires_grad_()
    for options in ({"tau": tau}, {"tau": tau, "mass": mass}):
        m = oracle.laplacian(oracle.adjacency(g), "sym", **options)
        check(ours(g, x, p, norm="sym", **options), dense(m, x, p), g.weight, x, p, tau, mass)


@pytest.mark.parametrize("case", ["ppr", "appnp", "lazy"])
@pytest.mark.parametrize("norm", NORMS)
def test_directed_walks(backend, case, norm):
    (ours, dense), (g, x, p) = CASES[case], inputs(oracle.arcs())
    a = oracle.adjacency(g)
    m = oracle.laplacian(a, "rw").T if norm == "col" else oracle.laplacian(a, norm)
    check(ours(g, x, p, norm=norm), dense(m, x, p), g.weight, x, p)


@pytest.mark.parametrize("norm", NORMS)
def test_chebyshev_basis_in_a_batch(norm):
    g, x, _ = inputs(oracle.union(oracle.zoo("path"), oracle.zoo("loops and repeats"), batch=True))
    c, a = torch.randn(4, 3, dtype=torch.float64, requires_grad=True), oracle.adjacency(g)
    half = (
        torch.cat([part.max().expand(len(part)) for part in a.sum(1).split([7, 5])])
        if norm == "none"
        else torch.ones(12)
    )
    b = oracle.laplacian(a, norm) / half[:, None] - eye(a)
    expected = c[0] * x + c[1] * (b @ x) + c[2] * (2 * b @ b @ x - x) + c[3] * (4 * b @ b @ b @ x - 3 * b @ x)
    check(ts.polynomial_filter(g, x, c, norm), expected, g.weight, x, c)
    check(ts.polynomial_filter(g, x, c[:1], norm), c[0] * x, g.weight, x, c)


@pytest.mark.parametrize("name", ["cycle", "clique", "disconnected"])
@pytest.mark.parametrize("norm", NORMS)
def test_filter_on_eigenpairs_is_exact_at_ties(name, norm):
    g, x, p = inputs(oracle.zoo(name))
    actual = ts.spectral_filter(g, x, lambda values: torch.exp(-p * values), norm, k=g.num_nodes)
    check(actual, torch.matrix_exp(-p * oracle.laplacian(oracle.adjacency(g), norm)) @ x, g.weight, x, p)


def test_an_ideal_low_pass():
    g, x, _ = inputs(oracle.zoo("path"))
    values, vectors = oracle.eigenpairs(oracle.adjacency(g), "sym")
    expected, edge = vectors[:, :3] @ vectors[:, :3].T @ x, values[2:4].mean().item()
    check(ts.spectral_filter(g, x, torch.ones_like, k=3), expected, g.weight, x)
    check(ts.spectral_filter(g, x, lambda values: values < edge), expected, g.weight, x)
    with pytest.raises(ts.ConvergenceError, match="pass k"):
        ts.spectral_filter(ts.graphs.path(5000), torch.ones(5000), lambda values: values < edge)


@pytest.mark.parametrize(("dtype", "tol"), [(torch.float32, 2e-5), (torch.float64, 1e-8)])
@pytest.mark.parametrize(("case", "value"), [("heat", 0), ("heat", 1e4 / 3), ("ppr", 1), ("ppr", 1e-4), ("appnp", 1)])
def test_extreme_hyperparameters(case, value, dtype, tol):
    (ours, dense), (g, x, _) = CASES[case], inputs(oracle.weighted(ts.graphs.path(200)), dtype)
    p = torch.tensor(float(value), dtype=dtype, requires_grad=True)
    check(
        ours(g, x, p),
        dense(oracle.laplacian(oracle.adjacency(g), "sym"), x.double(), p.double()),
        g.weight,
        x,
        p,
        tol=tol,
    )


@pytest.mark.parametrize("side", [5, 50])
def test_endless_diffusion_gives_the_mean(side):
    g, x = ts.graphs.grid(side, side), torch.randn(side * side, 2)
    assert_close(ts.heat(g, x, 1e14, "none"), x.mean(0).expand_as(x), 1e-5)
    assert_close(ts.ppr(g, x, 1e-10, "none"), x.mean(0).expand_as(x), 1e-5)


def test_endless_heat_on_many_components():
    g, x = oracle.union(ts.graphs.grid(40, 40), *[ts.graphs.path(2)] * 300), torch.randn(2200)
    expected = torch.cat([x[:1600].mean().expand(1600), x[1600:].view(-1, 2).mean(1).repeat_interleave(2)])
    assert_close(ts.heat(g, x, 1e12, "none"), expected, 1e-6)


def test_a_square_root_has_the_gradient_of_its_square():
    g, x, _ = inputs(oracle.zoo("path"))
    twice = ts.spectral_filter(g, ts.spectral_filter(g, x, torch.sqrt), torch.sqrt)
    check(twice, oracle.laplacian(oracle.adjacency(g), "sym") @ x, g.weight, x)


def test_conservation_and_truncation():
    g, x = oracle.zoo("large disconnected"), torch.rand(271, 2, dtype=torch.float64)
    for diffuse in (
        lambda *a: ts.heat(*a[:2], 4, a[2]),
        lambda *a: ts.ppr(*a[:2], 0.1, a[2]),
        lambda *a: ts.lazy_walk(*a[:2], 999, a[2]),
    ):
        assert_close(diffuse(g, x, "col").sum(0), x.sum(0), 1e-11)
        assert_close(diffuse(g, torch.ones_like(x), "rw"), torch.ones_like(x), 1e-11)
    assert ts.heat(ts.graphs.path(9), torch.eye(9)[0], 2, degree=3).count_nonzero() == 4


def test_appnp_of_pyg():
    g, x, _ = inputs(oracle.zoo("large heavy-tailed"))
    edges, weight = torch.cat([g.edge_index, g.edge_index.flip(0)], 1), g.weight.repeat(2)
    actual = ts.nn.PPRDiffusion(0.1, steps=10)(x, ts.add_self_loops(ts.Graph(edges, weight)))
    check(actual, APPNP(10, 0.1)(x, edges, weight), g.weight, x)


@pytest.mark.parametrize(
    ("diffuse", "regularizer_slope"),
    [
        (lambda g, x: ts.heat(g, x, 2.0), torch.log),
        (lambda g, x: ts.ppr(g, x, 0.2), lambda density: -1 / density),
        (lambda g, x: ts.lazy_walk(g, x, 3, "sym", laziness=0.6), lambda density: density ** (1 / 3)),
    ],
)
def test_diffusions_solve_regularized_semidefinite_programs(diffuse, regularizer_slope):
    """Stationarity of `Tr(L X) + F(X) / η` at trace 1 says that `∇F(X) = μ I − η L` off the null space, with η > 0."""
    g = oracle.zoo("path")
    values, vectors = (part[..., 1:] for part in oracle.eigenpairs(oracle.adjacency(g), "sym"))
    density = vectors.T @ diffuse(g, vectors)
    assert_close(density, density.diag().diag())
    slope = regularizer_slope(density.diag() / density.trace())
    eta = -slope.diff() / values.diff()
    assert eta[0] > 0
    assert_close(eta, eta[0].expand(5), 1e-7)


@pytest.mark.parametrize("name", [*ZOO, "arcs", "batch"])
def test_random_walk_encoding(backend, name, choose):
    choose(block_entries=1)
    special = {
        "arcs": oracle.arcs,
        "batch": lambda: oracle.union(oracle.zoo("path"), oracle.zoo("large cycle"), batch=True),
    }
    g = oracle.learnable(special[name]() if name in special else oracle.zoo(name))
    m = oracle.laplacian(oracle.adjacency(g), "rw")
    expected = torch.stack([(eye(m) - m).matrix_power(k).diag() for k in range(1, 6)], 1)
    check(ts.nn.RandomWalkEncoding(5)(g), expected, g.weight)


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        (lambda **o: ts.nn.HeatDiffusion(torch.tensor([1.0, 2, 3]), **o), lambda g, x: ts.heat(g, x, [1, 2, 3])),
        (lambda **o: ts.nn.PPRDiffusion(**o), ts.ppr),
        (lambda **o: ts.nn.LazyWalk(3, **o), lambda g, x: ts.lazy_walk(g, x, 3)),
        (lambda **o: ts.nn.PolynomialFilter([1, -2], **o), lambda g, x: ts.polynomial_filter(g, x, [1, -2])),
    ],
)
def test_layers(layer, function):
    g, x, _ = inputs(oracle.zoo("isolated nodes"))
    x = x + 3
    assert not layer().state_dict()
    for module in (layer(), layer(learnable=True)):
        assert_close(result := module(x, g.edge_index, g.weight).relu_(), function(g, x).relu(), 1e-6)
    assert [bool(grad.all()) for grad in gradient(result.square().sum(), *module.parameters())] == [True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, x: ts.heat(g, x, -1), "t must be .* at least 0"),
        (lambda g, x: ts.heat(g, x, torch.ones(2)), r"t has shape \(2,\)"),
        (lambda g, x: ts.heat(ts.as_graph(g, directed=True), x, 1), "undirected"),
        (lambda g, x: ts.ppr(g, x, 0, steps=2), "teleport must be .* above 0"),
        (lambda g, x: ts.ppr(g, x, 1e-14), "teleport must be .* at least 1e-10"),
        (lambda g, x: ts.ppr(g, x, 1.5), "at most 1"),
        (lambda g, x: ts.ppr(g, x, steps=-1), "steps must be"),
        (lambda g, x: ts.lazy_walk(g, x, 2, laziness=torch.nan), "laziness must be"),
        (lambda g, x: ts.polynomial_filter(g, x, []), "coefficients must"),
        (lambda g, x: ts.polynomial_filter(g, x, [1], basis="power"), "basis must"),
        (lambda g, x: ts.spectral_filter(g, x, torch.log), r"fn\(eigenvalues\) must be finite"),
        (lambda g, x: ts.random_walk_encoding(ts.graphs.star(60_000), 2), "limited to reaching"),
        (lambda g, x: ts.nn.PPRDiffusion(2), "teleport must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(ts.graphs.path(4), torch.ones(4, 3))


@pytest.mark.parametrize("width", [3, 300, 2000])
def test_recurrences_in_waves(width):
    """The blocks outgrow the cache, so steps follow each other down the rows. A cosine along the grid only fades."""
    length = 24_000 // width
    g, angles = ts.graphs.grid(length, width), torch.pi * (torch.arange(32, dtype=torch.float64) % length) / length
    x = ((torch.arange(length) + 0.5)[:, None] * angles).cos().repeat_interleave(width, 0)
    assert_close(ts.heat(g, x, 2.0, "none"), x * (4 * angles.cos() - 4).exp())


@pytest.mark.parametrize("directed", [False, True])
def test_walks_that_share_a_column(backend, directed):
    g = oracle.learnable(oracle.weighted(ts.Graph(ts.graphs.small_world(400, 4, 0.01).edge_index, directed=directed)))
    walk = torch.eye(400) - oracle.laplacian(oracle.adjacency(g), "rw")
    expected = torch.stack([walk.matrix_power(k).diagonal() for k in range(1, 6)], 1)
    assert_close(actual := ts.random_walk_encoding(g, 5), expected)
    assert_close(*(oracle.gradient(chances.square().sum(), g.weight)[0] for chances in (actual, expected)))


def test_return_chances_on_a_large_mesh():
    chances = ts.random_walk_encoding(ts.graphs.grid(300, 300, periodic=True), 4)
    assert_close(chances, torch.tensor([0, 1 / 4, 0, 9 / 64]).expand(90_000, 4), 1e-6)


def test_a_scattered_graph_is_renumbered_unseen():
    g, names = oracle.learnable(oracle.weighted(ts.graphs.grid(150, 150))), torch.randperm(22_500)
    x, tau = (torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in ((22_500, 30), ()))
    shuffled, probe = ts.Graph(names[g.edge_index], g.weight), torch.randn_like(x)
    results = ts.heat(shuffled, x[names.argsort()], 2 + tau, tau=tau)[names], ts.heat(g, x, 2 + tau, tau=tau)
    assert "ordering" in vars(shuffled._topology) and "ordering" not in vars(g._topology)
    assert_close(*results)
    for pair in zip(*(oracle.gradient((y * probe).sum(), g.weight, x, tau) for y in results), strict=True):
        assert_close(*pair)


def test_mass_flows_through_a_node_with_a_tiny_way_out(backend):
    g = ts.Graph(ts.graphs.path(4).edge_index, torch.tensor([3.0, 1e-13, 7.0], dtype=torch.float64), directed=True)
    moved = ts.lazy_walk(g, torch.tensor([0.1, 0.2, 0.3, 0.4], dtype=torch.float64), 1, laziness=0)
    assert_close(moved, torch.tensor([0, 0.1, 0.2, 0.7], dtype=torch.float64), 1e-15)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("case", "value"), [("heat", 1e-6), ("heat", 1e-3), ("ppr", 1 - 1e-6), ("lazy", 1 - 1e-6)])
def test_float32_gradients_close_to_the_identity(case, value, norm):
    (ours, dense), (g, x, _) = CASES[case], inputs(oracle.zoo("large heavy-tailed"), torch.float32)
    results = ours(g, x, value, norm=norm), dense(oracle.laplacian(oracle.adjacency(g), norm), x.double(), value)
    actual, expected = (gradient((y * x.detach().flip(0)).sum(), g.weight)[0] for y in results)
    assert (actual - expected).norm() < 1e-4 * expected.norm()
