"""Layers that encode a graph as features of its nodes."""

from typing import Any

import torch
from torch import Tensor

from .._autograd.draws import under_draw
from .._compat import eager, is_traced, raw, untracked
from .._graph import Graph, GraphLike, checks, read_graph
from .._ops.compiled import shapes
from .._ops.compiled.arguments import global_unless
from .._ops.compiled.operators import compilable
from .._ops.diffusion.walk_encoding import random_walk_encoding
from .._ops.embedding.eigenmaps import diffusion_map, spectral_embedding
from .._ops.normalize import POWERS, Norm
from .layer import Layer


@compilable(shapes.per_node("k"))
@eager
def warm_embedding(
    g: Graph, k: int, norm: Norm, skip_null: bool, tol: float | None, tau: Any, mass: Any, last: Tensor | None
) -> Tensor:
    fits = last is not None and last.shape == (*g._node_shape, k) and last.device == g.device
    return spectral_embedding(g, k, norm, skip_null=skip_null, init=last if fits else None, tol=tol, tau=tau, mass=mass)


@compilable(shapes.like("vectors"))
@eager
def randomly_signed(g: Graph, vectors: Tensor, generator: torch.Generator) -> Tensor:
    members = g._members
    signs = torch.randint(2, (members.count, vectors.shape[-1]), generator=generator, device=generator.device)
    signs = 2 * signs.to(vectors) - 1
    return under_draw(vectors, signs) * g._per_node(signs[members.of_node])


@eager
@untracked()
def _snapshot(vectors: Tensor) -> Tensor:
    return raw(vectors).clone()


class SpectralEmbedding(Layer):
    """`spectral_embedding(graph, k, norm, ...)`. With `learnable`, `tau` is a parameter.

    Args:
        warm_start: start from the last result of the same shape, and follow its signs. It pays when one graph
            changes slowly.
        random_sign: in training mode, flip each vector of each graph at random. Like dropout, it draws from
            torch's global generator unless `generator` is given.

    >>> ts.nn.SpectralEmbedding(2)(ts.graphs.cycle(5)).shape
    torch.Size([5, 2])
    """

    def __init__(
        self,
        k: int,
        norm: Norm = "rw",
        *,
        skip_null: bool = False,
        tol: float | None = None,
        tau: checks.Scalar = 0,
        learnable: bool = False,
        warm_start: bool = False,
        random_sign: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        checks.one_of("norm", norm, POWERS)
        k = checks.integer("k", k)
        super().__init__(k=k, norm=norm, skip_null=skip_null, tol=tol, warm_start=warm_start, random_sign=random_sign)
        self._hyperparameter("tau", tau, learnable)
        self.generator = generator
        self._last: Tensor | None = None

    def forward(
        self,
        graph: GraphLike,
        weight: Tensor | None = None,
        batch: Tensor | None = None,
        num_nodes: int | None = None,
        *,
        mass: Tensor | None = None,
    ) -> Tensor:
        g, settings = (
            read_graph(graph, weight, num_nodes, batch),
            (self.k, self.norm, self.skip_null, self.tol, self.tau),
        )
        is_warm = self.warm_start and not torch.compiler.is_exporting()
        vectors = warm_embedding(g, *settings, mass, self._last if is_warm else None)
        if is_warm:
            self._last = vectors.detach().clone() if is_traced() else _snapshot(vectors)
        return (
            randomly_signed(g, vectors, global_unless(self.generator))
            if self.random_sign and self.training
            else vectors
        )


class DiffusionMap(Layer):
    """`diffusion_map(graph, k, t, ...)`. With `learnable`, `t` and `alpha` (in `[0, 1]`) are parameters.

    >>> ts.nn.DiffusionMap(2, t=3, learnable=True)
    DiffusionMap(k=2, tol=None, t=3, alpha=0.01, learnable=True)
    """

    def __init__(
        self,
        k: int,
        t: checks.Scalar = 1,
        *,
        alpha: checks.Scalar = 0,
        tol: float | None = None,
        learnable: bool = False,
    ) -> None:
        super().__init__(k=checks.integer("k", k), tol=tol)
        self._hyperparameter("t", t, learnable)
        self._hyperparameter("alpha", alpha, learnable, fraction=learnable)

    def forward(
        self,
        graph: GraphLike,
        weight: Tensor | None = None,
        batch: Tensor | None = None,
        num_nodes: int | None = None,
    ) -> Tensor:
        return diffusion_map(
            read_graph(graph, weight, num_nodes, batch), self.k, self.t, alpha=self.alpha, tol=self.tol
        )


class RandomWalkEncoding(Layer):
    """`random_walk_encoding(graph, steps)`.

    >>> ts.nn.RandomWalkEncoding(4)(ts.graphs.cycle(5)).shape
    torch.Size([5, 4])
    """

    def __init__(self, steps: int) -> None:
        super().__init__(steps=checks.integer("steps", steps))

    def forward(
        self, graph: GraphLike, weight: Tensor | None = None, batch: Tensor | None = None, num_nodes: int | None = None
    ) -> Tensor:
        return random_walk_encoding(read_graph(graph, weight, num_nodes, batch), self.steps)
