"""A filter's response as a Chebyshev series: its coefficients, its derivatives, and how many terms it needs."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..._autograd.constant import with_derivative_of
from ..._compat import is_tracked, map_tensors, value_range, vjp
from ..._graph import checks
from ..randomness import seeded, uniform

Response = Callable[[Tensor], Tensor]
"""Maps `(N, 1)` eigenvalues to gains `(N, 1)`, or `(N, channels)`."""

SURVEY_DEGREE = 2**13
"""Its points lie less than 1/5000 of the spectrum apart."""
_ROUNDING = torch.finfo(torch.float32).eps
_NUDGE = 0.03
_ROUGH_DEGREE = 512
"""It follows a kink to about 1e-4."""


def chebyshev_points(bound: float, degree: int, device: torch.device) -> Tensor:
    """`(degree + 1, 1)` points of `[0, bound]`, both ends included."""
    return (
        bound * torch.linspace(math.pi / 2, 0, degree + 1, dtype=torch.float64, device=device).sin().square()[:, None]
    )


def interpolate(samples: Tensor) -> Tensor:
    """The Chebyshev coefficients of the polynomial with these values at `chebyshev_points`."""
    halved = torch.fft.rfft(torch.cat([samples, samples[1:-1].flip(0)]), dim=0).real / (2 * len(samples) - 2)
    return torch.cat([halved[:1], 2 * halved[1:-1], halved[-1:]])


def needed_degree(coefficients: Tensor, tol: float, noise: float) -> int:
    """Where the tail, which bounds the error, is within `tol`. Terms count k-fold, for the derivatives' sake."""
    sizes, k = coefficients.abs(), torch.arange(len(coefficients), device=coefficients.device)[:, None]
    sizes = sizes / sizes.sum(0).clamp_min(1e-300)
    tails = (k * sizes * (sizes > noise)).flip(0).cumsum(0)
    # Two more terms keep the first two derivatives in a hyperparameter, even where the response is constant.
    return int(value_range((tails > tol).sum(0))[1]) + 2


def is_resolved(needed: int, degree: int) -> bool:
    return needed <= 0.75 * degree


def surveyed_degree(response: Response, bound: float, device: torch.device, tol: float, noise: float) -> int:
    """The degree that a response of unknown shape needs, since a few samples would miss its narrow features.

    The shapes that it can learn count too: a filter that starts at 0 is constant, but its gradient is not.
    """
    points = chebyshev_points(bound, SURVEY_DEGREE, device)
    gains = response(points)
    least = needed_degree(_mixed_coefficients(gains), tol, noise)
    if not is_tracked(gains):
        return least
    try:
        with torch.no_grad(), _Nudged():
            nearby = response(points)
    except ValueError:  # The nudge has left the response's domain.
        return least
    if not is_resolved(needed := needed_degree(_mixed_coefficients(nearby), tol, noise), SURVEY_DEGREE):
        # It has kinks, as behind a ReLU, or a very narrow peak. Go well past all but 1% of the change.
        tails = _mixed_coefficients(nearby - gains)[1:].square().flip(0).cumsum(0)
        needed = max(3 * int(value_range((tails > 1e-4 * tails[-1]).sum())[1]), _ROUGH_DEGREE)
    return max(least, needed)


def _mixed_coefficients(samples: Tensor) -> Tensor:
    """Of one random mix of the channels, which has the features of all."""
    samples = samples.detach()
    if samples.shape[1] > 1:
        mix = 1 + uniform(seeded(None), samples.device, samples.shape[1])
        sizes = samples.amax(0).maximum(-samples.amin(0))
        samples = samples @ (mix / sizes.clamp_min(1e-150))[:, None]
    return interpolate(samples)


def checked_response(fn: Any, dtype: torch.dtype, flatten: Callable[[str, Tensor], Tensor]) -> Response:
    """Of a caller's function, which runs in `dtype`. `flatten` brings its gains into two dimensions."""
    if not callable(fn):
        raise TypeError(f"fn must be a function of a tensor of eigenvalues, got {type(fn).__name__}")

    def response(values: Tensor) -> Tensor:
        gains = fn(values[:, 0].to(torch.promote_types(dtype, torch.float32)))
        if not isinstance(gains, Tensor) or gains.shape[:1] != values.shape[:1]:
            raise ValueError(
                f"fn must return a tensor with one row per eigenvalue, got {getattr(gains, 'shape', gains)}"
            )
        checks.in_range("fn(eigenvalues)", checks.tensor("fn(eigenvalues)", gains))
        return flatten("each gain of fn", gains.double())

    return response


def derivatives_at(response: Response, values: Tensor, with_slopes: bool, polish: bool) -> list[Tensor]:
    """`(B, k, ·)` gains at `(B, k)` values, and `with_slopes` their first two derivatives, for `apply_function`.

    `polish` restores the differences from the first gain that a float32 response has rounded away.
    """
    points = values.reshape(-1, 1)
    if is_tracked(values) and value_range(points.abs())[0] == 0:
        # A root is infinitely steep at 0, but a null eigenvalue does not move.
        points = points.where(_slope(response)(points.detach()).isfinite().all(1, keepdim=True), points.detach())
    slopes = [_slope(response), _slope(_slope(response))] if with_slopes else []
    derivatives = [response(points).double(), *(slope(points).double().nan_to_num(0.0, 0.0, 0.0) for slope in slopes)]
    gains, *rest = (part.unflatten(0, values.shape) for part in derivatives)
    if polish:
        own, first = gains.detach(), values.detach()[:, :1]
        line = own[:, :1] + _slope(response)(first).detach()[:, None] * (values.detach() - first)[:, :, None]
        gains = with_derivative_of(gains, line.where((line - own).abs() <= 2 * _ROUNDING * own.abs(), own))
    return [gains, *rest]


def _slope(response: Response) -> Response:
    """The derivative of an elementwise function, by reverse mode twice, since forward mode does not nest."""

    def derivative(values: Tensor) -> Tensor:
        gains, pull = vjp(response, values)
        return vjp(pull, torch.zeros_like(gains))[1]((torch.ones_like(values),))[0]

    return derivative


class _Nudged(TorchFunctionMode):
    """Runs code on slightly other values of the tracked tensors that it reads, none of them close to 0."""

    def __init__(self) -> None:
        self._source = seeded(None)

    def _nudged(self, value: Tensor) -> Tensor:
        if not (value.is_floating_point() and (value.requires_grad or is_tracked(value))):
            return value
        noise = uniform(self._source, checks.HOST, *value.shape).to(value.dtype).to(value.device)
        value, step = value.detach(), _NUDGE * (1 + noise)
        return torch.where(value.abs() < _NUDGE**2, step.copysign(value), value * (1 - step))

    def __torch_function__(self, function: Any, _: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        args, keywords = map_tensors(self._nudged, (args, kwargs or {}))
        return function(*args, **keywords)
