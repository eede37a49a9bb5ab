"""The gradient flow of `TV(u) / ‖u‖_p`."""

from typing import Any, Literal

import torch
from torch import Tensor

from ..._compat import is_tracked, value_range
from ..._extras import counted
from ..._graph import checks
from ..compiled import shapes
from ..compiled.operators import compilable
from ..guarded import power, share
from ..host import iterative
from .balance import Balance
from .signal import Huber, Support, TVSignal

Center = Literal["mean", "median"]
CENTERS = "mean", "median"
PACE = 3.0
_RISE = 1e-11


class Descent:
    """A centred signal `u` of unit norm, with its `ratio`, and the `subgradient` of TV that the last step found."""

    def __init__(self, balance: Balance, start: Tensor) -> None:
        self.balance, self.domain, self.spread = balance, balance.domain, balance.domain.members.spread
        self.u = self._normalized(start)
        self.subgradient = torch.zeros_like(self.u)

    def begin(self, huber: Tensor | None = None, smoothing: Tensor | None = None) -> "Descent":
        self.huber, self.smoothing = huber, smoothing
        self.ratio, self.pull = self._quotient(self.u)
        return self

    def _normalized(self, x: Tensor) -> Tensor:
        """Centred and of unit norm, or 0 if it is constant up to rounding."""
        members = self.domain.members
        x = self.balance.centred(share(x, self.spread(members.max(x.detach().abs()))))
        varies = members.max(x.detach().abs()) > 1e-14
        return share(x, self.spread(power(self.domain.total(x.square()), 0.5) * varies))

    def _quotient(self, u: Tensor) -> tuple[Tensor, Tensor]:
        size, pull = self.balance.evaluate(u, self.smoothing)
        return share(self.domain.variation(u, self.huber), size), pull

    def automatic_step(self, pace: Tensor | float) -> Tensor:
        """The step at which the explicit part is `pace` times as long as u."""
        return pace * share(torch.ones_like(self.ratio), self.ratio * power(self.domain.total(self.pull.square()), 0.5))

    def step(self, dt: Tensor) -> None:
        domain = self.domain
        pushed = self.u + self.spread(dt * self.ratio) * self.pull
        v = domain.prox(pushed, dt, self.huber)
        u, self.subgradient = self._normalized(v), share(domain.mass[:, None] * (pushed - v), self.spread(dt))
        ratio, pull = self._quotient(u)
        # In exact arithmetic the plain flow neither climbs nor dies, so a step that does is all error.
        failed = domain.total(u.detach().square()) == 0
        if self.huber is None and self.smoothing is None and domain.iterations is None:
            failed = failed | (ratio > self.ratio * (1 + _RISE))
        self.u, self.pull = (torch.where(self.spread(failed), *pair) for pair in ((self.u, u), (self.pull, pull)))
        self.ratio = torch.where(failed, self.ratio, ratio)


@compilable(shapes.flow)
@iterative
def rayleigh_flow(
    g: Support,
    u0: Any,
    *,
    p: checks.Scalar = 1,
    center: Center = "mean",
    steps: int = 20,
    dt: checks.Scalar | None = None,
    pace: checks.Scalar = PACE,
    smoothing: Huber = 0,
    huber: Huber = 0,
    iterations: int | None = None,
    tol: float | None = None,
    mass: Any = None,
    progress: bool = False,
    return_subgradient: bool = False,
) -> tuple[Tensor, ...]:
    """Descend `R(u) = TV(u) / ‖u‖_p` from u0, channel by channel. Returns u and the `steps + 1` ratios.

    u is centred and has unit 2-norm; a constant start gives zeros, with ratios of 0. Without `huber`, `smoothing` and
    `iterations`, R never rises. It takes the keywords of `tv_prox`, and is differentiable in u0, the weights and every
    continuous argument. The exact flow at `p=1` soon loses its gradient in the weights; to train, pass `huber="auto"`.

    Args:
        p: at least 1. At 2 the limits are eigenfunctions of TV, and at 1 they are two-valued.
        center: at `p=1`, `"mean"` lowers the ratio cut and `"median"` the expansion. For larger p, `"median"` is the
            constant nearest in that norm.
        dt: the step; by default that at which the explicit part, `dt R q`, is `pace` times as long as u.
        smoothing: for `p ≤ 2`, replace the norm by its Moreau–Yosida envelope. Like `huber` it is in the units of u,
            whose entries are about `1 / √n`, and may be `"auto"`.
        mass: positive weights of the nodes in every norm and mean.
        return_subgradient: also return the element of `∂TV(u)` that the last step found.

    >>> u, ratios = ts.rayleigh_flow(ts.graphs.dumbbell(3), torch.arange(6.0))
    >>> u.sign(), ratios[-1]
    (tensor([-1., -1., -1.,  1.,  1.,  1.]), tensor(0.3333))
    """
    checks.one_of("center", center, CENTERS)
    signal = TVSignal(g, "u0", u0, mass, iterations, tol)
    steps, exponent = (
        checks.integer("steps", steps, int(return_subgradient)),
        checks.scalar("p", p, signal.graph.device, 1),
    )
    low, high = value_range(exponent)
    if low == 1 and (high > 1 or (isinstance(p, Tensor) and is_tracked(p))):
        raise ValueError("p must be above 1 if it requires a gradient; got 1")
    if not signal.graph.num_nodes:
        raise ValueError("u0 is empty: the graph has no nodes")
    descent = Descent(Balance(signal.domain, None if high == 1 else exponent, center), signal.rows)
    descent.begin(signal.threshold("huber", huber, descent.u), signal.threshold("smoothing", smoothing, descent.u))
    if descent.smoothing is not None and high > 2:
        raise ValueError(f"smoothing needs p of at most 2, since larger norms are smooth already; got p = {high}")
    pace, ratios = signal.parameter("pace", pace, strict=True), [descent.ratio]
    fixed = None if dt is None else signal.parameter("dt", dt, strict=True)
    for _ in counted(steps, progress, "Rayleigh flow"):
        descent.step(descent.automatic_step(pace) if fixed is None else fixed)
        ratios.append(descent.ratio)
    result = signal.finish(descent.u), signal.per_graph(torch.stack(ratios, 1))
    return (*result, signal.finish(descent.subgradient)) if return_subgradient else result
