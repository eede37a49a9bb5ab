"""The index structures that kernels build and read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

PRODUCT = np.array([[1.0, 0.0, 0.0]])
"""The scalars that make `recur` one plain product."""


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
