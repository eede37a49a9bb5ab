"""Exact resistances: from a table of all pairs where that is affordable, else by one solve for each pair."""

from functools import partial

import torch
from torch import Tensor

from ..._autograd.constant import constant, with_derivative_of
from ..._compat import is_tracked, untracked
from ..._graph import Segments, Structure, Topology
from ..._solvers.linear.laplacian import resistance_table
from .circuit import Circuit

MAX_SOLVED_ENTRIES = 2**30


def suits_elimination(topology: Structure, groups: Segments, solves: int) -> bool:
    """Whether eliminating each group exactly is cheaper than that many iterative solves."""
    fits = groups.largest * len(groups.of_node) <= topology.thresholds.table_entries
    return fits and (groups.largest <= topology.thresholds.eliminated_nodes or 8 * solves >= groups.largest)


def refuse_quadratic(solves: int, nodes: int, alternative: str) -> None:
    if solves * nodes > MAX_SOLVED_ENTRIES:
        raise ValueError(
            f"the exact answer takes {solves} solves on {nodes} nodes, and their product is limited to "
            f"{MAX_SOLVED_ENTRIES}; pass {alternative} for an estimate"
        )


def unit_rhs(groups: Segments, first: int, count: int) -> Tensor:
    """Column c has a 1 at the node of rank `first + c` in every group."""
    return (groups.rank[:, None] == torch.arange(first, first + count, device=groups.rank.device)).double()


def with_derivative(circuit: Circuit, groups: Segments, values: Tensor, tails: Tensor, heads: Tensor) -> Tensor:
    """Give the resistances of pairs within groups the derivatives of `L⁺_ii + L⁺_jj − 2 L⁺_ij`.

    The values themselves come from elimination, since that difference cancels where weights are widely spread.
    """
    circuit.require_attachment().system.exact = True
    inverse = circuit.solve(unit_rhs(groups, 0, groups.largest))
    own = inverse.gather(1, groups.rank[:, None])[:, 0]
    across = inverse.flatten().index_select(0, tails * groups.largest + groups.rank[heads])
    rough = (own.index_select(0, tails) + own.index_select(0, heads) - 2 * across) * values.isfinite()
    return with_derivative_of(rough, values)


def exact_resistances(circuit: Circuit, pairs: Topology) -> Tensor:
    """Of each distinct pair. Those across components get any value, with a finite derivative."""
    pieces, (tails, heads) = circuit.listed.pieces, pairs.long_ends
    with untracked():
        heads = heads.where(pieces.of_node[tails] == pieces.of_node[heads], tails)
        # Pairs in different pieces share a column.
        asked = Segments(pieces.of_node[tails], pieces.count)
    if suits_elimination(circuit.listed, pieces, asked.largest):
        with untracked():
            areas = pieces.sizes.square()
            row_starts = (areas.cumsum(0) - areas)[pieces.of_node] + pieces.rank * pieces.sizes[pieces.of_node]
            entries, size = row_starts[tails] + pieces.rank[heads], int(areas.sum())
        table = partial(resistance_table, circuit.listed, pieces, row_starts, size, torch.float64)
        values = constant(lambda weight: table(weight)[entries], circuit.weight)
        return with_derivative(circuit, pieces, values, tails, heads) if is_tracked(circuit.weight) else values
    refuse_quadratic(asked.largest, pairs.num_nodes, "eps or dim")

    def dipoles(first: int, count: int) -> Tensor:
        with untracked():
            chosen = ((asked.rank >= first) & (asked.rank < first + count)).nonzero()[:, 0]
            rhs_block, column = (
                torch.zeros(pairs.num_nodes, count, dtype=torch.float64, device=tails.device),
                asked.rank[chosen] - first,
            )
            rhs_block[tails[chosen], column] = 1
            rhs_block[heads[chosen], column] -= 1
            return rhs_block

    return circuit.require_attachment().energies(pieces, asked.largest, dipoles)[asked.of_node, asked.rank]
