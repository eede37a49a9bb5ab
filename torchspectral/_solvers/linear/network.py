"""What the host's linear solver needs to know about `L + diag(shift)` before it chooses a method."""

import numpy as np
import torch
from torch import Tensor

from ..._graph import Segments, Topology
from ..._kernels import cpu
from ..null_space import NullSpace

WEAK = 1e-3
"""An edge below this share of the heaviest is weak. What hangs on weak edges alone barely shows in any norm."""


class Network:
    """The components of a weighted graph, and a forest that spans them.

    Attributes:
        units: if components differ in scale, what each node's row was divided by, so that one iteration suits all.
        ground: each component's total shift.
        null: the constants on the components, weighted by the shift; without one equally, or `by_degree`.
        is_small: whether each component is small enough to eliminate.
        is_stiff: whether a large component is held together by weak edges.
        strong_forest: unless it is, a forest that spans the large components without them.
    """

    def __init__(self, topology: Topology, weight: Tensor, shift: Tensor, by_degree: bool) -> None:
        self.topology = topology
        self.forest = self.strong_forest = cpu.spanning_forest(topology.csr, weight, 0.0)
        sizes, labels = np.diff(self.forest.bounds), np.zeros(topology.num_nodes, np.int64)
        if len(sizes) > 1:
            labels[self.forest.order] = np.arange(len(sizes)).repeat(sizes)
        self.components = Segments(torch.from_numpy(labels), len(sizes))
        self.is_small = sizes <= topology.thresholds.eliminated_nodes
        self.large_count, self.is_stiff = len(sizes) - int(self.is_small.sum()), False
        self.units = self._units(weight, shift) if self.large_count and len(sizes) > 1 else None
        if self.units is not None:
            weight, shift = weight / self.units.index_select(0, topology.ends[0]), shift / self.units
            self.forest = self.strong_forest = cpu.spanning_forest(topology.csr, weight, 0.0)
        self.weight, self.shift = weight, shift
        lightest, self.heaviest = map(float, weight.aminmax()) if len(weight) else (0.0, 0.0)
        self.floor = WEAK * self.heaviest
        if self.large_count and lightest < self.floor:
            strong = cpu.spanning_forest(topology.csr, weight, self.floor)
            self.is_stiff = (~self.is_small[labels[strong.order[strong.bounds[:-1]]]]).sum() > self.large_count
            self.strong_forest = self.forest if self.is_stiff else strong
        self.ground = self.components.sum(shift)
        self.is_grounded = bool(self.ground.any())
        mass = topology.degrees(weight).clamp_min(1e-300) if by_degree else torch.ones_like(shift)
        self.null = NullSpace(self.components, shift.where(self.components.spread(self.ground) > 0, mass))

    def _units(self, weight: Tensor, shift: Tensor) -> Tensor | None:
        components, degree = self.components, self.topology.degrees(weight)
        units = components.sum(degree) / components.sizes + components.min(shift)
        low, high = units.where(components.sizes > 1, units.max()).aminmax()
        return None if high <= 30 * low else components.spread(units.where(units > 0, 1))
