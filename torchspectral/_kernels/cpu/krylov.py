"""Products of tall blocks, on which BLAS is several times slower. A basis is `(blocks, n, columns)`."""

import numpy as np
import torch
from torch import Tensor

from .jit import Array, array, even_span, helper, kernel, threaded, threads_for
from .lanes import Tile, fma, load, store, tile_for, times, zeros

BLOCK = 8
_ROW, _STRETCH = (0,) * BLOCK, 256


@threaded
def _project_part(part: int, parts: int, args: tuple) -> None:
    """Short stretches of rows in the working precision, added up in float64."""
    basis, x, mass, partial, sums, tile = args
    (first, last), run, width = even_span(len(mass), part, parts), partial[part], basis.shape[2]
    for start in range(first, last, _STRETCH):
        for index in range(len(basis)):
            block = basis[index]
            for r in range(0, width, 4):
                for column in range(0, x.shape[1], len(tile)):
                    a = b = c = d = zeros(x, tile)
                    for i in range(np.uint64(start), np.uint64(min(start + _STRETCH, last))):
                        row = times(mass[i], load(x, i, column, tile))
                        a, b = fma(block[i, r], row, a), fma(block[i, r + 1], row, b)
                        c, d = fma(block[i, r + 2], row, c), fma(block[i, r + 3], row, d)
                    store(run, 0, column, a)
                    store(run, 1, column, b)
                    store(run, 2, column, c)
                    store(run, 3, column, d)
                for k in range(4):
                    for column in range(x.shape[1]):
                        sums[part, width * index + r + k, column] += run[k, column]


@kernel
def _project(threads: int, args: tuple) -> None:
    _project_part(threads, args)


def gram(mass: Tensor, y: Tensor, x: Tensor) -> Tensor:
    left, right, width = array(y)[None], array(x), x.shape[1]
    # Four rows of sums must fit in the registers.
    lanes = next(lanes for lanes in (24, 16, 8) if width % lanes == 0 and lanes * x.itemsize <= 96)
    threads, tile = threads_for(left.size * width // 8), (0,) * lanes
    sums, partial = np.zeros((threads, y.shape[1], width)), np.empty((threads, 8, width), right.dtype)
    _project(threads, (left, right, array(mass), partial, sums, tile))
    return torch.from_numpy(sums.sum(0))


@threaded
def _combine_part(part: int, parts: int, args: tuple) -> None:
    """The last block is read first, so it may be the output."""
    basis, coefficients, out, tile = args
    first, last = even_span(len(out), part, parts)
    for start in range(first, last, _STRETCH):
        for index in range(len(basis) - 1, -1, -1):
            block = basis[index]
            for column in range(0, out.shape[1], len(tile)):
                for i in range(np.uint64(start), np.uint64(min(start + _STRETCH, last))):
                    row = load(out, i, column, tile) if index + 1 < len(basis) else zeros(out, tile)
                    for r in range(BLOCK):
                        row = fma(block[i, r], load(coefficients, BLOCK * index + r, column, tile), row)
                    store(out, i, column, row)


@kernel
def _combine(threads: int, basis: Array, coefficients: Array, out: Array, tile: Tile) -> None:
    _combine_part(threads, (basis, coefficients, out, tile))


def combine(basis: Array, coefficients: Array, out: Array) -> None:
    """`out = basis @ coefficients`, with the blocks side by side."""
    _combine(threads_for(basis.size), basis, coefficients.astype(out.dtype, "C"), out, tile_for(out.shape[1]))


@helper
def _triangulate(dots: Array, eps: float) -> float:
    """Turn the last block's Gram matrix into the Cholesky factor of its part outside the others.

    Returns the least share of a column's squared length that is new. Columns lost to rounding get a small one.
    """
    known, least = len(dots) - BLOCK, 1.0
    for r in range(BLOCK):
        whole = dots[known + r, r]
        for column in range(BLOCK):
            for k in range(known + r):
                dots[known + r, column] -= dots[k, r] * dots[k, column]
        is_lost = not dots[known + r, r] > 10 * eps * whole
        squared = 10 * eps * whole + 1e-60 if is_lost else dots[known + r, r]
        for column in range(BLOCK):
            dots[known + r, column] = dots[known + r, column] / squared**0.5 if column > r and not is_lost else 0.0
        dots[known + r, r], least = squared**0.5, min(least, 0.0 if is_lost else squared / whole)
    return least


@kernel
def _orthonormalize(threads: int, basis: Array, mass: Array, eps: float, sums: Array, scratch: tuple) -> float:
    (partial, wide, coefficients), dots, known = scratch, sums[0], sums.shape[1] - BLOCK
    _project_part(threads, (basis, basis[-1], mass, partial, sums, _ROW))
    for k in range(len(dots)):
        for column in range(BLOCK):
            dots[k, column] = sums[:, k, column].sum()
    least = _triangulate(dots, eps)
    for k in range(len(dots)):
        for column in range(BLOCK):
            value = -dots[k, column] if k < known else 1.0 * (k - known == column)
            for r in range(column):
                value -= wide[r] * dots[known + r, column]
            coefficients[k, column] = wide[column] = value / dots[known + column, column]
    _combine_part(threads, (basis, coefficients, basis[-1], _ROW))
    return least


def orthonormalize(basis: Array, mass: Array) -> tuple[Array, float]:
    """One pass of Gram–Schmidt on the last block, in place, in the inner product of `mass`.

    Returns the old block's coefficients in the new basis, and a figure that is near 1 if one pass was enough.
    """
    threads, rows = threads_for(basis.size), BLOCK * len(basis)
    sums, partial = np.zeros((threads, rows, BLOCK)), np.empty((threads, 2 * BLOCK, BLOCK), basis.dtype)
    scratch = partial, np.empty(BLOCK), np.empty((rows, BLOCK), basis.dtype)
    return sums[0], _orthonormalize(threads, basis, mass, float(np.finfo(basis.dtype).eps), sums, scratch)
