"""Parts of a graph: sets of nodes, subgraphs, and the members of a batch one at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._autograd.weights import merged_weight
from .._compat import untracked
from .._graph import Graph, Segments, checks
from .._graph.segments import SMALL_NODES


def require_lone(g: Graph) -> Graph:
    if g.batch is not None:
        raise ValueError("this function takes one graph at a time, but g is a batch")
    return g


def node_set(g: Graph, name: str, value: Any) -> tuple[Tensor, Tensor]:
    """Node numbers, a boolean mask or non-negative amounts per node, as distinct nodes and shares that sum to 1."""
    value = checks.tensor(name, sorted(value) if isinstance(value, set | frozenset) else value, g.device)
    is_per_node = value.is_floating_point() and value.shape[: len(g._node_shape)] == g._node_shape
    if value.numel() and (value.dtype == torch.bool or is_per_node):
        checks.in_range(name, column := g._column(name, value).double(), 0)
        nodes = column.nonzero()[:, 0]
        amounts = column[nodes]
    else:
        value = checks.index_tensor(f"{name}, unless it has an entry for each node,", value)
        nodes = g._own_nodes(name, value)
        nodes = nodes.flatten() if value.numel() == 1 else nodes.unique()
        amounts = torch.ones(len(nodes), dtype=torch.float64, device=g.device)
    if not len(nodes):
        raise ValueError(f"{name} must name at least one node")
    return nodes, amounts / amounts.sum()


def induced(g: Graph, mask: Tensor) -> Graph:
    """The graph on the nodes of `mask`, in their order. Members without any are gone."""
    if mask.all():
        return g
    edges, batch = g.edge_index.long(), None if g.batch is None else _compact(g.batch[mask])
    kept = mask[edges[0]] & mask[edges[1]]
    edges, weight = (mask.cumsum(0) - 1)[edges[:, kept]], g.weight.reshape(-1)[kept]
    return Graph(edges, weight, int(mask.sum()), batch=batch, directed=g.directed)


def _compact(batch: Tensor) -> Tensor | None:
    names, numbers = batch.unique(return_inverse=True)
    return numbers if len(names) > 1 else None


def on_members(g: Graph, chosen: Tensor, find: Callable[[Graph], Tensor], otherwise: Tensor) -> Tensor:
    """For the nodes of the `chosen` members, the results of `find` on those members."""
    if not (mask := chosen[g._members.of_node]).any():
        return otherwise
    return otherwise.masked_scatter(mask, find(induced(g, mask)))


def simplified(g: Graph) -> Graph:
    """The distinct pairs, and then a self loop at each node if any is listed, with float64 weights."""
    (weight, loops), topology = merged_weight(g), g._topology
    with untracked():
        nodes = torch.arange(0 if loops is None else g.num_nodes, device=g.device)
        edges = torch.cat([topology.ends, nodes.expand(2, -1)], 1)
        topology = topology.relisted(torch.arange(edges.shape[1], device=g.device))
    return Graph._on(topology, edges, weight if loops is None else torch.cat([weight, loops]))


def detached(g: Graph) -> Graph:
    """`simplified`, with weights that take no part in autograd."""
    return simplified(g if g._weight is None else g.with_weight(g._weight.detach()))


def member_by_member(
    g: Graph, find: Callable[[Graph, Tensor | slice], Tensor], dtype: torch.dtype, kinds: Tensor | None = None
) -> Tensor:
    """Gather the per-node results of `find(member, its nodes)`. With `kinds`, small members of a kind go as a batch."""
    if not g.num_nodes:
        return torch.zeros(0, dtype=dtype, device=g.device)
    if g.batch is None:
        return find(Graph._on(g._topology, g.edge_index, g._weight), slice(None))
    members, edges, weight = g._members, g.edge_index.long(), g.weight.reshape(-1)
    keys = -1 - torch.arange(members.count, device=g.device)
    names, numbers = (keys if kinds is None else kinds.where(members.sizes <= SMALL_NODES, keys)).unique(False, True)
    groups = Segments(numbers[members.of_node], len(names))
    order = members.order[groups.of_node[members.order].argsort(stable=True)]  # Within a group, member by member.
    places = order.argsort()
    entries = Segments(groups.of_node[edges[0]], groups.count)
    edges, weights = (
        (places - groups.starts[groups.of_node])[edges[:, entries.order]],
        weight[entries.order].split(entries.sizes.tolist()),
    )
    parts = zip(edges.split(entries.sizes.tolist(), 1), weights, order.split(groups.sizes.tolist()), strict=True)
    found = [
        find(Graph(index, own, len(nodes), batch=_compact(members.of_node[nodes])), nodes)
        for index, own, nodes in parts
        if len(nodes)
    ]
    return torch.cat(found)[places].to(dtype)
