"""Layers of total variation. Each returns a signal of its input's shape, and takes a `Grid` for the graph too."""

from typing import Any

from torch import Tensor

from .._graph import checks
from .._graph.convert import graph_for_signal
from .._graph.grid import Grid
from .._ops.tv import multiclass, rayleigh
from .._ops.tv.prox import tv_flow, tv_prox
from .._ops.tv.signal import Huber, Support
from .layer import Layer


class _TVLayer(Layer):
    """Passes every setting to its function by name."""

    def __init__(self, learnable: bool, continuous: dict[str, Any], **settings: Any) -> None:
        super().__init__(**settings)
        for name, value in continuous.items():
            # A threshold of 0 or "auto" picks a method, so there is nothing to learn.
            is_switch = name in ("huber", "smoothing") and (
                isinstance(value, str) or not checks.tensor(name, value).any()
            )
            if value is None or is_switch:
                self._fixed(name, value)
            else:
                self._hyperparameter(name, value, learnable)

    def _transform(self, g: Support, x: Tensor, **settings: Any) -> Tensor:
        raise NotImplementedError

    def forward(
        self, x: Tensor, graph: Support, weight: Tensor | None = None, batch: Tensor | None = None, **per_node: Tensor
    ) -> Tensor:
        """`per_node` is `mass=`, and for `MulticlassFlow` also `labels=`."""
        if isinstance(graph, Grid) and (weight is not None or batch is not None):
            raise ValueError("a Grid takes no weight or batch; use graphs.grid, or put the images in the channels")
        g = graph if isinstance(graph, Grid) else graph_for_signal(graph, x, weight, batch)
        return self._transform(g, x, **{name: getattr(self, name) for name in self._shown}, **per_node)


def _step_size(dt: checks.Scalar | None, pace: checks.Scalar) -> dict[str, Any]:
    return {"pace": pace} if dt is None else {"dt": dt}


class TVProx(_TVLayer):
    """`tv_prox(graph, x, lam, ...)`. With `learnable`, `lam` and a positive `huber` are parameters.

    >>> ts.nn.TVProx(1.0)(torch.tensor([0.0, 0.0, 3.0]), ts.graphs.path(3))
    tensor([0.5000, 0.5000, 2.0000])
    """

    def __init__(
        self,
        lam: checks.Scalar = 0.1,
        *,
        huber: Huber = 0,
        iterations: int | None = None,
        tol: float | None = None,
        learnable: bool = False,
    ) -> None:
        super().__init__(learnable, {"lam": lam, "huber": huber}, iterations=iterations, tol=tol)

    def _transform(self, g: Support, x: Tensor, **settings: Any) -> Tensor:
        return tv_prox(g, x, **settings)


class TVFlow(_TVLayer):
    """The last state of `tv_flow(graph, x, dt, steps, ...)`. The automatic step never flattens the signal.

    With `learnable`, `dt` or else `pace`, and a positive `huber`, are parameters.

    >>> ts.nn.TVFlow()(torch.tensor([1.0, -1.0]), ts.graphs.path(2))
    tensor([ 0.5000, -0.5000])
    """

    def __init__(
        self,
        dt: checks.Scalar | None = None,
        steps: int = 5,
        *,
        pace: checks.Scalar = 0.5,
        huber: Huber = 0,
        iterations: int | None = None,
        tol: float | None = None,
        learnable: bool = False,
    ) -> None:
        continuous = {"dt": None, **_step_size(dt, pace), "huber": huber}
        super().__init__(learnable, continuous, steps=checks.integer("steps", steps, 0), iterations=iterations, tol=tol)

    def _transform(self, g: Support, x: Tensor, **settings: Any) -> Tensor:
        return tv_flow(g, x, **settings)[-1]


class RayleighFlow(_TVLayer):
    """The u of `rayleigh_flow(graph, x, ...)`. By default it is short and smoothed, so gradients reach the weights.

    With `learnable`, `dt` or else `pace`, and a positive `huber` or `smoothing`, are parameters.

    >>> ts.nn.RayleighFlow()(torch.arange(6.0), ts.graphs.dumbbell(3)).sign()
    tensor([-1., -1., -1.,  1.,  1.,  1.])
    """

    def __init__(
        self,
        *,
        p: float = 1,
        center: rayleigh.Center = "mean",
        steps: int = 5,
        dt: checks.Scalar | None = None,
        pace: checks.Scalar = rayleigh.PACE,
        smoothing: Huber = 0,
        huber: Huber = "auto",
        iterations: int | None = None,
        tol: float | None = None,
        learnable: bool = False,
    ) -> None:
        checks.one_of("center", center, rayleigh.CENTERS)
        continuous, steps = (
            {**_step_size(dt, pace), "smoothing": smoothing, "huber": huber},
            checks.integer("steps", steps, 0),
        )
        super().__init__(learnable, continuous, p=p, center=center, steps=steps, iterations=iterations, tol=tol)

    def _transform(self, g: Support, x: Tensor, **settings: Any) -> Tensor:
        return rayleigh.rayleigh_flow(g, x, **settings)[0]


class MulticlassFlow(_TVLayer):
    """The u of `multiclass_flow(graph, x, ...)`, short and smoothed by default. The call takes `labels=`.

    With `learnable`, `dt` or else `pace`, and a positive `huber`, are parameters.

    >>> ts.nn.MulticlassFlow()(torch.randn(6, 3), ts.graphs.cycle(6)).shape
    torch.Size([6, 3])
    """

    def __init__(
        self,
        *,
        steps: int = 5,
        dt: checks.Scalar | None = None,
        pace: checks.Scalar = multiclass.PACE,
        huber: Huber = "auto",
        iterations: int | None = None,
        tol: float | None = None,
        learnable: bool = False,
    ) -> None:
        continuous = {**_step_size(dt, pace), "huber": huber}
        super().__init__(learnable, continuous, steps=checks.integer("steps", steps, 0), iterations=iterations, tol=tol)

    def _transform(self, g: Support, x: Tensor, **settings: Any) -> Tensor:
        return multiclass.multiclass_flow(g, x, **settings)[0]
