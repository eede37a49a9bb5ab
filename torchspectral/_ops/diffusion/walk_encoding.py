"""Return probabilities of random walks."""

from functools import partial, reduce

import torch
from torch import Tensor

from ..._autograd.apply import apply_laplacian
from ..._compat import is_func_active, is_tracked, untracked, value_range
from ..._graph import GraphLike, Topology, checks, read_graph
from ..._kernels import cpu
from ..blocks import in_blocks
from ..compiled import shapes
from ..compiled.operators import compilable
from ..host import public
from ..normalize import normalize

MAX_WALK_NODES = 50_000
_FEW_NODES = 128


@compilable(shapes.per_node("steps"))
@public
def random_walk_encoding(g: GraphLike, steps: int) -> Tensor:
    """The diagonals of `(D⁻¹ A)^s`: the chance that a walk from each node is back there after s = 1, 2, … steps.

    A walk stays on a node that no edge leaves. The work at a node grows with the number of nodes within `steps` of it.
    Over 50,000 nodes, the product of the two counts is limited to 50,000².

    Args:
        g: a graph, which may be directed, in any form that `as_graph` takes.
        steps: the length of the longest walk, at least 1.

    Returns:
        The chances, `(n, steps)`. They are differentiable in the weights.

    >>> ts.random_walk_encoding(ts.graphs.path(3), 2)
    tensor([[0.0000, 0.5000],
            [0.0000, 1.0000],
            [0.0000, 0.5000]])
    """
    return return_chances(g, steps, True)


@public
def return_chances(g: GraphLike, steps: int, stays: bool) -> Tensor:
    """Unless the walk `stays`, a node that no edge leaves gets zeros."""
    g, steps = read_graph(g), checks.integer("steps", steps)
    checks.affordable("steps", steps, g.num_nodes)
    column = _columns(g._topology, steps)
    parts = normalize(g._listed(), "rw")
    weight, _, mass = parts.pencil()
    pace = (1 / mass).to(parts.working_dtype(g.dtype))[:, None]
    count = int(value_range(column)[1]) + 1 if g.num_nodes else 0
    blocks = in_blocks(partial(_returns, g._topology, column, pace, steps), count, g.num_nodes, weight)
    total = reduce(torch.add, blocks)
    return g._per_node((total if stays else total * (parts.degree > 0)[:, None]).to(g.dtype))


@untracked()
def _columns(topology: Topology, steps: int) -> Tensor:
    """The column in which each node's walk runs. Walks share one if neither can reach the other's start."""
    size, colours = topology.members.largest, None
    most = min(size // 2, MAX_WALK_NODES**2 // max(size, 1))
    if size > _FEW_NODES:
        both_ways = partial(topology.kernels.compress, topology.ends, topology.num_nodes, True)
        csr = both_ways() if topology.directed else topology.csr
        colours = cpu.distant_colours(csr, steps, most)
    if colours is None and size > MAX_WALK_NODES:
        raise ValueError(
            f"in a graph of {size} nodes, walks of {steps} steps are limited to reaching {most}; "
            "lower steps, or use spectral_embedding, or lazy_walk from chosen nodes"
        )
    return topology.members.rank if colours is None else colours.to(topology.ends.device)


def _returns(
    topology: Topology, column: Tensor, pace: Tensor, steps: int, first: int, count: int, weight: Tensor
) -> Tensor:
    """Of the nodes whose column is one of `count` from `first`; 0 for the others."""
    members = topology.members
    if not first:
        return _walk(topology, pace, steps, column[:, None], count, weight)
    with untracked():
        kept = members.spread(members.max(column[:, None])[:, 0] >= first)
        if is_part := not kept.all():  # Most graphs of a batch are too small to have any such node.
            (topology, pairs), nodes = topology.induced(kept), kept.nonzero()[:, 0]
    if is_part:
        part = _walk(topology, pace[nodes], steps, column[nodes, None] - first, count, weight[pairs])
        return part.new_zeros(len(pace), steps).index_add(0, nodes, part)
    return _walk(topology, pace, steps, column[:, None] - first, count, weight)


def _walk(topology: Topology, pace: Tensor, steps: int, column: Tensor, count: int, weight: Tensor) -> Tensor:
    started, column = (column >= 0) & (column < count), column.clamp(0, max(count - 1, 0))
    state = torch.zeros(len(column), topology.kernels.padded_width(count), dtype=pace.dtype, device=pace.device)
    state = state.scatter(1, column, started.to(pace.dtype))
    if topology.kernels is cpu and not (is_func_active() or is_tracked(weight) or is_tracked(pace)):
        values = cpu.fill_slots(topology.csr, weight, pace[:, 0].double(), state.dtype)
        return cpu.walk(topology.csr, values, state, column[:, 0], steps).mul_(started).clamp_min_(0)
    returns = []
    for _ in range(steps):
        state = torch.addcmul(state, pace, apply_laplacian(topology, weight, state), value=-1)
        returns.append(state.gather(1, column))
    chances = torch.cat(returns, 1) * started
    return chances - chances.detach().clamp_max(0)  # Rounding must not make a chance negative.
