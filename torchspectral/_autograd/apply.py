"""`L(w) x` and the edge form. Both are gradients of `yᵀ L(w) x`, so each gives the other's derivatives.

Pair weights are always float64; signals are `(n, columns)` in float32 or float64.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._graph import Topology
from .primitive import Primitive, save


def apply_laplacian(topology: Topology, weight: Tensor, x: Tensor) -> Tensor:
    """`L(weight) x`."""
    return _Apply.apply(topology, weight, x)


def edge_form(topology: Topology, y: Tensor, x: Tensor) -> Tensor:
    """`Σ_c (y_ic − y_jc)(x_ic − x_jc)` for each pair, in float64."""
    return _EdgeForm.apply(topology, y, x)


class _Apply(Primitive):
    @staticmethod
    def forward(topology: Topology, weight: Tensor, x: Tensor) -> Tensor:
        kernels, stencil, (n, columns) = topology.kernels, topology.stencil, x.shape
        values = kernels.fill_slots(stencil, weight, weight.new_ones(n), x.dtype)
        width = kernels.padded_width(columns)
        block = x.contiguous() if width == columns else torch.nn.functional.pad(x, (0, width - columns)).contiguous()
        product = np.array([[1.0, 0.0, 0.0]])
        out = kernels.recur(stencil, values, x.new_zeros(n), kernels.empty(x, n, width), block, product)[1]
        return out if width == columns else out[:, :columns].clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.topology = inputs[0]
        save(ctx, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        (weight, x), (_, for_weight, for_x) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            None,
            edge_form(ctx.topology, grad, x) if for_weight else None,
            apply_laplacian(ctx.topology, weight, grad) if for_x else None,
        )

    @staticmethod
    def jvp(ctx: Any, _: None, d_weight: Tensor, d_x: Tensor) -> Tensor:  # type: ignore[override]
        weight, x = ctx.saved_tensors
        return apply_laplacian(ctx.topology, d_weight, x) + apply_laplacian(ctx.topology, weight, d_x)


class _EdgeForm(Primitive):
    @staticmethod
    def forward(topology: Topology, y: Tensor, x: Tensor) -> Tensor:
        return topology.kernels.edge_form(topology.ends, y, x).double()

    setup_context = staticmethod(_Apply.setup_context)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        (y, x), (_, for_y, for_x) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            None,
            apply_laplacian(ctx.topology, grad, x) if for_y else None,
            apply_laplacian(ctx.topology, grad, y) if for_x else None,
        )

    @staticmethod
    def jvp(ctx: Any, _: None, d_y: Tensor, d_x: Tensor) -> Tensor:  # type: ignore[override]
        y, x = ctx.saved_tensors
        return edge_form(ctx.topology, d_y, x) + edge_form(ctx.topology, y, d_x)
