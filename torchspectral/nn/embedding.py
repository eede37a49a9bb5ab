"""Layers that encode a graph as features of its nodes."""

import torch
from torch import Tensor

from .._autograd.draws import under_draw
from .._compat import eager, raw, untracked
from .._graph import GraphLike, checks, read_graph
from .._ops.diffusion.walk_encoding import random_walk_encoding
from .._ops.embedding.eigenmaps import diffusion_map, spectral_embedding
from .._ops.normalize import POWERS, Norm
from .layer import Layer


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

    @eager
    def forward(
        self,
        graph: GraphLike,
        weight: Tensor | None = None,
        batch: Tensor | None = None,
        num_nodes: int | None = None,
        *,
        mass: Tensor | None = None,
    ) -> Tensor:
        g, last = read_graph(graph, weight, num_nodes, batch), self._last
        fits = last is not None and last.shape == (*g._node_shape, self.k) and last.device == g.device
        vectors = spectral_embedding(
            g,
            self.k,
            self.norm,
            skip_null=self.skip_null,
            init=last if fits else None,
            tol=self.tol,
            tau=self.tau,
            mass=mass,
        )
        if self.warm_start:
            with untracked():
                self._last = raw(vectors).clone()
        if not (self.random_sign and self.training):
            return vectors
        members = g._members
        device = "cpu" if self.generator is None else self.generator.device
        signs = 2 * torch.randint(2, (members.count, self.k), generator=self.generator, device=device).to(vectors) - 1
        return under_draw(vectors, signs) * g._per_node(signs[members.of_node])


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
