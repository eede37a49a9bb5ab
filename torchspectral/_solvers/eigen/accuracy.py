"""How small an eigensolver's residuals must be."""

from dataclasses import dataclass

import numpy as np

from .ties import CUT_TIES

_VECTOR_ERROR = 0.1
"""The bound on the sine of a vector's error. Errors are usually twenty times smaller."""


@dataclass(frozen=True)
class Accuracy:
    """Residuals are measured against the largest wanted eigenvalue.

    Attributes:
        tol: the largest residual.
        ties: the relative gap below which eigenvalues count as equal.
        follows_gaps: go below `tol` where eigenvalues crowd, until each vector is told apart from the others.
    """

    tol: float
    ties: float
    follows_gaps: bool = False

    def needed(self, values: np.ndarray, wanted: int) -> float:
        """The tolerance for these ascending Ritz values.

        A residual r turns a vector by `r / outer`, for the gap to the first value that is not wanted. Rayleigh–Ritz
        leaves the wanted ones mixed among themselves only by `r² / (outer × their gap)`.
        """
        top = float(values[wanted - 1])
        if not self.follows_gaps or top <= 0 or not len(beyond := values[values > top * (1 + CUT_TIES * self.ties)]):
            return self.tol
        outer = max(float(beyond[0]) / top - 1, self.ties)
        inner = max(float(np.diff(values[:wanted]).min(initial=top)) / top, self.ties)
        return min(self.tol, _VECTOR_ERROR * outer, (_VECTOR_ERROR * outer * inner) ** 0.5)
