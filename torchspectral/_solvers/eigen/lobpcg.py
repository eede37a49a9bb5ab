"""The smallest eigenpairs of an `Operator`, by Knyazev's locally optimal block preconditioned CG."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import ConvergenceError
from ..operator import Operator, whole_vectors
from .accuracy import Accuracy
from .policy import Policy
from .preconditioners import Chebyshev, Cholesky

_PATIENCE, _MAX_WIDTH, _MAX_ENTRIES = 12, 512, 2**29
_ROUNDING = 8 * torch.finfo(torch.float64).eps
_FILTER_GAIN = 3  # A polynomial that gains this much needs no momentum, and plain subspace iteration is cheaper.


class RitzBlock(NamedTuple):
    """Ascending Ritz pairs. The first `converged` meet the tolerance; the spare ones are rougher."""

    values: Tensor
    vectors: Tensor
    converged: int
    error: float
    """Bounds the error of the converged values."""
    cut: float
    """Estimates the first eigenvalue beyond the block."""
    tol: float
    """The relative residual that was aimed for."""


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


class _Search:
    """Ritz pairs `values` and `x` with their residuals, and the step that led to them."""

    def __init__(self, operator: Operator, x: Tensor) -> None:
        self.operator, self.width = operator, x.shape[1]
        self.restart(x)

    def _gram(self, blocks: list[Tensor], x: Tensor) -> Tensor:
        return torch.cat([self.operator.gram(block, x) for block in blocks])

    def _combine(self, x: Tensor, coefficients: Tensor) -> Tensor:
        return torch.mm(x, coefficients.to(x.dtype), out=self.operator.empty(coefficients.shape[1]))

    def _adopt(self, values: Tensor, x: Tensor) -> None:
        self.values, self.x = values, x
        self.residual = self.operator.apply(x, values)

    def restart(self, x: Tensor) -> None:
        """Rayleigh–Ritz on x alone. Rounding noise takes the place of any directions that x has lost."""
        operator = self.operator
        for _ in range(4):
            basis, lost = _whitening(overlap := operator.gram(operator.remove_null(x), x), operator.eps)
            if not lost:
                break
            x = self._combine(x, basis)
        values, vectors = torch.linalg.eigh(basis.T @ operator.gram(operator.apply(x), x) @ basis)
        rotation = basis @ vectors
        self._adopt(values, self._combine(x, rotation))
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
        stiffness = operator.gram(x, self.residual) + overlap * self.values
        operator.remove(x, operator.remove_null(correction))
        blocks = [x]
        for block in [correction] + ([] if self.step is None else [self.step]):
            # Near convergence these are mostly rounding, in which Rayleigh–Ritz would find the null space.
            blocks.append(operator.remove_null(block))
            stiffness = _bordered(stiffness, self._gram(blocks, operator.apply(block)))
            overlap = _bordered(overlap, self._gram(blocks, block))
        # Within a large eigenspace every move is free, and rounding would choose wild ones. Make them cost a little.
        stiffness.diagonal()[width:] *= 1 + operator.eps ** (2 / 3)
        basis, lost = _whitening(overlap, operator.eps)
        basis = basis[:, lost:]
        values, vectors = torch.linalg.eigh(basis.T @ stiffness @ basis)
        pieces = (basis @ vectors[:, :width]).to(x.dtype).split([block.shape[1] for block in blocks])
        step = self._combine(correction, pieces[1])
        if self.step is not None:
            step.addmm_(self.step, pieces[2])
        self._adopt(values[:width], operator.remove_null(torch.addmm(step, x, pieces[0], out=operator.empty(width))))
        self.step, self.beyond = operator.columns(step, active), float(values[min(width, len(values) - 1)])
        self.is_orthonormal = False


def _window(unfinished: np.ndarray, depth: int, width: int, gain: float) -> slice:
    """The columns to improve, in whole vectors of 8. Spare ones join in unless little is left to do."""
    first, stop = (int(unfinished[0]), int(unfinished[-1]) + 1) if len(unfinished) else (0, width)
    stop = stop if gain < 4 else max(stop, depth)
    size = whole_vectors(stop - first)
    return slice(min(first, width - size), min(first + size, width))


def lobpcg(policy: Policy, start: Tensor, depth: int, wanted: int, accuracy: Accuracy) -> RitzBlock:
    """Iterate until `wanted` residuals are as small as `accuracy` asks, or at rounding level.

    Spare values that may tie with the last wanted one converge too, and the
    next one far enough to rule out an eigenvalue hidden in it. Columns of `start` past `depth` are mere padding.
    """
    search = _Search(policy.operator, start)
    width, best, waited, previous_top = search.width, math.inf, 0, math.inf
    while True:
        operator, values = policy.operator, search.values.numpy(force=True)
        norms = np.sqrt(operator.dots(search.residual, search.residual).numpy(force=True))
        top, cut = max(float(values[wanted - 1]), 0.0), float(values[depth - 1])
        cut += 0.1 * (search.beyond - cut) * (depth == width)
        tol, ties = accuracy.needed(values, wanted), accuracy.ties
        exact, solved = operator.dtype == torch.float64, None
        if (
            not exact
            and tol * top < operator.eps / 2
            and (top < operator.eps or norms[:wanted].max() < 4 * operator.eps)
        ):
            if tol * math.sqrt(top) < 2 * operator.eps or waited > 2 or not policy.copies:
                policy.promote()
                search, best, waited = _Search(policy.operator, search.x.double()), math.inf, 0
                continue
            # The rounding of x now hides smooth errors in the residual, but not in its energy, which a factor shows.
            solved = operator.remove_null(policy.factored(float(values[0]), cut)(search.residual))
            energies = operator.dots(search.residual, solved).abs_().numpy(force=True)
            norms = np.maximum(np.sqrt(top * energies), norms * (tol * top / operator.eps))
        # Where exactly rounding stops progress depends on the graph, so the floor rises while there is none.
        target = max(tol * top, 2 * operator.eps * 2 ** max(waited - 2, 0) if exact else 0.0)
        errors = np.minimum(norms, norms**2 / np.maximum(cut - values, 1e-300))
        near = values - top <= ties * top + _ROUNDING + np.minimum(errors, 10 * tol * (cut - top))
        needed = wanted + int(np.cumprod(near[wanted:]).sum())
        excess = norms[: needed + 1] / target
        if needed < width:
            excess[needed] = norms[needed] / max(0.5 * (values[needed] - top), 2 * target)
        unfinished, gain = np.flatnonzero(excess > 1), float(excess.max())
        # At rounding level residuals say little about tiny eigenvalues, so those must also have settled.
        settled = target == tol * top or abs(top - previous_top) <= tol * top + operator.eps
        if not len(unfinished) and settled:
            if search.is_orthonormal:
                error = 2 * min(errors[:needed].max(), 10 * tol**2 * top) + _ROUNDING
                # Filters magnify the null space, and what is left of it in spare vectors derails the derivative's CG.
                return RitzBlock(search.values, operator.remove_null(search.x), needed, error, cut, tol)
            search.restart(search.x)
            continue

        progress = gain * target < 0.5 * best or 0 < top < 0.9 * previous_top
        best, waited, previous_top = (gain * target, 0, top) if progress else (best, waited + 1, top)
        if waited == 3 or waited > _PATIENCE:
            start, first = search.x, int(unfinished[0]) if len(unfinished) else wanted - 1
            is_shifted = policy.shift_invert(values[: needed + 1], first, cut, waited > _PATIENCE)
            if waited > _PATIENCE and not is_shifted and not policy.try_harder():
                # The block ends inside a crowd of eigenvalues, and a wider one may reach past it.
                if 8 * width > min(operator.size - operator.nullity, _MAX_ENTRIES / operator.size, 8 * _MAX_WIDTH):
                    reached = gain * target / (top or 1)
                    raise ConvergenceError(
                        f"the eigensolver stalled at a relative residual of {reached:.1e}; raise tol"
                    )
                start = torch.cat([start, operator.noise(2 * width)[:, width:]], 1)
                width = depth = 2 * width
            if is_shifted or waited > _PATIENCE or policy.operator is not operator:
                search, best, waited = _Search(policy.operator, start.to(policy.operator.dtype)), math.inf, 0
                continue
        active = _window(
            unfinished,
            min(depth, needed + 8) if len(unfinished) == 1 else depth,
            width,
            gain if waited < 2 else math.inf,
        )
        depth = max(depth, active.stop)
        precondition = policy.choose(float(values[0]), top, cut, 2 * gain)
        residual, shifts = operator.columns(search.residual, active), search.values[active]
        correction = precondition(residual, shifts) if solved is None else operator.columns(solved, active)
        if isinstance(precondition, Cholesky) and not precondition.is_exact:
            # Most of what a sampled factor gets wrong is rough, and a few products remove that.
            correction -= policy.smoother(cut)(operator.apply(correction, shifts).sub_(residual), shifts)
        strong = isinstance(precondition, Chebyshev) and precondition.gain(top) > min(_FILTER_GAIN, gain)
        # Close to rounding level the larger search space is mostly noise, which the plain step does not magnify.
        noisy = exact and best < 1e5 * operator.eps and waited > 0
        if noisy or (strong and waited < 2):
            search.filter(correction, active)
        else:
            search.descend(correction, active)
