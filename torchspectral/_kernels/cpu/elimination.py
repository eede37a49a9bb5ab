"""Exact elimination of small groups of nodes, and the resistances that follow from it.

A pivot is a sum of weights and never a difference, so every result has full relative accuracy however widely
the weights are spread.
"""

import numpy as np
from torch import Tensor

from ..stencil import Stencil
from .jit import Array, array, helper, kernel
from .triangular import Factor, assemble, with_room

_WORK_PER_CALL = 10**8  # Returning to Python every so often lets Ctrl-C through.


@helper
def _load_group(graph: tuple, nodes: Array, scratch: tuple) -> None:
    """Write the group's weights into the upper triangle, which elimination leaves all zero."""
    (starts, neighbours, edges, weight, _), (matrix, local, alive, degree, _, _) = graph, scratch
    for a in range(len(nodes)):
        local[nodes[a]], alive[a], degree[a] = a, a, 0
    for a in range(len(nodes)):
        for slot in range(starts[nodes[a]], starts[nodes[a] + 1]):
            if weight[edges[slot]] > 0:
                degree[a] += 1
                if local[neighbours[slot]] > a:
                    matrix[a, local[neighbours[slot]]] = weight[edges[slot]]


@helper
def _detach_lightest(left: int, scratch: tuple) -> tuple[int, int]:
    """Remove the node of least degree from `alive`. Returns it, and the length of its star."""
    matrix, _, alive, degree, star, strengths = scratch
    best, least = 0, degree[alive[0]]
    for k in range(left):
        if degree[alive[k]] < least:
            best, least = k, degree[alive[k]]
    a, count = alive[best], 0
    for k in range(left - 1):
        b = alive[k] = alive[k + (k >= best)]
        if matrix[min(a, b), max(a, b)] > 0:
            star[count], strengths[count] = b, matrix[min(a, b), max(a, b)]
            matrix[min(a, b), max(a, b)] = 0
            degree[b] -= 1
            count += 1
    return a, count


@kernel
def _eliminate(graph: tuple, nodes: Array, bounds: Array, group: int, row: int, scratch: tuple, out: tuple) -> tuple:
    """Go on from `row` while there is room and time. Returns the group and the row reached."""
    excess, (matrix, _, _, degree, star, strengths), (order, pivots, starts, columns, ratios) = graph[4], scratch, out
    work = 0
    while row < len(nodes) and work < _WORK_PER_CALL and starts[row] + len(star) <= len(columns):
        while bounds[group + 1] <= row:
            group += 1
        own = nodes[bounds[group] : bounds[group + 1]]
        if row == bounds[group]:
            _load_group(graph, own, scratch)
        a, count = _detach_lightest(bounds[group + 1] - row, scratch)
        pivot = excess[own[a]]
        heaviest = 0
        for k in range(count):
            pivot += strengths[k]
            heaviest = k if strengths[k] > strengths[heaviest] else heaviest
        order[row], pivots[row], starts[row + 1] = own[a], pivot, starts[row] + count
        for k in range(count):
            ratio, b, joined = strengths[k] / pivot, star[k], 0
            slot = starts[row] + (count - 1 if k == heaviest else k - (k > heaviest))
            columns[slot], ratios[slot] = own[b], ratio
            excess[own[b]] += ratio * excess[own[a]]
            for other in range(np.uint64(k + 1), np.uint64(count)):
                if matrix[b, star[other]] == 0:
                    joined += 1
                    degree[star[other]] += 1
                matrix[b, star[other]] += ratio * strengths[other]
            degree[b] += joined
        row, work = row + 1, work + count * count + len(own)
    return group, row


def factorize_exactly(stencil: Stencil, weight: Tensor, excess: Tensor, nodes: Array, bounds: Array) -> Factor:
    """Factor `L + diag(excess)` on the groups `nodes[bounds[g]:bounds[g + 1]]`, which no positive weight leaves."""
    rows, size = len(nodes), int(np.diff(bounds).max(initial=0))
    graph = *stencil.arrays, array(weight), array(excess).copy()
    lists = np.empty(size, np.uint32), np.empty(size, np.int64), np.empty(size, np.uint32), np.empty(size)
    scratch = np.zeros((size, size)), np.empty(stencil.num_nodes, np.int64), *lists
    order, pivots, starts = np.empty(rows, np.uint32), np.empty(rows), np.zeros(rows + 1, np.uint32)
    columns, ratios, group, row = np.empty(0, np.uint32), np.empty(0), 0, 0
    while row < rows:
        columns, ratios = (with_room(values, int(starts[row]), 2 * rows) for values in (columns, ratios))
        group, row = _eliminate(graph, nodes, bounds, group, row, scratch, (order, pivots, starts, columns, ratios))
    return assemble(stencil.num_nodes, np.arange(rows + 1), order, pivots, graph[4], (starts, columns, ratios))


@helper
def _resistance_row(
    upper: tuple, row: int, inverse_pivot: float, local: Array, k: int, size: int, table: Array
) -> None:
    """`R_kx = 1 / pivot + Σ_j p_j R_jx − ½ Σ_jl p_j p_l R_jl`, for the nodes x eliminated after k."""
    (starts, nodes, ratios), own = upper, table[k]
    later, offset = (np.uint64(k + 1), np.uint64(size)), inverse_pivot if inverse_pivot else np.inf
    for x in range(k, size):
        own[x] = 0
    for slot in range(starts[row], starts[row + 1]):
        ratio, source = ratios[slot], table[local[nodes[slot]]]
        for x in range(*later) if ratio else range(later[1], later[1]):
            own[x] += ratio * source[x]
    for slot in range(starts[row], starts[row + 1]):
        offset -= ratios[slot] * own[local[nodes[slot]]] / 2
    for x in range(*later):
        own[x] = table[x, k] = own[x] + offset


@kernel
def _resistances(
    factor: tuple, bounds: Array, group: int, row: int, local: Array, table: Array, target: tuple
) -> tuple:
    (order, inverse_pivots, upper), (out, row_starts, columns), work = factor, target, 0
    while row > 0 and work < _WORK_PER_CALL:
        row -= 1
        while bounds[group] > row:
            group -= 1
        own, k = order[bounds[group] : bounds[group + 1]], row - bounds[group]
        local[order[row]] = k
        _resistance_row(upper, row, inverse_pivots[row], local, k, len(own), table)
        work += (upper[0][row + 1] - upper[0][row] + 2) * len(own)
        for a in range(len(own) if k == 0 else 0):
            for b in range(len(own)):
                out[row_starts[own[a]] + columns[own[b]]] = table[a, b]
    return group, row


def write_resistances(factor: Factor, bounds: Array, out: Tensor, row_starts: Tensor, columns: Tensor) -> None:
    """For i and j of one group, put their resistance at `out[row_starts[i] + columns[j]]`, `inf` included."""
    size, group, row = int(np.diff(bounds).max(initial=0)), len(bounds) - 2, len(factor.order)
    work = np.empty(len(columns), np.int64), np.empty((size, size)), (array(out), array(row_starts), array(columns))
    while row:
        group, row = _resistances((factor.order, factor.inverse_pivots, factor.upper), bounds, group, row, *work)
