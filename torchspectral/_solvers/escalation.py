"""The loop that every iterative solver runs in, and the log that shows what it did."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from .errors import ConvergenceError

log = logging.getLogger("torchspectral")


class Attempt(NamedTuple):
    method: str
    steps: int
    error: float
    """Relative, in the sense of the caller's `tol`."""
    is_converged: bool


def escalate(job: str, attempt: Callable[[], Attempt], try_harder: Callable[[], bool], advice: str) -> None:
    """Attempt the job until it converges. `try_harder` changes the method, and returns False once none is left."""
    while True:
        method, steps, error, is_converged = attempt()
        level, outcome = (logging.DEBUG, "converged") if is_converged else (logging.INFO, "stopped")
        log.log(level, "%s: %s %s after %d steps, at a residual of %.1e", job, method, outcome, steps, error)
        if is_converged:
            return
        if not try_harder():
            raise ConvergenceError(f"the {job} stalled at a relative residual of {error:.1e}; {advice}")
