"""What a user of SciPy, NumPy or plain torch would call for the same results, without gradients."""

import math
from collections.abc import Callable
from functools import partial

import approx_chol
import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse import csgraph, linalg
from scipy.special import ive
from torch import Tensor

from ..solve_peers import block_cg
from .inputs import CLASSES, Inputs

Matrix = sp.csr_array


def scaled(a: Matrix, left: np.ndarray, right: np.ndarray) -> Matrix:
    return sp.csr_array((a.data * left.repeat(np.diff(a.indptr)) * right[a.indices], a.indices, a.indptr), a.shape)


def degree(a: Matrix) -> np.ndarray:
    return a @ np.ones(a.shape[0], a.dtype)


def walk(a: Matrix, left: float = 0.5) -> Matrix:
    mass = np.maximum(degree(a), 1e-30)
    return scaled(a, mass**-left, mass ** (left - 1))


def laplacian(a: Matrix, shift: np.ndarray | float = 0) -> Matrix:
    return (sp.diags_array(degree(a) + shift) - a).tocsr()


def torch_walk(a: Matrix, left: float = 0.5) -> Tensor:
    """An isolated node keeps its value."""
    matrix = walk(a, left)
    if (isolated := np.diff(a.indptr) == 0).any():
        matrix = matrix + sp.diags_array(isolated.astype(a.dtype))
    return torch.sparse_csr_tensor(*map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data)), a.shape)


def steps(job: Inputs, count: int, pace: float, restart: bool, left: float = 0.5) -> Tensor:
    matrix, z = torch_walk(job.matrix, left), job.x
    for _ in range(count):
        z = torch.addmm(job.x if restart else z, matrix, z, beta=1 - pace, alpha=pace)
    return z


def chebyshev(job: Inputs, coefficients: list[float]) -> Tensor:
    """The series in `L_sym − I`, which is minus the walk."""
    matrix, previous = torch_walk(job.matrix), job.x
    current = -(matrix @ previous)
    total = coefficients[0] * previous + coefficients[1] * current
    for coefficient in coefficients[2:]:
        previous, current = current, torch.addmm(previous, matrix, current, beta=-1, alpha=-2)
        total.add_(current, alpha=coefficient)
    return total


def heat(job: Inputs, t: float) -> Tensor:
    terms = [(2 - (k == 0)) * (-1) ** k * ive(k, t) for k in range(100)]
    return chebyshev(job, [term for term in terms if abs(term) > 1e-6])


def ppr(job: Inputs, teleport: float) -> Tensor:
    root = math.sqrt(1 - (1 - teleport) ** 2)
    ratio = (1 - root) / (1 - teleport)
    count = math.ceil(math.log(1e-5 * (1 - ratio)) / math.log(ratio))
    return chebyshev(job, [(2 - (k == 0)) * teleport / root * (-ratio) ** k for k in range(count)])


def fixed_point(matrix: Matrix, source: np.ndarray, order: int) -> np.ndarray:
    """Power iteration on `x = matrix x + source`, to a relative change of 1e-6, normalized."""
    x, change = source, math.inf
    while change > 1e-6 * np.abs(x).sum():
        x, previous = matrix @ x + source, x
        change = np.abs(x - previous).sum()
    return x / np.linalg.norm(x, order)


