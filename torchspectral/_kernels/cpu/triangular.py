"""A sparse triangular factor, and solves with it. The rows of one round do not depend on each other."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .jit import Array, array, helper, kernel, row_span, threaded, threads_for
from .lanes import Tile, fma, load, minus, store, tile_for, times, zeros
from .products import empty, padded


class Elimination(NamedTuple):
    """A row for each node in `order`. A triangle is `(starts, nodes, ratios)`, and a row ends on its largest ratio."""

    order: Array
    pivots: Array
    excess: Array
    upper: tuple[Array, Array, Array]


class Factor(NamedTuple):
    """An `Elimination` laid out for solves. A row's round is the longest chain of rows that it waits for."""

    order: Array
    rounds: Array
    inverse_pivots: Array
    leaks: Array
    """The share of each pivot that is excess."""
    lower: tuple[Array, Array, Array]
    upper: tuple[Array, Array, Array]


@kernel
def _transpose(order: Array, position: Array, upper: tuple, lower: tuple) -> None:
    (starts, nodes, ratios), (new_starts, new_nodes, new_ratios) = upper, lower
    for node in nodes:
        new_starts[position[node] + 2] += 1
    for row in range(1, len(new_starts)):
        new_starts[row] += new_starts[row - 1]
    for row in range(len(order)):
        for slot in range(starts[row], starts[row + 1]):
            cursor = position[nodes[slot]] + 1
            new_nodes[new_starts[cursor]], new_ratios[new_starts[cursor]] = order[row], ratios[slot]
            new_starts[cursor] += 1


def with_room(values: Array, used: int, needed: int) -> Array:
    if used + needed <= len(values):
        return values
    larger = np.empty(2 * (used + needed), values.dtype)
    larger[:used].view(np.uint8)[:] = values[:used].view(np.uint8)
    return larger


@kernel
def _count_rounds(order: Array, upper: tuple, rounds: Array, position: Array) -> None:
    """From 1 on; nodes outside the order stay at 0."""
    starts, nodes = upper[:2]
    for row in range(len(order)):
        own = rounds[order[row]] = rounds[order[row]] + 1
        position[order[row]] = row
        for slot in range(starts[row], starts[row + 1]):
            rounds[nodes[slot]] = max(rounds[nodes[slot]], own)


@kernel
def _permute(rows: Array, old: tuple, new: tuple) -> None:
    (starts, nodes, ratios), (new_starts, new_nodes, new_ratios) = old, new
    cursor = new_starts[0] = 0
    for k in range(len(rows)):
        for slot in range(starts[rows[k]], starts[rows[k] + 1]):
            new_nodes[cursor], new_ratios[cursor] = nodes[slot], ratios[slot]
            cursor += 1
        new_starts[k + 1] = cursor


def by_small_key(keys: Array) -> Array:
    """A stable argsort; NumPy's takes linear time on 16-bit keys."""
    return (keys.astype(np.uint16) if keys.max(initial=0) < 2**16 else keys).argsort(kind="stable")


def assemble(num_nodes: int, found: Elimination, dtype: torch.dtype) -> Factor:
    """Sort the rows into rounds, and add the transpose. A zero pivot grounds its node."""
    count, size, real = len(found.order), found.upper[0][-1], np.dtype(f"f{dtype.itemsize}")
    rounds, position = np.zeros((2, num_nodes), np.uint32)
    _count_rounds(found.order, found.upper, rounds, position)
    order = by_small_key(rounds)[num_nodes - count :].astype(np.uint32)
    lower, upper = ((np.zeros(count + 2, np.uint32), np.empty(size, np.uint32), np.empty(size, real)) for _ in range(2))
    _permute(rows := position[order], found.upper, upper)
    position[order], pivots = np.arange(count, dtype=np.uint32), found.pivots[rows]
    _transpose(order, position, upper, lower)
    inverse = np.divide(1, pivots, out=np.zeros(count), where=pivots != 0)
    bounds, leaks = np.bincount(rounds, minlength=1).cumsum() - (num_nodes - count), found.excess[rows] * inverse
    return Factor(order, bounds, inverse.astype(real), leaks.astype(real), lower, upper)


@threaded
def _forward_rows(part: int, parts: int, args: tuple) -> None:
    (starts, nodes, ratios), order, low, high, scale, source, out, tile = args
    first, last = row_span(starts, low, high, part, parts) if parts > 1 else (low, high)
    for row in range(np.uint64(first), np.uint64(last)):
        for column in range(0, out.shape[1], len(tile)):
            value = times(scale[row], load(source, order[row], column, tile))
            for slot in range(np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])):
                value = fma(ratios[slot], load(out, nodes[slot], column, tile), value)
            store(out, order[row], column, value)


@threaded
def _backward_rows(part: int, parts: int, args: tuple) -> None:
    """Sums differences from the last neighbour, the heaviest, so a weakly attached cluster stays exactly flat."""
    (starts, nodes, ratios), order, low, high, inverse_pivots, leaks, out, tile = args
    first, last = row_span(starts, low, high, part, parts) if parts > 1 else (low, high)
    for row in range(np.uint64(first), np.uint64(last)):
        start, stop = np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])
        for column in range(0, out.shape[1], len(tile)):
            is_led = stop > start and -1 < leaks[row] < 0.5
            base = load(out, nodes[stop - np.uint64(1)], column, tile) if is_led else zeros(out, tile)
            value = fma(-leaks[row], base, times(inverse_pivots[row], load(out, order[row], column, tile)))
            for slot in range(start, stop - np.uint64(is_led)):
                value = fma(ratios[slot], minus(load(out, nodes[slot], column, tile), base), value)
            store(out, order[row], column, fma(1.0, base, value))


@helper
def _threads_in(starts: Array, low: int, high: int, threads: int) -> int:
    return threads if starts[high] - starts[low] + high - low > 3000 else 1


@kernel
def _substitute(threads: int, factor: tuple, scale: Array, source: Array, out: Array, tile: Tile) -> None:
    order, rounds, inverse_pivots, leaks, lower, upper = factor
    for k in range(len(rounds) - 1):
        low, high = rounds[k], rounds[k + 1]
        _forward_rows(_threads_in(lower[0], low, high, threads), (lower, order, low, high, scale, source, out, tile))
    for k in range(len(rounds) - 2, -1, -1):
        low, high = rounds[k], rounds[k + 1]
        _backward_rows(
            _threads_in(upper[0], low, high, threads), (upper, order, low, high, inverse_pivots, leaks, out, tile)
        )


def solve_factored(factor: Factor, row_scale: Array, source: Tensor, out: Tensor | None = None) -> Tensor:
    """`(factored matrix)⁻¹ diag(s) source`, where `row_scale` is `s[factor.order]`. Other rows are not written."""
    block = padded(source)
    out = empty(source, *block.shape) if out is None else out
    threads = threads_for(len(factor.upper[1]) * block.shape[1] // 4)
    _substitute(threads, tuple(factor), row_scale, block, array(out), tile_for(block.shape[1]))
    return out[:, : source.shape[1]]
