"""The immutable graph."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._compat import eager, value_range
from . import checks
from .sparse import sparse_entries
from .topology import Topology


class Graph:
    """An edge list with differentiable weights.

    A pair listed in one direction is an edge of that weight; listed in both, it is one edge with the mean of
    the two. Repeated entries add up, but without weights each distinct pair weighs 1. A zero weight is an
    absent edge. A self loop counts once in the degree and cancels in the Laplacian.

    Args:
        edge_index: whole numbers of shape `(2, m)` or `(m, 2)`, in any order. Exactly two edges must be a list of
            tuples, or a tensor with an edge in each column.
        weight: finite, non-negative conductances of shape `(m,)` or `(m, 1)`. It is read at every use, so
            in-place optimizer steps take effect.
        num_nodes: by default the length of `batch`, or one more than the largest index.
        batch: the graph that each node belongs to. Each gets the results it would get alone.
        directed: read `(i, j)` as an arc from i to j.

    >>> ts.Graph(torch.tensor([[0, 1], [1, 2]]), torch.tensor([1.0, 2.0]))
    Graph(num_nodes=3, num_edges=2, weight=torch.float32)
    """

    @eager
    def __init__(
        self,
        edge_index: Any,
        weight: Any = None,
        num_nodes: int | None = None,
        *,
        batch: Any = None,
        directed: bool = False,
    ) -> None:
        self._edge_index = checks.node_pairs("edge_index", edge_index)
        self._weight = self._checked_weight(weight)
        batch = None if batch is None else checks.index_tensor("batch", batch, self.device)
        self._topology = Topology.checked(self._edge_index, num_nodes, batch, bool(directed))
        self._node_shape: tuple[int, ...] = (self._topology.num_nodes,)

    @property
    def edge_index(self) -> Tensor:
        """The edges as listed, with shape `(2, m)`."""
        return self._edge_index

    @property
    def weight(self) -> Tensor:
        """The weights as listed. If none were, ones, shared equally among repeats of an entry."""
        return self._weight if self._weight is not None else 1 / self._topology.repeats.to(self.dtype)

    @property
    def num_nodes(self) -> int:
        return self._topology.num_nodes

    @property
    def num_edges(self) -> int:
        """The number of listed entries."""
        return self._edge_index.shape[1]

    @property
    def batch(self) -> Tensor | None:
        return self._topology.batch

    @property
    def directed(self) -> bool:
        return self._topology.directed

    @property
    def device(self) -> torch.device:
        return self._edge_index.device

    @property
    def dtype(self) -> torch.dtype:
        """The weights' floating-point type, else torch's default."""
        return torch.get_default_dtype() if self._weight is None else checks.float_dtype(self._weight)

    @eager
    def with_weight(self, weight: Any) -> "Graph":
        """The same edges with other weights. The cached topology is shared."""
        other = copy.copy(self)
        other._weight = self._checked_weight(weight)
        return other

    def to(self, target: torch.device | str | torch.dtype) -> "Graph":
        """The graph on another device, or with weights of another floating-point type."""
        if isinstance(target, torch.dtype):
            return self.with_weight(self._listed_weight().to(target))
        edge_index, weight, batch = (
            t if t is None else t.to(target) for t in (self.edge_index, self._weight, self.batch)
        )
        return Graph(edge_index, weight, self.num_nodes, batch=batch, directed=self.directed)._shaped(self._node_shape)

    def __repr__(self) -> str:
        facts = [f"num_nodes={self.num_nodes}", f"num_edges={self.num_edges}"]
        facts += [f"weight={self.weight.dtype}"] * (self._weight is not None)
        facts += [f"num_graphs={self._topology.members.count}"] * (self.batch is not None)
        facts += ["directed=True"] * self.directed + [f"device='{self.device}'"] * (self.device.type != "cpu")
        return f"Graph({', '.join(facts)})"

    def __copy__(self) -> "Graph":
        other = object.__new__(Graph)
        other.__dict__.update(self.__dict__)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Only what the caller gave is stored, so saved graphs do not depend on the caches."""
        given = {"edge_index": self._edge_index, "weight": self._weight, "num_nodes": self.num_nodes}
        return {
            "format": 1,
            **given,
            "batch": self.batch,
            "directed": self.directed,
            "node_shape": self._node_shape,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] != 1:
            raise ValueError(f"this Graph was saved in format {state['format']}; upgrade torchspectral to open it")
        given = state["edge_index"], state["weight"], state["num_nodes"]
        Graph.__init__(self, *given, batch=state["batch"], directed=state["directed"])
        self._node_shape = state["node_shape"]

    def _checked_weight(self, weight: Any) -> Tensor | None:
        if weight is None:
            return None
        weight = checks.tensor("weight", weight, self.device)
        if weight.shape not in ((m := self.num_edges,), (m, 1)):
            raise ValueError(f"weight must have shape ({m},) or ({m}, 1), one per edge; got {tuple(weight.shape)}")
        checks.in_range("weight", weight, 0)
        return weight

    @classmethod
    def _on(cls, topology: Topology, edge_index: Tensor, weight: Tensor | None = None) -> "Graph":
        """The graph of an edge list whose topology is known, with weights that are known to be valid."""
        g = object.__new__(cls)
        g._edge_index, g._weight, g._topology, g._node_shape = edge_index, weight, topology, (topology.num_nodes,)
        return g

    def _shaped(self, node_shape: tuple[int, ...]) -> "Graph":
        """Finish a new graph whose per-node tensors lead with `node_shape`, `(B, n)` for a dense batch."""
        self._node_shape = node_shape
        return self

    def _checked_listing(self) -> Tensor:
        """`(m,)` in float32 or float64, checked again because an optimizer may have changed it."""
        if self._weight is None:
            return self._topology.unit_weight
        checks.in_range("weight", listed := self._weight.reshape(-1), 0)
        return listed if listed.dtype == torch.float32 else listed.double()

    def _listed_weight(self) -> Tensor:
        return self._checked_listing().double()

    def _rows(self, name: str, value: Any) -> Tensor:
        """A per-node argument as `(n, columns)`."""
        value, lead = checks.tensor(name, value, self.device), len(self._node_shape)
        if value.shape[:lead] != self._node_shape:
            wanted = ", ".join(map(str, self._node_shape))
            raise ValueError(f"{name} must have shape ({wanted}, ...), one row per node; got {tuple(value.shape)}")
        return value.reshape(self.num_nodes, value.shape[lead:].numel())

    def _column(self, name: str, value: Any) -> Tensor:
        """An argument with one entry per node, as `(n,)`."""
        rows = self._rows(name, value)
        if rows.shape[1] != 1:
            raise ValueError(f"{name} must hold one number per node, got {rows.shape[1]}")
        return rows[:, 0]

    def _mass(self, value: Any) -> Tensor:
        """Positive masses, given for each node or as a diagonal matrix, as `(n,)` in float64."""
        n, is_diagonal = self._node_shape[-1], True
        if (entries := sparse_entries(value)) and tuple(entries.shape) == (self.num_nodes,) * 2:
            rows, columns = checks.tensor("mass", entries.index, self.device).long()
            values = checks.tensor("mass", entries.values, self.device)
            is_diagonal = not values[rows != columns].any()
            value = self._per_node(values.new_zeros(self.num_nodes).index_add(0, rows, values))
        elif n > 1 and np.shape(value) == (*self._node_shape, n):
            matrix = checks.tensor("mass", value, self.device)
            value = matrix.diagonal(0, -2, -1)
            is_diagonal = not value_range(matrix.count_nonzero() - value.count_nonzero())[1]
        if not is_diagonal:
            raise ValueError("mass must be diagonal; lump it by passing its row sums")
        checks.in_range("mass", mass := self._column("mass", value).double(), 0, strict=True)
        return mass

    def _mask(self, name: str, value: Any) -> Tensor:
        if (dtype := checks.tensor(name, value).dtype) != torch.bool:
            raise TypeError(f"{name} must be a boolean mask with one entry per node, got {dtype}")
        return self._column(name, value)

    def _per_node(self, rows: Tensor) -> Tensor:
        """A result of shape `(n, ...)` in the caller's layout."""
        return rows.reshape(self._node_shape + rows.shape[1:]) if len(self._node_shape) > 1 else rows

    def _per_graph(self, rows: Tensor) -> Tensor:
        """A result with one row per member, without that axis for a lone graph."""
        return rows[0] if self.batch is None else rows
