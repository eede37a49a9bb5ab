"""Every normalization as `M^-power (L + shift) M^(power − 1)`, and the precision that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from .._autograd.apply import apply_laplacian
from .._autograd.weights import degrees, structure_of
from .._compat import is_tracked, value_range
from .._graph import DenseGraph, Graph, Structure, checks

Norm = Literal["none", "sym", "rw", "col"]
POWERS = {"none": 1.0, "sym": 0.5, "rw": 1.0, "col": 0.0}
_FLOAT32_RANGE = 1e10


@dataclass(frozen=True)
class Normalized:
    """Weights, and per-node `degree`, `shift` and `mass` in float64. No mass means the identity."""

    topology: Structure
    weight: Tensor
    degree: Tensor
    shift: Tensor | None
    mass: Tensor | None
    power: float
    extremes: tuple[float, float] | None = None
    """Of the degrees, if they are positive and also the mass."""

    def scale(self, x: Tensor, exponent: float) -> Tensor:
        """`M^exponent x`."""
        return x if self.mass is None or exponent == 0 else x * self.mass.pow(exponent).to(x.dtype)[:, None]

    def apply(self, x: Tensor) -> Tensor:
        """The Laplacian times x. Of a directed graph, `"col"` moves mass along the arcs."""
        inner = self.scale(x, self.power - 1)
        product = apply_laplacian(self.topology, self.weight, inner, self.power == 0)
        if self.shift is not None:
            product = product + self.shift.to(x.dtype)[:, None] * inner
        return self.scale(product, -self.power)

    def pencil(self) -> tuple[Tensor, Tensor, Tensor]:
        """`(weight, shift, mass)` with nothing left out."""
        shift = torch.zeros_like(self.degree) if self.shift is None else self.shift
        return self.weight, shift, torch.ones_like(self.degree) if self.mass is None else self.mass

    def working_dtype(self, dtype: torch.dtype) -> torch.dtype:
        """float32 where that is asked for and the scales are safe from its overflow; else float64."""
        if dtype == torch.float64 or self.topology.directed or not self.topology.num_nodes:
            return torch.float64
        if (extremes := self.extremes) is None:
            scales = (degree := self.degree.detach()).where(degree > 0, 1.0)
            extremes = value_range(scales if self.mass is None else torch.cat([scales, self.mass.detach()]))
        return torch.float64 if extremes[0] * _FLOAT32_RANGE < 1 or extremes[1] > _FLOAT32_RANGE else torch.float32


def require_undirected(g: Graph) -> Graph:
    if g.directed:
        raise ValueError("this function needs an undirected graph, but it has directed=True")
    return g


def with_loops(topology: Structure, weight: Tensor, loops: Tensor | None) -> Tensor:
    return degrees(topology, weight) if loops is None else degrees(topology, weight) + loops


def degree_of(g: Graph) -> Tensor:
    """The degrees in float64."""
    return with_loops(*structure_of(g))


def checked_settings(g: Graph, norm: Norm, tau: checks.Scalar, mass: Any) -> tuple[Tensor | None, Tensor | None]:
    """The shift and the mass at each node, where they are given."""
    checks.one_of("norm", norm, POWERS)
    mass = None if mass is None else g._mass(mass)
    is_shifted = isinstance(tau, Tensor) or tau != 0
    return checks.scalar("tau", tau, g.device, 0).expand(g.num_nodes) if is_shifted else None, mass


def normalize(g: Graph, norm: Norm, tau: checks.Scalar = 0, mass: Any = None) -> Normalized:
    (shift, mass), (topology, weight, loops) = checked_settings(g, norm, tau, mass), structure_of(g)
    degree = with_loops(topology, weight, loops)
    if mass is not None:
        return Normalized(topology, weight, degree, shift, mass, 1.0)
    if norm == "none":
        return Normalized(topology, weight, degree, shift, None, 1.0)
    mass = degree if shift is None else degree + shift
    extremes = value_range(mass) if g.num_nodes else (1.0, 1.0)
    if extremes[0] == 0:
        present = mass > 0
        if is_tracked(mass):
            # The operator jumps when an isolated node gains an edge or a shift, so those get no derivative.
            tails, heads = topology.long_ends
            weight = weight * (present[tails] & (present[heads] | topology.directed))
            degree = with_loops(topology, weight, loops)
            shift = None if shift is None else shift * present
            mass = degree if shift is None else degree + shift
        mass = mass.where(present, 1.0)
    return Normalized(topology, weight, degree, shift, mass, POWERS[norm], extremes if mass is degree else None)


def signal_dtype(g: Graph, x: Tensor) -> torch.dtype:
    return x.dtype if x.is_floating_point() else g.dtype


def without_edges(g: Graph, is_dropped: Callable[[Tensor, Tensor], Tensor]) -> Graph:
    """With weights of 0, and no derivative, where `is_dropped(tails, heads)`."""
    if isinstance(g, DenseGraph):
        (weight, loops), (tails, heads) = g._matrices, g._structure.long_ends
        return g._with_matrices(weight * ~is_dropped(tails, heads), loops * ~is_dropped(tails, tails)[:, :, 0])
    return g.with_weight(g._listed_weight() * ~is_dropped(*g.edge_index.long()))
