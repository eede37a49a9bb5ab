"""The eigenpairs of one large graph, and the solves that their derivatives need."""

import math

import torch
from torch import Tensor

from ..cg import ConjugateGradients
from ..escalation import Attempt, escalate
from ..operator import Operator, whole_vectors
from .accuracy import Accuracy
from .iteration import converged_block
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
        self.block = converged_block(self.policy, *start, wanted, accuracy)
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
        top, retreats, cg = float(block.values[self.wanted - 1]), [16, 4, 1], None

        def attempt() -> Attempt:
            nonlocal cg
            operator = self.policy.operator
            right = operator.empty(count + padding).zero_()
            torch.div(operator.permute(rhs / sizes), operator.mass[:, None], out=right[:, :count])
            cg = _DeflatedCG(self, operator.remove_null(right), shifts, gaps)
            return cg.attempt()

        def try_harder() -> bool:
            known, blur = block.values[: self.wanted].numpy(force=True), max(block.tol * top, _BLUR)
            if self.policy.shift_invert(known, self.wanted - 1, block.cut, self.tol < 1e-4 or not retreats):
                return True
            if retreats and block.cut - top < _CROWDED * blur:
                # Eigenvalues beyond k lie within the tolerance of the last ones, so they tie as far as anyone knows.
                shifts.clamp_max_(max(top - retreats.pop() * blur, top / 2))
                return True
            return self.policy.try_harder()

        escalate("eigenvector derivative", attempt, try_harder, "choose k at a wider gap of the spectrum, or raise tol")
        assert cg is not None
        scale = sizes.double() / (cg.operator.unit * cg.operator.mass_unit)
        return cg.operator.unpermute(cg.settle()[:, :count]).to(rhs.dtype).mul_(scale.to(rhs.dtype))


class _DeflatedCG(ConjugateGradients):
    """Converged vectors are inverted by `gaps`. CG works on their complement, with the spare ones as a coarse space."""

    def __init__(self, found: SparseEigen, rhs: Tensor, shifts: Tensor, gaps: Tensor) -> None:
        self.operator = operator = found.policy.operator
        (values, basis, converged, _, cut, _), self.shifts, self.tol = found.block, shifts, found.tol
        self.basis, top, dtype = basis.to(operator.dtype), float(values[found.wanted - 1]), operator.dtype
        self.inner, known = found.policy.choose(float(values[0]), top, cut, 10.0), self.basis[:, :converged]
        self.coarse = (values[:, None] - shifts).clamp_min(10 * operator.eps * top + 1e-300).reciprocal_().to(dtype)
        self.coarse[:converged] = 0
        along = operator.gram(self.basis, rhs)[:converged].to(dtype)
        x = torch.mm(known, (gaps * along).to(dtype), out=operator.empty(len(shifts)))
        # Sources on light nodes would dominate the norm and hide the error everywhere else.
        visible = operator.kernels.column_dots(
            operator.mass * (operator.prominence / _LIGHT).clamp_max(1).to(dtype), rhs, rhs
        )
        squared = operator.dots(rhs, rhs)
        super().__init__(x, rhs.addmm_(known, along, alpha=-1), operator.empty(len(shifts)))
        goal = (self.tol**2 * self.rho).maximum((10 * operator.eps) ** 2 * squared)
        self.goal = (goal * visible / squared.clamp_min(1e-300)).clamp_min(1e-300)

    def product(self, p: Tensor) -> Tensor:
        return self.operator.apply(p, self.shifts)

    def dots(self, y: Tensor, x: Tensor) -> Tensor:
        return self.operator.dots(y, x)

    def precondition(self) -> tuple[Tensor, Tensor]:
        operator, basis = self.operator, self.basis
        along = operator.gram(basis, self.r).to(basis.dtype)
        outside = torch.addmm(self.r, basis, along, alpha=-1, out=operator.empty(self.r.shape[1]))
        # On both sides: the preconditioner magnifies the null space by more than one projection removes.
        z = operator.remove_null(self.inner(operator.remove_null(outside), self.shifts))
        z.addmm_(basis, self.coarse * along - operator.gram(basis, z).to(basis.dtype))
        return z, operator.dots(self.r, z).abs()

    def attempt(self) -> Attempt:
        """Until the estimated error in the energy norm is within the tolerance, or stops halving."""
        best, waited = math.inf, 0
        while (excess := math.sqrt(float((self.rho / self.goal).max()))) > 1 and waited < 25:
            best, waited = (excess, 0) if excess < 0.5 * best else (best, waited + 1)
            self.step(is_running := self.rho > 0.01 * self.goal)
            if (is_running & ~(self.curvature > 0)).any():
                break
        return Attempt(f"deflated CG with {self.inner}", self.steps, excess * self.tol, excess <= 1)
