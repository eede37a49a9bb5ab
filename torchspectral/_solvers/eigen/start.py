"""Starting blocks for the eigensolver. Its first steps need no orthogonalization, so they are taken here."""

import math

from torch import Tensor

from ..._kernels.cpu.krylov import BLOCK
from ..operator import Operator, whole_vectors
from .accuracy import Accuracy
from .lanczos import lanczos
from .policy import Policy
from .preconditioners import Chebyshev, growth_rate

_GUARDS = 8
_STAGE_DAMPING = 7  # The logarithm of how much each stage of smoothing damps what lies beyond its cut.


def block_width(wanted: int) -> int:
    """Spare vectors speed up the last wanted ones, and deflate the backward solves."""
    return whole_vectors(wanted + max(5, wanted // 4))


def starting_block(policy: Policy, wanted: int, accuracy: Accuracy, init: Tensor | None) -> tuple[Tensor, int]:
    """The block, and how many of its columns are more than padding."""
    operator, width = policy.operator, block_width(wanted)
    quotient = operator.layer_quotient()
    if (exact := policy.exact_factor(width / 2 * quotient)) is not None:
        if (found := lanczos(operator, exact, operator.noise(BLOCK), wanted, width, accuracy)) is not None:
            policy.copies = 2
            return found, width
        policy.factor = None
    if init is not None and (warm := _warm_block(policy, init, accuracy.tol)):
        return warm
    if (factor := policy.early_factor(width / 2 * quotient)) is not None:
        return operator.remove_null(factor(operator.noise(width))), width
    return _smooth(policy, operator.noise(width), None, quotient, 0.0), width


def _quotients(operator: Operator, x: Tensor) -> Tensor:
    """Normalize x in place, and return its Rayleigh quotients."""
    x.mul_(operator.dots(x, x).clamp_min_(1e-60).rsqrt_().to(x.dtype))
    return operator.dots(x, operator.apply(x))


def _smooth(policy: Policy, x: Tensor, known: Tensor | None, cut: float, goal: float) -> Tensor:
    """Filter noise, orthogonally to `known`, while its Rayleigh quotients fall together and stay above `goal`."""
    operator = policy.operator
    cut = max(0.1, min(cut, 0.5))
    while (degree := math.ceil(_STAGE_DAMPING / growth_rate(0.0, cut))) < policy.budget / 4:
        x = operator.remove_null(Chebyshev(operator, cut, max(degree, 2)).filter(x))
        if known is not None:
            operator.remove(known, x)
        low, high = map(float, _quotients(operator, x).aminmax())
        # Unequal quotients mean that few eigenvectors are left, and the columns would soon be dependent.
        if high > 1.6 * low or not goal < high < 0.5 * cut:
            break
        cut = high
    return x


def _warm_block(policy: Policy, init: Tensor, tol: float) -> tuple[Tensor, int] | None:
    """`init`, smoothed, and fresh guard vectors that find whatever it lacks."""
    operator, wanted = policy.operator, init.shape[1]
    width = max(block_width(wanted), whole_vectors(wanted + _GUARDS))
    if width * 5 > operator.size:
        return None
    known = operator.empty(whole_vectors(wanted)).zero_()
    known[:, :wanted] = operator.permute(init)
    values = _quotients(operator, operator.remove_null(known.div_(known.abs().amax().clamp_min(1e-30))))
    low, top = map(float, values[:wanted].aminmax())
    if low <= 0:
        return None
    # A small change of weights leaves errors that are rough, so high cuts remove most of them.
    for reach in () if policy.early_factor(top) else (30, 3):
        residual = operator.apply(known, values)
        gain = float(operator.dots(residual, residual).max().sqrt()) / (tol * top)
        if gain > (1 if reach == 3 else 100):
            cut = min(reach * top, top + reach / 100 * (1 - top))
            known -= policy.polynomial(low, top, cut, 3 * gain)(residual, values)
            values = _quotients(operator, operator.remove_null(known))
    block = operator.noise(width)
    block[:, :wanted] = known[:, :wanted]
    block[:, wanted : wanted + _GUARDS] = _smooth(policy, operator.noise(_GUARDS), known, 1.5 * top, 1.5 * top)
    return block, wanted + _GUARDS
