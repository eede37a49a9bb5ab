"""The smallest pairs of a stack of full matrices whose graphs are connected: by block Lanczos, or else `eigh`."""

import math

import numpy as np
import torch
from torch import Tensor

from ..._graph import DenseTopology
from ..cg import ConjugateGradients
from ..escalation import log
from .problem import EigenProblem
from .signs import chosen_signs
from .ties import clusters, inverse_gaps

_MASS_RANGE = 1e4
"""Entries at much lighter nodes barely count in norms, so only `eigh` in float64 gets them right."""
_FIRST_CHECK, _MAX_BLOCKS = 5, 16
_BLURRED, _UNRESOLVED = 1e-4, 5e-11
"""Below these, rounding to float32 costs an eigenvalue a part in 1,000: that of the matrix, and that of its vector."""


def _project(basis: Tensor, x: Tensor) -> Tensor:
    """Remove the rows of `basis` from those of x, in place. Returns the coefficients."""
    along = x @ basis.mT
    x.baddbmm_(along, basis, alpha=-1)
    return along


class StackedSpectrum:
    """Offers what `Spectrum` does, if `is_found`.

    It works on `S = M^-½ (L + diag(shift)) M^-½ − floor`, in units of its largest diagonal entry. Vectors are rows, and
    lead with the null vector if there is one. Nodes outside the mask have eigenvalues beyond all others.
    """

    def __init__(self, problem: EigenProblem, weight: Tensor, shift: Tensor, mass: Tensor, init: Tensor | None) -> None:
        assert isinstance(problem.topology, DenseTopology)
        self.problem, self.topology, members = problem, problem.topology, problem.topology.members
        floor = mass.new_zeros(members.count)
        if is_shifted := bool(shift.any()):  # As in `Spectrum`.
            floor = members.min(ratio := shift / mass)
            shift = (ratio - members.spread(floor)) * mass
        self._pencil, self._root = (weight, shift), self.topology.pad(mass.sqrt(), 1)[:, None]
        self._nullity = int(not (is_shifted and shift.any()))
        self._first = self._nullity * (problem.skip_null and not is_shifted)
        self._stop = self._first + problem.k
        self._exact: tuple[Tensor, Tensor, Tensor] | None = None
        self._operator: Tensor | None = None
        null = self.topology.pad(mass.sqrt())[:, None]
        self._null = (null / null.norm(dim=2, keepdim=True).clamp_min(1e-300))[:, : self._nullity]
        width, thresholds = -(-(self._stop - self._nullity + 1) // 4) * 4, self.topology.thresholds
        is_even = bool((members.max(mass[:, None])[:, 0] <= _MASS_RANGE * members.min(mass)).all())
        blocks = min(_MAX_BLOCKS, int(members.sizes.min()) // (2 * max(width, 8)))
        is_large = self.topology.shape[1] > thresholds.stacked_eigh_nodes and blocks > _FIRST_CHECK
        self.is_found = is_large and is_even and self._lanczos(max(width, 8), blocks)
        if not self.is_found and self.topology.shape[1] > max(thresholds.stacked_fallback_nodes, 8 * width):
            return
        if not self.is_found:
            self.is_found, self._operator = True, None
            self._ritz, self._basis, self._labels = self._decomposed()
        elif problem.dtype == torch.float32 and self._has_value_below(_BLURRED):
            self._sharpen()
        if is_large and self._has_value_below(_UNRESOLVED):  # Differences along edges do better.
            self.is_found = False
            return
        number = torch.arange(self._first, self._stop, device=mass.device)
        self._is_real = is_real = number < members.sizes[:, None]
        self._wanted = number = number.clamp_max(self._ritz.shape[1] - 1)
        self.values = (self._ritz[:, number] * self._unit[:, 0] + floor[:, None]) * is_real
        self.labels = self._labels[:, number].where(is_real, -2 - torch.arange(problem.k, device=mass.device))
        rows = self._basis[:, number] * (is_real[:, :, None] / self._root).to(self._basis.dtype)
        self.vectors = self.topology.unpad(rows.mT).to(problem.dtype).contiguous()
        self.vectors *= members.spread(
            chosen_signs(members, self.vectors, mass, init, problem.readout, problem.accuracy.ties)
        )

    def _matrix(self, dtype: torch.dtype) -> Tensor:
        matrix = self.topology.stiffness(*self._pencil, dtype)
        unit = (matrix.diagonal(0, 1, 2)[:, None] / self._root.square()).amax(2, keepdim=True)
        self._unit = unit.where(unit > 0, 1.0)
        scale = (self._unit.rsqrt() / self._root).to(dtype)
        return matrix.mul_(scale).mul_(scale.mT)

    def _decomposed(self) -> tuple[Tensor, Tensor, Tensor]:
        """All values, vectors and labels."""
        matrix = self._matrix(torch.float64)
        if self.topology.mask is not None:
            matrix.diagonal(0, 1, 2).masked_fill_(~self.topology.mask, 3)
        # The null vector is moved below the rest, so that tiny eigenvalues cannot mix with it.
        values, vectors = self.topology.kernels.eigh([matrix.baddbmm_(self._null.mT, self._null, alpha=-1)])[0]
        log.debug("eigensolver: dense decomposition of %d graphs of up to %d nodes", *self.topology.shape)
        vectors.mT[:, : self._nullity] = self._null
        return values.clamp_min_(0), vectors.mT, self._clusters(values, 32 * torch.finfo(torch.float64).eps)

    def _clusters(self, values: Tensor, error: float) -> Tensor:
        return clusters(values, self.problem.accuracy.ties, error, min(self._stop, values.shape[1]) - 1)

    def _lanczos(self, width: int, blocks: int) -> bool:
        """With full reorthogonalization. The block is wider than k, so it misses no copy of an eigenvalue."""
        dtype, (count, n), nullity = self.problem.dtype, self.topology.shape, self._nullity
        self._operator = matrix = self._matrix(dtype)
        eps, basis = torch.finfo(dtype).eps, matrix.new_empty(count, nullity + width * (blocks + 1), n)
        projected, basis[:, :nullity] = (
            matrix.new_zeros(count, width * blocks, nullity + width * (blocks + 1)),
            self._null,
        )
        noise = np.random.SFC64(width).random_raw(-(-width * n // 8)).view(np.int8)[: width * n].reshape(width, n)
        block = (
            torch.from_numpy(noise).to(matrix) * self.topology.pad(matrix.new_ones(self.topology.num_nodes))[:, None]
        )
        check, wanted = _FIRST_CHECK, self._stop - nullity
        for step in range(blocks + 1):
            size = nullity + width * step
            along = _project(basis[:, :size], block)
            along += _project(basis[:, :size], block)
            factor, failed = torch.linalg.cholesky_ex((wide := block.double()) @ wide.mT)
            basis[:, size : size + width] = torch.linalg.solve_triangular(factor, wide, upper=False)
            if step:
                projected[:, size - nullity - width : size - nullity, : size + width] = torch.cat(
                    [along, factor.to(dtype)], 2
                )
            if step == check:
                known = basis[:, : size + width]
                # Where the space has run out, or nearly, what is left is rounding and not orthogonal.
                identity = torch.eye(size + width, dtype=known.dtype, device=known.device)
                if failed.any() or not (known @ known.mT - identity).abs().max() < 300 * eps:
                    return False
                values, axes = torch.linalg.eigh(projected[:, : size - nullity, nullity:size])
                norms = (axes[:, -width:].mT.double() @ factor).norm(dim=2)
                if (excess := self._excess(values.double(), norms, wanted, eps)) <= 1:
                    break
                if step == blocks or excess == math.inf:
                    return False
                check = min(step + max(1, math.ceil(math.log(excess, 6))), blocks)
            block = basis[:, size : size + width] @ matrix
        log.debug("eigensolver: block Lanczos on %d dense matrices took %d steps", count, step)
        self._ritz = torch.nn.functional.pad(values.double(), (nullity, 0))
        self._basis = torch.cat([basis[:, :nullity], axes.mT @ basis[:, nullity:size]], 1)
        self._labels = self._clusters(self._ritz[:, : self._stop], 8 * eps)
        return True

    def _has_value_below(self, limit: float) -> bool:
        return bool((self._ritz[:, self._nullity : self._stop] < limit).any())

    def _sharpen(self) -> None:
        """Rayleigh–Ritz on the wanted vectors in float64, where a value's error is the square of theirs."""
        own = slice(self._nullity, self._stop)
        _project(self._null, rows := self._basis[:, own].double())
        rows = torch.linalg.solve_triangular(torch.linalg.cholesky(rows @ rows.mT), rows, upper=False)
        values, axes = torch.linalg.eigh(rows @ self._matrix(torch.float64) @ rows.mT)
        self._ritz[:, own], self._basis[:, own] = values, axes.mT @ rows
        self._labels = self._clusters(self._ritz[:, : self._stop], 32 * torch.finfo(torch.float64).eps)

    def _excess(self, values: Tensor, norms: Tensor, wanted: int, eps: float) -> float:
        """By how much the worst residual must still shrink; `inf` if this precision cannot get there."""
        accuracy, ritz, residuals = self.problem.accuracy, values.numpy(force=True), norms.numpy(force=True)
        last = max(wanted, 1) - 1
        target = np.array([accuracy.needed(own, last + 1) for own in ritz]) * ritz[:, last]
        gap = ritz[:, last + 1] - ritz[:, last]
        if not (target > 10 * eps).all() or not (gap > accuracy.ties * ritz[:, last] + 30 * eps).all():
            return math.inf
        # The next pair must be sharp enough to rule out an eigenvalue hidden in it.
        return max((residuals[:, : last + 1].max(1) / target).max(), (residuals[:, last + 1] / gap).max())

    def resolve(self, rhs: Tensor) -> Tensor:
        """Column i becomes `Σ_j v_j v_jᵀ rhs_i / (λ_j − λ_i)`, over all eigenpairs that do not tie with i."""
        rows = (self.topology.pad(rhs).mT * (self._is_real[:, :, None] / self._root)).contiguous()
        solution = None
        if self._operator is not None and self._exact is None:
            sizes = rows.abs().amax(2, keepdim=True).clamp_min(1e-300)
            cg = _OnComplement(self, (rows / sizes).to(self._basis.dtype))
            if cg.converges():
                solution = (cg.settle() + self._inverted(cg.given, self._ritz, self._basis, self._labels)) * sizes
            else:
                self._exact = self._decomposed()
        if solution is None:
            solution = self._inverted(rows, *(self._exact or (self._ritz, self._basis, self._labels)))
        return self.topology.unpad((solution / (self._root * self._unit)).mT).to(rhs.dtype).contiguous()

    def _inverted(self, rows: Tensor, values: Tensor, basis: Tensor, labels: Tensor) -> Tensor:
        """The part of the sum over the pairs that have labels."""
        values, basis = values[:, : labels.shape[1]], basis[:, : labels.shape[1]]
        gaps = inverse_gaps(values, labels, values[:, self._wanted], labels[:, self._wanted])
        return (rows @ basis.mT * gaps.mT.to(rows.dtype)) @ basis


class _OnComplement(ConjugateGradients):
    """Outside the wanted vectors. The other Ritz pairs precondition it, and the rest of the spectrum counts as flat."""

    def __init__(self, found: StackedSpectrum, rows: Tensor) -> None:
        assert found._operator is not None
        self.matrix, self.basis, self.given, dtype, stop = found._operator, found._basis, rows, rows.dtype, found._stop
        shifts, self.tol = found._ritz[:, found._wanted, None], found.problem.accuracy.tol
        flat = 1 / (found._ritz[:, None, stop:].median(2, keepdim=True).values - shifts)
        weights = 1 / (found._ritz[:, None] - shifts)
        weights[:, :, :stop] = 0
        self.shifts, self.flat, self.weights = shifts.to(dtype), flat.to(dtype), (weights - flat).to(dtype)
        _project(self.basis[:, :stop], r := rows.clone())
        super().__init__(torch.zeros_like(r), r, torch.empty_like(r))

    def product(self, p: Tensor) -> Tensor:
        return (p @ self.matrix).addcmul_(self.shifts, p, value=-1)

    def dots(self, y: Tensor, x: Tensor) -> Tensor:
        return (y * x).sum(2, keepdim=True)

    def precondition(self) -> tuple[Tensor, Tensor]:
        z = (self.flat * self.r).baddbmm_((self.r @ self.basis.mT).mul_(self.weights), self.basis)
        return z, self.dots(self.r, z)

    def converges(self) -> bool:
        noise = (10 * torch.finfo(self.r.dtype).eps) ** 2 * self.dots(self.given, self.given) * self.flat
        goal = (self.tol**2 * self.rho).maximum(noise)
        while (is_running := self.rho > goal).any() and self.steps < 100:
            self.step(is_running)
        log.debug("eigenvector derivative: deflated CG on dense matrices took %d steps", self.steps)
        return not is_running.any() and bool(self.x.isfinite().all())
