"""The factor of `L + diag(excess)`, for solves and as a preconditioner."""

import numpy as np
import torch
from torch import Tensor

from .._kernels import CSR, cpu


class Cholesky:
    """Exact on the nodes of `order`, or without one sampled with `copies` of each edge, after Kyng and Sachdeva.

    It solves for `diag(mass) b`. Elimination is sequential, so it lives on the host whatever the device.
    """

    def __init__(
        self,
        csr: CSR,
        weight: Tensor,
        excess: Tensor,
        dtype: torch.dtype,
        *,
        order: np.ndarray | None = None,
        copies: int = 0,
        mass: Tensor | None = None,
    ) -> None:
        matrix, self.is_exact = (csr, weight.cpu(), excess.cpu()), order is not None
        found = cpu.sample_elimination(*matrix, copies, dtype) if order is None else cpu.eliminate(*matrix, order)
        self._factor = factor = cpu.assemble(csr.num_nodes, found, dtype)
        self._scale = np.ones_like(factor.inverse_pivots) if mass is None else mass.numpy(force=True)[factor.order]

    def __str__(self) -> str:
        return "an exact factor" if self.is_exact else "a sampled factor"

    @property
    def negative_pivots(self) -> int:
        """As many as the matrix has negative eigenvalues."""
        return int((self._factor.inverse_pivots < 0).sum())

    def without_constants(self, components: Tensor, excess: Tensor) -> "Cholesky":
        """Drop each last pivot that holds most of its component's excess. It only sets a constant, and its rounding."""
        factor = self._factor
        last = np.flatnonzero(np.diff(factor.upper[0][:-1]) == 0)
        ground = np.bincount(labels := components.numpy(force=True), excess.numpy(force=True))[
            labels[factor.order[last]]
        ]
        factor.inverse_pivots[last[ground * factor.inverse_pivots[last] < 10]] = 0
        return self

    def solve(self, rhs: Tensor, out: Tensor | None = None) -> Tensor:
        """Only the factor's own rows are written. `out` is on the host, of a padded width, and may be `rhs`."""
        if out is None:
            return cpu.solve_factored(self._factor, self._scale, rhs.cpu()).to(rhs.device)
        return cpu.solve_factored(self._factor, self._scale, rhs, out)
