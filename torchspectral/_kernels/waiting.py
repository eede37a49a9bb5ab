"""The threads of other libraries' calls: as many as torch has, and never in the way of Ctrl-C."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cache
from multiprocessing.pool import ThreadPool
from typing import Any

import torch
from threadpoolctl import ThreadpoolController


def side_by_side[R](function: Callable[[Any], R], items: Iterable[Any], threads: int) -> list[R]:
    """The calls share torch's threads. After an interrupt, the calls that have begun run out in the background."""
    available = torch.get_num_threads()

    def run(item: Any) -> R:
        # A thread copies the latest setting on first use, and then has its own. So use it first, and put it back.
        torch.get_num_threads()
        torch.set_num_threads(max(available // threads, 1))
        try:
            with torch.no_grad():
                return function(item)
        finally:
            torch.set_num_threads(available)

    with ThreadPool(threads) as pool:
        return pool.map(run, items, 1)


def interruptibly[R](call: Callable[[], R], is_long: bool) -> R:
    return side_by_side(lambda _: call(), [None], 1)[0] if is_long else call()


_thread_pools = cache(ThreadpoolController)


def torch_thread_count() -> AbstractContextManager:
    """For calls into scikit-learn, once it is imported. In a forked worker, more than one of its threads hang."""
    return _thread_pools().limit(limits=torch.get_num_threads(), user_api="openmp")
