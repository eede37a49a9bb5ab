"""The Laplacian as a layer."""

from torch import Tensor

from .._graph import Graph, checks
from .._ops.laplacian import laplacian
from .._ops.normalize import Norm
from .signal_layer import SignalLayer


class Laplacian(SignalLayer):
    """`laplacian(graph, norm, tau=tau) @ x`. With `learnable`, `tau` is a parameter.

    >>> ts.nn.Laplacian("none")(torch.tensor([1.0, 0.0, 0.0]), torch.tensor([[0], [1]]))
    tensor([ 1., -1.,  0.])
    """

    def __init__(self, norm: Norm = "sym", *, tau: checks.Scalar = 0, learnable: bool = False) -> None:
        super().__init__(norm)
        self._hyperparameter("tau", tau, learnable)

    def _transform(self, g: Graph, x: Tensor, mass: Tensor | None) -> Tensor:
        return laplacian(g, self.norm, tau=self.tau, mass=mass).matmul(x)
