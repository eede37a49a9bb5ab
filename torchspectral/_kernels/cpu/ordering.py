"""An elimination order with little fill, by the approximate minimum degree method of Amestoy, Davis and Duff.

An eliminated node stays in the graph as an element, which stands for the clique on its neighbours. A node's list holds
its elements and then its neighbours. Nodes with equal lists merge, and go together.
"""

from typing import Any

import numpy as np
from torch import Tensor

from ..csr import CSR
from .jit import WORK_PER_CALL, Array, array, inlined, kernel
from .triangular import with_room

# `size` counts the nodes merged into one. It is negated in the current clique, and 0 once the node has gone.
# An element's `degree` is the size of its clique, and its `mark` is 0 once a later one covers it.
_COUNTS = "length", "elements", "size", "degree", "next", "previous", "follower", "last"
_VERTEX = np.dtype([("start", "i8"), ("mark", "i8"), *((name, "i4") for name in _COUNTS)])
_PROGRESS = np.dtype([*((name, "i8") for name in ("group", "row", "stop", "used", "least", "stamp")), ("work", "f8")])


@inlined
def _enlist(vertices: Array, heads: Array, i: int) -> None:
    own = vertices[i]
    own.next, own.previous = heads[own.degree], -1
    if own.next >= 0:
        vertices[own.next].previous = i
    heads[own.degree] = i


@inlined
def _delist(vertices: Array, heads: Array, own: Any) -> None:
    if own.next >= 0:
        vertices[own.next].previous = own.previous
    if own.previous >= 0:
        vertices[own.previous].next = own.next
    else:
        heads[own.degree] = own.next


@inlined
def _merge(vertices: Array, leader: Any, i: int) -> None:
    vertices[leader.last].follower, leader.last = i, vertices[i].last
    leader.size, vertices[i].size = leader.size + vertices[i].size, 0


@inlined
def _load(graph: tuple, nodes: Array, vertices: Array, pool: Array, heads: Array, order: Array, at: Any) -> None:
    """Hubs would be scanned at every step, so they are set aside at the end of the order."""
    starts, neighbours, edges, weight = graph
    at.stop, at.used, at.least = at.row + len(nodes), len(neighbours), 0
    for k in range(len(nodes) - 1, -1, -1):
        i = nodes[k]
        own, length = vertices[i], 0
        for slot in range(starts[i], starts[i + 1]):
            pool[starts[i] + length] = neighbours[slot]
            length += weight[edges[slot]] > 0
        own.start, own.length, own.degree, own.elements, own.mark = starts[i], length, length, 0, 1
        own.follower, own.last, own.size = -1, i, length * length <= 100 * len(nodes)
        if own.size:
            _enlist(vertices, heads, i)
        else:
            at.stop -= 1
            order[at.stop] = i


@inlined
def _gather_clique(vertices: Array, pool: Array, heads: Array, pivot: Any, used: int) -> None:
    """The pivot's list becomes its clique, from `used` on, which covers all its elements."""
    end, weight = used, 0
    for k in range(pivot.elements + 1):
        first, last = pivot.start + pivot.elements, pivot.start + pivot.length
        if k < pivot.elements:
            element = vertices[pool[pivot.start + k]]
            first, last, element.mark = element.start, element.start + element.length, 0
        for slot in range(np.uint64(first), np.uint64(last)):
            own = vertices[pool[slot]]
            if own.size > 0:
                pool[end], end, weight, own.size = pool[slot], end + 1, weight + own.size, -own.size
                _delist(vertices, heads, own)
    pivot.start, pivot.length, pivot.degree = used, end - used, weight


@inlined
def _measure_elements(vertices: Array, pool: Array, clique: Array, stamp: int) -> None:
    """Mark each element that meets the clique with the stamp plus its size outside the clique."""
    for i in clique:
        own = vertices[i]
        for slot in range(np.uint64(own.start), np.uint64(own.start + own.elements)):
            element = vertices[pool[slot]]
            if element.mark:
                element.mark = (element.mark if element.mark >= stamp else stamp + element.degree) + own.size


@inlined
def _prune(vertices: Array, pool: Array, own: Any, p: Any, stamp: int) -> tuple:
    """Replace what the new element p covers. Returns a bound on the degree outside it, and a hash of the list."""
    end, outside, key = np.int64(own.start), 0, 0
    for slot in range(np.uint64(own.start), np.uint64(own.start + own.elements)):
        element = vertices[pool[slot]]
        if element.mark > stamp:
            pool[end], end, outside, key = pool[slot], end + 1, outside + element.mark - stamp, key + pool[slot]
        else:
            element.mark = 0
    middle = end
    for slot in range(np.uint64(own.start + own.elements), np.uint64(own.start + own.length)):
        size = vertices[pool[slot]].size
        if size > 0:
            pool[end], end, outside, key = pool[slot], end + 1, outside + size, key + pool[slot]
    pool[end] = pool[middle]
    pool[middle], own.elements, own.length = p, middle + 1 - own.start, end + 1 - own.start
    return outside, key


