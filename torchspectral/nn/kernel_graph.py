"""A layer from features to a graph."""

from torch import Tensor

from .._graph import Graph, checks
from .._ops.from_points import knn_graph
from .layer import Layer


class KernelGraph(Layer):
    """`knn_graph(x, k, ...)`. With `learnable` the bandwidth is a parameter, which starts at 1 if none is given.

    >>> ts.nn.KernelGraph(1)(torch.tensor([[0.0], [1.0], [3.0]]))
    Graph(num_nodes=3, num_edges=2, weight=torch.float32)
    """

    def __init__(
        self, k: int, *, bandwidth: checks.Scalar | None = None, mutual: bool = False, learnable: bool = False
    ) -> None:
        super().__init__(k=checks.integer("k", k), mutual=mutual)
        if bandwidth is None and not learnable:
            self.bandwidth = None
        else:
            self._hyperparameter("bandwidth", 1.0 if bandwidth is None else bandwidth, learnable, strict=True)

    def forward(self, x: Tensor, batch: Tensor | None = None) -> Graph:
        return knn_graph(x, self.k, bandwidth=self.bandwidth, mutual=self.mutual, batch=batch)
