"""Sums of weights over listings and at nodes, and their adjoints."""

import numpy as np
import torch
from torch import Tensor

from .jit import Array, array, even_span, indices, kernel, threaded, threads_for
from .products import empty

_FLOAT64 = torch.empty(0, dtype=torch.float64, device="cpu")


@kernel
def _sum_listings(pair_of: Array, share: Array, listed: Array, out: Array) -> None:
    for entry in range(len(listed)):
        out[pair_of[entry]] += np.float64(share[entry]) * listed[entry]


def sum_listings(pair_of: Tensor, share: Tensor, listed: Tensor, size: int) -> Tensor:
    """`size` float64 sums: each entry adds its share of its value at its `pair_of`."""
    out = empty(_FLOAT64, size).zero_()
    _sum_listings(array(pair_of).view("u8"), array(share), array(listed), array(out))
    return out


@threaded
def _share_out_part(part: int, parts: int, args: tuple) -> None:
    pair_of, share, merged, out = args
    for entry in range(*even_span(len(out), part, parts)):
        out[entry] = share[entry] * merged[pair_of[entry]]


@kernel
def _share_out(threads: int, args: tuple) -> None:
    _share_out_part(threads, args)


def share_out(pair_of: Tensor, share: Tensor, merged: Tensor) -> Tensor:
    out = empty(_FLOAT64, share.shape[0])
    _share_out(threads_for(share.shape[0]), (array(pair_of).view("u8"), array(share), array(merged), array(out)))
    return out


@threaded
def _sum_at_ends_part(part: int, parts: int, args: tuple) -> None:
    ends, weight, out = args
    first, last = even_span(len(ends), part, parts)
    for side in range(first, last):
        nodes, sums = ends[side], out[side]
        for edge in range(len(weight)):
            sums[nodes[edge]] += weight[edge]


@kernel
def _sum_at_ends(threads: int, args: tuple) -> None:
    _sum_at_ends_part(min(threads, len(args[0])), args)


def sum_at_ends(ends: Tensor, weight: Tensor, num_nodes: int) -> Tensor:
    """Add each weight at the one or two nodes in its column of `ends`."""
    out = empty(weight, ends.shape[0], num_nodes).zero_()
    _sum_at_ends(threads_for(2 * weight.shape[0]), (indices(ends), array(weight), array(out)))
    return out[0] if len(out) == 1 else out.sum(0)


@threaded
def _sum_over_ends_part(part: int, parts: int, args: tuple) -> None:
    ends, x, out = args
    for edge in range(*even_span(len(out), part, parts)):
        out[edge] = x[ends[0, edge]] + (x[ends[1, edge]] if len(ends) > 1 else 0.0)


@kernel
def _sum_over_ends(threads: int, args: tuple) -> None:
    _sum_over_ends_part(threads, args)


def sum_over_ends(ends: Tensor, x: Tensor) -> Tensor:
    out = empty(x, ends.shape[1])
    _sum_over_ends(threads_for(ends.shape[1]), (indices(ends), array(x), array(out)))
    return out
