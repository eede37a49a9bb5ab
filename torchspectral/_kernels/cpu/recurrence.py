"""The three-term recurrence, and the forms of its derivative. `portable` states what each function computes."""

import numpy as np
import torch
from torch import Tensor

from ..csr import CSR
from .jit import WORK_PER_CALL, Array, array, even_span, helper, kernel, row_span, threaded, threads_for
from .lanes import Tile, fma, load, minus, prefetch, store, tile_for, times, total, zeros
from .products import column_dots, empty, padded

_CACHED_BYTES = 3 * 2**20  # Of each of a recurrence's three buffers.
_LOOKAHEAD = np.uint64(24)


@helper
def _is_scattered(x: Array, neighbours: Array) -> bool:
    """Whether prefetching pays. Meshes have few, nearby neighbours, which the hardware fetches unasked."""
    return x.size > 200_000 and len(neighbours) > 6 * len(x)


@threaded
def _step_rows(part: int, parts: int, args: tuple) -> None:
    starts, neighbours, values, diagonal, out, x, source, factors, scale, offset, carry, low, high, is_centred, tile = (
        args
    )
    first, last = row_span(starts, low, high, part, parts)
    scattered, final = _is_scattered(x, neighbours), np.uint64(len(values) - 1)
    for column in range(0, x.shape[1], len(tile)):
        factor = load(factors, 0, column, tile) if len(factors) else zeros(x, tile)
        for i in range(np.uint64(first), np.uint64(last)):
            own = load(x, i, column, tile)
            flow, centre = times(diagonal[i], own), own if is_centred else zeros(x, tile)
            for slot in range(np.uint64(starts[i]), np.uint64(starts[i + np.uint64(1)])):
                if scattered:
                    prefetch(x, neighbours[min(slot + _LOOKAHEAD, final)], column, tile)
                flow = fma(values[slot], minus(centre, load(x, neighbours[slot], column, tile)), flow)
            result = fma(scale, flow, times(offset, own))
            if len(factors):
                result = fma(factor, load(source, i, column, tile), result)
            if carry:
                result = fma(carry, load(out, i, column, tile), result)
            store(out, i, column, result)


@kernel
def _recur(
    threads: int,
    starts: Array,
    neighbours: Array,
    values: Array,
    diagonal: Array,
    out: Array,
    x: Array,
    source: Array,
    factors: Array,
    scalars: Array,
    wave: tuple[int, int, int],
    is_centred: bool,
    tile: Tile,
) -> None:
    depth, height, lag = wave
    for base in range(0, len(scalars), depth):
        for front in range(0, len(x) + (depth - 1) * lag, height):
            for k in range(base, min(base + depth, len(scalars))):
                low = front - (k - base) * lag
                low, high = max(low, 0), min(low + height, len(x))
                if low < high:
                    terms = (
                        factors[k : k + 1],
                        scalars[k, 0],
                        scalars[k, 1],
                        scalars[k, 2],
                        low,
                        high,
                        is_centred,
                        tile,
                    )
                    pair = (x, out) if k % 2 else (out, x)
                    _step_rows(threads, (starts, neighbours, values, diagonal) + pair + (source,) + terms)


