"""Laplacian solves to a relative residual of 1e-6 in float64, from the edge list, beside each graph's best peer."""

import math
from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import torchspectral as ts

from . import common
from .common import EdgeList, alarm, best_of, best_time, milliseconds, timed
from .solve_peers import PEERS, RESIDUAL, laplacian, residual


def _time_peer(solve: Callable, edges: EdgeList, b: np.ndarray, limit: float, record: Callable) -> None:
    with threadpool_limits(1, "blas"):  # Threads slow its short dot products.
        with alarm(limit):
            seconds, x = timed(lambda: solve(edges, b))
        if residual(laplacian(edges), x, b) <= RESIDUAL:
            record(seconds if seconds > 1 else best_time(lambda: solve(edges, b)))


def best_peer(edges: EdgeList, b: np.ndarray, limit: float) -> tuple[float, str]:
    """A peer is stopped once it is well behind the best so far."""
    best = math.inf, "–"
    for name, solve in PEERS.items():
        seconds = common.in_child("forkserver", _time_peer, solve, edges, b, min(limit, 1.3 * best[0] + 0.1))
        best = min(best, (seconds, name))
    return best


def compare(edges: EdgeList, columns: int) -> tuple[float, float, float, str]:
    edges = edges._replace(weight=edges.weight.double())
    b, upstream = torch.randn(2, edges.num_nodes, columns, dtype=torch.float64)
    b -= b.mean(0)

    def forward(weight: torch.Tensor = edges.weight) -> torch.Tensor:
        return ts.solve(ts.Graph(edges.edge_index, weight, edges.num_nodes), b, tol=RESIDUAL)

    def backward() -> float:
        x = forward(edges.weight.clone().requires_grad_())
        return timed(lambda: x.backward(upstream))[0]

    if residual(laplacian(edges), forward().numpy(), b.numpy()) > RESIDUAL:
        raise RuntimeError("torchspectral failed the accuracy test")
    ours, back = best_time(forward), best_of(backward)
    return ours, back, *best_peer(edges, b.numpy(), 30 * ours + 1)


def main() -> None:
    common.preload(PEERS["SuperLU"].__module__)
    speedups: dict[int, list[float]] = {1: [], 32: []}
    graphs = common.chosen_graphs(__doc__, [])
    common.print_header("graph", "columns", "ours, ms", "best peer", "its ms", "speed-up", "backward ÷ forward")
    for name, edges in graphs:
        for columns, ratios in speedups.items():
            ours, backward, peer, title = compare(common.largest_component(edges), columns)
            ratios.append(peer / ours)
            cells = milliseconds(ours), title, milliseconds(peer), f"{peer / ours:.2f}", f"{backward / ours:.2f}"
            common.print_row(name, columns, *cells)
    for columns, ratios in speedups.items():
        print(f"{columns} right-hand sides: {common.summary(ratios)}")


if __name__ == "__main__":
    main()
