"""Cuts from maximum flows, which are solved on the host."""

from typing import Any, Literal

import torch
from torch import Tensor

from ..._autograd.constant import constant
from ..._autograd.weights import merged_weight
from ..._graph import Graph, GraphLike, Topology, checks, read_graph
from ..._graph.convert import graph_for_signal
from ..._kernels import cpu
from ..host import public
from ..normalize import require_undirected
from ..parts import detached, member_by_member, node_set
from .values import cut_value, cut_values, node_sizes


def _best_set(topology: Topology, weight: Tensor, gain: Tensor) -> Tensor:
    """The largest S that minimizes `cut(S) − Σ_S gain`. An infinite gain or loss forces a node's side."""
    # Beyond its degree a gain decides the node's side anyway.
    limit = 2 * topology.degrees(weight) + 1e-300
    return cpu.minimum_cut(topology.csr, weight.cpu(), gain.clamp(-limit, limit).cpu()).to(gain.device)


@public
def min_cut(g: GraphLike, source: Any, sink: Any) -> tuple[Tensor, Tensor]:
    """`(mask, value)`: the smallest of the sets with the least cut that hold `source` and not `sink`.

    Each is a node, several nodes or a boolean mask. The value is the maximum flow, differentiable in the weights.

    >>> ts.min_cut(ts.graphs.dumbbell(3), 0, 5)
    (tensor([ True,  True,  True, False, False, False]), tensor(1.))
    """
    g = require_undirected(read_graph(g))
    sources, sinks = node_set(g, "source", source)[0], node_set(g, "sink", sink)[0]
    if (shared := sources[torch.isin(sources, sinks)]).numel():
        raise ValueError(f"source and sink share node {int(shared[0])}")
    gain = (
        torch.zeros(g.num_nodes, dtype=torch.float64, device=g.device)
        .index_fill(0, sources, -torch.inf)
        .index_fill(0, sinks, torch.inf)
    )
    mask = g._per_node(~constant(lambda *plain: _best_set(g._topology, *plain), merged_weight(g)[0], gain))
    return mask, cut_value(g, mask, "cut")


def _improved(g: Graph, start: Tensor, may_grow: bool, objective: Any) -> Tensor:
    """Dinkelbach's iteration on the cut over the size inside `start`, less a penalty on the size outside."""
    weight, sizes = merged_weight(g)[0], node_sizes(g, objective)
    inside, outside = sizes[start].sum(), sizes[~start].sum()
    if inside > outside:
        return ~_improved(g, ~start, may_grow, objective)
    if not inside:
        return start
    worth, best = sizes.where(start, -sizes * inside / outside), start

    def quotient(mask: Tensor) -> float:
        return (
            float(cut_values(g, mask[:, None], "cut") / worth[mask].sum())
            if worth[mask].sum() > 1e-12 * inside
            else torch.inf
        )

    while (value := quotient(best)) > 0:
        # Just below the current quotient, the current set no longer ties with the empty one.
        gain = (1 - 1e-10) * value * worth
        found = _best_set(g._topology, weight, gain.where(start | may_grow, -torch.inf).where(sizes > 0, -torch.inf))
        if not quotient(found) < value:
            break
        best = found
    return best


@public
def improve_cut(
    g: GraphLike,
    mask: Any,
    method: Literal["mqi", "flow_improve"] = "mqi",
    *,
    objective: Literal["conductance", "expansion"] = "conductance",
) -> tuple[Tensor, Tensor]:
    """`(mask, value)`: a cut that is no worse than the given one. The value is differentiable in the weights.

    `"mqi"` finds the best subset of the smaller side. `"flow_improve"` (Andersen and Lang) may also add nodes, and is
    no worse than that subset. If the mask is the larger side, so is the result.

    >>> ts.improve_cut(ts.graphs.lollipop(5, 3), torch.tensor([1, 0, 0, 0, 0, 1, 1, 1]).bool())[0].int()
    tensor([0, 0, 0, 0, 0, 1, 1, 1], dtype=torch.int32)
    """
    checks.one_of("method", method, ("mqi", "flow_improve"))
    checks.one_of("objective", objective, ("conductance", "expansion"))
    g = require_undirected(graph_for_signal(g, mask))
    start = g._mask("mask", mask)
    if g.batch is None and (start.all() or not start.any()):
        raise ValueError("mask must hold some nodes, and leave some out")
    found = member_by_member(
        detached(g), lambda member, own: _improved(member, start[own], method != "mqi", objective), torch.bool
    )
    return g._per_node(found.clone()), cut_value(g, g._per_node(found), objective)
