"""Effective resistances, and what is built from them."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._autograd.constant import constant
from ..._autograd.draws import under_draw
from ..._compat import is_tracked, untracked, value_range
from ..._graph import Graph, GraphLike, Topology, checks, read_graph
from ..._solvers.linear.laplacian import resistance_table
from ..compiled import shapes
from ..compiled.operators import compilable
from ..host import public
from ..parts import simplified
from ..randomness import draw_seed, seeded, uniform
from .circuit import Circuit, solve_tolerance
from .exact_resistance import (
    exact_resistances,
    refuse_quadratic,
    suits_elimination,
    unit_rhs,
    with_derivative,
)
from .sketch import Sketch, dimension_for, sketch_tolerance

Generator = torch.Generator | None
_SPARSIFIER_DIM = 64
MAX_TABLE_ENTRIES = 2**27


def _resistances(
    g: Graph, pairs: Any, eps: float | None, dim: int | None, generator: Generator, tol: float | None
) -> tuple[Circuit, Tensor, Tensor, Tensor]:
    """The circuit, and each pair's first node, its resistance or else 0, and whether a path joins it."""
    if eps is not None and dim is not None:
        raise ValueError("pass eps or dim, not both")
    g = g._listed()
    listed, asked = g.edge_index.long(), g._topology
    if pairs is not None:
        listed = g._own_nodes("pairs", checks.node_pairs("pairs", pairs, g.device))
        asked = Topology.checked(listed, g.num_nodes, None, False)
    if eps is not None:
        dim = dimension_for(checks.number("eps", eps, 0, 1, strict=True), asked.num_pairs)
        dim = dim if dim < min(asked.num_pairs, g._topology.pieces.largest) else None
    if dim is None:
        circuit = Circuit(g, solve_tolerance(tol, g.dtype), by_degree=True)
        distinct = exact_resistances(circuit, asked)
    else:
        circuit = Circuit(g, sketch_tolerance(g, tol), by_degree=True)
        distinct = Sketch(circuit, checks.integer("dim", dim), generator).squared_distances(asked)
    joined = circuit.joins(*listed)
    values = torch.nn.functional.pad(distinct, (0, asked.has_loops * g.num_nodes)).index_select(0, asked.pair_of)
    return circuit, listed[0], values.where(joined, 0), joined


def _as_asked(g: Graph, pairs: Any, values: Tensor) -> Tensor:
    return (g._per_edge(values) if pairs is None else values).to(g.dtype)


@compilable(shapes.resistances)
@public
def resistance(
    g: GraphLike,
    pairs: Any = None,
    *,
    eps: float | None = None,
    dim: int | None = None,
    generator: Generator = None,
    tol: float | None = None,
) -> Tensor:
    """The effective resistance `(e_i − e_j)ᵀ L⁺ (e_i − e_j)` of pairs of nodes. It is exact up to `2³⁰` nodes × pairs.

    Args:
        g: an undirected graph, in any form that `as_graph` takes. Weights are conductances.
        pairs: `(2, count)` or `(count, 2)`; by default the listed edges. Exactly two pairs must be a list of tuples, or
            a tensor with a pair in each column.
        eps: in `(0, 1]`; estimate all results within a factor `1 ± eps`, 99 times in 100.
        dim: estimate them from that many solves, with a relative standard deviation of at most `√(2 / dim)`.
        generator: for the estimate's probes. Without one, results repeat.
        tol: as for `solve`.

    Returns:
        `(count,)`, with `inf` across components. It is differentiable in the weights, zero ones included.

    >>> ts.resistance(ts.graphs.cycle(4), torch.tensor([[0, 0], [1, 2]]))
    tensor([0.7500, 1.0000])
    """
    g = read_graph(g)
    _, _, values, joined = _resistances(g, pairs, eps, dim, generator, tol)
    return _as_asked(g, pairs, values.where(joined, math.inf))


@public
def commute_time(
    g: GraphLike,
    pairs: Any = None,
    *,
    eps: float | None = None,
    dim: int | None = None,
    generator: Generator = None,
    tol: float | None = None,
) -> Tensor:
    """The expected steps of a walk there and back: `resistance` times the volume of the pair's component.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        pairs, eps, dim, generator, tol: as for `resistance`.

    Returns:
        `(count,)`, with `inf` across components. It is differentiable in the weights.

    >>> ts.commute_time(ts.graphs.path(3), torch.tensor([[0], [2]]))
    tensor([8.])
    """
    g = read_graph(g)
    circuit, tails, values, joined = _resistances(g, pairs, eps, dim, generator, tol)
    return _as_asked(g, pairs, (values * circuit.totals(circuit.degree)[tails]).where(joined, math.inf))


@public
def leverage_scores(
    g: GraphLike,
    *,
    eps: float | None = None,
    dim: int | None = None,
    generator: Generator = None,
    tol: float | None = None,
) -> Tensor:
    """Weight times `resistance` for each listed edge: its chance of being in a random spanning tree.

    An edge's listings share its score, so the scores sum to the nodes minus the components.

    >>> ts.leverage_scores(ts.graphs.cycle(4))
    tensor([0.7500, 0.7500, 0.7500, 0.7500])
    """
    g = read_graph(g)
    values = _resistances(g, None, eps, dim, generator, tol)[2]
    return _as_asked(g, None, values * g._listed_weight() * g._topology.share)


