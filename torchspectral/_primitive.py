"""What all primitives share."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._compat import below_autograd, eager, is_forward_mode_nested, is_func_active, is_tracked, value_range


class Primitive(torch.autograd.Function):
    """A function whose `backward` and `jvp` call primitives only, so that they can be differentiated again."""

    def __init_subclass__(cls) -> None:
        # `apply` binds its arguments to this signature on every call, and finding it costs more than a small kernel.
        cls.forward.__signature__ = inspect.signature(cls.forward)  # type: ignore[attr-defined]
        cls.forward = staticmethod(below_autograd(cls.forward))  # type: ignore[method-assign]
        cls.backward = staticmethod(eager(cls.backward))  # type: ignore[method-assign]
        cls.jvp = staticmethod(_first_order(cls.jvp))  # type: ignore[method-assign]

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Where nothing is tracked, autograd's bookkeeping would cost more than a small kernel."""
        if is_func_active() or any(is_tracked(a) for a in args if isinstance(a, Tensor)):
            return super().apply(*args)
        with torch.no_grad():
            return cls.forward(*args)

    @classmethod
    def vmap(cls, info: Any, in_dims: tuple, *args: Any) -> tuple[Any, Any]:
        def sample(index: int) -> Any:
            return cls.apply(
                *(a if dim is None else a.select(dim, index) for a, dim in zip(args, in_dims, strict=True))
            )

        results = [sample(index) for index in range(info.batch_size)]
        if isinstance(results[0], Tensor):
            return torch.stack(results), 0
        return tuple(map(torch.stack, zip(*results, strict=True))), 0


def _first_order(jvp: Callable[..., Any]) -> Callable[..., Any]:
    def checked(ctx: Any, *tangents: Any) -> Any:
        if is_forward_mode_nested():  # torch would drop the outer tangents and return zeros.
            raise NotImplementedError(
                "torch cannot nest forward mode through a custom function; use torch.func.hessian or jacrev(jacfwd(f))"
            )
        return jvp(ctx, *tangents)

    return checked


def has_overflowed(gradient: Tensor) -> bool:
    """Such a gradient goes on as NaN, never to a solver: a loss scaler expects to see it, and skips the step."""
    return gradient.numel() > 0 and not all(map(math.isfinite, value_range(gradient)))


def save(ctx: Any, *tensors: Tensor) -> None:
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def filled(tangents: Sequence[Tensor | None], like: Sequence[Tensor]) -> list[Tensor]:
    """The tangents, with zeros for those that are missing."""
    return [torch.zeros_like(value) if d is None else d for d, value in zip(tangents, like, strict=True)]
