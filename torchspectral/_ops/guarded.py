"""Arithmetic whose value and derivatives stay finite at 0."""

from torch import Tensor


def power(x: Tensor, exponent: Tensor | float) -> Tensor:
    """Of non-negative x, with the value and the derivatives 0 at 0."""
    return x.where(x > 0, 1).pow(exponent) * (x > 0)


def share(part: Tensor, whole: Tensor) -> Tensor:
    """The quotient, or 0 where `whole` is 0."""
    return part / whole.where(whole > 0, 1) * (whole > 0)
