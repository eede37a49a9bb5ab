"""Semi-supervised classification from a few labelled nodes."""

from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from ..._autograd.constant import constant
from ..._autograd.solve import linear_solve
from ..._compat import value_range
from ..._graph import Graph, GraphLike, Topology, checks
from ..._graph.convert import graph_for_signal
from ..._solvers.linear.laplacian import FAINTEST, RowwiseSystem
from ..compiled import shapes
from ..compiled.operators import compilable
from ..diffusion.diffusions import MIN_TELEPORT
from ..host import iterative
from ..normalize import normalize, require_undirected, signal_dtype
from .circuit import Circuit, solve_tolerance
from .solve import extend

Method = Literal["poisson", "harmonic", "consistency", "soft"]
METHODS = get_args(Method)


def label_values(g: Graph, labels: Any, num_classes: int | None, known: Any = None) -> tuple[Tensor, Tensor]:
    """`(n, classes)` in float64 with zero rows at unknown nodes, and the mask of the known ones."""
    labels = checks.tensor("labels", labels, g.device)
    rows, mask = g._rows("labels", labels), None if known is None else g._mask("known", known)
    if labels.dim() == len(g._node_shape) + 1 and (labels.is_floating_point() or rows.shape[1] > 1):
        if num_classes not in (None, rows.shape[1]):
            raise ValueError(f"labels has {rows.shape[1]} columns, but num_classes is {num_classes}")
        rows = rows if mask is None else rows.where(mask[:, None], 0)
        checks.in_range("labels", rows)
        return rows.double(), (rows != 0).any(1) if mask is None else mask
    classes = g._column("labels", labels)
    classes = classes if classes.is_floating_point() else classes.long()
    classes = checks.index_tensor("labels of shape (n,)", classes if mask is None else classes.where(mask, -1))
    if num_classes is None and (num_classes := int(value_range(classes)[1]) + 1 if len(classes) else 0) < 1:
        raise ValueError("labels has no labelled node; label some, or pass num_classes")
    checks.in_range("labels", classes, -1, (num_classes := checks.integer("num_classes", num_classes)) - 1)
    if num_classes * g.num_nodes > checks.MAX_RESULT_ENTRIES:
        raise ValueError(f"labels implies {num_classes} classes, over the limit of 2**31 scores; number them from 0")
    return (classes[:, None] == torch.arange(num_classes, device=g.device)).double(), classes >= 0


@compilable(shapes.scores)
@iterative
def propagate_labels(
    g: GraphLike,
    labels: Any,
    method: Method = "poisson",
    *,
    num_classes: int | None = None,
    known: Any = None,
    teleport: checks.Scalar = 0.15,
    fidelity: checks.Scalar = 1,
    tol: float | None = None,
) -> Tensor:
    """Spread a few labels Y over the graph, as scores whose largest in a row is the predicted class.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        labels: `(n,)` classes, −1 meaning unknown; or values Y of shape `(n, classes)`, a zero row meaning unknown.
        method: `"poisson"` solves `L u = Y − mean label` at labelled nodes, and works with one label a class;
            `"harmonic"` fixes the labels; `"consistency"` is `ppr(g, Y, teleport)`, with rows below 1e-19 (1e-154 in
            float64) scaled up to that; `"soft"` solves `(L + fidelity S) u = fidelity Y`, with S the mask of
            labelled nodes.
        num_classes: by default one more than the largest label.
        known: `(n,)`, a boolean mask of the labels to use, such as a training mask.
        teleport: in `[1e-10, 1]`, for `"consistency"`.
        fidelity: above 0, for `"soft"`.
        tol: as for `solve`. For `"consistency"` it holds in each row.

    Returns:
        `(n, classes)` scores, 0 on a component with no label. They are differentiable in Y, the weights, `teleport`
        and `fidelity`.

    >>> ts.propagate_labels(ts.graphs.path(4), torch.tensor([0, -1, -1, 1])).argmax(1)
    tensor([0, 0, 1, 1])
    """
    checks.one_of("method", method, METHODS)
    g = require_undirected(graph_for_signal(g, labels))
    (values, known), dtype = (
        label_values(g, labels, num_classes, known),
        signal_dtype(g, checks.tensor("labels", labels)),
    )
    tol = solve_tolerance(tol, dtype)
    if method == "consistency":
        scores = _consistency(g, values, checks.scalar("teleport", teleport, g.device, MIN_TELEPORT, 1), tol, dtype)
    elif method == "soft":
        fidelity = checks.scalar("fidelity", fidelity, g.device, 0, strict=True)
        scores = Circuit(g, tol, fidelity * known).solve(fidelity * values)
    else:
        scores = (
            extend(g, values, known, tol)
            if method == "harmonic"
            else _poisson(Circuit(g, tol, by_degree=True), values, known)
        )
    return g._per_node(scores.to(dtype, copy=True))


def _consistency(g: Graph, values: Tensor, teleport: Tensor, tol: float, dtype: torch.dtype) -> Tensor:
    """`ppr` of the values. It fades exponentially away from them, so each row is solved to its own scale."""
    parts = normalize(g := g._listed(), "sym")
    system, rhs = RowwiseSystem(parts.topology, tol), teleport * parts.scale(values, 0.5)
    u = linear_solve(system, (1 - teleport) * parts.weight, teleport * parts.pencil()[2], rhs)
    scores, members = parts.scale(u, 0.5), parts.topology.members
    if not g.num_nodes:
        return scores
    sizes = u.detach().abs().amax(1)
    is_solved = sizes > FAINTEST * members.spread(members.max(sizes[:, None])[:, 0])
    if not value_range(is_solved)[0]:
        nearest = constant(partial(_nearest_of, g._topology), (1 - teleport) * parts.weight, is_solved)
        scores = (scores * is_solved[:, None]).gather(0, nearest[:, None].expand_as(scores))
    sizes = scores.detach().abs().amax(1, keepdim=True)
    return scores * (torch.finfo(dtype).tiny ** 0.5 / sizes.where(sizes > 0, 1.0)).clamp_min(1)


def _nearest_of(topology: Topology, weight: Tensor, chosen: Tensor) -> Tensor:
    """For each node, the chosen one that is the fewest edges away; itself if there is none."""
    import scipy.sparse as sp
    from scipy.sparse.csgraph import dijkstra

    nodes, ends = np.arange(topology.num_nodes), topology.ends[:, weight > 0].numpy(force=True)
    edges = sp.csr_array((np.ones(ends.shape[1]), ends), (len(nodes),) * 2)
    found = dijkstra(edges, False, nodes[chosen.numpy(force=True)], True, min_only=True)[2]
    return torch.from_numpy(np.where(found < 0, nodes, found)).to(weight.device)


def _poisson(circuit: Circuit, values: Tensor, known: Tensor) -> Tensor:
    labelled, degree = known.double()[:, None], circuit.degree[:, None]
    count = circuit.totals(labelled)
    mean = circuit.totals(values) / count.clamp_min(1)
    u, volume = circuit.solve(torch.addcmul(values, labelled, mean, value=-1)), circuit.totals(degree)
    u = u - circuit.totals(degree / volume.where(volume > 0, 1) * u)
    # Where all labels agree there is no source, and the component takes their mean.
    classes = values.argmax(1, keepdim=True) * labelled
    agree = circuit.totals(labelled * (classes - circuit.totals(classes) / count.clamp_min(1)).abs()) == 0
    return torch.addcmul(u, agree.double(), mean)
