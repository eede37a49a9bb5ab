"""Total variation and its prox, against a convex solver, closed forms and finite differences."""

import oracle
import pytest
import torch
import tv_oracle
from oracle import assert_close
from test_eigen_hard import random_graph

import torchspectral as ts
from torchspectral._autograd.weights import merged_weight
from torchspectral._solvers.tv.graph import GraphProx

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
GRIDS = [ts.Grid(shape) for shape in [(9,), (1, 6), (5, 7), (3, 4, 3), (4, 1, 3)]]


def support(name):
    return name if isinstance(name, ts.Grid) else oracle.zoo(name)


@pytest.mark.parametrize("name", oracle.ZOO + GRIDS, ids=str)
@pytest.mark.parametrize("huber", [0, 1e-3, 0.4])
def test_against_a_convex_solver(backend, name, huber):
    g = support(name)
    f, mass = torch.randn(g.num_nodes, 2, dtype=torch.float64), 0.5 + torch.rand(g.num_nodes, dtype=torch.float64)
    assert_close(ts.total_variation(g, f, huber=huber), tv_oracle.variation(g, f, huber))
    u = ts.tv_prox(g, f, [0.1, 0.6], huber=huber, mass=mass)
    expected = torch.stack([tv_oracle.prox(g, f[:, c], lam, huber, mass) for c, lam in enumerate([0.1, 0.6])], 1)
    assert_close(u, expected, 1e-5)
    assert_close(ts.tv_prox(g, f.float(), [0.1, 0.6], huber=huber, mass=mass), expected, 1e-3)


@pytest.mark.parametrize("g", [oracle.zoo("zero weights"), oracle.zoo("square grid"), GRIDS[2], GRIDS[3]], ids=str)
@pytest.mark.parametrize("huber", [0, 0.3])
def test_unrolled_iterations_approach_the_prox(g, huber):
    f = torch.randn(g.num_nodes, dtype=torch.float64)
    assert_close(ts.tv_prox(g, f, 0.3, huber=huber, iterations=0), f)
    assert_close(ts.tv_prox(g, f, 0.3, huber=huber, iterations=600), ts.tv_prox(g, f, 0.3, huber=huber), 1e-3)


@pytest.mark.parametrize("seed", range(60))
def test_the_flow_certifies_the_solution_on_hard_graphs(seed):
    torch.manual_seed(seed)
    g = random_graph(torch.Generator().manual_seed(seed))[0]
    topology, weight = g._topology, merged_weight(g)[0]
    f = (
        torch.randn(g.num_nodes, dtype=torch.float64).cumsum(0)
        if seed % 2
        else torch.randint(3, (g.num_nodes,)).double()
    )
    capacity, huber = weight / weight.mean() * 10 ** (seed % 7 - 3), [0, 0, 1e-6, 1e-2][seed % 4]
    u, usage = GraphProx(topology, capacity, torch.full_like(weight, huber), torch.ones_like(f), f).solve(None, 1e-20)
    (i, j), flow = topology.long_ends, usage * capacity
    size, left = (u[i] - u[j]).abs(), f.index_add(0, i, -flow).index_add(0, j, flow)
    penalty = torch.where(size < huber, size**2 / (2 * huber), size - huber / 2)
    primal = (u - f).square().sum() / 2 + capacity @ penalty
    dual = (f @ f - left @ left - huber * flow @ usage) / 2
    assert usage.abs().max() <= 1 and primal - dual <= 1e-11 * (primal + f @ f)


def test_a_long_chain_of_merges():
    n = 20_000
    f = torch.arange(n, dtype=torch.float64) / n
    # Each end of a ramp flattens until it has given up an area of lam.
    assert_close(ts.tv_prox(ts.Grid((n,)), f, n * 0.3**2 / 2), f.clamp(0.3, 0.7), 1e-4)


@pytest.mark.parametrize("shape", [(6, 5), (3, 3, 4)])
@pytest.mark.parametrize("huber", [None, 0.3])
def test_gradients_on_a_grid(shape, huber):
    g, f = ts.Grid(shape), torch.randn(*shape, 2, dtype=torch.float64, requires_grad=True)
    mass = (0.5 + torch.rand(shape, dtype=torch.float64)).requires_grad_()
    scalars = torch.tensor([0.15, 0.4, huber or 0], dtype=torch.float64, requires_grad=True)

    def prox(f, scalars, mass):
        return ts.tv_prox(g, f, scalars[:2], huber=scalars[2] if huber else 0, mass=mass)

    assert torch.autograd.gradcheck(
        prox, (f, scalars, mass), eps=1e-4, atol=1e-3, fast_mode=True, check_forward_ad=True
    )
    (slope,) = torch.autograd.grad(prox(f, scalars, mass)[0, 0].sum(), f, create_graph=True)
    assert_close(torch.func.grad(lambda f: prox(f, scalars, mass)[0, 0].sum())(f), slope)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        slope.square().sum().backward()


@pytest.mark.parametrize("huber", [0, 0.2])
def test_an_absent_edge_gets_its_one_sided_derivative(huber):
    g, f, probe = oracle.learnable(oracle.zoo("zero weights")), *torch.randn(2, 5, dtype=torch.float64)
    before = ts.tv_prox(g, f, 0.1, huber=huber) @ probe
    after = ts.tv_prox(g.with_weight(g.weight + 1e-7 * (torch.arange(6) == 4).double()), f, 0.1, huber=huber) @ probe
    assert_close(oracle.gradient(before, g.weight)[0][4], (after - before) / 1e-7, 1e-6)


