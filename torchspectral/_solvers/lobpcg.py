"""The smallest eigenpairs of an `Operator`, by Knyazev's locally optimal block preconditioned CG."""

import math
import os
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .errors import ConvergenceError
from .operator import Operator
from .tactics import Tactics

_PATIENCE = 12


class RitzBlock(NamedTuple):
    """Ascending Ritz pairs. The first `converged` meet the tolerance; the spare ones are rougher."""

    values: Tensor
    vectors: Tensor
    converged: int
    error: float
    """Bounds the error of the converged values."""
    cut: float
    """Estimates the first eigenvalue beyond the block."""


def block_width(wanted: int) -> int:
    """Spare vectors speed up the last wanted ones, and deflate the backward solves."""
    return -(-(wanted + max(5, wanted // 4)) // 8) * 8


def _small_problem(stiffness: Tensor, overlap: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """Solve `K c = θ M c` from the upper triangles, without the directions that rounding has erased."""
    scale = overlap.diagonal().clamp_min(1e-300).rsqrt()[:, None]
    sizes, axes = torch.linalg.eigh(overlap * scale * scale.T, UPLO="U")
    lost = int((sizes < 100 * eps).sum())
    basis = scale * axes[:, lost:] * sizes[lost:].rsqrt()
    values, vectors = torch.linalg.eigh(basis.T @ (stiffness.triu() + stiffness.triu(1).T) @ basis)
    return values, basis @ vectors


class _Search:
    """The Ritz vectors `x` with their residuals, and the previous step."""

    def __init__(self, operator: Operator, x: Tensor) -> None:
        self.operator, self.width = operator, x.shape[1]
        self.values = x.new_zeros(self.width, dtype=torch.float64)
        self.step: tuple[Tensor, Tensor, Tensor] | None = None
        self._adopt(x)
        self.improve(None, slice(0), False)

    def _adopt(self, x: Tensor) -> None:
        operator = self.operator
        self.x, self.weighted, self.residual = x, operator.weighted(x), operator.apply(x, self.values)
        self.overlap = (self.weighted.T @ x).double()
        self.stiffness = (self.weighted.T @ self.residual).double() + self.overlap * self.values

    def is_orthonormal(self) -> bool:
        error = self.overlap - torch.eye(self.width, dtype=torch.float64, device=self.x.device)
        return float(error.abs().max()) < 100 * self.operator.eps

    def improve(self, correction: Tensor | None, active: slice, momentum: bool) -> None:
        """Rayleigh–Ritz on x, the previous step and the correction. Only `active` columns keep a step."""
        operator, width = self.operator, self.width
        blocks, stiffness, overlap = [self.x], self.stiffness, self.overlap
        if correction is not None:
            if momentum and self.step is not None:
                blocks.append(self.step[0])
                stiffness, overlap = _bordered(stiffness, self.step[1]), _bordered(overlap, self.step[2])
            operator.remove_null(correction).addmm_(self.x, self.weighted.T @ correction, alpha=-1)
            blocks.append(correction)
            image, weighted = operator.apply(correction).mul_(operator.mass[:, None]), operator.weighted(correction)
            stiffness = _bordered(stiffness, torch.cat([block.T @ image for block in blocks]).double())
            overlap = _bordered(overlap, torch.cat([block.T @ weighted for block in blocks]).double())

        values, vectors = _small_problem(stiffness, overlap, operator.eps)
        self.values, self.beyond = values[:width], float(values[min(width, len(values) - 1)])
        rotation = vectors[:, :width]
        pieces = rotation.to(operator.dtype).split([block.shape[1] for block in blocks])
        x, self.step = torch.mm(blocks[-1], pieces[-1], out=operator.empty(width)), None
        if len(blocks) == 3:
            x.addmm_(blocks[1], pieces[1])
        if len(blocks) > 1:
            step = torch.nn.functional.pad(rotation[width:, active], (0, 0, width, 0))
            both = torch.cat([rotation, step], 1).T
            grams = (both @ (gram.triu() + gram.triu(1).T) @ step for gram in (stiffness, overlap))
            self.step = operator.empty(step.shape[1]).copy_(x[:, active]), *grams
            x.addmm_(self.x, pieces[0])
        self._adopt(x)


def _bordered(gram: Tensor, columns: Tensor) -> Tensor:
    return torch.cat([torch.nn.functional.pad(gram, (0, 0, 0, columns.shape[1])), columns], 1)


def lobpcg(tactics: Tactics, start: Tensor, wanted: int, tol: float, ties: float) -> RitzBlock:
    """Iterate until `wanted` residuals are within `tol` of the largest wanted value, or at rounding level.

    Spare values that may tie with the last wanted one, within the relative width `ties`, converge too.
    """
    search = _Search(tactics.operator, start)
    width, best, waited, previous_top = search.width, math.inf, 0, math.inf
    while True:
        operator, values = tactics.operator, search.values.numpy(force=True)
        norms = operator.dots(search.residual, search.residual).sqrt_().numpy(force=True)
        top, cut = max(values[wanted - 1], 0.0), values[-1] + float(os.environ.get("CUT",0.1)) * (search.beyond - values[-1])
        exact = operator.dtype == torch.float64
        if not exact and tol * top < operator.eps / 2:
            tactics.promote()
            search, best = _Search(tactics.operator, search.x.double()), math.inf
            continue
        target = max(tol * top, 8 * operator.eps if exact else 0.0)
        errors = np.minimum(norms, norms**2 / np.maximum(cut - values, 1e-300))
        near = values - top <= ties * top + np.minimum(errors, 100 * tol * (cut - top))
        needed = wanted + int(np.cumprod(near[wanted:]).sum())
        unfinished = np.flatnonzero(norms[:needed] > target)
        # At rounding level residuals say little about tiny eigenvalues, so those must also have settled.
        settled = target == tol * top or abs(top - previous_top) <= tol * top + operator.eps
        if os.environ.get("DBG"): print(f"top {top:.5g} last {values[-1]:.5g} beyond {search.beyond:.5g} gain {norms[:needed].max()/target:.3g} needed {needed} first {unfinished[:1]} guard {norms[wanted]/target:.3g}",end=' ')
        if not len(unfinished) and settled:
            if search.is_orthonormal() or search.step is None:
                error = 2 * min(errors[:needed].max(), 10 * tol**2 * top) + 8 * torch.finfo(torch.float64).eps
                return RitzBlock(search.values, search.x, needed, error, cut)
            search.improve(None, slice(0), False)
            continue

        gain = norms[:needed].max() / target
        progress = gain < 0.5 * best or top < 0.9 * previous_top
        best, waited, previous_top = (gain, 0, top) if progress else (best, waited + 1, top)
        if waited > _PATIENCE:
            if not tactics.try_harder():
                raise ConvergenceError(
                    f"the eigensolver stalled at a relative residual of {gain * tol:.1e}; raise tol above that"
                )
            search, best, waited = _Search(tactics.operator, search.x.to(tactics.operator.dtype)), math.inf, 0
            continue
        active = slice(unfinished[0] // 8 * 8 if len(unfinished) else 0, width)
        precondition = tactics.choose(values[0], top, cut, 1.5 * gain)
        if os.environ.get("DBG"): print(operator.dtype,getattr(precondition,'degree',None) or ('chol',precondition.damping))
        correction = precondition(operator.columns(search.residual, active), search.values[active])
        search.improve(correction, active, True)
