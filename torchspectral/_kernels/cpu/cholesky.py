"""Approximate Cholesky factorization of `L + diag(excess)`, after Kyng and Sachdeva.

Eliminating a node leaves a clique on its neighbours. A few sampled edges with the same expectation take
its place, so the graph never grows. Nodes go in rounds of mutually non-adjacent, low-degree nodes, and
each round is one parallel step of the triangular solves.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..stencil import Stencil
from .jit import Array, array, helper, kernel, row_span, threaded, threads_for
from .lanes import Tile, fma, load, store, tile_for, times
from .products import empty, padded

# Each edge is one record, threaded on the lists of both its ends. `ends` is the XOR of the two.
_EDGE = np.dtype([("weight", "f8"), ("next_low", "i4"), ("next_high", "i4"), ("ends", "i4"), ("copies", "i4")])
_NODE = np.dtype([("excess", "f8"), ("head", "i4"), ("degree", "i4"), ("seen", "i4"), ("round", "i4")])
_NEIGHBOUR = np.dtype([("weight", "f8"), ("beyond", "f8"), ("node", "i4"), ("copies", "i4")])
_GOLDEN = 0.6180339887498949


class Factor(NamedTuple):
    """The factor, with rows in elimination order. A triangle is `(starts, nodes, ratios)`."""

    order: Array
    rounds: Array
    inverse_pivots: Array
    lower: tuple[Array, Array, Array]
    upper: tuple[Array, Array, Array]


@helper
def _link(nodes: Array, edges: Array, index: int, i: int, j: int, weight: float, copies: int) -> None:
    low, high, edge = nodes[min(i, j)], nodes[max(i, j)], edges[index]
    edge.weight, edge.ends, edge.copies = weight, i ^ j, copies
    edge.next_low, edge.next_high = low.head, high.head
    low.head = high.head = index
    low.degree += copies
    high.degree += copies


@kernel
def _load_graph(stencil: tuple, weight: Array, copies: int, nodes: Array, edges: Array) -> int:
    starts, neighbours, listed = stencil
    used = 0
    for i in range(len(nodes)):
        for slot in range(starts[i], starts[i + 1]):
            if neighbours[slot] > i and weight[listed[slot]] > 0:
                _link(nodes, edges, used, i, np.int64(neighbours[slot]), weight[listed[slot]], copies)
                used += 1
    return used


@helper
def _gather(nodes: Array, edges: Array, i: int, this_round: int, star: Array) -> int:
    """Detach node i, and list its neighbours in `star` with parallel edges merged."""
    count, index = 0, nodes[i].head
    while index >= 0:
        edge = edges[index]
        j = edge.ends ^ i
        index = edge.next_low if i < j else edge.next_high
        if edge.copies == 0:
            continue
        other = nodes[j]
        if other.seen >= count or star[other.seen].node != j:
            other.seen, other.round = count, this_round
            star[count].node, star[count].weight, star[count].copies = j, 0.0, 0
            count += 1
        star[other.seen].weight += edge.weight
        star[other.seen].copies += edge.copies
        other.degree -= edge.copies
        edge.copies = 0
    return count


@helper
def _sort_by_weight(star: Array, count: int) -> None:
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    while gap:  # Shell sort: nearly every star is tiny, and it compiles in a fraction of argsort's time.
        for k in range(gap, count):
            weight, node, copies = star[k].weight, star[k].node, star[k].copies
            while k >= gap and star[k - gap].weight > weight:
                star[k] = star[k - gap]
                k -= gap
            star[k].weight, star[k].node, star[k].copies = weight, node, copies
        gap //= 3


@helper
def _sample_clique(nodes: Array, edges: Array, used: int, star: Array, count: int, pivot: float, copies: int) -> int:
    """Join each neighbour to heavier ones, drawn in proportion to weight, one from each stratum."""
    for k in range(count - 1):
        i, draws, beyond = np.int64(star[k].node), min(star[k].copies, copies), star[k].beyond
        ratio = star[k].weight / pivot
        if count - 1 - k <= draws:
            for other in range(k + 1, count):
                weight, share = ratio * star[other].weight, np.int64(draws // (count - 1 - k))
                _link(nodes, edges, used, i, np.int64(star[other].node), weight, share)
                used += 1
            continue
        chance = used * _GOLDEN * (i % 1021 + 1)
        chance -= np.floor(chance)
        for draw in range(draws):
            target, low, high = beyond * (draw + chance) / draws, k + 1, count - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if star[middle].beyond > target else (low, middle)
            _link(nodes, edges, used, i, np.int64(star[low].node), ratio * beyond / draws, np.int64(1))
            used += 1
    return used


@kernel
def _eliminate_round(
    nodes: Array,
    edges: Array,
    used: int,
    waiting: Array,
    this_round: int,
    copies: int,
    star: Array,
    out: tuple,
) -> tuple[int, int]:
    """Returns the edge records now in use, and how many nodes are left at the front of `waiting`."""
    order, pivots, starts, columns, ratios = out
    row, left, load_sum = len(nodes) - len(waiting), 0, 0
    for i in waiting:
        load_sum += nodes[i].degree
    for i in waiting:
        if nodes[i].round == this_round or nodes[i].degree * len(waiting) > 1.1 * load_sum:
            waiting[left] = i
            left += 1
            continue
        count = _gather(nodes, edges, i, this_round, star)
        _sort_by_weight(star, count)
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
        used = _sample_clique(nodes, edges, used, star, count, pivot, copies)
        row += 1
    return used, left


@kernel
def _transpose(order: Array, position: Array, upper: tuple, lower: tuple) -> None:
    (starts, nodes, ratios), (new_starts, new_nodes, new_ratios) = upper, lower
    for node in nodes:
        new_starts[position[node] + 2] += 1
    for row in range(1, len(new_starts)):
        new_starts[row] += new_starts[row - 1]
    for row in range(len(order)):
        for slot in range(starts[row], starts[row + 1]):
            cursor = position[nodes[slot]] + 1
            new_nodes[new_starts[cursor]], new_ratios[new_starts[cursor]] = order[row], ratios[slot]
            new_starts[cursor] += 1


def _with_room(values: Array, used: int, needed: int) -> Array:
    if used + needed <= len(values):
        return values
    larger = np.empty(2 * (used + needed), values.dtype)
    larger[:used].view(np.uint8)[:] = values[:used].view(np.uint8)
    return larger


def factorize(stencil: Stencil, weight: Tensor, excess: Tensor, copies: int, dtype: torch.dtype) -> Factor:
    """Factor with each edge split into `copies`: more copies give a closer and larger factor."""
    n, real = stencil.num_nodes, np.dtype(f"f{dtype.itemsize}")
    nodes, star = np.zeros(n, _NODE), np.empty(n, _NEIGHBOUR)
    nodes["excess"], nodes["head"] = array(excess), -1
    live = copies * (len(stencil.neighbours) // 2)  # Bounds the edges alive at once, so a round's output too.
    edges, columns, ratios = np.empty(5 * live, _EDGE), np.empty(5 * live, np.uint32), np.empty(5 * live)
    used = _load_graph(stencil.arrays, array(weight), copies, nodes, edges)
    order, pivots, starts = np.empty(n, np.uint32), np.empty(n), np.zeros(n + 1, np.uint32)
    waiting, rounds = np.arange(n), [0]
    while len(waiting):
        filled = int(starts[rounds[-1]])
        edges = _with_room(edges, used, live)
        columns, ratios = _with_room(columns, filled, live), _with_room(ratios, filled, live)
        out = order, pivots, starts, columns, ratios
        used, left = _eliminate_round(nodes, edges, used, waiting, len(rounds), copies, star, out)
        waiting = waiting[:left]
        rounds.append(n - left)
    upper = starts, columns[: starts[n]].copy(), ratios[: starts[n]].astype(real)
    lower = np.zeros(n + 2, np.uint32), np.empty_like(upper[1]), np.empty_like(upper[2])
    position = np.empty(n, np.uint32)
    position[order] = np.arange(n)
    _transpose(order, position, upper, lower)
    inverse_pivots = np.divide(1, pivots, out=np.zeros(n), where=pivots > 0).astype(real)
    return Factor(order, np.array(rounds), inverse_pivots, lower, upper)


@threaded
def _substitute_rows(part: int, parts: int, args: tuple) -> None:
    (starts, nodes, ratios), order, low, high, scale, source, out, tile = args
    first, last = row_span(starts, low, high, part, parts)
    for row in range(np.uint64(first), np.uint64(last)):
        for column in range(0, out.shape[1], len(tile)):
            value = times(scale[row], load(source, order[row], column, tile))
            for slot in range(np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])):
                value = fma(ratios[slot], load(out, nodes[slot], column, tile), value)
            store(out, order[row], column, value)


@kernel
def _substitute(
    threads: int,
    triangle: tuple,
    order: Array,
    spans: Array,
    scale: Array,
    source: Array,
    out: Array,
    tile: Tile,
) -> None:
    for k in range(len(spans)):
        low, high = spans[k, 0], spans[k, 1]
        parts = threads if triangle[0][high] - triangle[0][low] + high - low > 3000 else 1
        _substitute_rows(parts, (triangle, order, low, high, scale, source, out, tile))


def solve_factored(factor: Factor, row_scale: Array, source: Tensor) -> Tensor:
    """`(factored matrix)⁻¹ diag(s) source`, where `row_scale` is `s[factor.order]`."""
    block = padded(source)
    out = empty(source, *block.shape)
    x, tile, threads = array(out), tile_for(block.shape[1]), threads_for(len(block) * 16)
    spans = np.stack([factor.rounds[:-1], factor.rounds[1:]], 1)
    _substitute(threads, factor.lower, factor.order, spans, row_scale, block, x, tile)
    _substitute(threads, factor.upper, factor.order, spans[::-1].copy(), factor.inverse_pivots, x, x, tile)
    return out[:, : source.shape[1]]
