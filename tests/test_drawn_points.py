"""Neighbour searches on drawn clouds with outliers, offsets and duplicates, against all pairs of differences."""

import numpy as np
import oracle
import pytest
import torch
from draws import SEEDS

import torchspectral as ts


def drawn_cloud(random):
    n, dimension = random.integers(2, 400), random.choice([1, 2, 8, 13, 20, 100])
    x = random.standard_normal((n, dimension))
    if random.random() < 0.3:
        x = x[random.integers(random.integers(1, n), size=n)]
    if random.random() < 0.4:
        x[random.integers(n), random.integers(dimension)] = 1e12
    if random.random() < 0.4:
        x += (10.0 ** random.integers(3, 11) * random.standard_normal((4, dimension)))[random.integers(4, size=n)]
    dtype = random.choice(["float32", "float64", "int64"])
    return torch.from_numpy((x * (20 if dtype == "int64" else random.choice([1, 1, 1e-25, 1e20]))).astype(dtype))


def squared_distances(x):
    return (x.double()[:, None] - x.double()).square().sum(2).fill_diagonal_(torch.inf)


@pytest.mark.parametrize("seed", SEEDS)
def test_drawn_clouds(backend, seed):
    x, k = drawn_cloud(random := np.random.default_rng(seed)), int(random.integers(1, 15))
    squares, g = squared_distances(x), ts.knn_graph(x, k)
    joined, k = oracle.adjacency(g.with_weight(None)) > 0, min(k, len(x) - 1)
    nearest = squares.sort(1).values[:, :k]
    torch.testing.assert_close(squares.where(joined, torch.inf).sort(1).values[:, :k], nearest, rtol=1e-8, atol=0)
    lengths, reach = squares[*g.edge_index], nearest[:, -1][g.edge_index].amax(0)
    assert (lengths <= reach * (1 + 1e-8)).all()
    oracle.assert_close(g.weight, (-4 * lengths / reach.clamp_min(1e-300)).exp(), 1e-5)
    radius = 1.0123 * float(nearest[:, -1].median().sqrt()) or 1e-30
    joined = oracle.adjacency(ts.radius_graph(x, radius).with_weight(None)) > 0
    assert ((joined == (squares <= radius**2)) | ((squares / radius**2 - 1).abs() < 1e-5)).all()


def test_an_outlier_leaves_the_other_neighbours_alone():
    x = torch.randn(2000, 20)
    x[-1, 0] = 1e12
    edges = ts.knn_graph(x, 10).edge_index
    assert torch.equal(edges[:, edges[1] < 1999], ts.knn_graph(x[:-1], 10).edge_index)
