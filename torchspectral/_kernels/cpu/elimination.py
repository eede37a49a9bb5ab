"""Exact sparse elimination of `L + diag(excess)`, in a given order.

A pivot is a sum of weights and never a difference, so every result has full relative accuracy however widely
the weights are spread. Nodes are named by their place in the order until the end.
"""

import numpy as np
from torch import Tensor

from ..csr import CSR
from .jit import WORK_PER_CALL, Array, array, inlined, kernel
from .triangular import Elimination

_ONE = np.uint64(1)
_SHORT = 8


@inlined
def _reach(graph: tuple, tree: tuple, k: int) -> int:
    """List the earlier nodes that have k as a neighbour when they go. They lie on paths up the elimination tree."""
    (starts, neighbours, edges, weight, order, place), (parent, seen, found), count = graph, tree, 0
    seen[k] = k
    for slot in range(starts[order[k]], starts[order[k] + 1]):
        j = place[neighbours[slot]]
        if j < k and weight[edges[slot]] > 0:
            while seen[j] != k:
                seen[j], found[count], parent[j], count = k, j, min(parent[j], k), count + 1
                j = parent[j]
    return count


@kernel
def _lay_out(graph: tuple, tree: tuple, cursor: Array, columns: Array) -> None:
    """Advance each node's cursor past its later neighbours, and write those if there are `columns`."""
    for k in range(len(cursor)):
        for j in tree[2][: _reach(graph, tree, k)]:
            if len(columns):
                columns[cursor[j]] = k
            cursor[j] += 1


@inlined
def _receive(tree: tuple, count: int, factor: tuple, scratch: tuple, k: int) -> int:
    """Add what the `count` nodes found leave on the edges of k. Returns the work."""
    (parent, _, found), (starts, columns, ratios, pivots, excess), (cursor, row, run), work = tree, factor, scratch, 0
    for index in range(count):
        j = found[index]
        first, length = np.uint64(cursor[j]) + _ONE, np.uint64(starts[j + 1] - cursor[j] - 1)
        strength, cursor[j], work = ratios[cursor[j]] * pivots[j], first, work + int(np.int64(length)) + 4
        excess[k] += ratios[first - _ONE] * excess[j]
        if length < _SHORT:
            for slot in range(first, first + length):
                row[columns[slot]] += strength * ratios[slot]
            continue
        # A chain of nodes with the same neighbours left adds up in a contiguous run, which is scattered once.
        for offset in range(length):
            run[offset] += strength * ratios[first + offset]
        above = parent[j]
        if index + 1 == count or found[index + 1] != above or starts[above + 1] - cursor[above] - 1 != length:
            for offset in range(length):
                row[columns[first + offset]] += run[offset]
                run[offset] = 0
    return work


@kernel
def _eliminate(graph: tuple, tree: tuple, factor: tuple, scratch: tuple, k: int) -> int:
    """Go on from node k for a while. Returns the next."""
    (slots, neighbours, edges, weight, order, place), (starts, columns, ratios, pivots, excess) = graph, factor
    row, work = scratch[1], 0
    while k < len(order) and work < WORK_PER_CALL:
        work += _receive(tree, _reach(graph, tree, k), factor, scratch, k)
        for slot in range(slots[order[k]], slots[order[k] + 1]):
            if place[neighbours[slot]] > k and weight[edges[slot]] > 0:
                row[place[neighbours[slot]]] += weight[edges[slot]]
        pivot = excess[k]
        for slot in range(starts[k], starts[k + 1]):
            pivot += row[columns[slot]]
        for slot in range(starts[k], starts[k + 1]):
            ratios[slot], row[columns[slot]] = row[columns[slot]] / pivot if pivot else 0.0, 0.0
        pivots[k], k = pivot, k + 1
    return k


@kernel
def _finish(order: Array, starts: Array, columns: Array, ratios: Array) -> None:
    """Name the nodes again, and end each row on its largest ratio."""
    for k in range(len(order)):
        heaviest = last = int(np.int64(starts[k + 1])) - 1
        for slot in range(np.int64(starts[k]), last + 1):
            columns[slot], heaviest = order[columns[slot]], slot if ratios[slot] > ratios[heaviest] else heaviest
        if heaviest != last:
            columns[heaviest], columns[last] = columns[last], columns[heaviest]
            ratios[heaviest], ratios[last] = ratios[last], ratios[heaviest]


def eliminate(csr: CSR, weight: Tensor, excess: Tensor, order: Array) -> Elimination:
    """The nodes in `order`, which no positive weight leaves."""
    rows, place = len(order), np.zeros(csr.num_nodes, np.uint32)
    place[order] = np.arange(rows, dtype=np.uint32)
    graph, tree = (*csr.arrays, array(weight), order, place), tuple(np.full((3, rows), rows, np.uint32))
    starts = np.zeros(rows + 1, np.uint32)
    _lay_out(graph, tree, starts[1:], starts[:0])
    np.cumsum(starts, out=starts)
    columns, ratios, pivots, left = (
        np.empty(starts[-1], np.uint32),
        np.empty(starts[-1]),
        np.empty(rows),
        array(excess)[order],
    )
    _lay_out(graph, tree, starts[:-1].copy(), columns)
    scratch, done = (starts[:-1].copy(), *np.zeros((2, rows))), 0
    while done < rows:
        done = _eliminate(graph, tree, (starts, columns, ratios, pivots, left), scratch, done)
    _finish(order, starts, columns, ratios)
    return Elimination(order, pivots, left, (starts, columns, ratios))
