"""The ways to apply a function of a Laplacian to a signal, which all diffusions and filters share."""

from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from ..._autograd.filter import chebyshev_series
from ..._compat import is_func_active, is_tracked, untracked, value_range
from ..._graph import GraphLike, checks
from ..._graph.convert import graph_for_signal
from ..._solvers.errors import ConvergenceError
from ..._solvers.operator import row_bounds
from ..channels import Channels
from ..embedding.eigenpairs import Decomposition, apply_function
from ..normalize import Norm, normalize
from .responses import (
    SURVEY_DEGREE,
    Response,
    chebyshev_points,
    derivatives_at,
    interpolate,
    is_resolved,
    needed_degree,
)

DENSE_FILTER_NODES, _MAX_DENSE_FILTER_NODES = 2048, 4096
"""Up to the first size a dense decomposition beats a long series, and up to the second it is the last resort."""
_MAX_SAMPLES = 2**17
_MAX_FLOAT32_DEGREE = 64
_KEPT_SERIES, _KEPT_NUMBERS = 64, 4096
_EXPANDED: dict[tuple | None, Tensor] = {}
"""Recent coefficients. On a small graph, finding them takes as long as the series."""


class Signal(Channels):
    """A checked signal on a normalized graph. `rows` is `(n, channels)` in the working precision.

    Responses run on `parameter_device`. By default that is the host, since a series takes many small steps to choose.
    """

    def __init__(
        self, g: GraphLike, x: Any, norm: Norm, tau: checks.Scalar, mass: Any, tol: float | None = None
    ) -> None:
        super().__init__(g := graph_for_signal(g, x), "x", x)
        self.parts, self.parameter_device = normalize(g, norm, tau, mass), checks.HOST
        self.norm, self.is_walk = norm, norm != "none" and mass is None
        self.rows = self.rows.to(self.parts.working_dtype(self.dtype))
        self.tol = checks.tolerance(tol, 1e-12 if self.dtype == torch.float64 else 1e-5)

    def node_bounds(self) -> Tensor:
        return row_bounds(self.parts.degree, *self.parts.pencil()[1:])

    def series(self, coefficients: Tensor, bound: float = 2.0, mass: Tensor | None = None) -> Tensor:
        """`Σ c_k T_k(2 L / bound − I) x`, for coefficients on the host."""
        weight, shift, own_mass = self.parts.pencil()
        if len(coefficients) == 1:
            coefficients = torch.cat([coefficients, torch.zeros_like(coefficients)])
        rows = self.rows.double() if len(coefficients) > _MAX_FLOAT32_DEGREE else self.rows
        pencil = weight, shift, own_mass if mass is None else mass
        series = partial(chebyshev_series, self.parts.topology, bound, self.parts.power, *pencil)
        sizes = coefficients.detach().abs()
        if not sizes.numel() or value_range(30 * sizes[1:].sum(0) - sizes[0])[0] >= 0:
            return series(coefficients, rows)
        # Close to the identity, the rounding of the constant term would swamp the gradient of the rest.
        rest = series(torch.cat([torch.zeros_like(coefficients[:1]), coefficients[1:]]), rows)
        return torch.addcmul(rest, coefficients[0].to(rows), rows)

    def is_small(self) -> bool:
        return self.parts.topology.members.largest <= DENSE_FILTER_NODES

    @cached_property
    def bound(self) -> float:
        """Of the eigenvalues."""
        return 2.0 if self.is_walk or not self.graph.num_nodes else value_range(self.node_bounds())[1] or 1.0

    def expanded(
        self,
        response: Response,
        *,
        exact_at: int | None = None,
        degree: int | None = None,
        least: int = 0,
        noise: float = 2e-16,
        made_of: tuple[str, Tensor] | None = None,
    ) -> Tensor | None:
        """The response as a series within `tol`, or cut at `degree`; None if that would take too long.

        A response that is a polynomial states its degree in `exact_at`, and one that is not monotone the `least`
        degree that shows its features. `noise` is the rounding of its values. With `made_of`, a name and the only
        hyperparameter, a fixed response is expanded only once.
        """
        settings, key = (exact_at, degree, least, noise), None
        if made_of is not None and not is_func_active() and not is_tracked(made_of[1]):
            key = made_of[0], *made_of[1].tolist(), self.bound, self.tol, self.is_small(), settings
        if (coefficients := _EXPANDED.get(key)) is None:
            with nullcontext() if key is None else untracked():
                coefficients = self._coefficients(response, *settings)
            if key is not None and coefficients is not None and coefficients.numel() <= _KEPT_NUMBERS:
                if len(_EXPANDED) >= _KEPT_SERIES:
                    _EXPANDED.clear()
                with untracked():
                    _EXPANDED[key] = coefficients.clone()  # A slice would keep all the samples.
        return None if coefficients is None else self.series(coefficients, self.bound)

    def _coefficients(
        self, response: Response, exact_at: int | None, degree: int | None, least: int, noise: float
    ) -> Tensor | None:
        def coefficients_at(samples: int) -> Tensor:
            return interpolate(response(chebyshev_points(self.bound, samples, self.parameter_device)).cpu().double())

        if exact_at is not None and exact_at <= 32:
            return coefficients_at(max(exact_at, 1))
        samples, limit = 64, SURVEY_DEGREE if self.is_small() and exact_at is None else _MAX_SAMPLES
        while samples < limit and not is_resolved(least, samples):
            samples *= 2
        while True:
            coefficients = coefficients_at(samples)
            needed = max(needed_degree(coefficients.detach(), self.tol, noise), least)
            if is_resolved(needed, samples) or (degree is not None and samples >= max(limit, 2 * degree)):
                return coefficients[: min(needed, samples if degree is None else degree) + 1]
            if samples >= limit and degree is None:
                return None
            samples *= 2

    def on_eigenpairs(self, response: Response, k: int, tol: float | None = None) -> tuple[Tensor, Tensor]:
        """The response on the k lowest eigenpairs, and their eigenvalues."""
        parts, members = self.parts, self.parts.topology.members
        dtype = self.rows.dtype if tol is None else torch.float64
        found = Decomposition.for_filters(self.graph, k, self.norm, tol=tol, dtype=dtype, parts=parts)
        matrix, vectors, values = found.matrix, found.vectors, found.matrix.diagonal(0, 1, 2)
        derivatives = derivatives_at(response, values.to(self.parameter_device), found.has_ties, found.is_widened)
        derivatives = [part.to(matrix.device) for part in derivatives]
        along = members.gram(vectors, parts.scale(self.rows.to(vectors.dtype), 2 * parts.power - 1)).double()
        return members.combine(vectors, apply_function(matrix, derivatives, along)), values

    def on_all_eigenpairs(self, response: Response, advice: str) -> Tensor:
        """The last resort for a response that no series of sensible length follows."""
        if self.parts.topology.members.largest > _MAX_DENSE_FILTER_NODES:
            raise ConvergenceError(f"no series of degree 100,000 is within tol = {self.tol:.0e}; {advice}")
        return self.on_eigenpairs(response, self.parts.topology.members.largest, 1e-10)[0]
