"""Andersen, Chung and Lang's push, and the sweep over its result. Neither touches a node that the mass does not reach.

Nodes met are records in `met`, found through a hash table. Even degrees are summed only as far as needed.
"""

from typing import Any

import numpy as np

from .jit import WORK_PER_CALL, Array, inlined, kernel

_MET = np.dtype([("residual", "f8"), ("degree", "f8"), ("score", "f8"), ("node", "u4"), ("slot", "u4"), ("next", "i8")])
_IDLE, _LAST = -2, -1
_DONE, _PAUSED, _FULL, _BAD_WEIGHT = range(4)


@inlined
def _cell(table: Array, met: Array, node: int) -> Any:
    """Where the table holds the node's record, or would."""
    cell = (np.int64(node) * 2654435761 >> 12) & (len(table) - 1)
    while table[cell] >= 0 and met[table[cell]].node != node:
        cell = (cell + 1) & (len(table) - 1)
    return cell


@inlined
def _strength(graph: tuple, slot: int) -> float:
    entries, factors, weight = graph[2:]
    return factors[slot] * np.float64(weight[entries[slot]]) if len(factors) else 1.0


@inlined
def _sum_degree(graph: tuple, record: Any, enough: float) -> None:
    starts = graph[0]
    if not len(graph[3]):
        record.degree, record.slot = starts[record.node + 1] - starts[record.node], starts[record.node + 1]
    while record.degree <= enough and record.slot < starts[record.node + 1]:
        record.degree += _strength(graph, record.slot)
        record.slot += 1


@inlined
def _give(graph: tuple, table: Array, met: Array, queue: Array, node: int, amount: float, eps: float) -> None:
    """`queue` is the number of records, and the first and the last that wait."""
    cell = _cell(table, met, node)
    if table[cell] < 0:
        new, table[cell] = met[queue[0]], queue[0]
        new.residual, new.degree, new.score, new.node, new.slot, new.next = 0, 0, 0, node, graph[0][node], _IDLE
        queue[0] += 1
    record = met[table[cell]]
    record.residual += amount
    if record.next == _IDLE and record.residual >= eps * record.degree:
        _sum_degree(graph, record, record.residual / eps)
        if record.residual >= eps * record.degree and record.residual > 0:
            if queue[1] == _LAST:
                queue[1] = table[cell]
            else:
                met[queue[2]].next = table[cell]
            record.next, queue[2] = _LAST, table[cell]


@kernel
def _push(graph: tuple, table: Array, met: Array, queue: Array, seeds: Array, masses: Array, settings: tuple) -> int:
    (starts, neighbours), (teleport, eps, kept), work = graph[:2], settings, 0
    for k in range(len(seeds)):
        _give(graph, table, met, queue, np.uint32(seeds[k]), masses[k], eps)
    while queue[1] != _LAST:
        record = met[queue[1]]
        low, high = np.int64(starts[record.node]), np.int64(starts[record.node + 1])
        if queue[0] + high - low > len(met):
            return _FULL
        if 10 * work > WORK_PER_CALL:
            return _PAUSED
        work += 1 + int(high - low)
        _sum_degree(graph, record, np.inf)
        moved, queue[1] = record.residual - kept * record.degree, record.next
        record.next, record.residual = _IDLE, kept * record.degree
        record.score += teleport * moved if record.degree else moved
        pace, strength = (1 - teleport) * moved / record.degree, 0.0
        for slot in range(low, high):
            if not 0 <= _strength(graph, slot) < np.inf:
                return _BAD_WEIGHT
            strength += _strength(graph, slot)
            if strength and (slot + 1 == high or neighbours[slot + 1] != neighbours[slot]):
                # The reciprocal of a subnormal degree overflows.
                amount = pace * strength if pace < np.inf else (1 - teleport) * moved * (strength / record.degree)
                _give(graph, table, met, queue, neighbours[slot], amount, eps)
                strength = 0.0
    return _DONE


@kernel
def _rehash(table: Array, met: Array) -> None:
    for index in range(len(met)):
        table[_cell(table, met, met[index].node)] = index


@kernel
def _cut_changes(graph: tuple, table: Array, met: Array, order: Array, inside: Array, changes: Array) -> None:
    starts, neighbours = graph[:2]
    for k in range(len(order)):
        node, change = met[order[k]].node, 0.0
        for slot in range(starts[node], starts[node + 1]):
            other = table[_cell(table, met, neighbours[slot])]
            if other >= 0 and other != order[k]:
                change += _strength(graph, slot) * (1 - 2 * inside[other])
        changes[k], inside[order[k]] = change, 1


class Push:
    """Push until every residual is below `eps` times its degree. A push leaves `kept` times the degree behind.

    `graph` is `(starts, neighbours, entries, factors, weight)`: a slot weighs its factor times its entry's weight,
    or 1 if there are no factors.
    `met` has a record for each node reached, whose `degree` is complete if its `score` is positive.
    """

    def __init__(self, graph: tuple, seeds: Array, masses: Array, teleport: float, eps: float, kept: float) -> None:
        self.graph, self.met, queue, status = graph, np.empty(0, _MET), np.array([0, _LAST, _LAST]), _FULL
        while status in (_FULL, _PAUSED):
            if status == _FULL:
                size = max(4 * len(self.met), 2048, 1 << len(seeds).bit_length())
                old, self.met, self.table = self.met[: queue[0]], np.empty(size, _MET), np.full(2 * size, -1, np.int32)
                self.met[: len(old)].view(np.uint8)[:] = old.view(np.uint8)
                _rehash(self.table, old)
            status = _push(graph, self.table, self.met, queue, seeds, masses, (teleport, eps, kept))
            seeds, masses = seeds[:0], masses[:0]
        self.met = self.met[: queue[0]]
        if status == _BAD_WEIGHT or not np.isfinite(self.met["degree"]).all():
            raise ValueError("weight must be finite and at least 0, but has been changed since the Graph was made")

    def sweep(self) -> tuple[Array, Array, Array]:
        """The scored nodes by falling score over degree, and the cut and the volume of each prefix."""
        scored = np.flatnonzero(self.met["score"])
        order = scored[(self.met["degree"][scored] / self.met["score"][scored]).argsort()]
        changes = np.empty(len(order))
        _cut_changes(self.graph, self.table, self.met, order, np.zeros(len(self.met), np.int8), changes)
        return self.met["node"][order].astype(np.int64), changes.cumsum().clip(0), self.met["degree"][order].cumsum()
