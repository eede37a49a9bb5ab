"""Kernels of total variation on graphs. `portable` states what each function computes."""

import numpy as np
import torch
from torch import Tensor

from ..csr import CSR
from .jit import WORK_PER_CALL, Array, array, even_span, indices, kernel, threaded, threads_for
from .lanes import Tile, clamp, fma, load, minus, store, tile_for, times

_RELAXATION = 1.7


@kernel
def _sweeps(ends: Array, terms: Array, inverse_mass: Array, flow: Array, u: Array, sweeps: int, tile: Tile) -> None:
    for _ in range(sweeps):
        for edge in range(np.uint64(len(terms))):
            i, j, step, keep, capacity = ends[0, edge], ends[1, edge], terms[edge, 0], terms[edge, 1], terms[edge, 2]
            at_tail, at_head = inverse_mass[i], inverse_mass[j]
            for column in range(0, u.shape[1], len(tile)):
                tail, head, old = load(u, i, column, tile), load(u, j, column, tile), load(flow, edge, column, tile)
                new = clamp(fma(step, minus(tail, head), times(keep, old)), capacity)
                store(flow, edge, column, new)
                store(u, i, column, fma(at_tail, minus(old, new), tail))
                store(u, j, column, fma(at_head, minus(new, old), head))


@kernel
def _sweep_terms(
    ends: Array, capacity: Array, huber: Array, inverse_mass: Array, relaxation: float, terms: Array
) -> None:
    for edge in range(len(terms)):
        softness = huber[edge] / capacity[edge] if capacity[edge] > 1e-300 * huber[edge] else 0.0
        stiffness = inverse_mass[ends[0, edge]] + inverse_mass[ends[1, edge]]
        # Over-relaxation spreads flow along chains of edges, which a soft edge does not need.
        step = (1 + (relaxation - 1) * stiffness / (stiffness + 2 * softness)) / (stiffness + softness)
        terms[edge, 0], terms[edge, 1], terms[edge, 2] = step, 1 - step * softness, capacity[edge]


def dual_sweeps(
    csr: CSR, ends: Tensor, capacity: Tensor, huber: Tensor, mass: Tensor, flow: Tensor, u: Tensor, sweeps: int
) -> None:
    """Over-relaxed coordinate ascent, edge by edge."""
    pairs, inverse_mass, signals = indices(ends), 1 / array(mass), array(u)
    terms = np.empty((len(capacity), 3), signals.dtype)
    _sweep_terms(pairs, array(capacity), array(huber), inverse_mass, _RELAXATION, terms)
    args = pairs, terms, inverse_mass.astype(signals.dtype), array(flow), signals
    stride = max(1, WORK_PER_CALL // (len(terms) * (2 + signals.shape[1] // 4) + 1))
    for done in range(0, sweeps, stride):
        _sweeps(*args, min(stride, sweeps - done), tile_for(signals.shape[1]))


@kernel
def _spread_slopes(ends: Array, weight: Array, shape: Array, out: Array) -> None:
    for edge in range(len(weight)):
        i, j = ends[0, edge], ends[1, edge]
        for c in range(shape.shape[1]):
            flow = weight[edge] * (np.int64(shape[i, c] > shape[j, c]) - np.int64(shape[i, c] < shape[j, c]))
            out[i, c] += flow
            out[j, c] -= flow


def spread_slopes(ends: Tensor, shape: Tensor, weight: Tensor) -> Tensor:
    out = np.zeros(shape.shape)
    _spread_slopes(indices(ends), array(weight), array(shape), out)
    return torch.from_numpy(out)


@threaded
def _gather_slopes_part(part: int, parts: int, args: tuple) -> None:
    ends, shape, x, out = args
    first, last = even_span(len(out), part, parts)
    for edge in range(first, last):
        i, j, total = ends[0, edge], ends[1, edge], 0.0
        for c in range(shape.shape[1]):
            total += (x[i, c] - x[j, c]) * (np.int64(shape[i, c] > shape[j, c]) - np.int64(shape[i, c] < shape[j, c]))
        out[edge] = total


@kernel
def _gather_slopes(threads: int, args: tuple) -> None:
    _gather_slopes_part(threads, args)


def gather_slopes(ends: Tensor, shape: Tensor, x: Tensor) -> Tensor:
    out = x.new_empty(ends.shape[1])
    _gather_slopes(threads_for(4 * len(out) * x.shape[1]), (indices(ends), array(shape), array(x), array(out)))
    return out


@kernel
def _variation(ends: Array, weight: Array, u: Array, out: Array) -> None:
    for edge in range(len(weight)):
        i, j, strength = ends[0, edge], ends[1, edge], weight[edge]
        for c in range(u.shape[1]):
            out[i, c] += strength * abs(u[i, c] - u[j, c])


def variation(ends: Tensor, weight: Tensor, u: Tensor) -> Tensor:
    out = np.zeros(u.shape)
    _variation(indices(ends), array(weight), array(u), out)
    return torch.from_numpy(out)
