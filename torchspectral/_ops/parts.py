"""Parts of a graph: sets of nodes, subgraphs, and the members of a batch one at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, checks


def require_lone(g: Graph) -> Graph:
    if g.batch is not None:
        raise ValueError("this function takes one graph at a time, but g is a batch")
    return g


def node_set(g: Graph, name: str, value: Any) -> tuple[Tensor, Tensor]:
    """Node numbers, a boolean mask or non-negative amounts per node, as distinct nodes and shares that sum to 1."""
    value = checks.tensor(name, sorted(value) if isinstance(value, set | frozenset) else value, g.device)
    if value.numel() and (value.dtype == torch.bool or value.is_floating_point()):
        checks.in_range(name, column := g._column(name, value).double(), 0)
        nodes = column.nonzero()[:, 0]
        amounts = column[nodes]
    else:
        checks.in_range(name, value, 0, g.num_nodes - 1)
        nodes = value.long().flatten() if value.numel() == 1 else value.long().unique()
        amounts = torch.ones(len(nodes), dtype=torch.float64, device=g.device)
    if not len(nodes):
        raise ValueError(f"{name} must name at least one node")
    return nodes, amounts / amounts.sum()


def induced(g: Graph, mask: Tensor) -> Graph:
    """The lone graph on the nodes of `mask`, in their order."""
    if g.batch is None and mask.all():
        return g
    edges = g.edge_index.long()
    kept = mask[edges[0]] & mask[edges[1]]
    return Graph((mask.cumsum(0) - 1)[edges[:, kept]], g.weight.reshape(-1)[kept], int(mask.sum()), directed=g.directed)


def detached(g: Graph) -> Graph:
    """The distinct pairs and self loops, with float64 weights that take no part in autograd."""
    (weight, loops), edges = g._merged_weight(), torch.stack(g._topology.long_ends)
    if loops is not None:
        edges, weight = (
            torch.cat([edges, torch.arange(g.num_nodes, device=g.device).expand(2, -1)], 1),
            torch.cat([weight, loops]),
        )
    return Graph(edges, weight.detach(), g.num_nodes, batch=g.batch)


def member_by_member(g: Graph, find: Callable[[Graph, Tensor | slice], Tensor], dtype: torch.dtype) -> Tensor:
    """Gather the per-node results of `find(member, its nodes)`."""
    found, members = torch.zeros(g.num_nodes, dtype=dtype, device=g.device), g._topology.members
    if g.batch is None and g.num_nodes:
        return find(g, slice(None))
    for member in members.sizes.nonzero()[:, 0]:
        nodes = members.of_node == member
        found[nodes] = find(induced(g, nodes), nodes)
    return found
