"""Total variation and its prox, alike for graphs and grids. All is float64, with signals as `(n, channels)`."""

from abc import ABC, abstractmethod

from torch import Tensor

from ..._graph import Graph


class Domain(ABC):
    """Hyperparameters are `(members, channels)`. A `huber` of None means plain TV.

    Attributes:
        graph: gives the nodes their layout and their members.
        mass: the metric of the prox, per node.
        iterations: if set, the prox is that many unrolled steps.
        tol: the relative duality gap asked for, if any.
        is_precise: whether results are wanted in float64.
    """

    def __init__(self, graph: Graph, mass: Tensor, iterations: int | None, tol: float | None, is_precise: bool) -> None:
        self.graph, self.members, self.mass = graph, graph._members, mass
        self.iterations, self.tol, self.is_precise = iterations, tol, is_precise

    @abstractmethod
    def variation(self, u: Tensor, huber: Tensor | None = None) -> Tensor:
        """`(members, channels)`."""

    @abstractmethod
    def prox(self, f: Tensor, lam: Tensor, huber: Tensor | None = None) -> Tensor:
        """Each call starts from the dual solution of the one before."""

    def total(self, x: Tensor) -> Tensor:
        """`Σ mass x` for each member and channel."""
        return self.members.sum(self.mass[:, None] * x)

    def centred(self, x: Tensor) -> Tensor:
        return x - self.members.spread(self.total(x) / self.volume)

    @property
    def volume(self) -> Tensor:
        return self.members.sum(self.mass)[:, None].clamp_min(1e-300)
