"""The checked arguments that all TV functions share."""

from typing import Any, Literal

import torch
from torch import Tensor

from ..._compat import is_tracked, value_range
from ..._graph import Graph, GraphLike, checks
from ..._graph.convert import graph_for_signal
from ..._graph.grid import Grid
from ..channels import Channels
from ..normalize import require_undirected
from .domain import Domain
from .on_graph import GraphDomain
from .on_grid import GridDomain

Support = GraphLike | Grid
Huber = checks.Scalar | Literal["auto"]
_AUTO_HUBER = 0.5


def _nodes_of(grid: Grid, x: Tensor) -> Graph:
    """A graph in the layout of the signal. Along a line TV is the same on a graph, where it is solved exactly."""
    n, shape = grid.num_nodes, tuple(grid.shape)
    if x.shape[: len(shape)] != shape and x.shape[:1] == (n,):
        shape = (n,)
    elif x.shape[: len(shape)] != shape:
        raise ValueError(
            f"a signal on {grid} must have shape ({str(shape)[1:-1].rstrip(',')}, ...); got {tuple(x.shape)}"
        )
    tails = torch.arange(n - 1 if max(grid.shape) == n else 0, device=x.device)
    return Graph(torch.stack([tails, tails + 1]), None, n)._shaped(shape)


class TVSignal(Channels):
    """`rows` is `(n, channels)` in float64, on `domain`."""

    def __init__(
        self, g: Support, name: str, x: Any, mass: Any = None, iterations: int | None = None, tol: float | None = None
    ) -> None:
        graph = (
            _nodes_of(g, checks.tensor(name, x)) if isinstance(g, Grid) else require_undirected(graph_for_signal(g, x))
        )
        super().__init__(graph, name, x)
        checks.in_range(name, self.rows)
        self.rows = self.rows.double()
        mass = torch.ones(graph.num_nodes, device=graph.device) if mass is None else graph._mass(mass)
        iterations = iterations if iterations is None else checks.integer("iterations", iterations, 0)
        settings = graph, mass.double(), iterations, checks.tolerance(tol, 0) or None, self.dtype == torch.float64
        self.domain: Domain = GraphDomain(*settings)
        if isinstance(g, Grid) and max(g.shape) < g.num_nodes:
            self.domain = domain = GridDomain(*settings)
            domain.shape = tuple(size for size in g.shape if size > 1)

    def parameter(self, name: str, value: Any, strict: bool = False) -> Tensor:
        """A scalar, or one number per channel, as `(members, channels)`."""
        return self.per_channel(name, value, strict=strict).expand(self.domain.members.count, self.rows.shape[1])

    def threshold(self, name: str, value: Huber, u: Tensor) -> Tensor | None:
        """Below what size a function is smoothed, if at all. `"auto"` follows the standard deviation of u."""
        domain = self.domain
        if isinstance(value, str):
            checks.one_of(name, value, ["auto"])
            variance = domain.total(domain.centred(u).square()) / domain.volume
            return _AUTO_HUBER * variance.where(variance > 0, 1).sqrt()
        given = self.parameter(name, value)
        low, high = value_range(given) if given.numel() else (0, 0)
        if low == 0 and (high > 0 or (isinstance(value, Tensor) and is_tracked(value))):
            raise ValueError(f"{name} must be above 0 if it requires a gradient or differs between channels; got 0")
        return given if high else None

    def per_graph(self, values: Tensor) -> Tensor:
        """`(members, ..., channels)` in the caller's layout."""
        return self.graph._per_graph(values.reshape(values.shape[:-1] + self.channel_shape)).to(self.dtype)

    def stacked(self, states: Tensor) -> Tensor:
        if self.graph._view is not None:
            return torch.stack([self.finish(rows) for rows in states])
        return states.to(self.dtype).reshape(len(states), *self.shape)
