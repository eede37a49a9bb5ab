"""Sparse products over blocks of columns. `portable` states what each function computes."""

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from ..csr import CSR
from .launch import Kernel, Launch, Pointer, bits, number, tile_for
from .rows import row_sums, schedule, take_rows

_RUN = 1024


@Kernel
def _step(
    k: tl.int32,
    scale: tl.int64,
    offset: tl.int64,
    carry: tl.int64,
    starts: Pointer,
    neighbours: Pointer,
    hubs: Pointer,
    partials: Pointer,
    tickets: Pointer,
    chunks: tl.int32,
    n: tl.int32,
    limit: tl.int32,
    values: Pointer,
    diagonal: Pointer,
    out: Pointer,
    x: Pointer,
    source: Pointer,
    factors: Pointer,
    is_centred: tl.int32,
    vectors: tl.int32,
    VECTOR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, is_live, begin, end, stride = take_rows(starts, hubs, chunks, n, limit, ROWS)
    columns, base = vectors * VECTOR, 0
    while base < columns:
        column = tl.multiple_of(base, COLUMNS) + tl.arange(0, COLUMNS)
        place, is_column = row[:, None] * columns + column[None, :], (column < columns)[None, :]
        own = tl.load(x + place, is_live[:, None] & is_column, 0)
        # These loads are under way during the sum.
        rest = (number(scale, x) * tl.load(diagonal + row, is_live, 0) + number(offset, x))[:, None] * own
        rest += number(carry, x) * tl.load(out + place, is_live[:, None] & is_column & (carry != 0), 0)
        if source is not None:
            factor = tl.load(factors + k.to(tl.int64) * columns + column[None, :], is_column, 0)
            rest += factor * tl.load(source + place, is_live[:, None] & is_column, 0)
        centre = tl.where(is_centred != 0, own, 0)
        flow, is_whole = row_sums(
            starts, neighbours, hubs, partials, tickets, chunks, values, x, centre,
            is_live, begin, end, stride, base, columns, ROWS, COLUMNS,
        )  # fmt: skip
        tl.store(out + place, number(scale, x) * flow + rest, is_whole[:, None] & is_column)
        base += COLUMNS


def recur(
    csr: CSR,
    values: Tensor,
    diagonal: Tensor,
    previous: Tensor,
    current: Tensor,
    scalars: np.ndarray,
    source: Tensor | None = None,
    factors: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    if current.numel():
        programs, rows = schedule(csr, tile := tile_for(current.shape[1]), current)
        terms = (None, None) if source is None or factors is None else (source.contiguous(), factors.contiguous())
        matrix, rest = (*rows, values, diagonal.contiguous()), (*terms, int(csr.is_centred), *tile)
        pairs = [(previous, current), (current, previous)][: len(scalars)]
        steps = [_step.bind(programs, *matrix, *pair, *rest) for pair in pairs]
        for k, words in enumerate(np.ascontiguousarray(scalars, np.float64).view(np.int64).tolist()):
            steps[k % 2](k, *words)
    return (current, previous) if len(scalars) % 2 else (previous, current)


@Kernel
def _gather(
    starts: Pointer,
    neighbours: Pointer,
    hubs: Pointer,
    partials: Pointer,
    tickets: Pointer,
    chunks: tl.int32,
    n: tl.int32,
    limit: tl.int32,
    values: Pointer,
    x: Pointer,
    out: Pointer,
    source: Pointer,
    factor: tl.int64,
    vectors: tl.int32,
    VECTOR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, is_live, begin, end, stride = take_rows(starts, hubs, chunks, n, limit, ROWS)
    columns, base = vectors * VECTOR, 0
    while base < columns:
        column = tl.multiple_of(base, COLUMNS) + tl.arange(0, COLUMNS)
        result = tl.zeros((ROWS, COLUMNS), out.dtype.element_ty)
        negated, is_whole = row_sums(
            starts, neighbours, hubs, partials, tickets, chunks, values, x, result,
            is_live, begin, end, stride, base, columns, ROWS, COLUMNS,
        )  # fmt: skip
        place, inside = row[:, None] * columns + column[None, :], is_whole[:, None] & (column < columns)[None, :]
        if source is not None:
            result = number(factor, out) * tl.load(source + place, inside, 0)
        tl.store(out + place, result - negated, inside)
        base += COLUMNS


def gathering(csr: CSR, values: Tensor | None, x: Tensor, out: Tensor, source: Tensor | None, factor: float) -> Launch:
    programs, rows = schedule(csr, tile := tile_for(x.shape[1]), out)
    return _gather.bind(programs, *rows, values, x.contiguous(), out, source, *bits(factor), *tile)


def gather(
    csr: CSR, values: Tensor | None, x: Tensor, out: Tensor, source: Tensor | None = None, factor: float = 1.0
) -> Tensor:
    if out.numel():
        gathering(csr, values, x, out, source, factor)()
    return out


@Kernel
def _edge_form(
    ends: Pointer,
    y: Pointer,
    x: Pointer,
    out: Pointer,
    m: tl.int32,
    vectors: tl.int32,
    VECTOR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    edge, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), vectors * VECTOR
    tail = tl.load(ends + edge, edge < m, 0).to(tl.int64)[:, None] * columns
    head = tl.load(ends + m + edge, edge < m, 0).to(tl.int64)[:, None] * columns
    products, base = tl.zeros((ROWS, COLUMNS), x.dtype.element_ty), 0
    while base < columns:
        column = (tl.multiple_of(base, COLUMNS) + tl.arange(0, COLUMNS))[None, :]
        inside = (edge < m)[:, None] & (column < columns)
        rise = tl.load(x + tail + column, inside, 0) - tl.load(x + head + column, inside, 0)
        products += rise * (tl.load(y + tail + column, inside, 0) - tl.load(y + head + column, inside, 0))
        base += COLUMNS
    tl.store(out + edge, tl.sum(products, 1), edge < m)


def edge_form(ends: Tensor, y: Tensor, x: Tensor) -> Tensor:
    out, tile = x.new_empty(m := ends.shape[1]), tile_for(x.shape[1])
    _edge_form(tile.programs(m), ends.contiguous(), y.contiguous(), x.contiguous(), out, m, *tile)
    return out


@Kernel
def _fill_slots(
    rows: Pointer, edges: Pointer, weight: Pointer, row_scale: Pointer, out: Pointer, size: tl.int32, RUN: tl.constexpr
) -> None:
    slot = tl.program_id(0) * RUN + tl.arange(0, RUN)
    scale = tl.load(row_scale + tl.load(rows + slot, slot < size, 0), slot < size, 0)
    tl.store(out + slot, scale * tl.load(weight + tl.load(edges + slot, slot < size, 0), slot < size, 0), slot < size)


def fill_slots(csr: CSR, weight: Tensor, row_scale: Tensor, dtype: torch.dtype) -> Tensor:
    out = weight.new_empty(size := csr.edges.shape[0], dtype=dtype)
    _fill_slots(-(-size // _RUN), csr.rows, csr.edges, weight.contiguous(), row_scale.contiguous(), out, size, _RUN)
    return out
