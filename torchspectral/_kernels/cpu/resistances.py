"""The resistances of all pairs, by a recurrence on an exact factor, with full relative accuracy."""

import numpy as np
from torch import Tensor

from .jit import WORK_PER_CALL, Array, array, helper, kernel
from .triangular import Elimination


@helper
def _resistance_row(upper: tuple, row: int, pivot: float, local: Array, k: int, size: int, table: Array) -> None:
    """`R_kx = 1 / pivot + Σ_j p_j R_jx − ½ Σ_jl p_j p_l R_jl`, for the nodes x eliminated after k."""
    (starts, nodes, ratios), own = upper, table[k]
    later, offset = (np.uint64(k + 1), np.uint64(size)), 1 / pivot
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
    (order, pivots, upper), (out, row_starts, columns), work = factor, target, 0
    while row > 0 and work < WORK_PER_CALL:
        row -= 1
        while bounds[group] > row:
            group -= 1
        own, k = order[bounds[group] : bounds[group + 1]], row - bounds[group]
        local[order[row]] = k
        _resistance_row(upper, row, pivots[row], local, k, len(own), table)
        work += (upper[0][row + 1] - upper[0][row] + 2) * len(own)
        for a in range(len(own) if k == 0 else 0):
            for b in range(len(own)):
                out[row_starts[own[a]] + columns[own[b]]] = table[a, b]
    return group, row


def write_resistances(factor: Elimination, bounds: Array, out: Tensor, row_starts: Tensor, columns: Tensor) -> None:
    """For i and j of one group, put their resistance at `out[row_starts[i] + columns[j]]`, `inf` included."""
    size, group, row = int(np.diff(bounds).max(initial=0)), len(bounds) - 2, len(factor.order)
    work = np.empty(len(columns), np.int64), np.empty((size, size)), (array(out), array(row_starts), array(columns))
    while row:
        group, row = _resistances((factor.order, factor.pivots, factor.upper), bounds, group, row, *work)
