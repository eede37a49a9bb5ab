"""Preconditioned conjugate gradients on blocks of columns, each with its own step lengths."""

import math

import numpy as np
import torch
from torch import Tensor

from ..._kernels import cpu
from ..errors import ConvergenceError
from .iterated import TINY, IteratedMatrix, Scalars

_BLOCK, _DEVICE_BLOCK = 16, 256
_DEVICE_STRIDE = 16
"""Steps between two looks at the error, each of which makes a device wait for the host."""
_FLOAT32_GAIN = 1e-6
"""By how much the energy may fall in float32 before the residual is formed again in float64."""
_BOUND_SLACK = 1e3
"""A forest overstates the energy of a scattered residual by more than this, and that of a bottleneck not at all."""
_VERIFIED = 1e-4
"""A fresh residual has rounding of its own, so it can only expose errors far above `tol`."""
_SUBTRACT = np.array([[-1.0, 0.0, 1.0]])


def conjugate_gradients(matrix: IteratedMatrix, rhs: Tensor, tol: float) -> Tensor:
    """Solve for float64 right-hand sides that sum to 0 on each component. Rows of small components come back as 0.

    A column is done when its residual and its estimated energy-norm error are both within `tol`, relatively.
    """
    solution, width = matrix.empty(rhs.shape[1], rhs.dtype), _BLOCK if matrix.kernels is cpu else _DEVICE_BLOCK
    for part, out in zip(rhs.split(width, 1), solution.split(width, 1), strict=True):
        # Each component gets the same say in the norms, and float32 cannot overflow.
        sizes = matrix.network.components.max(part.abs()).clamp_min_(TINY)
        scale = matrix.groups.spread(matrix.is_large[:, None] / sizes)
        reached = math.inf
        while not reached <= tol:
            # A run that has got nowhere may have diverged, and then spoils its own estimates.
            if not reached < 0.1:
                # A right-hand side that was all constant mode is now all rounding, which need not sum to 0.
                run = _Run(matrix, matrix.balance(matrix.balance(matrix.permute(part).mul_(scale))), tol)
            reached = run.iterate()
            if not reached <= tol and not matrix.try_harder():
                raise ConvergenceError(
                    f"conjugate gradients stalled at a relative error of {reached:.1e}; "
                    "raise tol, or narrow the range of the weights"
                )
        matrix.unpermute(run.solution.mul_(matrix.groups.spread(sizes / matrix.unit)), out)
        del run
    return solution


def _host(values: Scalars) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, Tensor) else values


class _Run:
    """One block on its way. The solution and the residual are float64, whatever the precision of the steps."""

    def __init__(self, matrix: IteratedMatrix, residual: Tensor, tol: float) -> None:
        self.matrix, self.residual, self.goal = matrix, residual, (0.9 * tol) ** 2
        self.solution = matrix.empty(residual.shape[1], residual.dtype).zero_()
        self.rhs = residual.clone() if matrix.is_stiff else None
        self.margin: np.ndarray = np.ones(residual.shape[1])
        self.still = 0 * (squared := matrix.dots(residual, residual))
        self.squared_rhs, self.total_energy = _host(squared) + TINY, self.still + TINY

    def _commit(self, x: Tensor, r: Tensor) -> None:
        """Move x into the solution, and renew r from the float64 residual."""
        wide = self.matrix.empty(x.shape[1], torch.float64).copy_(x)
        self.solution += wide
        r.copy_(self.matrix.balance(self.matrix.product(wide, self.residual, _SUBTRACT)))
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
        return error if found <= max(30 * math.sqrt(self.goal), _VERIFIED) else found

    def _hidden_error(self, r: Tensor, squared: np.ndarray, z: Tensor, x: Tensor) -> np.ndarray:
        """The squared relative error that `rᵀz` can miss."""
        matrix = self.matrix
        if matrix.is_stiff:
            # What hangs on weak edges has next to no energy, so each entry's estimated error counts too.
            return self._entry_error(z, self.solution + x) ** 2
        # A factor sees a bottleneck, and the diagonal does not.
        if matrix.method == "factor":
            return np.zeros_like(squared)
        return matrix.energy_bound(r, squared) / (_BOUND_SLACK * _host(self.total_energy))

    def _error(self, r: Tensor, z: Tensor, x: Tensor, squared: np.ndarray, energy: np.ndarray) -> float:
        """The worst squared relative error of a column."""
        error = abs(energy) / _host(self.total_energy)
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
        is_far = worst > 30 * self.goal or (floor > 100 * self.goal * _host(self.total_energy)).any()
        return bool(is_far and (energy < floor).any())

    @np.errstate(all="ignore")
    def iterate(self) -> float:
        """Step until the goal or the matrix's step limit is reached. Returns the error left."""
        matrix, width, still, where = self.matrix, self.residual.shape[1], self.still, self.matrix.kernels.scalars.where
        x, r, direction, image = (matrix.empty(width, matrix.dtype) for _ in range(4))
        _, energy, coarse = matrix.descend(r.copy_(self.residual), image.zero_(), still)
        matrix.kernels.redirect(x.zero_(), direction.zero_(), image, still, still, matrix.labels, coarse)
        stride = _DEVICE_STRIDE if matrix.kernels is not cpu and matrix.method == "diagonal" else 1
        floor = (allowed := (stride > 1) * 0.1 * _FLOAT32_GAIN) * energy
        renewed, worst, self.margin = energy, math.inf, np.ones(width)
        for count in range(1, matrix.steps + 1):
            curvature = matrix.dots(direction, matrix.product(direction, image))
            running = (curvature > 0) & (energy > 1e-60 * self.total_energy)
            # Between two looks, a column that has gained much waits, lest it go on into its rounding.
            is_going = running & (energy > floor)
            step, previous = where(is_going, energy / curvature, 0), energy
            self.total_energy += step * previous
            squared, energy, coarse = matrix.descend(r, image, step)
            if count % stride == 0:
                worst = self._error(r, image, x, _host(squared), _host(where(running, energy, 0)))
                if r.dtype != torch.float64 and self._is_spent(_host(energy), _host(renewed), worst):
                    self._commit(x.addcmul_(direction, torch.as_tensor(step, dtype=x.dtype)), r)
                    _, energy, coarse = matrix.descend(r, image, still)
                    # After a jump the old direction is of no use.
                    is_going &= energy < previous
                    renewed, step, worst = energy, still, max(worst, 2 * self.goal)
                floor = allowed * (energy + 0.01 * renewed * (r.dtype != torch.float64))
            matrix.kernels.redirect(
                x, direction, image, step, where(is_going, energy / previous, 0), matrix.labels, coarse
            )
            if not worst > self.goal:
                self.solution += x
                return self._verified(math.sqrt(worst), image)
        self._commit(x, r)
        return max(math.sqrt(worst), math.sqrt(self.goal) / 0.8)
