"""Dense batches, forward and backward from the matrix, against the quickest of several ways in plain torch."""

import argparse
import math
from collections.abc import Callable

import numpy as np
import scipy.special
import torch
from sklearn.datasets import load_sample_images
from torch import Tensor

import torchspectral as ts

from . import common

CHANNELS, PAIRS, TIME = 16, 8, 3.0
SIZES = {64: 64, 200: 16, 1000: 2}
"""Nodes, and graphs in the batch."""
Job = Callable[[Tensor, Tensor], Tensor]


def patch_affinities(count: int, n: int) -> Tensor:
    """Of 8 × 8 patches in random crops of scikit-learn's two photographs, with the median distance as the bandwidth."""
    photos, side, stack = torch.from_numpy(np.stack(load_sample_images().images)) / 255, math.isqrt(n - 1) + 1, []
    for index in range(count):
        top, left = (int(torch.randint(size - 8 * side, ())) for size in photos.shape[1:3])
        crop = photos[index % 2, top : top + 8 * side, left : left + 8 * side].double()
        patches = crop.unfold(0, 8, 8).unfold(1, 8, 8).flatten(2).flatten(0, 1)[:n]
        squares = torch.cdist(patches, patches).square()
        stack.append((-(squares + squares.T) / (2 * squares.median())).exp().float())
    return torch.stack(stack)


def _walk(a: Tensor) -> Tensor:
    scale = a.sum(2, keepdim=True).rsqrt()
    return scale * a * scale.mT


def _product(a: Tensor, x: Tensor) -> Tensor:
    scale = a.sum(2, keepdim=True).rsqrt()
    return x - scale * (a @ (scale * x))


def _chebyshev_heat(a: Tensor, x: Tensor) -> Tensor:
    walk = _walk(a)
    previous, current = x, walk @ x
    total = scipy.special.ive(0, TIME) * x + 2 * scipy.special.ive(1, TIME) * current
    for k in range(2, 10):
        previous, current = current, torch.baddbmm(previous, walk, current, beta=-1, alpha=2)
        total = total + 2 * scipy.special.ive(k, TIME) * current
    return total


def _appnp(a: Tensor, x: Tensor) -> Tensor:
    walk, z = _walk(a), x
    for _ in range(10):
        z = torch.baddbmm(x, walk, z, beta=0.15, alpha=0.85)
    return z


class _CholeskySolve(torch.autograd.Function):
    """torch differentiates a Cholesky factor in cubic time, and its batched LU fails on some sizes."""

    @staticmethod
    def forward(ctx, matrix: Tensor, b: Tensor) -> Tensor:
        factor = torch.linalg.cholesky(matrix)
        ctx.save_for_backward(factor, u := torch.cholesky_solve(b, factor))
        return u

    @staticmethod
    def backward(ctx, grad: Tensor) -> tuple[Tensor, Tensor]:
        factor, u = ctx.saved_tensors
        return -(adjoint := torch.cholesky_solve(grad, factor)) @ u.mT, adjoint


def _eigh(a: Tensor, x: Tensor) -> Tensor:
    vectors = torch.linalg.eigh(_walk(a))[1][..., -PAIRS:]
    return vectors @ (vectors.mT @ x)


def _projected(a: Tensor, x: Tensor) -> Tensor:
    vectors = ts.eigenpairs(a, PAIRS)[1]
    return vectors @ (vectors.mT @ x)


def _eye(a: Tensor) -> Tensor:
    return torch.eye(a.shape[1])


JOBS: dict[str, tuple[Job, list[Job]]] = {
    "degree": (lambda a, x: ts.degree(a), [lambda a, x: a.sum(2)]),
    "laplacian @ x": (lambda a, x: ts.laplacian(a) @ x, [_product]),
    "heat": (
        lambda a, x: ts.heat(a, x, TIME),
        [_chebyshev_heat, lambda a, x: torch.matrix_exp(TIME * (_walk(a) - _eye(a))) @ x],
    ),
    "ppr, 10 steps": (lambda a, x: ts.ppr(a, x, steps=10), [_appnp]),
    "ppr": (ts.ppr, [lambda a, x: _CholeskySolve.apply(_eye(a) - 0.85 * _walk(a), 0.15 * x)]),
    "solve": (
        lambda a, x: ts.solve(a, x, shift=1.0),
        [lambda a, x: _CholeskySolve.apply((a.sum(2) + 1).diag_embed() - a, x)],
    ),
    "8 eigenpairs": (_projected, [_eigh]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(JOBS))
    names = parser.parse_args().names
    torch.manual_seed(0)
    inputs = [
        (patch_affinities(count, n).requires_grad_(), torch.randn(count, n, CHANNELS)) for n, count in SIZES.items()
    ]
    common.print_header("job", *(f"{count} × {n} nodes" for n, count in SIZES.items()))
    for name in names:
        cells = []
        for a, x in inputs:
            jobs = [JOBS[name][0], *JOBS[name][1]]
            results = [job(a, x).detach() for job in jobs]
            if any((result - results[0]).norm() > 1e-2 * results[0].norm() for result in results):
                raise RuntimeError(f"the results of {name} differ")
            calls = [lambda job=job, a=a, x=x, y=results[0]: torch.autograd.grad(job(a, x), a, y) for job in jobs]
            ours, *peers = common.best_times(calls)
            cells.append(f"{common.milliseconds(ours)} ms, {min(peers) / ours:.2f}×")
        common.print_row(name, *cells)


if __name__ == "__main__":
    main()
