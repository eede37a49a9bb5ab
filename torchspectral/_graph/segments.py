"""Arithmetic per member of a batch, in plain differentiable torch. A lone graph is a batch of one."""

from functools import cached_property

import torch
from torch import Tensor

from .._compat import untracked, value_range
from .._kernels import CSR, kernels_for

SMALL_NODES = 160
"""Up to here a graph's sums and eigenvectors are the same to the last bit, alone and in any batch."""


class Segments:
    """Which graph each node belongs to. Per-node blocks are `(n, k)`; per-member ones lead with `count`."""

    def __init__(self, of_node: Tensor, count: int) -> None:
        self.of_node, self.count = of_node, count
        self.sizes = of_node.bincount(minlength=count) if count != 1 else of_node.new_full((1,), len(of_node))

    @cached_property
    def largest(self) -> int:
        """The most nodes in one member."""
        if self.count == 1:
            return len(self.of_node)
        return int(value_range(self.sizes)[1]) if self.count else 0

    @cached_property
    @untracked()
    def nonempty(self) -> int:
        return int(self.sizes.count_nonzero())

    @cached_property
    @untracked()
    def order(self) -> Tensor:
        """The nodes, member by member."""
        return self.of_node.argsort(stable=True)

    @cached_property
    @untracked()
    def starts(self) -> Tensor:
        """Where each member starts in `order`."""
        return self.sizes.cumsum(0) - self.sizes

    @cached_property
    @untracked()
    def rank(self) -> Tensor:
        """Each node's position among the nodes of its member."""
        places = torch.arange(len(self.of_node), device=self.of_node.device)
        if self.count == 1:
            return places
        return torch.empty_like(places).scatter_(0, self.order, places) - self.starts[self.of_node]

    @cached_property
    @untracked()
    def _tiling(self) -> tuple[int, Tensor, Tensor]:
        """Members cut into tiles of equal height: that height, each tile's member, and each node's row."""
        height = max(1, len(self.of_node) // max(2 * self.count, 1))
        tiles = (self.sizes + height - 1) // height
        return (
            height,
            torch.repeat_interleave(tiles),
            (tiles.cumsum(0) - tiles)[self.of_node] * height + self.rank,
        )

    @cached_property
    @untracked()
    def csrs(self) -> tuple[CSR, CSR]:
        """To `gather` from the nodes into the members, and back."""
        return CSR.grouping(self.of_node, self.count), CSR.picking(self.of_node)

    def groups(self) -> tuple[Tensor, ...]:
        """The nodes of each member."""
        return self.order.split(self.sizes.tolist())

    def _tiled(self, x: Tensor) -> Tensor:
        height, owners, rows = self._tiling
        padded = x.new_zeros(len(owners) * height, x.shape[1]).index_add(0, rows, x)
        return padded.view(len(owners), height, x.shape[1])

    def sum(self, x: Tensor) -> Tensor:
        if self.count == 1 and (len(x) > SMALL_NODES or not x.is_floating_point()):
            return x.sum(0, keepdim=True)
        return x.new_zeros(self.count, *x.shape[1:]).index_add(0, self.of_node, x)

    def max(self, x: Tensor) -> Tensor:
        """Of each column; negative maxima may read as 0."""
        if self.count == 1 and 0 < x.numel() < 4096:
            return x.amax(0, keepdim=True)
        if self.count == 1 and x.numel():
            # torch reduces narrow columns slowly, so rows are first folded side by side.
            folded = len(x) // 32 * 32
            rest = [x[:folded].reshape(-1, 32 * x.shape[1]).amax(0).view(32, -1)] if folded else []
            return torch.cat([*rest, x[folded:]]).amax(0, keepdim=True)
        return x.new_zeros(self.count, x.shape[1]).scatter_reduce(0, self.of_node[:, None].expand_as(x), x, "amax")

    def mean(self, x: Tensor) -> Tensor:
        return self.sum(x) / self.sizes.clamp_min(1)[:, None]

    def min(self, x: Tensor) -> Tensor:
        """Of `(n,)`; 0 for a member without nodes."""
        if self.count == 1 and len(x):
            return x.amin(0, keepdim=True)
        return x.new_zeros(self.count).scatter_reduce(0, self.of_node, x, "amin", include_self=False)

    def sorted_within(self, x: Tensor) -> Tensor:
        """For each column, the nodes member by member, each member's in ascending order."""
        order = kernels_for(x).argsort(x.T.contiguous())
        return (order if self.count == 1 else order.gather(1, self.of_node[order].argsort(dim=1, stable=True))).T

    def running_sum(self, x: Tensor, backwards: bool = False) -> Tensor:
        """Of rows that come member by member, within each member."""
        if self.count == 1:
            return x.flip(0).cumsum(0).flip(0) if backwards else x.cumsum(0)
        # By doubling, since the differences of one long sum would drown a light member in the rounding of a heavy one.
        owner, way, reach = self.of_node[self.order].view(-1, *[1] * (x.dim() - 1)), -1 if backwards else 1, 1
        room = (
            (self.sizes[owner] - 1 - self.rank[self.order].view_as(owner))
            if backwards
            else self.rank[self.order].view_as(owner)
        )
        while reach < self.largest:
            x, reach = x + x.roll(way * reach, 0) * (room >= reach), 2 * reach
        return x

    def spread(self, per_member: Tensor) -> Tensor:
        """Something that broadcasts as each node's member's entry."""
        return per_member if self.count == 1 else per_member.index_select(0, self.of_node)

    def gram(self, y: Tensor, x: Tensor) -> Tensor:
        """`yᵀ x` for each member."""
        if self.count == 1:
            return (y.T @ x)[None]
        products = self._tiled(y).mT @ self._tiled(x)
        return products.new_zeros(self.count, *products.shape[1:]).index_add(0, self._tiling[1], products)

    def combine(self, x: Tensor, coefficients: Tensor) -> Tensor:
        """`x @ coefficients[b]` on the rows of each member b."""
        coefficients = coefficients.to(x.dtype)
        if self.count == 1:
            return x @ coefficients[0]
        _, owners, rows = self._tiling
        return (self._tiled(x) @ coefficients.index_select(0, owners)).flatten(0, 1).index_select(0, rows)


class EqualSegments(Segments):
    """Members of one size that follow each other, on which a reshape does the work."""

    def __init__(self, count: int, size: int, device: torch.device) -> None:
        self.count, self.largest, self.nonempty = count, size, count
        self.sizes = torch.full((count,), size, device=device)
        self.of_node = torch.arange(count, device=device)[:, None].expand(count, size).flatten().contiguous()

    def _stacked(self, x: Tensor) -> Tensor:
        return x.unflatten(0, (self.count, self.largest))

    def sum(self, x: Tensor) -> Tensor:
        return self._stacked(x).sum(1)

    def max(self, x: Tensor) -> Tensor:
        return self._stacked(x).amax(1)

    def gram(self, y: Tensor, x: Tensor) -> Tensor:
        return self._stacked(y).mT @ self._stacked(x)

    def combine(self, x: Tensor, coefficients: Tensor) -> Tensor:
        return (self._stacked(x) @ coefficients.to(x.dtype)).flatten(0, 1)