def _superlu(matrix: Matrix) -> Callable:
    return linalg.splu(matrix.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve


def _arpack(job: Inputs, k: int, normalized: bool = True) -> np.ndarray:
    matrix = walk(job.matrix) if normalized else -laplacian(job.matrix)
    scale = 1 if normalized else 2 * degree(job.matrix).max()
    matrix = matrix if normalized else sp.eye_array(job.n, dtype=np.float32) + matrix / scale
    values = linalg.eigsh(matrix, k, which="LA", tol=1e-3 * job.top / scale, ncv=min(max(3 * k, 24), job.n - 1))[0]
    return np.sort(1 - values) * scale


def _shift_invert(job: Inputs, k: int, normalized: bool = True) -> np.ndarray:
    a, shift = job.matrix.astype(float), 1e-8
    matrix = sp.eye_array(job.n, format="csr") * (1 + shift) - walk(a) if normalized else laplacian(a, shift)
    inverse = linalg.LinearOperator(a.shape, _superlu(matrix), dtype=float)
    return np.sort(linalg.eigsh(matrix, k, sigma=0, OPinv=inverse, tol=1e-3)[0]) - shift


def _lapack(job: Inputs, k: int, normalized: bool = True) -> np.ndarray:
    if job.n > 1000:
        raise MemoryError
    return np.linalg.eigh(csgraph.laplacian(job.matrix.toarray(), normed=normalized))[0][:k]


def eigensolvers(k: int, normalized: bool = True) -> dict[str, Callable]:
    solvers = {"LAPACK": _lapack, "shift-invert": _shift_invert, "ARPACK": _arpack}
    return {name: partial(solver, k=k, normalized=normalized) for name, solver in solvers.items()}


def _with_approx_chol(matrix: Matrix) -> Callable:
    factor = approx_chol.factorize(matrix)
    return lambda b: np.stack([block_cg(matrix, factor.solve, column) for column in np.ascontiguousarray(b.T)]).T


def _with_jacobi(matrix: Matrix) -> Callable:
    inverse = 1 / matrix.diagonal()[:, None]
    return partial(block_cg, matrix, lambda r: inverse * r)


def _with_lapack(matrix: Matrix) -> Callable:
    if matrix.shape[0] > 1000:
        raise MemoryError
    return partial(np.linalg.solve, matrix.toarray())


def solvers(task: Callable[[Inputs, Callable], np.ndarray]) -> dict[str, Callable]:
    """`task(job, factor)` with each way to factor a regular matrix for blocks of loads."""
    ways = {"LAPACK": _with_lapack, "SuperLU": _superlu, "Jacobi CG": _with_jacobi, "approx-chol": _with_approx_chol}
    return {name: partial(task, factor=way) for name, way in ways.items()}


def pseudo_solve(job: Inputs, factor: Callable, b: np.ndarray) -> np.ndarray:
    """Grounds one node of each component."""
    count, labels = csgraph.connected_components(job.matrix, connection="strong")
    means, shift = sp.csr_array((1 / np.bincount(labels)[labels], (labels, np.arange(job.n)))), np.zeros(job.n)
    shift[means.indices[means.indptr[:count]]] = 1
    u = factor(laplacian(job.matrix.astype(float), shift))(b - (means @ b)[labels])
    return u - (means @ u)[labels]


def harmonic(job: Inputs, factor: Callable) -> np.ndarray:
    known, a, u = job.mask.numpy(), job.matrix.astype(float), job.f.double().numpy()[:, None].copy()
    u[~known] = 0
    u[~known] = factor(laplacian(a, 1e-9)[~known][:, ~known])((a @ u)[~known])
    return u


def poisson(job: Inputs, factor: Callable) -> np.ndarray:
    labels = job.labels.numpy()[:, None]
    return pseudo_solve(job, factor, (labels == np.arange(CLASSES)) - (labels >= 0) / CLASSES)


def resistance(job: Inputs, factor: Callable) -> np.ndarray:
    loads = (np.arange(job.n)[:, None] == job.pairs[0].numpy()) * 1.0 - (
        np.arange(job.n)[:, None] == job.pairs[1].numpy()
    )
    return (loads * pseudo_solve(job, factor, loads)).sum(0)


def incidence(job: Inputs) -> Matrix:
    m, ends = len(job.edges.weight), job.edges.edge_index.numpy()
    return sp.csr_array((np.tile([1.0, -1.0], m), ends.T.ravel(), 2 * np.arange(m + 1)), (m, job.n))


def sketch(job: Inputs, factor: Callable, dim: int = 32) -> np.ndarray:
    signs = np.random.default_rng(0).integers(2, size=(len(job.edges.weight), dim), dtype=np.int8) * 2 - 1
    return pseudo_solve(job, factor, incidence(job).T @ (signs * job.edges.weight.sqrt().numpy()[:, None]))


def leverage(job: Inputs, factor: Callable, dim: int = 32) -> np.ndarray:
    return np.square(incidence(job) @ sketch(job, factor, dim)).mean(1) * job.edges.weight.numpy()


def all_resistances(job: Inputs, factor: Callable) -> np.ndarray:
    inverse = pseudo_solve(job, factor, np.eye(job.n))
    return np.add.outer(inverse.diagonal(), inverse.diagonal()) - 2 * inverse


def trace(job: Inputs, factor: Callable) -> np.ndarray:
    probes = np.sign(job.x.double().numpy())
    return (probes * pseudo_solve(job, factor, probes)).sum(0).mean()


def primal_dual(job: Inputs, lam: float, repeats: int = 1, columns: int = 1) -> Tensor:
    """TV proxes by Chambolle and Pock's accelerated loop, each to a relative duality gap of 1e-6."""
    matrix, capacity = incidence(job), lam * job.edges.weight.double()[:, None]
    rises, falls = (
        torch.sparse_csr_tensor(*map(torch.from_numpy, (m.indptr, m.indices, m.data)), m.shape)
        for m in (matrix, matrix.T.tocsr())
    )
    pace = 0.5 / torch.from_numpy(np.diff(job.matrix.indptr))[job.edges.edge_index].double().mean(0)[:, None]
    u, flow = job.x[:, :columns].double() if columns > 1 else job.f.double()[:, None], 0 * capacity.expand(-1, columns)
    for _ in range(repeats):
        f, ahead, tau, gap, objective = u, u, 1.0, 1.0, 0.0
        while gap > 1e-6 * objective:
            for _ in range(10):
                flow = flow.addcmul_(pace, rises @ ahead, value=1 / tau).clamp_(-capacity, capacity)
                new, theta = u.lerp(left := f - falls @ flow, tau / (1 + tau)), 1 / math.sqrt(1 + 0.7 * tau)
                ahead, u, tau = new.lerp(u, -theta), new, theta * tau
            objective = (u - f).square().sum() / 2 + (capacity * (rises @ u).abs()).sum()
            gap = objective - (f.square() - left.square()).sum() / 2
    return u


def conductance(job: Inputs) -> float:
    inside, degrees = job.mask.numpy(), degree(job.matrix)
    return (job.matrix @ ~inside)[inside].sum() / min(degrees[inside].sum(), degrees[~inside].sum())


def sweep(job: Inputs) -> float:
    order, (i, j), weight = job.f.numpy().argsort(), job.edges.edge_index.numpy(), job.edges.weight.numpy()
    place = np.empty_like(order)
    place[order] = np.arange(job.n)
    changes = np.bincount(np.minimum(place[i], place[j]), weight, job.n)
    changes -= np.bincount(np.maximum(place[i], place[j]), weight, job.n)
    volume = degree(job.matrix)[order].cumsum(dtype=float)
    return np.nanmin(changes.cumsum()[:-1] / np.minimum(volume, volume[-1] - volume)[:-1])


def soft_cut(job: Inputs, by_volume: bool) -> float:
    p, degrees = job.scores.numpy(), degree(job.matrix)
    return ((degrees @ p - np.einsum("ik,ik->k", p, job.matrix @ p)) / (degrees @ p if by_volume else p.sum(0))).sum()


def maximum_flow(job: Inputs) -> float:
    """SciPy takes integers only."""
    return csgraph.maximum_flow((job.matrix * 1e5).astype(np.int32), 0, job.n - 1).flow_value / 1e5


def dense_laplacian(a: Tensor, normalized: bool = True) -> Tensor:
    degrees = a.sum(-1)
    root = degrees.rsqrt()
    return torch.eye(a.shape[-1]) - root[..., None] * a * root[..., None, :] if normalized else degrees.diag_embed() - a


def dense_inverse(a: Tensor) -> Tensor:
    return torch.linalg.inv(dense_laplacian(a, False) + 1 / a.shape[-1]) - 1 / a.shape[-1]


def dense_resistances(a: Tensor) -> Tensor:
    own = (inverse := dense_inverse(a)).diagonal(0, 1, 2)
    return own[:, None] + own[..., None] - 2 * inverse


def symmetric(job: Inputs) -> Matrix:
    half = sp.csr_array((job.edges.weight.numpy(), job.edges.edge_index.int().numpy()), (job.n, job.n))
    return half + half.T
