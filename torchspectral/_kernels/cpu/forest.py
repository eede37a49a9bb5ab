"""Breadth-first trees: a spanning forest, the energy of a current routed through it, and small aggregates."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..csr import CSR
from .jit import Array, array, kernel
from .lanes import Tile, fma, load, store, tile_for, times, zeros
from .products import padded


class Forest(NamedTuple):
    """Trees lie one after another in `order`, in order of their first node, each parent before its children."""

    order: Array
    bounds: Array
    """Tree t has the places `bounds[t]:bounds[t + 1]`."""
    parent: Array
    """For each place, that of its parent."""
    resistance: Array
    """For each place, that of the edge to its parent; 0 at a root."""
    depth: int
    """The most hops from a root to a node."""


@kernel
def _grow(csr: tuple, weight: Array, floor: float, place: Array, forest: tuple) -> tuple[int, int]:
    (starts, neighbours, edges), (order, bounds, parent, resistance) = csr, forest
    tail = trees = deepest = 0
    for seed in range(len(order)):
        if place[seed] >= 0:
            continue
        place[seed], order[tail], parent[tail], resistance[tail], bounds[trees] = tail, seed, tail, 0.0, tail
        head, tail, trees = tail, tail + 1, trees + 1
        depth, level_end = 0, tail
        while head < tail < len(order):
            if head == level_end:
                depth, level_end = depth + 1, tail
            for slot in range(np.uint64(starts[order[head]]), np.uint64(starts[order[head] + 1])):
                other = neighbours[slot]
                if place[other] < 0 and weight[edges[slot]] > floor:
                    place[other], order[tail] = tail, other
                    parent[tail], resistance[tail] = head, 1 / weight[edges[slot]]
                    tail += 1
            head += 1
        deepest = max(deepest, depth + (tail > level_end))
    bounds[trees] = tail
    return trees, deepest


def spanning_forest(csr: CSR, weight: Tensor, floor: float) -> Forest:
    """Search breadth first along weights above `floor`."""
    n = csr.num_nodes
    order, bounds, parent, resistance = (
        np.empty(n, np.int64),
        np.empty(n + 1, np.int64),
        np.empty(n, np.uint32),
        np.empty(n),
    )
    trees, depth = _grow(
        csr.arrays, array(weight), floor, np.full(n, -1, np.int32), (order, bounds, parent, resistance)
    )
    return Forest(order, bounds[: trees + 1], parent, resistance, depth)


@kernel
def _route(rows: Array, parent: Array, resistance: Array, currents: Array, energy: Array, tile: Tile) -> None:
    for column in range(0, currents.shape[1], len(tile)):
        spent = zeros(currents, tile)
        for place in range(len(rows) - 1, -1, -1):
            through, above = load(currents, rows[place], column, tile), rows[parent[place]]
            spent = fma(times(resistance[place], through), through, spent)
            store(currents, above, column, fma(1.0, through, load(currents, above, column, tile)))
        store(energy, 0, column, spent)


def routing_energy(forest: Forest, currents: Tensor) -> Array:
    """For each column r, which sums to 0 on each tree, a bound on `rᵀ L⁺ r`. `currents` may be overwritten."""
    block = padded(currents)
    energy = np.empty_like(block[:1])
    _route(forest.order, forest.parent, forest.resistance, block, energy, tile_for(block.shape[1]))
    return energy[0, : currents.shape[1]].astype(float)


@kernel
def _aggregate(csr: tuple, weight: Array, floor: float, seeds: Array, size: int, queue: Array, labels: Array) -> int:
    (starts, neighbours, edges), count = csr, 0
    for seed in seeds:
        if labels[seed] >= 0:
            continue
        labels[seed], queue[0], head, tail, beside = count, seed, 0, 1, -1
        while head < tail < size:
            for slot in range(np.uint64(starts[queue[head]]), np.uint64(starts[queue[head] + 1])):
                other = neighbours[slot]
                if labels[other] < 0 and weight[edges[slot]] > floor:
                    labels[other], queue[tail] = count, other
                    tail += 1
            head += 1
        for k in range(tail if 3 * tail < size else 0):
            for slot in range(np.uint64(starts[queue[k]]), np.uint64(starts[queue[k] + 1])):
                if labels[neighbours[slot]] != count and weight[edges[slot]] > floor:
                    beside = labels[neighbours[slot]]
                    break
            if beside >= 0:
                break
        for k in range(tail if beside >= 0 else 0):
            labels[queue[k]] = beside
        count += beside < 0
    return count


def aggregates(csr: CSR, weight: Tensor, floor: float, seeds: Array, size: int) -> tuple[Tensor, int]:
    """Label balls of about `size` nodes along weights above `floor`, and count them. Scraps join a neighbour."""
    labels = np.full(csr.num_nodes, -1, np.int32)
    count = _aggregate(csr.arrays, array(weight), floor, seeds, size, np.empty(len(labels), np.uint32), labels)
    return torch.from_numpy(labels), count
