"""Stray components: padding, unused node numbers and the dust of real networks, which say nothing about the rest."""

from functools import partial

import torch
from torch import Tensor

from .._autograd.constant import constant
from .._autograd.weights import structure_of
from .._compat import value_range
from .._graph import Graph, Segments, Structure
from .normalize import without_edges


def stray_nodes(g: Graph, k: int) -> Tensor | None:
    """The mask of the strays, for k classes or columns; None if there are none.

    Going up from a graph's smallest component, and with N nodes in its largest, a component is stray while it is

    - a single node, or has at most ∛N nodes; or
    - under √N nodes, and no more than the smaller strays with edges have together; or
    - under N / 10 nodes, and more than k components are left.
    """
    topology, weight, _ = structure_of(g)
    strays = constant(partial(_strays, topology, k), weight) if g.num_nodes else None
    return strays if strays is not None and value_range(strays)[1] else None


def _strays(topology: Structure, k: int, weight: Tensor) -> Tensor:
    members, (labels, count) = topology.members, topology.components(weight)
    if count == members.nonempty and members.sizes.min() > 1:
        return torch.zeros_like(labels, dtype=torch.bool)
    sizes, owners = labels.bincount(), labels.new_zeros(count).scatter_(0, labels, members.of_node)
    order = (owners * (topology.num_nodes + 1) + sizes).argsort()
    size, within = sizes[order].double(), Segments(owners[order], members.count)
    largest, linked = within.spread(within.max(size[:, None]))[:, 0], size * (size > 1)
    left = within.spread(within.sizes) - within.rank
    is_stray = (size**3 <= largest) | (size**2 < largest) & (size <= within.running_sum(linked) - linked)
    is_stray |= (10 * size < largest) & (left > k)
    # Components of one size are treated alike.
    limit = within.max((size * (within.running_sum(~is_stray * 1.0) == 0))[:, None])[:, 0]
    return sizes[labels] <= limit[members.of_node]


def isolate_strays(g: Graph, k: int) -> tuple[Graph, Tensor | None]:
    """The graph without the edges of its strays, and `stray_nodes`. Joining a stray is a jump: it has no derivative."""
    if (strays := stray_nodes(g, k)) is None:
        return g, None
    return without_edges(g, lambda tails, heads: strays[tails] | strays[heads]), strays
