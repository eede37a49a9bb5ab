"""A linear system that is kept, to solve for many right-hand sides."""

import copy
from typing import Any

import torch
from torch import Tensor

from ..._autograd.constant import constant
from ..._autograd.solve import linear_solve
from ..._compat import keepable
from ..._graph import DenseGraph, Graph, GraphLike, as_graph, checks
from ..channels import Channels
from ..host import public
from .circuit import Circuit, solve_tolerance


class Factor:
    """What `factorize` returns: a snapshot of `L + diag(shift)`, ready for solves.

    Attributes:
        is_exact: whether it is an exact factor. Otherwise it is a preconditioner, and each solve iterates.
    """

    _device = checks.HOST

    def __init__(self, g: Graph, shift: Any) -> None:
        self._graph = g if isinstance(g, DenseGraph) or g._weight is None else g.with_weight(g._weight.clone())
        core = self._graph._core()
        self._circuit = circuit = Circuit(
            core, solve_tolerance(None, torch.float64), core._amounts("shift", shift).clone()
        )
        circuit.system.is_kept = True

        def prepare(weight: Tensor, shift: Tensor) -> Tensor:
            return torch.tensor(circuit.system.solver(weight, shift, 16).is_exact, device="cpu")

        self._is_exact = (
            constant(prepare, circuit.weight, circuit.shift) if core.num_nodes else torch.tensor(True, device="cpu")
        )

    @property
    def is_exact(self) -> bool:
        return bool(self._is_exact)

    @public
    def solve(self, b: Any, *, tol: float | None = None) -> Tensor:
        """`(L + diag(shift))⁺ b`, as `ts.solve` gives it.

        Args:
            b: right-hand sides of shape `(n, ...)`, or `(B, n, ...)` for a dense batch.
            tol: as for `ts.solve`. An exact factor has no use for it: on a component with a shift, and for b of one
                sign, every entry is accurate relative to its own size.

        Returns:
            The solution, shaped like b. It is differentiable in b, and in the weights and the shift.

        >>> ts.factorize(ts.graphs.path(2), shift=1).solve(torch.tensor([3.0, 0.0]))
        tensor([2., 1.])
        """
        circuit, system = self._circuit, copy.copy(self._circuit.system)
        signal = Channels(circuit.graph, "b", b).finite("b")
        system.tol = solve_tolerance(tol, signal.dtype)
        return signal.finish(linear_solve(system, circuit.weight, circuit.shift, signal.rows.double()), copy=True)

    def to(self, target: torch.device | str | torch.dtype) -> "Factor":
        """The factor of the graph on another device, or with weights of another type. It is computed again."""
        shift = self._circuit.graph._per_node(self._circuit.shift)
        return Factor(self._graph.to(target), shift if isinstance(target, torch.dtype) else shift.to(target))

    def __reduce__(self) -> tuple:
        """A copy, or a saved one, is computed again from the weights, without their gradients."""
        g = self._graph._listed()
        shift = self._circuit.graph._per_node(self._circuit.shift.detach())
        return Factor, (g if g._weight is None else g.with_weight(g._weight.detach()), shift)

    def __repr__(self) -> str:
        return f"Factor({self._graph}, is_exact={self.is_exact})"


Factor.__module__ = "torchspectral"  # Saved files name it, so they open wherever this file moves.


@public
@keepable()
def factorize(g: GraphLike, *, shift: checks.Scalar = 0) -> Factor:
    """Factor `L + diag(shift)` for `L = D − A`, once for any number of solves.

    The factor is exact where it fills in little, as on meshes, roads and graphs of some thousand nodes. Elsewhere the
    preconditioner of `solve` is kept. It is a snapshot, which later changes to the weights do not reach. If the weights
    need a gradient, make one at each step; otherwise one serves any number of steps.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        shift: at least 0, as a scalar or `(n,)`. For one in each channel, use `solve`.

    Returns:
        A `Factor`, with `solve`. Gradients reach the weights and `shift`.

    >>> factor = ts.factorize(ts.graphs.grid(100, 100), shift=1)
    >>> f"{factor.solve(torch.eye(10_000, 1, dtype=torch.float64))[-1, 0]:.1e}"
    '1.8e-61'
    """
    return Factor(as_graph(g), shift)
