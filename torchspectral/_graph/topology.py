"""Everything that follows from a graph's indices alone, and so may be cached."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from .._compat import raw, untracked, value_range
from .._kernels import CSR, PRODUCT, Layout, Thresholds, cpu, kernels_for, thresholds_for
from . import checks
from .segments import Segments

MAX_NODES = 2**30
MAX_ENTRIES = 2**30
_OF_PAIRS = "members", "pieces", "long_ends", "csr", "incoming", "ordering"
LIVE: "WeakValueDictionary[int, Topology]" = WeakValueDictionary()
"""By the address of `pair_of`. A compiled model passes only tensors, and finds a graph's caches again by it."""


class Ordering(NamedTuple):
    """The nodes renumbered for locality: `order[i]` becomes i. `depth` is in the caller's numbering."""

    order: Tensor
    position: Tensor
    depth: Tensor
    csr: CSR

    def permute(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        return torch.index_select(x, 0, self.order, out=out)

    def unpermute(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        return torch.index_select(x, 0, self.position, out=out)


class Topology:
    """The distinct pairs of a checked edge list. See `Layout` for `ends`, `pair_of`, `share` and `repeats`."""

    host_edges: Tensor | None = None
    """The edge list that belongs to `on_host`."""

    def __init__(self, edges: Tensor | Layout, num_nodes: int, batch: Tensor | None, directed: bool) -> None:
        self.num_nodes, self.batch, self.directed = num_nodes, batch, directed
        with untracked():
            layout: Layout = (
                edges if isinstance(edges, Layout) else kernels_for(edges).merge(edges, num_nodes, directed)
            )
            self.ends, self.pair_of, self.share, self.repeats = layout
            self.owners = self.ends[:1] if directed else self.ends  # The nodes to whose degrees a pair adds.
        self.kernels = kernels_for(self.ends)
        self.num_pairs, self.is_parallel = self.ends.shape[1], self.thresholds.is_parallel
        self.has_loops = len(self.pair_of) > 0 and value_range(self.pair_of)[1] >= self.num_pairs

    @classmethod
    def checked(cls, edge_index: Tensor, num_nodes: int | None, batch: Tensor | None, directed: bool) -> "Topology":
        with untracked():
            edges = raw(edge_index).long()
            if edges.shape[1] > MAX_ENTRIES:
                raise ValueError(f"edge_index has {edges.shape[1]} entries; the limit is {MAX_ENTRIES}")
            if num_nodes is None:
                num_nodes = batch.numel() if batch is not None else int(edges.max()) + 1 if edges.numel() else 0
                num_nodes = min(max(num_nodes, 0), MAX_NODES)
            if (num_nodes := checks.integer("num_nodes", num_nodes, 0)) > MAX_NODES:
                raise ValueError(f"num_nodes is {num_nodes}; the limit is {MAX_NODES}")
            try:
                checks.in_range("edge_index", edges, 0, num_nodes - 1)
            except ValueError as error:
                raise ValueError(f"node index out of range: {error}") from None
            if batch is not None:
                batch = raw(batch).to(torch.int64, copy=True)
                _check_batch(batch, edges, num_nodes)
            topology = cls(edges, num_nodes, batch, directed)
            if edges.numel():
                LIVE[topology.pair_of.data_ptr()] = topology
            return topology

    @untracked()
    def relisted(self, pair_of: Tensor, share: Tensor | None = None, repeats: Tensor | None = None) -> "Topology":
        """The same pairs under another listing, by default one with a single entry for each."""
        ones = self.share.new_ones(len(pair_of))
        layout = Layout(self.ends, pair_of, *(ones if part is None else part for part in (share, repeats)))
        other = Topology(layout, self.num_nodes, self.batch, self.directed)
        vars(other).update({name: vars(self)[name] for name in _OF_PAIRS if name in vars(self)})
        return other

    @untracked()
    def induced(self, kept: Tensor) -> tuple["Topology", Tensor]:
        """The topology of the nodes of a mask, in their order, and which of these pairs it has."""
        pairs, names = (kept[self.ends[0]] & kept[self.ends[1]]).nonzero()[:, 0], kept.cumsum(0, dtype=torch.int32) - 1
        ones, members = self.share.new_ones(len(pairs)), Segments(self.members.of_node[kept], self.members.count)
        layout = Layout(names[self.ends[:, pairs]], torch.arange(len(pairs), device=kept.device), ones, ones)
        return Topology(layout, len(members.of_node), None, self.directed).batched(members), pairs

    @property
    def thresholds(self) -> Thresholds:
        return thresholds_for(self.kernels)

    def is_scattered(self, row_bytes: int) -> bool:
        """Whether neighbours lie so far apart, in a block with rows of that size, that `ordering` may pay."""
        is_large = self.num_nodes * row_bytes > self.thresholds.cached_bytes
        return is_large and 8 * self.csr.bandwidth > self.num_nodes

    def degrees(self, weight: Tensor) -> Tensor:
        """The sum of pair weights at each node; for arcs, of those that leave it."""
        if self.is_parallel:
            out = weight.new_empty(self.num_nodes, 1)
            return self.kernels.gather(self.csr.of_edges, None, weight[:, None], out)[:, 0]
        return cpu.sum_at_ends(self.owners, weight, self.num_nodes)

    def merged(self, listed: Tensor) -> Tensor:
        """The float64 weight of each pair, and then of each node's self loop if any is listed."""
        size = self.num_pairs + self.has_loops * self.num_nodes
        if self.is_parallel:
            out = listed.new_empty(size, 1, dtype=torch.float64)
            return self.kernels.gather(*self._entries, listed[:, None], out)[:, 0]
        return cpu.sum_listings(self.pair_of, self.share, listed, size)

    @cached_property
    @untracked()
    def _entries(self) -> tuple[CSR, Tensor]:
        """The listed entries of each weight of `merged`, and their shares."""
        size = self.num_pairs + self.has_loops * self.num_nodes
        csr = CSR.grouping(self.pair_of, size, 2 if len(self.pair_of) <= 2 * size else len(self.pair_of))
        return csr, self.share[csr.neighbours]

    @cached_property
    @untracked()
    def on_host(self) -> "Topology":
        """For the sequential kernels."""
        layout = Layout(*(part.cpu() for part in (self.ends, self.pair_of, self.share, self.repeats)))
        other = Topology(layout, self.num_nodes, None, self.directed)
        other.kernels, other.is_parallel = cpu, False
        return other if self.batch is None else other.batched(Segments(self.batch.cpu(), self.members.count))

    def components(self, weight: Tensor) -> tuple[Tensor, int]:
        """Each node's component along the positive weights, numbered in order of first node, and their count."""
        return self.kernels.label_components(self.ends, weight, self.num_nodes)

    def may_have_bridges(self, weight: Tensor) -> bool:
        """False if no pair of weight 0 joins two components."""
        return len(weight) > 0 and value_range(weight)[0] == 0

    def product(self, weight: Tensor, transposed: bool, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        """The map from a block of any width to `L x`, or to `Lᵀ x`."""
        kernels, csr, n = self.kernels, self.csr, self.num_nodes
        diagonal = weight.new_zeros(n, dtype=dtype)
        if transposed and self.directed:
            csr, diagonal = self.incoming, self.degrees(weight).to(dtype)
        values = kernels.fill_slots(csr, weight, weight.new_ones(n), dtype)

        def product(x: Tensor) -> Tensor:
            columns, width = x.shape[1], kernels.padded_width(x.shape[1])
            block = (x if width == columns else torch.nn.functional.pad(x, (0, width - columns))).contiguous()
            out = kernels.recur(csr, values, diagonal, kernels.empty(x, n, width), block, PRODUCT)[1]
            return out if width == columns else out[:, :columns].clone()

        return product

    def form(self, y: Tensor, x: Tensor) -> Tensor:
        """`∂(yᵀ L x) / ∂w`: `Σ_c (y_ic − y_jc)(x_ic − x_jc)`, or of an arc `Σ_c y_ic (x_ic − x_jc)`."""
        if not self.directed:
            return self.kernels.edge_form(self.ends, y, x).double()
        out = x.new_zeros(self.num_pairs)  # Arcs are sorted by tail, so slots and arcs coincide.
        self.kernels.add_slot_form(self.csr, y, x, 1.0, out)
        return out.double()

    def batched(self, members: Segments) -> "Topology":
        """Finish a new topology as a batch of these members, of which the last may be empty."""
        self.batch, vars(self)["members"] = members.of_node, members
        return self

    @cached_property
    @untracked()
    def members(self) -> Segments:
        if self.batch is None:
            return Segments(self.pair_of.new_zeros(self.num_nodes), 1)
        return Segments(self.batch, int(self.batch.max()) + 1 if self.num_nodes else 0)

    @cached_property
    @untracked()
    def pieces(self) -> Segments:
        """The components along all listed edges, whatever their weights."""
        return Segments(*self.components(self.share.new_ones(self.num_pairs)))

    @cached_property
    @untracked()
    def long_ends(self) -> tuple[Tensor, Tensor]:
        """`ends` as the int64 rows that torch's scatters want."""
        return self.ends[0].long(), self.ends[1].long()

    @cached_property
    @untracked()
    def csr(self) -> CSR:
        return self.kernels.compress(self.ends, self.num_nodes, not self.directed)

    @cached_property
    @untracked()
    def incoming(self) -> CSR:
        """Of a directed graph's reversed arcs. What flows in may dwarf a node's own terms, so it is not centred."""
        return replace(self.kernels.compress(self.ends.flip(0), self.num_nodes, False), is_centred=False)

    @cached_property
    @untracked()
    def unit_weight(self) -> Tensor:
        """The listed weights, in float64, that make each distinct pair weigh 1."""
        return 1 / self.repeats.double()

    @cached_property
    @untracked()
    def listings(self) -> tuple[CSR, Tensor]:
        """A CSR of the listed entries, with repeats side by side, and each slot's part of its entry's weight."""
        pairs, entries = self.pair_of.sort(stable=True)
        nodes = torch.arange(self.num_nodes * self.has_loops, dtype=torch.int32, device=self.ends.device)
        found = self.kernels.compress(torch.cat([self.ends, nodes.expand(2, -1)], 1)[:, pairs], self.num_nodes, True)
        csr = CSR(found.starts, found.neighbours, entries.int()[found.edges])
        return csr, (self.share / (1 + (self.pair_of >= self.num_pairs)))[csr.edges]

    @cached_property
    @untracked()
    def ordering(self) -> Ordering:
        order, depth = self.kernels.breadth_first(self.csr)
        position = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))
        return Ordering(order, position, depth, self.kernels.renumber(self.csr, order, position))


def _check_batch(batch: Tensor, edges: Tensor, num_nodes: int) -> None:
    if batch.shape != (num_nodes,):
        raise ValueError(f"batch must have shape ({num_nodes},), one graph id per node; got {tuple(batch.shape)}")
    checks.in_range("batch", batch, 0, max(num_nodes, 2**20))
    crossing = batch.index_select(0, edges[0]) != batch.index_select(0, edges[1])
    if crossing.any():
        i, j = edges[:, crossing.nonzero()[0, 0]].tolist()
        raise ValueError(f"edge_index has the edge ({i}, {j}) across batch members {batch[i]} and {batch[j]}")
