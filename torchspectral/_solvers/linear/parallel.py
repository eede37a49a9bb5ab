"""`(L + diag(shift))⁺ b` on a device: conjugate gradients in float64, on the diagonal and then on multigrid.

The steps between two looks at the error run without the host.
"""

import math

import numpy as np
import torch
from torch import Tensor

from ..._graph import Segments, Topology
from ..._kernels import PRODUCT
from ..._kernels.table import Row
from ..errors import ConvergenceError
from ..escalation import Attempt, escalate
from ..multigrid import Multigrid
from ..null_space import NullSpace
from .iterated import TINY
from .iteration import BOUND_SLACK, VERIFIED
from .network import WEAK

_GAIN_BETWEEN_LOOKS = 1e-20
"""A column rests once its energy has fallen by this much, lest it go on into its rounding; and once it is done."""
_SUBTRACT = np.array([[-1.0, 0.0, 1.0]])


class ParallelSolver:
    """Offers what `LaplacianSolver` does. Each component is divided by its `units`, so that one iteration suits all.

    Attributes:
        is_stiff: whether a component is held together by weak edges, or by much less than its largest shift.
        multigrid: None while the diagonal serves.
    """

    is_exact = False

    def __init__(self, topology: Topology, weight: Tensor, shift: Tensor, by_degree: bool) -> None:
        self.topology, self.kernels, self.thresholds = topology, topology.kernels, topology.thresholds
        self.components, degree = topology.pieces, topology.degrees(weight)
        lightest, heaviest, least, most = self._scale(weight, shift, degree)
        if lightest == 0:
            self.components = Segments(*topology.components(weight))
            heaviest, least, most = self._scale(weight, shift, degree)[1:]
        components, self.bottleneck = self.components, max(lightest, WEAK * heaviest, TINY)
        self.is_stiff = most > 1000 * (heaviest + least) or (
            lightest < self.bottleneck
            and topology.components((self.weight >= self.bottleneck).double())[1] > components.count
        )
        self.least_shift, self.is_grounded = least, most > 0
        mass = degree.clamp_min(TINY) if by_degree else torch.ones_like(shift)
        if self.is_grounded:
            self.ground = components.sum(self.shift)
            mass = self.shift.where(components.spread(self.ground) > 0, mass)
        self.null = NullSpace(components, mass)
        self.values = self.kernels.fill_slots(topology.csr, self.weight, torch.ones_like(shift), shift.dtype)
        self.scaling = (self.units / (degree + shift)).where(degree > 0, 0)
        self.multigrid: Multigrid | None = None
        if self.is_stiff or self.thresholds.preconditioner in ("coarse", "factor"):
            self.try_harder()

    def _scale(self, weight: Tensor, shift: Tensor, degree: Tensor) -> list[float]:
        """Returns the least and the greatest weight and shift."""
        components = self.components
        if components.count == 1:
            self.units = units = (degree.mean() + shift.min()).clamp_min_(TINY)
        else:
            units = components.sum(degree) / components.sizes + components.min(shift)
            self.units = components.spread(units.where(units > 0, 1))
            units = self.units.index_select(0, self.topology.ends[0])
        self.weight, self.shift = weight / units, shift / self.units
        return torch.stack([*self.weight.aminmax(), *self.shift.aminmax()]).tolist()

    def try_harder(self) -> bool:
        if self.multigrid is not None:
            return False
        # A dense inverse would lose the digits by which weak edges are weak.
        coarsest, matrix = 1 if self.is_stiff else self.thresholds.coarsest_nodes, (self.weight, self.shift)
        self.multigrid = Multigrid(self.kernels, self.topology.csr, *matrix, torch.float64, coarsest, self.components)
        return True

    def product(self, x: Tensor, out: Tensor, scalars: np.ndarray = PRODUCT) -> Tensor:
        return self.kernels.recur(self.topology.csr, self.values, self.shift, out, x, scalars)[1]

    def solve(self, right: Tensor, tol: float, by_entry: bool) -> Tensor:
        components, right = self.components, right / self.units.reshape(-1, 1)
        solutions, tol = [], max(tol / components.count**0.5, 1e-15)
        for rhs in right.split(self.thresholds.cg_columns, 1):
            run = _Run(self, rhs, tol)
            escalate("solve", run.attempt, self.try_harder, "raise tol, or narrow the range of the weights")
            run.verify()
            solutions.append(self.null.remove(run.x).mul_(run.sizes))
        solution = solutions[0] if len(solutions) == 1 else torch.cat(solutions, 1)
        if self.is_grounded:
            ground = self.ground[:, None]
            solution += components.spread(torch.where(ground > 0, components.sum(right) / ground, 0))
        return solution


