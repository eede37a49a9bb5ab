"""`(L + diag(shift))⁺ b` for a stack of full matrices, by LAPACK's Cholesky factor in float64."""

import torch
from torch import Tensor

from ..._graph import DenseTopology
from ..escalation import log


class DenseSolver:
    """It serves if `is_accurate`, which needs the nodes with edges of each member to be well connected, or shifted."""

    is_exact = True

    def __init__(self, topology: DenseTopology, weight: Tensor, shift: Tensor, tol: float, by_degree: bool) -> None:
        self.topology = topology
        matrix = topology.stiffness(weight, shift, torch.float64)
        diagonal = matrix.diagonal(0, 1, 2)
        self.is_present = (diagonal > 0)[:, :, None]
        # Without a shift, the heaviest node is grounded. Right-hand sides sum to 0, so no current leaves there.
        is_floating = ~topology.pad(shift).any(1, keepdim=True)
        mass = (diagonal if by_degree else self.is_present[:, :, 0].double()) * is_floating
        self.share = (mass / mass.sum(1, keepdim=True).clamp_min(1e-300))[:, :, None]
        heaviest, place = diagonal.max(1, keepdim=True)
        diagonal.masked_fill_(diagonal == 0, 1).scatter_add_(1, place, heaviest * is_floating)
        self.factor, failed = torch.linalg.cholesky_ex(matrix)
        # A pivot is a difference, and loses the digits by which it is smaller than its diagonal entry.
        kept = (self.factor.diagonal(0, 1, 2).square() / diagonal).min()
        self.is_accurate = not failed.any() and bool(kept * min(tol, 1e-8) > torch.finfo(torch.float64).eps)
        if self.is_accurate:
            log.debug("solve: dense Cholesky factors of %d matrices with %d rows", *topology.shape)

    def solve(self, right: Tensor, tol: float, by_entry: bool) -> Tensor:
        rhs = self.topology.pad(right) * self.is_present
        rhs = rhs.addcmul_(self.share, rhs.sum(1, keepdim=True), value=-1)
        half = torch.linalg.solve_triangular(self.factor, rhs, upper=False)
        solution = torch.linalg.solve_triangular(self.factor.mT, half, upper=True)
        return self.topology.unpad((solution - self.share.mT @ solution) * self.is_present)
