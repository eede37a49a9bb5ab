"""Component labels. They have no derivative, but depend on weights that `torch.func` may have wrapped."""

from typing import Any

from torch import Tensor

from .._graph import Topology
from .primitive import Primitive


def label_components(topology: Topology, weight: Tensor) -> Tensor:
    return _Components.apply(topology, weight.detach())


class _Components(Primitive):
    @staticmethod
    def forward(topology: Topology, weight: Tensor) -> Tensor:
        return topology.kernels.label_components(topology.ends, weight, topology.num_nodes)[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)
