"""A linear map that is given as two kernels, itself and its adjoint."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._primitive import Primitive, save

Kernel = Callable[[Tensor, Tensor], Tensor]


def linear(kernel: Kernel, adjoint: Kernel, pattern: Tensor, x: Tensor) -> Tensor:
    """`kernel(pattern, x)`, differentiable in x to any order."""
    return _Linear.apply(kernel, adjoint, pattern, x)


class _Linear(Primitive):
    @staticmethod
    def forward(kernel: Kernel, adjoint: Kernel, pattern: Tensor, x: Tensor) -> Tensor:
        return kernel(pattern, x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.kernel, ctx.adjoint = inputs[:2]
        save(ctx, inputs[2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        return None, None, None, _Linear.apply(ctx.adjoint, ctx.kernel, *ctx.saved_tensors, grad)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _Linear.apply(ctx.kernel, ctx.adjoint, *ctx.saved_tensors, tangents[3])
