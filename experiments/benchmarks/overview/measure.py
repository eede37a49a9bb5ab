"""The times of one case on one graph."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import torchspectral as ts

from ..common import alarm, in_child, timed
from .cases import Case
from .inputs import Inputs

PATIENCE = 2.5
"""A peer that may run away is stopped at this many times our time, plus a moment."""
_STOPPABLE = "LAPACK", "shift-invert", "ARPACK", "SuperLU", "Jacobi CG", "approx-chol"


class Cell(NamedTuple):
    """Seconds. `backward` is 0 without a gradient, and `theirs` is a lower bound if `peer` is empty."""

    family: str
    forward: float
    backward: float
    peer: str
    theirs: float


def _least(measure: Callable[[], float], first: float = math.inf) -> float:
    """Over a tenth of a second of repeats. A run that took seconds stands alone."""
    deadline, least = time.perf_counter() + 0.1, first if 1 < first < math.inf else min(first, measure())
    while time.perf_counter() < deadline and least < 0.1:
        least = min(least, measure())
    return least


def _tensors(result: Any) -> list[Tensor]:
    parts = [result.weight] if isinstance(result, ts.Graph) else result if isinstance(result, tuple) else [result]
    return list(parts)


def _backward(case: Case, job: Inputs) -> float:
    job, leaves = job.learnable()
    results = [part for part in _tensors(case.ours(job)) if part.requires_grad and part.grad_fn and not part.is_sparse]
    upstream = list(map(torch.randn_like, results))
    return timed(lambda: torch.autograd.grad(results, leaves, upstream, allow_unused=True))[0] if results else 0.0


def _time_peer(peer: Callable, job: Inputs, expected: Any, limit: float, record: Callable[[float], None]) -> None:
    def run() -> tuple[float, Any]:
        with alarm(limit):
            return timed(lambda: peer(job))

    with suppress(MemoryError, RuntimeError), np.errstate(all="ignore"):
        seconds, result = run()
        if expected is None or abs(np.ravel(np.asarray(result)) - expected).max() <= 0.01 * abs(expected).max() + 1e-6:
            record(_least(lambda: run()[0], seconds))


def measure(case: Case, family: str, job: Inputs) -> Cell:
    seconds, result = timed(lambda: case.ours(job))
    forward = _least(lambda: timed(lambda: case.ours(job))[0], seconds)
    expected = _tensors(result)[0].flatten().numpy() if case.compared else None
    del result
    backward = _backward(case, job)
    backward = backward and (_least(partial(_backward, case, job), backward) if forward < 1 else backward)
    best, limit = "", PATIENCE * forward + 0.2
    theirs = limit if case.peers else math.nan
    for name, peer in case.peers.items():
        if name in _STOPPABLE:
            assert "ARPACK" not in name or len(case.peers) == 1 or job.top > 0
            times = [in_child("fork", _time_peer, peer, job, expected, limit)]
        else:
            _time_peer(peer, job, expected, 0, (times := [math.inf]).append)
        if min(times) < (theirs if best else math.inf):
            best, theirs, limit = name, min(times), min(limit, 1.2 * min(times) + 0.05)
    return Cell(family, forward, backward, best, theirs)
