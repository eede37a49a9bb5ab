"""A coarse correction for Jacobi steps: nodes merged into small aggregates, whose graph is cheap to factor."""

import torch
from torch import Tensor

from ..._graph import Segments, Topology
from ..._kernels import cpu
from ..cholesky import Cholesky
from ..null_space import NullSpace
from .network import Network

_COPIES = 2


class CoarseLevel:
    """`labels` names each node's aggregate, of `count`."""

    def __init__(self, network: Network, size: int, unit: float, dtype: torch.dtype) -> None:
        self.network, weight, forest = network, network.weight, network.strong_forest
        labels, self.count = cpu.aggregates(network.topology.csr, weight, network.floor, forest.order, size)
        ends, crossing = cpu.contract(network.topology.ends, weight, labels)
        topology = Topology(ends, self.count, None, False)
        self.labels = labels
        excess = (
            self.labels.bincount(network.shift, self.count)
            if network.is_grounded
            else network.shift.new_zeros(self.count)
        )
        merged = topology.pair_of.bincount(crossing, topology.num_pairs).double()
        groups = torch.zeros(self.count, dtype=torch.int64, device=self.labels.device)
        if network.components.count > 1:
            groups.scatter_(0, self.labels.long(), network.components.of_node)
        self.factor = Cholesky(topology.csr, merged / unit, excess / unit, dtype, copies=_COPIES)
        self.factor.without_constants(groups, excess / unit)
        self.null = None
        if network.is_grounded:
            share = self.labels.bincount(network.null.share, self.count)
            self.null = NullSpace(Segments(groups, network.components.count), share)

    def solve(self, rhs: Tensor) -> Tensor:
        solution = self.factor.solve(rhs, torch.empty_like(rhs))
        return solution if self.null is None else self.null.remove(solution)
