"""Local queries, spectral clustering, Isomap and LLE, beside PyG and scikit-learn."""

import argparse
import math
import warnings
from collections.abc import Callable
from functools import partial

import torch
from sklearn import cluster, datasets, manifold
from torch import Tensor
from torch_geometric.utils import get_ppr

import torchspectral as ts

from . import common
from .common import EdgeList, best_time, milliseconds, timed

QUERIES, CLASSES = 100, 8


def local_queries() -> None:
    queries = {"push_pagerank": ts.push_pagerank, "l1_pagerank": ts.l1_pagerank, "local_cluster": ts.local_cluster}
    for name, query in queries.items():
        times = []
        for n in (10_000, 1_000_000):
            g, seeds = ts.graphs.small_world(n, 6, 0.01), torch.randint(n, (20,)).tolist()
            times.append(best_time(lambda: [query(g, seed, sparse=True) for seed in seeds]) / 20)  # noqa: B023
        print(f"{name}: {times[0] * 1e3:.2f} ms at 1e4 nodes, and {times[1] / times[0]:.2f}× that at 1e6", flush=True)


def push_against_pyg(name: str, eps: float) -> None:
    """Its threshold is in the same units. It gets all seeds in one call, and we are called once for each."""
    (index, _, n), targets = common.family(name, 100_000, 0).both_ways(), torch.randint(90_000, (QUERIES,))
    index = index[:, index[0].argsort(stable=True)]

    def ours() -> None:
        g = ts.Graph(index, None, n)
        for seed in targets.tolist():
            ts.push_pagerank(g, seed, 0.15, eps=eps, sparse=True)

    own, peer = best_time(ours), best_time(partial(get_ppr, index, 0.15, eps, targets, n))
    print(f"Push on {name}, eps {eps:.0e}: {milliseconds(own)} ms, {peer / own:.1f}× PyG", flush=True)


def _cut(edges: EdgeList, classes: Tensor) -> float:
    return float(ts.normalized_cut_loss(ts.Graph(*edges), torch.nn.functional.one_hot(torch.as_tensor(classes).long())))


def clustering(n: int, dimension: int) -> None:
    points = datasets.make_blobs(n, dimension, centers=CLASSES, cluster_std=2.5, random_state=0)[0]
    g = ts.knn_graph(torch.from_numpy(points).float(), 10)
    edges = common.largest_component(EdgeList(g.edge_index, g.weight, n))
    matrix, ours = common.adjacency(edges), lambda: ts.spectral_clustering(ts.Graph(*edges), CLASSES)
    own, best = best_time(ours), (math.inf, math.nan, "")
    # ARPACK's factor fills in on large graphs of many dimensions.
    for solver in ("amg", "lobpcg", "arpack")[: 2 + (dimension <= 2 or n <= 10_000)]:
        peer: Callable = partial(
            cluster.spectral_clustering, matrix, n_clusters=CLASSES, eigen_solver=solver, random_state=0
        )
        seconds, classes = timed(peer) if solver != "lobpcg" or n <= 10_000 or dimension > 2 else (math.inf, None)
        best = min(best, (seconds, math.nan if classes is None else _cut(edges, classes), solver))
    print(
        f"Clustering {n} points in {dimension} dimensions: {milliseconds(own)} ms, {best[0] / own:.1f}× {best[2]}, "
        f"normalized cut {_cut(edges, ours()) / best[1]:.3f} of its",
        flush=True,
    )


def embeddings() -> None:
    for name, ours, peer, n in (
        ("Isomap", ts.isomap, manifold.Isomap(n_neighbors=10), 3000),
        ("LLE", ts.lle, manifold.LocallyLinearEmbedding(n_neighbors=10), 20_000),
    ):
        x = datasets.make_swiss_roll(n, noise=0.05, random_state=0)[0]
        own, theirs = best_time(partial(ours, x, 2)), best_time(partial(peer.fit_transform, x))
        print(f"{name} of {n} points: {milliseconds(own)} ms, {theirs / own:.1f}× scikit-learn", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    local_queries()
    for name, eps in (("grid2d", 1e-4), ("knn", 1e-5), ("heavy_tailed", 1e-5)):
        push_against_pyg(name, eps)
    embeddings()
    for n, dimension in ((10_000, 2), (10_000, 5), (100_000, 2), (100_000, 5)):
        clustering(n, dimension)


if __name__ == "__main__":
    main()
