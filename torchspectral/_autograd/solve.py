"""`u = K⁺ b` for `K = L(w) + diag(shift)` or its transpose. While the null space stays, `du = K⁺ (db − dK u)`."""

from typing import Any, Protocol

import torch
from torch import Tensor

from .._graph import Segments, Structure, Topology
from .._primitive import Primitive, filled, has_overflowed, save
from .._solvers.linear.gmres import GeneralSystem
from .apply import apply_laplacian, edge_form


class System(Protocol):
    @property
    def topology(self) -> Structure: ...

    def solve(self, weight: Tensor, shift: Tensor, right: Tensor, transposed: bool) -> Tensor: ...


def linear_solve(system: System, weight: Tensor, shift: Tensor, right: Tensor) -> Tensor:
    """All in float64; `right` is `(n, columns)`."""
    return _Solve.apply(system, False, weight, shift, right)


def shifted_solve(
    topology: Topology, transposed: bool, weight: Tensor, shift: Tensor, right: Tensor, tol: float = 1e-13
) -> Tensor:
    """The same for a regular K with arcs, or with a shift of any sign."""
    return _Solve.apply(GeneralSystem(topology, tol), transposed, weight, shift, right)


def inverse_form(system: System, groups: Segments, weight: Tensor, shift: Tensor, right: Tensor) -> Tensor:
    """`bᵀ K⁺ b` for each column and each group of nodes that no edge leaves. Its gradient needs no solve."""
    return _InverseForm.apply(system.topology, groups, weight, shift, right, linear_solve(system, weight, shift, right))


def _change(topology: Structure, d_weight: Tensor, d_shift: Tensor, u: Tensor, transposed: bool = False) -> Tensor:
    return apply_laplacian(topology, d_weight, u, transposed) + d_shift[:, None] * u


def _pull_back(topology: Structure, needs: tuple[bool, ...], y: Tensor, x: Tensor) -> tuple:
    """The gradients of `−yᵀ K x` in the weights and the shift."""
    return edge_form(topology, -y, x) if needs[0] else None, -(y * x).sum(1) if needs[1] else None


class _Solve(Primitive):
    @staticmethod
    def forward(system: System, transposed: bool, weight: Tensor, shift: Tensor, right: Tensor) -> Tensor:
        return right * torch.nan if has_overflowed(right) else system.solve(weight, shift, right, transposed)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.system, ctx.transposed = inputs[:2]
        ctx.set_materialize_grads(False)
        save(ctx, *inputs[2:4], output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple:  # type: ignore[override]
        if grad is None:
            return (None,) * 5
        weight, shift, u = ctx.saved_tensors
        adjoint = _Solve.apply(ctx.system, not ctx.transposed, weight, shift, grad)
        pair = (u, adjoint) if ctx.transposed else (adjoint, u)
        return None, None, *_pull_back(ctx.system.topology, ctx.needs_input_grad[2:], *pair), adjoint

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        weight, shift, u = saved = ctx.saved_tensors
        d_weight, d_shift, d_right = filled(tangents[2:], saved)
        change = _change(ctx.system.topology, d_weight, d_shift, u, ctx.transposed)
        return _Solve.apply(ctx.system, ctx.transposed, weight, shift, d_right - change)


class _InverseForm(Primitive):
    """`2 bᵀu − uᵀ K u` is stationary in u, so only higher derivatives pass through the solution."""

    @staticmethod
    def forward(
        topology: Structure, groups: Segments, weight: Tensor, shift: Tensor, right: Tensor, u: Tensor
    ) -> Tensor:
        return groups.sum(right * u)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.topology, ctx.groups = inputs[:2]
        save(ctx, inputs[-1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        (u,), needs = ctx.saved_tensors, ctx.needs_input_grad[2:]
        y = ctx.groups.spread(grad) * u
        return None, None, *_pull_back(ctx.topology, needs, y, u), 2 * y if needs[2] else None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        (u,), (d_weight, d_shift, d_right) = ctx.saved_tensors, tangents[2:5]
        return ctx.groups.sum(u * (2 * d_right - _change(ctx.topology, d_weight, d_shift, u)))
