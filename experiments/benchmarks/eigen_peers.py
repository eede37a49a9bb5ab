"""Gradient-free eigensolvers, each tuned to the quickest setting that passes the accuracy test."""

import math
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pyamg
import scipy.sparse as sp
from scipy.sparse import linalg
from threadpoolctl import threadpool_limits

from .common import EdgeList, alarm, best_time, in_child, walk_matrix

PAIRS, TOL = 16, 1e-3
Pairs = tuple[np.ndarray, np.ndarray]
_ROUNDING = 2 * np.finfo(np.float32).eps
_TOLERANCES = [1e-2, 2e-3, 9e-4, 3e-4, 1e-4, 1e-5]


def _shifted_laplacian(edges: EdgeList, dtype: type, shift: float) -> tuple[sp.csr_array, np.ndarray]:
    walk, root = walk_matrix(edges, dtype)
    return sp.eye_array(edges.num_nodes, dtype=dtype, format="csr") * dtype(1 + shift) - walk, root


def _start(edges: EdgeList, dtype: type, *shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((edges.num_nodes, *shape), dtype)


def arpack(edges: EdgeList, tol: float, dtype: type, basis: int) -> Pairs:
    walk, _ = walk_matrix(edges, dtype)
    values, vectors = linalg.eigsh(walk, PAIRS, which="LA", tol=tol, ncv=basis, v0=_start(edges, dtype))
    return 1 - values.astype(float), vectors


def shift_invert(edges: EdgeList, tol: float, dtype: type, ordering: str) -> Pairs:
    shift = 1e-5
    matrix, _ = _shifted_laplacian(edges, dtype, shift)
    factor = linalg.splu(matrix.T, ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = linalg.LinearOperator(matrix.shape, factor.solve, dtype=dtype)
    values, vectors = linalg.eigsh(matrix, PAIRS, sigma=0, OPinv=inverse, tol=tol, v0=_start(edges, dtype))
    return values.astype(float) - shift, vectors


def amg_lobpcg(edges: EdgeList, tol: float) -> Pairs:
    shift = 1e-5
    matrix, root = _shifted_laplacian(edges, np.float64, shift)
    cycle = pyamg.smoothed_aggregation_solver(matrix, B=root[:, None], max_coarse=100).aspreconditioner()
    start = _start(edges, np.float64, PAIRS)
    start[:, 0] = root
    values, vectors = linalg.lobpcg(matrix, start, M=cycle, tol=tol, largest=False, maxiter=500)
    return values - shift, vectors


def passes(edges: EdgeList, reference: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> bool:
    """Every residual, and every eigenvalue's error, is within `TOL` of the largest eigenvalue, or at rounding."""
    vectors = vectors / np.linalg.norm(vectors.astype(float), axis=0)
    residuals = np.linalg.norm(
        vectors * (1 - values.astype(float)) - walk_matrix(edges, np.float64)[0] @ vectors, axis=0
    )
    return max(residuals.max(), np.abs(np.sort(values) - reference).max()) <= TOL * reference[-1] + _ROUNDING


def _tune(
    edges: EdgeList, reference: np.ndarray, solve: Callable[..., Pairs], scale: float, limit: float, record: Callable
) -> None:
    def run(tol: float) -> Pairs:
        with alarm(limit):
            return solve(edges, tol * scale)

    for tol in _TOLERANCES:
        if passes(edges, reference, *run(tol)):
            for threads in (None, 1) if edges.num_nodes < 20_000 else (None,):
                with threadpool_limits(threads, "blas"):
                    record(best_time(partial(run, tol)))
            return


def tuned_times(edges: EdgeList, reference: np.ndarray, limit: float) -> dict[str, float]:
    """Seconds for each peer; `inf` if it needs over `limit`, or is well behind the best peer so far."""
    top = float(reference[-1])
    inverted = [(np.float32, "MMD_AT_PLUS_A"), (np.float64, "MMD_AT_PLUS_A")]
    plain = [(np.float32, 48), (np.float32, 33), (np.float64, 48)]
    peers = {
        "shift-invert": [(partial(shift_invert, dtype=dtype, ordering=order), 1.0) for dtype, order in inverted],
        "ARPACK": [(partial(arpack, dtype=dtype, basis=basis), top) for dtype, basis in plain],
        "LOBPCG+AMG": [(amg_lobpcg, top * 0.1)],
    }
    times = dict.fromkeys(peers, math.inf)
    with warnings.catch_warnings(action="ignore"):
        for name in sorted(peers, key=lambda name: name != ("shift-invert" if top < 1e-3 else "ARPACK")):
            for solve, scale in peers[name]:
                times[name] = min(times[name], in_child("fork", _tune, edges, reference, solve, scale, limit))
                limit = min(limit, 1.3 * times[name] + 0.05)
    return times
