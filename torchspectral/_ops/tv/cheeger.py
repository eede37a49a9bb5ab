"""Cuts by Rayleigh flows from several starts with a rough prox. The best few are finished with the exact one."""

import torch
from torch import Tensor

from ..._autograd.weights import merged_weight
from ..._graph import GraphLike, checks, read_graph
from ..cuts.values import OBJECTIVES, Objective, best_level_set, cut_value, cut_values, node_sizes
from ..embedding.eigenpairs import decompose
from ..host import iterative
from ..normalize import require_undirected
from ..parts import detached
from ..randomness import seeded, uniform
from .balance import Balance
from .on_graph import GraphDomain, RoughDomain
from .rayleigh import PACE, Descent

_MIXED_VECTORS, _CUT_STEPS, _POLISHED, _POLISH_STEPS = 4, 15, 3, 10


@iterative
def cheeger_cut(
    g: GraphLike, objective: Objective = "expansion", *, starts: int = 16, generator: torch.Generator | None = None
) -> tuple[Tensor, Tensor]:
    """A set with a small `cut_value`, found by `rayleigh_flow`. A disconnected graph gives a union of components.

    Args:
        g: an undirected graph of at least 2 nodes, in any form that `as_graph` takes.
        objective: `"expansion"`, `"conductance"`, `"ratio"` or `"normalized"`.
        starts: how many flows run, from the Fiedler vector and from random mixes of the next eigenvectors.
        generator: for the mixes. Without one, results repeat.

    Returns:
        The `(n,)` boolean mask of the smaller side, and its value, which is differentiable in the weights.

    >>> ts.cheeger_cut(ts.graphs.lollipop(5, 3))
    (tensor([False, False, False, False, False,  True,  True,  True]), tensor(0.3333))
    """
    checks.one_of("objective", objective, OBJECTIVES[1:])
    g, starts = require_undirected(read_graph(g)), checks.integer("starts", starts)
    if g.num_nodes < 2:
        raise ValueError(f"a cut needs at least 2 nodes, got {g.num_nodes}")
    checks.affordable("starts", starts, g.num_nodes)
    fixed, mixes = detached(g), 2 * uniform(seeded(generator), g.device, _MIXED_VECTORS, starts) - 1
    members, sizes = fixed._members, node_sizes(fixed, objective)
    weight, mass = (
        merged_weight(fixed)[0],
        sizes.where(sizes > 0, members.spread(members.max(sizes[:, None]))[:, 0] * 1e-9).clamp_min(1e-100),
    )
    mixes[:, 0] = torch.arange(_MIXED_VECTORS, device=mixes.device) == 0
    count = min(_MIXED_VECTORS + 1, max(members.largest, 2))
    vectors = decompose(fixed, count - 1, "none", drop=1, mass=mass, tol=1e-2, dtype=torch.float32)[1].double()
    best = torch.zeros(g.num_nodes, 1, dtype=torch.bool, device=g.device)

    def level_sets(scores: Tensor) -> Tensor:
        return torch.stack([best_level_set(fixed._topology, objective, weight, sizes, x) for x in scores.T], 1)

    def keep_best(scores: Tensor) -> None:
        masks = torch.cat([best, level_sets(scores)], 1)
        best[:] = masks.gather(
            1, members.spread(cut_values(fixed, masks, objective).argmin(1, keepdim=True)).expand_as(best)
        )

    def descent(domain: GraphDomain, start: Tensor) -> Descent:
        return Descent(
            Balance(domain, None, "median" if objective in ("expansion", "conductance") else "mean"), start
        ).begin()

    keep_best(vectors)
    if len(weight) and weight.max() > 0:
        sweeps = min(max(round(members.largest**0.5 / 2), 30), 150)  # Flow must cross a mesh.
        rough = descent(RoughDomain(fixed, mass, sweeps, None, False), vectors @ mixes[: count - 1])
        for _ in range(_CUT_STEPS):
            rough.step(rough.automatic_step(PACE))
        masks = level_sets(rough.u)
        values = cut_values(fixed, masks, objective)
        chosen = members.spread(values.topk(min(_POLISHED, starts), largest=False).indices).expand(g.num_nodes, -1)
        exact = descent(GraphDomain(fixed, mass, None, None, False), masks.gather(1, chosen).double())
        for _ in range(_POLISH_STEPS):
            before = exact.ratio
            exact.step(exact.automatic_step(PACE))
            if not (exact.ratio < before * (1 - 1e-6)).any():
                break
        keep_best(exact.u)
    is_larger = 2 * members.sum(sizes * best[:, 0]) > members.sum(sizes)
    mask = g._per_node(best[:, 0] ^ members.spread(is_larger))
    return mask, cut_value(g, mask, objective)
