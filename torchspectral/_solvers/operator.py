"""The matrix that the iterative solvers work on."""

import copy

import numpy as np
import torch
from torch import Tensor

from .._graph import Topology
from .._kernels import PRODUCT
from .null_space import NullSpace


def whole_vectors(columns: int) -> int:
    """Rounded up to the 8 lanes of a SIMD vector."""
    return -(-columns // 8) * 8


def row_bounds[T: (Tensor, np.ndarray)](degree: T, shift: T, mass: T) -> T:
    """Per node; the largest in a graph bounds the eigenvalues of `M⁻¹ (L + diag(shift))`."""
    return (2 * degree + shift) / mass


class Operator:
    """`A = M⁻¹ (L + diag(shift)) / unit`, with its spectrum in `[0, 1]`, on blocks of columns.

    A is self-adjoint in the inner product of `mass`, which is M scaled to mean 1. Rows are renumbered for
    locality: `permute` and `unpermute` translate. Solvers stay orthogonal to `null`, if
    there is a null space. Blocks are contiguous, of a width that `kernels` accepts.
    """

    def __init__(self, topology: Topology, weight: Tensor, shift: Tensor, mass: Tensor, null: NullSpace | None) -> None:
        self.topology, self.kernels, self.size = topology, topology.kernels, topology.num_nodes
        self.ordering, self.csr = topology.ordering, topology.ordering.csr
        self.permute, self.unpermute = self.ordering.permute, self.ordering.unpermute
        self.mass_unit, degree = float(mass.mean()), topology.degrees(weight)
        self.unit = float(row_bounds(degree, shift, mass).max()) or 1.0
        self.weight = weight / (self.unit * self.mass_unit)
        self.exact_mass = self.permute(mass) / self.mass_unit
        self.exact_diagonal = self.permute(shift / (mass * self.unit))
        self.stiffness = self.permute(degree / (mass * self.unit)) + self.exact_diagonal
        self.null, self.nullity = (
            None if null is None else null.permuted(self.permute),
            0 if null is None else null.count,
        )
        self.prominence = self.exact_mass  # Each node's mass over the mean of its component.
        if self.null is not None and self.nullity > 1:
            self.prominence = self.null.share * self.null.components.spread(self.null.components.sizes)

    def in_precision(self, dtype: torch.dtype) -> "Operator":
        """A copy that can compute, in `dtype`."""
        other = copy.copy(self)
        other.dtype, other.eps = dtype, torch.finfo(dtype).eps
        other.values = self.kernels.fill_slots(self.csr, self.weight, 1 / self.exact_mass, dtype)
        other.mass, other.diagonal = self.exact_mass.to(dtype), self.exact_diagonal.to(dtype)
        return other

    dtype: torch.dtype
    eps: float
    values: Tensor
    mass: Tensor
    diagonal: Tensor

    def empty(self, width: int) -> Tensor:
        return self.kernels.empty(self.mass, self.size, width)

    def noise(self, width: int) -> Tensor:
        """The same on every device. Raw bytes come ten times quicker than uniform floats."""
        words = np.random.SFC64(width).random_raw(self.size * width // 8)
        noise = torch.from_numpy(words.view(np.int8)).view(-1, width).to(self.mass.device)
        return self.remove_null(self.empty(width).copy_(noise).mul_(self.mass.rsqrt()[:, None]))

    def columns(self, x: Tensor, chosen: slice) -> Tensor:
        part = x[:, chosen]
        return part if part.is_contiguous() else self.empty(part.shape[1]).copy_(part)

    def recur(
        self,
        previous: Tensor,
        current: Tensor,
        scalars: np.ndarray,
        source: Tensor | None = None,
        factors: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        factors = None if factors is None else factors.to(current.dtype).to(current.device, non_blocking=True)
        return self.kernels.recur(self.csr, self.values, self.diagonal, previous, current, scalars, source, factors)

    def apply(self, x: Tensor, shifts: Tensor | None = None, out: Tensor | None = None) -> Tensor:
        """`A x − x diag(shifts)`."""
        out = self.empty(x.shape[1]) if out is None else out
        return self.recur(out, x, PRODUCT, x, None if shifts is None else -shifts[None])[1]

    def gram(self, y: Tensor, x: Tensor) -> Tensor:
        return self.kernels.gram(self.mass, y, x)

    def remove(self, basis: Tensor, x: Tensor) -> Tensor:
        """Project out an orthonormal basis, in place."""
        return x.addmm_(basis, self.gram(basis, x).to(x.dtype), alpha=-1)

    def dots(self, y: Tensor, x: Tensor) -> Tensor:
        return self.kernels.column_dots(self.mass, y, x)

    def remove_null(self, x: Tensor) -> Tensor:
        """Project out the null space, in place."""
        return x if self.null is None else self.null.remove(x)

    def layer_quotient(self) -> float:
        """The Rayleigh quotient of breadth-first depth: a cheap bound that is tiny on long, thin graphs."""
        depth = self.permute(self.ordering.depth).to(self.dtype)[:, None]
        depth = depth - (self.mass @ depth) / self.size if self.null is None else self.remove_null(depth)
        norm = float(self.dots(depth, depth))
        return float(self.dots(depth, self.apply(depth))) / norm if norm > 0 else 1.0
