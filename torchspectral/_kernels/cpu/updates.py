"""The fused vector updates of conjugate gradients. `portable` states what each function computes."""

import numpy as np
import torch
from torch import Tensor

from .jit import Array, array, even_span, kernel, threaded, threads_for
from .lanes import Tile, fma, load, store, tile_for, times, zeros


@threaded
def _descend_part(part: int, parts: int, args: tuple) -> None:
    residual, image, step, scaling, partial, sums, tile = args
    first, last = even_span(len(residual), part, parts)
    for start in range(first, last, 256):
        for column in range(0, residual.shape[1], len(tile)):
            pace, plain, scaled = times(-1.0, load(step, 0, column, tile)), zeros(image, tile), zeros(image, tile)
            for i in range(np.uint64(start), np.uint64(min(start + 256, last))):
                left = fma(pace, load(image, i, column, tile), load(residual, i, column, tile))
                update = times(scaling[i], left)
                store(residual, i, column, left)
                store(image, i, column, update)
                plain, scaled = fma(left, left, plain), fma(left, update, scaled)
            store(partial[part], 0, column, plain)
            store(partial[part], 1, column, scaled)
        for column in range(residual.shape[1]):
            sums[part, 0, column] += partial[part, 0, column]
            sums[part, 1, column] += partial[part, 1, column]


@kernel
def _descend(threads: int, args: tuple) -> None:
    _descend_part(threads, args)


def descend(residual: Tensor, image: Tensor, step: Array, scaling: Tensor) -> Array:
    if residual.shape[1] == 1:  # One lane is no vector; torch vectorizes down the column.
        left = residual.sub_(image, alpha=step[0]).view(-1)
        return np.array([[float(left @ left)], [float(left @ torch.mul(left, scaling, out=image.view(-1)))]])
    block, threads = array(residual), threads_for(4 * residual.numel())
    sums = np.zeros((threads, 2, block.shape[1]))
    args = block, array(image), step.astype(block.dtype)[None], array(scaling)
    _descend(threads, (*args, sums.astype(block.dtype), sums, tile_for(block.shape[1])))
    return sums.sum(0)


@threaded
def _redirect_part(part: int, parts: int, args: tuple) -> None:
    solution, direction, update, scalars, tile = args
    first, last = even_span(len(solution), part, parts)
    for column in range(0, solution.shape[1], len(tile)):
        step, carry = load(scalars, 0, column, tile), load(scalars, 1, column, tile)
        for i in range(np.uint64(first), np.uint64(last)):
            along = load(direction, i, column, tile)
            store(solution, i, column, fma(step, along, load(solution, i, column, tile)))
            store(direction, i, column, fma(carry, along, load(update, i, column, tile)))


@kernel
def _redirect(threads: int, solution: Array, direction: Array, update: Array, scalars: Array, tile: Tile) -> None:
    _redirect_part(threads, (solution, direction, update, scalars, tile))


def redirect(solution: Tensor, direction: Tensor, update: Tensor, step: Array, carry: Array) -> None:
    if solution.shape[1] == 1:
        solution.add_(direction, alpha=step[0])
        torch.add(update, direction, alpha=carry[0], out=direction)
        return
    block = array(solution)
    args = block, array(direction), array(update), np.array([step, carry], block.dtype), tile_for(block.shape[1])
    _redirect(threads_for(4 * block.size), *args)
