"""A symmetric linear map that stands in for the derivative of an implicit function, and refuses a second derivative."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .primitive import Primitive, save

Solver = Callable[..., tuple[Tensor, Tensor]]
_REFUSAL = "the exact prox on a Grid has first derivatives only; pass iterations= for higher ones"


def response(solver: Solver, point: tuple[Tensor, ...], first: Tensor, second: Tensor) -> Tensor:
    """Zero, with the derivative of `solver(*point, first, second)[0]` in its last two arguments."""
    return _Response.apply(solver, first, second, *point)


class _Response(Primitive):
    @staticmethod
    def forward(solver: Solver, first: Tensor, *_: Tensor) -> Tensor:
        return torch.zeros_like(first)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.solver = inputs[0]
        save(ctx, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        saved = ctx.saved_tensors
        return None, *_Last.apply(ctx.solver, *saved, grad, torch.zeros_like(saved[1])), *[None] * (len(saved) - 2)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _Last.apply(ctx.solver, *ctx.saved_tensors, *tangents[1:3])[0]


class _Last(Primitive):
    """It takes the original arguments too, so that autograd cannot go past it without asking."""

    @staticmethod
    def forward(solver: Solver, *args: Tensor) -> tuple[Tensor, Tensor]:
        return solver(*args[2:])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple:  # type: ignore[override]
        raise NotImplementedError(_REFUSAL)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> tuple:
        raise NotImplementedError(_REFUSAL)
