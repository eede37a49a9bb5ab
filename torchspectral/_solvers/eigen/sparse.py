"""The eigenpairs of one large graph, and the solves that their derivatives need."""

import math

import torch
from torch import Tensor

from ..errors import ConvergenceError
from ..operator import Operator, whole_vectors
from .accuracy import Accuracy
from .lobpcg import lobpcg
from .policy import Policy
from .start import starting_block
from .ties import clusters, inverse_gaps

_CROWDED = 30
"""A block whose spare values all lie within this many tolerances may hide eigenvalues among the wanted ones."""
_BLUR = 1e-13
_LIGHT = 1e-3
"""Nodes below this share of their component's mean mass barely count in norms, yet their entries must be right."""


class SparseEigen:
    """The `wanted` smallest pairs outside the null space, in the caller's units and numbering."""

    def __init__(self, operator: Operator, wanted: int, accuracy: Accuracy, init: Tensor | None) -> None:
        self.policy, self.wanted, self.tol = Policy(operator), wanted, accuracy.tol
        start = starting_block(self.policy, wanted, accuracy, init)
        self.block = lobpcg(self.policy, *start, wanted, accuracy)
        self._labels = clusters(self.block.values[: self.block.converged], accuracy.ties, self.block.error, wanted - 1)
        self._settle_light_nodes()
        self.labels = self._labels[:wanted]
        self.values = self.block.values[:wanted].clamp_min(0) * operator.unit
        self.vectors = operator.unpermute(self.block.vectors[:, :wanted]).mul_(operator.mass_unit**-0.5)

    def _settle_light_nodes(self) -> None:
        """Solve the eigenvalue equation for each light node's entry, where it determines that well."""
        operator, (values, x, *_) = self.policy.operator, self.block
        light = (operator.prominence < _LIGHT).nonzero()[:, 0]
        if len(light):
            stiffness = operator.stiffness[light, None]
            steps = torch.where(stiffness > 2 * values, 1 / (stiffness - values), 0).to(x.dtype)
            for _ in range(4 - int(math.log10(float(operator.prominence.min())))):
                x[light] -= steps * operator.apply(x, values)[light]

    def resolve(self, rhs: Tensor, null_columns: int) -> Tensor:
        """Apply the reduced resolvent of each eigenvalue to its column; `null_columns` more lead, for λ = 0.

        Null vectors are left out of the sum.
        """
        block, count, pad = self.block, rhs.shape[1], torch.nn.functional.pad
        padding = whole_vectors(count) - count
        shifts = pad(block.values[: count - null_columns], (null_columns, padding))
        labels = pad(self.labels[: count - null_columns], (null_columns, padding), value=-1)
        gaps = inverse_gaps(block.values[: block.converged], self._labels, shifts, labels)
        if block.converged == len(block.values):
            # The last eigenspace may go on beyond the block. If k cuts it, no derivative exists: stay finite.
            shifts = torch.where(labels == self._labels[-1], 0.9 * shifts, shifts)
        sizes = rhs.abs().amax(0).clamp_min(torch.finfo(rhs.dtype).tiny)
        top, retreats = float(block.values[self.wanted - 1]), [16, 4, 1]
        while True:
            operator = self.policy.operator
            right = operator.empty(count + padding).zero_()
            torch.div(operator.permute(rhs / sizes), operator.mass[:, None], out=right[:, :count])
            solution, reached = self._deflated_cg(operator.remove_null(right), shifts, gaps)
            if reached <= 1:
                scale = sizes.double() / (operator.unit * operator.mass_unit)
                return operator.unpermute(solution[:, :count]).to(rhs.dtype).mul_(scale.to(rhs.dtype))
            known, blur = block.values[: self.wanted].numpy(force=True), max(block.tol * top, _BLUR)
            if self.policy.shift_invert(known, self.wanted - 1, block.cut, self.tol < 1e-4 or not retreats):
                continue
            if retreats and block.cut - top < _CROWDED * blur:
                # Eigenvalues beyond k lie within the tolerance of the last ones, so they tie as far as anyone knows.
                shifts = shifts.clamp_max(max(top - retreats.pop() * blur, top / 2))
            elif not self.policy.try_harder():
                raise ConvergenceError(
                    f"the eigenvector derivative stalled at a relative error of {reached * self.tol:.1e}; "
                    "choose k at a wider gap of the spectrum, or raise tol"
                )

    def _deflated_cg(self, residual: Tensor, shifts: Tensor, gaps: Tensor) -> tuple[Tensor, float]:
        """Returns the solution, and its estimated energy-norm error as a multiple of the tolerance.

        Converged vectors are inverted by `gaps`, and CG works on their complement, with the spare vectors
        as a coarse space.
        """
        operator, (values, basis, converged, _, cut, _) = self.policy.operator, self.block
        basis, top = basis.to(operator.dtype), float(values[self.wanted - 1])
        inner = self.policy.choose(float(values[0]), top, cut, 10.0)
        coarse = (values[:, None] - shifts).clamp_min(10 * operator.eps * top + 1e-300).reciprocal_().to(basis.dtype)
        coarse[:converged] = 0

        def precondition(block: Tensor) -> Tensor:
            along = operator.gram(basis, block).to(basis.dtype)
            outside = torch.addmm(block, basis, along, alpha=-1, out=operator.empty(block.shape[1]))
            # On both sides: the preconditioner magnifies the null space by more than one projection removes.
            result = operator.remove_null(inner(operator.remove_null(outside), shifts))
            return result.addmm_(basis, coarse * along - operator.gram(basis, result).to(basis.dtype))

        along = operator.gram(basis, residual)[:converged].to(basis.dtype)
        solution = torch.mm(basis[:, :converged], (gaps * along).to(basis.dtype), out=operator.empty(len(shifts)))
        # Sources on light nodes would dominate the norm and hide the error everywhere else.
        visible = operator.kernels.column_dots(
            operator.mass * (operator.prominence / _LIGHT).clamp_max(1).to(basis.dtype), residual, residual
        )
        visible /= operator.dots(residual, residual).clamp_min(1e-300)
        noise = (10 * operator.eps) ** 2 * operator.dots(residual, residual)
        residual.addmm_(basis[:, :converged], along, alpha=-1)
        direction = precondition(residual)
        energy = operator.dots(residual, direction).abs()
        goal = (self.tol**2 * visible * energy).maximum(noise * visible).clamp_min(1e-300)
        best, waited = math.inf, 0
        while (reached := math.sqrt(float((energy / goal).max()))) > 1 and waited < 25:
            best, waited = (reached, 0) if reached < 0.5 * best else (best, waited + 1)
            image, running = operator.apply(direction, shifts), energy > 0.01 * goal
            curvature = operator.dots(direction, image)
            if (running & ~(curvature > 0)).any():
                break
            step = torch.where(running, energy / curvature, 0).to(basis.dtype)
            solution.addcmul_(direction, step)
            update = precondition(residual.addcmul_(image, step, value=-1))
            previous, energy = energy, operator.dots(residual, update).abs()
            direction = update.addcmul_(direction, torch.where(running, energy / previous, 0).to(basis.dtype))
        return solution, reached