@pytest.mark.parametrize("g", [oracle.zoo("disconnected"), GRIDS[2]], ids=str)
@pytest.mark.parametrize("keywords", [{}, {"huber": 0.1}, {"iterations": 5}], ids=str)
def test_degenerate_arguments(g, keywords):
    f, lam = torch.randn(g.num_nodes, dtype=torch.float64, requires_grad=True), torch.zeros((), requires_grad=True)
    u, probe = ts.tv_prox(g, f, lam, **keywords), torch.randn_like(f)
    assert_close(u, f)
    for_f, for_lam = oracle.gradient(u @ probe, f, lam)
    assert_close(for_f, probe)
    assert_close(for_lam, (ts.tv_prox(g, f, 1e-8, **keywords) - f) @ probe / 1e-8, 1e-4)
    flat = torch.full_like(f, 0.1).requires_grad_()
    assert_close(u := ts.tv_prox(g, flat, 1.0, **keywords), flat)
    assert oracle.gradient(u @ probe + ts.total_variation(g, flat), flat)[0].isfinite().all()
    assert ts.tv_prox(g, torch.zeros(g.num_nodes, 0), 1.0, **keywords).shape == (g.num_nodes, 0)
    assert ts.tv_prox(g, f, 1e30, **keywords).isfinite().all()


@pytest.mark.parametrize("huber", [0, "auto"])
def test_batches_and_many_channels(huber):
    parts = [oracle.weighted(ts.graphs.grid(110, 100)), oracle.zoo("one node"), oracle.zoo("path")]
    signals = [
        torch.randn(g.num_nodes, 2, 2, dtype=torch.float64) * size for g, size in zip(parts, (1, 1, 1e-2), strict=True)
    ]
    whole, f = oracle.union(*parts, batch=True), torch.cat(signals)
    alone = [ts.tv_prox(g, x, [0.002, 0.5], huber=huber) for g, x in zip(parts, signals, strict=True)]
    assert_close(ts.tv_prox(whole, f, [0.002, 0.5], huber=huber), torch.cat(alone))
    assert_close(ts.total_variation(whole, f)[2], ts.total_variation(parts[2], signals[2]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("huber", [1e-8, 1e-11, 1e-14])
def test_a_tiny_huber_has_the_gradient_of_none(dtype, huber):
    g, f, probe = oracle.zoo("large heavy-tailed"), *torch.randn(2, 300, dtype=dtype)
    slopes = [oracle.gradient(ts.tv_prox(g, f.requires_grad_(), 0.2, huber=h) @ probe, f)[0] for h in (huber, 0)]
    assert_close(*slopes, 1e-4)


def test_a_grid_takes_a_huge_huber_and_a_gradient_along_its_solution():
    f = 0.3 * torch.rand(32, 32, dtype=torch.float64)
    f[8:16, 8:] += 1
    assert_close(ts.tv_prox(ts.Grid((32, 32)), f, 0.3, huber=1e14), f)
    u = ts.tv_prox(ts.Grid((32, 32)), f.requires_grad_(), 0.1)
    assert_close(oracle.gradient(u.square().sum(), f)[0], 2 * u, 1e-4)


def test_images_keep_their_layout():
    image = torch.rand(6, 5, 3)
    assert_close(
        ts.nn.TVProx(0.1)(image, ts.Grid((6, 5))).view(30, 3), ts.tv_prox(ts.Grid((6, 5)), image.view(30, 3), 0.1)
    )


def test_image_graph():
    image = torch.rand(4, 5, 3, dtype=torch.float64)
    places, colours = torch.cartesian_prod(torch.arange(4.0), torch.arange(5.0)), image.view(20, 3)
    apart = torch.cdist(places, places)
    expected = (-torch.cdist(colours, colours).square() / 0.5).exp() * ((apart > 0) & (apart < 2.3))
    assert_close(oracle.adjacency(ts.image_graph(image, 2.3, bandwidth=0.5)), expected)
    patches = (image[:3, :3] - image[:3, 1:4]).square().sum(2).mean()
    assert_close(oracle.adjacency(ts.image_graph(image, 1, bandwidth=1, patch=3))[6, 7], (-patches / 2).exp())
    assert torch.autograd.gradcheck(lambda x: ts.image_graph(x, patch=3).weight, image.requires_grad_(), fast_mode=True)
    assert ts.image_graph(torch.zeros(3, 3, dtype=torch.uint8)).weight.tolist() == [1] * 20


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, f: ts.tv_prox(g, f, -1), "lam must be"),
        (lambda g, f: ts.tv_prox(g, f / 0, 1), "f must be finite"),
        (lambda g, f: ts.tv_prox(g, f, 1, huber="big"), "huber must be"),
        (lambda g, f: ts.tv_prox(g, f, 1, huber=torch.zeros((), requires_grad=True)), "huber must be above 0"),
        (lambda g, f: ts.tv_prox(ts.Grid((2, 2)), f, 1), r"must have shape \(2, 2, ...\)"),
        (lambda g, f: ts.tv_prox(oracle.arcs(), torch.ones(7), 1), "undirected"),
        (lambda g, f: ts.Grid((2, 0)), "shape must be"),
        (lambda g, f: ts.image_graph(torch.zeros(999, 999), 99), "over the limit"),
        (lambda g, f: ts.rayleigh_flow(g, f, p=0.5), "p must be"),
        (lambda g, f: ts.rayleigh_flow(g, f, p=3, smoothing=0.1), "smoothing needs"),
        (lambda g, f: ts.multiclass_flow(g, f), "2 or more classes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(ts.graphs.path(3), torch.ones(3))
