"""A filter's response as a Chebyshev series: its coefficients, its derivatives, and how many terms it needs."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .._graph.tracing import is_tracked, value_range, vjp
from .randomness import seeded, uniform

Response = Callable[[Tensor], Tensor]
"""Maps `(N, 1)` eigenvalues to gains `(N, 1)`, or `(N, channels)`."""

SURVEY_DEGREE = 2**13
"""Its points lie less than 1/5000 of the spectrum apart."""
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

    Its derivative counts too: a filter that starts at 0 has the shape of a constant, and must learn another.
    """
    points = chebyshev_points(bound, SURVEY_DEGREE, device)
    with torch.no_grad(), _Captured() as captured:
        gains = response(points)

    least = needed_degree(_mixed_coefficients(gains), tol, noise)
    if not (parameters := [t for t in captured.tensors.values() if t.is_floating_point() and is_tracked(t)]):
        return least

    def with_parameters(*replacements: Tensor) -> Tensor:
        with _Replaced(dict(zip(map(id, parameters), replacements, strict=True))):
            return response(points)

    source = seeded(None)
    directions = [(1 + uniform(source, t.device, *t.shape)).to(t.dtype) for t in parameters]
    change = _mixed_coefficients(
        _jvp(with_parameters, [t.detach() for t in parameters], directions).nan_to_num(0, 0, 0)
    )
    if not is_resolved(needed := needed_degree(change, tol, noise), SURVEY_DEGREE):
        # It has jumps, as behind a ReLU, or a very narrow peak. Go well past all but 1% of its root mean square.
        tails = change[1:].square().flip(0).cumsum(0)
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


def slope(response: Response) -> Response:
    """The derivative of an elementwise function."""
    return lambda values: _jvp(response, [values], [torch.ones_like(values)])


def _jvp(function: Callable[..., Tensor], point: list[Tensor], directions: list[Tensor]) -> Tensor:
    """By reverse mode twice, since forward mode does not nest."""
    result, pull = vjp(function, *point)
    return vjp(pull, torch.zeros_like(result))[1](tuple(directions))[0]


class _Captured(TorchFunctionMode):
    """Collects the tensors that code reads but did not make, such as the parameters of a module."""

    def __init__(self) -> None:
        self.tensors: dict[int, Tensor] = {}
        self._made: dict[int, Any] = {}  # Holding them keeps their ids theirs.

    def __torch_function__(self, function: Any, _: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        read = (t for t in tree_leaves((args, kwargs)) if isinstance(t, Tensor) and id(t) not in self._made)
        self.tensors.update((id(t), t) for t in read)
        result = function(*args, **(kwargs or {}))
        self._made.update((id(t), t) for t in tree_leaves(result))
        return result


class _Replaced(TorchFunctionMode):
    """Runs code with other tensors in place of those with the given ids."""

    def __init__(self, replacements: dict[int, Tensor]) -> None:
        self._replacements = replacements

    def __torch_function__(self, function: Any, _: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        args, keywords = tree_map_only(Tensor, lambda t: self._replacements.get(id(t), t), (args, kwargs or {}))
        return function(*args, **keywords)
