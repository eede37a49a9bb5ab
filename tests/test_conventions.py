"""Each equivalence with PyG, SciPy or NetworkX that the docs claim, on lists with loops, repeats and one-way edges."""

import networkx as nx
import numpy as np
import oracle
import pytest
import scipy.sparse as sp
import torch
from oracle import assert_close
from torch_geometric.nn import APPNP
from torch_geometric.utils import get_laplacian, to_dense_adj

import torchspectral as ts


def network(kind):
    """Weighted and strongly connected, with a self loop, and in a multigraph repeats."""
    random, graph = np.random.default_rng(0), nx.empty_graph(12, kind)
    pairs = [*((i, (i + 1) % 12) for i in range(12)), *random.integers(12, size=(20, 2)).tolist(), (3, 3), (0, 1)]
    graph.add_weighted_edges_from((i, j, 0.5 + random.random()) for i, j in pairs)
    return graph


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_appnp_on_any_list(seed, weighted):
    source = torch.Generator().manual_seed(seed)
    edges, x = torch.randint(9, (2, 30), generator=source), torch.randn(11, 3, dtype=torch.float64)
    edges = torch.cat([edges[:, edges[0] != edges[1]], torch.tensor([[2], [2]])], 1)
    weight = 1 + weighted * torch.rand(edges.shape[1], dtype=torch.float64)
    g = ts.add_self_loops(ts.Graph(edges.flip(0), weight, len(x), directed=True))
    assert_close(ts.ppr(g, x, 0.1, steps=10), APPNP(10, 0.1)(x, edges, weight if weighted else None))


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_networkx_rankings(kind):
    graph, close = network(kind), {"tol": 1e-13, "max_iter": 10_000}
    for ours, theirs in (
        (ts.pagerank(graph, 0.2), nx.pagerank(graph, 0.8, **close)),
        (ts.katz(graph), nx.katz_centrality(graph, weight="weight", **close)),
        (ts.eigenvector_centrality(graph), nx.eigenvector_centrality(graph, weight="weight", **close)),
        (ts.katz(ts.as_graph(graph).with_weight(None)), nx.katz_centrality(graph, **close)),
    ):
        assert_close(ours, [theirs[node] for node in graph], 1e-6)


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiGraph])
def test_networkx_laplacians_and_resistances(kind):
    graph = network(kind)
    assert_close(ts.resistance(graph, [(0, 5)])[0], nx.resistance_distance(graph, 0, 5, "weight", False), 1e-6)
    graph.add_node("isolated")
    assert_close(ts.laplacian(graph, "none").to_dense(), nx.laplacian_matrix(graph).toarray())
    assert_close(ts.laplacian(graph).to_dense(), nx.normalized_laplacian_matrix(graph).toarray())
    loops = nx.adjacency_matrix(graph).diagonal()
    assert_close(ts.degree(graph) + torch.from_numpy(loops), [d for _, d in graph.degree(weight="weight")], 1e-6)


def test_scipy_and_pyg_drop_loops_and_differ_at_isolated_nodes():
    a = oracle.adjacency(oracle.zoo("isolated nodes"))
    looped, ours = a + torch.eye(8), ts.laplacian(a).to_dense()
    assert_close(ours, sp.csgraph.laplacian(looped.numpy(), normed=True))
    edges, weight = get_laplacian(looped.nonzero().T, looped[looped > 0], "sym", num_nodes=8)
    assert_close(ours + (a.sum(1) == 0).diag(), to_dense_adj(edges, None, weight, 8)[0])
