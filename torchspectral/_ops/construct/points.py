"""Graphs of point clouds, with Gaussian weights that are differentiable in the points and the bandwidth."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

import numpy as np
import torch
from torch import Tensor

from ..._autograd.apply import edge_form
from ..._compat import is_traced, raw, untracked, value_range
from ..._graph import DenseGraph, DenseTopology, Graph, Topology, checks
from ..._graph.call import Call, frozen, recordable
from ..._graph.graph import deferred
from ..._graph.matrices import split_matrices
from ..._kernels import kernels_for
from ..compiled.operators import listed_edges
from ..host import public
from ..randomness import seeded, uniform

MAX_FULL_PAIRS, MAX_NEAR_PAIRS = 2**26, 2**28
_FLOAT32_SPAN, _WIDE_POINTS = 1e9, 32


def gaussian_weights(exponent: Tensor, dtype: torch.dtype) -> Tensor:
    """`exp(−exponent)`, cut to 0 before its reciprocal, which a gradient in a weight can reach, would overflow."""
    limit = 300.0 if dtype == torch.float64 else 69.0
    return exponent.masked_fill(exponent >= limit, math.inf).neg_().exp_().to(dtype, copy=True)


def coordinates(name: str, x: Any) -> tuple[Tensor, torch.dtype]:
    """The numbers in a type that rounds neither them nor their squared differences, and the type of the results."""
    given = checks.tensor(name, x)
    dtype, x = checks.float_dtype(given), given if hasattr(x, "__array__") else checks.tensor(name, np.array(x))
    checks.in_range(name, x)
    low, high = value_range(x) if x.numel() else (0, 0)
    if not x.is_floating_point() and max(-low, high) > 2**24:
        return (x.long() - (low + high) // 2).double(), dtype
    is_safe = high == low or 1 / _FLOAT32_SPAN < high - low < _FLOAT32_SPAN
    return x.to(torch.promote_types(x.dtype, torch.float32) if is_safe else torch.float64), dtype


class Cloud:
    """Checked points. Searches run on a detached float64 copy in which members are contiguous."""

    def __init__(self, x: Any, batch: Any) -> None:
        x, self.dtype = coordinates("x", x)
        if x.dim() not in (2, 3) or not x.numel() or (x.dim() == 3 and batch is not None):
            raise ValueError(f"x must be non-empty with shape (n, d), or (B, n, d) without batch; got {tuple(x.shape)}")
        self.x, self.shape = x.flatten(0, -2), tuple(x.shape[:-1])
        self.size, self.kernels = len(self.x), kernels_for(x)
        with untracked():
            if raw(x).dim() != x.dim():
                raise NotImplementedError("vmap cannot search for neighbours; pass x with shape (B, n, d) instead")
            if x.dim() == 3:
                batch = torch.arange(len(x), device=x.device).repeat_interleave(x.shape[1])
            edgeless = Graph(torch.zeros(2, 0, dtype=torch.int64, device=x.device), None, self.size, batch=batch)
            self.batch, self.members = edgeless.batch, edgeless._members
            member, self.order = self.members.of_node.sort(stable=True)
            self.member, self.points = None if batch is None else member, raw(self.x)[self.order].double()

    def _nearest(self, k: int) -> Tensor:
        """A tree cannot split equal points. So past its first k + 1 copies, a point takes the k copies before it."""
        points, member = self.points, self.members.of_node[self.order]
        keys = (points * uniform(seeded(None), points.device, points.shape[1])).sum(1) + member
        order = self.kernels.argsort(keys[None])[0]
        if not (keys[order[k + 1 :]] == keys[order[: -k - 1]]).any():
            return self.kernels.nearest(points, k, self.member)
        order, places = keys.argsort(stable=True), torch.arange(self.size, device=points.device)
        is_new = (points[order] != points[order.roll(1)]).any(1) | (member[order] != member[order.roll(1)])
        is_surplus = places - (places * is_new).cummax(0).values > k
        kept, found = order[~is_surplus].sort().values, order.new_empty(self.size, k)
        near = self.kernels.nearest(points[kept], k, None if self.member is None else member[kept])
        found[kept] = kept[near].where(near >= 0, -1)
        found[order[is_surplus]] = order[places[is_surplus, None] - places[1 : k + 1]]
        return found

    @untracked()
    def choices(self, k: int) -> tuple[Tensor, Tensor]:
        """The arcs from each point to its k nearest, and which of them reach the last of those."""
        if self.size * min(k, self.members.largest) > MAX_NEAR_PAIRS:
            raise ValueError(f"{k} neighbours for each of {self.size} points are over the limit of 2**28 pairs")
        found = self._nearest(min(k, self.size - 1))
        rows, places = (found >= 0).nonzero().T
        return self.order[torch.stack([rows, found[rows, places]])], places == (found >= 0).sum(1)[rows] - 1

    @untracked()
    def within(self, radius: float) -> Tensor:
        if (total := self.size**2 / 2) > MAX_NEAR_PAIRS:  # A sample of the pairs tells how many there will be.
            count = min(int(100 * total / MAX_NEAR_PAIRS), 2**20)
            i, j = (uniform(seeded(None), self.order.device, 2, count) * self.size).long()
            is_near = (self.points[i] - self.points[j]).norm(dim=1) <= radius
            is_near &= (i != j) & (self.members.of_node[self.order[i]] == self.members.of_node[self.order[j]])
            if (found := int(is_near.sum())) >= 10 and (pairs := total * found / count) > MAX_NEAR_PAIRS:
                raise ValueError(f"radius {radius:.3g} joins about {pairs:.1e} pairs, over the limit of 2**28")
        return self.order[self.kernels.within(self.points, radius, self.member)]

    @untracked()
    def all_pairs(self) -> Tensor:
        members, places = self.members, torch.arange(self.size, device=self.order.device)
        later = (members.starts + members.sizes)[members.of_node[self.order]] - 1 - places
        tails = torch.repeat_interleave(later)
        heads = torch.arange(len(tails), device=tails.device).add_((places + 1 + later - later.cumsum(0))[tails])
        return self.order[torch.stack([tails, heads])]

    def pairs(self, arcs: Tensor) -> tuple[Topology, Tensor]:
        """The distinct pairs among the arcs, and their squared lengths."""
        topology = Topology(arcs, self.size, self.batch, False)
        return topology, edge_form(topology, self.x, self.x)

    def graph(self, topology: Topology, exponent: Tensor, kept: Tensor | None = None) -> Graph:
        with untracked():
            edge_index, entries = topology.ends.long(), torch.arange(topology.num_pairs, device=exponent.device)
        if kept is None:
            g = Graph._on(topology.relisted(entries), edge_index).with_weight(gaussian_weights(exponent, self.dtype))
        else:
            g = Graph(edge_index[:, kept], gaussian_weights(exponent[kept], self.dtype), self.size, batch=self.batch)
        return g._shaped(self.shape)


@recordable
def cloud_graph(edge_index: Tensor, weight: Tensor, x: Tensor, batch: Tensor | None) -> Graph:
    if x.dim() == 3:
        batch = torch.arange(len(x), device=x.device).repeat_interleave(x.shape[1])
    return Graph(edge_index, weight, x.shape[:-1].numel(), batch=batch)._shaped(tuple(x.shape[:-1]))


def _searched[**P](function: Callable[Concatenate[Any, P], Graph]) -> Callable[Concatenate[Any, P], Graph]:
    """Under a compiler the search is an operator of its own, so that it runs once however often its graph is used."""
    name = recordable(function).__name__

    @wraps(function)
    def run(x: Any, *args: P.args, **kwargs: P.kwargs) -> Graph:
        if not (is_traced() and isinstance(x, Tensor)):
            return function(x, *args, **kwargs)
        edge_index, weight = listed_edges(Graph(Call(name, (x, *args), kwargs)))
        g = Graph(Call("cloud_graph", (edge_index, weight, x.detach(), frozen(kwargs.get("batch"))), {}))
        g._known = edge_index, weight
        return g

    return run  # type: ignore[return-value]


def _twice_variance(bandwidth: checks.Scalar | None, device: torch.device) -> Tensor | None:
    return None if bandwidth is None else 2 * checks.scalar("bandwidth", bandwidth, device, 0, strict=True) ** 2


def _self_tuned(topology: Topology, choosers: Tensor, squared_reach: Tensor) -> Tensor:
    reach = squared_reach.new_zeros(topology.num_nodes).scatter(0, choosers, squared_reach)
    return _tuned(*(reach[end] for end in topology.long_ends))


def _tuned(first: Tensor, second: Tensor) -> Tensor:
    """A quarter of the larger squared reach. It is 0 only among duplicates, which then weigh 1."""
    larger = torch.maximum(first, second)
    return larger.where(larger > 0, 1e-30) / 4


def _squared_distances(x: Tensor, topology: DenseTopology) -> Tensor:
    """Of a stack of clouds. A matrix product serves wide points, unless its rounding would show among neighbours."""
    if x.shape[2] > _WIDE_POINTS and x.dtype == torch.float32:
        centred = x.double() - x.detach().median(1, keepdim=True).values
        norms = centred.square().sum(2, keepdim=True)
        squares = torch.baddbmm(norms + norms.mT, centred, centred.mT, alpha=-2)
        if not value_range((squares < 1e-8 * norms).sum(2) > 1)[1]:
            return squares.clamp_min(0).float()
    rows = x.flatten(0, 1).double()  # The gradient is a matrix product in any case.
    squares = 2 * edge_form(topology, rows, rows).to(x.dtype)
    return squares.where(squares > 0, 0)


def _full_matrices(cloud: Cloud, scale: Tensor | None, k: int) -> Graph:
    x = cloud.x.view(-1, cloud.shape[-1], cloud.x.shape[1])
    squares = _squared_distances(x, DenseTopology(x.shape[:2], None, x.device))
    squares, loops = split_matrices(squares, lambda _: None)  # Whose backward pass keeps the symmetry.
    if scale is None:
        reach = squares.topk(min(k + 1, x.shape[1]), largest=False).values[:, :, -1:]
        scale = _tuned(reach, reach.mT)
    exponent = torch.diagonal_scatter(squares / scale, torch.full_like(loops, math.inf), 0, 1, 2)
    weight = gaussian_weights(exponent, cloud.dtype).to(torch.promote_types(cloud.dtype, torch.float32))
    return DenseGraph(weight, weight.new_zeros(x.shape[:2]), cloud.shape, None, "upper", cloud.dtype)


@_searched
@public
def knn_graph(
    x: Any, k: int, *, bandwidth: checks.Scalar | None = None, mutual: bool = False, batch: Any = None
) -> Graph:
    """Join each row of x to its k nearest, listing each edge once.

    The weight is `exp(−‖x_i − x_j‖² / 2σ²)` for the bandwidth σ. Without one it is self-tuned:
    `exp(−4 ‖x_i − x_j‖² / r²)`, where r is the larger of the two ends' distances to their k-th neighbour.

    Args:
        x: points of shape `(n, d)`, or `(B, n, d)` for a batch.
        k: the neighbours of each point. A cloud with at most k points is fully connected.
        bandwidth: σ, above 0.
        mutual: keep only the edges that both ends choose.
        batch: `(n,)`, the cloud that each point belongs to.

    Returns:
        The graph. Its weights are differentiable in x and `bandwidth`; the choice of edges is not.

    >>> ts.knn_graph(torch.tensor([[0.0], [1.0], [3.0]]), 1).edge_index
    tensor([[0, 1],
            [1, 2]])
    """
    cloud, k = Cloud(x, batch), checks.integer("k", k)
    scale = _twice_variance(bandwidth, cloud.x.device)
    arcs, is_last = cloud.choices(k)
    topology, squares = cloud.pairs(arcs)
    if scale is None:
        scale = _self_tuned(topology, arcs[0, is_last], squares[topology.pair_of[is_last]])
    return cloud.graph(topology, squares / scale, topology.pair_of.bincount() == 2 if mutual else None)


@_searched
@public
def radius_graph(x: Any, radius: checks.Scalar, *, bandwidth: checks.Scalar | None = None, batch: Any = None) -> Graph:
    """Join the rows of x that are at most `radius` apart, listing each edge once.

    The weight is `exp(−‖x_i − x_j‖² / 2σ²)` for the bandwidth σ, and `exp(−4 ‖x_i − x_j‖² / radius²)` without one.

    Args:
        x: points of shape `(n, d)`, or `(B, n, d)` for a batch.
        radius: above 0. It may join at most 2²⁸ pairs.
        bandwidth: σ, above 0.
        batch: `(n,)`, the cloud that each point belongs to.

    Returns:
        The graph. Its weights are differentiable in x, `bandwidth` and `radius`; the choice of edges is not.

    >>> ts.radius_graph(torch.tensor([[0.0], [1.0], [3.0]]), 1.5, bandwidth=1.0).weight
    tensor([0.6065])
    """
    cloud = Cloud(x, batch)
    radius, scale = (
        checks.scalar("radius", radius, cloud.x.device, 0, strict=True),
        _twice_variance(bandwidth, cloud.x.device),
    )
    topology, squares = cloud.pairs(cloud.within(float(radius.detach())))
    kept = squares <= radius**2 * (1 + 4 * torch.finfo(cloud.x.dtype).eps)
    return cloud.graph(topology, squares / (radius**2 / 4 if scale is None else scale), kept)


@deferred
@public
def gaussian_graph(x: Any, bandwidth: checks.Scalar | None = None, *, k: int = 10, batch: Any = None) -> Graph:
    """Join all rows of x, with the weight `exp(−‖x_i − x_j‖² / 2σ²)`, listing each edge once.

    Args:
        x: points of shape `(n, d)`, or `(B, n, d)` for a batch. The limit is 2²⁶ pairs, about 11,500 points.
        bandwidth: σ, above 0. Without one the weights are self-tuned, as in `knn_graph`.
        k: the neighbour whose distance tunes them.
        batch: `(n,)`, the cloud that each point belongs to.

    Returns:
        The graph. Its weights are differentiable in x and `bandwidth`.

    >>> ts.gaussian_graph(torch.tensor([[0.0], [1.0], [3.0]]), 1.0).weight
    tensor([0.6065, 0.0111, 0.1353])
    """
    cloud, k = Cloud(x, batch), checks.integer("k", k)
    if (count := sum(size * (size - 1) // 2 for size in cloud.members.sizes.tolist())) > MAX_FULL_PAIRS:
        raise ValueError(f"x has {count} pairs of points, over the limit of 2**26; use knn_graph or radius_graph")
    scale = _twice_variance(bandwidth, cloud.x.device)
    if batch is None:
        return _full_matrices(cloud, scale, k)
    topology, squares = cloud.pairs(cloud.all_pairs())
    if scale is None:
        arcs, is_last = cloud.choices(k)
        choosers, chosen = arcs[:, is_last]
        scale = _self_tuned(topology, choosers, (cloud.x[choosers] - cloud.x[chosen]).double().square().sum(1))
    return cloud.graph(topology, squares / scale)
