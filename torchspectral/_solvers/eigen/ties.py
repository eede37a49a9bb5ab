"""Which computed eigenvalues count as one repeated eigenvalue."""

import torch
from torch import Tensor

CUT_TIES = 0.1


def tie_width(dtype: torch.dtype) -> float:
    """Across a smaller relative gap, rounding divided by the gap would swamp the gradient."""
    return torch.finfo(dtype).eps ** 0.72


def clusters(values: Tensor, width: float, error: Tensor | float, last_wanted: Tensor | int) -> Tensor:
    """Number the runs of ties along the last axis of ascending `values`, whose error is at most `error`.

    After a place in `last_wanted` ties are narrower: no terms cancel across that gap, and its own is the largest.
    """
    widths = torch.full_like(values, width)
    widths[..., last_wanted] *= CUT_TIES
    apart = values.diff() > widths[..., :-1] * values[..., 1:].abs() + error
    return torch.nn.functional.pad(apart.cumsum(-1), (1, 0))


def inverse_gaps(values: Tensor, labels: Tensor, chosen: Tensor, chosen_labels: Tensor) -> Tensor:
    """`1 / (values[j] − chosen[i])` at `[..., j, i]`, and 0 within a cluster."""
    gaps = values[..., :, None] - chosen[..., None, :]
    return gaps.masked_fill_(labels[..., :, None] == chosen_labels[..., None, :], torch.inf).reciprocal_()
