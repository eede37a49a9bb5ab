"""The TV prox of one signal on a graph: `argmin ½ Σ mass (u − f)² + Σ capacity φ(u_i − u_j)`, with Huber's φ.

Its dual is a flow within ±capacity on each edge, which leaves the signal `f − outflow / mass`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..._graph import Topology
from ..._kernels import cpu
from ..errors import ConvergenceError
from ..escalation import log
from ..linear.laplacian import SymmetricSystem

_NEWTON_STEPS = 200
_SPARSE_ROUNDS, _SETTLED = 30, 0.01
_ROUNDING = 1e-12
"""A gap below it is accepted once it stops falling."""


def huber_function(size: Tensor, huber: Tensor) -> Tensor:
    """φ of non-negative sizes: quadratic up to `huber`, which is positive, and then of slope 1."""
    inner = size.minimum(huber)
    return size - inner + inner * (inner / (2 * huber))


def outflow(topology: Topology, flow: Tensor) -> Tensor:
    tails, heads = topology.long_ends
    return flow.new_zeros(topology.num_nodes).scatter_add(0, tails, flow).scatter_add(0, heads, -flow)


def rises(topology: Topology, u: Tensor) -> Tensor:
    tails, heads = topology.long_ends
    return u.index_select(0, tails) - u.index_select(0, heads)


@dataclass
class GraphProx:
    """`capacity` and `huber` are per pair. `huber` is all zero or all positive."""

    topology: Topology
    capacity: Tensor
    huber: Tensor
    mass: Tensor
    f: Tensor

    def solve(self, usage: Tensor | None, tol: float) -> tuple[Tensor, Tensor]:
        """u, and each flow as a share of its capacity. Such a `usage` from a similar problem is a warm start."""
        flow = torch.zeros_like(self.capacity) if usage is None else usage * self.capacity
        u = self.f.clone() if usage is None else self._left_by(flow)
        if len(flow):
            flow, u = (self._smooth if self.huber[0] > 0 else self._exact)(flow, u, tol)
        return u, flow / self.capacity.clamp_min(1e-300)

    def _left_by(self, flow: Tensor) -> Tensor:
        return self.f - outflow(self.topology, flow) / self.mass

    def _sweep(self, flow: Tensor, u: Tensor) -> None:
        topology, sweeps = self.topology, self.topology.thresholds.tv_sweeps
        topology.kernels.dual_sweeps(
            topology.csr, topology.ends, self.capacity, self.huber, self.mass, flow[:, None], u[:, None], sweeps
        )

    def _per_member(self, at_nodes: Tensor, on_edges: Tensor) -> Tensor:
        members = self.topology.members
        if members.count == 1:
            return at_nodes.sum() + on_edges.sum()
        return members.sum(at_nodes.scatter_add(0, self.topology.long_ends[0], on_edges))

    def _clear_rises(self, u: Tensor) -> Tensor:
        """Without those at rounding level, which a huge capacity would magnify."""
        rise = rises(self.topology, u)
        return rise.mul_(rise.abs() > 1e-15 * u.abs().index_select(0, self.topology.ends[0]))

    def _objective(self, u: Tensor) -> Tensor:
        penalty = huber_function(self._clear_rises(u).abs_(), self.huber.clamp_min(1e-300))
        return self._per_member(self.mass * (u - self.f).square() / 2, self.capacity * penalty)

    def _gap(self, flow: Tensor, u: Tensor) -> float:
        """The largest relative duality gap of a member, as a sum of terms that are not negative."""
        rise, usage = self._clear_rises(u), flow / self.capacity.clamp_min(1e-300)
        slope = (rise / self.huber.clamp_min(1e-300)).clamp_(-1, 1)
        on_edges = self.capacity * (slope - usage) * (rise - self.huber * (slope + usage) / 2)
        misfit = ((u - self._left_by(flow)).abs_() - 1e-15 * self.f.abs()).clamp_min_(0)
        gap = self._per_member(self.mass * misfit.square() / 2, on_edges)
        return float((gap / self._objective(u).clamp_min(1e-300)).max())

    def _snapped(self, flow: Tensor, u: Tensor) -> Tensor:
        """u averaged over the pieces that all edges join but the saturated ones that run downhill."""
        topology = self.topology
        joined = ((flow.abs() < self.capacity) | (rises(topology, u) * flow <= 0)) * self.capacity
        labels, count = topology.kernels.label_components(topology.ends, joined, topology.num_nodes)
        base = u.new_zeros(count).scatter_(0, labels, u)
        sums = [
            torch.zeros_like(base).index_add_(0, labels, part) for part in (self.mass * (u - base[labels]), self.mass)
        ]
        return (base + sums[0] / sums[1])[labels]

    def _exact(self, flow: Tensor, u: Tensor, tol: float) -> tuple[Tensor, Tensor]:
        topology = self.topology
        # Maximum flows are sequential, so other devices first see how far sweeps get.
        for done in range(1, topology.thresholds.tv_rounds_without_flows + 1):
            self._sweep(flow, u)
            if (gap := self._gap(flow, snapped := self._snapped(flow, u))) <= tol:
                log.debug("TV prox: converged after %d rounds of dual sweeps, at a gap of %.1e", done, gap)
                return flow, snapped
        # Sweeps pay until u has all but settled. On dense graphs they cost more and help less.
        for _ in range(max(2, min(_SPARSE_ROUNDS * len(u) // len(flow), _SPARSE_ROUNDS))):
            before = u.clone()
            self._sweep(flow, u)
            if before.dist(u) <= _SETTLED * self.f.dist(u):
                break
        on_host = [part.cpu() for part in (topology.ends, self.capacity, self.mass, self.f, flow, u)]
        flow, u = cpu.level_exactly(topology.csr, tol if topology.members.count == 1 else 0.0, *on_host)
        log.debug("TV prox: dual sweeps, finished exactly by maximum flows")
        flow, u = flow.to(self.f.device), u.to(self.f.device)
        return flow, self._snapped(flow, u)

    def _smooth(self, flow: Tensor, u: Tensor, tol: float) -> tuple[Tensor, Tensor]:
        """Sweeps while they gain quickly, and then Newton steps."""
        # An edge that conducts better than this is flat to rounding either way, and its flow could not be resolved.
        self.huber = self.huber.maximum(self.capacity / (1e13 * self.mass.sum()))
        gap, previous = 1e100, 1e300
        while tol < gap < previous / 2:
            self._sweep(flow, u)
            previous, gap = gap, self._gap(flow, u)
        for done in range(_NEWTON_STEPS):
            if gap <= tol or _ROUNDING >= gap > previous / 2:
                log.debug("Huber prox: converged after dual sweeps and %d Newton steps, at a gap of %.1e", done, gap)
                return flow, u
            flow, u = self._newton_step(flow, u)
            previous, gap = gap, self._gap(flow, u)
        raise ConvergenceError(
            f"the Huber prox stalled at a relative gap of {gap:.1e}; raise tol or huber, or set huber to 0"
        )

    def _newton_step(self, flow: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        """Chan, Golub and Mulet's: a steep edge conducts for as long as its flow lags behind its slope."""
        topology, rise = self.topology, rises(self.topology, u)
        size = rise.abs().maximum(self.huber)
        pull = self.capacity * (rise / size)
        conductance = (self.capacity - flow * rise.sign() * (size > self.huber)) / size
        descent = self.mass * (self.f - u) - outflow(topology, pull)
        change = SymmetricSystem(topology, 1e-8, False).solve(conductance, self.mass, descent[:, None], False)[:, 0]
        before, pace = self._objective(u).sum(), 1.0
        while pace > 1e-6 and self._objective(u + pace * change).sum() > before * (1 + 1e-14):
            pace /= 2
        return (pull + conductance * rises(topology, change)).clamp(-self.capacity, self.capacity), u + pace * change
