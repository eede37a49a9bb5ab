"""The sign of an eigenvector."""

import torch
from torch import Tensor

from ..._graph import Segments


def peak_signs(members: Segments, vectors: Tensor, ties: float) -> Tensor:
    """`(members, k)`: ±1 to make each vector's largest entry positive. Near-ties go to the lowest index."""
    sizes = vectors.abs()
    is_peak = sizes >= members.spread(members.max(sizes) * (1 - ties**0.6))
    countdown = torch.arange(2 * len(vectors), 0, -2, dtype=torch.int32, device=vectors.device)[:, None]
    return 1 - 2 * (members.max((countdown + (vectors < 0)) * is_peak) & 1).to(vectors.dtype)


def chosen_signs(
    members: Segments, vectors: Tensor, mass: Tensor, init: Tensor | None, readout: float, ties: float
) -> Tensor:
    """±1 to agree with `init`, else the `peak_signs` of `M^readout vectors`, which is what the caller sees."""
    if init is not None:
        agreement = members.sum(vectors * mass.to(vectors.dtype)[:, None] * init).sign()
        if agreement.all():
            return agreement
    signs = peak_signs(members, vectors * mass.pow(readout).to(vectors.dtype)[:, None] if readout else vectors, ties)
    return signs if init is None else agreement.where(agreement != 0, signs)
