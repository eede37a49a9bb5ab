"""The exact TV prox of one signal, by maximum flows, from edge flows that are roughly right.

Edges that are saturated stay so, and the sets between them are levelled: all excess over a set's mean is routed
to its deficits, and where a cut blocks that, both sides are levelled again. A saturated edge that then runs
uphill merges its two sets for the next round. Each round lowers the dual objective.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..csr import CSR
from .jit import WORK_PER_CALL, Array, array, find_root, helper, indices, kernel

_NODE = np.dtype([("excess", "f8"), ("set", "i4"), ("height", "i4")])
_ARC = np.dtype([("flow", "f8"), ("capacity", "f8")])
_FAR, _HUB = 2**30, 32
_PATIENT_ROUNDS, _MAX_ROUNDS = 3, 24


@helper
def _room(arc: Any, i: int, j: int) -> float:
    """How much more may flow from i to j. An edge's flow counts from its smaller node."""
    return arc.capacity - (arc.flow if i < j else -arc.flow)


@helper
def _push(nodes: Array, arc: Any, i: int, j: int, amount: float) -> None:
    """Send up to `amount`, of either sign. A saturated edge and an emptied node come out exact."""
    sign = 1.0 if i < j else -1.0
    wanted = arc.flow + sign * amount
    flow = min(max(wanted, -arc.capacity), arc.capacity)
    sent = amount if flow == wanted else sign * (flow - arc.flow)
    arc.flow = flow
    nodes[i].excess -= sent
    nodes[j].excess += sent


@helper
def _span(graph: tuple, seed: int, name: int, members: Array, tail: int, scratch: tuple) -> int:
    """Rename the seed's connected part of its set, and list it from `tail` on along a tree that avoids tight edges."""
    (starts, neighbours, edges, arcs, nodes), (parents, deferred, _) = graph, scratch
    old, head, waiting = nodes[seed].set, tail, 0
    nodes[seed].set, members[tail] = name, seed
    tail += 1
    while head < tail:
        i = members[head]
        head += 1
        for slot in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j = neighbours[slot]
            if nodes[j].set != old:
                continue
            arc = arcs[edges[slot]]
            if abs(arc.flow) < 0.8 * arc.capacity:
                nodes[j].set, members[tail], parents[j, 0], parents[j, 1] = name, j, i, edges[slot]
                tail += 1
            elif arc.capacity > 0 and nodes[j].height != -name:
                nodes[j].height, deferred[waiting], parents[j, 0], parents[j, 1] = -name, j, i, edges[slot]
                waiting += 1
        while head == tail and waiting:
            waiting -= 1
            if nodes[deferred[waiting]].set == old:
                nodes[deferred[waiting]].set, members[tail] = name, deferred[waiting]
                tail += 1
    return tail


@helper
def _measure_heights(graph: tuple, members: Array, queue: Array) -> tuple[int, int]:
    """Each node's distance to a deficit. Returns how many reach one, and how many of them hold excess."""
    starts, neighbours, edges, arcs, nodes = graph
    head = tail = active = 0
    for i in members:
        nodes[i].height, queue[tail] = 0 if nodes[i].excess < 0 else _FAR, i
        tail += nodes[i].excess < 0
    while head < tail < len(members):
        i = queue[head]
        head += 1
        for slot in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            other = nodes[neighbours[slot]]
            if (other.height == _FAR) & (other.set == nodes[i].set) and _room(
                arcs[edges[slot]], neighbours[slot], i
            ) > 0:
                other.height, queue[tail] = nodes[i].height + 1, neighbours[slot]
                tail += 1
    for k in range(tail):
        queue[active] = queue[k]
        active += nodes[queue[k]].excess > 0
    return tail, active