class _Run:
    """One block on its way. A column is done when its residual and its estimated energy-norm error are within `tol`."""

    def __init__(self, solver: ParallelSolver, given: Tensor, tol: float) -> None:
        self.solver, self.tol, null, components = solver, tol, solver.null, solver.components
        rhs = null.balance(given.clone(memory_format=torch.contiguous_format))
        # Each component gets the same say in the norms.
        self.sizes = components.spread(components.max(rhs.abs()).clamp_min_(TINY))
        # A right-hand side that was all constant mode is now all rounding, which need not sum to 0.
        self.r = null.balance(null.balance(rhs.div_(self.sizes)))
        self.rhs = self.r.clone()
        self.x, self.p, self.q = (torch.zeros_like(rhs) for _ in range(3))
        self.table = rhs.new_zeros(len(Row), rhs.shape[1])
        self.squared_rhs: Tensor | None = None

    def _precondition(self) -> None:
        """Take `alpha q` off r, and renew z and the table."""
        solver, kernels = self.solver, self.solver.kernels
        kernels.cg_descend(self.table, self.r, self.q, solver.scaling)
        if solver.multigrid is not None:
            solver.multigrid.cycle(self.q, self.z, self.spare)
        if solver.is_grounded or solver.is_stiff:
            solver.null.remove(self.z)
        kernels.cg_turn(self.table, self.r, self.z)

    def _step(self) -> None:
        kernels = self.solver.kernels
        kernels.cg_redirect(self.table, self.x, self.p, self.z)
        kernels.cg_length(self.table, self.p, self.solver.product(self.p, self.q))
        self._precondition()

    def _entry_error(self) -> Tensor:
        wrong, sizes = (self.solver.components.max(block.abs()) for block in (self.z, self.x))
        return (wrong / sizes.clamp_min_(TINY)).amax(0)

    @np.errstate(all="ignore")
    def _errors(self, first: Tensor) -> np.ndarray:
        """The relative error of each column. `first` is `rᵀ r` at the start."""
        solver = self.solver
        extra = [first] + ([self._entry_error()] if solver.is_stiff else [])
        table = torch.cat([self.table, torch.stack(extra)]).numpy(force=True)
        squared, energy = table[Row.SQUARED], table[Row.ENERGY] + TINY
        error = abs(table[Row.RHO]) / energy
        # Across widely spread weights the residual stops at its rounding, long after the error is negligible.
        error = np.maximum(np.minimum(squared / (table[len(Row)] + TINY), 1e8 * error), error)
        if solver.is_stiff:  # What hangs on weak edges has next to no energy.
            error = np.maximum(error, (10 * table[-1]) ** 2)
        elif solver.multigrid is None:
            # The diagonal cannot see a bottleneck, through which at most half of `‖r‖₁` has yet to flow.
            resistance = min(solver.components.largest / (4 * solver.bottleneck), 1 / (solver.least_shift + TINY))
            error = np.maximum(error, squared * resistance / (BOUND_SLACK * energy))
        return np.sqrt(np.minimum(error, 1 / TINY))

    def verify(self) -> None:
        """The updated residual can fall while x drifts along the null space and loses its digits."""
        if not self.solver.is_stiff:
            residual = self.solver.product(self.x, self.rhs, _SUBTRACT).square_().sum(0)
            if not (residual <= max(1e4 * self.tol, VERIFIED) ** 2 * self.squared_rhs).all():  # type: ignore[operator]
                raise ConvergenceError("the solve has drifted")

    def attempt(self) -> Attempt:
        solver, table, thresholds = self.solver, self.table, self.solver.thresholds
        is_plain = solver.multigrid is None
        self.z, self.spare = (self.q, self.q) if is_plain else (torch.empty_like(self.q), torch.empty_like(self.q))
        self._precondition()
        if self.squared_rhs is None:
            self.squared_rhs = table[Row.SQUARED].clone()
        step, steps, stride, previous = solver.kernels.repeated(self._step, table), 0, 16, 1.0
        table[Row.FLOOR] = table[Row.RHO].abs() * _GAIN_BETWEEN_LOOKS
        while True:
            for _ in range(stride):
                step()
            steps, error = steps + stride, float((errors := self._errors(self.squared_rhs)).max())
            allowed: float = thresholds.factored_steps
            if is_plain:
                allowed = thresholds.diagonal_steps_per_digit * (0.5 - math.log10(min(error, 1) + TINY))
            if not error > 0.9 * self.tol or steps >= allowed:
                break
            gains = torch.from_numpy(np.where(errors > 0.9 * self.tol, _GAIN_BETWEEN_LOOKS, 2.0))
            floors = table[Row.RHO].abs() * gains.to(table.device, non_blocking=True)
            solver.null.balance(solver.null.balance(self.r))
            step()  # A resting column may have held nothing but rounding, and this renews its z before it goes on.
            steps, table[Row.FLOOR] = steps + 1, floors
            # Go as far as the last rate says is needed.
            ahead = stride * math.log(error / (0.7 * self.tol)) / max(math.log(previous / error), 1e-9)
            stride, previous = min(max(math.ceil(ahead) - 1, 2), 2 * steps), error
        self.x.addcmul_(self.p, table[Row.ALPHA])
        table[Row.ALPHA] = 0
        if solver.is_stiff and error <= self.tol:
            # Weak edges amplify the rounding that the residual has gathered, so it is formed anew and judged.
            solver.product(self.x, self.r.copy_(self.rhs), _SUBTRACT)
            self._precondition()
            found = float(self._entry_error().max())
            error = error if found <= max(30 * self.tol, VERIFIED) else found
        method = f"CG with {solver.multigrid or 'the diagonal preconditioner'} in torch.float64"
        return Attempt(method, steps, error, error <= self.tol)
