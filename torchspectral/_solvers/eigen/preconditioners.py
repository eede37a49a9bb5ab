"""Approximate inverses of `A − θ`, with one θ per column. Each maps a block to a new block."""

import math

import numpy as np
import torch
from torch import Tensor

from ..cholesky import Cholesky
from ..multigrid import Multigrid
from ..operator import Operator


def growth_rate(value: float, cut: float) -> float:
    """How fast, per degree, the Chebyshev polynomials of `[cut, 1]` grow at `value`, as a logarithm."""
    return math.acosh(1 + 2 * max(cut - value, 0.0) / (1 - cut))


class Chebyshev:
    """`q(A)`, where `1 − (t − θ) q(t)` is the Chebyshev polynomial of `[cut, 1]` scaled to 1 at θ.

    For a residual `r = (A − θ) x`, `x − q(A) r` is the filtered x. Rounding errors are relative to the
    correction and not to x, which is what lets float32 reach small eigenvalues.
    """

    def __init__(self, operator: Operator, cut: float, degree: int) -> None:
        self.operator, self.cut, self.degree = operator, cut, degree

    def __str__(self) -> str:
        return f"a Chebyshev polynomial of degree {self.degree}"

    def gain(self, value: float) -> float:
        """By how much the filter raises an eigenvector at `value` above those beyond the cut."""
        return math.cosh(min(self.degree * growth_rate(value, self.cut), 700))

    def _scalars(self) -> np.ndarray:
        scalars = np.empty((self.degree, 3))
        scalars[:] = -4 / (1 - self.cut), 2 * (1 + self.cut) / (1 - self.cut), -1
        scalars[0] *= 0.5, 0.5, 0
        return scalars

    def filter(self, x: Tensor) -> Tensor:
        """The Chebyshev polynomial times x, which is overwritten. Quicker but rougher than a correction."""
        return self.operator.recur(self.operator.empty(x.shape[1]), x, self._scalars())[1]

    def __call__(self, residual: Tensor, shifts: Tensor) -> Tensor:
        radius, centre = (1 - self.cut) / 2, (1 + self.cut) / 2
        # With B = (centre − A) / radius, e_k = T_k(β) x − T_k(B) x obeys
        # e_(k+1) = 2 B e_k − e_(k−1) + 2 T_k(β) r / radius, where β = (centre − θ) / radius.
        rates = np.arccosh(np.maximum((centre - shifts.numpy(force=True)) / radius, 1.0))
        steps = np.arange(self.degree)[:, None]
        ratios = np.exp((steps - self.degree) * rates) * (1 + np.exp(-2 * steps * rates))
        ratios /= 1 + np.exp(-2 * self.degree * rates)  # T_k(β) / T_degree(β), without overflow
        factors = torch.from_numpy(np.maximum(ratios, 1e-15) * (2 / radius)).to(residual.dtype)
        factors = factors.to(residual.device, non_blocking=True)
        scalars = self._scalars()[1:]
        scalars[0, 2] = 0.0
        first = torch.mul(residual, factors[0].mul_(0.5), out=self.operator.empty(residual.shape[1]))
        return self.operator.recur(self.operator.empty(residual.shape[1]), first, scalars, residual, factors[1:])[1]


class Inverse(Cholesky):
    """Of `A + damping`, the same for every column."""

    def __init__(self, operator: Operator, damping: float, order: np.ndarray | None, copies: int) -> None:
        self.damping, excess = damping, (operator.exact_diagonal + damping) * operator.exact_mass
        super().__init__(
            operator.csr, operator.weight, excess, operator.dtype, order=order, copies=copies, mass=operator.mass
        )

    def __call__(self, residual: Tensor, shifts: Tensor | None = None) -> Tensor:
        return self.solve(residual)


class Cycle(Multigrid):
    """What takes the place of a sampled `Inverse` on a device."""

    def __init__(self, operator: Operator, damping: float) -> None:
        self.damping, excess = damping, (operator.exact_diagonal + damping) * operator.exact_mass
        matrix, coarsest = (operator.csr, operator.weight, excess), operator.topology.thresholds.coarsest_nodes
        components = None if operator.null is None else operator.null.components
        super().__init__(operator.kernels, *matrix, operator.dtype, coarsest, components, operator.mass)

    def __call__(self, residual: Tensor, shifts: Tensor | None = None) -> Tensor:
        return self.solve(residual)


class ShiftInvert:
    """For columns in a crowd of eigenvalues, a factor shifted to just below it, which spreads them. Else `plain`."""

    def __init__(self, plain: Inverse | Cycle, shifted: Inverse, cut: float) -> None:
        self.plain, self.shifted, self.cut = plain, shifted, cut

    def __str__(self) -> str:
        return "a shifted exact factor"

    def __call__(self, residual: Tensor, shifts: Tensor) -> Tensor:
        is_near = (self.cut - shifts).square() < self.cut * (self.cut + self.shifted.damping)
        is_near = is_near.to(residual.device)
        if is_near.all() or not is_near.any():
            return (self.shifted if is_near[0] else self.plain)(residual)
        return self.shifted(residual).where(is_near, self.plain(residual))


Preconditioner = Chebyshev | Inverse | Cycle | ShiftInvert
