"""A guard for results that depend on a random draw."""

from typing import Any

import torch
from torch import Tensor

from .._compat import is_tracked
from .._primitive import Primitive


def under_draw(x: Tensor, draw: Tensor) -> Tensor:
    """x, whose backward pass raises if checkpointing has run the forward pass again with another draw."""
    return _UnderDraw.apply(x, draw) if is_tracked(x) else x


class _UnderDraw(Primitive):
    @staticmethod
    def forward(x: Tensor, draw: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.draw = inputs[1]
        ctx.save_for_backward(inputs[1])  # Checkpointing replaces this one.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        if not torch.equal(ctx.draw, ctx.saved_tensors[0]):
            raise RuntimeError(
                "checkpointing does not rewind a generator of your own, so it drew again; seed the generator inside "
                "the checkpointed function, or use torch.default_generator"
            )
        return grad, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:  # type: ignore[override]
        return tangent
