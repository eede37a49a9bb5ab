"""The null space of a Laplacian, which is known exactly from its components."""

import torch
from torch import Tensor

from ..._graph import Topology


class NullSpace:
    """The components of a graph. Their indicators are null vectors if `exists`, that is, without a shift."""

    def __init__(self, topology: Topology, weight: Tensor, mass: Tensor, exists: bool) -> None:
        self.members, self.mass, self.exists = topology.members, mass, exists
        self.labels, self.count = topology.kernels.label_components(topology.ends, weight, topology.num_nodes)
        self.volume = mass.new_zeros(self.count).scatter_add_(0, self.labels, mass)
        self.owner = self.labels.new_zeros(self.count).scatter_(0, self.labels, self.members.of_node)
        self.dimension = self.owner.bincount(minlength=self.members.count) * exists

    def vectors(self, width: int, dtype: torch.dtype) -> Tensor:
        """The first `width` null vectors of each member, padded with zeros.

        They are Gram–Schmidt applied to the constant and then the indicators, largest component first: vector
        j > 0 contrasts component j − 1 with all later ones.
        """
        if width == 1:
            return self.members.spread(self.members.sum(self.mass)).rsqrt().to(dtype)[:, None]
        order = (self.owner * (len(self.labels) + 1) - self.labels.bincount()).argsort(stable=True)
        rank = (order.argsort() - (self.dimension.cumsum(0) - self.dimension)[self.owner]).clamp_max(width - 1)
        volume = self.volume.new_zeros(self.members.count, width).index_put_((self.owner, rank), self.volume, True)
        onward = volume.flip(1).cumsum(1).flip(1)
        own, later, both = volume[self.owner, :-1], onward[self.owner, 1:], onward[self.owner, :-1]
        offset = rank[:, None] - torch.arange(width - 1, device=rank.device)
        contrast = torch.where(offset == 0, (later / both / own).sqrt(), -(own / both / later).sqrt())
        table = torch.cat([onward[self.owner, :1].rsqrt(), contrast.where((offset >= 0) & (later > 0), 0)], 1)
        return table.to(dtype).index_select(0, self.labels)

    def mean(self, x: Tensor) -> Tensor:
        """`N Nᵀ x` for an M-orthonormal basis N of the null space."""
        sums = x.new_zeros(self.count, x.shape[1]).index_add_(0, self.labels, x)
        return (sums / self.volume[:, None]).to(x.dtype).index_select(0, self.labels)
