"""The index structures that kernels build and read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

PRODUCT = np.array([[1.0, 0.0, 0.0]])
"""The scalars that make `recur` one plain product."""
CHUNK_SLOTS = 512
"""A device gives each program this many slots of a hub."""


@dataclass(frozen=True, eq=False)
class CSR:
    """Compressed rows: node i has the slots `starts[i]:starts[i + 1]`. All indices are int32."""

    starts: Tensor
    neighbours: Tensor
    edges: Tensor
    """For each slot, the edge whose weight it holds."""
    bandwidth: int = 2**31
    """A bound on how far in numbering a node is from its neighbour."""
    is_centred: bool = True
    """Whether a product measures neighbours from the row's own entry, and not from 0."""
    longest: int = 2**31
    """A guess at the most slots in a row. It only serves speed."""

    @property
    def num_nodes(self) -> int:
        return self.starts.shape[0] - 1

    @cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """`(starts, neighbours, edges)` on the host; unsigned, which spares numba its test for negative indices."""
        return tuple(part.numpy(force=True).view(np.uint32) for part in (self.starts, self.neighbours, self.edges))

    @cached_property
    def rows(self) -> Tensor:
        """For each slot, the node that owns it."""
        return torch.repeat_interleave(self.starts.diff(), output_size=self.neighbours.shape[0])

    @property
    def hub_slots(self) -> int:
        """A row with more slots is a hub."""
        return min(max(32, 2 * self.neighbours.shape[0] // max(self.num_nodes, 1)), 128)

    @cached_property
    def chunks(self) -> Tensor | None:
        """For each chunk of a hub, the row and the number of the row's first chunk. None without hubs."""
        if min(self.longest, self.neighbours.shape[0]) <= self.hub_slots:
            return None
        lengths = self.starts.diff()
        counts = (lengths + (CHUNK_SLOTS - 1)) // CHUNK_SLOTS * (lengths > self.hub_slots)
        if not (total := int((ends := counts.cumsum(0))[-1])):
            return None
        rows = torch.searchsorted(ends, torch.arange(total, device=ends.device), right=True)
        return torch.stack([rows, (ends - counts)[rows]], 1).int()

    @cached_property
    def of_edges(self) -> "CSR":
        """The same rows, which `gather` from edges and not from nodes."""
        other = replace(self, neighbours=self.edges)
        vars(other)["chunks"] = self.chunks
        return other

    @classmethod
    def grouping(cls, labels: Tensor, count: int, longest: int = 2**31) -> "CSR":
        """Row i lists, in order, the places whose label is i. Labels from `count` up are left out."""
        labels, order = labels.sort(stable=True)
        bounds, order = torch.arange(count + 1, dtype=labels.dtype, device=labels.device), order.int()
        return cls(torch.searchsorted(labels, bounds, out_int32=True), order, order, longest=longest)

    @classmethod
    def picking(cls, labels: Tensor) -> "CSR":
        """Row i lists `labels[i]` alone."""
        starts = torch.arange(len(labels) + 1, dtype=torch.int32, device=labels.device)
        return cls(starts, labels.int(), starts[:-1], longest=1)


class Layout(NamedTuple):
    """A caller's edge list merged into distinct pairs of nodes."""

    ends: Tensor
    """`(2, pairs)`, sorted, without self loops. An undirected pair has its smaller node first."""
    pair_of: Tensor
    """For each listed entry its pair; a self loop at node i gets `pairs + i`."""
    share: Tensor
    """For each listed entry, 1/2 if its undirected pair is listed in both directions, else 1."""
    repeats: Tensor
    """For each listed entry, how often it is listed in that direction."""
