"""Drives conjugate gradients on a Laplacian: in mixed precision, and with a cautious estimate of the error."""

import math

import numpy as np
import torch
from torch import Tensor

from ..._kernels import cpu
from ..cg import ConjugateGradients, Scalars
from ..escalation import Attempt, escalate
from .iterated import TINY, IteratedMatrix

_FLOAT32_GAIN = 1e-6
"""By how much the energy may fall in float32 before the residual is formed again in float64."""
BOUND_SLACK = 1e3
"""A forest overstates the energy of a scattered residual by more than this, and that of a bottleneck not at all."""
VERIFIED = 1e-4
"""A fresh residual has rounding of its own, so it can only expose errors far above `tol`."""
_SUBTRACT = np.array([[-1.0, 0.0, 1.0]])


def iterated_solve(matrix: IteratedMatrix, rhs: Tensor, tol: float) -> Tensor:
    """Solve for float64 right-hand sides that sum to 0 on each component. Rows of small components come back as 0.

    A column is done when its residual and its estimated energy-norm error are both within `tol`, relatively.
    """
    solution, width = matrix.empty(rhs.shape[1], rhs.dtype), matrix.thresholds.cg_columns
    for part, out in zip(rhs.split(width, 1), solution.split(width, 1), strict=True):
        run = _Run(matrix, part, tol)
        escalate("solve", run.attempt, matrix.try_harder, "raise tol, or narrow the range of the weights")
        matrix.unpermute(run.solution.mul_(matrix.groups.spread(run.sizes / matrix.unit)), out)
        del run
    return solution


class _FusedCG(ConjugateGradients):
    """In four buffers and two passes over them. The coarse part of z is added only when it is used."""

    library = np

    def __init__(self, matrix: IteratedMatrix, residual: Tensor, still: Scalars) -> None:
        self.matrix, self.still = matrix, still
        x, r, p, self.z = (matrix.empty(residual.shape[1], matrix.dtype) for _ in range(4))
        self.z.zero_()
        super().__init__(x.zero_(), r.copy_(residual), p)

    def product(self, p: Tensor) -> Tensor:
        return self.matrix.product(p, self.z)

    def dots(self, y: Tensor, x: Tensor) -> Scalars:
        return self.matrix.dots(y, x)

    def precondition(self) -> tuple[Tensor, Scalars]:
        return self.descend(self.z, self.still)

    def descend(self, q: Tensor, alpha: Scalars) -> tuple[Tensor, Scalars]:
        self.squared, rho, self._coarse = self.matrix.descend(self.r, q, alpha)
        return q, rho

    def redirect(self, alpha: Scalars, beta: Scalars) -> None:
        cpu.redirect(self.x, self.p, self.z, alpha, beta, self.matrix.labels, self._coarse)


