"""Rules that hold for first derivatives, and refuse second ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._primitive import Primitive, save

Solver = Callable[..., tuple[Tensor, Tensor]]
_REFUSAL = "the exact prox on a Grid has first derivatives only; pass iterations= for higher ones"


def only_first_order(derivative: Tensor, argument: Tensor, refusal: str) -> Tensor:
    """A derivative taken at `argument`, which raises if it is differentiated again."""
    return _Last.apply(lambda x, _: x.clone(), refusal, derivative, argument)


def once_differentiable(x: Tensor, refusal: str) -> Tensor:
    """x, with first derivatives only."""
    return _Once.apply(refusal, x)


class _Once(Primitive):
    @staticmethod
    def forward(refusal: str, x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.refusal = inputs[0]
        save(ctx, inputs[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        return None, only_first_order(grad, ctx.saved_tensors[0], ctx.refusal)

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: Tensor) -> Tensor:  # type: ignore[override]
        return only_first_order(tangent, ctx.saved_tensors[0], ctx.refusal)


def response(solver: Solver, point: tuple[Tensor, ...], first: Tensor, second: Tensor) -> Tensor:
    """Zero, with the derivative of `solver(*point, first, second)[0]` in its last two arguments."""
    return _Response.apply(solver, first, second, *point)


class _Response(Primitive):
    @staticmethod
    def forward(solver: Solver, first: Tensor, *_: Tensor) -> Tensor:
        return torch.zeros_like(first)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        solver = inputs[0]
        ctx.solver = lambda _first, _second, *args: solver(*args)
        save(ctx, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        saved = ctx.saved_tensors
        return (
            None,
            *_Last.apply(ctx.solver, _REFUSAL, *saved, grad, torch.zeros_like(saved[1])),
            *[None] * (len(saved) - 2),
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _Last.apply(ctx.solver, _REFUSAL, *ctx.saved_tensors, *tangents[1:3])[0]


class _Last(Primitive):
    """It takes the original arguments too, so that autograd cannot go past it without asking."""

    @staticmethod
    def forward(function: Callable[..., Any], refusal: str, *args: Tensor) -> Any:
        return function(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
        ctx.refusal = inputs[1]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple:  # type: ignore[override]
        raise NotImplementedError(ctx.refusal)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> tuple:
        raise NotImplementedError(ctx.refusal)
