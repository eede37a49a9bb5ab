"""A Chebyshev series of a Laplacian times a block, and its gradients, in a fixed number of buffers."""

import numpy as np
import torch
from torch import Tensor

from .._graph import Structure
from .escalation import log
from .recurrence import recurrence_for


class Series:
    """`M^(1 − power) Σ_k c_k T_k(B) M^(power − 1) x`, with `B = 2 M⁻¹ (L + diag(shift)) / bound − I`.

    Clenshaw's recurrence `b_k = c_k x + γ_k B b_(k+1) − b_(k+2)`, with γ_0 = 1 and γ_k = 2, ends at the sum b_0.
    `coefficients` is `(degree + 1, 1 or columns)`, with a degree of at least 1, and on the host.
    """

    def __init__(
        self, topology: Structure, bound: float, power: float, pencil: list[Tensor], coefficients: Tensor, x: Tensor
    ) -> None:
        (weight, shift, self.mass), self.bound, self.power, self.columns = pencil, bound, power, x.shape[1]
        self.recurrence = recurrence_for(topology, weight, shift, 2 / bound / self.mass, x, len(coefficients))
        self.width = self.recurrence.width
        factors = coefficients.new_zeros(len(coefficients), self.width, dtype=x.dtype)
        factors[:, : self.columns] = coefficients
        self.factors, self._scales = factors.to(x.device, non_blocking=True), dict[float, Tensor]()
        log.debug("filter: Chebyshev series of degree %d in %s", len(coefficients) - 1, x.dtype)

    def _scale(self, exponent: float) -> Tensor:
        if exponent not in self._scales:
            self._scales[exponent] = self.mass.pow(exponent).to(self.factors.dtype)[:, None]
        return self._scales[exponent]

    def _to_block(self, x: Tensor, exponent: float) -> Tensor:
        """`M^exponent x` as a block, which is new unless it is x."""
        rows = self.recurrence.permute(x)
        if not exponent and self.width == self.columns:
            return rows.contiguous()
        block = rows if rows is not x and self.width == self.columns else self.recurrence.empty()
        torch.mul(rows, self.recurrence.permute(self._scale(exponent)), out=block[:, : self.columns])
        if self.width != self.columns:
            block[:, self.columns :] = 0
        return block

    def _own(self, x: Tensor, exponent: float) -> Tensor:
        block = self._to_block(x, exponent)
        return self.recurrence.empty().copy_(block) if block is x else block

    def _from_block(self, block: Tensor, exponent: float) -> Tensor:
        """`M^exponent block`, which may overwrite it."""
        if self.width != self.columns:
            block = block[:, : self.columns].clone(memory_format=torch.contiguous_format)
        x = self.recurrence.unpermute(block)
        return x.mul_(self._scale(exponent)) if exponent else x

    def _clenshaw(self, source: Tensor, keep: bool) -> Tensor:
        """b_0. With `keep`, `_states` gets b_1, and the others after it if they are few."""
        scalars = np.tile([2.0, -2.0, -1.0], (len(self.factors) - 1, 1))
        scalars[0, 2], scalars[-1, :2] = 0, (1, -1)
        pair = self.recurrence.empty(), torch.mul(source, self.factors[-1], out=self.recurrence.empty())
        factors, states = self.factors[:-1].flip(0), []
        stride = 1 if keep and len(scalars) <= self.recurrence.stored_steps else len(scalars)
        for k in range(0, len(scalars), stride):
            pair = self.recurrence.steps(pair, scalars[k : k + stride], source, factors[k : k + stride])
            states.append(pair[0] if k + stride == len(scalars) else pair[0].clone())
        if keep:
            self._states = states[::-1]
        return pair[1]

    def __call__(self, x: Tensor, *, transposed: bool = False, keep: bool = False) -> Tensor:
        """`keep` prepares for `gradients`."""
        exponent = -self.power if transposed else self.power - 1
        return self._from_block(self._clenshaw(self._to_block(x, exponent), keep), -exponent)

    def gradients(self, x: Tensor, y: Tensor, grad: Tensor, needs: tuple[bool, ...]) -> list[Tensor | None]:
        """Of `⟨grad, y⟩` in `(weight, shift, mass, coefficients, x)`, for `y = self(x, keep=True)`.

        The differential is `Σ_k γ_k ⟨M t_k, dB b_(k+1)⟩` for `t_k = T_k(B) M^-power grad`. On `[−1, 1]` Clenshaw's
        recurrence is as stable backwards as forwards, so the b_k need not be stored.
        """
        recurrence, source, states = self.recurrence, self._to_block(x, self.power - 1), None
        if any(needs[:3]):
            is_stored = len(self.factors) - 1 <= recurrence.stored_steps
            states = (
                self._states if is_stored else (self._own(y, self.power - 1), recurrence.empty().copy_(self._states[0]))
            )
        mass = recurrence.permute(self.mass).to(x.dtype) if needs[3] else None
        found = recurrence.reverse(self._own(grad, -self.power), states, source, self.factors, mass, needs[1:3])
        g_x = self._from_block(found.total, self.power)
        grads: list[Tensor | None] = [None] * 4 + [g_x]
        if needs[0]:
            grads[0] = found.form if self.bound == 2 else found.form.mul_(2 / self.bound)
        if needs[1]:
            grads[1] = recurrence.unpermute(found.nodes).double() * (2 / self.bound)
        if needs[2]:
            dots, inner = recurrence.kernels.row_dots, recurrence.unpermute(found.rows).double()
            outer = (dots(grad, y) - dots(g_x, x)) / self.mass if self.power != 1 else torch.zeros_like(inner)
            grads[2] = outer.mul_(1 - self.power).sub_(inner)
        if needs[3]:
            grads[3] = found.moments[:, : self.columns].cpu()
        return grads
