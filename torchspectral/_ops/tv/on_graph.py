"""Total variation on a graph."""

from functools import cached_property, partial

import torch
from torch import Tensor

from ..._autograd.constant import constant, label_components, with_derivative_of
from ..._autograd.signs import downhill_currents
from ..._autograd.solve import linear_solve
from ..._autograd.weights import merged_weight
from ..._compat import is_tracked
from ..._graph import Segments
from ..._kernels.lattice import graph_steps
from ..._kernels.waiting import side_by_side
from ..._solvers.linear.laplacian import SymmetricSystem
from ..._solvers.tv.graph import GraphProx, huber_function, outflow, rises
from ..electrical.circuit import solve_tolerance
from .domain import Domain

_BLUR = 1e-9
_MAX_GROWTH = 1.3


class GraphDomain(Domain):
    @cached_property
    def weight(self) -> Tensor:
        return merged_weight(self.graph)[0]

    @cached_property
    def _usage(self) -> dict[int, Tensor]:
        return {}

    def _on_edges(self, per_member: Tensor) -> Tensor:
        """Something that broadcasts as each pair's member's entry."""
        return per_member if self.members.count == 1 else per_member[self.members.of_node[self.graph._topology.ends[0]]]

    def variation(self, u: Tensor, huber: Tensor | None = None) -> Tensor:
        topology = self.graph._topology
        if huber is not None:
            terms = self.weight[:, None] * huber_function(rises(topology, u).abs(), self._on_edges(huber))
            return self.members.sum(torch.zeros_like(u).index_add(0, topology.long_ends[0], terms))
        value = self.members.sum(constant(partial(topology.kernels.variation, topology.ends), self.weight, u))
        if is_tracked(u) or is_tracked(self.weight):
            return with_derivative_of(self.members.sum(u * downhill_currents(topology, u, self.weight)), value)
        return value

    def prox(self, f: Tensor, lam: Tensor, huber: Tensor | None = None) -> Tensor:
        topology, softness = self.graph._topology, torch.zeros_like(lam) if huber is None else huber
        if self.iterations is not None:
            capacity = self.weight[:, None] * self._on_edges(lam)
            problem = capacity, self._on_edges(softness), self.mass, torch.zeros_like(capacity), f
            return graph_steps(topology.long_ends, *problem, self.iterations)[1]
        inputs = self.weight, self.mass, f, lam, softness
        u = constant(self._solve, *inputs)
        if not any(map(is_tracked, inputs)) or not u.numel():
            return u
        return with_derivative_of(self._averaged(f, lam, u) if huber is None else self._smoothed(f, lam, huber, u), u)

    def _solve(self, weight: Tensor, mass: Tensor, f: Tensor, lam: Tensor, huber: Tensor) -> Tensor:
        topology, u, usage = self.graph._topology, torch.empty_like(f), self._usage
        is_delicate = self.is_precise or bool(((huber > 0) & (huber < 1e-4 * self.members.max(f.abs()))).any())
        tol = self.tol or (1e-20 if is_delicate else 1e-10)

        def solve(channel: int) -> None:
            capacity, softness = weight * self._on_edges(lam[:, channel]), self._on_edges(huber[:, channel])
            problem = GraphProx(topology, capacity, softness.expand_as(weight), mass, f[:, channel].contiguous())
            u[:, channel], usage[channel] = problem.solve(usage.get(channel), tol)

        if f.shape[1] > 1 and topology.num_pairs > topology.thresholds.tv_threaded_pairs and not huber.any():
            side_by_side(solve, range(f.shape[1]), torch.get_num_threads())
        else:
            list(map(solve, range(f.shape[1])))
        return u

    def _averaged(self, f: Tensor, lam: Tensor, u: Tensor) -> Tensor:
        """On each flat piece of u, the mean of what the edges that leave the piece leave of f."""
        topology, mass = self.graph._topology, self.mass[:, None]
        capacities = (self.weight.detach() * self._on_edges(column) for column in lam.detach().T)
        labels = [
            label_components(topology, c * (rises(topology, x) == 0)) for c, x in zip(capacities, u.T, strict=True)
        ]
        pieces = torch.stack(labels, 1)
        charge = mass * f - self.members.spread(lam) * downhill_currents(topology, u, self.weight)
        charge, volume = (
            torch.zeros_like(x).scatter_add(0, pieces, x).gather(0, pieces) for x in (charge, mass.expand_as(u))
        )
        return charge / volume

    def _smoothed(self, f: Tensor, lam: Tensor, huber: Tensor, u: Tensor) -> Tensor:
        """Steep edges carry their capacity and the others conduct, which is a linear system."""
        topology, columns = self.graph._topology, []
        system = SymmetricSystem(
            topology, solve_tolerance(None, torch.float64 if self.is_precise else torch.float32), False
        )
        for channel, x in enumerate(u.T):
            capacity, softness = self.weight * self._on_edges(lam[:, channel]), self._on_edges(huber[:, channel])
            # Below this a rise may be the solver's error, whatever huber is.
            blur = _BLUR * self._on_edges(self.members.max(self.centred(f[:, channel, None]).detach().abs())[:, 0])
            steep = (rise := rises(topology, x)).abs() > softness.maximum(blur)
            rhs = self.mass * f[:, channel] - outflow(topology, capacity * (rise.sign() * steep))
            columns.append(linear_solve(system, capacity / softness * ~steep, self.mass, rhs[:, None]))
        return torch.cat(columns, 1)


class RoughDomain(GraphDomain):
    """For searches that need no gradient: a prox is `iterations` sweeps in float32, on all channels at once."""

    _state: tuple[Tensor, Tensor, Tensor] | None = None

    @cached_property
    def _units(self) -> tuple[Tensor, Tensor]:
        """Each member's mean weight and mass."""
        edges = Segments(self.members.of_node[self.graph._topology.ends[0]], self.members.count)
        return edges.mean(self.weight[:, None]).clamp_min(1e-300), self.members.mean(self.mass[:, None])

    def prox(self, f: Tensor, lam: Tensor, huber: Tensor | None = None) -> Tensor:
        topology, channels = self.graph._topology, f.shape[1]
        members, width, (unit, mass_unit) = self.members, topology.kernels.padded_width(channels), self._units
        # Scaled so that all channels have the same capacities, and the last flow stays feasible.
        scale = members.spread(lam * unit / mass_unit)
        start = torch.nn.functional.pad((f / scale).where(scale > 0, 0).float(), (0, width - channels))
        flow, moved, last = self._state or (start.new_zeros(topology.num_pairs, width), torch.zeros_like(start), lam)
        # A few sweeps cannot undo a flow that a sudden rise of lam has blown up.
        damping = (_MAX_GROWTH * last / lam).nan_to_num(1.0).clamp_max(1).float()
        damping = torch.nn.functional.pad(damping, (0, width - channels))
        flow, moved = flow.mul_(self._on_edges(damping)), moved.mul_(members.spread(damping))
        capacity, mass = self.weight / self._on_edges(unit)[:, 0], self.mass / members.spread(mass_unit)[:, 0]
        u, problem = start + moved, (capacity, torch.zeros_like(capacity), mass)
        topology.kernels.dual_sweeps(topology.csr, topology.ends, *problem, flow, u, self.iterations)
        self._state = flow, u - start, lam
        return (u[:, :channels] * scale).where(scale > 0, f)
