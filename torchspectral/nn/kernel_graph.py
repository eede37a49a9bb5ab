"""A layer from features to a graph."""

from torch import Tensor

from .._graph import Graph, checks
from .._ops.construct.points import knn_graph
from .layer import Layer


class KernelGraph(Layer):
    """`knn_graph(x, k, ...)`. With `learnable` the bandwidth is a parameter.

    Self-tuned weights have none, so there the parameter is `sharpness`, a power of the weights that starts at 1.

    >>> ts.nn.KernelGraph(1)(torch.tensor([[0.0], [1.0], [3.0]]))
    Graph(num_nodes=3, num_edges=2, weight=torch.float32)
    """

    def __init__(
        self, k: int, *, bandwidth: checks.Scalar | None = None, mutual: bool = False, learnable: bool = False
    ) -> None:
        super().__init__(k=checks.integer("k", k), mutual=mutual)
        if bandwidth is None:
            self.bandwidth = None
            self._hyperparameter("sharpness", 1.0, learnable)
        else:
            self._hyperparameter("bandwidth", bandwidth, learnable, strict=True)

    def forward(self, x: Tensor, batch: Tensor | None = None) -> Graph:
        g = knn_graph(x, self.k, bandwidth=self.bandwidth, mutual=self.mutual, batch=batch)
        return g.with_weight(g.weight**self.sharpness) if self.bandwidth is None and self._parameters else g
