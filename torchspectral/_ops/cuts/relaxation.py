"""Leighton and Rao's linear relaxation of the sparsest cut."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._autograd.constant import constant
from ..._autograd.weights import merged_weight
from ..._graph import GraphLike, Topology, read_graph
from ..._kernels.waiting import interruptibly
from ..._solvers.errors import ConvergenceError
from ..host import public
from ..normalize import require_undirected
from ..parts import require_lone
from ..randomness import seeded, uniform
from .values import best_level_set, cut_values

MAX_LP_SIZE = 40_000
_SUBSETS_PER_SCALE = 20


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
    program = partial(
        linprog,
        objective,
        sp.csr_array(entries, (len(i), count)),
        np.zeros(len(i)),
        np.ones((1, count)),
        [count],
        method="highs-ipm",
    )
    result = interruptibly(program, True)
    if not result.success:
        raise ConvergenceError(f"the linear program failed: {result.message}")
    return torch.from_numpy(result.x[number[*ends]].clip(0) / count).to(weight.device)


@public
def leighton_rao(g: GraphLike, *, generator: torch.Generator | None = None) -> Relaxation:
    """`(bound, mask, value)`: a lower bound on `cut / (|S| |S̄|)` from a linear program, and its rounding.

    Rounding sweeps the coordinates of Bourgain's embedding, and is within `O(log n)` of the bound. Nodes × edges is
    limited to 40,000. `bound` and `value` are differentiable in the weights.

    >>> bound, mask, value = ts.leighton_rao(ts.graphs.dumbbell(3))
    >>> bound, value
    (tensor(0.1111), tensor(0.1111))
    """
    import scipy.sparse as sp
    from scipy.sparse.csgraph import shortest_path

    g, generator = require_lone(require_undirected(read_graph(g))), seeded(generator)
    topology, weight, n = g._topology, merged_weight(g)[0], g.num_nodes
    if n < 2 or n * max(topology.num_pairs, n) > MAX_LP_SIZE:
        raise ValueError(
            f"g has {n} nodes and {topology.num_pairs} edges; their product is limited to {MAX_LP_SIZE}, and "
            "a cut needs 2 nodes. For large graphs use cheeger_cut"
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
