"""The automatic choice of preconditioner, revised at every iteration of the eigensolver."""

import math

import torch

from .operator import Operator
from .preconditioners import Chebyshev, Cholesky, Preconditioner, growth_rate

# Factoring and then iterating costs about this many products, on every family of graphs measured.
# Off the CPU the factor also means trips to the host, so it is the last resort.
_FACTOR_COST = {"cpu": 700}
_HOST_FACTOR_COST = 50_000
_MAX_COPIES = 8
_MAX_GAIN = 300  # Beyond it, a fresh estimate of the cut is worth more than a higher degree.


class Tactics:
    """Chebyshev polynomials while they promise to be cheaper than a factor, and approximate Cholesky after."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.budget = _FACTOR_COST.get(operator.mass.device.type, _HOST_FACTOR_COST)
        self.factor: Cholesky | None = None
        self.copies = 0

    def start_factored(self, estimate: float) -> bool:
        """Factor at once if an estimate of the wanted eigenvalues already rules out polynomials."""
        if estimate * self.budget**2 < 40:
            self.copies = 2
            self._factored(estimate)
        return self.factor is not None

    def choose(self, lowest: float, top: float, cut: float, gain: float) -> Preconditioner:
        """For wanted Ritz values from `lowest` to `top`, to shrink errors beyond `cut` by `gain`."""
        if not self.copies:
            polynomial = self.polynomial(lowest, top, cut, gain)
            promised = math.acosh(max(gain, 2)) / max(growth_rate(top, polynomial.cut), 1e-300)
            if promised <= self.budget:
                self.budget -= polynomial.degree // 3
                return polynomial
            self.copies = 2
        return self._factored(cut)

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

    def _factored(self, cut: float) -> Cholesky:
        # Damping keeps nearly disconnected parts from drowning the rest; too much of it slows convergence.
        scale = max(cut, 1e-4 * self.operator.eps**2)
        if self.factor is None or not 1e-4 * scale < self.factor.damping < 0.3 * scale:
            self.factor = Cholesky(self.operator, 0.005 * scale, self.copies)
        return self.factor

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
