"""A graph as an electrical network: what solves, resistances and label propagation share."""

from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor

from ..._autograd.constant import constant, label_components, may_have_bridges
from ..._autograd.solve import inverse_form, linear_solve
from ..._autograd.weights import structure_of
from ..._compat import is_tracked
from ..._graph import Graph, Segments, Topology, checks
from ..._solvers.linear.laplacian import SymmetricSystem, refuse_loose_clusters
from ..blocks import in_blocks
from ..normalize import require_undirected, with_loops


def solve_tolerance(tol: float | None, dtype: torch.dtype) -> float:
    return checks.tolerance(tol, 1e-12 if dtype == torch.float64 else 1e-5)


class Circuit:
    """`L + diag(shift)` in float64, factored once for all solves and their derivatives.

    Results jump when an absent edge joins a component that has no `anchors` to another, so that edge gets no
    derivative. The anchors are the nodes with a shift, unless they are given.
    """

    def __init__(
        self, g: Graph, tol: float, shift: Tensor | None = None, anchors: Tensor | None = None, by_degree: bool = False
    ) -> None:
        self.graph, (self.topology, self.weight, self._loops) = require_undirected(g), structure_of(g)
        self.shift = torch.zeros(g.num_nodes, dtype=torch.float64, device=g.device) if shift is None else shift
        self.system = SymmetricSystem(self.topology, tol, by_degree)
        self._has_absent = may_have_bridges(self.topology, self.weight)
        if self._has_absent and is_tracked(self.weight):
            held = self.totals(self.shift.detach() if anchors is None else anchors.double()) > 0
            tails, heads = self.topology.long_ends
            self.weight = self.weight * (self.joins(tails, heads) | held[tails] & held[heads])

    @cached_property
    def labels(self) -> Tensor:
        """Each node's component along the positive weights."""
        return label_components(self.topology, self.weight) if self._has_absent else self.topology.pieces.of_node

    @cached_property
    def degree(self) -> Tensor:
        return with_loops(self.topology, self.weight, self._loops)

    def joins(self, tails: Tensor, heads: Tensor) -> Tensor:
        return self.labels[tails] == self.labels[heads]

    def totals(self, x: Tensor) -> Tensor:
        """Something that broadcasts as the sum of x over each node's component."""
        if not self._has_absent:
            return self.topology.pieces.spread(self.topology.pieces.sum(x)).expand_as(x)
        return x.new_zeros(x.shape).index_add(0, self.labels, x)[self.labels]

    @property
    def listed(self) -> Topology:
        """The topology, of a graph that is held as an edge list."""
        assert isinstance(self.topology, Topology)
        return self.topology

    def require_attachment(self) -> "Circuit":
        """Call before solving for currents that stay inside clusters."""
        constant(partial(refuse_loose_clusters, self.listed), self.weight)
        return self

    def solve(self, right: Tensor) -> Tensor:
        return linear_solve(self.system, self.weight, self.shift, right)

    def energies(self, groups: Segments, columns: int, rhs_block: Callable[[int, int], Tensor]) -> Tensor:
        """`(groups, columns)`: `bᵀ L⁺ b`, where `rhs_block(first, count)` makes some columns of b."""

        def block(first: int, count: int, weight: Tensor) -> Tensor:
            return inverse_form(self.system, groups, weight, self.shift, rhs_block(first, count))

        return torch.cat(list(in_blocks(block, columns, self.graph.num_nodes, self.weight)), 1)
