"""Drives LOBPCG: which columns to improve, by which step, and when they have converged or stalled."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..escalation import Attempt, escalate
from ..operator import whole_vectors
from .accuracy import Accuracy
from .lobpcg import LOBPCG
from .policy import Policy
from .preconditioners import Chebyshev, Cycle, Inverse

_PATIENCE, _MAX_ENTRIES = 12, 2**29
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


def converged_block(policy: Policy, start: Tensor, depth: int, wanted: int, accuracy: Accuracy) -> RitzBlock:
    """Iterate until `wanted` residuals are as small as `accuracy` asks, or at rounding level.

    Spare values that may tie with the last wanted one converge too, and the next one far enough to rule out an
    eigenvalue hidden in it. Columns of `start` past `depth` are mere padding.
    """
    run = _Run(policy, start, depth, wanted, accuracy)
    escalate("eigensolver", run.attempt, run.try_harder, "raise tol")
    # Filters magnify the null space, and what is left of it in spare vectors derails the derivative's CG.
    vectors, error = (
        policy.operator.remove_null(run.search.x),
        min(run.errors[: run.needed].max(), 10 * run.tol**2 * run.top),
    )
    return RitzBlock(
        run.search.values.to(vectors.device, non_blocking=True),
        vectors,
        run.needed,
        2 * error + _ROUNDING,
        run.cut,
        run.tol,
    )


class _Run:
    """One block on its way.

    Attributes:
        top: the last wanted Ritz value.
        needed: how many pairs must converge.
        unfinished: those that have not.
        gain: by how much the worst residual must still shrink.
        waited: the steps since the last progress.
    """

    def __init__(self, policy: Policy, start: Tensor, depth: int, wanted: int, accuracy: Accuracy) -> None:
        self.policy, self.depth, self.wanted, self.accuracy = policy, depth, wanted, accuracy
        self.previous_top, self.method = math.inf, "the starting block"
        self._restart(start)

    def _restart(self, x: Tensor) -> None:
        self.search, self.best, self.waited = (
            LOBPCG(self.policy.operator, x.to(self.policy.operator.dtype)),
            math.inf,
            0,
        )

    def _residual_norms(self) -> np.ndarray | None:
        """None if float32 can no longer tell them from its rounding."""
        operator, residual, tol, top = self.policy.operator, self.search.residual, self.tol, self.top
        norms, self.solved = np.sqrt(operator.dots(residual, residual).numpy(force=True)), None
        is_blurred = tol * top < operator.eps / 2 and (
            top < operator.eps or norms[: self.wanted].max() < 4 * operator.eps
        )
        if operator.dtype == torch.float64 or not is_blurred:
            return norms
        if tol * math.sqrt(top) < 2 * operator.eps or self.waited > 2 or not self.policy.copies:
            return None
        # The rounding of x now hides smooth errors in the residual, but not in its energy, which a factor shows.
        self.solved = operator.remove_null(self.policy.factored(float(self.values[0]), self.cut)(residual))
        energies = operator.dots(residual, self.solved).abs_().numpy(force=True)
        return np.maximum(np.sqrt(top * energies), norms * (tol * top / operator.eps))

    def _measure(self) -> bool:
        """Whether the block has converged."""
        search, wanted, operator = self.search, self.wanted, self.policy.operator
        self.values = values = search.values.numpy(force=True)
        self.tol, self.top = tol, top = self.accuracy.needed(values, wanted), max(float(values[wanted - 1]), 0.0)
        cut = float(values[self.depth - 1])
        self.cut = cut = cut + 0.1 * (search.beyond - cut) * (self.depth == search.width)
        if (norms := self._residual_norms()) is None:
            self.policy.promote()
            self._restart(search.x)
            return self._measure()
        # Where exactly rounding stops progress depends on the graph, so the floor rises while there is none.
        floor = 2 * operator.eps * 2 ** max(self.waited - 2, 0) if operator.dtype == torch.float64 else 0.0
        target = max(tol * top, floor)
        self.errors = np.minimum(norms, norms**2 / np.maximum(cut - values, 1e-300))
        near = values - top <= self.accuracy.ties * top + _ROUNDING + np.minimum(self.errors, 10 * tol * (cut - top))
        self.needed = needed = wanted + int(np.cumprod(near[wanted:]).sum())
        excess = norms[: needed + 1] / target
        if needed < search.width:
            excess[needed] = norms[needed] / max(0.5 * (values[needed] - top), 2 * target)
        self.unfinished, self.gain, self.worst = np.flatnonzero(excess > 1), float(excess.max()), excess.max() * target
        # At rounding level residuals say little about tiny eigenvalues, so those must also have settled.
        return not len(self.unfinished) and (
            floor <= tol * top or abs(top - self.previous_top) <= tol * top + operator.eps
        )

    def attempt(self) -> Attempt:
        steps = 0
        while not (is_converged := self._measure()) or not self.search.is_orthonormal:
            if is_converged:
                self.search.restart(self.search.x)
                continue
            if self.worst < 0.5 * self.best or 0 < self.top < 0.9 * self.previous_top:
                self.best, self.waited, self.previous_top = self.worst, 0, self.top
            else:
                self.waited += 1
            if self.waited > _PATIENCE:
                break
            if self.waited == 3 and (self._shift_invert(False) or self.policy.operator is not self.search.operator):
                self._restart(self.search.x)
            else:
                self._step()
                steps += 1
        return Attempt(
            f"{self.method} in {self.policy.operator.dtype}", steps, self.worst / (self.top or 1), is_converged
        )

    def _shift_invert(self, insist: bool) -> bool:
        first = int(self.unfinished[0]) if len(self.unfinished) else self.wanted - 1
        return self.policy.shift_invert(self.values[: self.needed + 1], first, self.cut, insist)

    def try_harder(self) -> bool:
        start, width = self.search.x, self.search.width
        if not self._shift_invert(True) and not self.policy.try_harder():
            # The block ends inside a crowd of eigenvalues, and a wider one may reach past it.
            operator, widest = self.policy.operator, self.policy.thresholds.widest_block
            if 8 * width > min(operator.size - operator.nullity, _MAX_ENTRIES / operator.size, 8 * widest):
                return False
            start, self.depth = torch.cat([start, operator.noise(2 * width)[:, width:]], 1), 2 * width
        self._restart(start)
        return True

    def _window(self) -> slice:
        """The columns to improve, in whole vectors of 8. Spare ones join in unless little is left to do."""
        unfinished, width = self.unfinished, self.search.width
        first, stop = (int(unfinished[0]), int(unfinished[-1]) + 1) if len(unfinished) else (0, width)
        if self.gain >= 4 or self.waited >= 2:
            stop = max(stop, min(self.depth, self.needed + 8) if len(unfinished) == 1 else self.depth)
        size = whole_vectors(stop - first)
        return slice(min(first, width - size), min(first + size, width))

    def _step(self) -> None:
        policy, search, operator, active = self.policy, self.search, self.policy.operator, self._window()
        self.depth = max(self.depth, active.stop)
        precondition = policy.choose(float(self.values[0]), self.top, self.cut, 2 * self.gain)
        residual, shifts = operator.columns(search.residual, active), search.values[active]
        correction = precondition(residual, shifts) if self.solved is None else operator.columns(self.solved, active)
        if isinstance(precondition, Inverse | Cycle) and not precondition.is_exact:
            # Most of what a sampled factor gets wrong is rough, and a few products remove that.
            correction -= policy.smoother(self.cut)(operator.apply(correction, shifts).sub_(residual), shifts)
        is_strong = isinstance(precondition, Chebyshev) and precondition.gain(self.top) > min(_FILTER_GAIN, self.gain)
        # Close to rounding level the larger search space is mostly noise, which the plain step does not magnify.
        is_noisy = operator.dtype == torch.float64 and self.best < 1e5 * operator.eps and self.waited > 0
        is_plain = is_noisy or (is_strong and self.waited < 2)
        (search.filter if is_plain else search.descend)(correction, active)
        self.method = f"{'subspace iteration' if is_plain else 'LOBPCG'} with {precondition}"
