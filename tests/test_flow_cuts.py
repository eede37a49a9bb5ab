"""Flow methods and spectral bounds, against brute force and NetworkX."""

import networkx as nx
import oracle
import pytest
import torch
from oracle import assert_close
from test_eigen_hard import random_graph

import torchspectral as ts

SMALL = 10


def small_graph(seed):
    generator = torch.Generator().manual_seed(seed)
    extra = ts.graphs.erdos_renyi(SMALL, 0.25, generator=generator).edge_index
    return oracle.spread(ts.Graph(torch.cat([ts.graphs.path(SMALL).edge_index, extra], 1)), (0, 1, 6)[seed % 3], seed)


def all_cuts(g):
    """Every mask with a node on each side, and its cut, volume and conductance."""
    a, masks = oracle.adjacency(g), (torch.arange(1, 2**SMALL - 1)[:, None] >> torch.arange(SMALL) & 1).double()
    cuts, volumes = (masks @ a * (1 - masks)).sum(1), masks @ a.sum(1)
    return masks.bool(), cuts, volumes, cuts / volumes.minimum(a.sum() - volumes)


@pytest.mark.parametrize("seed", range(30))
def test_min_cut_matches_networkx(seed):
    g = random_graph(torch.Generator().manual_seed(seed))[0].to(torch.float64)
    source, sink = (torch.randperm(50)[:2] % g.num_nodes).tolist()
    peer = nx.from_numpy_array(oracle.adjacency(g).numpy(), edge_attr="capacity")
    mask, value = ts.min_cut(g, source, sink)
    assert mask[source] and not mask[sink]
    assert value == pytest.approx(
        nx.maximum_flow_value(peer, source, sink, flow_func=nx.flow.edmonds_karp), rel=1e-9, abs=0
    )


@pytest.mark.parametrize("seed", range(25))
def test_improvements_against_brute_force(seed):
    g = small_graph(seed)
    masks, cuts, volumes, conductances = all_cuts(g)
    start = masks[volumes <= volumes.max() / 2][-7 * seed - 1]
    best = conductances[~(masks & ~start).any(1)].min()
    mask, value = ts.improve_cut(g, start)
    assert not (mask & ~start).any() and value == pytest.approx(float(best)) and value <= ts.cut_value(g, start)
    assert torch.equal(ts.improve_cut(g, ~start)[0], ~mask)
    grown, value = ts.improve_cut(g, start, "flow_improve")
    degree = ts.degree(g)
    worth = degree.where(start, -degree * degree[start].sum() / degree[~start].sum())
    relative = (cuts / (masks.double() @ worth))[masks.double() @ worth > 1e-9]
    assert ts.cut_value(g, grown, "cut") / worth[grown].sum() == pytest.approx(float(relative.min()))
    assert value <= best * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_mqi_never_makes_a_cut_worse(seed):
    g = random_graph(torch.Generator().manual_seed(seed))[0]
    start = torch.arange(g.num_nodes) % (seed + 2) < seed // 2 + 1
    for objective in ("conductance", "expansion"):
        assert ts.improve_cut(g, start, objective=objective)[1] <= ts.cut_value(g, start, objective)


@pytest.mark.parametrize("seed", range(12))
def test_leighton_rao_and_cheeger_bracket_the_best_cut(seed):
    g = oracle.learnable(small_graph(seed))
    masks, cuts, _, conductances = all_cuts(g)
    sparsest = (cuts / (masks.sum(1) * (~masks).sum(1))).min()
    bound, mask, value = ts.leighton_rao(g)
    assert sparsest / 1.5 <= bound <= sparsest * (1 + 1e-7) <= value * (1 + 1e-6) <= 1.5 * bound
    assert_close(value, ts.cut_value(g, mask, "cut") / (mask.sum() * (~mask).sum()))
    assert_close(oracle.gradient(bound, g.weight)[0] @ g.weight, bound)
    low, high = ts.cheeger_bounds(g)
    assert low <= conductances.min() <= ts.sweep_cut(g, ts.spectral_embedding(g, 1)[:, 0])[1] * (1 + 1e-9) <= high


@pytest.mark.parametrize("seed", range(20))
def test_cheegers_inequality_on_larger_graphs(seed):
    g = ts.add_self_loops(g := random_graph(torch.Generator().manual_seed(seed))[0].to(torch.float64), g.weight.min())
    low, high = ts.cheeger_bounds(g)
    assert low <= ts.sweep_cut(g, ts.spectral_embedding(g, 1)[:, 0])[1] <= high


@pytest.mark.parametrize("name", ["path", "cycle", "star", "zero weights", "square grid"])
def test_a_walk_has_mixed_by_the_bound(name):
    g = oracle.zoo(name)
    a = oracle.adjacency(g)
    assert_close(ts.spectral_gap(g), oracle.eigenpairs(a, "sym")[0][1])
    walk = torch.linalg.matrix_power(
        torch.eye(len(a)) - oracle.laplacian(a, "rw") / 2, int(ts.mixing_time(g, 0.01).ceil())
    )
    assert 1e-4 < (walk - a.sum(1) / a.sum()).abs().sum(1).max() / 2 <= 0.01
    both = ts.mixing_time(oracle.union(g, oracle.zoo("disconnected"), batch=True), 0.01)
    assert both.tolist() == [pytest.approx(float(ts.mixing_time(g, 0.01))), torch.inf]
