"""Embeddings made of eigenvectors."""

from typing import Any

import torch
from torch import Tensor

from ..._autograd.constant import label_components
from ..._autograd.weights import structure_of
from ..._compat import is_tracked
from ..._graph import Graph, GraphLike, checks, read_graph
from ..compiled import shapes
from ..compiled.operators import compilable
from ..construct.structure import density_normalize
from ..host import iterative
from ..normalize import Norm, degree_of, require_undirected, without_edges
from ..strays import isolate_strays
from .eigenpairs import apply_function, decompose


@compilable(shapes.per_node("k"))
@iterative
def spectral_embedding(
    g: GraphLike,
    k: int,
    norm: Norm = "rw",
    *,
    skip_null: bool = False,
    init: Any = None,
    tol: float | None = None,
    tau: checks.Scalar = 0,
    mass: Any = None,
) -> Tensor:
    """Laplacian eigenmaps: the k eigenvectors after the first, by default those of `L v = λ D v`.

    Stray components, such as isolated nodes and padding, are left out and get zeros. If several components remain,
    the leading columns tell them apart.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        k: the number of columns.
        norm: `"none"`, `"sym"`, `"rw"` or `"col"`, as for `laplacian`.
        skip_null: keep every component, and start after all of their null vectors.
        init: `(n, k)`, the embedding of a similar graph, as a warm start whose signs are followed.
        tol: as for `eigenpairs`.
        tau: at least 0; `τI` is added to both L and D.
        mass: `(n,)` positive numbers M, which take the place of `norm`: `L v = λ M v`.

    Returns:
        `(n, k)`, padded with zeros where there are fewer vectors. It is differentiable in the weights, `tau` and
        `mass`; losses of distances are exact at repeated eigenvalues too, unless k cuts an eigenspace.

    >>> ts.spectral_embedding(ts.graphs.path(2), 2)
    tensor([[ 0.7071,  0.0000],
            [-0.7071,  0.0000]])
    """
    g, k = require_undirected(read_graph(g)), checks.integer("k", k)
    # With a shift nothing is null, and the first vector is still the trivial one.
    drop = int(not skip_null or bool(checks.scalar("tau", tau, g.device, 0) > 0))
    core, strays = (g, None) if skip_null else isolate_strays(g, k)
    settings = {"init": init, "tol": tol, "tau": tau, "mass": mass, "dtype": g.dtype}
    vectors = decompose(core, k, norm, drop=drop, skip_null=skip_null, skip_isolated=strays is not None, **settings)[1]
    return g._per_node(vectors.to(g.dtype, copy=True))


@compilable(shapes.per_node("k"))
@iterative
def diffusion_map(
    g: GraphLike, k: int, t: checks.Scalar = 1, *, alpha: checks.Scalar = 0, tol: float | None = None
) -> Tensor:
    """Coifman and Lafon's diffusion map: `spectral_embedding(g, k)` times `√vol |1 − λ|^t`.

    With all `n − 1` columns, distances are diffusion distances after t steps. Stray components are left out, of the
    volume too, and get zeros.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        k: the number of columns.
        t: the time, any number from 0 up.
        alpha: at least 0; first apply `density_normalize(g, alpha)`.
        tol: as for `eigenpairs`.

    Returns:
        `(n, k)`, padded with zeros where there are fewer vectors. It is differentiable in the weights, `t` and
        `alpha`; losses of distances are exact at repeated eigenvalues too, unless k cuts an eigenspace.

    >>> ts.diffusion_map(ts.graphs.path(2), 1)
    tensor([[ 1.0000],
            [-1.0000]])
    """
    g, k = require_undirected(read_graph(g)), checks.integer("k", k)
    t, dtype = checks.scalar("t", t, g.device, 0), g.dtype
    g, strays = isolate_strays(g, k)
    if isinstance(alpha, Tensor) or alpha != 0:
        g = density_normalize(g.to(torch.float64), alpha)
    matrix, vectors = decompose(g, k, "rw", drop=1, skip_isolated=strays is not None, tol=tol, dtype=dtype)
    volume = g._members.spread(g._members.sum(degree_of(g)))
    volume = volume.where(volume > 0, 1.0)
    steps = _absolute_power(torch.eye(k, dtype=matrix.dtype, device=g.device) - matrix, t, 1e-14)
    return _scaled_embedding(g, vectors, steps, volume).to(dtype)


@compilable(shapes.per_node("k"))
@iterative
def commute_embedding(g: GraphLike, k: int, *, tol: float | None = None) -> Tensor:
    """The first k eigenvectors of L with `λ > 0`, times `√(vol / λ)`, where vol is that of the node's component.

    With all of them, squared distances within a component are commute times. Differentiable in the weights;
    losses of distances are exact at repeated eigenvalues too, unless k cuts an eigenspace.

    >>> ts.commute_embedding(ts.graphs.path(2), 1)
    tensor([[ 0.7071],
            [-0.7071]])
    """
    g, k = require_undirected(read_graph(g)), checks.integer("k", k)
    labels = label_components(*structure_of(g)[:2])
    matrix, vectors = decompose(g, k, "none", skip_null=True, tol=tol)
    degree = degree_of(without_edges(g, lambda tails, heads: labels[tails] != labels[heads]))
    volume = torch.zeros_like(degree).scatter_add(0, labels, degree).gather(0, labels)
    return _scaled_embedding(g, vectors, _absolute_power(matrix, -0.5, 0.0), volume.where(volume > 0, 1.0)).to(g.dtype)


def _scaled_embedding(g: Graph, vectors: Tensor, matrix: Tensor, volume: Tensor) -> Tensor:
    return g._per_node(g._members.combine(vectors, matrix) * volume.sqrt().to(vectors.dtype)[:, None])


def _absolute_power(matrix: Tensor, exponent: checks.Scalar, zero: float) -> Tensor:
    """`|matrix|^exponent` for the matrix of `decompose`. Eigenvalues up to `zero` count as 0."""
    base = matrix.diagonal(0, 1, 2)[:, :, None]
    present = base.abs() > zero
    safe = base.where(present, 1.0)
    derivatives = [safe.abs().pow(exponent) * (present | (exponent == 0))]
    for order in range(2 * is_tracked(matrix)):
        derivatives.append((exponent - order) * derivatives[-1] / safe)
    return apply_function(matrix, derivatives, torch.eye(base.shape[1], dtype=base.dtype, device=base.device))
