"""Methods whose work follows the size of their answer. They read the weights where they lie, so nothing goes stale."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._autograd.constant import with_derivative_of
from ..._autograd.solve import linear_solve
from ..._autograd.weights import degrees, merged_weight
from ..._compat import is_tracked, is_transformed
from ..._extras import counted
from ..._graph import GraphLike, checks, read_graph
from ..._kernels import cpu
from ..cuts.values import cut_value, sweep_cut
from ..electrical.circuit import Circuit, solve_tolerance
from ..host import public
from ..normalize import degree_of, require_undirected
from ..parts import node_set, require_lone
from ..randomness import seeded, uniform

MIN_TELEPORT = 1e-4
_CLUSTER_EPS = 1e-5


class _Neighbourhoods:
    """A graph as the push kernel reads it."""

    def __init__(self, g: GraphLike) -> None:
        self.graph = g = require_undirected(read_graph(g))._listed()
        if g._weight is None and not g._topology.has_loops:
            self.arrays: tuple[np.ndarray, ...] = *g._topology.csr.arrays, np.empty(0, np.float32), np.empty(0)
            return
        if g._weight is not None and is_transformed(g._weight):
            raise NotImplementedError("local methods read plain weights; use torch.autograd, not torch.func")
        weight = g._topology.unit_weight if g._weight is None else g._weight.detach().reshape(-1)
        weight = weight if weight.dtype in (torch.float32, torch.float64) else weight.double()
        csr, factors = g._topology.listings
        self.arrays = *csr.arrays, factors.numpy(force=True), weight.contiguous().numpy(force=True)

    def push(self, seeds: tuple[Tensor, Tensor], teleport: Any, eps: float, kept: float = 0.0) -> cpu.Push:
        teleport = checks.number("teleport", teleport, MIN_TELEPORT, 1)
        return cpu.Push(self.arrays, seeds[0].numpy(force=True), seeds[1].numpy(force=True), teleport, eps, kept)

    def slots(self, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
        """How much of an edge each of those slots is, and its weight."""
        entries, factors, weight = self.arrays[2:]
        if not len(factors):
            return (np.ones(len(entries[low:high])),) * 2
        return factors[low:high], factors[low:high] * weight[entries[low:high]].astype(float)

    def volume_up_to(self, enough: float) -> float:
        """The graph's volume, or any part of it beyond `enough`."""
        total, done = 0.0, 0
        while total <= enough and done < len(self.arrays[2]):
            total, done = total + self.slots(done, 2 * done + 1024)[1].sum(), 2 * done + 1024
        return total

    def conductances(self, seeds: tuple[Tensor, Tensor], teleport: Any, eps: float) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of the sweep, and the conductance of each prefix."""
        nodes, cuts, volumes = self.push(seeds, teleport, eps).sweep()
        total = self.volume_up_to(2 * volumes.max(initial=0))
        smaller = np.minimum(volumes, total - volumes)
        return nodes, np.divide(cuts, smaller, out=np.full(len(cuts), math.inf), where=smaller > 1e-13 * total)

    def scattered(self, nodes: np.ndarray, values: np.ndarray, dtype: torch.dtype, sparse: bool) -> Tensor:
        g, kept = self.graph, np.flatnonzero(values)
        kept = kept[nodes[kept].argsort()]
        index, entries = (
            torch.from_numpy(nodes[kept].astype(np.int64)).to(g.device),
            torch.from_numpy(values[kept]).to(g.device, dtype),
        )
        if sparse:
            return torch.sparse_coo_tensor(
                g._callers_nodes(index)[None],
                entries,
                (math.prod(g._node_shape),),
                device=g.device,
                check_invariants=False,
                is_coalesced=True,
            )
        return g._per_node(entries.new_zeros(g.num_nodes).index_put_((index,), entries))


@public
def push_pagerank(
    g: GraphLike,
    seeds: Any,
    teleport: float = 0.15,
    *,
    eps: float = 1e-4,
    sparse: bool = False,
    return_residual: bool = False,
) -> Any:
    """An approximation p of `ppr(g, s, teleport, "col")` from below, where s spreads 1 over the `seeds`.

    What is missing is the PageRank of a residual r with `r_i < eps d_i`, so `p_i` is short by less than `eps d_i`. The
    work is about `1 / (eps teleport)` on a `Graph` that has been asked before. For gradients, use `l1_pagerank`.

    Args:
        seeds: node numbers, a boolean mask, or non-negative amounts for each node.
        sparse: return sparse COO vectors, so that no work grows with the graph.
        return_residual: return `(p, r)`.

    >>> ts.push_pagerank(ts.graphs.path(1000), 0, eps=0.01, sparse=True).indices()
    tensor([[0, 1, 2, 3, 4, 5, 6, 7]])
    """
    local = _Neighbourhoods(g)
    met = local.push(node_set(local.graph, "seeds", seeds), teleport, checks.number("eps", eps, 0, strict=True)).met
    found = [
        local.scattered(met["node"], met[part], local.graph.dtype, sparse)
        for part in ("score", "residual")[: 1 + return_residual]
    ]
    return tuple(found) if return_residual else found[0]


@public
def l1_pagerank(
    g: GraphLike, seeds: Any, teleport: checks.Scalar = 0.15, *, rho: checks.Scalar = 1e-4, sparse: bool = False
) -> Tensor:
    """ℓ1-regularized PageRank: the p of `push_pagerank` whose residual is `rho d_i` on its support, and less elsewhere.

    Its support has a volume of at most `1 / rho`. Differentiable in the weights, the seeds' amounts, `teleport` and
    `rho`; a call that tracks gradients takes time in proportion to the whole graph.

    >>> ts.l1_pagerank(ts.graphs.path(4), 0, 0.5, rho=0.1)
    tensor([0.4857, 0.1429, 0.0000, 0.0000])
    """
    local = _Neighbourhoods(g)
    g, start, level = local.graph, node_set(local.graph, "seeds", seeds), checks.number("rho", rho, 0, strict=True)
    # Pushes must stay well above the rounding of the residuals, or it would outweigh the teleport for ever.
    slack = 1e-13 / checks.number("teleport", teleport, MIN_TELEPORT, 1) if g.dtype == torch.float64 else 1e-7
    met = local.push(start, teleport, level * (1 + slack), level).met
    if not any(isinstance(part, Tensor) and is_tracked(part) for part in (g._weight, start[1], teleport, rho)):
        return local.scattered(met["node"], met["score"], g.dtype, sparse)
    p, circuit = (
        g._column("scores", local.scattered(met["node"], met["score"], torch.float64, False)),
        Circuit(g, solve_tolerance(None, g.dtype)),
    )
    a, rho = checks.scalar("teleport", teleport, g.device), checks.scalar("rho", rho, g.device)
    (tails, heads), inside, weight = g._topology.long_ends, p > 0, (1 - a) * merged_weight(g)[0]
    degree = degree_of(g)
    mass, rhs = (
        degree.where(degree > 0, 1),
        a * (torch.zeros_like(p).index_put(start[:1], start[1]) - rho * degree) * inside,
    )
    shift = a * mass + degrees(g._topology, weight * (inside[tails] ^ inside[heads]))
    solution = linear_solve(circuit.system, weight * (inside[tails] & inside[heads]), shift, rhs[:, None])[:, 0]
    p = with_derivative_of(mass * solution * inside, p).to(g.dtype)
    return g._per_node(p).flatten().to_sparse() if sparse else g._per_node(p)


@public
def local_cluster(
    g: GraphLike, seeds: Any, *, teleport: float = 0.05, eps: float | None = None, sparse: bool = False
) -> tuple[Tensor, Tensor]:
    """`(mask, conductance)`: the best set in the sweep of `push_pagerank` over degree.

    It finds sets of a volume up to about `0.1 / eps`. By default `eps` is 1e-5 over a seed's mean weight.
    With `sparse`, the mask is a sparse COO vector. The value is differentiable in the weights.

    >>> ts.local_cluster(ts.graphs.dumbbell(3), 0)
    (tensor([ True,  True,  True, False, False, False]), tensor(0.1429))
    """
    local = _Neighbourhoods(g)
    g, start = local.graph, node_set(local.graph, "seeds", seeds)
    if eps is None:
        parts, weights = local.slots(*local.arrays[0][int(start[0][0]) :][:2])
        edges = float(parts[weights > 0].sum())
        eps = min(_CLUSTER_EPS * edges, float(start[1][0]) / 2) / weights.sum() if edges else _CLUSTER_EPS
    eps = checks.number("eps", eps, 0, strict=True)
    if g.batch is not None:
        owners = g._members.of_node[start[0]]
        counts = start[1].new_zeros(g._members.count).index_add_(0, owners, start[1])[owners]
        met = local.push((start[0], start[1] / counts), teleport, eps).met
        score = np.divide(met["score"], met["degree"], out=met["score"].copy(), where=met["degree"] > 0)
        mask, value = sweep_cut(g, local.scattered(met["node"], score, torch.float64, False))
        return mask.to_sparse() if sparse else mask, value
    nodes, values = local.conductances(start, teleport, eps)
    if not len(nodes):
        raise ValueError(f"eps = {eps:.3g} is too large: no seed holds eps times its degree, so nothing is pushed")
    nodes = nodes[: values.argmin() + 1]
    mask = local.scattered(nodes, np.ones(len(nodes), bool), torch.bool, sparse)
    if g._weight is not None and is_tracked(g._weight):
        return mask, cut_value(g, mask.to_dense())
    return mask, torch.tensor(values.min(), dtype=g.dtype, device=g.device)


@public
def community_profile(
    g: GraphLike,
    *,
    seeds: int = 200,
    teleport: float = 0.02,
    generator: torch.Generator | None = None,
    progress: bool = False,
) -> tuple[Tensor, Tensor]:
    """`(sizes, conductances)`: the least conductance that local sweeps from random nodes find at each size of set.

    `seeds` sweeps go to small scales, and fewer to each larger one. A set's size is that of its smaller side.

    >>> ts.community_profile(ts.graphs.dumbbell(3))
    (tensor([1, 2, 3]), tensor([1.0000, 0.5000, 0.1429]))
    """
    local = _Neighbourhoods(g)
    g, count, generator = require_lone(local.graph), checks.integer("seeds", seeds), seeded(generator)
    degree, n = degree_of(g).detach(), g.num_nodes
    best, linked = np.full(n // 2 + 1, math.inf), degree.nonzero()[:, 0]
    scales = math.ceil(math.log(n, 4)) + 2 if len(linked) else 0
    for scale in (step + 1 for step in counted(scales, progress, "Scales")):
        draws = uniform(generator, g.device, max(min(count, 4), count >> max(2 * scale - 10, 0)))
        for seed in linked[(draws * len(linked)).long()]:
            eps = min(4.0**-scale / float(degree[linked].mean()), 0.5 / float(degree[seed]))
            values = local.conductances((seed[None], degree.new_ones(1)), teleport, eps)[1]
            sizes = np.arange(1, len(values) + 1)
            np.minimum.at(best, np.minimum(sizes, n - sizes), values)
    sizes = np.flatnonzero(np.isfinite(best))
    return torch.from_numpy(sizes).to(g.device), torch.from_numpy(best[sizes]).to(g.device, g.dtype)
