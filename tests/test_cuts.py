"""Cut values, sweeps and the searches by TV flows."""

import itertools

import networkx as nx
import oracle
import pytest
import torch
from oracle import assert_close
from sklearn.datasets import make_moons

import torchspectral as ts

QUOTIENTS = ["expansion", "conductance", "ratio", "normalized"]


def test_cut_values_match_networkx():
    club, side = nx.karate_club_graph(), set(range(12))
    mask, cut = torch.arange(34) < 12, nx.cut_size(club, side, weight="weight")
    expected = {"cut": cut, "expansion": nx.edge_expansion(club, side, weight="weight"), "ratio": cut / 12 + cut / 22}
    expected["conductance"] = nx.conductance(club, side, weight="weight")
    expected["normalized"] = nx.normalized_cut_size(club, side, weight="weight")
    for objective, value in expected.items():
        assert_close(ts.cut_value(club, mask, objective), value, 1e-6)
    assert ts.cut_value(club, mask | True, "ratio") == torch.inf


@pytest.mark.parametrize("objective", ["cut", *QUOTIENTS])
def test_a_sweep_finds_the_best_level_set(backend, objective):
    parts = [oracle.zoo(name) for name in ("loops and repeats", "isolated nodes", "square grid", "disconnected")]
    parts[0] = parts[0].with_weight(parts[0].weight * 1e18)
    whole = oracle.union(*parts, batch=True)
    score = torch.randint(6, (whole.num_nodes,))
    masks, values = ts.sweep_cut(whole, score, objective)
    for member, g in enumerate(parts):
        own = score[whole.batch == member]
        best = min(ts.cut_value(g, own > level, objective) for level in own.unique()[:-1])
        assert_close(values[member], best)
        assert_close(ts.cut_value(g, masks[whole.batch == member], objective), best)
        assert_close(ts.sweep_cut(g, own, objective)[1], best)


@pytest.mark.parametrize("objective", QUOTIENTS)
@pytest.mark.parametrize(
    "name", ["path", "star", "clique", "loops and repeats", "zero weights", "isolated nodes", "no edges"]
)
def test_cheeger_cut_matches_brute_force(name, objective):
    g = oracle.zoo(name)
    masks = itertools.product([False, True], repeat=g.num_nodes)
    best = min(ts.cut_value(g, torch.tensor(mask), objective) for mask in masks)
    assert ts.cheeger_cut(g, objective)[1] == pytest.approx(float(best))


def test_cheeger_cut_of_a_batch(backend):
    whole = oracle.learnable(oracle.union(ts.graphs.dumbbell(6), ts.graphs.path(1), ts.graphs.grid(4, 10), batch=True))
    mask, values = ts.cheeger_cut(whole)
    assert values.tolist() == [pytest.approx(1 / 6), torch.inf, pytest.approx(4 / 20)] and mask.sum() == 26
    assert_close(oracle.gradient(values[2], whole.weight)[0].sum(), 4 / 20)


def test_two_moons():
    errors = []
    for seed in range(20):
        g, _, moons = ts.graphs.two_moons(
            2000, noise=0.02**0.5, dimension=100, generator=torch.Generator().manual_seed(seed)
        )
        errors.append(0.5 - abs((ts.cheeger_cut(g)[0] == moons).float().mean() - 0.5))
    assert sum(errors) / 20 <= 0.055


@pytest.mark.parametrize("name", ["3elt", "4elt", "uk", "add20", "t60k"])
def test_walshaw_graphs(name):
    g, known = oracle.real_graph(f"walshaw_{name}"), oracle.real_labels(f"walshaw_{name}")
    assert ts.cheeger_cut(g)[1] <= 1.01 * ts.cut_value(g, known == 1, "expansion")


def test_tv_cluster_on_usps():
    g, digits = oracle.real_graph("usps_knn"), oracle.real_labels("usps_knn")
    first = torch.stack([(digits == digit).nonzero()[0, 0] for digit in range(10)])
    labels = torch.full_like(digits, -1).index_put((first,), digits[first])
    assert (ts.tv_cluster(g, 10, labels=labels) == digits).float().mean() > 0.95
    assert (10 * ts.tv_cluster(g, 10) + digits).bincount(minlength=100).view(10, 10).amax(1).sum() > 0.9 * len(digits)


@pytest.mark.parametrize("name", oracle.ZOO)
def test_tv_cluster_takes_any_graph(name):
    g = oracle.zoo(name)
    k, labels = min(3, g.num_nodes), torch.full((g.num_nodes,), -1)
    assert len(ts.tv_cluster(g, k, starts=2).unique()) == k
    labels[0], labels[-1] = 0, k - 1
    classes = ts.tv_cluster(g, k, labels=labels, starts=3)
    assert classes[[0, -1]].tolist() == [0, k - 1] and set(classes.tolist()) == {0, k - 1}


def test_tv_cluster_keeps_a_nearly_perfect_cut():
    points, moons = map(torch.from_numpy, make_moons(700, noise=0.06, random_state=0))
    g, labels = ts.knn_graph(points[:600], 10), moons[:600].where(torch.arange(600) < 6, -1)
    assert torch.equal(ts.tv_cluster(g, 2), moons[:600] ^ moons[0])
    assert torch.equal(ts.tv_cluster(g, 2, labels=labels), moons[:600])


def test_tv_cluster_of_a_batch():
    g, blocks = ts.graphs.block_model([40, 40, 40], 0.4, 0.02)
    assert ts.tv_cluster(oracle.union(g, g, batch=True), 3).tolist() == 2 * blocks.tolist()
