"""Layers built on Laplacian solves."""

from typing import Any

import torch
from torch import Tensor

from .._graph import GraphLike, checks, read_graph
from .._graph.convert import graph_for_signal
from .._ops.compiled.arguments import global_unless
from .._ops.electrical.labels import METHODS, Method, propagate_labels
from .._ops.electrical.resistance import resistance
from .._ops.electrical.sketch import resistance_embedding
from .layer import Layer


class _Probing(Layer):
    """Draws fresh probes in training mode, since fixed ones get overfitted, and the same ones in evaluation mode."""

    def __init__(self, generator: torch.Generator | None, **settings: Any) -> None:
        super().__init__(**settings)
        self.generator = generator

    def _source(self) -> torch.Generator | None:
        return global_unless(self.generator) if self.training else None


class Resistance(_Probing):
    """`resistance(graph, pairs, ...)`: of each listed edge, unless the call gives `pairs=`.

    With `eps` or `dim`, training mode draws fresh probes from `generator`, or like dropout from torch's global one.

    >>> ts.nn.Resistance()(ts.graphs.cycle(4))
    tensor([0.7500, 0.7500, 0.7500, 0.7500])
    """

    def __init__(
        self,
        *,
        eps: float | None = None,
        dim: int | None = None,
        tol: float | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator, eps=eps, dim=dim if dim is None else checks.integer("dim", dim), tol=tol)

    def forward(
        self,
        graph: GraphLike,
        weight: Tensor | None = None,
        batch: Tensor | None = None,
        num_nodes: int | None = None,
        *,
        pairs: Tensor | None = None,
    ) -> Tensor:
        g = read_graph(graph, weight, num_nodes, batch)
        return resistance(g, pairs, eps=self.eps, dim=self.dim, generator=self._source(), tol=self.tol)


class ResistanceEmbedding(_Probing):
    """`resistance_embedding(graph, dim)`, with fresh probes in training mode as for `Resistance`.

    >>> ts.nn.ResistanceEmbedding(8)(ts.graphs.cycle(5)).shape
    torch.Size([5, 8])
    """

    def __init__(self, dim: int, *, tol: float | None = None, generator: torch.Generator | None = None) -> None:
        super().__init__(generator, dim=checks.integer("dim", dim), tol=tol)

    def forward(
        self, graph: GraphLike, weight: Tensor | None = None, batch: Tensor | None = None, num_nodes: int | None = None
    ) -> Tensor:
        g = read_graph(graph, weight, num_nodes, batch)
        return resistance_embedding(g, self.dim, generator=self._source(), tol=self.tol)


class LabelPropagation(Layer):
    """`propagate_labels(graph, labels, method, ...)`, called as `layer(labels, graph, weight)`.

    With `learnable`, the `teleport` of `"consistency"` or the `fidelity` of `"soft"` is a parameter.

    >>> ts.nn.LabelPropagation("harmonic")(torch.tensor([0, -1, 1]), ts.graphs.path(3))[1]
    tensor([0.5000, 0.5000])
    """

    def __init__(
        self,
        method: Method = "poisson",
        *,
        num_classes: int | None = None,
        teleport: checks.Scalar = 0.15,
        fidelity: checks.Scalar = 1,
        tol: float | None = None,
        learnable: bool = False,
    ) -> None:
        checks.one_of("method", method, METHODS)
        super().__init__(method=method, num_classes=num_classes, tol=tol)
        self._hyperparameter("teleport", teleport, learnable and method == "consistency", strict=True, fraction=True)
        self._hyperparameter("fidelity", fidelity, learnable and method == "soft", strict=True)

    def forward(
        self,
        labels: Tensor,
        graph: GraphLike,
        weight: Tensor | None = None,
        batch: Tensor | None = None,
        *,
        known: Tensor | None = None,
    ) -> Tensor:
        settings = {name: getattr(self, name) for name in ("num_classes", "teleport", "fidelity", "tol")}
        return propagate_labels(
            graph_for_signal(graph, labels, weight, batch), labels, self.method, known=known, **settings
        )
