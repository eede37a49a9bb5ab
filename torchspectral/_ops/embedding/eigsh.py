"""Eigenpairs of any symmetric matrix or operator, on the derivative rules that serve Laplacians."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from ..._autograd.eigen import Family, family_eigen
from ..._autograd.first_order import only_first_order
from ..._autograd.ties import separate_ties, value_sizes
from ..._compat import untracked, value_range
from ..._graph import Segments, checks
from ..._graph.sparse import sparse_entries
from ..._solvers.eigen.general import GeneralSpectrum
from ..host import public
from ..laplacian import LaplacianOperator


class _Matrices(Family):
    """A symmetric matrix that is linear in its `entries`: dense, or at the given `index`, where repeats add up."""

    def __init__(self, n: int, index: Tensor | None, device: torch.device, **settings: Any) -> None:
        with untracked():
            super().__init__(Segments(torch.zeros(n, dtype=torch.int64, device=device), 1))
        self.n, self.index, self.settings = n, index, {**settings, "device": device}

    def spectrum(self, entries: Tensor, *_: Any) -> GeneralSpectrum:
        import scipy.sparse as sp

        host = entries.numpy(force=True)
        if self.index is not None:
            host = sp.csr_array((host, self.index.numpy(force=True)), (self.n, self.n))
        return GeneralSpectrum(host, **self.settings)

    def product(self, entries: Tensor, x: Tensor) -> Tensor:
        if self.index is None:
            return entries @ x
        return torch.zeros_like(x).index_add(0, self.index[0], entries[:, None] * x[self.index[1]])

    def form(self, y: Tensor, x: Tensor) -> Tensor:
        return y @ x.T if self.index is None else (y[self.index[0]] * x[self.index[1]]).sum(1)


class _Solved(_Matrices):
    """An operator whose pairs are known. Its parameter is its image of them, which holds its first derivative only."""

    found: GeneralSpectrum
    image: Tensor

    def spectrum(self, *_: Any) -> GeneralSpectrum:
        return self.found

    def product(self, entries: Tensor, x: Tensor) -> Tensor:
        return only_first_order(entries, self.image, "eigsh of a function has first derivatives only; pass a matrix")

    def form(self, y: Tensor, x: Tensor) -> Tensor:
        return self.product(y, x)


def lowest_pairs(
    entries: Tensor,
    index: Tensor | None,
    n: int,
    k: int,
    *,
    tol: float = 0.0,
    sigma: float | None = None,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor]:
    """The `(k, k)` matrix of `family_eigen` and `(n, k)`, in float64, for entries as `_Matrices` reads them.

    `dtype` is for a caller who hands out both in that type: no copy of a value is missed, and ties are separated.
    """
    if k > n:
        raise ValueError(f"k is too large: {k} pairs were asked of a matrix with {n} rows")
    settings = {"k": k, "tol": tol, "sigma": sigma, "thorough": dtype is not None, "dtype": dtype or torch.float64}
    return _pairs(_Matrices(n, index, entries.device, **settings), entries.double(), dtype)


def _pairs(family: _Matrices, entries: Tensor, dtype: torch.dtype | None) -> tuple[Tensor, Tensor]:
    ones = torch.ones(family.n, dtype=torch.float64, device=entries.device)
    matrix, vectors, tied = family_eigen(family, entries, 0 * ones, ones, None)
    if dtype is None:
        return matrix[0], vectors
    values, unit = matrix.diagonal(0, 1, 2), ones.new_tensor(max(found.scale for found in family.spectra) or 1.0)
    zero = 4 * torch.finfo(dtype).eps * values.detach().abs().amax() + 1e-14 * unit
    sizes = value_sizes(values, zero, unit)
    values, vectors = separate_ties(family.members, matrix, vectors, tied, ones, dtype, sizes)
    return values[0].diag(), vectors


def _require_symmetry(name: str, skew: Tensor, entries: Tensor) -> None:
    if skew.numel() and max(map(abs, value_range(skew))) > 1e-5 * max(map(abs, value_range(entries))):
        raise ValueError(f"{name} is not symmetric; symmetrize it with (A + A.T) / 2")


def symmetric_matrix(name: str, value: Any, low: float = -np.inf) -> tuple[Tensor, torch.dtype]:
    """A checked dense matrix, made symmetric, and the type of the results."""
    dtype = checks.float_dtype(matrix := checks.tensor(name, value))
    if matrix.dim() != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be one square matrix, got shape {tuple(matrix.shape)}")
    checks.in_range(name, matrix := matrix if matrix.is_floating_point() else matrix.double(), low)
    skew = matrix.T.clone(memory_format=torch.contiguous_format).sub_(matrix)
    _require_symmetry(name, skew, matrix)
    return skew.mul_(0.5).add_(matrix), dtype


def _of_function(
    product: Callable[[Tensor], Tensor], like: Tensor, sign: float, k: int, tol: float
) -> tuple[Tensor, Tensor]:
    from scipy.sparse.linalg import LinearOperator

    def signed(x: Tensor) -> Tensor:
        image = checks.tensor("the operator's result", product(x.to(like)))
        if image.shape != x.shape:
            raise ValueError(f"the operator must keep the shape {tuple(x.shape)}, but gave {tuple(image.shape)}")
        return sign * image.double()

    @torch.no_grad()
    def on_host(x: np.ndarray) -> np.ndarray:
        return signed(torch.from_numpy(np.array(x)).reshape(len(x), -1)).numpy(force=True)

    n, family = len(like), _Solved(len(like), None, like.device)
    probes = np.random.default_rng(0).standard_normal((n, 2))
    checks.in_range("the operator's result", gram := torch.from_numpy(probes.T @ (image := on_host(probes))))
    _require_symmetry("the operator", gram - gram.T, torch.tensor(10 * np.linalg.norm(image), device="cpu"))
    operator, dtype = (
        LinearOperator((n, n), on_host, matmat=on_host, dtype=float),
        torch.promote_types(like.dtype, torch.float32),
    )
    family.found = GeneralSpectrum(
        operator, k, max(tol, 10 * torch.finfo(like.dtype).eps), None, True, like.device, dtype
    )
    family.image = signed(family.found.vectors)
    return _pairs(family, family.image, dtype)


@public
def eigsh(
    matrix: Any,
    k: int,
    which: Literal["smallest", "largest"] = "smallest",
    *,
    like: Tensor | None = None,
    sigma: float | None = None,
    tol: float | None = None,
) -> tuple[Tensor, Tensor]:
    """k pairs `A v = λ v` from one end of the spectrum of a symmetric matrix, the most extreme first.

    Signs and gradients at repeated eigenvalues are as for `eigenpairs`, which is much quicker on Laplacians.

    Args:
        matrix: `(n, n)`: a dense or sparse tensor, a NumPy or SciPy matrix or `LinearOperator`, a `laplacian`, or a
            function that multiplies `(n, columns)` blocks.
        k: the number of pairs, at most n.
        which: `"smallest"` or `"largest"`, by signed value.
        like: for a function, a tensor with n rows, whose dtype and device it works in.
        sigma: for a sparse matrix, a number at or just beyond the wanted end, at which it is factored. That is far
            quicker where the eigenvalues crowd.
        tol: the residual relative to the matrix's norm; by default 1e-8, or rounding in float64.

    Returns:
        Values `(k,)` and orthonormal vectors `(n, k)`. Gradients reach a tensor's values, or whatever a function uses.

    >>> ts.eigsh(torch.tensor([[0.0, 2.0], [2.0, 3.0]]), 1, "largest")
    (tensor([4.]), tensor([[0.4472],
            [0.8944]]))
    """
    checks.one_of("which", which, ("smallest", "largest"))
    k, sign = checks.integer("k", k), 1.0 if which == "smallest" else -1.0
    dtype, core = None, None
    if isinstance(matrix, LaplacianOperator):  # Rounded entries would blur its small eigenvalues.
        core, matrix = matrix._graph._core(), matrix._sparse(torch.float64)
        dtype = core.dtype
        if core._view is not None and matrix.dim() == 2:
            matrix = matrix.index_select(0, core._view.nodes).index_select(1, core._view.nodes)
    if hasattr(matrix, "matmat"):
        operator, like = matrix, torch.empty(matrix.shape[0], dtype=torch.float64, device="cpu")
        matrix = lambda x: operator @ x.numpy()  # noqa: E731
    sparse = sparse_entries(matrix)
    if sigma is not None and sparse is None:
        raise ValueError("sigma needs a sparse matrix")
    if callable(matrix):
        if like is None or not like.is_floating_point() or k > len(like):
            raise ValueError(
                "a function needs like=, a floating-point tensor with as many rows as the operator, and k at most"
            )
        dtype, (values, vectors) = like.dtype, _of_function(matrix, like, sign, k, checks.tolerance(tol, 0))
    else:
        index, entries, own = _symmetric_entries(*sparse) if sparse else (None, *symmetric_matrix("matrix", matrix))
        n, dtype = sparse.shape[0] if sparse else len(entries), dtype or own
        tol = checks.tolerance(tol, 0 if dtype == torch.float64 else 1e-8)
        sigma = sigma if sigma is None else sign * checks.number("sigma", sigma)
        seen = torch.promote_types(dtype, torch.float32)
        values, vectors = lowest_pairs(sign * entries, index, n, k, tol=tol, sigma=sigma, dtype=seen)
    vectors = vectors if core is None else core._per_node(vectors)
    return (sign * values.diagonal()).to(dtype), vectors.to(dtype, copy=True)


def _symmetric_entries(index: Any, entries: Any, shape: Any) -> tuple[Tensor, Tensor, torch.dtype]:
    if shape[0] != shape[1]:
        raise ValueError(f"matrix must be square, got shape {tuple(shape)}")
    index, entries = checks.index_tensor("matrix", index).long(), checks.tensor("matrix", entries)
    dtype, entries = checks.float_dtype(entries), entries if entries.is_floating_point() else entries.double()
    checks.in_range("matrix", entries)
    index = torch.cat([index, index.flip(0)], 1)
    place = (index[0] * shape[0] + index[1]).unique(return_inverse=True)[1]
    _require_symmetry(
        "matrix", entries.new_zeros(len(place)).index_add(0, place, torch.cat([entries, -entries])), entries
    )
    return index, entries.repeat(2) / 2, dtype
