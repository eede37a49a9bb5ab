"""The isotropic TV prox on a grid, and the linear system that gives its derivative."""

import torch
from torch import Tensor

from ..._kernels import kernels_for
from ..._kernels.lattice import Lattice, length
from ..cg import ConjugateGradients
from ..errors import ConvergenceError
from ..escalation import log
from .graph import huber_function

_FLOAT32_GAP, _FLOAT32_STEPS = 3e-5, 600
_DERIVATIVE_TOL, _DERIVATIVE_POLISH = 1e-4, 2000
_RESTART_GAIN = 1e-2
_POLISH_WORK, _POLISH_STEPS, _MAX_STEPS = 2 * 10**8, 30_000, 10**6


class GridProx:
    """`f` is `(channels, length)`, `mass` is `(1, length)`, and `lam` and `huber` are per channel."""

    def __init__(self, lattice: Lattice, f: Tensor, mass: Tensor, lam: Tensor, huber: Tensor) -> None:
        self.lattice, self.f, self.mass, self.lam, self.huber = lattice, f, mass, lam, huber

    def _left_by(self, flow: Tensor) -> Tensor:
        return self.f + self.lattice.divergence(flow) / self.mass

    def _objective(self, u: Tensor) -> Tensor:
        sizes = self.lattice.gradient(u).square_().sum(1).sqrt_()
        sizes = huber_function(sizes, self.huber[:, None]) if self.huber[0] > 0 else sizes
        return (u - self.f).square_() @ self.mass[0] / 2 + self.lam * sizes.sum(1)

    def _best(self, flow: Tensor, average: Tensor) -> tuple[Tensor, Tensor]:
        """The best of three candidates for each channel, and its relative duality gap."""
        left = self._left_by(flow)
        dual = ((self.f - left) * (self.f + left)) @ self.mass[0] / 2
        if self.huber[0] > 0:
            dual -= self.huber / (2 * self.lam.clamp_min(1e-300)) * flow.square().sum((1, 2))
        objectives = torch.stack([self._objective(left), self._objective(average), self.f.square() @ self.mass[0] / 2])
        objective, which = objectives.min(0)
        dual += 1e-15 * objectives[2]  # Its rounding.
        return left.where(which[:, None] == 0, average * (which[:, None] == 1)), (
            objective - dual
        ) / objective.clamp_min(1e-300)

    def solve(self, flow: Tensor, tol: float, goal: float) -> tuple[Tensor, Tensor]:
        """For an f of mean 0, reach `tol`, and go on to `goal` while that is cheap. Returns u and the flow."""
        f, kernels, done = self.f, kernels_for(self.f), 0
        state, ages = (flow.float(), flow.float().clone(), f.float()), torch.zeros_like(self.lam)
        lam, restarted, polish = self.lam, torch.ones_like(self.lam), min(_POLISH_WORK // f.numel(), _POLISH_STEPS)
        while True:
            count, dtype = min(max(done // 3, 16), max(2 * 10**8 // f.numel(), 16), 1000), state[0].dtype
            kernels.grid_steps(self.lattice, f.to(dtype), self.mass.to(dtype), lam, self.huber, ages, state, count)
            done, ages, flow = done + count, ages + count, state[0].double()
            if dtype != flow.dtype:  # Rounding has left it slightly infeasible.
                flow = flow * (self.lam[:, None] / length(flow).clamp_min(1e-300)).clamp_max(1)[:, None]
            u, gap = self._best(flow, state[2].double())
            unfinished = (gap > (goal if done < polish else tol)) & (self.lam > 0)
            if not unfinished.any():
                log.debug("prox on a Grid: converged after %d primal–dual steps, at a gap of %.1e", done, gap.max())
                return u, flow
            if done > _MAX_STEPS:
                raise ConvergenceError(f"the prox on a Grid stalled at a relative gap of {gap.max():.1e}; raise tol")
            if dtype != flow.dtype and (gap.max() < _FLOAT32_GAP or done > _FLOAT32_STEPS or polish > 5000):
                state = flow, state[1].double(), state[2].double()
            # Forgetting the momentum after each large gain makes the convergence linear where the problem allows.
            lam, fresh = self.lam * unfinished, gap < _RESTART_GAIN * restarted
            state[1][fresh], ages, restarted = state[0][fresh], ages * ~fresh, gap.where(fresh, restarted)


def solve_linearized(
    lattice: Lattice, mass: Tensor, normal: Tensor, softness: Tensor, rhs: Tensor, strain: Tensor, goal: float
) -> tuple[Tensor, Tensor]:
    """`(x, z)` with `mass x − div z = rhs` and `P ∇x − softness z = P strain`, where P removes each `normal` from z.

    By conjugate gradients on z. The matrix is singular, since z may circulate, but that does not show in x.
    """
    cg = _LinearizedCG(lattice, mass, normal, softness, lattice.gradient(rhs / mass) - strain)
    found, recent = cg.dots(rhs, rhs / mass), torch.zeros_like(cg.rho)
    while cg.steps < _MAX_STEPS // 10:
        rho = cg.rho
        cg.step(rho > 1e-26 * found)
        recent += cg.alpha * rho
        if cg.steps % 20 == 0:
            found += recent
            tol = goal if cg.steps < _DERIVATIVE_POLISH else _DERIVATIVE_TOL
            if not (recent * cg.steps > 20 * tol**2 * found).any():
                log.debug("derivative of the prox on a Grid: CG converged after %d steps", cg.steps)
                return (rhs + lattice.divergence(cg.settle())) / mass, cg.x
            recent.zero_()
    raise ConvergenceError("the derivative of the prox on a Grid stalled; pass huber or iterations")


class _LinearizedCG(ConjugateGradients):
    def __init__(self, lattice: Lattice, mass: Tensor, normal: Tensor, softness: Tensor, rhs: Tensor) -> None:
        self.lattice, self.mass, self.normal, self.softness = lattice, mass, normal, softness
        self.scaling = 1 / (2 / mass.min() + softness)
        super().__init__(torch.zeros_like(rhs), self._tangent(rhs), torch.empty_like(rhs))

    def _tangent(self, flow: Tensor) -> Tensor:
        return flow.addcmul_(self.normal, (self.normal * flow).sum(1, keepdim=True), value=-1)

    def product(self, p: Tensor) -> Tensor:
        return self._tangent(self.lattice.gradient(self.lattice.divergence(p) / -self.mass)).addcmul_(self.softness, p)

    def dots(self, y: Tensor, x: Tensor) -> Tensor:
        return torch.linalg.vecdot(y.flatten(1), x.flatten(1))[:, None, None]

    def precondition(self) -> tuple[Tensor, Tensor]:
        return (z := self.scaling * self.r), self.dots(self.r, z)
