"""Cuts from maximum flows, and the Leighton–Rao relaxation. All are solved on the host."""

from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._autograd.constant import constant
from .._graph import Graph, GraphLike, Topology, as_graph, checks
from .._graph.convert import graph_for_signal
from .._graph.tracing import eager
from .._kernels import cpu
from .._solvers.errors import ConvergenceError
from .._solvers.operator import degrees
from .cuts import best_level_set, cut_value, cut_values, node_sizes
from .local import node_set
from .normalize import require_undirected
from .parts import detached, member_by_member, require_lone
from .randomness import seeded, uniform

MAX_LP_SIZE = 40_000
_SUBSETS_PER_SCALE = 20


def _best_set(topology: Topology, weight: Tensor, gain: Tensor) -> Tensor:
    """The largest S that minimizes `cut(S) − Σ_S gain`. An infinite gain or loss forces a node's side."""
    # Beyond its degree a gain decides the node's side anyway.
    limit = 2 * degrees(topology, weight) + 1e-300
    return cpu.minimum_cut(topology.stencil, weight.cpu(), gain.clamp(-limit, limit).cpu()).to(gain.device)


@eager
def min_cut(g: GraphLike, source: Any, sink: Any) -> tuple[Tensor, Tensor]:
    """`(mask, value)`: the smallest of the sets with the least cut that hold `source` and not `sink`.

    Each is a node, several nodes or a boolean mask. The value equals the maximum flow, and is differentiable in the weights.

    >>> ts.min_cut(ts.graphs.dumbbell(3), 0, 5)
    (tensor([ True,  True,  True, False, False, False]), tensor(1.))
    """
    g = require_undirected(as_graph(g))
    sources, sinks = node_set(g, "source", source)[0], node_set(g, "sink", sink)[0]
    if (shared := sources[torch.isin(sources, sinks)]).numel():
        raise ValueError(f"source and sink share node {int(shared[0])}")
    gain = (
        torch.zeros(g.num_nodes, dtype=torch.float64, device=g.device)
        .index_fill(0, sources, -torch.inf)
        .index_fill(0, sinks, torch.inf)
    )
    mask = g._per_node(~constant(lambda *plain: _best_set(g._topology, *plain), g._merged_weight()[0], gain))
    return mask, cut_value(g, mask, "cut")


def _improved(g: Graph, start: Tensor, may_grow: bool, objective: Any) -> Tensor:
    """Dinkelbach's iteration on the cut over the size inside `start`, less a penalty on the size outside."""
    weight, sizes = g._merged_weight()[0], node_sizes(g, objective)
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


@eager
def improve_cut(
    g: GraphLike,
    mask: Any,
    method: Literal["mqi", "flow_improve"] = "mqi",
    *,
    objective: Literal["conductance", "expansion"] = "conductance",
) -> tuple[Tensor, Tensor]:
    """`(mask, value)`: a cut that is no worse than the given one. The value is differentiable in the weights.

    `"mqi"` finds the best subset of the smaller side. `"flow_improve"` (Andersen and Lang) may also add nodes, and is no
    worse than that subset. If the mask is the larger side, so is the result.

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


class Relaxation(NamedTuple):
    bound: Tensor
    """No cut has a smaller `cut / (|S| |S̄|)`."""
    mask: Tensor
    value: Tensor
    """That quotient for the mask."""


def _best_lengths(topology: Topology, weight: Tensor) -> Tensor:
    """The pairs' lengths in the cheapest metric whose distances sum to 1. Only triangles on an edge need stating."""
    import scipy.sparse as sp
    from scipy.optimize import linprog

    n, ends, cost = topology.num_nodes, topology.ends.numpy(force=True), weight.numpy(force=True)
    number, count = np.zeros((n, n), np.int64), n * (n - 1) // 2
    number[np.triu_indices(n, 1)] = np.arange(count)
    number += number.T
    (i, j), k = np.hstack([ends, ends[::-1]]).repeat(n, 1), np.tile(np.arange(n), 2 * len(cost))
    i, j, k = (nodes[(k != i) & (k != j)] for nodes in (i, j, k))
    entries = (
        np.repeat([1.0, -1.0, -1.0], len(i)),
        (np.tile(np.arange(len(i)), 3), np.concatenate([number[k, j], number[k, i], number[i, j]])),
    )
    objective = np.bincount(number[*ends], cost / (np.median(cost[cost > 0]) if cost.any() else 1), count)
    result = linprog(
        objective,
        sp.csr_array(entries, (len(i), count)),
        np.zeros(len(i)),
        np.ones((1, count)),
        [count],
        method="highs-ipm",
    )
    if not result.success:
        raise ConvergenceError(f"the linear program failed: {result.message}")
    return torch.from_numpy(result.x[number[*ends]].clip(0) / count).to(weight.device)


@eager
def leighton_rao(g: GraphLike, *, generator: torch.Generator | None = None) -> Relaxation:
    """`(bound, mask, value)`: a lower bound on `cut / (|S| |S̄|)` from a linear program, and the set that rounding it gives.

    Rounding sweeps the coordinates of Bourgain's embedding, and is within `O(log n)` of the bound. Nodes × edges is
    limited to 40,000. `bound` and `value` are differentiable in the weights.

    >>> bound, mask, value = ts.leighton_rao(ts.graphs.dumbbell(3))
    >>> bound, value
    (tensor(0.1111), tensor(0.1111))
    """
    import scipy.sparse as sp
    from scipy.sparse.csgraph import shortest_path

    g, generator = require_lone(require_undirected(as_graph(g))), seeded(generator)
    topology, weight, n = g._topology, g._merged_weight()[0], g.num_nodes
    if n < 2 or n * max(topology.num_pairs, n) > MAX_LP_SIZE:
        raise ValueError(
            f"g has {n} nodes and {topology.num_pairs} edges; it needs 2 nodes, and their product is limited to {MAX_LP_SIZE}. Use cheeger_cut"
        )
    lengths = constant(lambda plain: _best_lengths(topology, plain), weight)
    host = sp.csr_array((lengths.numpy(force=True) + 1e-15, topology.ends.numpy(force=True)), (n, n))
    metric = torch.from_numpy(shortest_path(host, directed=False)).to(g.device).clamp_max(2)
    chances = 0.5 ** torch.arange(1, n.bit_length() + 1, device=g.device).repeat(_SUBSETS_PER_SCALE)
    subsets = uniform(generator, g.device, len(chances), n) < chances[:, None]
    scores = torch.cat([metric, metric.where(subsets[:, :, None], 2).amin(1)])
    masks = torch.stack(
        [best_level_set(topology, "ratio", weight.detach(), metric.new_ones(n), score) for score in scores], 1
    )
    values = cut_values(g, masks, "ratio")[0] / n
    return Relaxation((weight @ lengths).to(g.dtype), masks[:, values.argmin()], values[values.argmin()].to(g.dtype))
