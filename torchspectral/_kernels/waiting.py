"""Long library calls on other threads, so that Ctrl-C reaches the one that waits."""

from collections.abc import Callable, Iterable
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

import torch

R = TypeVar("R")


def side_by_side(function: Callable[[Any], R], items: Iterable[Any], threads: int) -> list[R]:
    """After an interrupt, the calls that have begun run out in the background."""
    with ThreadPool(threads, torch.set_grad_enabled, (False,)) as pool:
        return pool.map(function, items, 1)


def interruptibly(call: Callable[[], R], is_long: bool) -> R:
    return side_by_side(lambda _: call(), [None], 1)[0] if is_long else call()
