"""Gradient-free Laplacian solvers. Each maps an edge list and `(n, columns)` loads to potentials, set-up included."""

from collections.abc import Callable
from functools import partial

import approx_chol
import apxchol
import numpy as np
import pyamg
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from .common import EdgeList

RESIDUAL = 1e-6
_MAX_STEPS = 5000


def laplacian(edges: EdgeList, dtype: type = np.float64) -> sp.csr_array:
    (i, j), weight, n = edges.edge_index.numpy().astype(np.int32), edges.weight.numpy().astype(dtype), edges.num_nodes
    nodes, degree = np.arange(n, dtype=np.int32), (np.bincount(i, weight, n) + np.bincount(j, weight, n)).astype(dtype)
    index = np.concatenate([i, j, nodes]), np.concatenate([j, i, nodes])
    return sp.csr_array((np.concatenate([-weight, -weight, degree]), index), (n, n))


def residual(matrix: sp.csr_array, x: np.ndarray, b: np.ndarray) -> float:
    """The largest relative residual of a column."""
    return float((np.linalg.norm(matrix @ x - b, axis=0) / np.linalg.norm(b, axis=0)).max())


def block_cg(matrix: sp.csr_array, precondition: Callable, b: np.ndarray) -> np.ndarray:
    """On a vector, or on all columns of a block at once. It is quicker than SciPy's `cg`."""
    dot = np.dot if b.ndim == 1 else partial(np.einsum, "ij,ij->j")
    x, r, goal = np.zeros_like(b), b.copy(), RESIDUAL**2 * dot(b, b)
    p = precondition(r)
    energy = dot(r, p)
    for _ in range(_MAX_STEPS):
        image = matrix @ p
        step = energy / dot(p, image)
        x += step * p
        image *= step
        r -= image
        if (dot(r, r) <= goal).all():
            break
        z = precondition(r)
        previous, energy = energy, dot(r, z)
        p *= energy / previous
        p += z
    return x


def _by_column(solve: Callable, b: np.ndarray) -> np.ndarray:
    return np.stack([solve(column) for column in np.ascontiguousarray(b.T)]).T


def jacobi(edges: EdgeList, b: np.ndarray, block: bool = False) -> np.ndarray:
    matrix = laplacian(edges)
    inverse = 1 / matrix.diagonal()
    if block:
        return block_cg(matrix, lambda r: inverse[:, None] * r, b)
    return _by_column(partial(block_cg, matrix, lambda r: inverse * r), b)


def with_apxchol(edges: EdgeList, b: np.ndarray) -> np.ndarray:
    solver = apxchol.factorize(laplacian(edges).T, keep_factor=False)
    return _by_column(lambda column: solver.solve(column, rtol=RESIDUAL, maxiter=_MAX_STEPS).x, b)


def with_approx_chol(edges: EdgeList, b: np.ndarray, split: int) -> np.ndarray:
    matrix = laplacian(edges)
    factor = approx_chol.factorize(matrix, approx_chol.Config(split=split))
    return _by_column(partial(block_cg, matrix, factor.solve), b)


def with_pyamg(edges: EdgeList, b: np.ndarray, build: Callable) -> np.ndarray:
    matrix = laplacian(edges)
    return _by_column(partial(block_cg, matrix, build(matrix).aspreconditioner().matvec), b)


def superlu(edges: EdgeList, b: np.ndarray) -> np.ndarray:
    grounded = laplacian(edges)[1:, 1:].T
    factor = splu(grounded, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return np.vstack([np.zeros((1, b.shape[1])), factor.solve(b[1:])])


PEERS = {
    "apxchol": with_apxchol,
    "Jacobi CG": jacobi,
    "block Jacobi CG": partial(jacobi, block=True),
    "approx-chol": partial(with_approx_chol, split=1),
    "approx-chol, split 2": partial(with_approx_chol, split=2),
    "SuperLU": superlu,
    "PyAMG classical": partial(with_pyamg, build=pyamg.ruge_stuben_solver),
    "PyAMG aggregation": partial(with_pyamg, build=pyamg.smoothed_aggregation_solver),
}
