"""Nesterov's ascent on the dual of a TV prox, in two launches a step. `portable` states what each function computes."""

import torch
import triton.language as tl
from torch import Tensor

from ..csr import CSR
from ..lattice import Lattice
from .launch import Kernel, Pointer, tile_for
from .products import gather, gathering

_RUN = 512


@Kernel
def _ascend_edges(
    age: tl.int32,
    ends: Pointer,
    capacity: Pointer,
    step: Pointer,
    reach: Pointer,
    u: Pointer,
    flow: Pointer,
    ahead: Pointer,
    m: tl.int32,
    vectors: tl.int32,
    VECTOR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    edge, columns, base = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None], vectors * VECTOR, 0
    tail, head = tl.load(ends + edge, edge < m, 0).to(tl.int64), tl.load(ends + m + edge, edge < m, 0).to(tl.int64)
    momentum = age.to(u.dtype.element_ty) / (age + 3)
    while base < columns:
        column = (tl.multiple_of(base, COLUMNS) + tl.arange(0, COLUMNS))[None, :]
        place, inside = edge * columns + column, (edge < m) & (column < columns)
        rise = tl.load(u + tail * columns + column, inside, 0) - tl.load(u + head * columns + column, inside, 0)
        moved = tl.load(ahead + place, inside, 0) + tl.load(step + edge, edge < m, 0) * rise
        new = tl.load(capacity + edge, edge < m, 0) * (
            moved / tl.maximum(tl.abs(moved), tl.load(reach + edge, edge < m, 1))
        )
        tl.store(ahead + place, new + momentum * (new - tl.load(flow + place, inside, 0)), inside)
        tl.store(flow + place, new, inside)
        base += COLUMNS


def dual_sweeps(
    csr: CSR, ends: Tensor, capacity: Tensor, huber: Tensor, mass: Tensor, flow: Tensor, u: Tensor, sweeps: int
) -> None:
    if not flow.numel():
        return
    (capacity, huber, mass), edges = (part.to(u.dtype) for part in (capacity, huber, mass)), csr.of_edges
    crowding = (
        gather(edges, None, (capacity > 0).to(u.dtype)[:, None], u.new_empty(len(u), 1))[:, 0].clamp_min_(1) / mass
    )
    step = crowding[ends].sum(0).reciprocal_()
    problem = ends.contiguous(), capacity.contiguous(), step, (capacity + step * huber).clamp_min_(1e-30)
    inflow = (csr.rows - csr.neighbours).sign() / mass[csr.rows]
    given, ahead, tile = gather(edges, -inflow, flow, torch.empty_like(u), u), flow.clone(), tile_for(u.shape[1])
    ascend = _ascend_edges.bind(tile.programs(len(flow)), *problem, u, flow, ahead, len(flow), *tile)
    signal = gathering(edges, inflow, ahead, u, given, 1.0)
    for age in range(3 * sweeps):
        ascend(age)
        signal()
    gather(edges, inflow, flow, u, given)


@Kernel
def _grid_step(
    done: tl.int32,
    masks: Pointer,
    f: Pointer,
    mass: Pointer,
    terms: Pointer,
    flow: Pointer,
    ahead: Pointer,
    average: Pointer,
    u: Pointer,
    size: tl.int32,
    length: tl.int32,
    stride_0: tl.int32,
    stride_1: tl.int32,
    AXES: tl.constexpr,
    RUN: tl.constexpr,
    ASCENDS: tl.constexpr,
) -> None:
    """The half of a step that forms the signal, or the half that moves the flow."""
    channel, run = (tl.program_id(0) // tl.cdiv(size, RUN)).to(tl.int64), tl.program_id(0) % tl.cdiv(size, RUN)
    lam, reach = tl.load(terms + 4 * channel), tl.load(terms + 4 * channel + 1)
    age, step = tl.load(terms + 4 * channel + 2) + done, tl.load(terms + 4 * channel + 3)
    cell = stride_0 + run * RUN + tl.arange(0, RUN)
    inside, place = (cell < stride_0 + size) & (lam > 0), channel * length + cell
    axis = tl.arange(0, 4 if AXES == 3 else AXES)[:, None]
    stride = tl.where(axis == 0, stride_0, tl.where(axis == 1, stride_1, 1))
    places, both = (channel * AXES + axis) * length + cell[None, :], inside[None, :] & (axis < AXES)
    if ASCENDS:
        rise = tl.load(u + place[None, :] + stride, both, 0) - tl.load(u + place, inside, 0)[None, :]
        is_edge = tl.load(masks + axis.to(tl.int64) * length + cell[None, :], both, 0) != 0
        moved = tl.load(ahead + places, both, 0) + tl.where(is_edge, step * rise, 0)
        new = moved * (lam / tl.maximum(tl.sqrt(tl.sum(moved * moved, 0)), reach))[None, :]
        tl.store(ahead + places, new + age / (age + 3) * (new - tl.load(flow + places, both, 0)), both)
        tl.store(flow + places, new, both)
    else:
        divergence = tl.sum(tl.load(ahead + places, both, 0) - tl.load(ahead + places - stride, both, 0), 0)
        value = tl.load(f + place, inside, 0) + divergence / tl.load(mass + cell, inside, 1)
        mean = tl.load(average + place, inside, 0)
        tl.store(u + place, value, inside)
        tl.store(average + place, mean + 2 / (age + 2) * (value - mean), inside)


def grid_steps(
    lattice: Lattice,
    f: Tensor,
    mass: Tensor,
    lam: Tensor,
    huber: Tensor,
    ages: Tensor,
    state: tuple[Tensor, ...],
    count: int,
) -> None:
    step, strides = lattice.step(mass).expand_as(lam), lattice.strides
    terms = torch.stack([lam, (lam + step * huber).clamp_min(1e-30), ages, step], 1).to(f.dtype)
    grid = lattice.size, f.shape[1], *(*strides, 1)[:2], len(strides), _RUN
    args = lattice.masks.view(torch.uint8), f.contiguous(), mass.contiguous(), terms, *state, torch.zeros_like(f), *grid
    halves = [_grid_step.bind(len(f) * -(-lattice.size // _RUN), *args, ascends) for ascends in (False, True)]
    for done in range(count):
        for half in halves:
            half(done)
