"""Return probabilities of random walks."""

from functools import partial

import torch
from torch import Tensor

from .._autograd.apply import apply_laplacian
from .._graph import GraphLike, Topology, as_graph, checks
from .._graph.tracing import eager, untracked
from .blocks import in_blocks
from .normalize import normalize

MAX_WALK_NODES = 50_000


@eager
def random_walk_encoding(g: GraphLike, steps: int) -> Tensor:
    """`(n, steps)`: the chance that a walk from each node is back there after 1, 2, … steps.

    A walk stays on a node that no edge leaves. Takes directed graphs, and is differentiable in the weights.
    The work is quadratic in each graph's size, which is limited to 50,000 nodes.

    >>> ts.random_walk_encoding(ts.graphs.path(3), 2)
    tensor([[0.0000, 0.5000],
            [0.0000, 1.0000],
            [0.0000, 0.5000]])
    """
    g, steps = as_graph(g), checks.integer("steps", steps)
    members = g._topology.members
    if (size := members.largest) > MAX_WALK_NODES:
        raise ValueError(
            f"return probabilities take quadratic work, so a graph of {size} nodes is over the limit of "
            f"{MAX_WALK_NODES}; use spectral_embedding, or lazy_walk from chosen nodes"
        )
    parts = normalize(g, "rw")
    weight, _, mass = parts.pencil()
    pace = (1 / mass).to(parts.working_dtype(g.dtype))[:, None]
    # One column starts a walk in every member at once.
    blocks = in_blocks(partial(_returns, parts.topology, pace, steps), size, g.num_nodes, weight)
    total = sum(blocks, pace.new_zeros(g.num_nodes, steps))
    return g._per_node(total.to(g.dtype))


def _returns(topology: Topology, pace: Tensor, steps: int, first: int, count: int, weight: Tensor) -> Tensor:
    """Of the nodes whose rank in their member is one of `count` from `first`; 0 for the others."""
    members = topology.members
    with untracked():
        kept = members.spread(members.sizes > first)
        if is_part := not kept.all():  # Most graphs of a batch are too small to have any such node.
            pairs, nodes = kept[topology.ends[0]].nonzero()[:, 0], kept.nonzero()[:, 0]
            topology = Topology((kept.cumsum(0) - 1)[topology.ends[:, pairs]], len(nodes), None, topology.directed)
    if is_part:
        part = _walk(topology, pace[nodes], steps, members.rank[nodes, None] - first, count, weight[pairs])
        return part.new_zeros(len(pace), steps).index_add(0, nodes, part)
    return _walk(topology, pace, steps, members.rank[:, None] - first, count, weight)


def _walk(topology: Topology, pace: Tensor, steps: int, column: Tensor, count: int, weight: Tensor) -> Tensor:
    started, column = (column >= 0) & (column < count), column.clamp(0, max(count - 1, 0))
    state = torch.zeros(len(column), topology.kernels.padded_width(count), dtype=pace.dtype, device=pace.device)
    state, returns = state.scatter(1, column, started.to(pace.dtype)), []
    for _ in range(steps):
        state = torch.addcmul(state, pace, apply_laplacian(topology, weight, state), value=-1)
        returns.append(state.gather(1, column))
    chances = torch.cat(returns, 1) * started
    return chances - chances.detach().clamp_max(0)  # Rounding must not make a chance negative.
