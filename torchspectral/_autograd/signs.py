"""`Bᵀ diag(amounts) Q` for a fixed matrix Q of signs, and its adjoint in the amounts. Both are linear."""

from typing import Any

from torch import Tensor

from .._graph import Topology
from .primitive import Primitive, save


def random_currents(topology: Topology, codes: Tensor, amounts: Tensor) -> Tensor:
    """The net current at each node if every pair carries ± its amount: one column for each bit of its `codes`."""
    return _Signs.apply(topology, False, codes, amounts)


class _Signs(Primitive):
    @staticmethod
    def forward(topology: Topology, adjoint: bool, codes: Tensor, x: Tensor) -> Tensor:
        if adjoint:
            return topology.kernels.gather_signs(topology.ends, codes, x)
        return topology.kernels.spread_signs(topology.ends, codes, x, topology.num_nodes)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.topology, ctx.adjoint = inputs[:2]
        save(ctx, inputs[2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        return None, None, None, _Signs.apply(ctx.topology, not ctx.adjoint, *ctx.saved_tensors, grad)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _Signs.apply(ctx.topology, ctx.adjoint, *ctx.saved_tensors, tangents[3])
