"""The three-term recurrence of a scaled Laplacian, and the sum of its bilinear forms, for each kind of structure."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._graph import DenseTopology, Structure, Topology
from .._kernels import cpu, portable

Pair = tuple[Tensor, Tensor]


class Reversed(NamedTuple):
    """Sums over the terms k of a series. Each is None, or has no meaning, unless it was asked for."""

    total: Tensor
    """`Σ factors[k] t_k`."""
    moments: Any
    """`t_kᵀ diag(mass) source` for each term and column, in float64."""
    form: Any
    """The gradient of `Σ γ_k t_kᵀ L b_(k+1)` in the weights."""
    nodes: Any
    """`Σ γ_k ⟨t_k, b_(k+1)⟩` for each row."""
    rows: Any
    """The same with the recurrence's matrix times b."""


def recurrence_for(
    topology: Structure, weight: Tensor, shift: Tensor, scale: Tensor, x: Tensor, terms: int
) -> "Recurrence":
    """For about that many steps on blocks like x."""
    if isinstance(topology, DenseTopology):
        return _DenseRecurrence(topology, weight, shift, scale, x)
    kind = _FusedRecurrence if hasattr(topology.kernels, "reverse") else _SparseRecurrence
    return kind(topology, weight, shift, scale, x, terms)


