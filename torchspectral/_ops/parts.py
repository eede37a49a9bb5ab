"""Parts of a graph, for methods that take one graph at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._graph import Graph


def require_lone(g: Graph) -> Graph:
    if g.batch is not None:
        raise ValueError("this function takes one graph at a time, but g is a batch")
    return g


def induced(g: Graph, mask: Tensor) -> Graph:
    """The lone graph on the nodes of `mask`, in their order."""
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
