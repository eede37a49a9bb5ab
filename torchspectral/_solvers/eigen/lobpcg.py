"""The steps of Knyazev's locally optimal block preconditioned CG. `iteration` chooses among them, and when to stop."""

import torch
from torch import Tensor

from ..operator import Operator


def _whitening(overlap: Tensor, eps: float) -> tuple[Tensor, int]:
    """Coefficients that orthonormalize a basis, and how many of the first are directions lost to rounding."""
    factor, failed = torch.linalg.cholesky_ex(overlap, upper=True)
    if not failed:
        identity = torch.eye(len(factor), dtype=factor.dtype, device=factor.device)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=True)
        if _cancellation(overlap, inverse) * eps < 1e-3:
            return inverse, 0
    scale = overlap.diagonal().clamp_min(1e-300).rsqrt()[:, None]
    sizes, axes = torch.linalg.eigh(overlap * scale * scale.T)
    return scale * axes * sizes.clamp_min(eps).rsqrt(), int((sizes < 1e3 * eps).sum())


def _cancellation(overlap: Tensor, coefficients: Tensor) -> float:
    """By how much combining a basis into unit vectors magnifies the rounding in its Gram matrix."""
    return float((overlap.diagonal() @ (coefficients * coefficients)).max())


def _bordered(gram: Tensor, columns: Tensor) -> Tensor:
    """The symmetric matrix with `gram` at the top left and `columns` on the right."""
    size = len(gram)
    return torch.cat([torch.cat([gram, columns[:size].T]), columns], 1)


class LOBPCG:
    """Ritz pairs `values` and `x` with their residuals, and the step that led to them.

    The values and all small matrices are on the host, which decomposes them far quicker than a device.
    """

    def __init__(self, operator: Operator, x: Tensor) -> None:
        self.operator, self.width = operator, x.shape[1]
        self.restart(x)

    def _gram(self, blocks: list[Tensor], x: Tensor) -> Tensor:
        return torch.cat([self.operator.gram(block, x) for block in blocks])

    def _coefficients(self, matrix: Tensor) -> Tensor:
        return matrix.to(self.operator.dtype).to(self.operator.mass.device, non_blocking=True)

    def _combine(self, x: Tensor, coefficients: Tensor) -> Tensor:
        return torch.mm(x, coefficients, out=self.operator.empty(coefficients.shape[1]))

    def _adopt(self, values: Tensor, x: Tensor) -> None:
        self.values, self.x = values, x
        self.residual = self.operator.apply(x, values)

    def restart(self, x: Tensor) -> None:
        """Rayleigh–Ritz on x alone. Rounding noise takes the place of any directions that x has lost."""
        operator = self.operator
        for attempts_left in range(4, -1, -1):
            overlap, stiffness = self._gram([operator.remove_null(x), operator.apply(x)], x).cpu().chunk(2)
            basis, lost = _whitening(overlap, operator.eps)
            if not lost or not attempts_left:
                break
            x = self._combine(x, self._coefficients(basis))
        values, vectors = torch.linalg.eigh(basis.T @ stiffness @ basis)
        rotation = basis @ vectors
        self._adopt(values, self._combine(x, self._coefficients(rotation)))
        self.step: Tensor | None = None
        self.beyond = float(values[-1])
        self.is_orthonormal = _cancellation(overlap, rotation) < 30

    def filter(self, correction: Tensor, active: slice) -> None:
        """One step of subspace iteration."""
        self.x[:, active] -= correction
        self.restart(self.x)

    def descend(self, correction: Tensor, active: slice) -> None:
        """Rayleigh–Ritz on x, the previous step and the correction. Only `active` columns keep a step."""
        operator, width, x = self.operator, self.width, self.x
        overlap = operator.gram(x, x)
        stiffness = operator.gram(x, self.residual) + overlap * self.values.to(x.device, non_blocking=True)
        operator.remove(x, operator.remove_null(correction))
        blocks = [x]
        for block in [correction] + ([] if self.step is None else [self.step]):
            # Near convergence these are mostly rounding, in which Rayleigh–Ritz would find the null space.
            blocks.append(operator.remove_null(block))
            stiffness = _bordered(stiffness, self._gram(blocks, operator.apply(block)))
            overlap = _bordered(overlap, self._gram(blocks, block))
        stiffness, overlap = torch.stack([stiffness, overlap]).cpu()
        # Within a large eigenspace every move is free, and rounding would choose wild ones. Make them cost a little.
        stiffness.diagonal()[width:] *= 1 + operator.eps ** (2 / 3)
        basis, lost = _whitening(overlap, operator.eps)
        basis = basis[:, lost:]
        values, vectors = torch.linalg.eigh(basis.T @ stiffness @ basis)
        pieces = self._coefficients(basis @ vectors[:, :width]).split([block.shape[1] for block in blocks])
        step = self._combine(correction, pieces[1])
        if self.step is not None:
            step.addmm_(self.step, pieces[2])
        self._adopt(values[:width], operator.remove_null(torch.addmm(step, x, pieces[0], out=operator.empty(width))))
        self.step, self.beyond = operator.columns(step, active), float(values[min(width, len(values) - 1)])
        self.is_orthonormal = False
