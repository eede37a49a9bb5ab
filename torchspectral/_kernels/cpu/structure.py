"""Kernels on a graph's structure. `portable` states what each function computes."""

import numpy as np
import torch
from torch import Tensor

from ..csr import CSR, Layout
from .jit import Array, array, find_root, helper, indices, kernel, row_span, threaded, threads_for
from .products import empty

_WINDOW = 512


def _int32(*shape: int) -> Array:
    return np.empty(shape, np.uint32)


def _tensor(values: Array) -> Tensor:
    return torch.from_numpy(values.view(np.int32))


@helper
def _running_total(counts: Array) -> None:
    for i in range(1, len(counts)):
        counts[i] += counts[i - 1]


@helper
def _sort_by(keys: Array, order: Array, out: Array, cursor: Array) -> None:
    """A stable counting sort of `order` by `keys[order]`."""
    for i in range(len(cursor)):
        cursor[i] = 0
    for key in keys:
        cursor[key + 1] += 1
    _running_total(cursor)
    for entry in order:
        out[cursor[keys[entry]]] = entry
        cursor[keys[entry]] += 1


@kernel
def _merge(listed: Array, directed: bool, work: Array, cursor: Array, pair_of: Array, facts: Array) -> int:
    """Leaves the pairs in `work[4:6]`, and each entry's share and repeats in `facts`."""
    low, high, order, spare = work[0], work[1], work[2], work[3]
    count, loops, is_sorted, last = len(order), False, True, 0
    for entry in range(count):
        i, j = listed[0, entry], listed[1, entry]
        low[entry], high[entry] = (i, j) if directed or i < j else (j, i)
        order[entry], key = entry, np.int64(low[entry]) << 32 | high[entry]
        is_sorted, last = is_sorted & (key >= last), key
    if not is_sorted:
        _sort_by(high, order, spare, cursor)
        _sort_by(low, spare, order, cursor)
    pairs = start = 0
    while start < count:
        i, j = low[order[start]], high[order[start]]
        stop, forward = start, 0
        while stop < count and low[order[stop]] == i and high[order[stop]] == j:
            forward += listed[0, order[stop]] == i
            stop += 1
        backward = stop - start - forward
        for position in range(start, stop):
            entry = order[position]
            pair_of[entry] = pairs if i != j else -1 - np.int64(i)
            facts[0, entry] = 0.5 if forward and backward else 1.0
            facts[1, entry] = forward if listed[0, entry] == i else backward
        work[4, pairs], work[5, pairs] = i, j
        pairs += i != j
        loops |= i == j
        start = stop
    for entry in range(count if loops else 0):
        if pair_of[entry] < 0:
            pair_of[entry] = pairs - 1 - pair_of[entry]
    return pairs


def merge(edge_index: Tensor, num_nodes: int, directed: bool) -> Layout:
    count = edge_index.shape[1]
    work, pair_of, facts = _int32(6, count), np.empty(count, np.int64), np.empty((2, count), np.float32)
    pairs = _merge(array(edge_index), directed, work, _int32(num_nodes + 1), pair_of, facts)
    return Layout(_tensor(work[4:, :pairs].copy()), *map(torch.from_numpy, (pair_of, *facts)))


@threaded
def _place_slots(part: int, parts: int, args: tuple) -> None:
    """Each thread reads all edges, and writes the rows of its own nodes."""
    ends, sides, limits, starts, neighbours, edges = args
    low, high = limits[part], limits[part + 1]
    for edge in range(ends.shape[1]):
        for side in range(sides):
            if low <= ends[side, edge] < high:
                cursor = np.uint64(ends[side, edge] + 1)
                slot = starts[cursor]
                neighbours[slot], edges[slot] = ends[1 - side, edge], edge
                starts[cursor] += 1


@kernel
def _compress(ends: Array, sides: int, limits: Array, starts: Array, neighbours: Array, edges: Array) -> int:
    """Returns the bandwidth."""
    # Counts go two places ahead, so that the cursors finish as the row starts.
    farthest, parts = 0, len(limits) - 1
    for edge in range(ends.shape[1]):
        farthest = max(farthest, abs(np.int64(ends[0, edge]) - ends[1, edge]))
        for side in range(sides):
            starts[ends[side, edge] + 2] += 1
    _running_total(starts)
    for part in range(parts):
        limits[part], limits[part + 1] = row_span(starts[1:], 0, len(starts) - 2, part, parts)
    _place_slots(parts, (ends, sides, limits, starts, neighbours, edges))
    return farthest


