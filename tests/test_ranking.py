import networkx as nx
import oracle
import pytest
import torch
from oracle import ZOO, assert_close

import torchspectral as ts


def graph(name):
    return oracle.arcs() if name == "arcs" else oracle.zoo(name)


def theirs(ranking, g, **options):
    a = oracle.adjacency(g).numpy()
    scores = ranking(
        nx.from_numpy_array(a, create_using=nx.DiGraph), weight="weight", tol=1e-14, max_iter=10**5, **options
    )
    return torch.tensor(list(scores.values()), dtype=torch.float64)


@pytest.mark.parametrize("name", [*ZOO, "arcs"])
def test_pagerank_and_katz_equal_networkx(backend, name):
    g = graph(name)
    restart = torch.rand(g.num_nodes, dtype=torch.float64)
    assert_close(ts.pagerank(g), theirs(nx.pagerank, g), 1e-10)
    expected = theirs(nx.pagerank, g, alpha=0.5, personalization=dict(enumerate(restart.tolist())))
    assert_close(ts.pagerank(g, 0.5, personalization=restart), expected, 1e-10)
    assert_close(ts.katz(g, 0.02), theirs(nx.katz_centrality, g, alpha=0.02), 1e-10)


@pytest.mark.parametrize(
    "name",
    ["path", "clique", "star", "disconnected", "loops and repeats", "large heavy-tailed", "large hypercube", "arcs"],
)
def test_eigenvector_centrality_equals_networkx(name):
    assert_close(ts.eigenvector_centrality(graph(name)), theirs(nx.eigenvector_centrality, graph(name)), 1e-9)


def test_a_long_directed_cycle():
    n, weight = 2000, 1 + 0.1 * torch.rand(2000, dtype=torch.float64)
    g = ts.Graph(torch.stack([torch.arange(n), torch.arange(1, n + 1) % n]), weight, directed=True)
    decay = (1 - 1e-4) ** torch.arange(n, dtype=torch.float64)
    assert_close(ts.pagerank(g, 1e-4, personalization=torch.eye(1, n)[0]), decay / decay.sum(), 1e-12)
    perron = (weight.log() - weight.log().mean()).cumsum(0).roll(1).exp()
    assert_close(ts.eigenvector_centrality(g), perron / perron.norm())


@pytest.mark.parametrize("ranking", [ts.pagerank, ts.katz, ts.eigenvector_centrality])
@pytest.mark.parametrize("directed", [False, True])
def test_batch_members_get_what_they_get_alone(ranking, directed):
    members = [ts.as_graph(oracle.weighted(oracle.arcs(), seed), directed=directed) for seed in range(2)]
    both = ts.as_graph(oracle.union(*members, batch=True), directed=directed)
    assert_close(ranking(both), torch.cat([ranking(g) for g in members]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.pagerank(ts.graphs.path(3), 0), "teleport"),
        (lambda: ts.pagerank(ts.graphs.path(3), personalization=torch.zeros(3)), "personalization"),
        (lambda: ts.katz(ts.graphs.heavy_tailed(50_000)), "spectral radius"),
        (lambda: ts.katz(ts.graphs.path(50), 0.502), "spectral radius"),
        (lambda: ts.katz(ts.graphs.cycle(4), 0.5), "spectral radius"),
        (lambda: ts.eigenvector_centrality(nx.DiGraph([(0, 1), (1, 2)])), "no cycle"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_sparse_random_digraph_needs_no_factor(monkeypatch):
    monkeypatch.delattr("torchspectral._solvers.linear.gmres._direct")
    g = ts.Graph(torch.randint(20_000, (2, 30_000)), torch.ones(30_000, dtype=torch.float64), 20_000, directed=True)
    x = ts.eigenvector_centrality(g)
    image = torch.zeros_like(x).index_add(0, g.edge_index[1], x[g.edge_index[0]])
    assert_close(image / image.norm(), x)
