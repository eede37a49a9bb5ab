"""A call that a compiler has recorded, and that is made later."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""All that a recorded call may name. Exported programs store these names."""
OPERATORS: dict[str, Callable[..., Any]] = {}
"""Those of them that a compiler takes as one operator."""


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


class Recordable:
    """An object that may be an argument of a recorded call."""

    def _as_call(self) -> Call:
        """The call that makes it again."""
        raise NotImplementedError


def as_call(value: Any) -> Any:
    return value._as_call() if isinstance(value, Recordable) else value


def frozen(value: Any) -> Any:
    """With copies of its tensors, so that a later call sees neither later changes nor another grad mode."""
    if isinstance(value, Tensor):
        return value.clone()
    if not isinstance(call := as_call(value), Call):
        return value
    # A stored graph is found by the address of its last argument.
    args = [frozen(part) for part in call.args[: len(call.args) - (call.name == "stored_graph")]]
    return Call(call.name, (*args, *call.args[len(args) :]), {key: frozen(part) for key, part in call.kwargs.items()})
