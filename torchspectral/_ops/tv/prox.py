"""Total variation, its prox, its gradient flow, and the spectral decomposition along that flow."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._extras import counted
from ..._graph import checks
from ..compiled import shapes
from ..compiled.operators import compilable
from ..guarded import share
from ..host import iterative, public
from .signal import Huber, Support, TVSignal


@public
def total_variation(g: Support, u: Any, *, huber: Huber = 0) -> Tensor:
    """`Σ w |u_i − u_j|` over the edges, or `Σ ‖∇u‖₂` over a `Grid`, per channel. Differentiable in u and the weights.

    With `huber`, a difference d counts as `d² / (2 huber)` up to that size, and as `|d| − huber / 2` beyond.

    >>> ts.total_variation(ts.graphs.path(3), torch.tensor([0.0, 2.0, 1.0]))
    tensor(3.)
    """
    signal = TVSignal(g, "u", u)
    return signal.per_graph(signal.domain.variation(signal.rows, signal.threshold("huber", huber, signal.rows)))


@compilable(shapes.like("f"))
@iterative
def tv_prox(
    g: Support,
    f: Any,
    lam: checks.Scalar,
    *,
    huber: Huber = 0,
    iterations: int | None = None,
    tol: float | None = None,
    mass: Any = None,
) -> Tensor:
    """`argmin ½ ‖u − f‖² + lam TV(u)` for each channel. Differentiable in f, `lam`, `huber`, `mass` and the weights.

    Args:
        lam: at least 0; a scalar or one per channel.
        huber: as in `total_variation`; `"auto"` is half the standard deviation of f.
        iterations: take that many primal–dual steps, and differentiate through them, in place of the exact prox.
        tol: the duality gap, relative to the objective. By default a graph is solved to rounding, and a `Grid` to at
            most 1e-5, or 1e-6 in float64.
        mass: positive weights of the nodes in the norm.

    >>> ts.tv_prox(ts.graphs.path(3), torch.tensor([0.0, 0.0, 3.0]), 1.0)
    tensor([0.5000, 0.5000, 2.0000])
    """
    signal = TVSignal(g, "f", f, mass, iterations, tol)
    lam, threshold = signal.parameter("lam", lam), signal.threshold("huber", huber, signal.rows)
    return signal.finish(signal.domain.prox(signal.rows, lam, threshold))


def _states(signal: TVSignal, dt: Tensor, steps: int, huber: Huber, progress: bool) -> Tensor:
    checks.affordable("steps", steps, signal.rows.numel())
    states, threshold = [signal.rows], signal.threshold("huber", huber, signal.rows)
    for _ in counted(steps, progress, "TV flow"):
        states.append(signal.domain.prox(states[-1], dt, threshold))
    return torch.stack(states)


@compilable(shapes.states)
@iterative
def tv_flow(
    g: Support,
    u0: Any,
    dt: checks.Scalar | None,
    steps: int,
    *,
    pace: checks.Scalar = 0.5,
    huber: Huber = 0,
    iterations: int | None = None,
    tol: float | None = None,
    mass: Any = None,
    progress: bool = False,
) -> Tensor:
    """`(steps + 1, n, ...)`: u0, and the states after each step `u ← tv_prox(g, u, dt)`, whose keywords it takes.

    With `dt=None` the flow lasts `pace ‖u0 − mean‖² / TV(u0)`. No signal goes flat before that at a `pace` below 1.

    >>> ts.tv_flow(ts.graphs.path(2), torch.tensor([1.0, -1.0]), 0.75, 2)[:, 0]
    tensor([1.0000, 0.2500, 0.0000])
    """
    signal, steps = TVSignal(g, "u0", u0, mass, iterations, tol), checks.integer("steps", steps, 0)
    if dt is not None:
        return signal.stacked(_states(signal, signal.parameter("dt", dt), steps, huber, progress))
    domain, u = signal.domain, signal.rows
    lifetime = share(domain.total(domain.centred(u).square()), domain.variation(u))
    return signal.stacked(
        _states(signal, signal.parameter("pace", pace) * lifetime / max(steps, 1), steps, huber, progress)
    )


class TVSpectrum(NamedTuple):
    """Band k holds what vanishes around the time `(k + 1) dt`: small and faint structures first."""

    bands: Tensor
    """`(steps, n, ...)`."""
    residual: Tensor
    """What outlasts the bands. With them it sums to the signal."""
    spectrum: Tensor
    """`(steps, ...)`: the ℓ1 norm of each band."""

    @public
    def reconstruct(self, gains: Any = 1, residual: checks.Scalar = 1) -> Tensor:
        """The sum of the bands, each times its gain, and of the residual times its own."""
        gains = checks.hyperparameter("gains", gains, self.bands.device)
        if gains.shape not in ((), self.bands.shape[:1]):
            raise ValueError(f"gains must have shape ({len(self.bands)},), one per band; got {tuple(gains.shape)}")
        kept = torch.tensordot(gains.to(self.bands.dtype).expand(len(self.bands)), self.bands, 1)
        return kept + checks.scalar("residual", residual, kept.device).to(kept.dtype) * self.residual


@iterative
def tv_spectrum(
    g: Support,
    f: Any,
    dt: checks.Scalar,
    steps: int,
    *,
    huber: Huber = 0,
    iterations: int | None = None,
    tol: float | None = None,
    mass: Any = None,
    progress: bool = False,
) -> TVSpectrum:
    """`(bands, residual, spectrum)`: the bands `t ∂²u/∂t² dt` of the `tv_flow` from f, at `t = dt, …, steps dt`.

    >>> ts.tv_spectrum(ts.graphs.path(2), torch.tensor([1.0, -1.0]), 0.5, 3).spectrum
    tensor([0., 2., 0.])
    """
    signal, steps = TVSignal(g, "f", f, mass, iterations, tol), checks.integer("steps", steps)
    states = _states(signal, signal.parameter("dt", dt), steps + 1, huber, progress)
    bands = torch.arange(1, steps + 1, device=states.device)[:, None, None] * states.diff(2, 0)
    spectrum = torch.stack([signal.domain.total(band.abs()) for band in bands], 1)
    return TVSpectrum(signal.stacked(bands), signal.finish(signal.rows - bands.sum(0)), signal.per_graph(spectrum))
