"""Resistances and their sketches, against closed forms, dense algebra and NetworkX."""

import networkx as nx
import oracle
import pytest
import scipy.linalg
import torch
from oracle import assert_close

import torchspectral as ts


@pytest.fixture(params=["table", "solves"])
def route(request, choose):
    if request.param == "solves":
        choose(table_entries=0, block_entries=0, eliminated_nodes=5)


def dense_resistances(a):
    inverse = oracle.pseudo_inverse(a)
    return (inverse.diag()[:, None] + inverse.diag() - 2 * inverse).where(oracle.same_component(a), torch.inf)


def assert_same_with_gradient(actual, expected, weight):
    finite = expected.isfinite()
    assert torch.equal(actual.isposinf(), ~finite)
    assert_close(actual[finite], expected[finite])
    probe = torch.randn_like(expected)
    slopes = [oracle.gradient((x * probe)[finite].sum(), weight)[0] for x in (actual, expected)]
    assert_close(*slopes)
    assert_close(torch.autograd.grad(actual, weight, probe)[0], slopes[0])


def correlation(x, y):
    return float(torch.stack([x, y]).corrcoef()[0, 1])


def with_candidates(g, count, weight):
    extra = torch.randint(g.num_nodes, (2, count))
    listed = torch.cat([g.weight.double(), torch.full((count,), weight, dtype=torch.float64)])
    return oracle.learnable(ts.Graph(torch.cat([g.edge_index, extra], 1), listed))


@pytest.mark.parametrize("name", oracle.ZOO)
def test_values_and_gradients(backend, route, name):
    g = oracle.learnable(oracle.zoo(name))
    a, pairs = oracle.adjacency(g), torch.randint(g.num_nodes, (2, 40))
    expected = dense_resistances(a)
    assert_same_with_gradient(ts.resistance_matrix(g), expected, g.weight)
    assert_same_with_gradient(ts.resistance(g), expected[*g.edge_index], g.weight)
    assert_same_with_gradient(ts.resistance(g, pairs), expected[*pairs], g.weight)
    times = (oracle.same_component(a).double() @ a.sum(1))[:, None] * expected.nan_to_num(posinf=0)
    assert_same_with_gradient(ts.commute_time(g, pairs), times.where(expected.isfinite(), torch.inf)[*pairs], g.weight)
    assert_same_with_gradient(ts.kirchhoff_index(g), expected.sum() / 2, g.weight)
    assert_close(ts.leverage_scores(g).sum(), g.num_nodes - 1 - ts.components(g).max())


def test_closed_forms():
    n = 30
    for g, index in (
        (ts.graphs.clique(n), n - 1),
        (ts.graphs.star(n), (n - 1) ** 2),
        (ts.graphs.path(n), (n**3 - n) / 6),
    ):
        assert_close(ts.kirchhoff_index(g), index, 1e-6)
    assert_close(ts.resistance(ts.graphs.clique(n)), torch.full((435,), 2 / n), 1e-6)
    # Conductances 1 and 3 in parallel, then 2 in series.
    g = ts.Graph(torch.tensor([[0, 0, 1], [1, 1, 2]]), torch.tensor([1.0, 3.0, 2.0]))
    assert_close(ts.resistance(g, [[0], [2]]), [0.75])
    assert_close(ts.leverage_scores(g), [0.25, 0.75, 1])


def test_answers_that_need_no_solve_are_not_refused():
    assert ts.kirchhoff_index(ts.Graph([[0], [1]], None, 50_000)) == torch.inf
    assert_close(ts.resistance(ts.graphs.path(3), eps=1e-17), [1, 1])


def test_networkx():
    club = nx.karate_club_graph()
    expected = nx.resistance_distance(club, weight="weight", invert_weight=False)
    assert_close(ts.resistance_matrix(club), [[expected[i][j] for j in club] for i in club], 1e-6)
    assert_close(ts.kirchhoff_index(club), nx.effective_graph_resistance(club, "weight", False), 1e-6)


