"""The error of every iterative solver."""


class ConvergenceError(RuntimeError):
    """A solver missed its tolerance, even in float64 and with its strongest preconditioner."""
