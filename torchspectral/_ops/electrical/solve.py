"""Laplacian systems, and the extension of values from some nodes to the rest."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._autograd.apply import apply_laplacian
from ..._autograd.solve import linear_solve
from ..._autograd.weights import degrees
from ..._graph import Graph, GraphLike, checks
from ..._graph.convert import graph_for_signal
from ..channels import Channels
from ..compiled import shapes
from ..compiled.operators import compilable
from ..host import iterative
from ..normalize import signal_dtype
from .circuit import Circuit, solve_tolerance


@compilable(shapes.like("b"))
@iterative
def solve(g: GraphLike, b: Any, *, shift: checks.Scalar = 0, tol: float | None = None) -> Tensor:
    """`(L + diag(shift))⁺ b` for `L = D − A`.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        b: right-hand sides of shape `(n, ...)`.
        shift: at least 0, as a scalar, `(n,)` for each node, `(channels,)` or `(1, channels)` for each channel, or
            shaped like b. Each channel is then a system of its own. On a component without any, the mean of b is
            dropped and the result has mean 0.
        tol: bounds each column's relative residual and estimated energy-norm error; by default 1e-5, or 1e-12 in
            float64.

    Returns:
        The solution, shaped like b. It is differentiable in b, `shift` and the weights.

    >>> ts.solve(ts.graphs.path(3), torch.tensor([1.0, 0.0, -1.0])) + 1
    tensor([2., 1., 0.])
    """
    signal = Channels(g := graph_for_signal(g, b), "b", b).finite("b")
    rows, tol = signal.rows.double(), solve_tolerance(tol, signal.dtype)
    shape = np.shape(shift) if hasattr(shift, "shape") else checks.hyperparameter("shift", shift, g.device).shape
    if math.prod(shape) == 1 or shape in (g._node_shape, (*g._node_shape, 1)):
        return signal.finish(Circuit(g, tol, g._amounts("shift", shift)).solve(rows), copy=True)
    if shape == signal.shape:
        checks.in_range("shift", shifts := g._rows("shift", shift).double(), 0)
    else:
        lead = len(shape) - len(signal.channel_shape)
        shifts = checks.hyperparameter("shift", shift, g.device, 0)
        if lead > 0 and math.prod(shape[:lead]) > 1 or not signal.channel_shape:
            raise ValueError(
                f"shift must have shape (), {g._node_shape}, that of the channels or that of b; got {tuple(shape)}"
            )
        shifts = signal.per_channel("shift", shifts.reshape(shape[max(lead, 0) :])).expand_as(rows)
    if not rows.shape[1]:
        return signal.finish(rows, copy=True)
    columns = zip(shifts.T, rows.split(1, 1), strict=True)
    return signal.finish(torch.cat([Circuit(g, tol, own.contiguous()).solve(rhs) for own, rhs in columns], 1))


@compilable(shapes.like("values"))
@iterative
def harmonic(g: GraphLike, values: Any, known: Any, *, tol: float | None = None) -> Tensor:
    """Keep `values` where the boolean mask `known` holds, and make every other node the mean of its neighbours.

    Values at other nodes are not read. A component without a known node gets 0. Differentiable in `values` and
    the weights.

    >>> ts.harmonic(ts.graphs.path(3), torch.tensor([0.0, 0.0, 4.0]), torch.tensor([True, False, True]))
    tensor([0., 2., 4.])
    """
    g = graph_for_signal(g, values)
    values = checks.tensor("values", values, g.device)
    known, dtype = g._mask("known", known), signal_dtype(g, values)
    rows = g._rows("values", values).where(known[:, None], 0)
    checks.in_range("values", rows)
    return g._per_node(extend(g, rows.double(), known, solve_tolerance(tol, dtype)).to(dtype)).reshape(values.shape)


def extend(g: Graph, fixed: Tensor, known: Tensor, tol: float) -> Tensor:
    """The harmonic extension of `fixed`, which is 0 where not known. Edges to known nodes become shifts and sources."""
    circuit = Circuit(g, tol, anchors=known)
    tails, heads = circuit.topology.long_ends
    free, crossing = circuit.weight * ~(known[tails] | known[heads]), circuit.weight * (known[tails] ^ known[heads])
    shift = degrees(circuit.topology, crossing).where(~known, 0)
    rhs = apply_laplacian(circuit.topology, -crossing, fixed).where(~known[:, None], 0)
    return linear_solve(circuit.system, free, shift, rhs).where(~known[:, None], fixed)
