"""Growth from 100,000 to 1,000,000 nodes with ten edges each: time, memory, threads, and how long Ctrl-C waits."""

import argparse
import multiprocessing
import signal
import time
from typing import NamedTuple

import torch

import torchspectral as ts

from . import common

FAMILIES = {
    "knn": lambda n: ts.knn_graph(torch.rand(n, 3), 18),
    "heavy_tailed": lambda n: ts.graphs.heavy_tailed(n, 10),
}
JOBS = {
    "16 eigenpairs": lambda g: ts.eigenpairs(g, 16)[1],
    "heat, 32 channels": lambda g: ts.heat(g, torch.randn(g.num_nodes, 32, requires_grad=True), 5.0),
    "sketch, 32 dimensions": lambda g: ts.resistance_embedding(g, 32),
}


class Run(NamedTuple):
    forward: float
    backward: float
    resting: float
    """GiB of the whole process, before the job and at its peak."""
    peak: float
    longest_wait: float


def _run(job: str, edge_index: torch.Tensor, threads: int) -> Run:
    torch.set_num_threads(threads)
    small = ts.graphs.small_world(3000, 20)
    warm = JOBS[job](small.with_weight(small.weight.requires_grad_()))
    warm.backward(warm.detach())  # The first call in this form imports much of torch.
    resting, weight = common.gibibytes("VmRSS"), (0.5 + torch.rand(edge_index.shape[1])).requires_grad_()
    # Python runs this handler whenever it would raise KeyboardInterrupt.
    beats = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: beats.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    forward, result = common.timed(lambda: JOBS[job](ts.Graph(edge_index, weight)))
    upstream = torch.randn_like(result)
    backward, _ = common.timed(lambda: result.backward(upstream))
    signal.setitimer(signal.ITIMER_REAL, 0)
    return Run(
        forward,
        backward,
        resting,
        common.gibibytes("VmHWM"),
        float(torch.tensor(beats, dtype=torch.float64).diff().max()),
    )


def _in_fresh_process(*args: object) -> Run:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_run, args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES)
    torch.manual_seed(0)
    families = parser.parse_args().families
    titles = (
        "seconds at 1e5",
        "at 1e6",
        "growth for each edge",
        "GiB at 1e6",
        "growth of memory",
        "2 threads",
        "Ctrl-C, s",
    )
    common.print_header("family", "job", *titles)
    for family in families:
        lists = [FAMILIES[family](n).edge_index for n in (10**5, 10**6)]
        more_edges = lists[1].shape[1] / lists[0].shape[1]
        for job in JOBS:
            small, large, alone = (
                _in_fresh_process(job, lists[size], threads) for size, threads in ((0, 2), (1, 2), (1, 1))
            )
            common.print_row(
                family,
                job,
                f"{small.forward:.2f} + {small.backward:.2f}",
                f"{large.forward:.1f} + {large.backward:.1f}",
                f"{sum(large[:2]) / sum(small[:2]) / more_edges:.1f}×",
                f"{large.peak:.1f}",
                f"{(large.peak - large.resting) / (small.peak - small.resting):.1f}×",
                f"{sum(alone[:2]) / sum(large[:2]):.2f}×",
                f"{large.longest_wait:.1f}",
            )


if __name__ == "__main__":
    main()