@public
def resistance_matrix(g: GraphLike) -> Tensor:
    """`(n, n)`: the resistances of all pairs. A batch gives `(B, N, N)` for its largest size N, padded with zeros.

    The result is limited to `2²⁷` entries, which is one graph of 11,585 nodes. Differentiable in the weights.

    >>> ts.resistance_matrix(ts.graphs.path(3))
    tensor([[0., 1., 2.],
            [1., 0., 1.],
            [2., 1., 0.]])
    """
    g = read_graph(g)._listed()
    members = g._members
    size = members.largest
    if members.count * size**2 > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"{members.count} × {size} × {size} resistances are over the limit of {MAX_TABLE_ENTRIES}; use "
            "resistance for chosen pairs, or resistance_embedding"
        )
    circuit = Circuit(g, solve_tolerance(None, g.dtype), by_degree=True)
    with untracked():
        row_starts = (members.of_node * size + members.rank) * size
    table = partial(resistance_table, g._topology, members, row_starts, members.count * size**2, g.dtype)
    values = constant(table, circuit.weight)
    if is_tracked(circuit.weight):
        with untracked():
            tails, ranks = (torch.arange(size, device=g.device) < members.sizes[members.of_node, None]).nonzero().T
            heads = members.order[members.starts[members.of_node[tails]] + ranks]
            entries = row_starts[tails] + ranks
        values = values.scatter(
            0, entries, with_derivative(circuit, members, values[entries], tails, heads).to(g.dtype)
        )
    values = values.view(members.count, size, size)
    if g._view is not None:
        whole = g._view.graph._members
        with untracked():  # Each of the caller's nodes reads its own row, or one of zeros.
            rows = members.rank.new_full((members.count, whole.largest), size)
            rows[members.of_node, whole.rank[g._view.nodes]] = members.rank
        padded, each = torch.nn.functional.pad(values, (0, 1, 0, 1)), torch.arange(members.count, device=g.device)
        values = padded[each[:, None, None], rows[:, :, None], rows[:, None, :]]
    return g._per_graph(values)


@public
def kirchhoff_index(
    g: GraphLike, *, samples: int | None = None, generator: Generator = None, tol: float | None = None
) -> Tensor:
    """The sum of the resistances over `i < j`, which is `n Tr L⁺`; `inf` if the graph is disconnected.

    Exact up to 32,768 nodes. With `samples`, an unbiased estimate from that many random probes, with a relative
    standard deviation of at most `√(2 / samples)`. Differentiable in the weights, zero ones included; when learning,
    pass a `generator` so that every call draws new probes.

    >>> ts.kirchhoff_index(ts.graphs.path(3))
    tensor(4.)
    """
    g = read_graph(g)
    circuit, members = Circuit(g, solve_tolerance(tol, g.dtype)), g._members
    connected = members.sum(circuit.totals(torch.ones_like(circuit.shift))) == members.sizes.square()
    if samples is None:
        size = int(value_range(members.sizes * connected)[1]) if members.count else 0
        refuse_quadratic(size, g.num_nodes, "samples")
        circuit.system.exact = suits_elimination(circuit.topology, members, size)
        trace = circuit.energies(members, size, partial(unit_rhs, members)).sum(1)
    else:
        samples, generator = checks.integer("samples", samples), seeded(generator)
        seed = draw_seed(generator)

        def probes(first: int, count: int) -> Tensor:
            # A block is drawn again in the backward pass. Each graph gets the draws it would get alone.
            draws = uniform(torch.Generator().manual_seed(seed + first), g.device, members.largest, count)
            return (draws < 0.5).double().mul_(2).sub_(1)[members.rank]

        trace = under_draw(circuit.energies(members, samples, probes).mean(1), torch.tensor(seed, device="cpu"))
    return g._per_graph((members.sizes * trace).where(connected, math.inf).to(g.dtype))


@public
def sparsify(g: GraphLike, eps: float, *, generator: Generator = None) -> Graph:
    """A sample of the edges, reweighted so that `(1 − eps) L ⪯ L̃ ⪯ (1 + eps) L` with high probability.

    About `2 n ln(20 n) / eps²` edges are left at most, each listed once; self loops stay. The new weights are
    differentiable in the old, with the sampling held fixed.

    >>> ts.sparsify(ts.graphs.clique(400), 0.9).num_edges < 12_000
    True
    """
    g, eps = read_graph(g), checks.number("eps", eps, 0, 1, strict=True)
    generator, topology, simple = seeded(generator), g._topology, simplified(g)
    dim = None if suits_elimination(topology, topology.pieces, 0) else _SPARSIFIER_DIM
    fixed, (tails, heads) = simple.with_weight(simple.weight.detach()), simple.edge_index
    leverage = leverage_scores(fixed, dim=dim, generator=generator, tol=sketch_tolerance(g.to(torch.float32), None))
    # The matrix Chernoff bound, for a failure once in 20 times. It is far from tight.
    size = topology.pieces.sizes[topology.pieces.of_node[tails]]
    chance = (leverage * (20 * size).log() / ((1 + eps) * math.log1p(eps) - eps)).clamp_max(1)
    chance = chance.where(tails != heads, fixed.weight.sign())
    kept = uniform(generator, g.device, len(chance)) < chance
    weight = (under_draw(simple.weight[kept], kept) / chance[kept]).to(g.dtype)
    edges, whole = g._callers_nodes(simple.edge_index[:, kept].long()), g if g._view is None else g._view.graph
    return Graph(edges, weight, whole.num_nodes, batch=whole.batch)._laid_out_as(whole)
