"""Classical scaling, and the manifold embeddings of Tenenbaum et al. and of Roweis and Saul."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._autograd.paths import path_sums
from ..._compat import is_tracked, raw, untracked
from ..._graph import checks
from ..construct.points import MAX_NEAR_PAIRS, Cloud
from ..guarded import power
from ..host import public
from .eigenpairs import apply_function
from .eigsh import lowest_pairs, symmetric_matrix

MAX_ISOMAP_POINTS = 16_384


def _principal(gram: Tensor, k: int, dtype: torch.dtype) -> Tensor:
    """The top k eigenvectors of the centred matrix, each times the root of its eigenvalue if that is positive."""
    means = (wide := gram.to(torch.float64, copy=True)).mean(1)
    matrix, vectors = lowest_pairs(
        wide.neg_().add_(means).add_(means[:, None] - means.mean()),
        None,
        len(gram),
        checks.integer("k", k),
        tol=0 if dtype == torch.float64 else 1e-8,
    )
    values = -matrix.diagonal()[None, :, None]
    is_positive = values > 1e-12 * values.abs().max()
    root = values.where(is_positive, 1).sqrt()
    # Of √(−λ), for the eigenvalues λ of the negated matrix.
    derivatives = [part * is_positive for part in (root, -0.5 / root, -0.25 / root**3)]
    return (
        vectors
        @ apply_function(matrix[None], derivatives, torch.eye(k, dtype=means.dtype, device=gram.device)[None])[0]
    ).to(dtype)


@public
def kernel_pca(kernel: Any, k: int) -> Tensor:
    """The principal components `V √Λ` of the points behind a kernel, from the top eigenpairs of the centred matrix.

    Args:
        kernel: a symmetric `(n, n)` matrix.
        k: the number of columns, at most n.

    Returns:
        `(n, k)`, differentiable in the kernel. A direction whose eigenvalue is not positive comes out as 0.

    >>> x = torch.tensor([[0.0], [1.0], [5.0]])
    >>> ts.kernel_pca(x @ x.T, 1).T
    tensor([[-2., -1.,  3.]])
    """
    kernel, dtype = symmetric_matrix("kernel", kernel)
    return _principal(kernel, k, dtype)


@public
def mds(distances: Any, k: int) -> Tensor:
    """Classical scaling: `kernel_pca(−distances² / 2, k)`.

    Args:
        distances: a symmetric, non-negative `(n, n)` matrix.
        k: the number of columns, at most n.

    Returns:
        `(n, k)`, differentiable in the distances. A direction whose eigenvalue is not positive comes out as 0.

    >>> ts.mds(torch.tensor([[0.0, 1.0, 5.0], [1.0, 0.0, 4.0], [5.0, 4.0, 0.0]]), 1).T
    tensor([[-2., -1.,  3.]])
    """
    distances, dtype = symmetric_matrix("distances", distances, 0)
    return _principal(distances.double().square().div_(-2), k, dtype)


def _neighbour_arcs(x: Any, neighbors: int) -> tuple[Cloud, Tensor]:
    if np.ndim(x) != 2 or len(x) < 2:
        raise ValueError(f"x must have shape (n, d) with n at least 2, got {tuple(np.shape(x))}")
    cloud = Cloud(x, None)
    return cloud, cloud.choices(checks.integer("neighbors", neighbors))[0]


@public
def isomap(x: Any, k: int, *, neighbors: int = 10) -> Tensor:
    """Isomap: `mds` of the shortest paths through the neighbour graph of the rows of x, which must be connected.

    Args:
        x: points of shape `(n, d)`. The work is quadratic, so n is limited to 16,384.
        k: the number of columns.
        neighbors: of each point; all others if there are fewer.

    Returns:
        `(n, k)`, differentiable in x.

    >>> ts.isomap(torch.tensor([[0.0, 0.0], [1.0, 0.0], [1.0, 4.0]]), 1, neighbors=1).T
    tensor([[-2., -1.,  3.]])
    """
    import scipy.sparse as sp
    from scipy.sparse.csgraph import dijkstra

    if np.ndim(x) == 2 and len(x) > MAX_ISOMAP_POINTS:
        raise ValueError(f"x has {len(x)} points, over the limit of {MAX_ISOMAP_POINTS}; use lle or spectral_embedding")
    cloud, arcs = _neighbour_arcs(x, neighbors)
    (topology, squares), n = cloud.pairs(arcs), cloud.size
    if topology.pieces.count > 1:
        raise ValueError(
            f"the neighbour graph has {topology.pieces.count} components; raise neighbors above {neighbors}"
        )
    lengths, tracked = (
        power(squares, 0.5)[topology.csr.edges],
        is_tracked(squares),
    )
    with untracked():
        slots = raw(lengths).numpy(force=True), *(part.view(np.int32) for part in topology.csr.arrays[1::-1])
        search = partial(dijkstra, sp.csr_array(slots, (n, n)), return_predecessors=tracked)
        found = torch.empty(n, n, dtype=torch.int32 if tracked else torch.float64, device=squares.device)
        for sources in np.array_split(np.arange(n), -(-n // 128)):  # A few at a time, which lets Ctrl-C through.
            rows = search(indices=sources)
            found[sources[0] : sources[-1] + 1] = torch.from_numpy(rows[1] if tracked else rows)
    distances = path_sums(topology.csr, found, lengths) if tracked else found
    gram = distances.square() / -2
    return _principal((gram + gram.T) / 2 if tracked else gram, k, cloud.dtype)


@public
def lle(x: Any, k: int, *, neighbors: int = 10, reg: checks.Scalar = 1e-3) -> Tensor:
    """Locally linear embedding: the lowest eigenvectors of `(I − W)ᵀ (I − W)` after the constant.

    Each row of W rebuilds a point as an affine mix of its neighbours.

    Args:
        x: points of shape `(n, d)`.
        k: the number of columns, below n.
        neighbors: of each point; all others if there are fewer.
        reg: above 0; that share of its trace is added to the neighbours' Gram matrix.

    Returns:
        `(n, k)` orthonormal vectors, differentiable in x and `reg`.

    >>> ts.lle(torch.linspace(0, 1, 30)[:, None].square(), 1, neighbors=4).diff(dim=0).sign().unique()
    tensor([1.])
    """
    if np.ndim(x) == 2 and len(x) * min(checks.integer("neighbors", neighbors), len(x)) ** 2 > MAX_NEAR_PAIRS:
        raise ValueError(f"neighbors is too large: points × neighbors² is limited to 2**28, and x has {len(x)} points")
    (cloud, arcs), k = _neighbour_arcs(x, neighbors), checks.integer("k", k)
    n, points, reg = cloud.size, cloud.x.double(), checks.scalar("reg", reg, arcs.device, 0, strict=True)
    if k >= n:
        raise ValueError(f"k is too large: {k} vectors after the constant were asked of {n} points")
    neighbors = arcs.shape[1] // n
    nodes = torch.cat([arcs[0, ::neighbors, None], arcs[1].view(n, neighbors)], 1)
    offsets = points[nodes[:, 1:]] - points[nodes[:, :1]]
    gram = offsets @ offsets.mT
    trace = gram.diagonal(0, 1, 2).sum(1)[:, None, None]
    gram = gram / trace.where(trace > 0, 1) + reg * torch.eye(neighbors, dtype=gram.dtype, device=gram.device)
    mix = torch.linalg.solve(gram, gram.new_ones(n, neighbors, 1))[..., 0]
    row = torch.cat([mix.new_ones(n, 1), -mix / mix.sum(1, keepdim=True)], 1)
    index = torch.stack(torch.broadcast_tensors(nodes[:, :, None], nodes[:, None])).flatten(1)
    vectors = lowest_pairs((row[:, :, None] * row[:, None]).flatten(), index, n, k + 1, sigma=0.0)[1]
    # Where more eigenvalues are 0, as on a disconnected graph, the constant is mixed among them. A reflection frees it.
    axis = vectors.sum(0) / vectors.sum(0).norm()
    axis = axis + torch.eye(1, k + 1, dtype=axis.dtype, device=axis.device)[0] * torch.where(axis[0] < 0, -1, 1)
    return (vectors - (vectors @ axis)[:, None] * axis / axis[0].abs())[:, 1:].to(cloud.dtype)