@helper
def _discharge(graph: tuple, queue: Array, cursors: Array, active: int, size: int) -> None:
    """Push and relabel, first in first out, for about as long as measuring the heights again would take."""
    starts, neighbours, edges, arcs, nodes = graph
    head, tail, relabels = 0, active % size, 0
    while active and 3 * relabels < size + 20:
        i = queue[head]
        node, head, active = nodes[i], (head + 1) * (head + 1 < size), active - 1
        while node.excess > 0 and node.height < size:
            lowest, first, last = size, np.uint64(starts[i]), np.uint64(starts[i + 1])
            # A hub goes on where it left off, or each drop of excess would cost it a scan.
            is_resumed = last - first > _HUB and first < cursors[i] < last
            for slot in range(np.uint64(cursors[i]) if is_resumed else first, last):
                j = neighbours[slot]
                if nodes[j].set != node.set or not _room(arcs[edges[slot]], i, j) > 0:
                    continue
                if nodes[j].height >= node.height:
                    lowest = min(lowest, nodes[j].height)
                    continue
                was_idle = nodes[j].excess <= 0
                _push(nodes, arcs[edges[slot]], i, j, node.excess)
                if was_idle and nodes[j].excess > 0:
                    queue[tail], tail, active = j, (tail + 1) * (tail + 1 < size), active + 1
                if node.excess <= 0:
                    if last - first > _HUB:
                        cursors[i] = slot
                    break
            if node.excess > 0 and is_resumed:
                cursors[i] = 0
            elif node.excess > 0:
                node.height, relabels = lowest + 1, relabels + 1 + int(np.int64(last - first)) // _HUB


@helper
def _level(graph: tuple, members: Array, mass: Array, u: Array, parents: Array) -> bool:
    """Give a set that `_span` has listed its mean, and route the excess up its tree. False if some is left."""
    arcs, nodes = graph[3], graph[4]
    base, excess, volume, blocked = u[members[0]], 0.0, 0.0, False
    for i in members:
        nodes[i].excess += mass[i] * (u[i] - base)
        excess, volume = excess + nodes[i].excess, volume + mass[i]
    for k in range(len(members) - 1, -1, -1):
        i = members[k]
        u[i] = base + excess / volume
        nodes[i].excess -= mass[i] * (excess / volume)
        if k:
            _push(nodes, arcs[parents[i, 1]], i, parents[i, 0], nodes[i].excess)
            blocked |= nodes[i].excess != 0
    return not blocked


