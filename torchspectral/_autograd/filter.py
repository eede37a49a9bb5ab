"""A Chebyshev series of a Laplacian: fused for plain backpropagation, unrolled for every other derivative."""

from typing import Any

import torch
from torch import Tensor

from .._compat import eager, is_func_active, is_transformed, vjp
from .._graph import Structure
from .._solvers.chebyshev import Series
from .apply import apply_laplacian


def chebyshev_series(topology: Structure, bound: float, power: float, *inputs: Tensor) -> Tensor:
    """See `Series`. The inputs are `(weight, shift, mass, coefficients, x)`, all but x in float64.

    The coefficients are on the host.
    """
    if is_func_active() or any(map(is_transformed, inputs)):
        return _unrolled(topology, bound, power, *inputs)
    return _Fused.apply((topology, bound, power), *inputs)


def _unrolled(topology: Structure, bound: float, power: float, *inputs: Tensor) -> Tensor:
    weight, x = inputs[0], inputs[4]
    shift, mass, coefficients = (part.to(x) for part in (inputs[1][:, None], inputs[2][:, None], inputs[3]))
    source = x * mass.pow(power - 1)
    previous, current = torch.zeros_like(x), coefficients[-1] * source
    for k in range(len(coefficients) - 2, -1, -1):
        moved = (apply_laplacian(topology, weight, current) + shift * current) * (2 / bound / mass) - current
        previous, current = current, coefficients[k] * source + (2 if k else 1) * moved - previous
    return current * mass.pow(1 - power)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, settings: tuple[Structure, float, float], *inputs: Tensor) -> Tensor:
        *pencil, coefficients, x = inputs
        ctx.settings, ctx.series = settings, Series(*settings, pencil, coefficients, x)
        for_graph = any(ctx.needs_input_grad[1:4])
        y = ctx.series(x, keep=for_graph)
        # A copy is saved, so that the caller may go on in place.
        ctx.save_for_backward(*inputs, settings[0].kernels.empty(y, *y.shape).copy_(y) if for_graph else x)
        return y

    @staticmethod
    @eager
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        (*inputs, y), needs = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if torch.is_grad_enabled() or is_transformed(grad):
            pull = torch.func.vjp if is_transformed(grad) else vjp
            return None, *pull(lambda *point: _unrolled(*ctx.settings, *point), *inputs)[1](grad)
        if not any(needs[:4]):
            return None, None, None, None, None, ctx.series(grad, transposed=True)
        return None, *ctx.series.gradients(inputs[4], y, grad, needs)
