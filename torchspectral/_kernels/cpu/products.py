"""Buffers, and sums over blocks of columns. `portable` states what each function computes."""

import math

import numpy as np
import torch
from torch import Tensor

from .jit import Array, array, even_span, indices, kernel, threaded, threads_for
from .lanes import Tile, fma, load, minus, padded_width, store, tile_for, times, total, zeros

_HUGE_PAGE = 2**21


def empty(like: Tensor, *shape: int) -> Tensor:
    size = math.prod(shape) * like.element_size()
    if size < 2**22:
        return like.new_empty(shape)
    # NumPy asks for huge pages and torch does not: fewer page faults, and faster random access.
    raw = np.empty(size + 2 * _HUGE_PAGE, np.uint8)
    offset = -raw.ctypes.data % _HUGE_PAGE
    return torch.from_numpy(raw[offset : offset + size]).view(like.dtype).view(shape).detach()


def padded(block: Tensor) -> Array:
    missing = padded_width(block.shape[1]) - block.shape[1]
    return array(torch.nn.functional.pad(block, (0, missing)) if missing else block)


@threaded
def _edge_form_part(part: int, parts: int, args: tuple) -> None:
    ends, y, x, out, tile = args
    first, last = even_span(len(out), part, parts)
    for edge in range(np.uint64(first), np.uint64(last)):
        i, j = ends[0, edge], ends[1, edge]
        products = zeros(x, tile)
        for column in range(0, x.shape[1], len(tile)):
            rise = minus(load(x, i, column, tile), load(x, j, column, tile))
            products = fma(rise, minus(load(y, i, column, tile), load(y, j, column, tile)), products)
        out[edge] = total(products)


@kernel
def _edge_form(threads: int, args: tuple) -> None:
    _edge_form_part(threads, args)


def edge_form(ends: Tensor, y: Tensor, x: Tensor) -> Tensor:
    out, right = x.new_empty(ends.shape[1]), padded(x)
    args = indices(ends), right if y is x else padded(y), right, array(out), tile_for(right.shape[1])
    _edge_form(threads_for(out.shape[0] * max(right.shape[1], 8)), args)
    return out


@threaded
def _column_dots_part(part: int, parts: int, args: tuple) -> None:
    mass, y, x, partial, sums, tile = args
    first, last = even_span(len(x), part, parts)
    # Short runs in the working precision, added up in float64.
    for start in range(first, last, 256):
        for column in range(0, x.shape[1], len(tile)):
            products = zeros(x, tile)
            for i in range(start, min(start + 256, last)):
                products = fma(times(mass[i], load(y, i, column, tile)), load(x, i, column, tile), products)
            store(partial, part, column, products)
        for column in range(x.shape[1]):
            sums[part, column] += partial[part, column]


@kernel
def _column_dots(threads: int, args: tuple) -> None:
    _column_dots_part(threads, args)


def column_dots(mass: Tensor, y: Tensor, x: Tensor) -> Tensor:
    right, threads = array(x), threads_for(x.numel())
    sums = np.zeros((threads, x.shape[1]))
    _column_dots(threads, (array(mass), array(y), right, sums.astype(right.dtype), sums, tile_for(x.shape[1])))
    return torch.from_numpy(sums.sum(0))


@threaded
def _group_sums_part(part: int, parts: int, args: tuple) -> None:
    labels, share, x, partial, sums, tile = args
    start, last = even_span(len(x), part, parts)
    while start < last:
        stop = start + 1
        while stop < min(start + 256, last) and labels[stop] == labels[start]:
            stop += 1
        for column in range(0, x.shape[1], len(tile)):
            run = zeros(x, tile)
            for i in range(start, stop):
                run = fma(share[i], load(x, i, column, tile), run)
            store(partial, part, column, run)
        for column in range(x.shape[1]):
            sums[part, labels[start], column] += partial[part, column]
        start = stop


@threaded
def _subtract_part(part: int, parts: int, args: tuple) -> None:
    labels, means, x, tile = args
    first, last = even_span(len(x), part, parts)
    for i in range(first, last):
        for column in range(0, x.shape[1], len(tile)):
            store(x, i, column, minus(load(x, i, column, tile), load(means, labels[i], column, tile)))


@kernel
def _center(threads: int, labels: Array, share: Array, x: Array, work: Array, sums: Array, tile: Tile) -> None:
    _group_sums_part(len(sums), (labels, share, x, work, sums, tile))
    for group in range(sums.shape[1]):
        for column in range(x.shape[1]):
            work[group, column] = sums[:, group, column].sum()
    _subtract_part(threads, (labels, work, x, tile))


def center(labels: Tensor, count: int, share: Tensor, x: Tensor) -> None:
    """Subtract from contiguous x, in place, its mean on each group of rows; `share` sums to 1 on a group."""
    block, threads = array(x), threads_for(x.numel())
    sums = np.zeros((threads if count * threads < len(block) else 1, count, block.shape[1]))
    work = np.empty((max(count, threads), block.shape[1]), block.dtype)
    _center(threads, array(labels), array(share), block, work, sums, tile_for(block.shape[1]))
