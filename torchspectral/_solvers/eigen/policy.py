"""The automatic choice of preconditioner, revised at every iteration of the eigensolver."""

import math

import numpy as np
import torch

from ..._kernels import cpu
from ..operator import Operator
from .preconditioners import Chebyshev, Cycle, Inverse, Preconditioner, ShiftInvert, growth_rate

_MAX_COPIES = 8
_MAX_GAIN = 300  # Beyond it, a fresh estimate of the cut is worth more than a higher degree.


class Policy:
    """An exact factor where that is cheap. Else polynomials while they promise to be cheaper than a sampled factor."""

    def __init__(self, operator: Operator) -> None:
        self.operator, self.thresholds = operator, operator.topology.thresholds
        self.budget = self.thresholds.factor_products
        self.factor: Inverse | Cycle | None = None
        self.order: np.ndarray | None = None
        self.shifted: Inverse | None = None
        self.copies, self._may_order = 0, True

    def exact_factor(self, estimate: float) -> Inverse | None:
        """If it is quicker than polynomials, whose cost follows from an estimate of the wanted eigenvalues."""
        operator, limits = self.operator, self.thresholds.eigen_factor_work
        if limits and float(operator.diagonal @ operator.mass) < self.thresholds.far_from_null * operator.size:
            polynomials = 40 * operator.topology.num_pairs / operator.size / math.sqrt(estimate + 1e-300)
            work = min(max(polynomials - 2500, limits[0]), limits[1])
            shape = max(operator.nullity, 1), int(operator.ordering.depth.max())
            self.order = cpu.affordable_order(operator.csr, operator.weight, *shape, work)
        self.factor = exact = None if self.order is None else Inverse(operator, 0.0, self.order, 0)
        return exact

    def early_factor(self, estimate: float) -> Inverse | Cycle | None:
        """Factor at once if an estimate of the wanted eigenvalues already rules out polynomials."""
        if estimate * self.budget**2 < 40:
            self.copies = 2
        return self.factored(0.0, estimate) if self.copies else None

    def choose(self, lowest: float, top: float, cut: float, gain: float) -> Preconditioner:
        """For wanted Ritz values from `lowest` to `top`, to shrink errors beyond `cut` by `gain`."""
        if self.shifted is not None:
            return ShiftInvert(self.factored(lowest, cut), self.shifted, cut)
        if not self.copies:
            polynomial = self.polynomial(lowest, top, cut, gain)
            promised = math.acosh(max(gain, 2)) / max(growth_rate(top, polynomial.cut), 1e-300)
            if promised <= self.budget or top > self.thresholds.far_from_null:
                self.budget = max(self.budget - polynomial.degree // 3, 100)
                return polynomial
            self.copies = 2
        return self.factored(lowest, cut)

    def polynomial(self, lowest: float, top: float, cut: float, gain: float) -> Chebyshev:
        """The degree that gives `gain` at `top`, unless lower eigenvectors would drown the result."""
        cut = min(max(cut, top * (1 + 1e-4), 1e-30), 0.9 + 0.1 * top, 1 - 1e-4)
        rate, headroom = growth_rate(top, cut), -math.log(self.operator.eps)
        degree = math.acosh(min(max(gain, 2), _MAX_GAIN)) / max(rate, 1e-9)
        for value, share in ((0.0, 0.9), (lowest, 0.6)):
            degree = min(degree, share * headroom / max(growth_rate(value, cut) - rate, 1e-9))
        return Chebyshev(self.operator, cut, max(2, min(math.ceil(degree), 1000)))

    def smoother(self, cut: float) -> Chebyshev:
        """A short polynomial for the top of the spectrum."""
        return Chebyshev(self.operator, min(cut + 0.01, 0.5 + 0.5 * cut, 1 - 1e-4), 12)

    def factored(self, lowest: float, cut: float) -> Inverse | Cycle:
        # Damping keeps nearly disconnected parts from drowning the rest; too much of it slows convergence.
        scale, factor = max(cut, 1e-4 * self.operator.eps**2), self.factor
        if factor is None or factor.damping >= 0.3 * scale or max(factor.damping, lowest) <= 1e-4 * scale:
            # A device turns to the host's factors only after multigrid has stalled.
            stays = self.thresholds.is_parallel and self.order is None and self.copies <= 2
            damped = self.operator, 0.005 * scale
            factor = self.factor = Cycle(*damped) if stays else Inverse(*damped, self.order, self.copies)
        return factor

    def shift_invert(self, values: np.ndarray, first: int, cut: float, insist: bool) -> bool:
        """If the Ritz values crowd from number `first` or later up to `cut`, try a factor shifted to just below them.

        Only with `insist` is a dearer order sought. The operator may change to float64.
        """
        operator, first = self.operator, max(first, int(np.searchsorted(values, 0.9 * cut)))
        if first >= len(values):
            return False
        if self.order is None and insist and self._may_order:
            self.order = cpu.affordable_order(
                operator.csr, operator.weight.cpu(), 1, operator.size, self.thresholds.shift_invert_work
            )
            self._may_order, self.factor = False, None
        edge, distance = float(values[first]), max(cut - float(values[first]), 1e-14)
        farthest = 0.3 * (edge if self.shifted is None else edge + self.shifted.damping)
        while self.order is not None and distance < farthest:
            if self.operator.dtype != torch.float64:
                self.promote()
            shifted = Inverse(self.operator, distance - edge, self.order, 0)
            # Negative pivots count the eigenvalues below the shift, and all of those must be known.
            if shifted.negative_pivots <= operator.nullity + first:
                self.shifted = shifted
                return True
            distance *= 4
        return False

    def promote(self) -> None:
        """Continue in float64."""
        self.operator, self.factor = self.operator.in_precision(torch.float64), None

    def try_harder(self) -> bool:
        """After a stall: float64, then a factor, then closer factors. False once nothing is left."""
        if self.operator.dtype != torch.float64:
            self.promote()
        elif self.copies < _MAX_COPIES:
            self.copies, self.factor = max(2, 2 * self.copies), None
        else:
            return False
        return True
