"""Eigenpairs of Laplacians."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..._autograd.constant import label_components, may_have_bridges
from ..._autograd.eigen import eigen
from ..._autograd.ties import separate_ties, value_sizes
from ..._autograd.weights import degrees
from ..._compat import is_tracked, value_range
from ..._graph import Graph, GraphLike, checks, read_graph
from ..._solvers.eigen.accuracy import Accuracy
from ..._solvers.eigen.problem import EigenProblem
from ..._solvers.eigen.ties import tie_width
from ..._solvers.operator import row_bounds
from ..compiled import shapes
from ..compiled.operators import compilable
from ..host import iterative
from ..normalize import Norm, Normalized, normalize, require_undirected, without_edges

_FAINT = 1e-5


@compilable(shapes.eigenpairs)
@iterative
def eigenpairs(
    g: GraphLike,
    k: int,
    norm: Norm = "sym",
    *,
    skip_null: bool = False,
    init: Any = None,
    tol: float | None = None,
    tau: checks.Scalar = 0,
    mass: Any = None,
) -> tuple[Tensor, Tensor]:
    """The k smallest eigenvalues of `laplacian(g, norm, tau=tau, mass=mass)`, ascending, and their vectors.

    Vectors are orthonormal for `"none"` and `"sym"`; in the inner product of D for `"rw"`, of `D⁻¹` for
    `"col"`, and of M with `mass`. Null vectors are exact: the constant one, then contrasts between
    components, largest first.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        k: the number of pairs, at most the number of nodes.
        norm: `"none"`, `"sym"`, `"rw"` or `"col"`, as for `laplacian`.
        skip_null: leave out every zero eigenvalue.
        init: `(n, k)` vectors of a similar graph, as a warm start. Signs follow them; otherwise each vector's
            largest entry is positive.
        tol: bounds each residual `‖L v − λ v‖` relative to the largest eigenvalue asked for, down to
            rounding. The default is 1e-3, or 1e-10 in float64, and less where eigenvalues crowd.
        tau: at least 0; `τI` is added to both L and D.
        mass: `(n,)` positive numbers, or a diagonal matrix M. It takes the place of `norm`: `L v = λ M v`.

    Returns:
        Values `(k,)` and vectors `(n, k)`. A batch has values `(B, k)`, and pads small graphs with zeros. Both are
        differentiable in the weights, `tau` and `mass`. At a repeated eigenvalue that holds for every loss that does
        not depend on the choice of basis; for its sake, tracked copies of a value are spread
        slightly, by at most 0.2% (1e-9 in float64).

    >>> values, vectors = ts.eigenpairs(ts.graphs.path(3), 2, "none")
    >>> values
    tensor([0., 1.])
    """
    g = require_undirected(read_graph(g))
    found = Decomposition(g, within_size(g, k), norm, skip_null=skip_null, init=init, tol=tol, tau=tau, mass=mass)
    return found.as_given(g)


def adjacency_vectors(g: Graph, k: int) -> Tensor:
    """The eigenvectors of A with the k largest eigenvalues. A constant minus A is a Laplacian with a shift."""
    parts = normalize(g, "none")
    weight, _, mass = parts.pencil()
    problem = EigenProblem(
        parts.topology, k, False, Accuracy(1e-6, tie_width(torch.float64)), torch.float64, False, 0.0
    )
    top = g._members.spread(g._members.max(parts.degree[:, None]))[:, 0]
    return eigen(problem, weight, top - parts.degree, mass, None)[1]


def default_tolerance(dtype: torch.dtype) -> float:
    return 1e-10 if dtype == torch.float64 else 1e-3


def within_size(g: Graph, k: int, what: str = "pairs") -> int:
    k = checks.integer("k", k)
    if g.batch is None and k > g.num_nodes:
        raise ValueError(f"k is too large: {k} {what} were asked of a graph with {g.num_nodes} nodes")
    return k


class Decomposition:
    """The k pairs after the first `drop`, zero-padded, to an accuracy that suits `dtype`, by default the graph's.

    Attributes:
        matrix: the `(B, k, k)` matrix of `eigen`.
        vectors: `(n, k)`, scaled as the normalization asks.
        parts: the normalized graph, which a caller who has it may pass.
        is_widened: whether `for_filters` has gone to float64.
    """

    is_widened = False

    def __init__(
        self,
        g: Graph,
        k: int,
        norm: Norm,
        *,
        drop: int = 0,
        skip_null: bool = False,
        skip_isolated: bool = False,
        init: Any = None,
        tol: float | None = None,
        tau: checks.Scalar = 0,
        mass: Any = None,
        dtype: torch.dtype | None = None,
        parts: Normalized | None = None,
    ) -> None:
        checks.affordable("k", k, max(g.num_nodes, g._members.count * k))
        self._dtype = dtype = torch.promote_types(dtype or g.dtype, torch.float32)
        accuracy = Accuracy(checks.tolerance(tol, default_tolerance(dtype)), tie_width(dtype), tol is None)
        self.parts = parts = parts or normalize(g, norm, tau, mass)
        topology, weight, working, start = parts.topology, parts.weight, parts.working_dtype(dtype), None
        if init is not None:
            init = g._rows("init", init).detach()
            if init.shape[1] != k:
                raise ValueError(f"init must have {k} columns, one per vector; got {init.shape[1]}")
            checks.in_range("init", init)
            start = torch.nn.functional.pad(parts.scale(init.to(working), parts.power - 1).detach(), (drop, 0))
        self._skips_null = bool(skip_null)
        if not g.num_nodes:
            self.matrix, self.vectors = parts.degree.new_zeros(g._members.count, k, k), parts.degree.new_zeros(0, k)
            return
        if skip_null and is_tracked(weight) and may_have_bridges(topology, weight):
            # Joining two components changes which pairs are skipped, so such an edge gets no derivative.
            labels = label_components(topology, weight)
            if parts.shift is None or value_range(parts.shift)[1] == 0:
                g = without_edges(g, lambda tails, heads: labels[tails] != labels[heads])
                self.parts = parts = normalize(g, norm, tau, mass)

        weight, shift, self._mass = parts.pencil()
        settings = bool(skip_null), accuracy, working, is_tracked(shift), 1 - parts.power, skip_isolated
        matrix, vectors, self._tied = eigen(
            EigenProblem(topology, k + drop, *settings), weight, shift, self._mass, start
        )
        self.matrix, self._orthonormal = matrix[:, drop:, drop:], vectors[:, drop:]
        self.vectors = parts.scale(self._orthonormal, 1 - parts.power)

    @classmethod
    def for_filters(cls, g: Graph, k: int, norm: Norm, **settings: Any) -> "Decomposition":
        """In float64 if need be: a filter's gradient divides by the gaps, which faint edges make tiny."""
        found = cls(g, k, norm, **settings)
        if found.vectors.dtype == torch.float64 or not is_tracked(found.matrix):
            return found
        values = found.matrix.detach().diagonal(0, 1, 2)
        if not value_range((values > 0) & (values < _FAINT * values.amax(1, keepdim=True)))[1]:
            return found
        settings["dtype"] = torch.float64
        wide = cls(g, k, norm, **settings)
        wide._dtype, wide.is_widened = found._dtype, True
        return wide

    @cached_property
    def has_ties(self) -> bool:
        """Whether derivatives may pass through a repeated eigenvalue."""
        return is_tracked(self.matrix) and bool(value_range(self._tied.triu(1))[1])

    def as_given(self, g: Graph) -> tuple[Tensor, Tensor]:
        """The values and vectors for a caller who gets both, and dropped none."""
        values, vectors, parts = self.matrix.diagonal(0, 1, 2), self.vectors, self.parts
        if g.batch is None and self._skips_null and value_range(vectors[:, -1]) == (0, 0):
            raise ValueError(f"k is too large: the graph has fewer than {values.shape[1]} nonzero eigenvalues")
        if self.has_ties:
            found = self.matrix, self._orthonormal, self._tied, self._mass
            values, vectors = separate_ties(g._members, *found, self._dtype, _movable_sizes(parts, values))
            vectors = parts.scale(vectors, 1 - parts.power)
        return g._per_graph(values.to(g.dtype, copy=True)), g._per_node(vectors.to(g.dtype, copy=True))


