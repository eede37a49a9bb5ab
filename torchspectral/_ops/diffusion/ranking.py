"""Rankings of nodes. Each solves for its fixed point in float64, and is differentiated there."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._autograd.apply import apply_laplacian
from ..._autograd.eigen import eigen
from ..._autograd.perron import perron_pair
from ..._autograd.solve import shifted_solve
from ..._compat import is_tracked, value_range
from ..._graph import Graph, GraphLike, Topology, checks, read_graph
from ..._solvers.eigen.accuracy import Accuracy
from ..._solvers.eigen.problem import EigenProblem
from ..._solvers.eigen.ties import tie_width
from ..._solvers.errors import ConvergenceError
from ..host import public
from ..normalize import Normalized, degree_of, normalize
from .diffusions import MIN_TELEPORT, ppr


def _tolerance(g: Graph) -> float:
    """Tighter than the dtype, since small scores are read as closely as large ones."""
    return 1e-13 if g.dtype == torch.float64 else 1e-8


def _node_values(g: Graph, name: str, value: Any) -> Tensor:
    """A non-negative scalar or per-node argument as `(n, 1)`."""
    rows = g._amounts(name, value)[:, None]
    if g.num_nodes and value_range(g._members.spread(g._members.sum(rows)))[0] == 0:
        raise ValueError(f"{name} must be positive somewhere in every graph")
    return rows


def _scores(g: Graph, x: Tensor, order: int | None) -> Tensor:
    """The column x, scaled to unit `order`-norm in each graph."""
    if order is not None:
        members = g._members
        x = x / members.spread(members.sum(x**order)) ** (1 / order)
    return g._per_node((x - x.detach().clamp_max(0))[:, 0].to(g.dtype, copy=True))


@public
def pagerank(g: GraphLike, teleport: checks.Scalar = 0.15, *, personalization: Any = None) -> Tensor:
    """The stationary distribution of a walk that restarts with chance `teleport` in `[1e-10, 1]`.

    It restarts from `personalization`, by default uniform, and always does so at a node that no edge leaves.
    This is NetworkX's `pagerank` with `alpha = 1 − teleport`. Takes directed graphs. Differentiable in the
    weights, `teleport` and `personalization`.

    >>> ts.pagerank(ts.graphs.path(3), 0.5)
    tensor([0.2778, 0.4444, 0.2778])
    """
    g = read_graph(g)
    teleport = checks.scalar("teleport", teleport, g.device, MIN_TELEPORT, 1)
    restart = _node_values(g, "personalization", 1 if personalization is None else personalization)
    visits = g._rows("visits", ppr(g, g._per_node(restart), teleport, "col", tol=_tolerance(g)))
    # That walk stays at a dangling node. Here its mass is dropped, and rescaling returns it as the restart says.
    return _scores(g, visits.where(degree_of(g)[:, None] > 0, teleport * visits), 1)


@public
def katz(g: GraphLike, alpha: checks.Scalar = 0.1, beta: Any = 1.0, *, normalized: bool = True) -> Tensor:
    """Katz centrality `(I − alpha Aᵀ)⁻¹ beta`. NetworkX's `katz_centrality` is this if given `weight="weight"`.

    Args:
        g: a graph, which may be directed, in any form that `as_graph` takes.
        alpha: at least 0, and below the reciprocal of A's spectral radius.
        beta: at least 0, as a scalar or `(n,)`.
        normalized: scale each graph's scores to unit length.

    Returns:
        `(n,)` scores, differentiable in the weights, `alpha` and `beta`.

    >>> ts.katz(ts.graphs.path(3), 0.5, normalized=False)
    tensor([3., 4., 3.])
    """
    g = read_graph(g)._listed()
    alpha, beta, parts = checks.scalar("alpha", alpha, g.device, 0), _node_values(g, "beta", beta), normalize(g, "none")
    refusal = ValueError(
        f"alpha must be below 1 / the spectral radius of the adjacency matrix; got {value_range(alpha)[1]}"
    )
    solve = partial(shifted_solve, g._topology, True, alpha * parts.weight, 1 - alpha * parts.degree)
    if converges := not g.num_nodes or _converges(parts, alpha.detach()):
        return _scores(g, solve(beta, _tolerance(g)), 2 if normalized else None)
    if converges is False:  # Which spares a long solve of an indefinite system.
        raise refusal
    try:
        x = solve(torch.cat([beta, torch.ones_like(beta)], 1))
    except ConvergenceError:
        raise refusal from None
    if not 0 < (sums := value_range(x[:, 1]))[0] <= sums[1] < 1e300:  # Exactly when the series converges.
        raise refusal
    return _scores(g, x[:, :1], 2 if normalized else None)


def _converges(parts: Normalized, alpha: Tensor) -> bool | None:
    """Look for `x > 0` with `alpha Aᵀ x < x`, or `x ≥ 0` with `alpha Aᵀ x ≥ x`. None if neither turns up."""
    weight, degree = parts.weight.detach(), parts.degree.detach()[:, None]

    def spread(x: Tensor) -> Tensor:
        return alpha * (degree * x - apply_laplacian(parts.topology, weight, x, True))

    x = torch.ones_like(degree)
    for _ in range(20):
        if value_range((image := spread(x)) / x)[1] < 0.95:
            return True
        x = x + image
        x = x / x.amax()
    for _ in range(20):
        kept = x * (spread(x) >= x)
        lost, largest = value_range(x - kept)[1], value_range(kept)[1]
        if not lost or not largest:
            return False if largest else None
        x = kept
    return None


@public
def eigenvector_centrality(g: GraphLike) -> Tensor:
    """The non-negative unit vector with `Aᵀ x = ρ x` for the spectral radius ρ.

    NetworkX's `eigenvector_centrality` is this if given `weight="weight"`.

    Args:
        g: a graph in any form that `as_graph` takes. A directed one needs a cycle, and a simple ρ.

    Returns:
        `(n,)` scores, differentiable in the weights. On a disconnected graph they lie on the component with the
        largest ρ.

    >>> ts.eigenvector_centrality(ts.graphs.path(3))
    tensor([0.5000, 0.7071, 0.5000])
    """
    g = read_graph(g)
    parts, members = normalize(g, "none"), g._members
    if not g.num_nodes:
        return g._per_node(parts.degree.to(g.dtype))
    if g.directed:
        return _scores(g, _directed_perron(g._topology, parts), 2)
    # The lowest eigenvector of `top − A = L + (top − D)`.
    shift = members.spread(members.max(parts.degree.detach()[:, None]))[:, 0] - parts.degree
    problem = EigenProblem(
        parts.topology,
        1,
        False,
        Accuracy(max(_tolerance(g), 1e-12), tie_width(torch.float64), True),
        torch.float64,
        True,
        0.0,
    )
    x = eigen(problem, parts.weight, shift, torch.ones_like(shift), None)[1]
    # Components that tie each hold a multiple of their own Perron vector, of either sign.
    return _scores(g, x.where(x > -1e-9, -x), 2)


def _directed_perron(topology: Topology, parts: Normalized) -> Tensor:
    """Pinning one node r makes the vector a solve, `(ρ − Aᵀ + ρ₀ e_r e_rᵀ) x = ρ₀ e_r`, with `x_r = 1` at the true ρ.

    Newton steps on that condition do not move ρ, but give it its first three derivatives.
    """
    members = topology.members
    radius, pin = perron_pair(topology, parts.weight, parts.degree)
    source = (radius * pin)[:, None]

    def solve(right: Tensor) -> Tensor:
        return shifted_solve(topology, True, parts.weight, radius - parts.degree + source[:, 0], right)

    def pinned(x: Tensor) -> Tensor:
        return members.spread(members.sum(x[:, 0] * pin))

    x = solve(source)
    for _ in range(2 * is_tracked(parts.weight)):
        radius = radius + (pinned(x) - 1) / pinned(solve(x))
        x = solve(source)
    return x
