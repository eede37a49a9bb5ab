"""A call that a compiler has recorded, and that is made later."""

from collections.abc import Callable
from typing import Any

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""All that a recorded call may name. Exported programs store these names."""


def recordable[F: Callable[..., Any]](function: F) -> F:
    FUNCTIONS[function.__name__] = function
    return function


class Call:
    def __init__(self, name: str, args: tuple, kwargs: dict[str, Any]) -> None:
        self.name, self.args, self.kwargs = name, args, kwargs

    def __call__(self) -> Any:
        """Arguments that are calls are made first."""
        args = (value() if isinstance(value, Call) else value for value in self.args)
        kwargs = {name: value() if isinstance(value, Call) else value for name, value in self.kwargs.items()}
        return FUNCTIONS[self.name](*args, **kwargs)
