"""Whole jobs: a training step of `learn_graph`, and start-up."""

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


if __name__ == "__main__":
    main()
