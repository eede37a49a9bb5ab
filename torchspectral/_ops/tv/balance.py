"""The denominators of Rayleigh quotients: centred p-norms, their envelopes, and their subgradients."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from ..._autograd.constant import constant
from ..._compat import value_range
from ..._graph import Segments
from ..guarded import power, share
from .domain import Domain

_BISECTIONS, _NEWTON_STEPS = 60, 12


def _quantile_rows(members: Segments, level: float, mass: Tensor, x: Tensor) -> Tensor:
    if members.count == 1 and len(set(value_range(mass))) == 1:
        return x.T.contiguous().kthvalue(max(1, -int(-level * len(x) // 1)), 1).indices[None]
    order = members.sorted_within(x)
    below, volume = members.running_sum(mass[order]), members.sum(mass)[:, None]
    is_early = below < (level - 1e-12) * volume[members.of_node[members.order]]
    places = members.starts[:, None] + torch.zeros_like(order[:1]).repeat(members.count, 1).index_add_(
        0, members.of_node[members.order], is_early.long()
    )
    return order.gather(0, places.clamp_max(len(x) - 1))


def quantile(domain: Domain, x: Tensor, level: float) -> Tensor:
    """For each member and channel, the least entry with that share of the mass at or below it."""
    return x.gather(0, constant(partial(_quantile_rows, domain.members, level), domain.mass, x))


def tilted_signs(domain: Domain, u: Tensor, above: float = 1.0) -> Tensor:
    """`above` where u is positive and −1 where it is negative; its zeros make up a sum of 0."""
    signs, ties = above * (u > 0).double() - (u < 0).double(), (u == 0).double()
    return signs - ties * domain.members.spread(share(domain.total(signs), domain.total(ties)))


@dataclass
class Balance:
    """`H(u) = ‖u‖_p` of a centred u, weighted by the domain's mass. A p of None is exactly 1."""

    domain: Domain
    p: Tensor | None
    center: str

    def centred(self, x: Tensor) -> Tensor:
        """Minus the mean or, for `"median"`, minus the constant that is nearest in the p-norm."""
        domain, spread = self.domain, self.domain.members.spread
        if self.center == "mean":
            return domain.centred(x)
        if self.p is None:
            return x - spread(quantile(domain, x, 0.5))
        x = domain.centred(x)
        size, p = spread(domain.members.max(x.detach().abs())), self.p
        x, middle, reach = share(x, size), 0 * x[:1].detach(), 1.0
        for _ in range(_BISECTIONS):
            rest, reach = x.detach() - middle, reach / 2
            middle = middle + reach * spread(domain.total(rest.sign() * rest.abs().pow(p.detach() - 1)).sign()).detach()
        x = x - middle
        for _ in range(2):  # Newton steps of length 0, for the first two derivatives.
            step = share(domain.total(x.sign() * power(x.abs(), p - 1)), (p - 1) * domain.total(power(x.abs(), p - 2)))
            x = x - spread(step - step.detach())
        return x * size

    def evaluate(self, u: Tensor, smoothing: Tensor | None) -> tuple[Tensor, Tensor]:
        """H or its Moreau–Yosida envelope, and a subgradient of it with mean 0."""
        domain, spread = self.domain, self.domain.members.spread
        if smoothing is not None:
            q = (
                (u / spread(smoothing)).clamp(-1, 1)
                if self.p is None
                else u.sign() * self._nearest_in_ball(u.abs(), smoothing)
            )
        elif self.p is None:
            q = tilted_signs(domain, u) if self.center == "median" else u.sign()
        else:
            q = u.sign() * power(share(u.abs(), spread(self._norm(u.abs()))), self.p - 1)
        value = domain.total(q * u) if smoothing is None else domain.total(q * (u - spread(smoothing) * q / 2))
        return value, domain.centred(q)

    def _norm(self, sizes: Tensor) -> Tensor:
        assert self.p is not None
        largest = self.domain.members.max(sizes.detach())
        return largest * power(
            self.domain.total(power(share(sizes, self.domain.members.spread(largest)), self.p)), 1 / self.p
        )

    def _nearest_in_ball(self, sizes: Tensor, smoothing: Tensor) -> Tensor:
        """`sizes / smoothing` projected on the dual norm's unit ball: `smoothing q + t q^e = sizes`, with one t ≥ 0."""
        assert self.p is not None
        domain, spread = self.domain, self.domain.members.spread

        def step(q: Tensor, t: Tensor, target: Tensor, width: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
            """Newton's step in q, and the slope that it used."""
            slope = spread(width) + e * spread(t) * power(q, e - 1)
            return (q - (spread(width) * q + spread(t) * power(q, e) - target) / slope).clamp_min(0), slope

        def retuned(q: Tensor, t: Tensor, slope: Tensor, e: Tensor) -> Tensor:
            """Newton's step in t on `‖q‖^-e = 1`, which is nearly linear."""
            mass = domain.total(power(q, e + 1))
            return (
                t + share(mass * (power(mass, e / (e + 1)) - 1), e * domain.total(power(q, 2 * e) / slope))
            ).clamp_min(0)

        live = sizes, smoothing, 1 / (self.p - 1)
        target, width, e = (part.detach() for part in live)
        t = self._norm(target).detach()
        for _ in range(_NEWTON_STEPS):
            q = (target / spread(width)).minimum((target / spread(t)).nan_to_num(0.0).pow(1 / e))
            for _ in range(_NEWTON_STEPS):
                q, slope = step(q, t, target, width, e)
            t = retuned(q, t, slope, e).detach().maximum(t / 100)
        for _ in range(2):  # The same steps again carry the derivatives.
            q, slope = step(q, t, *live)
            t = retuned(q, t, slope, live[2])
            q = step(q, t, *live)[0]
        return q
