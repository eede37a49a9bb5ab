"""`(L + diag(shift))⁺ b`: small components by exact elimination, large ones by conjugate gradients."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from ..._graph import DenseTopology, Segments, Structure, Topology
from ..._kernels import cpu
from ..cholesky import Cholesky
from ..errors import ConvergenceError
from ..escalation import log
from . import iterated
from .dense import DenseSolver
from .iterated import IteratedMatrix
from .iteration import iterated_solve
from .network import Network
from .parallel import ParallelSolver

_MAX_CANCELLATION = 1e24
FAINTEST, _MAX_ROUNDS = 1e-250, 200


class LaplacianSolver:
    """Holds the factors of one matrix for any number of right-hand sides.

    On each component the solution is a constant plus a part whose mean, weighted by the shift, is 0. The constant
    has a closed form, and without a shift it is 0, so the solvers never meet the null space or a tiny shift.
    """

    def __init__(self, network: Network, tol: float, columns: int, work: float | None) -> None:
        """With `work`, an exact factor is made if it takes at most that many multiply-adds for each node."""
        self.network = network
        self.matrix: IteratedMatrix | None = None
        self.factor: Cholesky | None = None
        if network.large_count:
            plan = iterated.plan(network, self._share_of(tol), columns)
            if work is None and plan.method == "factor":
                work = network.topology.thresholds.solve_factor_work[plan.is_stiff]
            if work is not None and self._eliminate_all(work):
                return
            self.matrix = IteratedMatrix(network, plan)
        if network.large_count < network.components.count:
            sizes = np.diff(network.forest.bounds)
            nodes, bounds = network.forest.order[network.is_small.repeat(sizes)], sizes[network.is_small].cumsum()
            self._eliminate(cpu.minimum_degree(network.topology.csr, network.weight, nodes, np.append(0, bounds)))

    @property
    def is_exact(self) -> bool:
        return self.matrix is None

    def _share_of(self, tol: float) -> float:
        """For each large component."""
        return max(tol / max(self.network.large_count, 1) ** 0.5, 1e-15)

    def _eliminate(self, order: np.ndarray) -> None:
        network = self.network
        self.factor = Cholesky(network.topology.csr, network.weight, network.shift, torch.float64, order=order)
        log.debug("solve: exact elimination of %d nodes", len(order))

    def _eliminate_all(self, work: float) -> bool:
        network = self.network
        shape = network.components.count, network.forest.depth
        if (order := cpu.affordable_order(network.topology.csr, network.weight, *shape, work)) is not None:
            self._eliminate(order)
            self.matrix = None
        return order is not None

    def _iterated(self, rhs: Tensor, tol: float) -> Tensor:
        try:
            return rhs if self.matrix is None else iterated_solve(self.matrix, rhs, self._share_of(tol))
        except ConvergenceError:
            if not self._eliminate_all((self.network.topology.thresholds.factor_entries / len(rhs)) ** 2 / 2):
                raise
        return rhs

    def solve(self, right: Tensor, tol: float, by_entry: bool) -> Tensor:
        """For `(n, columns)` in float64. `by_entry` leaves a shifted component's constant to the exact factor."""
        network, components, (n, columns) = self.network, self.network.components, right.shape
        kernels = network.topology.kernels
        right = right if network.units is None else right / network.units[:, None]
        by_entry = by_entry and self.is_exact and network.is_grounded
        if by_entry and self.factor is not None and network.ground.all():
            return self.factor.solve(right).contiguous()
        totals = components.sum(right)
        if by_entry:
            totals *= network.ground[:, None] == 0
        rhs = kernels.empty(right, n, kernels.padded_width(columns))
        rhs[:, columns:] = 0
        torch.addcmul(right, network.null.share[:, None], components.spread(totals), value=-1, out=rhs[:, :columns])
        solution = self._iterated(rhs, tol)
        if self.factor is not None:
            self.factor.solve(rhs, solution)
        if by_entry:
            is_shifted = components.spread(network.ground[:, None] > 0)
            solution = solution.where(is_shifted, network.null.remove(solution.clone()))
        else:
            network.null.remove(solution)
        solution = solution if solution.shape[1] == columns else solution[:, :columns].clone()
        if network.is_grounded:
            solution += components.spread(torch.where(network.ground[:, None] > 0, totals / network.ground[:, None], 0))
        return solution


class _DeviceSolver:
    """Iterates on the device. What is exact, or stalls there, makes one trip to the host and back."""

    def __init__(
        self, on_device: Callable[[], ParallelSolver], on_host: Callable[[], LaplacianSolver], exact: bool
    ) -> None:
        self._on_host = cache(on_host)
        self.is_exact = exact and self._on_host().is_exact
        self._on_device = None if self.is_exact else on_device()

    def solve(self, right: Tensor, tol: float, by_entry: bool) -> Tensor:
        if self._on_device is not None:
            try:
                return self._on_device.solve(right, tol, by_entry)
            except ConvergenceError:
                self._on_device = None
        return self._on_host().solve(right.cpu(), tol, by_entry).to(right.device, non_blocking=True)


Solver = LaplacianSolver | DenseSolver | _DeviceSolver


