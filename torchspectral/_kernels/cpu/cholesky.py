"""Approximate Cholesky factorization of `L + diag(excess)`, after Kyng and Sachdeva.

Eliminating a node leaves a clique on its neighbours. A few sampled edges with the same expectation take
its place, so the graph never grows. Each sweep ranks the nodes that are left by degree, and eliminates the
lowest.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..csr import CSR
from .jit import WORK_PER_CALL, Array, array, helper, kernel
from .lanes import count_below
from .triangular import Elimination, by_small_key, with_room

# An edge is one record, on the list of the end that goes first. A dead record has no copies.
_EDGE = np.dtype([("weight", "f8"), ("first", "i4"), ("second", "i4"), ("next", "i4"), ("copies", "i4")])
_NODE = np.dtype([("excess", "f8"), ("head", "i4"), ("rank", "i4"), ("seen", "i4")], align=True)
_NEIGHBOUR = np.dtype([("weight", "f8"), ("beyond", "f8"), ("node", "i4"), ("copies", "i4")])
_SWEEP = 0.4
_TIE_BREAKS = 16  # Nodes of equal degree go in random order, or one would wait for the next.
_GOLDEN = 0.6180339887498949


@helper
def _link(nodes: Array, edges: Array, index: int, i: int, j: int) -> None:
    first = i if nodes[i].rank < nodes[j].rank else j
    edge = edges[index]
    edge.first, edge.second, edge.next = first, i ^ j ^ first, nodes[first].head
    nodes[first].head = index


@helper
def _add(nodes: Array, edges: Array, free: int, i: int, j: int, weight: float, copies: int) -> Any:
    """Make an edge of the free record, and return the next. A negative link marks records never used."""
    index = free if free >= 0 else ~free
    edge = edges[index]
    following = np.int64(edge.next) if free >= 0 else free - 1
    edge.weight, edge.copies = weight, copies
    _link(nodes, edges, index, i, j)
    return following


@kernel
def _load_graph(csr: tuple, weight: Array, copies: int, edges: Array) -> int:
    starts, neighbours, listed = csr
    used = 0
    for i in range(len(starts) - 1):
        for slot in range(starts[i], starts[i + 1]):
            edge = edges[used]
            edge.weight, edge.first, edge.second, edge.copies = weight[listed[slot]], i, neighbours[slot], copies
            used += (neighbours[slot] > i) & (edge.weight > 0)
    return used


@kernel
def _count_degrees(edges: Array, waiting: Array, degree: Array) -> int:
    """Also moves the live records to the front, and counts them."""
    used = 0
    for i in waiting:
        degree[i] = 0
    for index in range(len(edges)):
        edge = edges[used] = edges[index]
        degree[edge.first] += edge.copies
        degree[edge.second] += edge.copies
        used += edge.copies > 0
    return used


@kernel
def _relink(nodes: Array, edges: Array, waiting: Array) -> None:
    for rank in range(len(waiting)):
        nodes[waiting[rank]].rank, nodes[waiting[rank]].head = rank, -1
    for index in range(len(edges)):
        _link(nodes, edges, index, np.int64(edges[index].first), np.int64(edges[index].second))


@helper
def _gather(nodes: Array, edges: Array, free: Any, i: int, star: Array) -> tuple[int, int]:
    """Free the edges of node i, and list its neighbours in `star` with parallel edges merged."""
    count, index = 0, np.int64(nodes[i].head)
    while index >= 0:
        edge = edges[index]
        other = nodes[edge.second]
        if other.seen >= count or star[other.seen].node != edge.second:
            other.seen = count
            star[count].node, star[count].weight, star[count].copies = edge.second, 0.0, 0
            count += 1
        star[other.seen].weight += edge.weight
        star[other.seen].copies += edge.copies
        following = np.int64(edge.next)
        edge.copies, edge.next, free, index = 0, free, index, following
    return count, free


@helper
def _sort_by_weight(star: Array, count: int, keys: Array, out: Array) -> None:
    """By counting the lighter ones, which unlike a comparison sort vectorizes and has no branch to mispredict."""
    bits = np.int64(4)
    while count >> bits:
        bits += 1
    for k in range(count):
        keys[k] = np.float32(star[k].weight).view(np.int32) >> bits << bits | k
    for k in range(count, count + 7):
        keys[k] = 2**31 - 1
    for k in range(count):
        out[count_below(keys, count, keys[k])] = star[k]


@helper
def _sample_clique(
    nodes: Array, edges: Array, free: int, star: Array, count: int, pivot: float, copies: int, seed: int
) -> int:
    """Join each neighbour to heavier ones, drawn in proportion to weight, one from each stratum."""
    for k in range(count - 1):
        i, draws, beyond = np.int64(star[k].node), min(star[k].copies, copies), star[k].beyond
        ratio = star[k].weight / pivot
        if count - 1 - k <= draws:
            for other in range(k + 1, count):
                weight, share = ratio * star[other].weight, np.int64(draws // (count - 1 - k))
                free = _add(nodes, edges, free, i, np.int64(star[other].node), weight, share)
            continue
        chance = (seed + k) * _GOLDEN * (i % 1021 + 1)
        chance -= np.floor(chance)
        for draw in range(draws):
            target, low, span = beyond * (draw + chance) / draws, k + 1, count - 1 - k
            while span > 1:
                low += span // 2 * (star[low + span // 2 - 1].beyond > target)
                span -= span // 2
            free = _add(nodes, edges, free, i, np.int64(star[low].node), ratio * beyond / draws, np.int64(1))
    return free


@kernel
def _eliminate(
    nodes: Array, edges: Array, free: Any, chosen: Array, row: int, copies: int, scratch: tuple, out: tuple
) -> tuple[int, int]:
    """Go through `chosen` while the output has room. Returns the next free record and row."""
    (order, pivots, starts, columns, ratios), (unsorted, keys, star) = out, scratch
    for i in chosen:
        if starts[row] + len(nodes) - row > len(columns):
            break
        count, free = _gather(nodes, edges, free, i, unsorted)
        _sort_by_weight(unsorted, count, keys, star)
        beyond = 0.0
        for k in range(count - 1, -1, -1):
            star[k].beyond = beyond
            beyond += star[k].weight
        pivot = beyond + nodes[i].excess
        order[row], pivots[row], starts[row + 1] = i, pivot, starts[row] + count
        for k in range(count):
            ratio = star[k].weight / pivot
            columns[starts[row] + k], ratios[starts[row] + k] = star[k].node, ratio
            nodes[star[k].node].excess += ratio * nodes[i].excess
        free = _sample_clique(nodes, edges, free, star, count, pivot, copies, np.int64(starts[row]))
        row += 1
    return free, row


@kernel
def _ever_used(edges: Array, free: Any) -> int:
    while free >= 0:
        free = np.int64(edges[free].next)
    return ~free


def sample_elimination(csr: CSR, weight: Tensor, excess: Tensor, copies: int, dtype: torch.dtype) -> Elimination:
    """Factor with each edge split into `copies`: more copies give a closer and larger factor."""
    n, real = csr.num_nodes, np.dtype(f"f{dtype.itemsize}")
    nodes, edges = np.zeros(n, _NODE), np.empty(copies * (len(csr.neighbours) // 2) + 1, _EDGE)
    nodes["excess"] = array(excess)
    used = _load_graph(csr.arrays, array(weight), copies, edges)
    scratch = np.empty(n, _NEIGHBOUR), np.empty(n + 8, np.int32), np.empty(n, _NEIGHBOUR)
    pivots, starts, order = np.empty(n), np.zeros(n + 1, np.uint32), np.empty(n, np.uint32)
    columns, ratios = np.empty(0, np.uint32), np.empty(0, real)
    waiting, degree, row = np.arange(n), np.empty(n, np.int64), 0
    ties = np.random.default_rng(0).integers(_TIE_BREAKS, size=n)
    while row < n:
        used = _count_degrees(edges[:used], waiting, degree)
        waiting = waiting[by_small_key(np.minimum(degree[waiting] * _TIE_BREAKS + ties[waiting], 2**16 - 1))]
        _relink(nodes, edges[:used], waiting)
        columns, ratios = (with_room(values, int(starts[row]), 3 * copies * used + n) for values in (columns, ratios))
        chosen, out = waiting[: int(_SWEEP * len(waiting)) + 16], (order, pivots, starts, columns, ratios)
        free, reached = ~used, row
        for part in np.array_split(chosen, 1 + 30 * used // WORK_PER_CALL):
            free, reached = _eliminate(nodes, edges, free, part, reached, copies, scratch, out)
        used, waiting, row = _ever_used(edges, free), np.sort(waiting[reached - row :]), reached
    return Elimination(order, pivots, nodes["excess"][order], (starts, columns, ratios))
