"""`(L + diag(shift))⁺ b`: small components by exact elimination, large ones by conjugate gradients."""

import numpy as np
import torch
from torch import Tensor

from .._graph import Members, Topology
from .._kernels import cpu
from .cg import conjugate_gradients
from .iterated import IteratedMatrix, solve_on_host
from .network import Network

DENSE_NODES = 400


class LaplacianSolver:
    """Holds the factors of one matrix for any number of loads. With `exact`, components of every size are eliminated.

    On each component the solution is a constant plus a part whose mean, weighted by the shift, is 0. The constant
    has a closed form, and without a shift it is 0, so the solvers never meet the null space or a tiny shift.
    """

    def __init__(self, topology: Topology, weight: Tensor, shift: Tensor, tol: float, exact: bool) -> None:
        self.network = network = Network(topology, weight, shift, topology.num_nodes if exact else DENSE_NODES)
        self.tol = max(tol / max(network.large_count, 1) ** 0.5, 1e-15)
        self.matrix: IteratedMatrix | None = None
        self.factor = None
        if network.large_count < network.components.count:
            sizes = np.diff(network.forest.bounds)
            nodes = network.forest.order[network.is_small.repeat(sizes)]
            bounds = np.concatenate([[0], sizes[network.is_small].cumsum()])
            self.factor = cpu.factorize_exactly(topology.stencil, weight.cpu(), shift.cpu(), nodes, bounds)

    def solve(self, right: Tensor) -> Tensor:
        """For `(n, columns)` in float64."""
        network, components, (n, columns) = self.network, self.network.components, right.shape
        kernels = network.topology.kernels
        if not right.numel():
            return torch.zeros_like(right)
        totals = components.sum(right)
        load = kernels.empty(right, n, kernels.padded_width(columns))
        load[:, columns:] = 0
        torch.addcmul(right, network.share[:, None], components.spread(totals), value=-1, out=load[:, :columns])
        solution = load
        if network.large_count:
            self.matrix = self.matrix or IteratedMatrix(network, self.tol, columns)
            solution = conjugate_gradients(self.matrix, load, self.tol)
        if self.factor is not None:
            solve_on_host(self.factor, load.new_ones(n), load, solution)
        kernels.center(components.of_node, components.count, network.share, solution)
        solution = solution if solution.shape[1] == columns else solution[:, :columns].clone()
        if network.is_grounded:
            solution += components.spread(torch.where(network.ground[:, None] > 0, totals / network.ground[:, None], 0))
        return solution


class SymmetricSystem:
    """Keeps a solver for each set of weights that it meets: one, or under `vmap` one for each sample."""

    def __init__(self, topology: Topology, tol: float) -> None:
        self.topology, self.tol, self.exact = topology, tol, False
        self._solvers: dict[tuple[int, int], LaplacianSolver] = {}

    def solve(self, weight: Tensor, shift: Tensor, right: Tensor, transposed: bool) -> Tensor:
        key = weight.data_ptr(), shift.data_ptr()  # The solver holds both, so no other tensor gets these addresses.
        if key not in self._solvers:
            self._solvers[key] = LaplacianSolver(self.topology, weight.detach(), shift.detach(), self.tol, self.exact)
        return self._solvers[key].solve(right)


def resistance_table(
    topology: Topology, groups: Members, row_starts: Tensor, size: int, dtype: torch.dtype, weight: Tensor
) -> Tensor:
    """`size` numbers: the resistance of i and j in one group at `row_starts[i] + rank[j]`, and 0 elsewhere."""
    bounds = np.append(groups.starts.numpy(force=True), topology.num_nodes)
    excess = torch.zeros(topology.num_nodes, dtype=torch.float64, device="cpu")
    factor = cpu.factorize_exactly(topology.stencil, weight.cpu(), excess, groups.order.numpy(force=True), bounds)
    table = torch.from_numpy(np.zeros(size, np.float64 if dtype == torch.float64 else np.float32))
    cpu.write_resistances(factor, bounds, table, row_starts.cpu(), groups.rank.cpu())
    return table.to(weight.device, dtype)
