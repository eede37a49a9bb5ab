"""From listed weights to those of distinct pairs, and on to degrees. Both are linear maps, in float64."""

from functools import partial

import torch
from torch import Tensor

from .._graph import DenseGraph, DenseTopology, Graph, Structure
from .linear import linear


def merged_weight(g: Graph) -> tuple[Tensor, Tensor | None]:
    """The weight of each distinct pair, and of each node's self loop if any is listed."""
    topology, pairs = g._topology, g._topology.num_pairs
    if g._weight is None and not topology.has_loops:
        return torch.ones(pairs, dtype=torch.float64, device=g.device), None
    share_out = partial(topology.kernels.share_out, topology.pair_of)
    merged = linear(lambda _, listed: topology.merged(listed), share_out, topology.share, g._checked_listing())
    return (merged[:pairs], merged[pairs:]) if topology.has_loops else (merged, None)


def structure_of(g: Graph) -> tuple[Structure, Tensor, Tensor | None]:
    """The quickest structure for products with the graph, its weights, and the self loops."""
    if isinstance(g, DenseGraph):
        return g._structure, g._matrices[0], g._structure.unpad(g._matrices[1]).double()
    return g._topology, *merged_weight(g)


def degrees(topology: Structure, weight: Tensor) -> Tensor:
    """`topology.degrees`, with derivatives."""
    if isinstance(topology, DenseTopology):
        return topology.degrees(weight)
    return linear(lambda _, w: topology.degrees(w), topology.kernels.sum_over_ends, topology.owners, weight)
