"""`Bᵀ diag(amounts) Q` for a fixed matrix Q of signs, and its adjoint in the amounts. Both are linear."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from .._graph import Topology
from .primitive import Primitive, save

Kernel = Callable[[Tensor, Tensor], Tensor]


def random_currents(topology: Topology, codes: Tensor, amounts: Tensor) -> Tensor:
    """The net current at each node if every pair carries ± its amount: one column for each bit of its `codes`."""
    spread = partial(topology.kernels.spread_signs, topology.ends, num_nodes=topology.num_nodes)
    return _Linear.apply(spread, partial(topology.kernels.gather_signs, topology.ends), codes, amounts)


def downhill_currents(topology: Topology, shape: Tensor, amounts: Tensor) -> Tensor:
    """The same if every pair carries its amount down each column of `shape`, and nothing where that is flat."""
    kernels = (
        partial(kernel, topology.ends) for kernel in (topology.kernels.spread_slopes, topology.kernels.gather_slopes)
    )
    return _Linear.apply(*kernels, shape.detach(), amounts)


class _Linear(Primitive):
    @staticmethod
    def forward(kernel: Kernel, adjoint: Kernel, signs: Tensor, x: Tensor) -> Tensor:
        return kernel(signs, x)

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