def _wave(csr: CSR, x: Array, steps: int) -> tuple[int, int, int]:
    """`(depth, height, lag)`: several steps follow each other down the rows, `height` at a time, while in cache.

    Each step lags the one before by the bandwidth, so it finds its inputs ready and overwrites none still needed.
    """
    if steps > 1 and x.nbytes > _CACHED_BYTES:
        rows = _CACHED_BYTES // x.strides[0]
        if (depth := min(steps, 16, rows // max(csr.bandwidth, 1))) > 1:
            return depth, max(rows // 8, 1), csr.bandwidth
    return 1, max(len(x), 1), 0


def recur(
    csr: CSR,
    values: Tensor,
    diagonal: Tensor,
    previous: Tensor,
    current: Tensor,
    scalars: Array,
    source: Tensor | None = None,
    factors: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    out, x = array(previous), array(current)
    work = (values.shape[0] + 3 * len(x)) * max(x.shape[1], 8)
    matrix = *csr.arrays[:2], array(values), array(diagonal)
    terms = (x, x[:0]) if source is None or factors is None else (array(source), array(factors))
    stride = 2 * max(1, 15 * WORK_PER_CALL // (work + 1))
    for k in range(0, len(scalars), stride):
        steps = terms[1][k : k + stride], np.ascontiguousarray(scalars[k : k + stride], x.dtype)
        _recur(
            threads_for(work),
            *matrix,
            out,
            x,
            terms[0],
            *steps,
            _wave(csr, x, len(steps[1])),
            csr.is_centred,
            tile_for(x.shape[1]),
        )
    return (current, previous) if len(scalars) % 2 else (previous, current)


@threaded
def _slot_form_rows(part: int, parts: int, args: tuple) -> None:
    starts, neighbours, y, x, scale, out, tile = args
    first, last = row_span(starts, 0, len(x), part, parts)
    scattered, final = _is_scattered(x, neighbours), np.uint64(len(neighbours) - 1)
    for column in range(0, x.shape[1], len(tile)):
        for i in range(np.uint64(first), np.uint64(last)):
            own, factor = load(x, i, column, tile), times(scale, load(y, i, column, tile))
            for slot in range(np.uint64(starts[i]), np.uint64(starts[i + np.uint64(1)])):
                if scattered:
                    prefetch(x, neighbours[min(slot + _LOOKAHEAD, final)], column, tile)
                out[slot] += total(times(factor, minus(own, load(x, neighbours[slot], column, tile))))


@kernel
def _slot_form(threads: int, args: tuple) -> None:
    _slot_form_rows(threads, args)


def add_slot_form(csr: CSR, y: Tensor, x: Tensor, scale: float, out: Tensor) -> None:
    right = padded(x)
    args = *csr.arrays[:2], padded(y), right, float(scale), array(out), tile_for(right.shape[1])
    _slot_form(threads_for(out.shape[0] * max(right.shape[1], 8)), args)


@threaded
def _collect_rows(part: int, parts: int, args: tuple) -> None:
    result, nodes, t, b, factors, gamma, tile = args
    first, last = even_span(len(t), part, parts)
    for i in range(np.uint64(first), np.uint64(last)):
        for column in range(0, t.shape[1], len(tile)):
            own = load(t, i, column, tile)
            store(result, i, column, fma(load(factors, 0, column, tile), own, load(result, i, column, tile)))
            if len(nodes):
                nodes[i] += gamma * total(times(own, load(b, i, column, tile)))


@kernel
def _reverse(threads: int, matrix: tuple, blocks: tuple, given: tuple, sums: tuple, span: tuple, tile: Tile) -> None:
    (source, factors), (result, slots, nodes), real = given, sums, given[1].dtype.type
    for k in range(*span):
        next_t, t, next_b, b = (blocks[1], blocks[0], blocks[3], blocks[2]) if k % 2 else blocks
        gamma, is_last = real(2 if k else 1), k + 1 == len(factors)
        rows = 0 * k, len(t), k >= 0, tile  # 0 and True, but not as literals, for which numba would compile anew.
        _collect_rows(threads, (result, nodes[:0] if is_last else nodes, t, b, factors[k : k + 1], gamma, tile))
        if len(nodes) and not is_last:
            _slot_form_rows(threads, matrix[:2] + (t, b, np.float64(gamma), slots, tile))
            _step_rows(threads, matrix + (next_b, b, source, factors[k : k + 1], gamma, -gamma, real(-1)) + rows)
        if not is_last:
            _step_rows(threads, matrix + (next_t, t, source, factors[:0], gamma, -gamma, real(1 - gamma)) + rows)


def reverse(
    csr: CSR,
    values: Tensor,
    diagonal: Tensor,
    adjoint: Tensor,
    states: tuple[Tensor, Tensor] | None,
    source: Tensor,
    factors: Tensor,
    mass: Tensor | None,
) -> tuple[Tensor, Tensor | None, Tensor, Tensor, None]:
    """`Recurrence.reverse` in one call: the total, the moments, and with `states` the form on slots and on nodes."""
    (n, columns), terms, adjoints = adjoint.shape, len(factors), (empty(adjoint, *adjoint.shape), adjoint)
    sizes = (n, columns), (len(values) * (states is not None),), (n * (states is not None),)
    result, slots, nodes = sums = [empty(adjoint, *size).zero_() for size in sizes]
    blocks = (values, diagonal), (*adjoints, *(states or adjoints)), (source, factors), sums
    matrix, *rest = (tuple(map(array, group)) for group in blocks)
    work, moments = (len(values) + 3 * n) * max(columns, 8), []
    stride = max(1, 5 * WORK_PER_CALL // (work + 1)) if mass is None else 1
    for k in range(0, terms, stride):
        if mass is not None:
            moments.append(column_dots(mass, adjoints[1 - k % 2], source))
        _reverse(threads_for(work), csr.arrays[:2] + matrix, *rest, (k, min(k + stride, terms)), tile_for(columns))
    return result, torch.stack(moments) if moments else None, slots, nodes, None


@kernel
def _walk(threads: int, matrix: tuple, out: Array, x: Array, column: Array, chances: Array, tile: Tile) -> None:
    real = x.dtype.type
    for k in range(chances.shape[1]):
        _step_rows(threads, matrix + (out, x, x, x[:0], real(-1), real(1), real(0), 0 * k, len(x), k >= 0, tile))
        for i in range(len(x)):
            chances[i, k] = out[i, column[i]]
        out, x = x, out


def walk(csr: CSR, values: Tensor, state: Tensor, column: Tensor, steps: int) -> Tensor:
    """After each step of `x ← x − A x`, each row's entry in its `column`. It overwrites the contiguous `state`."""
    x, out, chances = array(state), array(empty(state, *state.shape)), state.new_empty(len(state), steps)
    matrix, work = (*csr.arrays[:2], array(values), np.zeros(len(x), x.dtype)), (len(values) + len(x)) * x.shape[1]
    stride = 2 * max(1, 15 * WORK_PER_CALL // (work + 1))
    for k in range(0, steps, stride):
        _walk(
            threads_for(work), matrix, out, x, array(column), chances.numpy()[:, k : k + stride], tile_for(x.shape[1])
        )
    return chances