@pytest.mark.parametrize("n", [50, 3000, 30_000])
@pytest.mark.parametrize(("dtype", "tol"), [(torch.float64, 1e-6), (torch.float32, 1e-3)])
def test_a_path_over_twelve_decades(n, dtype, tol):
    g = oracle.learnable(oracle.spread(ts.graphs.path(n), 12).to(dtype))
    weight, strongest = g.weight.detach().double(), int(g.weight.argmax())
    actual = ts.resistance(g, [(0, n - 1), (strongest, strongest + 1)])
    assert_close(actual / torch.stack([(1 / weight).sum(), 1 / weight[strongest]]), [1, 1], tol)
    assert_close(oracle.gradient(actual[0], g.weight)[0] * weight / actual[0], -1 / weight / actual[0], tol)
    assert_close(ts.leverage_scores(g, dim=None if n < 5000 else 8), torch.ones(n - 1), tol)


@pytest.mark.parametrize("seed", range(3))
def test_twelve_decades_on_a_mesh(seed):
    g = oracle.spread(ts.graphs.grid(25, 25), 12, seed)
    assert_close(ts.leverage_scores(g).sum(), 624, 1e-10)
    pairs = torch.cat(
        [g.edge_index[:, g.weight.topk(10).indices], torch.randint(300, (2, 20)) + torch.tensor([[0], [300]])], 1
    )
    for dtype, tol in ((torch.float64, 1e-9), (torch.float32, 1e-5)):
        assert_close(ts.resistance(g.to(dtype), pairs) / ts.resistance_matrix(g)[*pairs], torch.ones(30), tol)


def test_a_barely_attached_node_changes_nothing_else(route):
    g = oracle.learnable(oracle.zoo("square grid"))
    edges = torch.cat([g.edge_index, torch.tensor([[3], [25]])], 1)
    with_outlier = ts.Graph(edges, torch.cat([g.weight, torch.tensor([1e-90], dtype=torch.float64)]))
    assert_same_with_gradient(ts.resistance(with_outlier)[:-1], ts.resistance(g), g.weight)
    assert_close(ts.leverage_scores(with_outlier, dim=64).sum(), 25, 0.1)