@inlined
def _merge_twins(vertices: Array, pool: Array, seen: Array, first: Any, stamp: int) -> int:
    """Among the nodes of one hash, which `next` chains from `first`. Returns the last stamp used in `seen`."""
    while vertices[first].next >= 0:
        leader, other, stamp = vertices[first], np.int64(vertices[first].next), stamp + 1
        for slot in range(leader.start, leader.start + leader.length * (leader.size != 0)):
            seen[pool[slot]] = stamp
        first = other
        while other >= 0 and leader.size:
            own, same = vertices[other], 0
            for slot in range(own.start, own.start + own.length * (own.length == leader.length)):
                same += seen[pool[slot]] == stamp
            if own.size and same == leader.length:
                _merge(vertices, leader, other)
            other = np.int64(own.next)
    return stamp


@inlined
def _eliminate(vertices: Array, pool: Array, lists: tuple, p: Any, at: Any) -> int:
    """Returns how many nodes go with the pivot p."""
    (heads, buckets, seen), pivot = lists, vertices[p]
    _delist(vertices, heads, pivot)
    pivot.size = -pivot.size
    _gather_clique(vertices, pool, heads, pivot, at.used)
    clique, stamp = pool[pivot.start : pivot.start + pivot.length], at.stamp
    _measure_elements(vertices, pool, clique, stamp)
    for i in clique:
        own = vertices[i]
        outside, key = _prune(vertices, pool, own, p, stamp)
        if outside:
            own.degree, own.previous = min(own.degree, outside), key & (len(buckets) - 1)
            own.next, buckets[own.previous] = buckets[own.previous], i
        else:
            pivot.degree += own.size
            _merge(vertices, pivot, i)
    stamp += len(heads)
    for i in clique:
        if vertices[i].size and buckets[vertices[i].previous] >= 0:
            first, buckets[vertices[i].previous] = np.int64(buckets[vertices[i].previous]), -1
            stamp = _merge_twins(vertices, pool, seen, first, stamp)
    count, kept = -pivot.size, 0
    for i in clique:
        own = vertices[i]
        if own.size:
            own.size, clique[kept], kept = -own.size, i, kept + 1
            own.degree = min(own.degree + pivot.degree, at.stop - at.row - count) - own.size
            at.least = min(at.least, own.degree)
            _enlist(vertices, heads, i)
    pivot.size, pivot.length, pivot.mark, at.used, at.stamp = 0, kept, 1, at.used + kept, stamp + 1
    return count


@kernel
def _order(graph: tuple, groups: tuple, vertices: Array, pool: Array, lists: tuple, order: Array, state: Array) -> bool:
    """Go on while there is room and time. True once all groups are ordered."""
    (nodes, bounds), heads, at, visits = groups, lists[0], state[0], 0
    while 100 * visits < WORK_PER_CALL and at.used + len(heads) <= len(pool):
        if at.row == at.stop:
            at.work += float(bounds[at.group] - at.stop) ** 3 / 6
            if at.group + 1 == len(bounds):
                return True
            at.row, at.group = bounds[at.group], at.group + 1
            _load(graph, nodes[at.row : bounds[at.group]], vertices, pool, heads, order, at)
            continue
        while heads[at.least] < 0:
            at.least += 1
        p = np.int64(heads[at.least])
        count, reach = _eliminate(vertices, pool, lists, p, at), vertices[p].degree + bounds[at.group] - at.stop
        visits += vertices[p].length + 1
        for k in range(count):
            order[at.row], p, at.row = p, np.int64(vertices[p].follower), at.row + 1
            at.work += float(reach + k) ** 2 / 2
    return False


def minimum_degree(csr: CSR, weight: Tensor, nodes: Array, bounds: Array, limit: float = np.inf) -> Array:
    """Order each group `nodes[bounds[g]:bounds[g + 1]]`, which no positive weight leaves.

    Nothing is returned if eliminating in that order would take more than `limit` multiply-adds.
    """
    n, size, slots = csr.num_nodes, int(np.diff(bounds).max(initial=0)) + 1, len(csr.arrays[1])
    graph, vertices, order = (*csr.arrays, array(weight)), np.empty(n, _VERTEX), np.empty(len(nodes), np.uint32)
    lists = np.full(size, -1, np.int32), np.full(1 << min(size.bit_length(), 12), -1, np.int32), np.zeros(n, np.int64)
    state, pool, is_done = np.zeros(1, _PROGRESS), np.empty(2 * (slots + size), np.uint32), False
    state["used"], state["stamp"] = slots, 2
    while not is_done:
        pool = with_room(pool, int(state["used"][0]), size)
        is_done = _order(graph, (nodes, bounds), vertices, pool, lists, order, state)
        if state["work"][0] > limit:
            return order[:0]
    return order


def affordable_order(csr: CSR, weight: Tensor, components: int, depth: int, work: float) -> Array | None:
    """One of all nodes that takes at most `work` multiply-adds for each. `depth` is that of a breadth-first search."""
    # One layer of that search, less its trees, ends up as a dense block. That rules out most graphs at once.
    n, pairs = csr.num_nodes, len(csr.arrays[1]) // 2
    width = min(pairs - n + components, n) / (components * (depth + 1))
    if work < 1000 * (pairs > 2.2 * n) or components * width**3 > (work + 300) * n:
        return None
    order = minimum_degree(csr, weight, np.arange(n), np.array([0, n]), work * n)
    return order if len(order) else None
