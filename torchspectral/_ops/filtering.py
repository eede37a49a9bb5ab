"""The ways to apply a function of a Laplacian to a signal, which all diffusions and filters share."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._autograd.filter import chebyshev_series
from .._graph import GraphLike, checks
from .._graph.convert import graph_for_signal
from .._graph.tracing import is_tracked, value_range, vjp
from .._solvers.errors import ConvergenceError
from .._solvers.operator import row_bounds
from .channels import Channels
from .eigen import apply_function, decompose
from .normalize import Norm, normalize

Response = Callable[[Tensor], Tensor]
"""Maps `(N, 1)` eigenvalues to gains `(N, 1)`, or `(N, channels)`."""

DENSE_FILTER_NODES = 2048
_MAX_SAMPLES, _MAX_SAMPLES_IF_SMALL = 2**17, 2**13
_MAX_FLOAT32_DEGREE = 64


def interpolate(response: Response, bound: float, degree: int, device: torch.device) -> Tensor:
    """The Chebyshev coefficients of the polynomial through `degree + 1` points of `[0, bound]`, both ends included."""
    angles = torch.linspace(math.pi / 2, 0, degree + 1, dtype=torch.float64, device=device)
    samples = response(bound * angles.sin().square()[:, None]).double()
    halved = torch.fft.rfft(torch.cat([samples, samples[1:-1].flip(0)]), dim=0).real / (2 * degree)
    return torch.cat([halved[:1], 2 * halved[1:-1], halved[-1:]])


def _needed_degree(coefficients: Tensor, tol: float, noise: float) -> int:
    """Where the tail, which bounds the error, is within `tol`. Terms count k-fold, for the derivatives' sake."""
    sizes, k = coefficients.abs(), torch.arange(len(coefficients), device=coefficients.device)[:, None]
    sizes = sizes / sizes.sum(0).clamp_min(1e-300)
    tails = (k * sizes * (sizes > noise)).flip(0).cumsum(0)
    # Two more terms keep the first two derivatives in a hyperparameter, even where the response is constant.
    return int(value_range((tails > tol).sum(0))[1]) + 2


class Signal(Channels):
    """A checked signal on a normalized graph. `rows` is `(n, channels)` in the working precision."""

    def __init__(
        self, g: GraphLike, x: Any, norm: Norm, tau: checks.Scalar, mass: Any, tol: float | None = None
    ) -> None:
        super().__init__(g := graph_for_signal(g, x), "x", x)
        self.settings, self.parts = {"tau": tau, "mass": mass}, normalize(g, norm, tau, mass)
        self.norm, self.is_walk = norm, norm != "none" and mass is None
        self.rows = self.rows.to(self.parts.working_dtype(self.dtype))
        self.tol = checks.tolerance(tol, 1e-12 if self.dtype == torch.float64 else 1e-5)

    def node_bounds(self) -> Tensor:
        return row_bounds(self.parts.degree, *self.parts.pencil()[1:])

    def series(self, coefficients: Tensor, bound: float = 2.0, mass: Tensor | None = None) -> Tensor:
        """`Σ c_k T_k(2 L / bound − I) x`."""
        weight, shift, own_mass = self.parts.pencil()
        if len(coefficients) == 1:
            coefficients = torch.cat([coefficients, torch.zeros_like(coefficients)])
        rows = self.rows.double() if len(coefficients) > _MAX_FLOAT32_DEGREE else self.rows
        pencil = weight, shift, own_mass if mass is None else mass
        return chebyshev_series(self.parts.topology, bound, self.parts.power, *pencil, coefficients, rows)

    def is_small(self) -> bool:
        return self.parts.topology.members.largest <= DENSE_FILTER_NODES

    def expanded(
        self, response: Response, *, exact_at: int | None = None, degree: int | None = None, noise: float = 2e-16
    ) -> Tensor | None:
        """The response as a series within `tol`, or cut at `degree`; None if that would take too long.

        A response that is a polynomial states its degree in `exact_at`. `noise` is the rounding of its values.
        """
        bound = 2.0 if self.is_walk or not self.graph.num_nodes else value_range(self.node_bounds())[1] or 1.0
        device, samples = self.graph.device, 64
        if exact_at is not None and exact_at <= 32:
            return self.series(interpolate(response, bound, max(exact_at, 1), device), bound)
        limit = _MAX_SAMPLES_IF_SMALL if self.is_small() and exact_at is None else _MAX_SAMPLES
        while True:
            coefficients = interpolate(response, bound, samples, device)
            needed = _needed_degree(coefficients.detach(), self.tol, noise)
            if needed <= 0.75 * samples or (degree is not None and samples >= max(limit, 2 * degree)):
                return self.series(coefficients[: min(needed, samples if degree is None else degree) + 1], bound)
            if samples >= limit and degree is None:
                return None
            samples *= 2

    def on_eigenpairs(self, response: Response, k: int, tol: float | None = None) -> tuple[Tensor, Tensor]:
        """The response on the k lowest eigenpairs, and their eigenvalues."""
        parts, members = self.parts, self.parts.topology.members
        dtype = self.rows.dtype if tol is None else torch.float64
        matrix, vectors = decompose(self.graph, k, self.norm, tol=tol, dtype=dtype, **self.settings)
        values = matrix.diagonal(0, 1, 2)
        functions, points = [response], values.reshape(-1, 1)
        if is_tracked(matrix):
            functions += [_slope(response), _slope(_slope(response))]
            # A root is infinitely steep at 0, but a null eigenvalue does not move.
            points = points.where(functions[1](points.detach()).isfinite().all(1, keepdim=True), points.detach())
        derivatives = [function(points).double().unflatten(0, values.shape) for function in functions]
        derivatives[1:] = [part.nan_to_num(0.0, 0.0, 0.0) for part in derivatives[1:]]
        along = members.gram(vectors, parts.scale(self.rows.to(vectors.dtype), 2 * parts.power - 1)).double()
        return members.combine(vectors, apply_function(matrix, derivatives, along)), values

    def on_all_eigenpairs(self, response: Response, advice: str) -> Tensor:
        """The last resort for a response that no series of sensible length follows."""
        if not self.is_small():
            raise ConvergenceError(f"no series of degree {_MAX_SAMPLES} is within tol = {self.tol:.0e}; {advice}")
        return self.on_eigenpairs(response, self.parts.topology.members.largest, 1e-10)[0]


def _slope(response: Response) -> Response:
    """The derivative of an elementwise function, by reverse mode twice, since forward mode does not nest."""

    def slope(values: Tensor) -> Tensor:
        gains, pull = vjp(response, values)
        return vjp(pull, torch.zeros_like(gains))[1]((torch.ones_like(values),))[0]

    return slope
