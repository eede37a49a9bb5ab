"""The backward pass of a Chebyshev series, in one launch a term. `Recurrence.reverse` states what it computes."""

import torch
import triton.language as tl
from torch import Tensor

from ..csr import CSR
from .launch import Kernel, Pointer, tile_for
from .rows import add_up, arrive, post_chunk, schedule, take_rows

_KEPT_TERMS = 16
"""Each program leaves its own share of a moment. Those of this many terms are added up at once."""


@Kernel
def _reverse_step(
    k: tl.int32,
    gamma: tl.int32,
    shelf: tl.int32,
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
    next_adjoint: Pointer,
    adjoint: Pointer,
    next_state: Pointer,
    state: Pointer,
    source: Pointer,
    factors: Pointer,
    total: Pointer,
    slots: Pointer,
    nodes: Pointer,
    mass: Pointer,
    moments: Pointer,
    vectors: tl.int32,
    VECTOR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, is_live, begin, end, stride = take_rows(starts, hubs, chunks, n, limit, ROWS)
    columns, base, longest = vectors * VECTOR, 0, tl.where(gamma > 0, tl.max(end - begin), 0)
    while base < columns:
        column = tl.multiple_of(base, COLUMNS) + tl.arange(0, COLUMNS)
        place, is_column = row[:, None] * columns + column[None, :], (column < columns)[None, :]
        t = tl.load(adjoint + place, is_live[:, None] & is_column, 0)
        t_flow, b_flow, b, done, is_whole = tl.zeros_like(t), tl.zeros_like(t), t, 0, is_live
        if state is not None:
            b = tl.load(state + place, is_live[:, None] & is_column, 0)
        while done < longest:
            for ahead in tl.static_range(2):
                slot = begin + done + ahead * stride
                other = tl.load(neighbours + slot, slot < end, 0).to(tl.int64)[:, None] * columns + column[None, :]
                value, inside = tl.load(values + slot, slot < end, 0)[:, None], (slot < end)[:, None] & is_column
                t_flow += value * (t - tl.load(adjoint + other, inside, 0))
                if state is not None:
                    rise = b - tl.load(state + other, inside, 0)
                    b_flow += value * rise
                    # One thread adds to each entry, so its order is fixed. It need not wait for the old value.
                    tl.atomic_add(slots + slot, gamma * tl.sum(t * rise, 1), slot < end, sem="relaxed")
            done += 2 * stride
        if hubs is not None:  # noqa: SIM102  # This test is made while compiling.
            if tl.program_id(0) < chunks:
                second = partials + chunks.to(tl.int64) * columns
                post_chunk(t_flow, partials, column, columns)
                post_chunk(b_flow, second, column, columns)
                first, count = arrive(starts, hubs, tickets, base, columns, COLUMNS)
                t_flow = tl.broadcast_to(add_up(partials, first, count, column, columns, ROWS)[None, :], t.shape)
                b_flow = tl.broadcast_to(add_up(second, first, count, column, columns, ROWS)[None, :], t.shape)
                is_whole = (tl.arange(0, ROWS) == 0) & (count > 0)
        inside, own = is_whole[:, None] & is_column, tl.load(diagonal + row, is_whole, 0)[:, None]
        factor = tl.load(factors + k.to(tl.int64) * columns + column[None, :], is_column, 0)
        given, t = tl.load(source + place, inside, 0), tl.where(inside, t, 0)
        tl.store(total + place, tl.load(total + place, inside & (k > 0), 0) + factor * t, inside)
        is_going = inside & (gamma > 0)
        earlier = tl.load(next_adjoint + place, is_going & (k > 0), 0)
        tl.store(next_adjoint + place, gamma * (t_flow + own * t - t) - earlier, is_going)
        if state is not None:
            image = b_flow + own * b
            later = gamma * (image - b) - tl.load(next_state + place, is_going, 0) + factor * given
            tl.store(next_state + place, later, is_going)
            tl.atomic_add(nodes + row, gamma * tl.sum(t * b, 1), is_whole, sem="relaxed")
            tl.atomic_add(nodes + n + row, gamma * tl.sum(t * image, 1), is_whole, sem="relaxed")
        if moments is not None:
            moment = tl.sum(tl.load(mass + row, is_whole, 0)[:, None] * t * given, 0)
            owner = tl.program_id(0)
            if hubs is not None:  # noqa: SIM102
                # A hub's moment goes in the place of its first chunk, whichever program has finished it.
                if owner < chunks:
                    owner = tl.where(tl.max(is_whole.to(tl.int32)) > 0, tl.load(hubs + 2 * owner + 1), -1)
            where = moments + (shelf.to(tl.int64) * tl.num_programs(0) + owner) * columns + column
            tl.store(where, moment, (column < columns) & (owner >= 0))
        base += COLUMNS


def reverse(
    csr: CSR,
    values: Tensor,
    diagonal: Tensor,
    adjoint: Tensor,
    states: tuple[Tensor, Tensor] | None,
    source: Tensor,
    factors: Tensor,
    mass: Tensor | None,
) -> tuple[Tensor, Tensor | None, Tensor, Tensor, Tensor]:
    """The total, the moments if there is a mass, and with `states` the form on slots, on nodes and on rows."""
    (n, columns), terms, adjoints = adjoint.shape, len(factors), (torch.empty_like(adjoint), adjoint)
    programs, rows = schedule(csr, tile := tile_for(columns), adjoint, 2)
    total, forms = torch.empty_like(adjoint), adjoint.new_zeros((len(values) + 2 * n) * (states is not None))
    slots, nodes, shelves = forms[: len(values)], forms[len(values) :], min(terms, _KEPT_TERMS)
    shares = None if mass is None else adjoint.new_zeros(shelves, programs, columns)
    rest, moments = (source, factors, total, slots, nodes, mass, shares, *tile), []
    steps = [
        _reverse_step.bind(programs, *rows, values, diagonal, *adjoints[::way], *(states or (None, None))[::way], *rest)
        for way in (1, -1)
    ]
    for k in range(terms):
        steps[k % 2](k, min(k + 1, 2) * (k + 1 < terms), k % shelves)
        if shares is not None and (k + 1 == terms or (k + 1) % shelves == 0):
            moments.append(shares[: k % shelves + 1].sum(1, dtype=torch.float64))
    return total, torch.cat(moments) if moments else None, slots, nodes[:n], nodes[n:]
