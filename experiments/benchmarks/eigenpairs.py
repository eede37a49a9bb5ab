"""16 pairs of `L_sym` in float32, from the edge list, against the best tuned peer for each graph."""

import torch

import torchspectral as ts

from . import common
from .common import EdgeList, best_of, best_time, milliseconds, timed
from .eigen_peers import PAIRS, passes, tuned_times

TOL = 1e-3
"""What every result is held to. Our default goes further on crowded spectra."""
REAL = [
    "cora",
    "citeseer",
    "pubmed",
    "usps_knn",
    "minnesota",
    "power_grid",
    "ca_grqc",
    "email_enron",
    "polblogs",
]
REAL += [f"walshaw_{name}" for name in ("3elt", "4elt", "uk", "add20", "t60k")]


def checked_time(edges: EdgeList, init: torch.Tensor | None = None) -> tuple[float, torch.Tensor, torch.Tensor]:
    """Our time, our vectors, and the float64 eigenvalues that every result is held to."""
    reference = ts.eigenpairs(ts.Graph(*edges).to(torch.float64), PAIRS, tol=1e-6)[0]
    values, vectors = ts.eigenpairs(ts.Graph(*edges), PAIRS, init=init, tol=TOL)
    if not passes(edges, reference.numpy(), values.numpy(), vectors.numpy()):
        raise RuntimeError("torchspectral failed the accuracy test")
    return best_time(lambda: ts.eigenpairs(ts.Graph(*edges), PAIRS, init=init, tol=TOL)), vectors, reference


def backward_time(edges: EdgeList) -> float:
    upstream = torch.randn(edges.num_nodes, PAIRS)

    def measure() -> float:
        g = ts.Graph(*edges._replace(weight=edges.weight.clone().requires_grad_()))
        vectors = ts.eigenpairs(g, PAIRS, tol=TOL)[1]
        return timed(lambda: vectors.backward(upstream))[0]

    return best_of(measure)


def main() -> None:
    graphs = common.chosen_graphs(__doc__, REAL)
    torch.manual_seed(0)
    peers, speedups, backwards, warms = ["ARPACK", "shift-invert", "LOBPCG+AMG"], [], [], []
    common.print_header("graph", "nodes", "ours, ms", *peers, "speed-up", "backward ÷ forward", "cold ÷ warm")
    for name, whole in graphs:
        # With 16 components or more every pair is null, which needs no solver at all.
        edges = common.largest_component(whole)
        cold, vectors, reference = checked_time(edges)
        changed = edges._replace(weight=edges.weight * (1 + 0.01 * torch.randn(len(edges.weight))))
        warms.append(cold / checked_time(changed, vectors)[0])
        backwards.append(backward_time(edges) / cold)
        times = tuned_times(edges, reference.numpy(), 10 * cold + 1)
        if min(times.values()) == float("inf"):
            times = tuned_times(edges, reference.numpy(), 40 * cold + 4)
        speedups.append(min(times.values()) / cold)
        seconds = map(milliseconds, (cold, *(times[peer] for peer in peers)))
        common.print_row(
            name, f"{edges.num_nodes:,}", *seconds, *(f"{r[-1]:.2f}" for r in (speedups, backwards, warms))
        )
    for title, ratios in (("Speed-up", speedups), ("Backward ÷ forward", backwards), ("Cold ÷ warm", warms)):
        print(f"{title}: {common.summary(ratios)}")


if __name__ == "__main__":
    main()
