"""The value of a cut, and the best level set of a score."""

import math
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from ..._autograd.apply import apply_laplacian
from ..._autograd.constant import constant
from ..._autograd.signs import downhill_currents
from ..._autograd.weights import degrees, merged_weight, structure_of
from ..._graph import DenseTopology, Graph, GraphLike, Segments, Structure, Topology, checks
from ..._graph.convert import graph_for_signal
from ..channels import Channels
from ..host import public
from ..normalize import require_undirected, with_loops

Objective = Literal["cut", "expansion", "conductance", "ratio", "normalized"]
OBJECTIVES = get_args(Objective)


def _sizes(topology: Structure, objective: Objective, weight: Tensor, loops: Tensor | None) -> Tensor:
    checks.one_of("objective", objective, OBJECTIVES)
    if objective in ("conductance", "normalized"):
        return with_loops(topology, weight, loops)
    return torch.ones(topology.num_nodes, dtype=torch.float64, device=weight.device)


def node_sizes(g: Graph, objective: Objective) -> Tensor:
    """What each node adds to the size of its side."""
    return _sizes(g._topology, objective, *merged_weight(g))


def _quotient(objective: Objective, cut: Tensor, inside: Tensor, outside: Tensor) -> Tensor:
    if objective == "cut":
        return cut
    valid = (inside > 0) & (outside > 0)
    inside, outside = inside.where(valid, 1), outside.where(valid, 1)
    value = cut / inside.minimum(outside) if objective in ("expansion", "conductance") else cut / inside + cut / outside
    return value.where(valid, math.inf)


def cut_values(g: Graph, masks: Tensor, objective: Objective) -> Tensor:
    """`(members, columns)` in float64, for boolean `masks` of shape `(n, columns)`."""
    (topology, weight, loops), inside = structure_of(g), masks.double()
    members, sizes = topology.members, _sizes(topology, objective, weight, loops)[:, None]
    if isinstance(topology, DenseTopology):
        leaving = topology.unpad(weight @ topology.pad(1 - inside).to(weight.dtype))
    else:
        leaving = downhill_currents(topology, inside, weight)
    cut = members.sum(inside * leaving)
    return _quotient(objective, cut, members.sum(sizes * inside), members.sum(sizes * (1 - inside)))


def level_values(
    topology: Topology, objective: Objective, weight: Tensor, sizes: Tensor, score: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """In order of member and score: the value of cutting just above each node, its score, and its member."""
    members, leaving = topology.members, topology.kernels.spread_slopes(topology.ends, score[:, None], weight)[:, 0]
    order = members.sorted_within(score[:, None])[:, 0]
    owner, levels, sizes, leaving = (part.index_select(0, order) for part in (members.of_node, score, sizes, leaving))
    below, above = members.running_sum(sizes), members.running_sum(sizes, backwards=True).roll(-1)
    # Summed from the smaller side, whose cut would otherwise drown in the rounding of the larger.
    cut = torch.where(below < above, -members.running_sum(leaving), members.running_sum(leaving, True).roll(-1))
    is_level = (levels < levels.roll(-1)) & (owner == owner.roll(-1))
    values = _quotient(objective, cut.clamp_min_(0), below, above).clamp_max_(1e308).where(is_level, math.inf)
    return values, levels, owner


def best_level_set(topology: Topology, objective: Objective, weight: Tensor, sizes: Tensor, score: Tensor) -> Tensor:
    """For each member, the best mask `score > t` with a node on either side; none is set if the score is constant."""
    members, (values, levels, owner) = topology.members, level_values(topology, objective, weight, sizes, score)
    places = members if members.count == 1 else Segments(owner, members.count)
    thresholds = levels.where(values.isfinite() & (values == places.spread(places.min(values))), math.inf)
    return score > members.spread(places.min(thresholds))


@public
def cut_value(g: GraphLike, mask: Any, objective: Objective = "conductance") -> Tensor:
    """The weight of the edges that leave the boolean `mask`, or its quotient. Differentiable in the weights.

    `"expansion"` divides by the smaller side's number of nodes, and `"conductance"` by the smaller volume. `"ratio"`
    and `"normalized"` add the quotients of both sides. A quotient is `inf` if a side has no nodes or no volume.

    >>> ts.cut_value(ts.graphs.path(4), torch.tensor([True, True, False, False]), "expansion")
    tensor(0.5000)
    """
    g = require_undirected(graph_for_signal(g, mask))
    return g._per_graph(cut_values(g, g._mask("mask", mask)[:, None], objective)[:, 0]).to(g.dtype)


@public
def sweep_cut(g: GraphLike, score: Any, objective: Objective = "conductance") -> tuple[Tensor, Tensor]:
    """`(mask, value)`: the level set `score > t` with the least `cut_value`. A constant score gives an empty mask.

    >>> ts.sweep_cut(ts.graphs.dumbbell(3), torch.arange(6.0))
    (tensor([False, False, False,  True,  True,  True]), tensor(0.1429))
    """
    g = require_undirected(graph_for_signal(g, score))
    checks.in_range("score", score := g._column("score", score))
    weight, loops = merged_weight(g)
    inputs = weight, _sizes(g._topology, objective, weight, loops), score.double()
    mask = g._per_node(constant(lambda *plain: best_level_set(g._topology, objective, *plain), *inputs))
    return mask, cut_value(g, mask, objective)


def _soft_cut(g: GraphLike, memberships: Any, objective: Objective) -> Tensor:
    signal = Channels(g := require_undirected(graph_for_signal(g, memberships)), "memberships", memberships)
    checks.in_range("memberships", p := signal.rows.double(), 0, 1 + 1e-3)
    topology, weight, loops = structure_of(g)
    degree = degrees(topology, weight)
    leaving = p * torch.addcmul(apply_laplacian(topology, weight, p), degree[:, None], 1 - p)
    volumes = p if objective == "ratio" else (degree if loops is None else degree + loops)[:, None] * p
    cuts, sizes = topology.members.sum(leaving), topology.members.sum(volumes)
    return g._per_graph((cuts / sizes.where(sizes > 0, 1)).sum(1)).to(signal.dtype)


@public
def normalized_cut_loss(g: GraphLike, memberships: Any) -> Tensor:
    """The sum over the classes of the expected cut over the expected volume, for `(n, k)` probabilities of each class.

    For hard classes it is the normalized cut. Differentiable in the memberships and the weights.

    >>> ts.normalized_cut_loss(ts.graphs.dumbbell(3), torch.eye(2).repeat_interleave(3, 0))
    tensor(0.2857)
    """
    return _soft_cut(g, memberships, "normalized")


@public
def ratio_cut_loss(g: GraphLike, memberships: Any) -> Tensor:
    """As `normalized_cut_loss`, over the expected number of nodes.

    >>> ts.ratio_cut_loss(ts.graphs.dumbbell(3), torch.eye(2).repeat_interleave(3, 0))
    tensor(0.6667)
    """
    return _soft_cut(g, memberships, "ratio")
