"""`cheeger_cut` beside METIS on meshes, and `tv_cluster` beside PoissonMBO and spectral clustering on digits."""

import argparse
import statistics
from functools import partial

import graphlearning
import numpy as np
import pymetis
import scipy.sparse as sp
import torch
from sklearn.cluster import spectral_clustering
from torch import Tensor

import torchspectral as ts

from . import common
from .common import EdgeList, draw_labels, timed


def classes_of(name: str) -> Tensor:
    return torch.from_numpy(common.dataset(name)["labels"]).long()


def walshaw() -> None:
    common.print_header("graph", "seconds", "expansion ÷ best known bisection", "÷ METIS")
    for name in (f"walshaw_{short}" for short in ("3elt", "4elt", "uk", "add20", "t60k")):
        g, matrix = ts.Graph(*common.real_graph(name)), common.adjacency(common.real_graph(name))
        seconds, (_, value) = timed(partial(ts.cheeger_cut, g))
        sides = pymetis.part_graph(
            2, pymetis.CSRAdjacency(matrix.indptr, matrix.indices), options=pymetis.Options(ncuts=10)
        )[1]
        peers = (ts.cut_value(g, side == 1, "expansion") for side in (classes_of(name), torch.tensor(sides)))
        common.print_row(name, f"{seconds:.1f}", *(f"{value / peer:.3f}" for peer in peers))


def _poisson_mbo(matrix: sp.csr_array, labels: Tensor, classes: Tensor) -> Tensor:
    """It is told the true class sizes."""
    known, priors = (labels >= 0).nonzero()[:, 0].numpy(), graphlearning.utils.class_priors(classes.numpy())
    return torch.from_numpy(
        graphlearning.ssl.poisson_mbo(sp.csr_matrix(matrix), priors).fit_predict(known, labels.numpy()[known])
    )


def purity(clusters: Tensor, classes: Tensor) -> float:
    return float((10 * clusters + classes).bincount(minlength=100).view(10, 10).amax(1).sum() / len(classes))


def digits(draws: int) -> None:
    common.print_header("data", "labels a class", "tv_cluster", "seconds", "peer", "seconds")
    for name in ("mnist_test", "pendigits", "usps_knn"):
        if "points" in (data := common.dataset(name)):
            g = ts.knn_graph(data["points"].astype(np.float32), 10)
        edges = EdgeList(g.edge_index, g.weight, g.num_nodes) if "points" in data else common.real_graph(name)
        # PoissonMBO's solver does not converge on a disconnected graph.
        parts = ts.components(ts.Graph(*edges))
        classes, edges = classes_of(name)[parts == parts.bincount().argmax()], common.largest_component(edges)
        g, matrix = ts.Graph(*edges), common.adjacency(edges)
        ours, peer = (
            timed(partial(ts.tv_cluster, g, 10)),
            timed(partial(spectral_clustering, matrix, n_clusters=10, random_state=0)),
        )
        cells = [
            (f"{purity(torch.as_tensor(found), classes):.1%}", f"{seconds:.1f}") for seconds, found in (ours, peer)
        ]
        common.print_row(name, "none: purity", *cells[0], *cells[1])
        for count in (1, 5):
            cells = []
            for method in (partial(ts.tv_cluster, g, 10), partial(_poisson_mbo, matrix, classes=classes)):
                runs = [timed(partial(method, labels=draw_labels(classes, count, seed))) for seed in range(draws)]
                accuracy = statistics.mean(float((found == classes).float().mean()) for _, found in runs)
                cells += [f"{accuracy:.1%}", f"{statistics.median(seconds for seconds, _ in runs):.1f}"]
            common.print_row(name, count, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=6)
    options = parser.parse_args()
    if not common.has_data():
        parser.error("set TORCHSPECTRAL_DATA; see docs/benchmarks.md")
    walshaw()
    digits(options.draws)


if __name__ == "__main__":
    main()
