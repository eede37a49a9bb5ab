"""The Laplacian as a layer."""

from torch import Tensor

from .._graph import GraphLike, checks
from .._graph.convert import graph_for_signal
from .._graph.tracing import eager
from .._ops.laplacian import LaplacianOperator
from .._ops.normalize import POWERS, Norm, require_undirected
from .layer import Layer


class Laplacian(Layer):
    """`laplacian(graph, norm, tau=tau) @ x`. With `learnable`, `tau` is a parameter.

    >>> ts.nn.Laplacian("none")(torch.tensor([1.0, 0.0, 0.0]), torch.tensor([[0], [1]]))
    tensor([ 1., -1.,  0.])
    """

    def __init__(self, norm: Norm = "sym", *, tau: checks.Scalar = 0, learnable: bool = False) -> None:
        checks.one_of("norm", norm, POWERS)
        super().__init__(norm=norm)
        self._hyperparameter("tau", tau, learnable)

    @eager
    def forward(
        self,
        x: Tensor,
        graph: GraphLike,
        weight: Tensor | None = None,
        batch: Tensor | None = None,
        *,
        mass: Tensor | None = None,
    ) -> Tensor:
        return (
            LaplacianOperator(require_undirected(graph_for_signal(graph, x, weight, batch)), self.norm, self.tau, mass)
            @ x
        )