def decompose(g: Graph, k: int, norm: Norm, **settings: Any) -> tuple[Tensor, Tensor]:
    """The matrix and the vectors of a `Decomposition`."""
    found = Decomposition(g, k, norm, **settings)
    return found.matrix, found.vectors


def _movable_sizes(parts: Normalized, values: Tensor) -> Tensor:
    """Null eigenvalues stay exactly 0, unless a shift or an edge of weight 0 can move them."""
    topology, (weight, shift, mass) = parts.topology, parts.pencil()
    unit = topology.members.max(row_bounds(parts.degree, shift, mass).detach()[:, None])
    moves = torch.full_like(unit, parts.shift is not None and is_tracked(shift))
    if may_have_bridges(topology, weight):
        labels, (tails, heads) = label_components(topology, weight), topology.long_ends
        # Normalization gives an isolated node's edges no derivative.
        is_open = (parts.degree > 0) | (parts.mass is None)
        is_bridge = (labels[tails] != labels[heads]) & is_open[tails] & is_open[heads]
        moves = moves + topology.members.sum(degrees(topology, is_bridge.double()))[:, None]
    sizes = value_sizes(values, 1e-14 * unit, unit * (moves > 0))
    return sizes * ((values > 0) | (moves > 0))


def apply_function(matrix: Tensor, derivatives: Sequence[Tensor], x: Tensor) -> Tensor:
    """`f(matrix) x` for the matrix of `decompose`, from f and optionally f′ and f″ on its diagonal, as `(B, k, ·)`.

    Tied eigenvalues couple in their derivatives, and there a divided difference becomes a slope: the Taylor
    terms in the coupling are zero in value and supply the first two derivatives.
    """
    if len(derivatives) == 1:
        return derivatives[0] * x
    (value, slope, bend), coupling = derivatives, matrix - matrix.diagonal(0, 1, 2).diag_embed()
    coupled = coupling @ x
    return value * x + (slope * coupled + coupling @ (slope * x) + bend * (coupling @ coupled)) / 2
