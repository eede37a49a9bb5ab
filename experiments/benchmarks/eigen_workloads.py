"""Whole jobs: a training step of `learn_graph`, a batch of molecules, start-up, and growth with size."""

import subprocess
import sys

import torch

import torchspectral as ts

from .. import learn_graph

_START_UP = """
import time, torch
start = time.perf_counter()
import torchspectral as ts
ts.eigenpairs(ts.graphs.grid(20, 20), 4)
print(time.perf_counter() - start)
"""
_SCALE = """
import resource, torch, torchspectral as ts
from experiments.benchmarks import common
ts.eigenpairs(ts.graphs.grid(20, 20), 16)
edges = common.family({name!r}, {n}, 0)
edges.weight.requires_grad_()
forward, (_, vectors) = common.timed(lambda: ts.eigenpairs(ts.Graph(*edges), 16))
backward, _ = common.timed(lambda: vectors.backward(torch.randn_like(vectors)))
print(f"{{forward:.1f}} s + {{backward:.1f}} s, {{resource.getrusage(0).ru_maxrss / 2**20:.2f}} GiB in the process")
"""


def _fresh_process(script: str) -> str:
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


def _dense_embed(x: torch.Tensor) -> torch.Tensor:
    g = ts.knn_graph(x, learn_graph.NEIGHBOURS)
    vectors = torch.linalg.eigh(ts.laplacian(g).to_dense())[1]
    return vectors[:, 1 : learn_graph.VECTORS + 1] * ts.degree(g).rsqrt()[:, None]


def _compare(title: str, ours: float, peer: str, theirs: float) -> None:
    print(f"{title}: {ours * 1e3:.0f} ms; {peer}: {theirs * 1e3:.0f} ms; {theirs / ours:.1f}×", flush=True)


def training_step() -> None:
    data = learn_graph.noisy_digits(0)
    _compare(
        "Training step", learn_graph.train(*data, 20)[1], "dense eigh", learn_graph.train(*data, 20, _dense_embed)[1]
    )


def main() -> None:
    training_step()
    print(f"Import and first call, kernels cached: {min(float(_fresh_process(_START_UP)) for _ in range(3)):.2f} s")
    for name in ("grid2d", "heavy_tailed"):
        for n in (10**5, 10**6):
            print(
                f"{name}, {n:,} nodes, forward + backward: {_fresh_process(_SCALE.format(name=name, n=n))}", flush=True
            )


if __name__ == "__main__":
    main()
