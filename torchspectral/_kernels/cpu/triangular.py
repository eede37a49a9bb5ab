"""A sparse triangular factor, and solves with it. The rows of one round do not depend on each other."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from .jit import Array, array, kernel, row_span, threaded, threads_for
from .lanes import Tile, fma, load, store, tile_for, times
from .products import empty, padded


class Factor(NamedTuple):
    """The factor, with rows in elimination order. A triangle is `(starts, nodes, ratios)`."""

    order: Array
    rounds: Array
    inverse_pivots: Array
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


def assemble(num_nodes: int, rounds: Array, order: Array, pivots: Array, upper: tuple) -> Factor:
    """Trim the upper triangle, and add its transpose. A zero pivot grounds its node."""
    (starts, columns, ratios), rows = upper, len(order)
    upper = starts, columns[: starts[rows]], ratios[: starts[rows]]
    lower = np.zeros(rows + 2, np.uint32), np.empty_like(upper[1]), np.empty_like(upper[2])
    position = np.empty(num_nodes, np.uint32)
    position[order] = np.arange(rows)
    _transpose(order, position, upper, lower)
    inverse_pivots = np.divide(1, pivots, out=np.zeros(rows), where=pivots > 0).astype(ratios.dtype)
    return Factor(order, rounds, inverse_pivots, lower, upper)


@threaded
def _substitute_rows(part: int, parts: int, args: tuple) -> None:
    (starts, nodes, ratios), order, low, high, scale, source, out, tile = args
    first, last = row_span(starts, low, high, part, parts) if parts > 1 else (low, high)
    for row in range(np.uint64(first), np.uint64(last)):
        for column in range(0, out.shape[1], len(tile)):
            value = times(scale[row], load(source, order[row], column, tile))
            for slot in range(np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])):
                value = fma(ratios[slot], load(out, nodes[slot], column, tile), value)
            store(out, order[row], column, value)


@kernel
def _substitute(
    threads: int,
    triangle: tuple,
    order: Array,
    spans: Array,
    scale: Array,
    source: Array,
    out: Array,
    tile: Tile,
) -> None:
    for k in range(len(spans)):
        low, high = spans[k, 0], spans[k, 1]
        parts = threads if triangle[0][high] - triangle[0][low] + high - low > 3000 else 1
        _substitute_rows(parts, (triangle, order, low, high, scale, source, out, tile))


def solve_factored(factor: Factor, row_scale: Array, source: Tensor, out: Tensor | None = None) -> Tensor:
    """`(factored matrix)⁻¹ diag(s) source`, where `row_scale` is `s[factor.order]`. Other rows are not written."""
    block = padded(source)
    out = empty(source, *block.shape) if out is None else out
    x, tile, threads = array(out), tile_for(block.shape[1]), threads_for(len(block) * 16)
    spans = np.stack([factor.rounds[:-1], factor.rounds[1:]], 1)
    _substitute(threads, factor.lower, factor.order, spans, row_scale, block, x, tile)
    _substitute(threads, factor.upper, factor.order, spans[::-1].copy(), factor.inverse_pivots, x, x, tile)
    return out[:, : source.shape[1]]