class Recurrence(ABC):
    """Of `diag(scale) (L + diag(shift))`, on blocks in a layout of its own that are `width` columns wide.

    Attributes:
        diagonal: `scale × shift` for each row of a block.
        stored_steps: how many states are cheaper to keep than to compute again.
    """

    diagonal: Tensor
    width: int
    stored_steps = 0

    def __init__(self, topology: Structure) -> None:
        self.kernels, self.column_dots = topology.kernels, topology.kernels.column_dots

    def empty(self) -> Tensor:
        return self.kernels.empty(self.diagonal, len(self.diagonal), self.width)

    @abstractmethod
    def permute(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def unpermute(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def steps(self, pair: Pair, scalars: np.ndarray, *source: Tensor) -> Pair:
        """As the kernels' `recur`, for scalars of the form `(a, −a, c)`."""

    @abstractmethod
    def add_form(self, y: Tensor, x: Tensor, factor: float) -> None:
        """Add the gradient of `factor yᵀ L x` in the weights to a sum."""

    @abstractmethod
    def take_form(self, for_rows: bool) -> tuple[Tensor, Tensor | None]:
        """That sum, and with `for_rows` the sum of `factor y_i (diag(scale) L x)_i` for each row."""

    def reverse(
        self,
        adjoint: Tensor,
        states: Pair | list[Tensor] | None,
        source: Tensor,
        factors: Tensor,
        mass: Tensor | None,
        for_nodes_and_rows: tuple[bool, ...],
    ) -> Reversed:
        """Run `t_k = T_k(B) adjoint` upwards, beside the states b of Clenshaw's recurrence on `source`.

        Those are the pair `(b_0, b_1)`, which is overwritten like `adjoint`, or a list of all from b_1.
        """
        adjoints, total, moments = (self.empty(), adjoint), self.empty().zero_(), []
        nodes, (for_nodes, for_rows) = torch.zeros_like(self.diagonal), for_nodes_and_rows
        for_nodes = for_nodes or (for_rows and bool(self.diagonal.any()))
        for k, factor in enumerate(factors):
            total.addcmul_(adjoints[1], factor)
            if mass is not None:
                moments.append(self.column_dots(mass, adjoints[1], source))
            if k + 1 == len(factors):
                break
            gamma = 2.0 if k else 1.0
            if states is not None:
                self.add_form(adjoints[1], state := states[k if isinstance(states, list) else 1], gamma)
                if for_nodes:
                    nodes.add_(self.kernels.row_dots(adjoints[1], state), alpha=gamma)
            if isinstance(states, tuple):
                states = self.steps(states, np.array([[gamma, -gamma, -1]]), source, factor[None])
            adjoints = self.steps(adjoints, np.array([[gamma, -gamma, 1 - gamma]]))
        form, rows = (None, None) if states is None else self.take_form(for_rows)
        rows = None if rows is None else rows.addcmul_(nodes, self.diagonal)
        return Reversed(total, torch.stack(moments) if moments else None, form, nodes, rows)


class _SparseRecurrence(Recurrence):
    def __init__(self, topology: Topology, weight: Tensor, shift: Tensor, scale: Tensor, x: Tensor, terms: int) -> None:
        super().__init__(topology)
        self.width, self.num_pairs = self.kernels.padded_width(x.shape[1]), topology.num_pairs
        is_repaid = terms * self.width > topology.thresholds.renumbering_repaid
        self.ordering = (
            topology.ordering if is_repaid and topology.is_scattered(self.width * x.element_size()) else None
        )
        self.csr, scale = topology.csr if self.ordering is None else self.ordering.csr, self.permute(scale)
        self.values = self.kernels.fill_slots(self.csr, weight, scale, x.dtype)
        self.diagonal = (self.permute(shift) * scale).to(x.dtype)
        self._slots: Tensor | None = None

    def permute(self, x: Tensor) -> Tensor:
        return x if self.ordering is None else self.ordering.permute(x, self.kernels.empty(x, *x.shape))

    def unpermute(self, x: Tensor) -> Tensor:
        return x if self.ordering is None else self.ordering.unpermute(x, self.kernels.empty(x, *x.shape))

    def steps(self, pair: Pair, scalars: np.ndarray, *source: Tensor) -> Pair:
        return self.kernels.recur(self.csr, self.values, self.diagonal, *pair, scalars, *source)

    def add_form(self, y: Tensor, x: Tensor, factor: float) -> None:
        if self._slots is None:
            self._slots = self.kernels.empty(x, len(self.values)).zero_()
        self.kernels.add_slot_form(self.csr, y, x, factor, self._slots)

    def take_form(self, for_rows: bool) -> tuple[Tensor, Tensor | None]:
        slots, self._slots = self._slots, None
        assert slots is not None
        return self._by_pair(slots), self._by_row(slots) if for_rows else None

    def _by_row(self, slots: Tensor) -> Tensor:
        return torch.segment_reduce(slots * self.values, "sum", offsets=self.csr.starts, unsafe=True)

    def _by_pair(self, slots: Tensor) -> Tensor:
        if self.kernels is cpu:
            return cpu.sum_at_ends(self.csr.edges[None], slots, self.num_pairs).double()
        # A pair has two slots, so their order does not matter.
        return slots.new_zeros(self.num_pairs).index_add_(0, self.csr.edges, slots).double()


class _FusedRecurrence(_SparseRecurrence):
    """For a back end that has the whole reverse pass as a kernel."""

    def reverse(self, adjoint: Tensor, states: Any, source: Tensor, factors: Tensor, mass: Any, needs: Any) -> Reversed:
        matrix = self.csr, self.values, self.diagonal
        total, moments, slots, nodes, rows = self.kernels.reverse(*matrix, adjoint, states, source, factors, mass)
        if rows is None and states is not None and needs[1]:
            rows = self._by_row(slots).addcmul_(nodes, self.diagonal)
        return Reversed(total, moments, None if states is None else self._by_pair(slots), nodes, rows)


class _DenseRecurrence(Recurrence):
    """The forms of many steps are put side by side, so that one matrix product writes the gradient."""

    def __init__(self, topology: DenseTopology, weight: Tensor, shift: Tensor, scale: Tensor, x: Tensor) -> None:
        super().__init__(topology)
        self.topology, self.width, self.weight, self.column_dots = topology, x.shape[1], weight, portable.column_dots
        self.scale = topology.pad(scale).to(x.dtype)[:, :, None]
        self.matrix = topology.stiffness(weight, shift, x.dtype).mul_(self.scale)
        self.matrix.diagonal(0, 1, 2).sub_(1)
        self.diagonal = self.permute(shift * scale).to(x.dtype)
        self.stored_steps = (2 * topology.shape[1] + 1024) // max(self.width, 1)
        self._pending: list[Pair] = []
        self._form: Tensor | None = None

    def permute(self, x: Tensor) -> Tensor:
        return x if self.topology.mask is None else self.topology.pad(x).flatten(0, 1)

    def unpermute(self, x: Tensor) -> Tensor:
        return x if self.topology.mask is None else self.topology.unpad(x.unflatten(0, self.topology.shape))

    def steps(self, pair: Pair, scalars: np.ndarray, *source: Tensor) -> Pair:
        (previous, current), shape = pair, (*self.topology.shape, self.width)
        for k, (scale, _, carry) in enumerate(scalars.tolist()):
            previous.view(shape).baddbmm_(self.matrix, current.view(shape), beta=carry, alpha=scale)
            previous, current = current, previous.addcmul_(source[0], source[1][k]) if source else previous
        return previous, current

    def add_form(self, y: Tensor, x: Tensor, factor: float) -> None:
        self._pending.append((factor * y, x.clone()))
        if len(self._pending) > self.stored_steps:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            form = self.topology.row_form(
                *(self.unpermute(torch.cat(side, 1)) for side in zip(*self._pending, strict=True))
            )
            self._form, self._pending = form if self._form is None else self._form.add_(form), []

    def take_form(self, for_rows: bool) -> tuple[Tensor, Tensor | None]:
        self._flush()
        form, self._form = self._form, None
        assert form is not None
        if not for_rows:
            return form, None
        rows = self.kernels.row_dots(form.flatten(0, 1), self.weight.to(form.dtype).flatten(0, 1))
        return form, rows * self.scale.flatten()
