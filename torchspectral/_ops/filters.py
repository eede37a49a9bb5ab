"""Filters with a response of the caller's choice."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from .._graph import GraphLike, checks
from .._graph.tracing import eager
from .eigen import within_size
from .filtering import Signal
from .normalize import Norm, require_undirected

Basis = Literal["chebyshev", "monomial"]
BASES = ("chebyshev", "monomial")


@eager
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
    coefficients = checks.hyperparameter("coefficients", coefficients, g.device)
    if not coefficients.dim() or not len(coefficients):
        raise ValueError(f"coefficients must have shape (K + 1,) or (K + 1, channels), got {tuple(coefficients.shape)}")
    coefficients = signal.flatten_channels("each of the coefficients", coefficients)
    if basis == "monomial":
        *lower, highest = coefficients.to(signal.rows.dtype)
        result = highest * signal.rows
        for coefficient in reversed(lower):
            result = signal.parts.apply(result) + coefficient * signal.rows
        return signal.finish(result)
    if signal.is_walk or not g.num_nodes:
        return signal.finish(signal.series(coefficients))
    members = g._topology.members
    largest = members.spread(members.max(signal.node_bounds()[:, None])[:, 0])
    return signal.finish(
        signal.series(coefficients, mass=signal.parts.pencil()[2] * largest.where(largest > 0, 2.0) / 2)
    )


@eager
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
    """`fn(L) x`. `fn` maps `(N,)` eigenvalues, one by one, to gains `(N,)` or `(N, channels)`.

    Without k, `fn` is expanded in a series within `tol`, as for `heat`; one that is not smooth needs k or a
    graph of at most 2,048 nodes. With k, the filter acts on the k lowest eigenpairs and drops the rest, and
    `tol` is that of `eigenpairs`. Differentiable in x, the weights, `tau`, `mass` and whatever `fn` uses, at
    repeated eigenvalues too unless k cuts an eigenspace.

    >>> ts.spectral_filter(ts.graphs.path(2), torch.tensor([1.0, 0.0]), lambda values: 1 / (1 + values))
    tensor([0.6667, 0.3333])
    """
    signal = Signal(g, x, norm, tau, mass, tol)
    g, dtype = require_undirected(signal.graph), torch.promote_types(signal.dtype, torch.float32)
    if not callable(fn):
        raise TypeError(f"fn must be a function of a tensor of eigenvalues, got {type(fn).__name__}")

    def response(values: Tensor) -> Tensor:
        gains = fn(values[:, 0].to(dtype))
        if not isinstance(gains, Tensor) or gains.shape[:1] != values.shape[:1]:
            raise ValueError(
                f"fn must return a tensor with one row per eigenvalue, got {getattr(gains, 'shape', gains)}"
            )
        checks.in_range("fn(eigenvalues)", checks.tensor("fn(eigenvalues)", gains))
        return signal.flatten_channels("each gain of fn", gains.double())

    if k is not None:
        return signal.finish(signal.on_eigenpairs(response, within_size(g, k), tol)[0])
    result = signal.expanded(response, noise=torch.finfo(dtype).eps)
    if result is None:
        result = signal.on_all_eigenpairs(response, "smooth fn, raise tol, or pass k")
    return signal.finish(result)
