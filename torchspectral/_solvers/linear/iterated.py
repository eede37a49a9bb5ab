"""The large components of a network, as the matrix and preconditioner that conjugate gradients work with."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._kernels import PRODUCT, cpu
from ..._kernels.thresholds import Preconditioner
from ..cg import Scalars
from ..cholesky import Cholesky
from .coarse import CoarseLevel
from .network import Network

TINY = 1e-300
_MAX_COPIES, _FLOAT32_DEPTH = 8, 3000


def choose_method(network: Network, digits: float, effort: float) -> tuple[Preconditioner, float]:
    """The quickest preconditioner, and the steps it should take. `effort` is a step's cost over that of one column."""
    topology, depth = network.topology, network.strong_forest.depth
    pull = float(network.shift.sum() / network.weight.sum()) if network.is_grounded else 0.0
    plain = digits * min(0.6 * depth + 1, 2 * math.sqrt(1 + 1 / (pull + TINY)))
    if topology.num_pairs < 300 * plain < 50_000:  # Each step has a fixed cost too.
        return "factor", 3 * digits
    if plain < 11 * digits + 30 / effort:
        return "diagonal", plain
    # Small graphs and those close to a tree factor in no time. On the rest a factor pays only over many columns.
    if topology.num_pairs < 1.3 * topology.num_nodes or topology.num_nodes * 6 < 50_000 * effort**0.5:
        return "factor", 3 * digits
    return "coarse", 8 * digits


class Plan(NamedTuple):
    method: Preconditioner
    steps: float
    digits: float
    effort: float
    is_stiff: bool


def plan(network: Network, tol: float, columns: int) -> Plan:
    least, most = map(float, network.shift.aminmax())
    is_stiff = bool(network.is_stiff) or most > 1000 * (network.heaviest + least)
    digits, effort = max(-math.log10(tol), 2), max(1, columns / 5)
    method, steps = choose_method(network, digits, effort)
    return Plan(
        "factor" if is_stiff else network.topology.thresholds.preconditioner or method, steps, digits, effort, is_stiff
    )


class _Arrays(NamedTuple):
    values: Tensor
    shift: Tensor
    inverse_diagonal: Tensor
    ones: Tensor


class Descent(NamedTuple):
    """For a residual r and the preconditioned z: `rᵀr`, `rᵀz`, and the part of z that is constant on aggregates."""

    squared: Scalars
    energy: Scalars
    coarse: Tensor


class IteratedMatrix:
    """`(L + diag(shift)) / unit`, with rows renumbered where that pays: `permute` and `unpermute` translate.

    Attributes:
        method: the preconditioner: the diagonal, that plus a coarse level, or an approximate Cholesky factor.
        dtype: the precision of the iteration.
        steps: after how many steps to `try_harder`.
    """

    def __init__(self, network: Network, plan: Plan) -> None:
        self.network, topology = network, network.topology
        method, expected, self._digits, self._effort, self.is_stiff = plan
        self.least_shift = float(network.shift.min())
        self.unit = network.heaviest + self.least_shift
        self.dtype = torch.float64 if self.is_stiff or network.strong_forest.depth > _FLOAT32_DEPTH else torch.float32
        self._csr, self._ordering, self._forest_rows = topology.csr, None, network.strong_forest.order
        if method == "factor" or expected * self._effort > 55:
            self._ordering, self._csr = topology.ordering, topology.ordering.csr
            self._forest_rows = self._ordering.position.numpy()[self._forest_rows]
        self.null = network.null.permuted(self.permute)
        self.groups, self.thresholds = self.null.components, topology.thresholds
        self.is_large = torch.from_numpy(~network.is_small)
        shift = self.permute(network.shift) / self.unit
        values = cpu.fill_slots(self._csr, network.weight, torch.full_like(shift, 1 / self.unit), shift.dtype)
        diagonal = torch.segment_reduce(values, "sum", offsets=self._csr.starts, unsafe=True) + shift
        inverse = diagonal.reciprocal_().where(self.groups.spread(self.is_large), 0)
        self._arrays = {torch.float64: _Arrays(values, shift, inverse, torch.ones_like(shift))}
        self._arrays[self.dtype] = _Arrays(*(part.to(self.dtype) for part in self._arrays[torch.float64]))
        self._copies = 0
        self._use(method)

    def _use(self, method: Preconditioner) -> None:
        network, self.method, self.labels, self._count = self.network, method, self._csr.starts[:0], 0
        self.steps = math.ceil(self.thresholds.diagonal_steps_per_digit * self._digits)
        if method == "factor":
            self._copies, self.steps = (
                2 * self._copies or 1 + (self._effort * self._digits > 10),
                self.thresholds.factored_steps,
            )
            excess = self._arrays[torch.float64].shift
            self._factor = Cholesky(self._csr, network.weight / self.unit, excess, self.dtype, copies=self._copies)
            self._factor.without_constants(self.groups.of_node, excess)
        elif method == "coarse":
            mean_degree = 2 * network.topology.num_pairs / network.topology.num_nodes
            self._coarse = CoarseLevel(
                network, math.ceil(0.5 * mean_degree**2 / self._effort**0.4) + 1, self.unit, self.dtype
            )
            self.labels, self._count = self.permute(self._coarse.labels), self._coarse.count

    def try_harder(self) -> bool:
        """Move on to a factor, and then to closer ones in float64. False once nothing is left."""
        if self._copies >= _MAX_COPIES:
            return False
        self.dtype = torch.float64 if self._copies else self.dtype
        self._use("factor")
        return True

    def permute(self, x: Tensor) -> Tensor:
        """As a new tensor."""
        out = cpu.empty(x, *x.shape)
        return out.copy_(x) if self._ordering is None else self._ordering.permute(x, out)

    def unpermute(self, x: Tensor, out: Tensor) -> Tensor:
        return out.copy_(x) if self._ordering is None else out.index_copy_(0, self._ordering.order, x)

    def empty(self, width: int, dtype: torch.dtype) -> Tensor:
        ones = self._arrays[dtype].ones
        return cpu.empty(ones, len(ones), width)

    def product(self, x: Tensor, out: Tensor, scalars: np.ndarray = PRODUCT) -> Tensor:
        return cpu.recur(self._csr, *self._arrays[x.dtype][:2], out, x, scalars)[1]

    def dots(self, y: Tensor, x: Tensor) -> Scalars:
        return cpu.column_dots(self._arrays[x.dtype].ones, y, x).numpy()

    def descend(self, residual: Tensor, image: Tensor, step: Scalars) -> Descent:
        """Take `step image` off the residual, and leave the preconditioned one, but for its coarse part, in `image`."""
        arrays = self._arrays[residual.dtype]
        squared, energy, coarse = cpu.descend(residual, image, step, arrays.inverse_diagonal, self.labels, self._count)
        if self.method == "factor":
            energy = self.dots(residual, self._factor.solve(residual, image))
        elif self.method == "coarse":
            rhs, coarse = coarse, self._coarse.solve(coarse)
            energy = energy + (rhs * coarse).sum(0).numpy()
        if self.network.is_grounded:
            self.null.remove(image)
        return Descent(squared, energy, coarse)

    def energy_bound(self, residual: Tensor, squared: np.ndarray) -> np.ndarray:
        """At least the squared energy norm of the error."""
        forest = self.network.strong_forest
        forest = forest._replace(order=self._forest_rows, resistance=forest.resistance * self.unit)
        bound = cpu.routing_energy(forest, self.null.balance(residual.clone()))
        return np.minimum(bound, squared * self.unit / self.least_shift) if self.least_shift else bound
