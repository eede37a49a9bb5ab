"""The PyG transforms and the scikit-learn estimators, beside those they stand in for."""

import argparse
import warnings
from functools import partial

from sklearn import cluster, datasets, manifold
from torch_geometric import transforms
from torch_geometric.data import Batch

import torchspectral as ts

from . import common
from .common import best_time, timed


def pyg() -> None:
    # PyG fails on molecules with too few atoms, so it is spared those.
    graphs = [graph for graph in common.molecules() if graph.num_nodes > 8]
    batch = Batch.from_data_list(graphs)
    for name, arguments in (("AddLaplacianEigenvectorPE", (8, "pe", True)), ("AddRandomWalkPE", (16,))):
        ours, theirs = (getattr(library, name)(*arguments) for library in (ts.pyg, transforms))
        peer, alone = (best_time(lambda each=each: list(map(each, graphs))) for each in (theirs, ours))
        print(
            f"{name}: {peer / best_time(partial(ours, batch)):.1f}× as a batch, {peer / alone:.1f}× graph by graph",
            flush=True,
        )


def sklearn(n: int) -> None:
    x = datasets.make_blobs(n, 5, centers=8, cluster_std=3, random_state=0)[0]
    settings = {"affinity": "nearest_neighbors", "n_neighbors": 10, "random_state": 0}
    for theirs in (manifold.SpectralEmbedding, cluster.SpectralClustering):
        ours = best_time(partial(getattr(ts.sklearn, theirs.__name__)(8, **settings).fit, x))
        solvers = ("amg", "lobpcg", "arpack")[: 3 if n <= 10_000 else 2]  # Beyond that ARPACK's factor fills in.
        peer, solver = min(
            (timed(partial(theirs(8, eigen_solver=name, **settings).fit, x))[0], name) for name in solvers
        )
        print(f"{theirs.__name__} of {n:,} points: {ours:.2f} s, {peer / ours:.1f}× {solver}", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    if common.has_data():
        pyg()
    for n in (10_000, 50_000):
        sklearn(n)


if __name__ == "__main__":
    main()
