"""A Chebyshev series of a Laplacian times a block, and its gradients, in a fixed number of buffers."""

import numpy as np
import torch
from torch import Tensor

from .._graph import Topology
from .escalation import log


class Series:
    """`M^(1 − power) Σ_k c_k T_k(B) M^(power − 1) x`, with `B = 2 M⁻¹ (L + diag(shift)) / bound − I`.

    Clenshaw's recurrence `b_k = c_k x + γ_k B b_(k+1) − b_(k+2)`, with γ_0 = 1 and γ_k = 2, ends at the sum b_0.
    `coefficients` is `(degree + 1, 1 or columns)`, with a degree of at least 1.
    """

    def __init__(
        self, topology: Topology, bound: float, power: float, pencil: list[Tensor], coefficients: Tensor, x: Tensor
    ) -> None:
        self.topology, self.kernels, self.bound, self.power = topology, topology.kernels, bound, power
        (weight, shift, self.mass), self.columns = pencil, x.shape[1]
        self.width = self.kernels.padded_width(self.columns)
        is_repaid = len(coefficients) * self.width > topology.thresholds.renumbering_repaid and topology.is_scattered(
            self.width * x.element_size()
        )
        self.ordering = topology.ordering if is_repaid else None
        self.csr = topology.csr if self.ordering is None else self.ordering.csr
        scale = self._inner(2 / bound / self.mass)
        self.values = self.kernels.fill_slots(self.csr, weight, scale, x.dtype)
        self.diagonal = (self._inner(shift) * scale).to(x.dtype)
        self.factors = x.new_zeros(len(coefficients), self.width)
        self.factors[:, : self.columns] = coefficients
        log.debug("filter: Chebyshev series of degree %d in %s", len(coefficients) - 1, x.dtype)

    def _inner(self, x: Tensor) -> Tensor:
        return x if self.ordering is None else self.ordering.permute(x, self.kernels.empty(x, *x.shape))

    def _outer(self, x: Tensor) -> Tensor:
        return x if self.ordering is None else self.ordering.unpermute(x, self.kernels.empty(x, *x.shape))

    def _to_block(self, x: Tensor, exponent: float) -> Tensor:
        """`M^exponent x` as a block, which is new unless it is x."""
        rows = self._inner(x)
        if not exponent and self.width == self.columns:
            return rows.contiguous()
        block = rows if rows is not x and self.width == self.columns else self._empty()
        torch.mul(rows, self._inner(self.mass).pow(exponent).to(x.dtype)[:, None], out=block[:, : self.columns])
        block[:, self.columns :] = 0
        return block

    def _own(self, x: Tensor, exponent: float) -> Tensor:
        block = self._to_block(x, exponent)
        return self._empty().copy_(block) if block is x else block

    def _from_block(self, block: Tensor, exponent: float) -> Tensor:
        """`M^exponent block`, which may overwrite it."""
        x = self._outer(
            block
            if self.width == self.columns
            else block[:, : self.columns].clone(memory_format=torch.contiguous_format)
        )
        return x.mul_(self.mass.pow(exponent).to(x.dtype)[:, None]) if exponent else x

    def _empty(self) -> Tensor:
        return self.kernels.empty(self.values, self.topology.num_nodes, self.width)

    def _steps(self, pair: tuple[Tensor, Tensor], scalars: np.ndarray, *source: Tensor) -> tuple[Tensor, Tensor]:
        return self.kernels.recur(self.csr, self.values, self.diagonal, *pair, scalars, *source)

    def _clenshaw(self, source: Tensor) -> tuple[Tensor, Tensor]:
        scalars = np.tile([2.0, -2.0, -1.0], (len(self.factors) - 1, 1))
        scalars[0, 2], scalars[-1, :2] = 0, (1, -1)
        pair = self._empty(), torch.mul(source, self.factors[-1], out=self._empty())
        return self._steps(pair, scalars, source, self.factors[:-1].flip(0))

    def __call__(self, x: Tensor, *, transposed: bool = False, keep: bool = False) -> Tensor:
        """With `keep`, remember b_1 for `gradients`."""
        exponent = -self.power if transposed else self.power - 1
        last, total = self._clenshaw(self._to_block(x, exponent))
        if keep:
            self._last = last
        return self._from_block(total, -exponent)

    def gradients(self, x: Tensor, y: Tensor, grad: Tensor, needs: tuple[bool, ...]) -> list[Tensor | None]:
        """Of `⟨grad, y⟩` in `(weight, shift, mass, coefficients, x)`, for `y = self(x, keep=True)`.

        The differential is `Σ_k γ_k ⟨M t_k, dB b_(k+1)⟩` for `t_k = T_k(B) M^-power grad`. On `[−1, 1]` Clenshaw's
        recurrence is as stable backwards as forwards, so the b_k are recomputed and never stored.
        """
        kernels, for_graph, source = self.kernels, any(needs[:3]), self._to_block(x, self.power - 1)
        adjoints = self._empty(), self._own(grad, -self.power)
        if for_graph:
            sums = self._own(y, self.power - 1), self._empty().copy_(self._last)
        slots, nodes = kernels.empty(x, len(self.values)).zero_(), torch.zeros_like(self.diagonal)
        total, moments, mass = self._empty().zero_(), [], self._inner(self.mass).to(x.dtype)
        for_nodes = needs[1] or (needs[2] and bool(self.diagonal.any()))
        for k, factor in enumerate(self.factors):
            total.addcmul_(adjoints[1], factor)
            if needs[3]:
                moments.append(kernels.column_dots(mass, adjoints[1], source))
            if k + 1 == len(self.factors):
                break
            gamma = 2.0 if k else 1.0
            if for_graph:
                kernels.add_slot_form(self.csr, adjoints[1], sums[1], gamma, slots)
                if for_nodes:
                    nodes.add_(kernels.row_dots(adjoints[1], sums[1]), alpha=gamma)
                sums = self._steps(sums, np.array([[gamma, -gamma, -1]]), source, factor[None])
            adjoints = self._steps(adjoints, np.array([[gamma, -gamma, 1 - gamma]]))

        g_x = self._from_block(total, self.power)
        grads: list[Tensor | None] = [None] * 4 + [g_x]
        if needs[0]:
            pairs = kernels.sum_at_ends(self.csr.edges[None], slots, self.topology.num_pairs)
            grads[0] = pairs.double().mul_(2 / self.bound)
        if needs[1]:
            grads[1] = self._outer(nodes).double() * (2 / self.bound)
        if needs[2]:
            inner = torch.segment_reduce(slots.mul_(self.values), "sum", offsets=self.csr.starts, unsafe=True)
            inner = self._outer(inner.addcmul_(nodes, self.diagonal))
            outer = kernels.row_dots(grad, y) - kernels.row_dots(g_x, x) if self.power != 1 else 0
            grads[2] = (1 - self.power) * outer / self.mass - inner
        if needs[3]:
            grads[3] = torch.stack(moments)[:, : self.columns]
        return grads
