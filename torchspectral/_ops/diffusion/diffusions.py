"""Heat, personalized PageRank and lazy walks. With a Laplacian L, the walk is `P = I − L`."""

import math
from typing import Any

import torch
from torch import Tensor

from ..._autograd.constant import label_components
from ..._autograd.solve import linear_solve, shifted_solve
from ..._compat import value_range
from ..._graph import DenseGraph, GraphLike, checks
from ..._solvers.escalation import log
from ..._solvers.linear.laplacian import SymmetricSystem
from ..compiled import shapes
from ..compiled.operators import compilable
from ..host import public
from ..normalize import Norm, require_undirected
from .responses import Response
from .signal import DENSE_FILTER_NODES, Signal

MIN_TELEPORT = 1e-10
"""Below it, rounding divided by the teleport would show in the result."""
_SOLVED_TELEPORT = 1e-3  # Below it a solve is quicker than a series.
_SOLVED_ROWS = 100  # So is the factor of a full matrix, with up to this many rows for each channel.
_HEAT_PAIRS = 16, 64, 256


@compilable(shapes.like("x"))
@public
def heat(
    g: GraphLike,
    x: Any,
    t: checks.Scalar,
    norm: Norm = "sym",
    *,
    degree: int | None = None,
    tol: float | None = None,
    tau: checks.Scalar = 0,
    mass: Any = None,
) -> Tensor:
    """Heat diffusion `exp(−t L) x`, for the Laplacian `L = laplacian(g, norm, tau=tau, mass=mass)`.

    The work grows as `√(t λ_max)`; for huge times the lowest eigenpairs take over.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        x: a signal of shape `(n, ...)`.
        t: the time, at least 0, as a scalar or one per channel.
        norm: `"none"`, `"sym"`, `"rw"` or `"col"`.
        degree: cut the series short, so that heat travels at most that many hops.
        tol: bounds the error relative to x; by default 1e-5, or 1e-12 in float64.
        tau: at least 0; `τI` is added to both L and D.
        mass: `(n,)` positive numbers M, which take the place of `norm` and give `M⁻¹ L`.

    Returns:
        A signal like x. It is differentiable in x, t, the weights, `tau` and `mass`.

    >>> ts.heat(ts.graphs.path(2), torch.tensor([1.0, 0.0]), 0.5)
    tensor([0.6839, 0.3161])
    """
    signal = Signal(g, x, norm, tau, mass, tol)
    require_undirected(signal.graph)
    t, degree = signal.per_channel("t", t), None if degree is None else checks.integer("degree", degree, 0)

    def response(values: Tensor) -> Tensor:
        return (-t * values).exp()

    result = signal.expanded(response, degree=degree, made_of=("heat", t))
    if result is None and not signal.is_small():
        result = _late_heat(signal, response, value_range(t)[0])
    if result is None:
        advice = f"over {_HEAT_PAIRS[-1]} eigenpairs still matter at this t; lower t or the weights, or pass degree"
        result = signal.on_all_eigenpairs(response, advice)
    return signal.finish(result)


def _late_heat(signal: Signal, response: Response, t: float) -> Tensor | None:
    """On the null space and the lowest eigenpairs, if all others have died out by the time t."""
    topology = signal.parts.topology
    sizes = topology.members.sizes
    nullity = int(value_range(label_components(topology, signal.parts.weight))[1]) + 2 - int(sizes.count_nonzero())
    for pairs in _HEAT_PAIRS if nullity <= DENSE_FILTER_NODES else ():
        rows, values = signal.on_eigenpairs(response, nullity + pairs, 1e-10)
        if value_range(values[:, -1].where(sizes > nullity + pairs, math.inf))[0] * t > 5 - math.log(signal.tol):
            return rows
    return None


