"""The sign of an eigenvector."""

import torch
from torch import Tensor

from ..._graph import Segments


def peak_signs(members: Segments, vectors: Tensor, ties: float) -> Tensor:
    """`(members, k)`: ±1 to make each vector's largest entry positive. Near-ties go to the lowest index."""
    highest, lowest = members.max(vectors), members.max(-vectors)
    peak = highest.maximum(lowest) * (1 - ties**0.6)
    signs = torch.where(highest >= peak, 1, -1).to(vectors.dtype)
    unclear = ((highest >= peak) & (lowest >= peak) & (peak > 0)).any(0).nonzero()[:, 0]
    if len(unclear):
        vectors, peak = vectors[:, unclear], members.spread(peak[:, unclear])
        countdown = torch.arange(len(vectors), 0, -1, dtype=torch.int32, device=vectors.device)[:, None]
        positive_first = members.max(countdown * (vectors >= peak)) >= members.max(countdown * (vectors <= -peak))
        signs[:, unclear] = positive_first.to(signs.dtype) * 2 - 1
    return signs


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
