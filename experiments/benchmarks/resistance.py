"""Resistances beside NetworKit and a loop over `pinv`, and label propagation beside GraphLearning."""

import math
from functools import partial

import graphlearning
import networkit
import numpy as np
import scipy.sparse as sp
import torch

import torchspectral as ts

from . import common
from .common import EdgeList, best_time, timed

CLASSES, LABELS_PER_CLASS, JUDGED_EDGES = 10, 5, 512


def against_networkit(edges: EdgeList) -> dict[str, float]:
    """Without weights, as its sampler of spanning trees needs. We get the least `dim` that is as accurate as it is."""
    index, n = edges.edge_index, edges.num_nodes
    judged = torch.randperm(index.shape[1])[:JUDGED_EDGES]
    exact = ts.resistance(ts.Graph(index, None, n), index[:, judged])

    def error(estimate: torch.Tensor) -> float:
        return float((estimate / exact - 1).square().mean().sqrt())

    def ours(dim: int) -> torch.Tensor:
        return ts.resistance(ts.Graph(index, None, n), dim=dim)

    def theirs(trees: bool) -> tuple[networkit.Graph, list[float]]:
        graph = networkit.GraphFromCoo((np.ones(index.shape[1]), tuple(index.numpy().astype(np.uint64))), n)
        graph.indexEdges()
        peer = (networkit.centrality.ApproxSpanningEdge if trees else networkit.centrality.SpanningEdgeCentrality)(
            graph, 0.4 if trees else 0.75
        )
        peer.run() if trees else peer.runParallelApproximation()
        return graph, peer.scores()

    ratios = {}
    for title, trees in (("NetworKit sketch", False), ("NetworKit trees", True)):
        try:
            seconds, (graph, scores) = timed(partial(theirs, trees))
        except MemoryError:  # Its multigrid fills in on expanders.
            ratios[title] = math.nan
            continue
        goal = error(torch.tensor([scores[graph.edgeId(i, j)] for i, j in index[:, judged].T.tolist()]))
        dim = 8 * math.ceil(4 * (error(ours(32)[judged]) / goal) ** 2)
        while error(ours(dim)[judged]) > goal:
            dim += 8
        ratios[title] = seconds / best_time(partial(ours, dim))
    return ratios


def against_graphlearning(edges: EdgeList) -> dict[str, float]:
    """It runs at its default tolerance, and we at ours or whatever tighter one is as accurate."""
    n, (index, weight, _) = edges.num_nodes, edges.both_ways()
    nodes, classes = torch.randperm(n)[: CLASSES * LABELS_PER_CLASS], torch.arange(CLASSES).repeat(LABELS_PER_CLASS)
    labels, ratios = torch.full((n,), -1).index_put_((nodes,), classes), {}

    def ours(method: str, tol: float) -> torch.Tensor:
        return ts.propagate_labels(ts.Graph(*edges).to(torch.float64), labels, method, tol=tol)

    def theirs(model: type) -> np.ndarray:
        return model(sp.csr_matrix((weight.double().numpy(), index.numpy()), (n, n))).fit(
            nodes.numpy(), classes.numpy()
        )

    for method, model in (("poisson", graphlearning.ssl.poisson), ("harmonic", graphlearning.ssl.laplace)):
        (seconds, scores), exact, tol = timed(partial(theirs, model)), ours(method, 1e-12), 1e-5
        goal = (torch.from_numpy(scores) - exact).norm()
        if goal > 0.05 * exact.norm():
            raise RuntimeError(f"GraphLearning disagrees on {method}")
        while (ours(method, tol) - exact).norm() > goal:
            tol /= 10
        ratios[f"GraphLearning {method}"] = seconds / best_time(partial(ours, method, tol))
    return ratios


def molecules() -> None:
    edges, batch = common.real_graph("nci1"), torch.from_numpy(common.dataset("nci1")["batch"]).long()
    graphs = [(graph.num_nodes, graph.edge_index) for graph in common.molecules()]

    def loop() -> None:
        for n, (i, j) in graphs:
            a = np.zeros((n, n))
            a[i.numpy(), j.numpy()] = 1
            inverse = np.linalg.pinv(np.diag(a.sum(1)) - a, hermitian=True)
            np.subtract(np.add.outer(inverse.diagonal(), inverse.diagonal()), 2 * inverse)

    ours, theirs = best_time(lambda: ts.resistance_matrix(ts.Graph(*edges, batch=batch))), best_time(loop)
    print(f"Resistance matrices of NCI1: {ours * 1e3:.0f} ms, {theirs / ours:.1f}× a loop over pinv", flush=True)


def main() -> None:
    graphs, rows = common.chosen_graphs(__doc__, []), {}
    torch.manual_seed(0)
    if common.has_data():
        molecules()
    for name, whole in graphs:
        edges = common.largest_component(whole)
        rows[name] = against_networkit(edges) | against_graphlearning(edges)
        common.print_ratios(rows)
    common.print_summaries(rows)


if __name__ == "__main__":
    main()