@compilable(shapes.like("x"))
@public
def ppr(
    g: GraphLike,
    x: Any,
    teleport: checks.Scalar = 0.15,
    norm: Norm = "sym",
    *,
    steps: int | None = None,
    tol: float | None = None,
    tau: checks.Scalar = 0,
    mass: Any = None,
) -> Tensor:
    """Personalized PageRank, `teleport (I − (1 − teleport) P)⁻¹ x`, for the walk `P = I − laplacian(g, norm)`.

    PyG's `APPNP` is this with `steps` on `add_self_loops(g)`, if every edge is listed once in each direction, with
    one weight. On any other list it sends values along the arcs; for that, if no self loop is repeated, take
    `g = Graph(edge_index.flip(0), weight, directed=True)`, with weights of 1 if there are none.

    Args:
        g: a graph, which may be directed, in any form that `as_graph` takes.
        x: a signal of shape `(n, ...)`.
        teleport: in `(0, 1]`, as a scalar or one per channel. Without `steps` it is at least 1e-10.
        norm: `"none"`, `"sym"`, `"rw"` or `"col"`. Only `"col"` moves values along the arcs.
        steps: stop after that many steps of `z ← (1 − teleport) P z + teleport x`, from `z = x`.
        tol: bounds the error relative to x; by default 1e-5, or 1e-12 in float64.
        tau: at least 0; `τI` is added to both L and D.
        mass: `(n,)` positive numbers M, which take the place of `norm` and give `M⁻¹ L`.

    Returns:
        A signal like x. It is differentiable in x, `teleport`, the weights, `tau` and `mass`.

    >>> ts.ppr(ts.graphs.path(2), torch.tensor([1.0, 0.0]), 0.5)
    tensor([0.6667, 0.3333])
    """
    signal = Signal(g, x, norm, tau, mass, tol)
    teleport = signal.per_channel(
        "teleport", teleport, MIN_TELEPORT if steps is None else 0, 1, strict=steps is not None
    )

    def exact(values: Tensor) -> Tensor:
        return teleport / (teleport + (1 - teleport) * values)

    if steps is None:
        members, is_dense = signal.graph._members, isinstance(signal.graph, DenseGraph)
        is_quicker = (
            is_dense
            and value_range(teleport)[0] < 0.9
            and members.largest < _SOLVED_ROWS * max(signal.rows.shape[1], 4)
        )
        is_solved = (
            signal.graph.directed or len(teleport) == 1 and (is_quicker or value_range(teleport)[0] < _SOLVED_TELEPORT)
        )
        result = None if is_solved else signal.expanded(exact, made_of=("ppr", teleport))
        return signal.finish(_solved_ppr(signal, teleport) if result is None else result)

    def truncated(values: Tensor) -> Tensor:
        return torch.lerp(exact(values), torch.ones_like(teleport), ((1 - teleport) * (1 - values)) ** count)

    count = checks.integer("steps", steps, 0)
    return _walk(signal, truncated, ("ppr", teleport), count, 1 - teleport, 1 - teleport, teleport)


@compilable(shapes.like("x"))
@public
def lazy_walk(
    g: GraphLike,
    x: Any,
    steps: int,
    norm: Norm = "col",
    *,
    laziness: checks.Scalar = 0.5,
    tau: checks.Scalar = 0,
    mass: Any = None,
) -> Tensor:
    """`(laziness I + (1 − laziness) P)^steps x`, for `laziness` in `[0, 1]` as a scalar or one per channel.

    Takes directed graphs, where `"col"` moves mass along the arcs. Differentiable in x, `laziness`, the weights,
    `tau` and `mass`.

    >>> ts.lazy_walk(ts.graphs.path(2), torch.tensor([1.0, 0.0]), 1, laziness=0.75)
    tensor([0.7500, 0.2500])
    """
    signal, steps = Signal(g, x, norm, tau, mass), checks.integer("steps", steps, 0)
    pace = 1 - signal.per_channel("laziness", laziness, high=1)
    return _walk(
        signal,
        lambda values: (1 - pace * values) ** steps,
        ("walk", pace),
        steps,
        pace.new_ones(1),
        pace,
        pace.new_zeros(1),
    )


def _walk(signal: Signal, response: Response, made_of: tuple[str, Tensor], steps: int, *factors: Tensor) -> Tensor:
    """Repeat `z ← keep z − pace L z + feed x`, for `factors = (keep, pace, feed)`; `response` is its closed form.

    A series needs a real spectrum, on which the response stays bounded. Other walks are taken step by step.
    """
    result = (
        signal.expanded(response, exact_at=steps, made_of=made_of)
        if signal.is_walk and not signal.graph.directed
        else None
    )
    if result is None:
        log.debug("filter: a walk of %d single steps", steps)
        result, (keep, pace, feed) = signal.rows.clone(), (factor.to(signal.rows) for factor in factors)
        for _ in range(steps):
            result = keep * result - pace * signal.parts.apply(result) + feed * signal.rows
    return signal.finish(result)


def _solved_ppr(signal: Signal, teleport: Tensor) -> Tensor:
    parts, (weight, shift, mass) = signal.parts, signal.parts.pencil()
    teleport = teleport.to(mass.device)
    right, tol = teleport * parts.scale(signal.rows.double(), parts.power), max(signal.tol / 10, 1e-13)
    solutions = []
    for a, columns in zip(teleport, right.chunk(len(teleport), 1), strict=True):
        system = (1 - a) * weight, (1 - a) * shift + a * mass, columns
        if parts.topology.directed:
            solutions.append(shifted_solve(signal.graph._topology, parts.power == 0, *system, tol))
        else:
            solutions.append(linear_solve(SymmetricSystem(parts.topology, tol, False), *system))
    return parts.scale(torch.cat(solutions, 1), 1 - parts.power)