def compress(ends: Tensor, num_nodes: int, both_ways: bool) -> CSR:
    sides = 1 + both_ways
    starts, slots = np.zeros(num_nodes + 2, np.uint32), _int32(2, sides * ends.shape[1])
    limits = np.empty(threads_for(ends.shape[1] // 4) + 1, np.int64)
    bandwidth = _compress(indices(ends), sides, limits, starts, slots[0], slots[1])
    return CSR(_tensor(starts[:-1]), _tensor(slots[0]), _tensor(slots[1]), bandwidth)


@kernel
def _label_components(ends: Array, weight: Array, parent: Array, labels: Array) -> int:
    for edge in range(len(weight)):
        if weight[edge] > 0:
            a, b = find_root(parent, ends[0, edge]), find_root(parent, ends[1, edge])
            parent[max(a, b)] = min(a, b)
    count = 0
    for node in range(len(labels)):
        labels[node] = count if parent[node] == node else labels[parent[node]]
        count += parent[node] == node
    return count


def label_components(ends: Tensor, weight: Tensor, num_nodes: int) -> tuple[Tensor, int]:
    labels = np.empty(num_nodes, np.int64)
    count = _label_components(indices(ends), array(weight.double()), np.arange(num_nodes, dtype=np.uint32), labels)
    return torch.from_numpy(labels), count


@kernel
def _breadth_first(starts: Array, neighbours: Array, order: Array, depth: Array) -> None:
    head = tail = 0
    for seed in range(len(order)):
        if depth[seed] >= 0:
            continue
        depth[seed], order[tail] = 0, seed
        tail += 1
        while head < tail:
            node = order[head]
            head += 1
            for slot in range(starts[node], starts[node + 1]):
                other = neighbours[slot]
                if depth[other] < 0:
                    depth[other], order[tail] = depth[node] + 1, other
                    tail += 1


@helper
def _length(starts: Array, node: int) -> int:
    return int(np.int64(starts[node + 1] - starts[node]))


@kernel
def _group_by_degree(starts: Array, order: Array, out: Array, cursor: Array) -> None:
    """Sort each window by row length, so that the processor predicts where the rows of a product end."""
    longest = len(cursor) - 2
    for low in range(0, len(order), _WINDOW):
        for i in range(len(cursor)):
            cursor[i] = 0
        for node in order[low : low + _WINDOW]:
            cursor[min(_length(starts, node), longest) + 1] += 1
        _running_total(cursor)
        for node in order[low : low + _WINDOW]:
            length = min(_length(starts, node), longest)
            out[low + cursor[length]] = node
            cursor[length] += 1


def breadth_first(csr: CSR) -> tuple[Tensor, Tensor]:
    (visits, order), depth = (
        np.empty((2, csr.num_nodes), np.int64),
        np.full(csr.num_nodes, -1, np.int32),
    )
    _breadth_first(*csr.arrays[:2], visits, depth)
    _group_by_degree(csr.arrays[0], visits, order, _int32(34))
    return torch.from_numpy(order), torch.from_numpy(depth)


@threaded
def _renumber_rows(part: int, parts: int, args: tuple) -> None:
    (starts, neighbours, edges), order, position, (new_starts, new_neighbours, new_edges), reach = args
    farthest = 0
    for row in range(*row_span(new_starts, 0, len(order), part, parts)):
        cursor = np.uint64(new_starts[row])
        for slot in range(starts[order[row]], starts[order[row] + 1]):
            new_neighbours[cursor], new_edges[cursor] = position[neighbours[slot]], edges[slot]
            farthest, cursor = max(farthest, abs(new_neighbours[cursor] - row)), cursor + np.uint64(1)
    reach[part] = farthest


@kernel
def _renumber(old: tuple, order: Array, position: Array, new: tuple, reach: Array) -> None:
    new[0][0] = 0
    for row in range(len(order)):
        new[0][row + 1] = new[0][row] + _length(old[0], order[row])
    _renumber_rows(len(reach), (old, order, position, new, reach))


def renumber(csr: CSR, order: Tensor, position: Tensor) -> CSR:
    new, reach = tuple(map(np.empty_like, csr.arrays)), np.zeros(threads_for(len(csr.arrays[1])), np.int64)
    _renumber(csr.arrays, array(order), indices(position.int()), new, reach)
    return CSR(_tensor(new[0]), _tensor(new[1]), _tensor(new[2]), int(reach.max()))


@threaded
def _fill_rows(part: int, parts: int, args: tuple) -> None:
    starts, edges, weight, row_scale, out = args
    for row in range(*row_span(starts, 0, len(row_scale), part, parts)):
        for slot in range(starts[row], starts[row + 1]):
            out[slot] = weight[edges[slot]] * row_scale[row]


@kernel
def _fill_slots(threads: int, args: tuple) -> None:
    _fill_rows(threads, args)


def fill_slots(csr: CSR, weight: Tensor, row_scale: Tensor, dtype: torch.dtype) -> Tensor:
    out = empty(weight.new_empty(0, dtype=dtype), *csr.edges.shape)
    _fill_slots(threads_for(out.shape[0]), (*csr.arrays[::2], array(weight), array(row_scale), array(out)))
    return out


@kernel
def _contract(ends: Array, weight: Array, labels: Array, new_ends: Array, new_weight: Array) -> int:
    kept = 0
    for edge in range(len(weight)):
        a, b = labels[ends[0, edge]], labels[ends[1, edge]]
        new_ends[0, kept], new_ends[1, kept], new_weight[kept] = a, b, weight[edge]
        kept += (a != b) & (weight[edge] > 0)
    return kept


def contract(ends: Tensor, weight: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The labels at the ends of the present edges that join two labels, and those edges' weights."""
    new_ends, new_weight = np.empty(ends.shape, np.int64), np.empty(len(weight))
    kept = _contract(indices(ends), array(weight), array(labels), new_ends, new_weight)
    return torch.from_numpy(new_ends[:, :kept]), torch.from_numpy(new_weight[:kept])
