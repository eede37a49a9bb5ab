"""The times of one case on one graph."""

import math
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import torchspectral as ts

from ..common import alarm, in_child, timed
from .cases import Case
from .inputs import Inputs

PATIENCE, GRACE = 2.5, 0.5
"""A peer is stopped after this many times our time, plus so many seconds."""
LONGEST = 40
"""Seconds after which we are stopped."""
_FORKED = "LAPACK", "shift-invert", "ARPACK", "SuperLU", "Jacobi CG", "approx-chol"
"""Only the end of their process stops a factorization that fills in."""


class Cell(NamedTuple):
    """Seconds. `backward` is 0 without a gradient, and `theirs` is a lower bound if `peer` is empty."""

    family: str
    forward: float
    backward: float
    peer: str
    theirs: float


def _least(measure: Callable[[], float], first: float, job: Inputs) -> float:
    """Over a tenth of a second of repeats. On the largest graphs all is compiled, and a long first run stands alone."""
    least = first if first > 1 and job.n > 10**5 else min(first, measure())
    deadline = time.perf_counter() + 0.1
    while time.perf_counter() < deadline and least < 0.1:
        least = min(least, measure())
    return least


def _tensors(result: Any) -> list[Tensor]:
    return [result.weight] if isinstance(result, ts.Graph) else list(result) if isinstance(result, tuple) else [result]


def _tracked(case: Case, job: Inputs) -> tuple[float, float, Tensor]:
    """Forward and backward seconds with gradients in every continuous input, and the first result."""
    job, leaves = job.learnable()
    forward, found = timed(lambda: _tensors(case.ours(job)))
    results = [part for part in found if part.grad_fn and not part.is_sparse]
    upstream = list(map(torch.randn_like, results))
    backward = timed(lambda: torch.autograd.grad(results, leaves, upstream, allow_unused=True))[0] if results else 0.0
    return forward, backward, found[0].detach()


def _time_peer(peer: Callable, job: Inputs, expected: Any, limit: float, record: Callable[[float], None]) -> None:
    def run() -> tuple[float, Any]:
        with alarm(limit):
            return timed(lambda: peer(job))

    with suppress(MemoryError, TimeoutError), np.errstate(all="ignore"):
        seconds, result = run()
        if expected is None or abs(np.ravel(np.asarray(result)) - expected).max() <= 0.01 * abs(expected).max() + 1e-6:
            record(seconds)
            record(_least(lambda: run()[0], seconds, job))
        else:
            print(f"{peer} gave another result, and does not count", flush=True)


def _time_forked(*args: Any) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    torch.set_num_threads(1)  # Its threads do not survive a fork, and these peers compute in NumPy and SciPy.
    _time_peer(*args)


def _out_of_time(*_: Any) -> None:
    raise TimeoutError


def measure(case: Case, family: str, job: Inputs) -> Cell:
    signal.signal(signal.SIGALRM, _out_of_time)
    try:
        with alarm(LONGEST):
            forward, backward, result = _tracked(case, job)
    except TimeoutError:
        for thread in threading.enumerate():  # A library call that runs out in the background would slow the next case.
            if thread.name.endswith("(worker)"):
                thread.join()
        return Cell(family, math.inf, 0.0, "", math.nan)
    if forward < 2 or job.n <= 10**5:
        forward = _least(lambda: timed(lambda: case.ours(job))[0], timed(lambda: case.ours(job))[0], job)
        backward = backward and _least(lambda: _tracked(case, job)[1], backward, job)
    expected, limit = result.flatten().numpy() if case.compared else None, PATIENCE * forward + GRACE
    best, theirs = "", limit if case.peers else math.nan
    if "shift-invert" in case.peers:
        job.find_top()
    for name, peer in case.peers.items():
        times = [in_child("fork", _time_forked, peer, job, expected, limit) if name in _FORKED else math.inf]
        if name not in _FORKED:
            _time_peer(peer, job, expected, limit, times.append)
        if min(times) < theirs:
            best, theirs, limit = name, min(times), min(limit, 1.2 * min(times) + 0.1)
    return Cell(family, forward, backward, best, theirs)