@kernel
def _level_all(graph: tuple, mass: Array, u: Array, members: Array, stack: Array, scratch: tuple, at: tuple) -> tuple:
    """Level, for a while, the sets whose bounds in `members` are on the stack.

    Takes and returns the height of the stack, the next unused name, and whether the top set is under way.
    """
    nodes, queue, (count, name, is_begun), work = graph[4], scratch[2], at, 0
    while count and 4 * work < WORK_PER_CALL:
        low, high = stack[count - 1, 0], stack[count - 1, 1]
        work += (high - low) * (2 + len(graph[1]) // len(u))
        reached = active = 0
        if is_begun or not _level(graph, members[low:high], mass, u, scratch[0]):
            reached, active = _measure_heights(graph, members[low:high], queue)
            _discharge(graph, queue, scratch[1], active, high - low)
        is_begun, count = active > 0, count - (active == 0)
        if active or not 0 < reached < high - low:
            continue
        for k in range(high - low):
            queue[k] = members[low + k]
            nodes[queue[k]].set = name + (nodes[queue[k]].height == _FAR)
        sides, name = name + 1, name + 2
        for k in range(high - low):
            if nodes[queue[k]].set <= sides:
                stack[count, 0] = low
                stack[count, 1] = low = _span(graph, queue[k], name, members, low, scratch)
                count, name = count + 1, name + 1
    return count, name, is_begun


@kernel
def _open_sets(
    graph: tuple, ends: Array, u: Array, slack: float, members: Array, stack: Array, scratch: tuple
) -> tuple:
    """Name the sets of a round, and stack those that have changed. A negative `slack` marks the first round.

    Returns the height of the stack and the next unused name.
    """
    arcs, nodes, parent, n = graph[3], graph[4], scratch[2], len(u)
    for i in range(n):
        parent[i], nodes[i].height = i, slack < 0
    for edge in range(len(arcs)):
        i, j, arc = ends[0, edge], ends[1, edge], arcs[edge]
        uphill = (u[j] - u[i] if arc.flow > 0 else u[i] - u[j]) if slack >= 0 else -np.inf
        if arc.capacity > 0 and (abs(arc.flow) < arc.capacity or uphill >= -max(slack, 0.0)):
            a, b = find_root(parent, i), find_root(parent, j)
            parent[max(a, b)] = min(a, b)
            nodes[min(a, b)].height |= nodes[max(a, b)].height | (uphill > 0)
    for i in range(n):
        nodes[i].set = parent[i] = parent[parent[i]]
        nodes[i].height = nodes[parent[i]].height
    count = tail = 0
    for i in range(n):
        if nodes[i].set < n and nodes[i].height == 1:
            stack[count, 0] = tail
            stack[count, 1] = tail = _span(graph, np.uint32(i), n + count, members, tail, scratch)
            count += 1
    return count, n + count


@kernel
def _judge(ends: Array, arcs: Array, mass: Array, f: Array, u: Array) -> tuple[float, float, float]:
    """The duality gap, the objective, and the steepest saturated edge that runs uphill by more than rounding."""
    gap = objective = steepest = 0.0
    for edge in range(len(arcs)):
        a, b, arc = u[ends[0, edge]], u[ends[1, edge]], arcs[edge]
        objective += arc.capacity * abs(a - b)
        if arc.flow * (a - b) < 0 and abs(a - b) > 1e-15 * abs(a):
            gap, steepest = gap + 2 * arc.capacity * abs(a - b), max(steepest, abs(a - b))
    for i in range(len(u)):
        objective += mass[i] * (u[i] - f[i]) ** 2 / 2
    return gap, objective, steepest


def level_exactly(
    csr: CSR, tol: float, ends: Tensor, capacity: Tensor, mass: Tensor, f: Tensor, flow: Tensor, u: Tensor
) -> tuple[Tensor, Tensor]:
    """From a feasible `flow` and the signal u that it leaves, reach a relative gap of `tol`. Returns the two anew."""
    n, pairs, masses = len(f), indices(ends), array(mass)
    arcs, nodes, values = np.empty(len(flow), _ARC), np.zeros(n, _NODE), array(u).copy()
    arcs["flow"], arcs["capacity"] = array(flow), array(capacity)
    graph, members, stack = (*csr.arrays, arcs, nodes), np.empty(n, np.uint32), np.empty((n, 2), np.int64)
    scratch, slack = (np.empty((n, 2), np.uint32), np.zeros(n, np.uint32), np.empty(n + 1, np.uint32)), -1.0
    for this_round in range(_MAX_ROUNDS):
        at = *_open_sets(graph, pairs, values, slack, members, stack, scratch), False
        while at[0]:
            at = _level_all(graph, masses, values, members, stack, scratch, at)
        gap, objective, steepest = _judge(pairs, arcs, masses, array(f), values)
        if gap <= tol * objective or slack == np.inf:
            break
        # A set may swallow one neighbour a round, so ever gentler slopes are opened too, and at last all of them.
        slack = max(8 * slack, steepest) * (this_round >= _PATIENT_ROUNDS) if this_round < _MAX_ROUNDS - 2 else np.inf
    return torch.from_numpy(arcs["flow"].copy()), torch.from_numpy(values)


@kernel
def _route(graph: tuple, members: Array, queue: Array, cursors: Array) -> bool:
    """One round of pushes. False once no excess can reach a deficit."""
    active = _measure_heights(graph, members, queue)[1]
    _discharge(graph, queue, cursors, active, len(members))
    return active > 0


def minimum_cut(csr: CSR, capacity: Tensor, excess: Tensor) -> Tensor:
    """The nodes that reach no deficit once all the excess that can has flowed to the deficits."""
    n = len(excess)
    arcs, nodes, queue = np.zeros(len(capacity), _ARC), np.zeros(n, _NODE), np.empty(n + 1, np.uint32)
    arcs["capacity"], nodes["excess"], members = array(capacity), array(excess), np.arange(n, dtype=np.uint32)
    cursors = np.zeros(n, np.uint32)
    while n and _route((*csr.arrays, arcs, nodes), members, queue, cursors):
        pass
    return torch.from_numpy(nodes["height"] == _FAR)
