"""`u = A⁻¹ b` for `A = L(w) + diag(shift)` or its transpose. Then `du = A⁻¹ (db − dA u)`."""

from typing import Any

from torch import Tensor

from .._graph import Topology
from .._solvers.gmres import solve_shifted
from .apply import apply_laplacian, edge_form
from .primitive import Primitive, save


def shifted_solve(topology: Topology, transposed: bool, weight: Tensor, shift: Tensor, right: Tensor) -> Tensor:
    """All in float64; `right` is `(n, columns)`."""
    return _Solve.apply(topology, transposed, weight, shift, right)


class _Solve(Primitive):
    @staticmethod
    def forward(topology: Topology, transposed: bool, weight: Tensor, shift: Tensor, right: Tensor) -> Tensor:
        return solve_shifted(topology, weight, shift, right, transposed)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.topology, ctx.transposed = inputs[:2]
        save(ctx, *inputs[2:4], output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:  # type: ignore[override]
        weight, shift, u = ctx.saved_tensors
        adjoint = shifted_solve(ctx.topology, not ctx.transposed, weight, shift, grad)
        g_weight = -edge_form(ctx.topology, *((u, adjoint) if ctx.transposed else (adjoint, u)))
        return None, None, g_weight, -(adjoint * u).sum(1), adjoint

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        (weight, shift, u), (d_weight, d_shift, d_right) = ctx.saved_tensors, tangents[2:]
        change = apply_laplacian(ctx.topology, d_weight, u, ctx.transposed) + d_shift[:, None] * u
        return shifted_solve(ctx.topology, ctx.transposed, weight, shift, d_right - change)
