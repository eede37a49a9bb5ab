"""From a stack of adjacency matrices to the symmetric part without its diagonal, and that diagonal. Both are linear."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._kernels import kernels_for
from .._primitive import Primitive


def split_matrices(stack: Tensor, report: Callable[[float], None]) -> tuple[Tensor, Tensor]:
    """`report` is told the largest difference between an entry and its mirror image."""
    return _Split.apply(report, stack)


class _Split(Primitive):
    @staticmethod
    def forward(report: Callable[[float], None], stack: Tensor) -> tuple[Tensor, Tensor]:
        weight, skew = kernels_for(stack).symmetrize(stack, stack.new_zeros(stack.shape[:2]))
        report(skew)
        return weight, stack.diagonal(0, 1, 2).clone(memory_format=torch.contiguous_format)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, g_weight: Tensor, g_loops: Tensor) -> tuple:  # type: ignore[override]
        return None, _Join.apply(g_weight, g_loops)

    @staticmethod
    def jvp(ctx: Any, _: None, tangent: Tensor) -> tuple:  # type: ignore[override]
        return _Split.apply(lambda _: None, tangent)


class _Join(Primitive):
    @staticmethod
    def forward(weight: Tensor, loops: Tensor) -> Tensor:
        return kernels_for(weight).symmetrize(weight, loops)[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        return _Split.apply(lambda _: None, grad)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _Join.apply(*tangents)
