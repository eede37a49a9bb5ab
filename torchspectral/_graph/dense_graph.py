"""A graph that is held as full matrices, and listed edge by edge only for the functions that need a list."""

import copy
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor

from .._compat import untracked
from .call import Call
from .dense_topology import DenseTopology
from .graph import Graph, View
from .segments import Segments
from .topology import Topology

Listing = Literal["all", "nonzero", "upper"]


def matrix_entries(places: Tensor, n: int) -> Tensor:
    """The edge list of these places in a flattened stack of n × n matrices."""
    tails = places // n
    return torch.stack([tails, places - n * (tails - tails // n)])


class DenseGraph(Graph):
    """`weight` is as for `DenseTopology`, `loops` its `(B, n)` diagonal, and `given` the dtype that they came in."""

    def __init__(
        self,
        weight: Tensor,
        loops: Tensor,
        node_shape: tuple[int, ...],
        mask: Tensor | None,
        listing: Listing,
        given: torch.dtype,
    ) -> None:
        self._matrices, self._node_shape, self._listing, self._given = (weight, loops), node_shape, listing, given
        self._selected = mask
        self._structure = DenseTopology(loops.shape, None if mask is None else mask.view(loops.shape), loops.device)

    @property
    def _is_whole(self) -> bool:
        return self._listing == "all" and self._structure.mask is None

    @cached_property
    @untracked()
    def _places(self) -> Tensor:
        """Of the listed entries in the flattened stack."""
        (weight, loops), mask = self._matrices, self._structure.mask
        if self._listing == "nonzero":
            return torch.diagonal_scatter(weight != 0, loops != 0, 0, 1, 2).flatten().nonzero()[:, 0]
        listed = torch.ones(weight.shape, dtype=torch.bool, device=self.device)
        listed = listed if mask is None else mask[:, :, None] & mask[:, None, :]
        return (listed.triu(1) if self._listing == "upper" else listed).flatten().nonzero()[:, 0]

    @cached_property
    @untracked()
    def _edge_index(self) -> Tensor:  # type: ignore[override]
        if self._is_whole:
            return torch.stack(torch.broadcast_tensors(*self._structure.long_ends)).flatten(1)
        edges = matrix_entries(self._places, self._node_shape[-1])
        return edges if self._view is None else self._view.names[edges]

    @cached_property
    @untracked()
    def _topology(self) -> Topology:  # type: ignore[override]
        edges = self._structure.layout() if self._is_whole else self._edge_index
        topology = Topology(edges, self.num_nodes, None, False)
        return topology if self.batch is None else topology.batched(self._members)

    @property
    def _weight(self) -> Tensor:  # type: ignore[override]
        weight, loops = self._matrices
        full = weight if self._listing == "upper" else torch.diagonal_scatter(weight, loops, 0, 1, 2)
        return (full.flatten() if self._is_whole else full.flatten().index_select(0, self._places)).to(self._given)

    @property
    @untracked()
    def _members(self) -> Segments:
        if self._selected is None:
            return self._structure.members
        return DenseTopology(self._structure.shape, None, self.device).members

    @property
    def weight(self) -> Tensor:
        """A caller may change these or ask for their gradient, so from here on the graph is held as their list."""
        with torch.inference_mode(False), torch.enable_grad():
            listed = self._listed()
        self.__dict__, self.__class__ = vars(listed), Graph  # type: ignore[assignment]
        return listed.weight

    @property
    def num_nodes(self) -> int:
        return self._structure.num_nodes if self._selected is None else len(self._selected)

    @property
    def batch(self) -> Tensor | None:
        return self._members.of_node if len(self._node_shape) > 1 else None

    @property
    def directed(self) -> bool:
        return False

    @property
    def device(self) -> torch.device:
        return self._matrices[0].device

    @property
    def dtype(self) -> torch.dtype:
        return self._given if self._given.is_floating_point else torch.get_default_dtype()

    def to(self, target: torch.device | str | torch.dtype) -> Graph:
        (weight, loops), mask = self._matrices, self._selected
        if not isinstance(target, torch.dtype):
            mask = None if mask is None else mask.to(target)
            return DenseGraph(weight.to(target), loops.to(target), self._node_shape, mask, self._listing, self._given)
        wide = torch.promote_types(target, torch.float32)
        other = self._with_matrices(weight.to(target).to(wide), loops.to(target).to(wide))
        other._given = target
        return other

    def _with_matrices(self, weight: Tensor, loops: Tensor) -> "DenseGraph":
        """With other weights, which are 0 wherever these are not listed."""
        if self._listing == "nonzero":
            self._places  # noqa: B018  # So that both have the same list.
        other = copy.copy(self)
        other._matrices = weight, loops
        return other

    def _core(self) -> Graph:
        if self._selected is None:
            return self
        core = DenseGraph.__new__(DenseGraph)
        vars(core).update(
            {name: value for name, value in vars(self).items() if name not in ("_edge_index", "_topology")}
        )
        core._selected, core._view = None, View(self, self._selected, None)
        return core

    def _as_call(self) -> Call:
        facts = self._node_shape, self._selected, self._listing, str(self._given)
        return Call("stored_matrices", (*self._matrices, *facts), {})

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is saved as a plain `Graph`."""
        return Graph, ([],), self.__getstate__()
