"""Derivatives of functions of both `(values, vectors)` at a repeated eigenvalue.

A matrix function `V f(Λ) Vᵀ` changes by `f′(λ) E_ij` between tied vectors i and j, for the change E of the matrix in
their basis. Autograd can only learn that as `(f(λ_i) − f(λ_j)) / (λ_i − λ_j)`, so the tied values are returned slightly
apart, and the pairs are differentiated as those of a matrix with these eigenvalues: the vectors turn by

    dV = V Ω,        Ω_ji = E_ji / (λ_i − λ_j).

Rounding over the spread limits the accuracy to about 1e-5, or 3e-3 in float32. So backward leaves the turn out where
the eigenvalues have no part in the loss, which is exact, and where the loss depends on the basis and has no derivative.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._compat import is_tracked, is_under_func_grad, value_range
from .._graph import Segments
from .._primitive import Primitive, filled, save
from .._solvers.eigen.ties import tie_width
from .first_order import only_first_order

_STEEPEST = 100
"""A loss counts as depending on the basis if its slope along a turn is this many times its other slopes."""
_REFUSAL = (
    "at a repeated eigenvalue, a function of both the values and the vectors has first derivatives only; "
    "use spectral_filter"
)


def separate_ties(
    members: Segments, matrix: Tensor, vectors: Tensor, tied: Tensor, mass: Tensor, dtype: torch.dtype, sizes: Tensor
) -> tuple[Tensor, Tensor]:
    """Values `(B, k)` and vectors from the results of `family_eigen`, for a caller who gets both in `dtype`.

    A value moves by at most 200 tie widths of its entry of `sizes`, as `value_sizes` gives them.
    """
    values = matrix.diagonal(0, 1, 2)
    if values.shape[1] < 2 or not is_tracked(matrix):
        return values, vectors
    exact, is_tied = values.detach(), tied.diagonal(1, 1, 2) > 0
    # A function of a small value may vary on the scale of the largest. In a larger tie few pairs are neighbours, so
    # those may lie closer.
    scales, copies = exact.abs().maximum(sizes).amax(1, keepdim=True).minimum(100 * sizes), tied.sum(2).clamp_min(2)
    spacing = tie_width(dtype) * (4 * scales * (2 / copies).sqrt()).minimum(400 * sizes / copies)[:, 1:]
    if not value_range(spacing * is_tied)[1]:
        return values, vectors
    offsets = _offsets(exact, spacing, is_tied)
    seen = (exact + offsets).to(dtype).double()
    gaps = seen[:, None, :] - seen[:, :, None]
    inverse = torch.where(gaps != 0, 1 / gaps, 0)
    # The neighbours of a tie have moved too. This is by how much their usual term is off.
    mismatch = (1 - tied) * ((exact[:, None, :] - exact[:, :, None]) - gaps) * inverse
    coupling = (matrix + matrix.mT) / 2 - values.diag_embed()
    values = values + offsets + (coupling.square() * tied * inverse).sum(1)  # Zero, but not in second derivatives.
    state = _State(members, torch.finfo(dtype).eps, is_under_func_grad(matrix))
    return _Turn.apply(state, values, vectors, coupling, mass.detach(), tied, inverse, mismatch, scales)


def value_sizes(values: Tensor, zero: Tensor, unit: Tensor) -> Tensor:
    """Of `(B, k)` values. Those up to `zero` take a tenth of the smallest other one, or if there is none of `unit`."""
    sizes = values.detach().abs()
    least = sizes.where(sizes > zero, torch.inf).amin(1, keepdim=True)
    return sizes.where(sizes > zero, least.where(least.isfinite(), unit) / 10)


def _offsets(values: Tensor, spacing: Tensor, is_tied: Tensor) -> Tensor:
    """The least moves that put tied neighbours `spacing` apart, and bring no others closer than that."""
    gaps = values.diff()
    room = -(spacing * is_tied).sum(1, keepdim=True)  # No move is larger, so this much room ends a chain of pushes.
    lack = torch.where(is_tied, spacing - gaps, (spacing - gaps).clamp_max(0).where(gaps > 0, room)).maximum(room)
    height = torch.nn.functional.pad(lack.cumsum(1), (1, 0))
    up, down = height - height.cummin(1).values, height.flip(1).cummax(1).values.flip(1) - height
    centred = (up - down) / 2
    return up.where(((values >= 0) & (values + centred < 0)).any(1, keepdim=True), centred)


@dataclass
class _State:
    members: Segments
    eps: float
    is_reversed: bool
    """Whether `torch.func` also takes a gradient, so that tangents serve a second derivative."""
    has_tangents: bool = False


class _Turn(Primitive):
    """The identity on the values and the vectors. `coupling` is 0, and E to autograd."""

    @staticmethod
    def forward(state: _State, values: Tensor, vectors: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
        return values.clone(), vectors.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
        ctx.state = inputs[0]
        ctx.set_materialize_grads(False)
        save(ctx, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, g_values: Tensor | None, g_vectors: Tensor | None) -> tuple:  # type: ignore[override]
        state, members, constants = ctx.state, ctx.state.members, (None,) * 5
        if state.has_tangents and g_vectors is not None and (g_values is not None or not state.is_reversed):
            raise NotImplementedError(_REFUSAL)
        if g_values is None or g_vectors is None:
            return None, g_values, g_vectors, None, *constants
        _, vectors, coupling, mass, tied, inverse, mismatch, scales = ctx.saved_tensors
        basis, upstream = vectors.double(), g_vectors.double()
        gram = members.gram(basis, upstream)
        skew, size = (gram - gram.mT) / 2, (tied * (gram + gram.mT).abs()).amax(2)
        slope = (tied * g_values.abs()[:, None]).amax(2) + size / scales.where(scales > 0, torch.inf)
        is_smooth = (skew * inverse).abs() <= _STEEPEST * (slope[:, None] + slope[:, :, None])
        is_sound = (is_smooth | (tied == 0)).all(2)  # One pair of a tie may pass by chance.
        is_smooth = is_smooth & is_sound[:, None] & is_sound[:, :, None]
        # As for the sum of the values and a function of the projector.
        noise = (members.sum(basis.square())[:, None] * members.sum(upstream.square())[:, :, None]).sqrt()
        is_noise = (g_values[:, None] == g_values[:, :, None]) & (skew.abs() <= 8 * state.eps * (noise + noise.mT))
        skew = skew * (is_smooth & ~is_noise)
        g_vectors = g_vectors + (mass[:, None] * members.combine(basis, skew * mismatch)).to(vectors.dtype)
        return None, g_values, g_vectors, only_first_order(skew * tied * inverse, coupling, _REFUSAL), *constants

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple:  # type: ignore[override]
        state, members, saved = ctx.state, ctx.state.members, ctx.saved_tensors
        _, vectors, _, mass, tied, inverse, mismatch, _ = saved
        d_values, d_vectors, d_coupling = filled(tangents[:3], saved[:3])
        state.has_tangents = True
        if state.is_reversed:
            return d_values, d_vectors
        gram = members.gram(vectors.double(), mass[:, None] * d_vectors)
        turn = d_coupling * tied * inverse + (gram - gram.mT) / 2 * mismatch
        return d_values, d_vectors + members.combine(vectors, turn)
