"""Products with a matrix of signs that is stored as bits. `portable` states what each function computes."""

import numpy as np
import torch
from torch import Tensor

from .jit import Array, array, even_span, indices, kernel, threaded, threads_for
from .lanes import fma, load, minus, store, total, zeros

_SIGNS = 1.0 - 2 * (np.arange(256)[:, None] >> np.arange(8) & 1)
_BYTE = (0,) * 8


@threaded
def _spread_part(part: int, parts: int, args: tuple) -> None:
    ends, codes, signs, amounts, out = args
    first, last = even_span(codes.shape[1], part, parts)
    for edge in range(len(amounts)):
        i, j = ends[0, edge], ends[1, edge]
        for byte in range(first, last):
            row = load(signs, codes[edge, byte], 0, _BYTE)
            store(out, i, 8 * byte, fma(amounts[edge], row, load(out, i, 8 * byte, _BYTE)))
            store(out, j, 8 * byte, fma(-amounts[edge], row, load(out, j, 8 * byte, _BYTE)))


@kernel
def _spread(threads: int, args: tuple[Array, ...]) -> None:
    _spread_part(threads, args)


def spread_signs(ends: Tensor, codes: Tensor, amounts: Tensor, num_nodes: int) -> Tensor:
    out = np.zeros((num_nodes, 8 * codes.shape[1]))
    threads = min(threads_for(8 * codes.numel()), codes.shape[1])
    _spread(threads, (indices(ends), array(codes), _SIGNS, array(amounts), out))
    return torch.from_numpy(out)


@threaded
def _gather_part(part: int, parts: int, args: tuple) -> None:
    ends, codes, signs, x, out = args
    first, last = even_span(len(out), part, parts)
    for edge in range(first, last):
        products = zeros(x, _BYTE)
        for byte in range(codes.shape[1]):
            rise = minus(load(x, ends[0, edge], 8 * byte, _BYTE), load(x, ends[1, edge], 8 * byte, _BYTE))
            products = fma(rise, load(signs, codes[edge, byte], 0, _BYTE), products)
        out[edge] = total(products)


@kernel
def _gather(threads: int, args: tuple[Array, ...]) -> None:
    _gather_part(threads, args)


def gather_signs(ends: Tensor, codes: Tensor, x: Tensor) -> Tensor:
    out = x.new_empty(len(codes))
    _gather(threads_for(8 * codes.numel()), (indices(ends), array(codes), _SIGNS, array(x), array(out)))
    return out
