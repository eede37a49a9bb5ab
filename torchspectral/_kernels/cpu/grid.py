"""The fused dual ascent of TV on a grid. `portable` states what it computes."""

import numpy as np
from torch import Tensor

from ..lattice import Lattice
from .jit import Array, array, even_span, kernel, threaded, threads_for
from .lanes import fma, load, minus, shrinkage, store, times, zeros

_RUN = (0,) * 8


@threaded
def _signal_part(part: int, parts: int, args: tuple) -> None:
    strides, runs, f, inverse_mass, ahead, u, average, weight = args
    first, last = even_span(runs, part, parts)
    for i in range(strides[0] + 8 * first, strides[0] + 8 * last, 8):
        divergence = zeros(u, _RUN)
        for axis in range(len(strides)):
            divergence = minus(
                load(ahead, axis, i, _RUN), minus(load(ahead, axis, i - strides[axis], _RUN), divergence)
            )
        value, mean = fma(load(inverse_mass, 0, i, _RUN), divergence, load(f, 0, i, _RUN)), load(average, 0, i, _RUN)
        store(u, 0, i, value)
        store(average, 0, i, fma(weight, minus(value, mean), mean))


@threaded
def _flow_part(part: int, parts: int, args: tuple) -> None:
    strides, runs, steps, u, flow, ahead, reach, keep, momentum = args
    first, last = even_span(runs, part, parts)
    for i in range(strides[0] + 8 * first, strides[0] + 8 * last, 8):
        own, squares = load(u, 0, i, _RUN), zeros(u, _RUN)
        for axis in range(len(strides)):
            rise = minus(load(u, 0, i + strides[axis], _RUN), own)
            moved = fma(load(steps, axis, i, _RUN), rise, load(ahead, axis, i, _RUN))
            store(ahead, axis, i, moved)
            squares = fma(moved, moved, squares)
        factor = times(keep, shrinkage(squares, reach))
        for axis in range(len(strides)):
            new = times(factor, load(ahead, axis, i, _RUN))
            store(ahead, axis, i, fma(momentum, minus(new, load(flow, axis, i, _RUN)), new))
            store(flow, axis, i, new)


@kernel
def _grid_steps(threads: int, grid: tuple, f: Array, state: tuple, u: Array, terms: Array, count: int) -> None:
    (strides, runs, steps, inverse_mass), (flow, ahead, average) = grid, state
    for c in range(len(f)):
        lam, reach, first = terms[c, 0], terms[c, 1], int(terms[c, 2])
        for age in range(first, first + count * (lam > 0)):
            _signal_part(
                threads, (strides, runs, f[c : c + 1], inverse_mass, ahead[c], u, average[c : c + 1], 2 / (age + 2))
            )
            _flow_part(threads, (strides, runs, steps, u, flow[c], ahead[c], reach, lam / reach, age / (age + 3)))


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
    step = lattice.step(mass)
    grid = lattice.strides, -(-lattice.size // 8), array(lattice.masks * step), array(1 / mass)
    terms = np.stack([array(lam), array(lam + step * huber), array(ages)], 1).astype(float)
    _grid_steps(
        threads_for(8 * lattice.size), grid, array(f), tuple(map(array, state)), np.zeros_like(grid[3]), terms, count
    )
