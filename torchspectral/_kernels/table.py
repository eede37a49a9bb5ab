"""The numbers that steer conjugate gradients on a device, which keeps them so that no step waits for the host."""

from enum import IntEnum


class Row(IntEnum):
    """Of a float64 table with a column for each right-hand side."""

    RHO = 0
    """`rᵀ z`."""
    ALPHA = 1
    BETA = 2
    ENERGY = 3
    """The sum of `alpha rho`, which grows to `xᵀ A x`."""
    SQUARED = 4
    """`rᵀ r`."""
    FLOOR = 5
    """A column rests while its rho is no larger."""
