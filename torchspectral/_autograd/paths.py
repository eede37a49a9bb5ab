"""Distances along given shortest paths, which are linear in the lengths of the arcs."""

from functools import partial

import torch
from torch import Tensor

from .._kernels import CSR
from .linear import linear

_BLOCK_ENTRIES = 2**20


def path_sums(csr: CSR, before: Tensor, lengths: Tensor) -> Tensor:
    """`(n, n)`, from a length for each slot. `before[s, j]` precedes j on the way from s, and is negative at s."""
    return linear(partial(_along_paths, csr, False), partial(_along_paths, csr, True), before, lengths)


def _along_paths(csr: CSR, adjoint: bool, before: Tensor, x: Tensor) -> Tensor:
    """By pointer doubling. Its steps commute, so the adjoint takes them in the same order."""
    n, nodes = len(before), torch.arange(len(before), device=before.device)
    keys, slots = (csr.rows.long() * n + csr.neighbours).sort()
    out, height = x.new_zeros(len(keys)) if adjoint else x.new_empty(n, n), max(1, _BLOCK_ENTRIES // n)
    for first in range(0, n, height):
        rows = slice(first, first + height)
        is_step, up = before[rows] >= 0, before[rows].long().where(before[rows] >= 0, nodes)
        slot = slots[torch.searchsorted(keys, nodes * n + up).clamp_max_(len(keys) - 1)]
        sums = x[rows] if adjoint else x[slot] * is_step
        while (up != nodes[rows, None]).any():
            sums, up = sums.scatter_add(1, up, sums) if adjoint else sums + sums.gather(1, up), up.gather(1, up)
        if adjoint:
            out.index_add_(0, slot.flatten(), (sums * is_step).flatten())
        else:
            out[rows] = sums
    return out
