"""The fused vector updates of conjugate gradients."""

import numpy as np
import torch
from torch import Tensor

from .jit import Array, array, even_span, indices, kernel, threaded, threads_for
from .lanes import fma, load, store, tile_for, times, zeros


@threaded
def _descend_part(part: int, parts: int, args: tuple) -> None:
    residual, image, step, scaling, labels, restricted, partial, sums, tile = args
    (first, last), coarse, run = even_span(len(residual), part, parts), restricted[part], partial[part]
    for start in range(first, last, 256):
        for column in range(0, residual.shape[1], len(tile)):
            pace, plain, scaled = times(-1.0, load(step, 0, column, tile)), zeros(image, tile), zeros(image, tile)
            for i in range(np.uint64(start), np.uint64(min(start + 256, last))):
                left = fma(pace, load(image, i, column, tile), load(residual, i, column, tile))
                update = times(scaling[i], left)
                store(residual, i, column, left)
                store(image, i, column, update)
                plain, scaled = fma(left, left, plain), fma(left, update, scaled)
                if len(labels):
                    store(coarse, labels[i], column, fma(1.0, left, load(coarse, labels[i], column, tile)))
            store(run, 0, column, plain)
            store(run, 1, column, scaled)
        for column in range(residual.shape[1]):
            sums[part, 0, column] += run[0, column]
            sums[part, 1, column] += run[1, column]


@kernel
def _descend(threads: int, args: tuple) -> None:
    _descend_part(threads, args)


def descend(
    residual: Tensor, image: Tensor, step: Array, scaling: Tensor, labels: Tensor, count: int
) -> tuple[Array, Array, Tensor]:
    """In place, `residual −= step image` and then `image = scaling residual`; `step` is per column, `scaling` per row.

    Returns the new residual's dot products with itself and with the new image, and its sum over the rows of each of
    `count` int32 labels. `labels` may be empty.
    """
    block, threads = array(residual), threads_for(4 * residual.numel())
    # Spare rows keep the threads' sums on separate cache lines.
    sums, restricted = np.zeros((threads, 16, block.shape[1])), np.zeros((threads, count, block.shape[1]), block.dtype)
    args = block, array(image), step.astype(block.dtype)[None], array(scaling), indices(labels), restricted
    _descend(threads, (*args, sums.astype(block.dtype), sums, tile_for(block.shape[1])))
    squared, energy = sums[:, :2].sum(0)
    return squared, energy, torch.from_numpy(restricted.sum(0))


@threaded
def _redirect_part(part: int, parts: int, args: tuple) -> None:
    solution, direction, update, scalars, labels, coarse, tile = args
    first, last = even_span(len(solution), part, parts)
    for column in range(0, solution.shape[1], len(tile)):
        step, carry = load(scalars, 0, column, tile), load(scalars, 1, column, tile)
        for i in range(np.uint64(first), np.uint64(last)):
            along, fresh = load(direction, i, column, tile), load(update, i, column, tile)
            if len(labels):
                fresh = fma(1.0, load(coarse, labels[i], column, tile), fresh)
            store(solution, i, column, fma(step, along, load(solution, i, column, tile)))
            store(direction, i, column, fma(carry, along, fresh))


@kernel
def _redirect(threads: int, args: tuple) -> None:
    _redirect_part(threads, args)


def redirect(
    solution: Tensor, direction: Tensor, update: Tensor, step: Array, carry: Array, labels: Tensor, coarse: Tensor
) -> None:
    """In place, `solution += step direction` and then `direction = update + coarse[labels] + carry direction`."""
    block = array(solution)
    args = block, array(direction), array(update), np.array([step, carry], block.dtype), indices(labels), array(coarse)
    _redirect(threads_for(4 * block.size), (*args, tile_for(block.shape[1])))