class _Run:
    """One block on its way. The solution and the residual are float64, whatever the precision of the steps."""

    def __init__(self, matrix: IteratedMatrix, given: Tensor, tol: float) -> None:
        self.matrix, self.given, self.tol, self.goal, self.reached = matrix, given, tol, (0.9 * tol) ** 2, math.inf
        # Each component gets the same say in the norms, and float32 cannot overflow.
        self.sizes = matrix.network.components.max(given.abs()).clamp_min_(TINY)

    def _start(self) -> None:
        matrix = self.matrix
        residual = matrix.permute(self.given).mul_(matrix.groups.spread(matrix.is_large[:, None] / self.sizes))
        # A right-hand side that was all constant mode is now all rounding, which need not sum to 0.
        self.residual = matrix.null.balance(matrix.null.balance(residual))
        self.solution = matrix.empty(residual.shape[1], residual.dtype).zero_()
        self.rhs = residual.clone() if matrix.is_stiff else None
        self.margin: np.ndarray = np.ones(residual.shape[1])
        self.still = 0 * (squared := matrix.dots(residual, residual))
        self.squared_rhs, self.total_energy = squared + TINY, self.still + TINY

    def _commit(self, x: Tensor, r: Tensor) -> None:
        """Move x into the solution, and renew r from the float64 residual."""
        wide = self.matrix.empty(x.shape[1], torch.float64).copy_(x)
        self.solution += wide
        r.copy_(self.matrix.null.balance(self.matrix.product(wide, self.residual, _SUBTRACT)))
        x.zero_()

    def _entry_error(self, z: Tensor, x: Tensor) -> np.ndarray:
        wrong, sizes = self.matrix.groups.max(z.abs()), self.matrix.groups.max(x.abs())
        return (wrong / sizes.clamp_min(TINY)).amax(0).numpy(force=True)

    def _verified(self, error: float, z: Tensor) -> float:
        """Weak edges amplify the rounding that the residual has gathered, so there it is formed anew and judged."""
        if self.rhs is None:
            return error
        self.matrix.product(self.solution, self.residual.copy_(self.rhs), _SUBTRACT)
        self.matrix.descend(self.residual, z.zero_(), self.still)
        found = float(self._entry_error(z, self.solution).max())
        return error if found <= max(30 * math.sqrt(self.goal), VERIFIED) else found

    def _hidden_error(self, r: Tensor, squared: np.ndarray, z: Tensor, x: Tensor) -> np.ndarray:
        """The squared relative error that `rᵀz` can miss."""
        matrix = self.matrix
        if matrix.is_stiff:
            # What hangs on weak edges has next to no energy, so each entry's estimated error counts too.
            return self._entry_error(z, self.solution + x) ** 2
        # A factor sees a bottleneck, and the diagonal does not.
        if matrix.method == "factor":
            return np.zeros_like(squared)
        return matrix.energy_bound(r, squared) / (BOUND_SLACK * self.total_energy)

    def _error(self, r: Tensor, z: Tensor, x: Tensor, squared: np.ndarray, energy: np.ndarray) -> float:
        """The worst squared relative error of a column."""
        error = abs(energy) / self.total_energy
        # Across widely spread weights the residual stops at its rounding, long after the error is negligible.
        worst = np.maximum(np.minimum(squared / self.squared_rhs, 1e8 * error), error * self.margin).max()
        if not self.matrix.is_stiff and (squared > self.squared_rhs).any():  # It has diverged, or has far to go.
            return max(worst, 1.0)
        if worst <= self.goal:
            self.margin = np.fmax(self._hidden_error(r, squared, z, x) / error, 1).clip(max=1e60)
            return (error * self.margin).max()
        return worst

    def _is_spent(self, energy: np.ndarray, renewed: np.ndarray, worst: float) -> bool:
        """Whether float32 has gained what it can since the residual had the energy `renewed`, and more is needed."""
        floor = _FLOAT32_GAIN * renewed
        is_far = worst > 30 * self.goal or (floor > 100 * self.goal * self.total_energy).any()
        return bool(is_far and (energy < floor).any())

    def attempt(self) -> Attempt:
        # A run that has got nowhere may have diverged, and then spoils its own estimates.
        if not self.reached < 0.1:
            self._start()
        cg = _FusedCG(self.matrix, self.residual, self.still)
        self.reached = self._iterate(cg)
        method = f"CG with the {self.matrix.method} preconditioner in {self.matrix.dtype}"
        return Attempt(method, cg.steps, self.reached, self.reached <= self.tol)

    @np.errstate(all="ignore")
    def _iterate(self, cg: _FusedCG) -> float:
        """Step until the goal or the matrix's step limit is reached. Returns the error left."""
        matrix, is_rough = self.matrix, cg.r.dtype != torch.float64
        renewed, worst, self.margin = cg.rho, math.inf, np.ones(cg.r.shape[1])
        while cg.steps < matrix.steps:
            before = cg.rho
            is_running = before > 1e-60 * self.total_energy
            cg.step(is_running)
            self.total_energy += cg.alpha * before
            energy = np.where(is_running & (cg.curvature > 0), cg.rho, 0)
            worst = self._error(cg.r, cg.z, cg.x, cg.squared, energy)
            if is_rough and self._is_spent(cg.rho, renewed, worst):
                self._commit(cg.settle(), cg.r)
                cg.resume()
                renewed, worst = cg.rho, max(worst, 2 * self.goal)
            if not worst > self.goal:
                self.solution += cg.settle()
                return self._verified(math.sqrt(worst), cg.z)
        self._commit(cg.settle(), cg.r)
        return max(math.sqrt(worst), math.sqrt(self.goal) / 0.8)
