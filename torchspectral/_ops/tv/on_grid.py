"""Isotropic total variation on a grid."""

from functools import cached_property, partial

import torch
from torch import Tensor

from ..._autograd.constant import constant
from ..._autograd.first_order import response
from ..._compat import is_tracked, untracked
from ..._kernels.lattice import Lattice, accelerated, length
from ..._solvers.tv.graph import huber_function
from ..._solvers.tv.grid import GridProx, solve_linearized
from .domain import Domain


class GridDomain(Domain):
    shape: tuple[int, ...]
    _usage: Tensor | None = None

    @cached_property
    @untracked()
    def lattice(self) -> Lattice:
        return Lattice(self.shape, self.graph.device)

    def variation(self, u: Tensor, huber: Tensor | None = None) -> Tensor:
        sizes = length(self.lattice.gradient(self.lattice.permute(u)))
        return (sizes if huber is None else huber_function(sizes, huber.T)).sum(1)[None]

    def prox(self, f: Tensor, lam: Tensor, huber: Tensor | None = None) -> Tensor:
        lattice, lam = self.lattice, lam[0]
        huber, mass = torch.zeros_like(lam) if huber is None else huber[0], lattice.permute(self.mass[:, None], 1.0)
        if self.iterations is not None:
            start, ascend = lattice.permute(f), partial(lattice.ascend, step=lattice.step(mass), lam=lam, huber=huber)

            def signal(flow: Tensor) -> Tensor:
                return start + lattice.divergence(flow) / mass

            return lattice.unpermute(signal(accelerated(0 * lattice.gradient(start), signal, ascend, self.iterations)))
        if not f.numel():
            return f.clone()
        found = constant(self._solve, f, self.mass, lam, huber)
        u, flow = found[:, 0], found[:, 1:]
        if any(map(is_tracked, (f, mass, lam, huber))):
            u = u + self._response(lattice.permute(f), mass, lam[:, None, None], huber[:, None, None], u, flow)
        return lattice.unpermute(u)

    def _solve(self, f: Tensor, mass: Tensor, lam: Tensor, huber: Tensor) -> Tensor:
        """u, and then the flow along each axis."""
        lattice, mean, unit = self.lattice, mass @ f / mass.sum(), mass.mean()
        # In units of the signal's range, so that float32 is safe.
        size = (f - mean).abs().amax(0) * (f.amax(0) > f.amin(0))
        scale = size.where(size > 0, 1)
        strength = (lam / (unit * scale)).clamp(max=1e15).where(size > 0, 0)
        problem = GridProx(
            lattice,
            lattice.permute((f - mean) / scale),
            lattice.permute(mass[:, None] / unit, 1.0),
            strength,
            huber / scale,
        )
        start = (
            f.new_zeros(f.shape[1], *lattice.masks.shape)
            if self._usage is None
            else self._usage * strength[:, None, None]
        )
        tol, goal = (self.tol, self.tol) if self.tol else (1e-6, 1e-14) if self.is_precise else (1e-5, 1e-8)
        u, flow = problem.solve(start, tol, goal)
        self._usage = flow / strength.clamp_min(1e-300)[:, None, None]
        u = torch.where(strength[:, None] > 0, u * scale[:, None] + mean[:, None], lattice.permute(f))
        return torch.cat([u[:, None], flow * (unit * scale)[:, None, None]], 1)

    def _response(self, f: Tensor, mass: Tensor, lam: Tensor, huber: Tensor, u: Tensor, flow: Tensor) -> Tensor:
        """Zero, with the derivative that the optimality conditions give u.

        At a steep pixel the flow is `lam` times the normal, which turns with the gradient. At a flat one the gradient
        is `huber / lam` times the flow.
        """
        lattice, fixed_mass, fixed_lam = self.lattice, mass.detach(), lam.detach()
        step, gradient = lattice.step(fixed_mass), lattice.gradient(u)
        pushed = flow + step * gradient
        size = length(pushed)[:, None]
        steep = size > fixed_lam + step * huber.detach()
        normal = pushed / size.clamp_min(1e-300) * steep
        softness = (length(gradient)[:, None].where(steep, huber.detach()) / fixed_lam).where(fixed_lam > 0, 1e30)
        # Without any flow, a flat pixel's slope is not held by the system.
        slope = normal + (gradient / huber.detach().clamp_min(1e-300)).where(~steep & (fixed_lam == 0), 0)
        rhs = mass * (f - u) + lam[:, 0] * lattice.divergence(slope)
        strain = flow * ~steep * (huber / lam.where(lam > 0, 1))
        goal = 1e-9 if self.is_precise and lattice.size <= 4096 else 1e-4
        return response(partial(solve_linearized, lattice, goal=goal), (fixed_mass, normal, softness), rhs, strain)
