"""The value of a cut, and the best level set of a score."""

import math
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from .._autograd.apply import apply_laplacian
from .._autograd.constant import constant
from .._graph import Graph, GraphLike, Topology, checks
from .._graph.convert import graph_for_signal
from .._graph.tracing import eager
from .._solvers.operator import degrees
from .channels import Channels
from .normalize import degree_of, require_undirected

Objective = Literal["cut", "expansion", "conductance", "ratio", "normalized"]
OBJECTIVES = get_args(Objective)


def node_sizes(g: Graph, objective: Objective) -> Tensor:
    """What each node adds to the size of its side."""
    checks.one_of("objective", objective, OBJECTIVES)
    if objective in ("conductance", "normalized"):
        return degree_of(g)
    return torch.ones(g.num_nodes, dtype=torch.float64, device=g.device)


def _quotient(objective: Objective, cut: Tensor, inside: Tensor, outside: Tensor) -> Tensor:
    if objective == "cut":
        return cut
    valid = (inside > 0) & (outside > 0)
    inside, outside = inside.where(valid, 1), outside.where(valid, 1)
    value = cut / inside.minimum(outside) if objective in ("expansion", "conductance") else cut / inside + cut / outside
    return value.where(valid, math.inf)


def cut_values(g: Graph, masks: Tensor, objective: Objective) -> Tensor:
    """`(members, columns)` in float64, for boolean `masks` of shape `(n, columns)`."""
    members, (tails, heads), sizes = g._topology.members, g._topology.long_ends, node_sizes(g, objective)[:, None]
    crossing = g._merged_weight()[0][:, None] * (masks[tails] ^ masks[heads])
    cut = members.sum(crossing.new_zeros(masks.shape).index_add(0, tails, crossing))
    return _quotient(objective, cut, members.sum(sizes * masks), members.sum(sizes * ~masks))


def level_values(
    topology: Topology, objective: Objective, weight: Tensor, sizes: Tensor, score: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """In order of member and score: the value of cutting just above each node, its score, and its member."""
    members, (tails, heads), n = topology.members, topology.long_ends, topology.num_nodes
    order = members.sorted_within(score[:, None])[:, 0]
    owner, levels = members.of_node[order], score[order]
    place = torch.empty_like(order).scatter_(0, order, torch.arange(n, device=order.device))
    signed = weight * (place[heads] - place[tails]).sign()
    cut = members.running_sum(
        weight.new_zeros(n).scatter_add_(0, place[tails], signed).scatter_add_(0, place[heads], -signed)
    )
    below = members.running_sum(sizes[order])
    above = members.running_sum(sizes[order], backwards=True).roll(-1)
    is_level = (levels < levels.roll(-1)) & (owner == owner.roll(-1))
    values = _quotient(objective, cut.clamp_min(0), below, above).clamp_max(1e308).where(is_level, math.inf)
    return values, levels, owner


def best_level_set(topology: Topology, objective: Objective, weight: Tensor, sizes: Tensor, score: Tensor) -> Tensor:
    """For each member, the best mask `score > t` with a node on either side; none is set if the score is constant."""
    members, (values, levels, owner) = topology.members, level_values(topology, objective, weight, sizes, score)
    best = values.new_full((members.count,), math.inf).scatter_reduce(0, owner, values, "amin")
    thresholds = levels.where(values.isfinite() & (values == best[owner]), math.inf)
    return score > torch.full_like(best, math.inf).scatter_reduce(0, owner, thresholds, "amin")[members.of_node]


@eager
def cut_value(g: GraphLike, mask: Any, objective: Objective = "conductance") -> Tensor:
    """The weight of the edges that leave the boolean `mask`, or its quotient. Differentiable in the weights.

    `"expansion"` divides by the smaller side's number of nodes, and `"conductance"` by the smaller volume. `"ratio"`
    and `"normalized"` add the quotients of both sides. A quotient is `inf` if a side has no nodes or no volume.

    >>> ts.cut_value(ts.graphs.path(4), torch.tensor([True, True, False, False]), "expansion")
    tensor(0.5000)
    """
    g = require_undirected(graph_for_signal(g, mask))
    return g._per_graph(cut_values(g, g._mask("mask", mask)[:, None], objective)[:, 0]).to(g.dtype)


@eager
def sweep_cut(g: GraphLike, score: Any, objective: Objective = "conductance") -> tuple[Tensor, Tensor]:
    """`(mask, value)`: the level set `score > t` with the least `cut_value`. A constant score gives an empty mask.

    >>> ts.sweep_cut(ts.graphs.dumbbell(3), torch.arange(6.0))
    (tensor([False, False, False,  True,  True,  True]), tensor(0.1429))
    """
    g = require_undirected(graph_for_signal(g, score))
    checks.in_range("score", score := g._column("score", score))
    inputs = g._merged_weight()[0], node_sizes(g, objective), score.double()
    mask = g._per_node(constant(lambda *plain: best_level_set(g._topology, objective, *plain), *inputs))
    return mask, cut_value(g, mask, objective)


def _soft_cut(g: GraphLike, memberships: Any, objective: Objective) -> Tensor:
    signal = Channels(g := require_undirected(graph_for_signal(g, memberships)), "memberships", memberships)
    checks.in_range("memberships", p := signal.rows.double(), 0, 1 + 1e-3)
    topology, weight = g._topology, g._merged_weight()[0]
    leaving = p * (apply_laplacian(topology, weight, p) + degrees(topology, weight)[:, None] * (1 - p))
    cuts, sizes = topology.members.sum(leaving), topology.members.sum(node_sizes(g, objective)[:, None] * p)
    return g._per_graph((cuts / sizes.where(sizes > 0, 1)).sum(1)).to(signal.dtype)


@eager
def normalized_cut_loss(g: GraphLike, memberships: Any) -> Tensor:
    """The sum over the classes of the expected cut over the expected volume, for `(n, k)` probabilities of each class.

    For hard classes it is the normalized cut. Differentiable in the memberships and the weights.

    >>> ts.normalized_cut_loss(ts.graphs.dumbbell(3), torch.eye(2).repeat_interleave(3, 0))
    tensor(0.2857)
    """
    return _soft_cut(g, memberships, "normalized")


@eager
def ratio_cut_loss(g: GraphLike, memberships: Any) -> Tensor:
    """As `normalized_cut_loss`, over the expected number of nodes.

    >>> ts.ratio_cut_loss(ts.graphs.dumbbell(3), torch.eye(2).repeat_interleave(3, 0))
    tensor(0.6667)
    """
    return _soft_cut(g, memberships, "ratio")
