"""Random projections whose squared distances estimate effective resistances."""

import math
from functools import reduce

import torch
from torch import Tensor

from ..._autograd.apply import edge_form
from ..._autograd.draws import under_draw
from ..._autograd.first_order import once_differentiable
from ..._autograd.signs import random_currents
from ..._autograd.solve import linear_solve
from ..._compat import is_tracked, untracked, value_range
from ..._graph import Graph, GraphLike, Segments, Topology, checks, read_graph
from ..blocks import in_blocks
from ..compiled import shapes
from ..compiled.operators import compilable
from ..host import public
from ..randomness import random_bytes, seeded
from .circuit import Circuit, solve_tolerance

_FAINT = 1 / 32
_FAILURE = 0.01
_REFUSAL = (
    "a sketch has first derivatives only where an edge weighs at most 1/32 of its ends' degrees; "
    "use exact resistances, or kirchhoff_index with samples"
)


def sketch_tolerance(g: Graph, tol: float | None) -> float:
    """Every mode of a sketch holds `1 / n` of its energy, and none may be lost."""
    loose = min(1e-3, 0.01 / math.sqrt(g.num_nodes + 1))
    return solve_tolerance(loose if tol is None and g.dtype != torch.float64 else tol, g.dtype)


def dimension_for(eps: float, pairs: int) -> int:
    """Chernoff's bound for the chi-squared tail, which signs obey too, summed over the pairs."""
    return math.ceil(2 * math.log(2 * max(pairs, 1) / _FAILURE) / max(eps - math.log1p(eps), 1e-30))


class Sketch:
    """Columns of `L⁺ Bᵀ W^½ Q` for random signs Q. Their covariance is `L⁺`.

    The root makes the derivative in a faint weight mostly noise, and infinite at 0. There the root is held fixed and
    the weight counts half in L, which changes the covariance by the same amount, to first order.
    """

    def __init__(self, circuit: Circuit, dim: int, generator: torch.Generator | None) -> None:
        self.circuit, self.dim, topology, weight = circuit.require_attachment(), dim, circuit.listed, circuit.weight
        if dim * max(topology.num_pairs // 64, 1) > checks.MAX_RESULT_ENTRIES:
            raise ValueError(f"a sketch of dimension {dim} is too large for this graph; lower dim, or raise eps")
        with untracked():  # Each graph of a batch gets the draws that it would get alone.
            edges = Segments(topology.members.of_node.index_select(0, topology.ends[0]), topology.members.count)
            self.codes = random_bytes(seeded(generator), weight.device, edges.largest, -(-dim // 8))
            self.codes = self.codes[edges.rank] if edges.count > 1 else self.codes
            del edges
        self.weight, self.roots = weight, weight.detach().sqrt()
        if is_tracked(weight):
            weight = under_draw(weight, self.codes[:64])
            degree = circuit.degree.detach()
            faint = weight <= _FAINT * torch.minimum(*(degree.index_select(0, nodes) for nodes in topology.long_ends))
            if len(faint) and value_range(faint)[1]:
                weight = once_differentiable(weight, _REFUSAL)
            self.weight = torch.where(faint, (weight + weight.detach()) / 2, weight)
            self.roots = torch.where(faint, self.roots, weight.where(~faint, 1).sqrt())

    def columns(self, first: int, count: int, weight: Tensor) -> Tensor:
        with untracked():
            codes = self.codes[:, first // 8 : -(-(first + count) // 8)].contiguous()
        rhs = random_currents(self.circuit.listed, codes, self.roots)[:, :count]
        return linear_solve(self.circuit.system, weight, self.circuit.shift, rhs)

    def squared_distances(self, pairs: Topology) -> Tensor:
        def block(first: int, count: int, weight: Tensor) -> Tensor:
            z = self.columns(first, count, weight)
            return edge_form(pairs, z, z)

        return reduce(torch.add, in_blocks(block, self.dim, pairs.num_nodes, self.weight)) / self.dim


@compilable(shapes.per_node("dim"))
@public
def resistance_embedding(
    g: GraphLike, dim: int, *, generator: torch.Generator | None = None, tol: float | None = None
) -> Tensor:
    """The sketch `L⁺ Bᵀ W^½ Q / √dim` for random signs Q, whose squared distances estimate resistances without bias.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        dim: the number of columns. Estimates have a relative standard deviation of at most `√(2 / dim)`.
        generator: for the signs. Without one, results repeat; when learning, pass one so that every call draws anew.
        tol: as for `solve`; by default at most 1e-3, or 1e-12 in float64.

    Returns:
        `(n, dim)`, with each component centred on 0. It is differentiable in the weights, zero ones included. Second
        derivatives raise if an edge weighs at most 1/32 of its ends' degrees.

    >>> z = ts.resistance_embedding(ts.graphs.path(3), 8)
    >>> (z[0] - z[1]).square().sum()
    tensor(1.0000)
    """
    g, dim = read_graph(g), checks.integer("dim", dim)
    checks.affordable("dim", dim, g.num_nodes)
    sketch = Sketch(Circuit(g._listed(), sketch_tolerance(g, tol)), dim, generator)
    return g._per_node(
        (sketch.columns(0, dim, sketch.weight).to(torch.promote_types(g.dtype, torch.float32)) * dim**-0.5).to(g.dtype)
    )