class SymmetricSystem:
    """Keeps a solver for each set of weights that it meets: one, or under `vmap` one for each sample.

    Attributes:
        exact: eliminate components of every size.
        is_kept: spend more on an exact factor, and keep its accuracy in each entry.
        by_degree: centre right-hand sides and solutions by degree, where only differences of potential matter. A
            plain mean would drown them in the huge potential of a node that is barely attached.
    """

    def __init__(self, topology: Structure, tol: float, by_degree: bool) -> None:
        self.topology, self.tol, self.by_degree, self.exact = topology, tol, by_degree, False
        self.is_kept = False
        self._solvers: dict[tuple[int, int], tuple[Solver, Tensor, Tensor]] = {}

    def solver(self, weight: Tensor, shift: Tensor, columns: int) -> Solver:
        key = weight.data_ptr(), shift.data_ptr()  # Both are held, so no other tensor gets these addresses.
        if key not in self._solvers:
            weight, shift = weight.detach(), shift.detach()
            self._solvers[key] = self._prepared(weight, shift, columns), weight, shift
        return self._solvers[key][0]

    def _prepared(self, weight: Tensor, shift: Tensor, columns: int) -> Solver:
        if isinstance(topology := self.topology, DenseTopology):
            if (dense := DenseSolver(topology, weight, shift, self.tol, self.by_degree)).is_accurate:
                return dense
            topology, weight = topology.sparse(weight)
        each, total = topology.thresholds.kept_factor_work
        work = math.inf if self.exact else max(each, total / topology.num_nodes) if self.is_kept else None
        tol, by_degree = self.tol, self.by_degree
        if not topology.is_parallel:
            return LaplacianSolver(Network(topology, weight, shift, by_degree), tol, columns, work)

        def on_host() -> LaplacianSolver:
            return LaplacianSolver(Network(topology.on_host, weight.cpu(), shift.cpu(), by_degree), tol, columns, work)

        on_device = partial(ParallelSolver, topology, weight, shift, by_degree)
        return _DeviceSolver(on_device, on_host, work is not None or not topology.num_pairs)

    def solve(self, weight: Tensor, shift: Tensor, right: Tensor, transposed: bool) -> Tensor:
        if not right.numel():
            return torch.zeros_like(right)
        return self.solver(weight, shift, right.shape[1]).solve(right, self.tol, self.is_kept)


class RowwiseSystem(SymmetricSystem):
    """For a positive shift, under which a solution fades with the distance from its sources. Every row is accurate.

    By iterative refinement on the residuals that are large for their own row. Each round reaches rows some ten decades
    smaller, down to `FAINTEST` of the largest.
    """

    def __init__(self, topology: Structure, accuracy: float) -> None:
        super().__init__(topology, 1e-11, False)
        self.accuracy = accuracy

    def solve(self, weight: Tensor, shift: Tensor, right: Tensor, transposed: bool) -> Tensor:
        solution = torch.zeros_like(right)
        if not right.any():
            return solution
        product, diagonal = (
            self.topology.product(weight, False, right.dtype),
            self.topology.degrees(weight) + shift,
        )
        residual, members = right, self.topology.members
        for _ in range(_MAX_ROUNDS):
            unit = members.spread(members.max(residual.abs()).amax(1, keepdim=True).clamp_min(1e-300))
            solution.addcmul_(super().solve(weight, shift, residual / unit, False), unit)
            residual, sizes = (
                (right - product(solution)).addcmul_(shift[:, None], solution, value=-1),
                solution.abs().amax(1),
            )
            floor = 1e-10 * FAINTEST * members.spread(members.max(sizes[:, None])[:, 0])
            is_wrong = residual.abs().amax(1) > (self.accuracy * shift + 1e-14 * diagonal) * sizes + diagonal * floor
            if not is_wrong.any():
                return solution
            residual *= is_wrong[:, None]
        raise ConvergenceError("the scores far from the labels did not settle; narrow the range of the weights")


def refuse_loose_clusters(topology: Topology, weight: Tensor) -> Tensor:
    """Currents inside a cluster cancel only up to rounding, and what is left leaks through the edges that attach it."""
    if len(weight) and weight.where(weight > 0, torch.inf).min() * _MAX_CANCELLATION < weight.max():
        excess = torch.zeros(topology.num_nodes, device="cpu")
        factor = cpu.sample_elimination(topology.csr, weight.cpu(), excess, 1, torch.float64)
        ratios = topology.degrees(weight).numpy(force=True)[factor.order] / np.where(
            factor.pivots, factor.pivots, np.inf
        )
        if ratios.max() > _MAX_CANCELLATION:
            raise ValueError(
                f"the nodes around node {factor.order[ratios.argmax()]} hang on edges {ratios.max():.0e} times "
                f"lighter than their own, and the limit is {_MAX_CANCELLATION:.0e}; set such weights to 0, or widen "
                "the bandwidth"
            )
    return weight.new_empty(0)


def resistance_table(
    topology: Topology, groups: Segments, row_starts: Tensor, size: int, dtype: torch.dtype, weight: Tensor
) -> Tensor:
    """`size` numbers: the resistance of i and j in one group at `row_starts[i] + rank[j]`, and 0 elsewhere."""
    bounds = np.append(groups.starts.numpy(force=True), topology.num_nodes)
    excess = torch.zeros(topology.num_nodes, dtype=torch.float64, device="cpu")
    order = cpu.minimum_degree(topology.csr, weight.cpu(), groups.order.numpy(force=True), bounds)
    factor = cpu.eliminate(topology.csr, weight.cpu(), excess, order)
    table = torch.from_numpy(np.zeros(size, np.float64 if dtype == torch.float64 else np.float32))
    cpu.write_resistances(factor, bounds, table, row_starts.cpu(), groups.rank.cpu())
    return table.to(weight.device, dtype)
