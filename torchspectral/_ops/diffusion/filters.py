"""Filters with a response of the caller's choice."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from ..._graph import GraphLike, checks
from ..._solvers.escalation import log
from ..compiled import shapes
from ..compiled.operators import compilable
from ..embedding.eigenpairs import within_size
from ..host import public
from ..normalize import Norm, require_undirected
from .responses import checked_response, surveyed_degree
from .signal import Signal

Basis = Literal["chebyshev", "monomial"]
BASES = ("chebyshev", "monomial")


@compilable(shapes.like("x"))
@public
def polynomial_filter(
    g: GraphLike,
    x: Any,
    coefficients: Any,
    norm: Norm = "sym",
    *,
    basis: Basis = "chebyshev",
    tau: checks.Scalar = 0,
    mass: Any = None,
) -> Tensor:
    """`Σ c_k T_k(2 L / λ_max − I) x`, or with `basis="monomial"`, `Σ c_k L^k x`.

    λ_max is 2 for normalized Laplacians. Otherwise it is each graph's largest `(2 d_i + tau) / mass_i`.
    `coefficients` is `(K + 1,)`, or `(K + 1, channels)`. Differentiable in x, the coefficients, the weights,
    `tau` and `mass`.

    >>> ts.polynomial_filter(ts.graphs.path(2), torch.tensor([1.0, 0.0]), [2.0, 1.0])
    tensor([ 2., -1.])
    """
    checks.one_of("basis", basis, BASES)
    signal = Signal(g, x, norm, tau, mass)
    g = require_undirected(signal.graph)
    coefficients = checks.hyperparameter("coefficients", coefficients, checks.HOST)
    if not coefficients.dim() or not len(coefficients):
        raise ValueError(f"coefficients must have shape (K + 1,) or (K + 1, channels), got {tuple(coefficients.shape)}")
    coefficients = signal.flatten_channels("each of the coefficients", coefficients)
    if basis == "monomial":
        log.debug("filter: Horner's rule of degree %d", len(coefficients) - 1)
        *lower, highest = coefficients.to(signal.rows)
        result = highest * signal.rows
        for coefficient in reversed(lower):
            result = signal.parts.apply(result) + coefficient * signal.rows
        return signal.finish(result)
    if signal.is_walk or not g.num_nodes:
        return signal.finish(signal.series(coefficients))
    members = g._members
    largest = members.spread(members.max(signal.node_bounds()[:, None])[:, 0])
    return signal.finish(
        signal.series(coefficients, mass=signal.parts.pencil()[2] * largest.where(largest > 0, 2.0) / 2)
    )


@public
def spectral_filter(
    g: GraphLike,
    x: Any,
    fn: Callable[[Tensor], Tensor],
    norm: Norm = "sym",
    *,
    k: int | None = None,
    tol: float | None = None,
    tau: checks.Scalar = 0,
    mass: Any = None,
) -> Tensor:
    """`fn(L) x = V fn(Λ) Vᵀ x`, for the Laplacian `L = laplacian(g, norm, tau=tau, mass=mass)`.

    Without k, `fn` is expanded in a Chebyshev series, which finds every feature wider than 1/5000 of the spectrum's
    range. A response with jumps has no such series, and needs k or a graph of at most 4,096 nodes.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        x: a signal of shape `(n, ...)`.
        fn: maps `(N,)` eigenvalues, one by one, to gains `(N,)` or `(N, channels)`. It is called several times.
        norm: `"none"`, `"sym"`, `"rw"` or `"col"`.
        k: act on the k lowest eigenpairs, and drop the rest.
        tol: bounds the error relative to x and the largest gain; by default 1e-5, or 1e-12 in float64. With k, it is
            that of `eigenpairs`.
        tau: at least 0; `τI` is added to both L and D.
        mass: `(n,)` positive numbers M, which take the place of `norm` and give `M⁻¹ L`.

    Returns:
        A signal like x. It is differentiable in x, the weights, `tau`, `mass` and whatever `fn` uses, at repeated
        eigenvalues too unless k cuts an eigenspace.

    >>> ts.spectral_filter(ts.graphs.path(2), torch.tensor([1.0, 0.0]), lambda values: 1 / (1 + values))
    tensor([0.6667, 0.3333])
    """
    signal = Signal(g, x, norm, tau, mass, tol)
    g, dtype = require_undirected(signal.graph), torch.promote_types(signal.dtype, torch.float32)
    response, signal.parameter_device = checked_response(fn, dtype, signal.flatten_channels), g.device
    if k is not None:
        return signal.finish(signal.on_eigenpairs(response, within_size(g, k), tol)[0])
    least = surveyed_degree(response, signal.bound, g.device, signal.tol, noise := torch.finfo(dtype).eps)
    result = signal.expanded(response, least=least, noise=noise)
    if result is None:
        result = signal.on_all_eigenpairs(response, "smooth fn, raise tol, or pass k")
    return signal.finish(result)
