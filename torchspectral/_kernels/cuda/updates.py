"""Dot products, and the updates of conjugate gradients. `portable` states what each function computes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..table import Row
from .launch import Block, Kernel, Pointer, tile_for
from .rows import add_up, is_last

_PROGRAMS = 512
"""Enough to fill a large device, and few enough for one of them to add up their sums."""
_PLAIN, _LENGTH, _TURN = (tl.constexpr(mode) for mode in range(3))
_RHO, _ALPHA, _BETA, _ENERGY, _SQUARED, _FLOOR = (tl.constexpr(row.value) for row in Row)


@triton.jit
def _record(table: Pointer, columns: Block, inside: Block, dots: Block, squares: Block, MODE: tl.constexpr) -> None:
    if MODE == _PLAIN:
        tl.store(table, dots, inside)
    elif MODE == _LENGTH:
        rho = tl.load(table + _RHO * columns, inside, 0)
        is_running = (rho > tl.load(table + _FLOOR * columns, inside, 0)) & (dots > 0)
        alpha = tl.where(is_running, rho / tl.where(is_running, dots, 1), 0)
        tl.store(table + _ALPHA * columns, alpha, inside)
        energy = tl.load(table + _ENERGY * columns, inside, 0)
        tl.debug_barrier()
        tl.store(table + _ENERGY * columns, energy + alpha * rho, inside)
    else:
        has_moved, rho = tl.load(table + _ALPHA * columns, inside, 0) > 0, tl.load(table + _RHO * columns, inside, 0)
        tl.debug_barrier()
        tl.store(table + _BETA * columns, tl.where(has_moved, dots / tl.where(has_moved, rho, 1), 0), inside)
        tl.store(table + _RHO * columns, dots, inside)
        tl.store(table + _SQUARED * columns, squares, inside)


@Kernel
def _dots(
    mass: Pointer,
    y: Pointer,
    x: Pointer,
    partials: Pointer,
    tickets: Pointer,
    table: Pointer,
    n: tl.int32,
    vectors: tl.int32,
    VECTOR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    MODE: tl.constexpr,
) -> None:
    program, programs, columns, base = tl.program_id(0), tl.num_programs(0), vectors * VECTOR, 0
    while base < columns:
        column, first = tl.multiple_of(base, COLUMNS) + tl.arange(0, COLUMNS), program * 4 * ROWS
        products = tl.zeros((4 * ROWS, COLUMNS), x.dtype.element_ty)
        squares = tl.zeros_like(products)
        while first < n:
            row = (first + tl.arange(0, 4 * ROWS)).to(tl.int64)[:, None]
            place, inside = row * columns + column[None, :], (row < n) & (column < columns)[None, :]
            left = tl.load(y + place, inside, 0)
            if MODE == _TURN:
                squares += left * left
            if mass is not None:
                left *= tl.load(mass + row, row < n, 0)
            products += left * tl.load(x + place, inside, 0)
            first += programs * 4 * ROWS
        second = partials + programs * columns
        tl.store(partials + program * columns + column, tl.sum(products.to(tl.float64), 0), column < columns)
        if MODE == _TURN:
            tl.store(second + program * columns + column, tl.sum(squares.to(tl.float64), 0), column < columns)
        if is_last(tickets + base // COLUMNS, programs):
            dots = add_up(partials, 0, programs, column, columns, 4 * ROWS)
            norms = add_up(second, 0, programs, column, columns, 4 * ROWS) if MODE == _TURN else dots
            _record(table + column, columns, column < columns, dots, norms, MODE)
        base += COLUMNS


def _reduce(mode: tl.constexpr, mass: Tensor | None, y: Tensor, x: Tensor, table: Tensor) -> Tensor:
    (n, columns), tile = x.shape, tile_for(x.shape[1])
    programs = min(tile.programs(n // 4 + 1), _PROGRAMS)
    work = table.new_empty(2, programs, columns), table.new_zeros(-(-columns // tile.COLUMNS), dtype=torch.int32)
    _dots(programs, mass, y.contiguous(), x.contiguous(), *work, table, n, *tile, mode.value)
    return table


def column_dots(mass: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return _reduce(_PLAIN, mass.contiguous(), y, x, x.new_empty(x.shape[1], dtype=torch.float64))


def cg_length(table: Tensor, p: Tensor, q: Tensor) -> None:
    _reduce(_LENGTH, None, p, q, table)


def cg_turn(table: Tensor, r: Tensor, z: Tensor) -> None:
    _reduce(_TURN, None, r, z, table)


@Kernel
def _update(
    table: Pointer,
    first: Pointer,
    second: Pointer,
    third: Pointer,
    scaling: Pointer,
    n: tl.int32,
    vectors: tl.int32,
    VECTOR: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """`cg_descend` of `(r, q)` and `scaling`, or without that `cg_redirect` of `(x, p, z)`."""
    row, columns, base = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None], vectors * VECTOR, 0
    while base < columns:
        column = (tl.multiple_of(base, COLUMNS) + tl.arange(0, COLUMNS))[None, :]
        place, inside = row * columns + column, (row < n) & (column < columns)
        alpha, along = (
            tl.load(table + _ALPHA * columns + column, column < columns, 0),
            tl.load(second + place, inside, 0),
        )
        if scaling is None:
            beta = tl.load(table + _BETA * columns + column, column < columns, 0)
            tl.store(first + place, tl.load(first + place, inside, 0) + alpha * along, inside)
            tl.store(second + place, tl.load(third + place, inside, 0) + beta * along, inside)
        else:
            residual = tl.load(first + place, inside, 0) - alpha * along
            tl.store(first + place, residual, inside)
            tl.store(second + place, tl.load(scaling + row, row < n, 0) * residual, inside)
        base += COLUMNS


def cg_descend(table: Tensor, r: Tensor, q: Tensor, scaling: Tensor) -> None:
    tile = tile_for(r.shape[1])
    _update(tile.programs(len(r)), table, r, q, None, scaling, len(r), *tile)


def cg_redirect(table: Tensor, x: Tensor, p: Tensor, z: Tensor) -> None:
    tile = tile_for(x.shape[1])
    _update(tile.programs(len(x)), table, x, p, z, None, len(x), *tile)
