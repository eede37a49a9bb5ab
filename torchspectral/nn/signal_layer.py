"""The calling convention of layers that transform a signal."""

from typing import Any

from torch import Tensor

from .._graph import Graph, GraphLike, checks
from .._graph.convert import graph_for_signal
from .._ops.normalize import POWERS, Norm
from .layer import Layer


class SignalLayer(Layer):
    """Called as `layer(x, graph, weight)`, like a PyG layer."""

    def __init__(self, norm: Norm, **settings: Any) -> None:
        checks.one_of("norm", norm, POWERS)
        super().__init__(norm=norm, **settings)

    def _transform(self, g: Graph, x: Tensor, mass: Tensor | None) -> Tensor:
        raise NotImplementedError

    def forward(
        self,
        x: Tensor,
        graph: GraphLike,
        weight: Tensor | None = None,
        batch: Tensor | None = None,
        *,
        mass: Tensor | None = None,
    ) -> Tensor:
        return self._transform(graph_for_signal(graph, x, weight, batch), x, mass)