def test_a_barely_attached_cluster_is_exact_or_refused():
    g = ts.graphs.dumbbell(5)
    g = g.with_weight(
        torch.where(g.edge_index[0] // 5 == g.edge_index[1] // 5, 1.0, torch.tensor(1e-60, dtype=torch.float64))
    )
    assert_close(ts.leverage_scores(g).sum(), 9)
    with pytest.raises(ValueError, match="set such weights to 0"):
        ts.resistance_embedding(g, 4)


def test_batches_in_any_node_order(route):
    parts = [oracle.zoo(name) for name in ("path", "one node", "disconnected", "clique")]
    whole = oracle.union(*parts, batch=True)
    rank = torch.cat([torch.arange(g.num_nodes) for g in parts])
    order = rank.argsort(stable=True)
    g = oracle.learnable(ts.Graph(order.argsort()[whole.edge_index], whole.weight, batch=whole.batch[order]))
    everything, expected = dense_resistances(oracle.adjacency(g)), torch.zeros(4, 13, 13, dtype=torch.float64)
    for member, part in enumerate(parts):
        expected[member, : part.num_nodes, : part.num_nodes] = everything[g.batch == member][:, g.batch == member]
    assert_same_with_gradient(ts.resistance_matrix(g), expected, g.weight)
    assert_same_with_gradient(ts.kirchhoff_index(g), expected.sum((1, 2)) / 2, g.weight)
    assert_close(ts.resistance(g), torch.cat([ts.resistance(part) for part in parts]))
    assert_close(ts.kirchhoff_index(g, samples=5)[3], ts.kirchhoff_index(parts[3], samples=5))
    assert_close(ts.resistance_embedding(g, 5)[g.batch == 3], ts.resistance_embedding(parts[3], 5))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_estimates_keep_their_stated_error(backend, dtype):
    g = oracle.weighted(ts.graphs.small_world(900)).to(dtype)
    exact, z = ts.resistance(g), ts.resistance_embedding(g, 100)
    assert (ts.resistance(g, eps=0.3) / exact - 1).abs().max() < 0.3
    estimate = ts.resistance(g, dim=100)
    assert_close(estimate, (z[g.edge_index[0]] - z[g.edge_index[1]]).square().sum(1), 1e-3)
    assert 0.05 < (estimate / exact).std() < (2 / 100) ** 0.5
    assert_close((estimate / exact).mean(), 1, 0.02)
    assert_close(ts.kirchhoff_index(g, samples=200) / ts.kirchhoff_index(g), 1, 0.1)


@pytest.mark.parametrize("weight", [0.0, 1e-6, 1e-2])
def test_gradients_of_estimates_at_candidate_edges(weight, choose):
    choose(block_entries=0)
    g = with_candidates(ts.graphs.heavy_tailed(500, 2), 200, weight)
    pairs = torch.tensor([[499], [498]])
    for exact, estimate in (
        (ts.kirchhoff_index(g), ts.kirchhoff_index(g, samples=256)),
        (ts.kirchhoff_index(g), 500 * ts.resistance_embedding(g, 256).square().sum()),
        (ts.resistance(g, pairs).sum(), ts.resistance(g, pairs, dim=1024).sum()),
    ):
        expected, actual = (oracle.gradient(loss, g.weight)[0][-200:] for loss in (exact, estimate))
        assert correlation(actual, expected) > 0.9
        assert_close(actual @ expected / (expected @ expected), 1, 0.2)


def test_randomness():
    g, layer, state = ts.graphs.cycle(30), ts.nn.ResistanceEmbedding(4), torch.get_rng_state()
    assert torch.equal(ts.resistance_embedding(g, 4), layer.eval()(g.edge_index))
    assert torch.equal(state, torch.get_rng_state())
    for layer in (ts.nn.ResistanceEmbedding(4), ts.nn.Resistance(dim=4)):
        assert not torch.equal(layer(g), layer(g))
    generator = torch.Generator()
    assert ts.kirchhoff_index(g, samples=2, generator=generator) != ts.kirchhoff_index(
        g, samples=2, generator=generator
    )


@pytest.mark.parametrize("eps", [0.5, 0.9])
@pytest.mark.parametrize("build", [lambda: ts.graphs.dumbbell(350, 3), lambda: oracle.spread(ts.graphs.clique(380), 6)])
def test_sparsifier(build, eps):
    g = oracle.learnable(ts.add_self_loops(build()).to(torch.float64))
    sparse = ts.sparsify(g, eps)
    assert sparse.num_edges < 0.6 * g.num_edges and sparse.weight.requires_grad
    ratios = scipy.linalg.eigvalsh(
        *(oracle.laplacian(oracle.adjacency(h).detach(), "none")[1:, 1:] for h in (sparse, g))
    )
    assert 1 - eps <= ratios.min() and ratios.max() <= 1 + eps
    assert_close(oracle.adjacency(sparse).diag(), torch.ones(g.num_nodes))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: ts.resistance(g), "pass eps or dim"),
        (lambda g: ts.resistance_matrix(g), "resistance_embedding"),
        (lambda g: ts.kirchhoff_index(g), "pass samples"),
        (lambda g: ts.resistance(g, [[0], [40_000]]), "pairs must be"),
        (lambda g: ts.resistance(g, [0, 1]), "pairs must have shape"),
        (lambda g: ts.resistance(g, eps=0.1, dim=4), "not both"),
        (lambda g: ts.resistance_embedding(g, 10**7), "over the limit"),
        (lambda g: ts.sparsify(g, 0), "eps must be"),
        (lambda g: ts.resistance(oracle.arcs()), "undirected"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(ts.graphs.path(40_000))
