"""`L(w) x` and the edge form. Both are gradients of `yᵀ L(w) x`, so each gives the other's derivatives.

Signals are `(n, columns)` in float32 or float64.
"""

from typing import Any

from torch import Tensor

from .._graph import Structure
from .._primitive import Primitive, save


def apply_laplacian(topology: Structure, weight: Tensor, x: Tensor, transposed: bool = False) -> Tensor:
    """`L(weight) x`, or `Lᵀ x`. Of a directed graph, L is out-degrees minus arcs."""
    return _Apply.apply(topology, transposed, weight, x)


def edge_form(topology: Structure, y: Tensor, x: Tensor) -> Tensor:
    """The gradient of `yᵀ L x` in the weights."""
    return _EdgeForm.apply(topology, y, x)


class _Apply(Primitive):
    @staticmethod
    def forward(topology: Structure, transposed: bool, weight: Tensor, x: Tensor) -> Tensor:
        return topology.product(weight, transposed, x.dtype)(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.topology, ctx.transposed = inputs[:2]
        save(ctx, *inputs[2:])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        (weight, x), (for_weight, for_x) = ctx.saved_tensors, ctx.needs_input_grad[2:]
        return (
            None,
            None,
            edge_form(ctx.topology, *((x, grad) if ctx.transposed else (grad, x))) if for_weight else None,
            apply_laplacian(ctx.topology, weight, grad, not ctx.transposed) if for_x else None,
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        (weight, x), (d_weight, d_x) = ctx.saved_tensors, tangents[2:]
        moved = apply_laplacian(ctx.topology, d_weight, x, ctx.transposed)
        return moved + apply_laplacian(ctx.topology, weight, d_x, ctx.transposed)


class _EdgeForm(Primitive):
    @staticmethod
    def forward(topology: Structure, y: Tensor, x: Tensor) -> Tensor:
        return topology.form(y, x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.topology = inputs[0]
        save(ctx, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        (y, x), (_, for_y, for_x) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            None,
            apply_laplacian(ctx.topology, grad, x) if for_y else None,
            apply_laplacian(ctx.topology, grad, y, True) if for_x else None,
        )

    @staticmethod
    def jvp(ctx: Any, _: None, d_y: Tensor, d_x: Tensor) -> Tensor:  # type: ignore[override]
        y, x = ctx.saved_tensors
        return edge_form(ctx.topology, d_y, x) + edge_form(ctx.topology, y, d_x)
