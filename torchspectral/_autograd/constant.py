"""Results that have no derivative, but depend on weights that `torch.func` may have wrapped."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._compat import raw, untracked, value_range
from .._graph import Structure
from .._primitive import Primitive


def constant(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Call a function that needs plain tensors, once for each sample of a `vmap`."""
    return _Constant.apply(function, *(tensor.detach() for tensor in tensors))


def with_derivative_of(formula: Tensor, value: Tensor) -> Tensor:
    """The value, which a formula of the same meaning would give less accurately or not at all."""
    return value + (formula - formula.detach())


def label_components(topology: Structure, weight: Tensor) -> Tensor:
    return constant(lambda w: topology.components(w)[0], weight)


def may_have_bridges(topology: Structure, weight: Tensor) -> bool:
    """False if no edge of weight 0 joins two components, in any sample of a `vmap`."""
    with untracked():
        samples = raw(weight)
        if samples.dim() == weight.dim():
            return topology.may_have_bridges(samples)
        return samples.numel() > 0 and value_range(samples)[0] == 0


class _Constant(Primitive):
    @staticmethod
    def forward(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        return function(*tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)
