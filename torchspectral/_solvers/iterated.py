"""The large components of a network, as the matrix and preconditioner that conjugate gradients work with."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._graph import Members
from .._kernels import cpu
from .network import Network
from .operator import PRODUCT

TINY = 1e-300
# In Jacobi steps on one column: making a factor, and gaining a digit with it. Off the CPU both mean trips to the host.
_FACTOR_COST, _DIGIT_COST, _HOST_PENALTY = 300, 14, 50
_FACTORED_STEPS, _MAX_COPIES = 300, 8
_FLOAT32_DEPTH = 3000


class _Arrays(NamedTuple):
    values: Tensor
    shift: Tensor
    inverse_diagonal: Tensor
    share: Tensor
    ones: Tensor


class IteratedMatrix:
    """`(L + diag(shift)) / unit`, with rows renumbered where that pays: `enter` and `leave` translate.

    It is preconditioned by its diagonal while that promises to be cheaper than an approximate Cholesky factor.

    Attributes:
        copies: how close the factor is; 0 means the diagonal.
        dtype: the precision of the iteration.
        steps: after how many steps to `try_harder`.
    """

    def __init__(self, network: Network, tol: float, columns: int) -> None:
        self.network, self.kernels, topology = network, network.topology.kernels, network.topology
        self.least_shift, most_shift = map(float, network.shift.aminmax())
        self.unit = network.heaviest + self.least_shift
        self.is_stiff = network.is_stiff or most_shift > 1000 * self.unit
        depth, digits, on_cpu = network.strong_forest.depth, max(-math.log10(tol), 1), network.weight.is_cpu
        pull = float(network.shift.sum() / network.weight.sum()) if network.is_grounded else 0.0
        expected, effort = digits * min(0.4 * depth + 1, 2 * math.sqrt(1 + 1 / (pull + TINY))), max(1, columns / 6)
        self.steps = math.ceil((_FACTOR_COST / effort + _DIGIT_COST * digits) * (1 if on_cpu else _HOST_PENALTY))
        self.dtype = torch.float64 if self.is_stiff or depth > _FLOAT32_DEPTH else torch.float32
        self.copies, self._first_copies = 0, 2 if effort * digits > 10 else 1
        self._factor: cpu.Factor | None = None
        if self.is_stiff or expected > self.steps:
            self.try_harder()
        self._stencil, self._order, self._forest_rows = topology.stencil, None, network.strong_forest.order
        if on_cpu and (self.copies or expected * effort > 40):
            self._order, _, self._stencil = topology.ordering
            self._forest_rows = self.leave(torch.arange(len(self._order))).numpy()[self._forest_rows]
        self.groups = Members(self.enter(network.components.of_node), network.components.count)
        self.is_large = torch.from_numpy(~network.is_small).to(network.weight.device)
        shift, share = self.enter(network.shift) / self.unit, self.enter(network.share)
        values = self.kernels.fill_slots(
            self._stencil, network.weight, torch.full_like(shift, 1 / self.unit), shift.dtype
        )
        diagonal = torch.segment_reduce(values, "sum", offsets=self._stencil.starts, unsafe=True) + shift
        inverse = diagonal.reciprocal_().where(self.groups.spread(self.is_large), 0)
        self._arrays = {torch.float64: _Arrays(values, shift, inverse, share, torch.ones_like(shift))}
        self._arrays[self.dtype] = _Arrays(*(part.to(self.dtype) for part in self._arrays[torch.float64]))

    def try_harder(self) -> bool:
        """Move on to a factor, and then to closer ones in float64. False once nothing is left."""
        if self.copies:
            self.dtype = torch.float64
        self.copies, self._factor, self.steps = 2 * self.copies or self._first_copies, None, _FACTORED_STEPS
        return self.copies <= _MAX_COPIES

    def enter(self, x: Tensor) -> Tensor:
        return x if self._order is None else x.index_select(0, self._order)

    def leave(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        out = torch.empty_like(x) if out is None else out
        return out.copy_(x) if self._order is None else out.index_copy_(0, self._order, x)

    def empty(self, width: int, dtype: torch.dtype) -> Tensor:
        ones = self._arrays[dtype].ones
        return self.kernels.empty(ones, len(ones), width)

    def product(self, x: Tensor, out: Tensor, scalars: np.ndarray = PRODUCT) -> Tensor:
        return self.kernels.recur(self._stencil, *self._arrays[x.dtype][:2], out, x, scalars)[1]

    def dots(self, y: Tensor, x: Tensor) -> np.ndarray:
        if x.shape[1] == 1:
            return np.array([float(y.view(-1) @ x.view(-1))])
        return self.kernels.column_dots(self._arrays[x.dtype].ones, y, x).numpy(force=True)

    def balance(self, currents: Tensor) -> Tensor:
        """Remove, in place, the net current that rounding has left in each component."""
        totals = self.groups.spread(self.groups.sum(currents))
        return currents.addcmul_(self._arrays[currents.dtype].share[:, None], totals, value=-1)

    def descend(self, residual: Tensor, image: Tensor, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take `step image` off the residual r, and leave the preconditioned z in `image`. Returns `rᵀr` and `rᵀz`."""
        arrays = self._arrays[residual.dtype]
        squared, energy = self.kernels.descend(residual, image, step, arrays.inverse_diagonal)
        if self.copies:
            solve_on_host(self._factored(), arrays.ones, residual, image)
            energy = self.dots(residual, image)
        if self.network.is_grounded:
            self.kernels.center(self.groups.of_node, self.groups.count, arrays.share, image)
        return squared, energy

    def _factored(self) -> cpu.Factor:
        if self._factor is None:
            weight, excess = self.network.weight.cpu() / self.unit, self._arrays[torch.float64].shift.cpu()
            self._factor = cpu.factorize(self._stencil, weight, excess, self.copies, self.dtype)
            # A component's last pivot only sets its constant, and under a tiny shift would amplify rounding.
            self._factor.inverse_pivots[np.diff(self._factor.upper[0]) == 0] = 0
        return self._factor

    def energy_bound(self, residual: Tensor, squared: np.ndarray) -> np.ndarray:
        """At least the squared energy norm of the error."""
        forest = self.network.strong_forest
        forest = forest._replace(order=self._forest_rows, resistance=forest.resistance * self.unit)
        bound = cpu.routing_energy(forest, self.balance(residual.clone()).cpu())
        return np.minimum(bound, squared * self.unit / self.least_shift) if self.least_shift else bound


def solve_on_host(factor: cpu.Factor, ones: Tensor, source: Tensor, out: Tensor) -> None:
    """Write the factor's rows of the solution into `out`, on whatever device that is."""
    width, scale = source.shape[1], ones.numpy(force=True)
    if source.is_cpu and cpu.padded_width(width) == width:
        cpu.solve_factored(factor, scale, source, out)
    else:
        rows = torch.from_numpy(factor.order.astype(np.int64))
        out[rows] = cpu.solve_factored(factor, scale, source.cpu())[rows].to(out.device)
