"""Layers that diffuse a signal. Each hyperparameter is a scalar, or a tensor with one value per channel."""

from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, GraphLike, checks
from .._ops.diffusion.diffusions import heat, lazy_walk, ppr
from .._ops.diffusion.filters import BASES, Basis, polynomial_filter
from .._ops.embedding.basis import Eigenbasis
from .._ops.normalize import Norm
from .signal_layer import SignalLayer


class HeatDiffusion(SignalLayer):
    """`exp(−t L) x` by `heat`, called as `layer(x, graph, weight=None, batch=None, *, mass=None)`.

    The graph may be an `Eigenbasis`, as in DiffusionNet. Then the result is its `heat`, and L is the one that it was
    made of.

    Args:
        t: the time, at least 0, as a scalar or a tensor with one per channel.
        norm, degree, tol, tau: as for `heat`.
        learnable: make `t` a parameter.

    Returns:
        A signal like x, differentiable in x, t, the weights and `mass`.

    >>> ts.nn.HeatDiffusion(0.5)(torch.tensor([1.0, 0.0]), torch.tensor([[0], [1]]))
    tensor([0.6839, 0.3161])
    """

    def __init__(
        self,
        t: checks.Scalar = 1.0,
        norm: Norm = "sym",
        *,
        degree: int | None = None,
        tol: float | None = None,
        tau: float = 0,
        learnable: bool = False,
    ) -> None:
        super().__init__(norm, degree=degree, tol=tol, tau=tau)
        self._hyperparameter("t", t, learnable)

    def forward(
        self,
        x: Tensor,
        graph: GraphLike | Eigenbasis,
        weight: Tensor | None = None,
        batch: Tensor | None = None,
        *,
        mass: Tensor | None = None,
    ) -> Tensor:
        if not isinstance(graph, Eigenbasis):
            return super().forward(x, graph, weight, batch, mass=mass)
        if any(part is not None for part in (weight, batch, mass, self.degree)) or self.tau != 0:
            raise ValueError(
                "with an Eigenbasis, weight, batch, mass and tau belong in ts.eigenbasis, and degree has no use"
            )
        if self.norm not in ("sym", graph._norm):
            raise ValueError(f"this layer has norm={self.norm!r}, but the Eigenbasis was made with {graph._norm!r}")
        return graph.heat(x, self.t)

    def _transform(self, g: Graph, x: Tensor, mass: Tensor | None) -> Tensor:
        return heat(g, x, self.t, self.norm, degree=self.degree, tol=self.tol, tau=self.tau, mass=mass)


class PPRDiffusion(SignalLayer):
    """`ppr(graph, x, teleport, norm)`. With `learnable`, `teleport` is a parameter.

    >>> ts.nn.PPRDiffusion(0.5)(torch.tensor([1.0, 0.0]), torch.tensor([[0], [1]]))
    tensor([0.6667, 0.3333])
    """

    def __init__(
        self,
        teleport: checks.Scalar = 0.15,
        norm: Norm = "sym",
        *,
        steps: int | None = None,
        tol: float | None = None,
        tau: float = 0,
        learnable: bool = False,
    ) -> None:
        super().__init__(norm, steps=steps, tol=tol, tau=tau)
        self._hyperparameter("teleport", teleport, learnable, strict=True, fraction=True)

    def _transform(self, g: Graph, x: Tensor, mass: Tensor | None) -> Tensor:
        return ppr(g, x, self.teleport, self.norm, steps=self.steps, tol=self.tol, tau=self.tau, mass=mass)


class LazyWalk(SignalLayer):
    """`lazy_walk(graph, x, steps, norm)`. With `learnable`, `laziness` is a parameter.

    >>> ts.nn.LazyWalk(1, laziness=0.75)(torch.tensor([1.0, 0.0]), torch.tensor([[0], [1]]))
    tensor([0.7500, 0.2500])
    """

    def __init__(
        self, steps: int, norm: Norm = "col", *, laziness: checks.Scalar = 0.5, tau: float = 0, learnable: bool = False
    ) -> None:
        super().__init__(norm, steps=checks.integer("steps", steps, 0), tau=tau)
        self._hyperparameter("laziness", laziness, learnable, fraction=True)

    def _transform(self, g: Graph, x: Tensor, mass: Tensor | None) -> Tensor:
        return lazy_walk(g, x, self.steps, self.norm, laziness=self.laziness, tau=self.tau, mass=mass)


class PolynomialFilter(SignalLayer):
    """`polynomial_filter(graph, x, coefficients, norm)`. With `learnable`, the coefficients are a parameter.

    >>> ts.nn.PolynomialFilter([2.0, 1.0])(torch.tensor([1.0, 0.0]), torch.tensor([[0], [1]]))
    tensor([ 2., -1.])
    """

    def __init__(
        self,
        coefficients: Any,
        norm: Norm = "sym",
        *,
        basis: Basis = "chebyshev",
        tau: float = 0,
        learnable: bool = False,
    ) -> None:
        checks.one_of("basis", basis, BASES)
        super().__init__(norm, basis=basis, tau=tau)
        values = checks.tensor("coefficients", coefficients)
        checks.in_range("coefficients", values)
        if learnable:
            coefficients = torch.nn.Parameter(values.detach().to(checks.float_dtype(values), copy=True))
        self._fixed("coefficients", coefficients)

    def _transform(self, g: Graph, x: Tensor, mass: Tensor | None) -> Tensor:
        return polynomial_filter(g, x, self.coefficients, self.norm, basis=self.basis, tau=self.tau, mass=mass)
