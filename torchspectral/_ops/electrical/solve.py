"""Laplacian systems, and the extension of values from some nodes to the rest."""

from typing import Any

from torch import Tensor

from ..._autograd.apply import apply_laplacian
from ..._autograd.solve import linear_solve
from ..._autograd.weights import degrees
from ..._compat import eager
from ..._graph import Graph, GraphLike, checks
from ..._graph.convert import graph_for_signal
from ..normalize import signal_dtype
from .circuit import Circuit, solve_tolerance


@eager
def solve(g: GraphLike, b: Any, *, shift: checks.Scalar = 0, tol: float | None = None) -> Tensor:
    """`(L + diag(shift))⁺ b` for `L = D − A`.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        b: right-hand sides of shape `(n, ...)`.
        shift: at least 0, as a scalar or `(n,)`. On a component without any, the mean of b is dropped and the result
            has mean 0.
        tol: bounds each column's relative residual and estimated energy-norm error; by default 1e-5, or 1e-12 in
            float64.

    Returns:
        The solution, shaped like b. It is differentiable in b, `shift` and the weights.

    >>> ts.solve(ts.graphs.path(3), torch.tensor([1.0, 0.0, -1.0])) + 1
    tensor([2., 1., 0.])
    """
    g, b = graph_for_signal(g, b), checks.tensor("b", b)
    rows, dtype = g._rows("b", b), signal_dtype(g, b)
    checks.in_range("b", b)
    shift = checks.hyperparameter("shift", shift, g.device, 0)
    shift = shift.reshape(()).expand(g.num_nodes) if shift.numel() == 1 else g._column("shift", shift)
    return Circuit(g, solve_tolerance(tol, dtype), shift).solve(rows.double()).to(dtype, copy=True).reshape(b.shape)


@eager
def harmonic(g: GraphLike, values: Any, known: Any, *, tol: float | None = None) -> Tensor:
    """Keep `values` where the boolean mask `known` holds, and make every other node the mean of its neighbours.

    Values at other nodes are not read. A component without a known node gets 0. Differentiable in `values` and
    the weights.

    >>> ts.harmonic(ts.graphs.path(3), torch.tensor([0.0, 0.0, 4.0]), torch.tensor([True, False, True]))
    tensor([0., 2., 4.])
    """
    g, values = graph_for_signal(g, values), checks.tensor("values", values)
    known, dtype = g._mask("known", known), signal_dtype(g, values)
    rows = g._rows("values", values).where(known[:, None], 0)
    checks.in_range("values", rows)
    return extend(g, rows.double(), known, solve_tolerance(tol, dtype)).to(dtype).reshape(values.shape)


def extend(g: Graph, fixed: Tensor, known: Tensor, tol: float) -> Tensor:
    """The harmonic extension of `fixed`, which is 0 where not known. Edges to known nodes become shifts and sources."""
    circuit, (tails, heads) = Circuit(g, tol, anchors=known), g._topology.long_ends
    free, crossing = circuit.weight * ~(known[tails] | known[heads]), circuit.weight * (known[tails] ^ known[heads])
    shift = degrees(g._topology, crossing).where(~known, 0)
    rhs = apply_laplacian(g._topology, -crossing, fixed).where(~known[:, None], 0)
    return linear_solve(circuit.system, free, shift, rhs).where(~known[:, None], fixed)
