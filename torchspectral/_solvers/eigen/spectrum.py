"""The smallest pairs of `(L + diag(shift)) v = λ M v` for each member of a batch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._graph import DenseTopology, Segments, Topology
from ..null_space import NullSpace
from ..operator import Operator
from .dense import DenseEigen
from .problem import EigenProblem
from .signs import chosen_signs
from .sparse import SparseEigen
from .stacked import StackedSpectrum
from .start import block_width

MAX_DENSE_NODES = 20_000


def spectrum_of(problem: EigenProblem, weight: Tensor, shift: Tensor, mass: Tensor, init: Tensor | None) -> Any:
    """A `Spectrum`, or something that offers the same."""
    topology = problem.topology
    if problem.skip_isolated:
        return LinkedSpectrum(problem, weight, shift, mass, init)
    if isinstance(topology, DenseTopology):
        is_split = topology.may_have_bridges(weight)
        if not is_split and (found := StackedSpectrum(problem, weight, shift, mass, init)).is_found:
            return found
        topology, weight = topology.sparse(weight)
        problem = replace(problem, shift_varies=problem.shift_varies or is_split)  # Either moves the null vectors.
    return Spectrum(problem, topology, weight, shift, mass, init)


class Spectrum:
    """`values` `(B, k)` in float64, M-orthonormal `vectors` `(n, k)`, and `labels` `(B, k)` that tied values share."""

    def __init__(
        self,
        problem: EigenProblem,
        topology: Topology,
        weight: Tensor,
        shift: Tensor,
        mass: Tensor,
        init: Tensor | None,
    ) -> None:
        self.problem, self.topology, k = problem, topology, problem.k
        members, floor, skip_null = topology.members, weight.new_zeros(topology.members.count), problem.skip_null
        if shifted := bool(shift.any()):
            # What all eigenvalues share moves no vector. Taking it out lets tolerances and ties see the rest.
            ratio, skip_null = shift / mass, False
            floor = members.min(ratio)
            shift = (ratio - members.spread(floor)) * mass
        self.null = NullSpace(Segments(*topology.components(weight)), mass)
        self.members = members
        self.has_null = members.sum(shift.abs()).numpy(force=True) == 0 if shifted else np.ones(members.count, bool)
        # The counts for each member are on the host.
        sizes, owners = members.sizes.numpy(force=True), self.null.owners(members).numpy(force=True)
        nullity = np.bincount(owners, minlength=members.count) * self.has_null
        shown = np.minimum(nullity, 0 if skip_null else k)
        self._raised = weight.new_zeros(members.count, k)  # Eigenvalues, less the floor.
        self.vectors = weight.new_zeros(topology.num_nodes, k, dtype=problem.dtype)
        self.labels = members.sizes.new_full((members.count, k), -1)

        # Iterating pays only while three blocks fit well within the space that is searched.
        wanted = np.minimum(k - shown, sizes - nullity)
        small = ((sizes <= self._dense_limit()) | (sizes - nullity <= 6 * block_width(k))) & (sizes > 0)
        self.dense = None
        if small.any():
            kept = self._without_surplus(weight) if (nullity > k).any() else members
            kept_sizes = kept.sizes.numpy(force=True)[: members.count]
            if (largest := kept_sizes[small].max()) > MAX_DENSE_NODES:
                raise ValueError(
                    f"k is too large: {k} pairs of {largest} nodes need a dense decomposition, which is limited "
                    f"to {MAX_DENSE_NODES} nodes. Keep k below an eighth of the nodes"
                )
            chosen, first = np.flatnonzero(small), (nullity - sizes + kept_sizes) * skip_null
            pencil = weight, shift, mass
            self.dense = dense = DenseEigen(
                topology, kept, *pencil, self.null, self.has_null, chosen, first, k, problem.accuracy.ties
            )
            self._raised[dense.members], self.labels[dense.members] = dense.values, dense.labels
            self.vectors[dense.nodes] = dense.vectors.to(problem.dtype)

        # A null vector has a derivative outside the null space only through a shift or a zero-weight bridge.
        self.null_moves = (
            self.has_null.any() and not skip_null and (shifted or problem.shift_varies or self._is_bridged())
        )
        wanted = np.minimum(wanted.clip(1), sizes - nullity) if self.null_moves else wanted
        self.sparse: list[tuple[Tensor | slice, int, SparseEigen]] = []
        large = np.flatnonzero(~small & (wanted > 0)).tolist()
        for member, (nodes, operator) in zip(large, self._operators(large, weight, shift, mass), strict=True):
            lead, count = int(shown[member]), int(wanted[member])
            start = None if init is None or lead == k else init[nodes, lead : lead + count]
            solver = SparseEigen(operator.in_precision(problem.dtype), count, problem.accuracy, start)
            self.sparse.append((nodes, lead, solver))
            if lead < k:
                own = slice(lead, lead + count)
                self._raised[member, own], self.labels[member, own] = solver.values, solver.labels
                self.vectors[nodes, own] = solver.vectors.to(problem.dtype)

        column = np.arange(k)
        if width := int(shown.max(initial=0)):
            is_null = members.spread(
                torch.from_numpy(column[:width] < shown[:, None]).to(weight.device, non_blocking=True)
            )
            self.vectors[:, :width] = self.null.basis(members, width, problem.dtype).where(
                is_null, self.vectors[:, :width]
            )
        self.values = self._raised + floor[:, None]
        if (padding := column >= (sizes - nullity + shown)[:, None]).any():
            is_real, unique = (torch.from_numpy(part).to(weight.device) for part in (~padding, -2 - column))
            self.labels, self.values = self.labels.where(is_real, unique), self.values * is_real
        self.vectors *= members.spread(
            chosen_signs(members, self.vectors, mass, init, problem.readout, problem.accuracy.ties)
        )

    def _dense_limit(self) -> np.ndarray | float:
        """Iterating costs more with more edges, and decompositions of a batch run side by side."""
        topology, members = self.topology, self.members
        nodes, overhead = topology.thresholds.eigh_nodes, topology.thresholds.iteration_overhead
        if members.count == 1 or members.largest <= nodes:
            return nodes * (1 + (members.count == 1) * topology.num_pairs / overhead) ** (1 / 3)
        pairs = members.of_node.index_select(0, topology.ends[0]).bincount(minlength=members.count)
        return nodes * (2 + 2 * pairs.numpy(force=True) / overhead) ** (1 / 3)

    def _without_surplus(self, weight: Tensor) -> Segments:
        """The members, with their isolated nodes beyond the first k moved to one more."""
        members, is_isolated = self.members, self.topology.degrees(weight) == 0
        isolated = Segments(members.of_node.where(is_isolated, members.count), members.count + 1)
        is_surplus = is_isolated & (isolated.rank >= self.problem.k)
        return Segments(members.of_node.where(~is_surplus, members.count), members.count + 1)

    def _is_bridged(self) -> bool:
        tails, heads = self.topology.ends
        return self.null.count > self.members.count and bool((self.null.labels[tails] != self.null.labels[heads]).any())

    def _operators(
        self, chosen: list[int], weight: Tensor, shift: Tensor, mass: Tensor
    ) -> Iterator[tuple[Any, Operator]]:
        """The nodes and the operator of each chosen member."""
        topology, members = self.topology, self.members
        if not chosen:
            return
        if members.count == 1 and 2 * weight.count_nonzero() >= len(weight):
            yield slice(None), Operator(topology, weight, shift, mass, self.null if self.has_null[0] else None)
            return
        owners = members.of_node[topology.ends[0]].where(weight > 0, members.count)
        nodes_of, pairs_of = members.groups(), Segments(owners, members.count + 1).groups()
        for member in chosen:
            nodes, pairs = nodes_of[member], pairs_of[member]
            own = Topology(members.rank[topology.ends[:, pairs]], len(nodes), None, False)
            names, labels = self.null.labels[nodes].unique(return_inverse=True)
            null = NullSpace(Segments(labels, len(names)), mass[nodes]) if self.has_null[member] else None
            yield nodes, Operator(own, weight[pairs], shift[nodes], mass[nodes], null)

    def resolve(self, rhs: Tensor) -> Tensor:
        """Column i becomes `Σ_j v_j v_jᵀ rhs_i / (λ_j − λ_i)`, over all eigenpairs that do not tie with i."""
        result = torch.zeros_like(rhs)
        if self.has_null.any() and (self.dense is None or len(self.dense.nodes) < len(rhs)):
            has_null = torch.from_numpy(self.has_null).to(rhs.device, non_blocking=True)
            values = self.members.spread(self._raised * has_null[:, None])
            result = self.null.outer(rhs).mul_(torch.where(values > 0, -1 / values, 0).to(rhs.dtype))
        for nodes, lead, solver in self.sparse:
            first = 0 if self.null_moves else lead
            own = slice(first, min(lead + solver.wanted, self.problem.k))
            result[nodes, own] += solver.resolve(rhs[nodes, own], lead - first)
        if self.dense is not None:
            result[self.dense.nodes] = self.dense.resolve(rhs[self.dense.nodes]).to(rhs.dtype)
        return result


class LinkedSpectrum:
    """The `Spectrum` of the nodes that have edges, with zeros at the others."""

    def __init__(self, problem: EigenProblem, weight: Tensor, shift: Tensor, mass: Tensor, init: Tensor | None) -> None:
        topology, count = problem.topology, problem.topology.members.count
        is_linked = topology.degrees(weight) > 0
        self._nodes = nodes = is_linked.nonzero()[:, 0]
        self._inner = None
        self.values = mass.new_zeros(count, problem.k)
        self.labels = torch.arange(problem.k, device=mass.device).repeat(count, 1)
        self.vectors = mass.new_zeros(topology.num_nodes, problem.k, dtype=problem.dtype)
        if len(nodes):
            own, pairs = topology.induced(is_linked)
            problem, start = replace(problem, topology=own, skip_isolated=False), None if init is None else init[nodes]
            self._inner = inner = spectrum_of(problem, weight[pairs], shift[nodes], mass[nodes], start)
            self.values, self.labels, self.vectors[nodes] = inner.values, inner.labels, vars(inner).pop("vectors")

    def resolve(self, rhs: Tensor) -> Tensor:
        result = torch.zeros_like(rhs)
        if self._inner is not None:
            result[self._nodes] = self._inner.resolve(rhs[self._nodes])
        return result
