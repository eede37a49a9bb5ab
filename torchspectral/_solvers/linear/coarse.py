"""A coarse correction for Jacobi steps: nodes merged into small aggregates, whose graph is cheap to factor."""

import numpy as np
import torch
from torch import Tensor

from ..._graph import Topology
from ..._kernels import CSR, cpu
from .network import Network

_COPIES = 2


class HostFactor:
    """An approximate inverse of `L + diag(excess)`, up to a constant on each of the components that `groups` names."""

    def __init__(
        self, csr: CSR, weight: Tensor, excess: Tensor, groups: Tensor, copies: int, dtype: torch.dtype
    ) -> None:
        found = cpu.sample_elimination(csr, weight.cpu(), excess.cpu(), copies, dtype)
        self.factor = factor = cpu.assemble(csr.num_nodes, found, dtype)
        # A last pivot that holds most of its component's excess only sets the constant, and would amplify rounding.
        last = np.flatnonzero(np.diff(factor.upper[0][:-1]) == 0)
        ground = groups.bincount(excess)[groups].numpy(force=True)[factor.order[last]]
        factor.inverse_pivots[last[ground * factor.inverse_pivots[last] < 10]] = 0
        self._ones = np.ones_like(self.factor.inverse_pivots)

    def solve(self, source: Tensor, out: Tensor) -> Tensor:
        return solve_on_host(self.factor, self._ones, source, out)


def solve_on_host(factor: cpu.Factor, ones: np.ndarray, source: Tensor, out: Tensor) -> Tensor:
    """Write the factor's rows of the solution into `out`, on whatever device that is."""
    if source.is_cpu and cpu.padded_width(source.shape[1]) == source.shape[1]:
        return cpu.solve_factored(factor, ones, source, out)
    rows = torch.from_numpy(factor.order.astype(np.int64))
    out[rows] = cpu.solve_factored(factor, ones, source.cpu())[rows].to(out.device)
    return out


class CoarseLevel:
    """`labels` names each node's aggregate, of `count`."""

    def __init__(self, network: Network, size: int, unit: float, dtype: torch.dtype) -> None:
        self.network, weight, forest = network, network.host, network.strong_forest
        labels, self.count = cpu.aggregates(network.topology.csr, weight, network.floor, forest.order, size)
        ends, crossing = cpu.contract(network.topology.ends.cpu(), weight, labels)
        topology = Topology(ends, self.count, None, False)
        self.labels = labels.to(network.weight.device)
        excess = (
            self.labels.bincount(network.shift, self.count)
            if network.is_grounded
            else network.shift.new_zeros(self.count)
        )
        merged = topology.pair_of.bincount(crossing, topology.num_pairs).double()
        self.groups = torch.zeros(self.count, dtype=torch.int64, device=self.labels.device)
        if network.components.count > 1:
            self.groups.scatter_(0, self.labels.long(), network.components.of_node)
        self.factor = HostFactor(topology.csr, merged / unit, excess / unit, self.groups, _COPIES, dtype)
        if network.is_grounded:
            self.share = self.labels.bincount(network.share, self.count).to(dtype)

    def solve(self, rhs: Tensor) -> Tensor:
        solution = self.factor.solve(rhs, torch.empty_like(rhs))
        if self.network.is_grounded:
            self.network.topology.kernels.center(self.groups, self.network.components.count, self.share, solution)
        return solution
