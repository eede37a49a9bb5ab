"""The smallest pairs of any symmetric matrix or operator, by LAPACK or ARPACK on the host."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._graph import Segments
from ..._kernels.waiting import interruptibly
from ..cg import ConjugateGradients
from ..errors import ConvergenceError
from ..escalation import Attempt, escalate, log
from ..linear.gmres import sparse_lu
from .signs import peak_signs
from .ties import clusters, inverse_gaps, tie_width

DENSE_ROWS, _MAX_ENTRIES = 300, 2**31
_FALLBACK_ROWS, _RESTARTS_BEFORE_FALLBACK = 4000, 300


class GeneralSpectrum:
    """Offers what `Spectrum` does, in float64. `matrix` is whatever SciPy's `eigsh` takes.

    Args:
        sigma: a number below the spectrum, to factor a sparse matrix at.
        thorough: search again until no copy of a repeated eigenvalue is left; Lanczos can miss some.
        dtype: that of the entries, whose rounding may have split a tie, or moved an eigenvalue past `sigma`.
    """

    scale: float

    def __init__(
        self,
        matrix: Any,
        k: int,
        tol: float,
        sigma: float | None,
        thorough: bool,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.rounding = torch.finfo(dtype).eps
        self.matrix, self.k, self.tol, self.sigma, n = matrix, k, tol, sigma, matrix.shape[0]
        self.inverse: Any = None
        if n * min(n, 5 * k) > _MAX_ENTRIES:
            raise ValueError(f"k is too large: rows × k is limited to {_MAX_ENTRIES // 5}, and there are {n} rows")
        found = self._iterated(thorough) if n > max(DENSE_ROWS, 5 * k) else None
        values, basis = found or interruptibly(
            partial(np.linalg.eigh, matrix if isinstance(matrix, np.ndarray) else matrix @ np.eye(n)), n > 1000
        )
        self.scale = self.scale if found else float(abs(values).max())
        log.debug("eigensolver: %s of %d rows", "ARPACK" if found else "dense decomposition", n)
        self.all_values, self.basis = torch.from_numpy(values), basis
        error = 2 * self.rounding * abs(values[:k]).max() + 16 * np.finfo(float).eps * self.scale
        self.all_labels = clusters(self.all_values, tie_width(dtype), error, k - 1)
        self.values, self.labels = self.all_values[None, :k].to(device), self.all_labels[None, :k].to(device)
        vectors, whole = (
            torch.from_numpy(self.basis[:, :k]),
            Segments(torch.zeros(n, dtype=torch.int64, device="cpu"), 1),
        )
        self.vectors = (vectors * peak_signs(whole, vectors, tie_width(dtype))).contiguous().to(device)

    def _operator(self, product: Any) -> Any:
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator(self.matrix.shape, lambda x: product(x.ravel()), dtype=float)

    def _factored(self, sigma: float) -> Any:
        import scipy.sparse as sp

        # A little further out, so that sigma may be an eigenvalue, such as a Laplacian's 0.
        for margin in 1e-13, max(2 * self.rounding, 1e-11):
            shifted = (self.matrix - (sigma - margin * self.scale) * sp.eye_array(self.matrix.shape[0])).tocsc()
            factor = sparse_lu(shifted, diag_pivot_thresh=0)
            if not (passed := int((factor.U.diagonal() <= 0).sum())) and (factor.perm_r == factor.perm_c).all():
                return factor.solve
        raise ValueError(
            f"sigma must lie beyond the wanted end of the spectrum, but {passed or 'some'} eigenvalues are past it"
        )

    def _iterated(self, thorough: bool) -> tuple[np.ndarray, np.ndarray] | None:
        """One pair more than asked for, which shows whether the last one ties. None if the dense way is better."""
        from scipy.sparse.linalg import ArpackError, eigsh

        matrix, random, n = self.matrix, np.random.default_rng(0), self.matrix.shape[0]
        image, restarts = matrix @ random.standard_normal(n), _RESTARTS_BEFORE_FALLBACK if n <= _FALLBACK_ROWS else None
        self.scale = float(np.linalg.norm(matrix @ image) / np.linalg.norm(image)) if image.any() else 1.0
        self.inverse = None if self.sigma is None else self._factored(self.sigma)
        # ARPACK's tolerance is relative to each eigenvalue, so the wanted ones are made large, and the largest.
        raised = self.inverse or (lambda x: 2 * self.scale * x - matrix @ x)

        def search(product: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
            start = random.standard_normal(n)
            return eigsh(self._operator(product), count, which="LA", v0=start, tol=self.tol, maxiter=restarts)

        try:
            heights, basis = search(raised, self.k + 1)
            while thorough:
                height, found = search(lambda x: _outside(basis, raised(_outside(basis, x))), 1)
                if height[0] <= heights.min() + 1e-9 * abs(heights.min()):
                    break
                lowest = heights.argmin()
                heights[lowest], basis[:, lowest] = height[0], found[:, 0]
        except ArpackError as error:
            if restarts:
                return None
            raise ConvergenceError(
                f"{error}; raise tol, or for a sparse matrix set sigma just beyond the wanted end"
            ) from None
        basis = np.linalg.qr(basis)[0]  # Later finds are orthogonal only within `tol`, and `resolve` needs more.
        values, turn = np.linalg.eigh(basis.T @ (matrix @ basis))
        return values, basis @ turn

    def resolve(self, rhs: Tensor) -> Tensor:
        """Column i becomes `Σ_j v_j v_jᵀ rhs_i / (λ_j − λ_i)`, over all eigenpairs that do not tie with i."""
        basis, right, own = self.basis, rhs.numpy(force=True), (self.all_values[: self.k], self.all_labels[: self.k])
        result = basis @ (inverse_gaps(self.all_values, self.all_labels, *own).numpy() * (basis.T @ right))
        if basis.shape[1] < len(basis):
            # The last eigenspace may go on beyond the basis. If k cuts it, no derivative exists: stay finite.
            shifts = own[0] - 1e-6 * self.scale * (own[1] == self.all_labels[-1])
            cg = _OnComplement(self, shifts, right)
            escalate("eigenvector derivative", cg.attempt, lambda: False, "choose k at a wider gap of the spectrum")
            result += cg.settle().numpy()
        return torch.from_numpy(result).to(rhs.device)


class _OnComplement(ConjugateGradients):
    """`(A − shift) x = rhs` outside the known eigenvectors, with a shift for each column."""

    def __init__(self, spectrum: GeneralSpectrum, shifts: Tensor, rhs: np.ndarray) -> None:
        self.spectrum, self.shifts, r = spectrum, shifts.numpy(), torch.from_numpy(_outside(spectrum.basis, rhs))
        self.goal = (1e-11 * r.norm(dim=0)).maximum(1e-14 * torch.from_numpy(rhs).norm(dim=0)).clamp_min(1e-300)
        super().__init__(torch.zeros_like(r), r, torch.empty_like(r))

    def product(self, p: Tensor) -> Tensor:
        return torch.from_numpy(
            _outside(self.spectrum.basis, self.spectrum.matrix @ p.numpy() - self.shifts * p.numpy())
        )

    def dots(self, y: Tensor, x: Tensor) -> Tensor:
        return (y * x).sum(0)

    def precondition(self) -> tuple[Tensor, Tensor]:
        basis, inverse = self.spectrum.basis, self.spectrum.inverse
        z = self.r if inverse is None else torch.from_numpy(_outside(basis, inverse(_outside(basis, self.r.numpy()))))
        return z, self.dots(self.r, z)

    def attempt(self) -> Attempt:
        while (excess := self.r.norm(dim=0) / self.goal).max() > 1 and self.steps < 10 * len(self.r):
            self.step(excess > 1)
        return Attempt("CG", self.steps, 1e-11 * float(excess.max()), bool(excess.max() <= 1))


def _outside(basis: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x - basis @ (basis.T @ x)
