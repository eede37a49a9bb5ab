"""What the low eigenvalues say about a graph's cuts, walks and clusters."""

import math

import torch
from torch import Tensor

from ..._graph import GraphLike, checks, read_graph
from ..embedding.eigenpairs import decompose, default_tolerance
from ..guarded import power
from ..host import iterative, public
from ..normalize import Norm, degree_of, require_undirected
from ..parts import detached
from ..strays import isolate_strays


@iterative
def spectral_gap(g: GraphLike, norm: Norm = "sym") -> Tensor:
    """λ₂, the second smallest eigenvalue of the Laplacian, which is 0 on a disconnected graph.

    Args:
        g: an undirected graph of at least 2 nodes, in any form that `as_graph` takes.
        norm: `"none"`, `"sym"`, `"rw"` or `"col"`, as for `laplacian`.

    Returns:
        A scalar, or `(B,)` for a batch. It is differentiable in the weights.

    >>> ts.spectral_gap(ts.graphs.clique(5))
    tensor(1.2500)
    """
    g = read_graph(g)
    if g.num_nodes < 2:
        raise ValueError(f"a spectral gap needs at least 2 nodes, got {g.num_nodes}")
    values = decompose(require_undirected(g), 2, norm, tol=default_tolerance(g.dtype))[0][:, 1, 1]
    return g._per_graph(values.to(g.dtype, copy=True))


@iterative
def cheeger_bounds(g: GraphLike) -> tuple[Tensor, Tensor]:
    """`(λ₂ / 2, √(2 λ₂))`. The least conductance, and that of the Fiedler sweep, lie between them.

    >>> ts.cheeger_bounds(ts.graphs.cycle(4))
    (tensor(0.5000), tensor(1.4142))
    """
    gap = spectral_gap(g)
    return gap / 2, power(2 * gap, 0.5)


@public
def mixing_time(g: GraphLike, eps: checks.Scalar = 0.25) -> Tensor:
    """After this many steps a lazy walk from any node is within `eps` of its limit π, in total variation distance.

    The bound is `(2 / λ₂) ln(1 / (2 eps √min π))`, and `inf` on a disconnected graph. Differentiable in the weights.

    >>> ts.mixing_time(ts.graphs.cycle(4))
    tensor(2.7726)
    """
    g = read_graph(g)
    eps, gap, degree, members = (
        checks.scalar("eps", eps, g.device, 0, 1, strict=True),
        spectral_gap(g),
        degree_of(g),
        g._members,
    )
    degree = degree.where(degree > 0, 1)
    rarest = g._per_graph(members.max((members.spread(members.sum(degree)) / degree)[:, None])[:, 0])
    steps = (rarest.clamp_min(1).log() / 2 - (2 * eps).log()).clamp_min(0) * 2 / gap.where(gap > 0, 1)
    return steps.where(gap > 0, math.inf).to(g.dtype)


@public
def suggest_k(g: GraphLike, max_k: int = 20) -> Tensor:
    """The number of clusters, from 2 to `max_k`, after which the eigenvalues of `L_sym` make their largest step.

    Steps are taken between square roots, as Cheeger's inequality suggests. Stray components do not count, and more
    other components than `max_k` give `max_k`.

    Args:
        g: an undirected graph of at least 3 nodes, in any form that `as_graph` takes.
        max_k: at least 2.

    Returns:
        An integer scalar, or `(B,)` for a batch. It has no gradient.

    >>> ts.suggest_k(ts.graphs.block_model([30, 30, 30], 0.5, 0.02)[0])
    tensor(3)
    """
    g, max_k = read_graph(g), checks.integer("max_k", max_k, 2)
    if g.num_nodes < 3:
        raise ValueError(f"suggest_k needs at least 3 nodes, got {g.num_nodes}")
    (core, strays), count = isolate_strays(detached(require_undirected(g)), max_k), min(max_k + 1, g.num_nodes)
    matrix = decompose(core, count, "sym", skip_isolated=strays is not None, tol=1e-3, dtype=torch.float32)[0]
    steps = g._per_graph(matrix.diagonal(0, 1, 2)).sqrt().diff()[..., 1:]
    return (steps.argmax(-1) + 2).where(steps.amax(-1) > 0, steps.shape[-1] + 1)
