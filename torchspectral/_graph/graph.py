"""The immutable graph."""

import math
from collections.abc import Callable
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .._compat import eager, is_traced, raw, untracked, value_range
from . import checks
from .call import OPERATORS, Call, Recordable, frozen, recordable
from .segments import Segments
from .sparse import sparse_entries
from .topology import Topology


class View:
    """Where the nodes and the listed edges inside a mask lie in the caller's `graph`. No `entries` means all."""

    @untracked()
    def __init__(self, graph: "Graph", mask: Tensor, entries: Tensor | None) -> None:
        self.graph, self.entries, self.nodes = graph, entries, mask.nonzero()[:, 0]
        self.names = (mask.cumsum(0) - 1).where(mask, -1)


@recordable
class Graph(Recordable):
    """An edge list with differentiable weights.

    A pair listed in one direction is an edge of that weight; listed in both, it is one edge with the mean of
    the two. Repeated entries add up, but without weights each distinct pair weighs 1. A zero weight is an
    absent edge. A self loop counts once in the degree and cancels in the Laplacian.

    Args:
        edge_index: whole numbers of shape `(2, m)` or `(m, 2)`, in any order. Exactly two edges must be a list of
            tuples, or a tensor with an edge in each column.
        weight: finite, non-negative conductances of shape `(m,)` or `(m, 1)`. It is read at every use, so
            in-place optimizer steps take effect.
        num_nodes: by default the length of `batch` or `mask`, or one more than the largest index.
        batch: the graph that each node belongs to. Each gets the results it would get alone.
        directed: read `(i, j)` as an arc from i to j.
        mask: `(n,)` booleans. Nodes outside it, such as padding, take no part with their edges, and get zeros.

    >>> ts.Graph(torch.tensor([[0, 1], [1, 2]]), torch.tensor([1.0, 2.0]))
    Graph(num_nodes=3, num_edges=2, weight=torch.float32)
    """

    _recipe: Call | None = None
    """A graph that is made under a compiler is only this, until it is first used outside."""
    _known: tuple[Tensor | None, Tensor | None] = None, None
    """The edge list and the weights of a recipe, where they are at hand."""
    _selected: Tensor | None
    """The flat mask, in the graph that a caller holds."""
    _view: View | None = None
    """In the `_core` of such a graph, which has only the nodes inside, but reads and writes the caller's layout."""

    def __init__(
        self,
        edge_index: Any,
        weight: Any = None,
        num_nodes: int | None = None,
        *,
        batch: Any = None,
        directed: bool = False,
        mask: Any = None,
    ) -> None:
        if isinstance(edge_index, Call):
            self._recipe = edge_index
        elif is_traced() and isinstance(edge_index, Tensor) and (weight is None or isinstance(weight, Tensor)):
            settings = {"batch": frozen(batch), "directed": directed, "mask": frozen(mask)}
            self._recipe = Call("Graph", (frozen(edge_index), weight, num_nodes), settings)
            self._known = None, weight
        else:
            self._read(edge_index, weight, num_nodes, batch, directed, mask)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if self._recipe is not None and not name.startswith("__"):
                if torch.compiler.is_exporting():
                    raise RuntimeError("in torch.export, a Graph made inside offers edge_index, weight and num_nodes")
                self._follow_recipe()
            return object.__getattribute__(self, name)

    def _recorded(self, place: int) -> Tensor:
        known = self._known[place]
        return OPERATORS["listed_edges"](self)[place] if known is None else known

    def _as_call(self) -> Call:
        if self._recipe is not None:
            return self._recipe
        own = self._topology
        facts = self._node_shape, own.batch, own.directed, self._selected, own.pair_of
        return Call("stored_graph", (self._edge_index, self._weight, *facts), {})

    @eager
    def _follow_recipe(self) -> None:
        assert self._recipe is not None
        with torch.enable_grad():
            made = self._recipe()
            if made._recipe is not None:
                made._follow_recipe()
        self.__dict__, self.__class__ = dict(vars(made)), type(made)

    @eager
    def _read(self, edge_index: Any, weight: Any, num_nodes: Any, batch: Any, directed: bool, mask: Any) -> None:
        self._selected = None
        self._edge_index = checks.node_pairs("edge_index", edge_index)
        self._weight = self._checked_weight(weight)
        batch = None if batch is None else checks.index_tensor("batch", batch, self.device)
        if num_nodes is None and mask is not None:
            num_nodes = math.prod(np.shape(mask))
        self._topology = Topology.checked(self._edge_index, num_nodes, batch, bool(directed))
        self._node_shape: tuple[int, ...] = (self._topology.num_nodes,)
        if mask is not None:  # That of a dense batch has two axes.
            self._selected = checked_mask(
                checks.tensor("mask", mask, self.device).flatten(), self._node_shape, self.device
            )

    @property
    def edge_index(self) -> Tensor:
        """The edges as listed, with shape `(2, m)`."""
        return self._recorded(0) if self._recipe is not None and is_traced() else self._edge_index

    @property
    def weight(self) -> Tensor:
        """The weights as listed. If none were, ones, shared equally among repeats of an entry."""
        if self._recipe is not None and is_traced():
            return self._recorded(1)
        return self._weight if self._weight is not None else 1 / self._topology.repeats.to(self.dtype)

    @property
    def num_nodes(self) -> int:
        if self._recipe is not None and is_traced():
            return OPERATORS["blank_nodes"](self).shape[0]
        return self._topology.num_nodes

    @property
    def num_edges(self) -> int:
        """The number of listed entries."""
        return self._edge_index.shape[1]

    @property
    def batch(self) -> Tensor | None:
        return self._topology.batch

    @property
    def mask(self) -> Tensor | None:
        """The nodes that take part, if not all do."""
        return None if self._selected is None else self._selected.view(self._node_shape)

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

    def with_weight(self, weight: Any) -> "Graph":
        """The same edges with other weights. The cached topology is shared."""
        if is_traced() and isinstance(weight, Tensor):
            other = Graph(Call("as_graph", (self, weight), {}))
            other._known = self._known[0], weight
            return other
        return self._with_weight(weight)

    @eager
    def _with_weight(self, weight: Any) -> "Graph":
        other = self._listed()
        other._weight = other._checked_weight(weight)
        return other

    def to(self, target: torch.device | str | torch.dtype) -> "Graph":
        """The graph on another device, or with weights of another floating-point type."""
        if isinstance(target, torch.dtype):
            return self.with_weight(self._listed_weight().to(target))
        edge_index, weight, batch, mask = (
            t if t is None else t.to(target) for t in (self.edge_index, self._weight, self.batch, self._selected)
        )
        moved = Graph(edge_index, weight, self.num_nodes, batch=batch, directed=self.directed, mask=mask)
        return moved._shaped(self._node_shape)

    def _on_host(self) -> "Graph":
        """`to` the CPU. A plain graph sends only its weights after the first time."""
        if type(self) is not Graph or self._selected is not None:
            return self.to(checks.HOST)
        if (topology := self._topology).host_edges is None:
            with untracked():
                topology.host_edges = raw(self._edge_index).cpu()
        weight = None if self._weight is None else self._weight.cpu()
        if weight is not None:
            checks.in_range("weight", weight, 0)
        return Graph._on(topology.on_host, topology.host_edges, weight)._shaped(self._node_shape)

    def __repr__(self) -> str:
        facts = [f"num_nodes={self.num_nodes}", f"num_edges={self.num_edges}"]
        facts += [] if (weight := self._weight) is None else [f"weight={weight.dtype}"]
        facts += [f"num_graphs={self._members.count}"] * (self.batch is not None)
        facts += [] if self._selected is None else [f"masked={int((~self._selected).sum())}"]
        facts += ["directed=True"] * self.directed + [f"device='{self.device}'"] * (self.device.type != "cpu")
        return f"Graph({', '.join(facts)})"

    def __copy__(self) -> "Graph":
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Only what the caller gave is stored, so saved graphs do not depend on the caches."""
        given = {"edge_index": self._edge_index, "weight": self._weight, "num_nodes": self.num_nodes}
        return {
            "format": 1 if self._selected is None else 2,  # So that a release without masks refuses one.
            "mask": self._selected,
            **given,
            "batch": self.batch,
            "directed": self.directed,
            "node_shape": self._node_shape,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] not in (1, 2):
            raise ValueError(f"this Graph was saved in format {state['format']}; upgrade torchspectral to open it")
        given = state["edge_index"], state["weight"], state["num_nodes"]
        Graph.__init__(self, *given, batch=state["batch"], directed=state["directed"], mask=state.get("mask"))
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
        g._selected = None
        g._edge_index, g._weight, g._topology, g._node_shape = edge_index, weight, topology, (topology.num_nodes,)
        return g

    def _shaped(self, node_shape: tuple[int, ...]) -> "Graph":
        """Finish a new graph whose per-node tensors lead with `node_shape`, `(B, n)` for a dense batch."""
        self._node_shape = node_shape
        return self

    @property
    def _members(self) -> Segments:
        return self._topology.members

    def _laid_out_as(self, other: "Graph") -> "Graph":
        """Finish a new graph on the same nodes."""
        self._selected, self._view = other._selected, other._view
        return self._shaped(other._node_shape)

    def _listed(self) -> "Graph":
        """A copy that is held as an edge list."""
        other = Graph._on(self._topology, self._edge_index, self._weight)._laid_out_as(self)
        if self._selected is not None:
            other._inside = self._inside
        return other

    @cached_property
    @untracked()
    def _inside(self) -> tuple[Topology, Tensor, Tensor]:
        """The topology and the edge list within the mask, and the places of those entries."""
        mask, edges = self._selected, self._edge_index.long()
        assert mask is not None
        entries = (mask[edges[0]] & mask[edges[1]]).nonzero()[:, 0]
        edges = (mask.cumsum(0) - 1)[edges[:, entries]]
        topology = Topology(edges, int(mask.sum()), None, self.directed)
        if self.batch is not None:
            topology.batched(Segments(self.batch[mask], self._members.count))
        return topology, edges, entries

    def _core(self) -> "Graph":
        """The graph of the nodes inside the mask, which is what functions work on."""
        if self._selected is None:
            return self
        topology, edges, entries = self._inside
        core = Graph._on(topology, edges, None if self._weight is None else self._weight.index_select(0, entries))
        core._view = View(self, self._selected, entries)
        return core._shaped(self._node_shape)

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
        rows = value.reshape(math.prod(self._node_shape), value.shape[lead:].numel())
        return rows if self._view is None else rows.index_select(0, self._view.nodes)

    def _column(self, name: str, value: Any) -> Tensor:
        """An argument with one entry per node, as `(n,)`."""
        rows = self._rows(name, value)
        if rows.shape[1] != 1:
            raise ValueError(f"{name} must hold one number per node, got {rows.shape[1]}")
        return rows[:, 0]

    def _amounts(self, name: str, value: Any) -> Tensor:
        """A non-negative scalar or per-node argument, as `(n,)` in float64."""
        if self._view is not None and isinstance(value, Tensor | np.ndarray) and math.prod(value.shape) > 1:
            checks.in_range(name, column := self._column(name, value).double(), 0)  # Padding may hold anything.
            return column
        values = checks.hyperparameter(name, value, self.device, 0)
        return values.reshape(()).expand(self.num_nodes) if values.numel() == 1 else self._column(name, values)

    def _mass(self, value: Any) -> Tensor:
        """Positive masses, given for each node or as a diagonal matrix, as `(n,)` in float64."""
        n, is_diagonal = self._node_shape[-1], True
        if (entries := sparse_entries(value)) and tuple(entries.shape) == (size := math.prod(self._node_shape), size):
            rows, columns = checks.tensor("mass", entries.index, self.device).long()
            values = checks.tensor("mass", entries.values, self.device)
            is_diagonal = not values[rows != columns].any()
            value = values.new_zeros(size).index_add(0, rows, values).view(self._node_shape)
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
        if self._view is not None:
            rows = rows.new_zeros(len(self._view.names), *rows.shape[1:]).index_copy(0, self._view.nodes, rows)
        return rows.reshape(self._node_shape + rows.shape[1:]) if len(self._node_shape) > 1 else rows

    def _per_edge(self, values: Tensor) -> Tensor:
        """A result for each listed entry, in the caller's list."""
        if self._view is None or self._view.entries is None:
            return values
        return values.new_zeros(self._view.graph.num_edges).index_copy(0, self._view.entries, values)

    def _own_nodes(self, name: str, nodes: Tensor) -> Tensor:
        """The caller's node numbers, checked, as int64 numbers of this graph."""
        checks.in_range(name, nodes, 0, math.prod(self._node_shape) - 1)
        if self._view is None:
            return nodes.long()
        if ((own := self._view.names[nodes.long()]) < 0).any():
            raise ValueError(f"{name} names node {int(nodes[own < 0][0])}, which is outside the graph's mask")
        return own

    def _callers_nodes(self, nodes: Tensor) -> Tensor:
        return nodes if self._view is None else self._view.nodes[nodes]

    def _per_graph(self, rows: Tensor) -> Tensor:
        """A result with one row per member, without that axis for a lone graph."""
        return rows[0] if self.batch is None else rows


@untracked()
def checked_mask(mask: Any, node_shape: tuple[int, ...], device: torch.device) -> Tensor:
    """As a flat copy."""
    mask = raw(checks.tensor("mask", mask, device))
    if mask.dtype != torch.bool:
        raise TypeError(f"mask must hold booleans, got {mask.dtype}")
    if mask.shape != node_shape:
        raise ValueError(f"mask must have shape {node_shape}, one entry per node; got {tuple(mask.shape)}")
    return mask.flatten().clone()


def deferred[**P](function: Callable[P, Graph], copies: bool = True) -> Callable[P, Graph]:
    """Under a compiler, the function only leaves a recipe for its graph, by default with `copies` of its tensors."""
    name = recordable(function).__name__

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> Graph:
        if not is_traced():
            return function(*args, **kwargs)
        call = Call(name, args, kwargs)
        return Graph(frozen(call) if copies else call)

    return run
