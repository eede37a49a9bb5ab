"""The null space of a Laplacian, which is known exactly: the vectors that are constant on each component."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from .._graph import Segments
from .._kernels import cpu, kernels_for


class NullSpace:
    """In the inner product of a mass, which must be positive somewhere in each component.

    Attributes:
        volume: the mass of each component.
        share: each node's part of that.
    """

    def __init__(self, components: Segments, mass: Tensor) -> None:
        self.components, self.labels, self.count, self.mass = components, components.of_node, components.count, mass
        self.volume = components.sum(mass)
        self.share = mass / components.spread(self.volume)
        self._shares, self._kernels = {mass.dtype: self.share}, kernels_for(mass)

    def permuted(self, permute: Callable[[Tensor], Tensor]) -> "NullSpace":
        return NullSpace(Segments(permute(self.labels), self.count), permute(self.mass))

    def _share_like(self, x: Tensor) -> Tensor:
        if x.dtype not in self._shares:
            self._shares[x.dtype] = self.share.to(x.dtype)
        return self._shares[x.dtype]

    def remove(self, x: Tensor) -> Tensor:
        """Subtract from a contiguous block, in place, its mean on each component."""
        if self._kernels is cpu:
            cpu.center(self.labels, self.count, self._share_like(x), x)
            return x
        (inwards, outwards), gather = self.components.csrs, self._kernels.gather
        means = gather(inwards, self._pulls, x, x.new_empty(self.count, x.shape[1], dtype=torch.float64))
        return gather(outwards, None, means, x, x)

    @cached_property
    def _pulls(self) -> Tensor:
        return -self.share[self.components.csrs[0].neighbours]

    def balance(self, rhs: Tensor) -> Tensor:
        """The adjoint of `remove`: make a right-hand side sum to 0 on each component, in place."""
        return rhs.addcmul_(self._share_like(rhs)[:, None], self.components.spread(self.components.sum(rhs)), value=-1)

    def outer(self, x: Tensor) -> Tensor:
        """`N Nᵀ x` for an orthonormal basis N."""
        return (self.components.sum(x) / self.volume[:, None]).to(x.dtype).index_select(0, self.labels)

    def owners(self, members: Segments) -> Tensor:
        """The member of a batch that each component lies in."""
        return self.labels.new_zeros(self.count).scatter_(0, self.labels, members.of_node)

    def basis(self, members: Segments, width: int, dtype: torch.dtype) -> Tensor:
        """The first `width` null vectors of each member, padded with zeros.

        They are Gram–Schmidt applied to the constant and then the indicators, largest component first: vector
        j > 0 contrasts component j − 1 with all later ones.
        """
        if width == 1:
            return members.spread(members.sum(self.mass)).rsqrt().to(dtype)[:, None]
        owner = self.owners(members)
        order, counts = (owner * (len(self.labels) + 1) - self.components.sizes).argsort(stable=True), owner.bincount()
        rank = (order.argsort() - (counts.cumsum(0) - counts)[owner]).clamp_max(width - 1)
        volume = self.volume.new_zeros(members.count, width).index_put_((owner, rank), self.volume, True)
        onward = volume.flip(1).cumsum(1).flip(1)
        own, later, both = volume[owner, :-1], onward[owner, 1:], onward[owner, :-1]
        offset = rank[:, None] - torch.arange(width - 1, device=rank.device)
        contrast = torch.where(offset == 0, (later / both / own).sqrt(), -(own / both / later).sqrt())
        table = torch.cat([onward[owner, :1].rsqrt(), contrast.where((offset >= 0) & (later > 0), 0)], 1)
        return table.to(dtype).index_select(0, self.labels)
