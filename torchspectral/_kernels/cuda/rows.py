"""How programs share the rows of a CSR. A short row gets one lane, and a hub whole programs, one for each chunk.

The program that finishes a hub last adds up its chunks in their order, so sums do not depend on timing.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..csr import CHUNK_SLOTS, CSR
from .launch import Block, Pointer, Tile

_CHUNK = tl.constexpr(CHUNK_SLOTS)


def schedule(csr: CSR, tile: Tile, out: Tensor, sums: int = 1) -> tuple[int, tuple]:
    """The number of programs, and the arguments from `starts` to `limit` of a kernel that forms `sums` sums a row."""
    hubs, programs = csr.chunks, tile.programs(csr.num_nodes)
    if hubs is None:
        return programs, (csr.starts, csr.neighbours, None, None, None, 0, csr.num_nodes, 0)
    count = hubs.shape[0]
    partials = out.new_empty(sums, count, tile.vectors * tile.VECTOR)
    tickets = out.new_zeros(count, -(-tile.vectors * tile.VECTOR // tile.COLUMNS), dtype=torch.int32)
    return programs + count, (csr.starts, csr.neighbours, hubs, partials, tickets, count, csr.num_nodes, csr.hub_slots)


@triton.jit
def take_rows(starts: Pointer, hubs: Pointer, chunks: Block, n: Block, limit: Block, ROWS: tl.constexpr) -> tuple:
    """For each lane its row, whether it has one, its first and last slot; and the stride between its slots."""
    program, lane = tl.program_id(0), tl.arange(0, ROWS)
    row, stride = (program - chunks) * ROWS + lane, 1
    if hubs is not None:
        is_hub = program < chunks
        row = tl.where(is_hub, tl.load(hubs + 2 * program, is_hub, 0), row)
    is_live = row < n
    begin, end = tl.load(starts + row, is_live, 0), tl.load(starts + row + 1, is_live, 0)
    if hubs is not None:
        is_live = is_live & (is_hub | (end - begin <= limit))
        begin += tl.where(is_hub, (program - tl.load(hubs + 2 * program + 1, is_hub, 0)) * _CHUNK, 0)
        end = begin + tl.where(is_live, tl.minimum(end - begin, _CHUNK), 0)
        begin, stride = begin + tl.where(is_hub, lane, 0), tl.where(is_hub, ROWS, 1)
    return row.to(tl.int64), is_live, begin, end, stride


@triton.jit
def post_chunk(sums: Block, partials: Pointer, column: Block, columns: Block) -> None:
    tl.store(partials + tl.program_id(0).to(tl.int64) * columns + column, tl.sum(sums, 0), column < columns)


@triton.jit
def arrive(
    starts: Pointer, hubs: Pointer, tickets: Pointer, base: Block, columns: Block, COLUMNS: tl.constexpr
) -> tuple:
    """The hub's first chunk, and their count if this program is the last to post one, else 0."""
    row, first = tl.load(hubs + 2 * tl.program_id(0)), tl.load(hubs + 2 * tl.program_id(0) + 1)
    count = tl.cdiv(tl.load(starts + row + 1) - tl.load(starts + row), _CHUNK)
    return first, count * is_last(tickets + first * tl.cdiv(columns, COLUMNS) + base // COLUMNS, count)


@triton.jit
def is_last(ticket: Pointer, count: Block) -> Block:
    """1 for the last of `count` programs, which then sees what all have stored. It resets the ticket."""
    tl.debug_barrier()
    arrived = tl.atomic_add(ticket, 1, sem="acq_rel") + 1
    tl.debug_barrier()
    tl.store(ticket, 0, arrived == count)
    return (arrived == count).to(tl.int32)


@triton.jit
def add_up(partials: Pointer, first: Block, count: Block, column: Block, columns: Block, ROWS: tl.constexpr) -> Block:
    """The sum of `count` rows that other programs have stored."""
    total, done = tl.zeros((ROWS, column.shape[0]), partials.dtype.element_ty), 0
    while done < count:
        part = done + tl.arange(0, ROWS)[:, None]
        where = partials + (first + part).to(tl.int64) * columns + column[None, :]
        total += tl.load(where, (part < count) & (column < columns)[None, :], 0, cache_modifier=".cg")
        done += ROWS
    return tl.sum(total, 0)


@triton.jit
def row_sums(
    starts: Pointer,
    neighbours: Pointer,
    hubs: Pointer,
    partials: Pointer,
    tickets: Pointer,
    chunks: Block,
    values: Pointer,
    x: Pointer,
    centre: Block,
    is_live: Block,
    begin: Block,
    end: Block,
    stride: Block,
    base: Block,
    columns: Block,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tuple:
    """`Σ_slots value (centre − x_neighbour)` in the columns from `base`, and which lanes have a row's whole sum."""
    column = base + tl.arange(0, COLUMNS)
    sums, done, longest = tl.zeros((ROWS, COLUMNS), centre.dtype), 0, tl.max(end - begin)
    while done < longest:
        for ahead in tl.static_range(4):
            slot = begin + done + ahead * stride
            other = tl.load(neighbours + slot, slot < end, 0).to(tl.int64)
            inside = (slot < end)[:, None] & (column < columns)[None, :]
            term = centre - tl.load(x + other[:, None] * columns + column[None, :], inside, 0).to(centre.dtype)
            if values is not None:
                term *= tl.load(values + slot, slot < end, 0).to(centre.dtype)[:, None]
            sums += tl.where(inside, term, 0)
        done += 4 * stride
    if hubs is not None:  # noqa: SIM102  # This test is made while compiling.
        if tl.program_id(0) < chunks:
            post_chunk(sums, partials, column, columns)
            first, count = arrive(starts, hubs, tickets, base, columns, COLUMNS)
            sums = tl.broadcast_to(add_up(partials, first, count, column, columns, ROWS)[None, :], (ROWS, COLUMNS))
            is_live = (tl.arange(0, ROWS) == 0) & (count > 0)
    return sums, is_live
