"""Passes over stacks of dense adjacency matrices. `portable` states what each function computes."""

import numpy as np
import torch
from torch import Tensor

from .jit import Array, array, even_span, kernel, threaded, threads_for
from .products import empty

_TILE = 32


@threaded
def _symmetrize_part(part: int, parts: int, args: tuple) -> None:
    """A tile of the transpose is copied first, so that the sum runs along rows."""
    stack, diagonal, out, tiles, skews = args
    n, tile, skew = stack.shape[1], tiles[part], skews[part]
    bands, half = (n + _TILE - 1) // _TILE, stack.dtype.type(0.5)
    for band in range(*even_span(len(stack) * bands, part, parts)):
        matrix, result, top = stack[band // bands], out[band // bands], band % bands * _TILE
        height = np.uint64(min(_TILE, n - top))
        for left in range(0, n, _TILE):
            width = np.uint64(min(_TILE, n - left))
            for j in range(width):
                source = matrix[np.uint64(left) + j, top:]
                for i in range(height):
                    tile[i, j] = source[i]
            for i in range(height):
                own, row, other = matrix[np.uint64(top) + i, left:], result[np.uint64(top) + i, left:], tile[i]
                for j in range(width):
                    row[j] = half * own[j] + half * other[j]
                for j in range(width):
                    skew[j] = max(skew[j], own[j] - other[j])
        for node in range(top, min(top + _TILE, n)):
            result[node, node] = diagonal[band // bands, node]


@kernel
def _symmetrize(threads: int, args: tuple) -> None:
    _symmetrize_part(threads, args)


def symmetrize(stack: Tensor, diagonal: Tensor) -> tuple[Tensor, float]:
    out, source, threads = empty(stack, *stack.shape), array(stack), threads_for(4 * stack.numel())
    tiles, skews = np.empty((threads, _TILE, _TILE), source.dtype), np.zeros((threads, _TILE), source.dtype)
    _symmetrize(threads, (source, array(diagonal), array(out), tiles, skews))
    return out, float(skews.max())


@kernel
def _label_matrices(stack: Array, labels: Array, queue: Array) -> int:
    """A search ends once every node is found, which on a full matrix is after one row."""
    count, n = 0, stack.shape[1]
    for b in range(len(stack)):
        head = tail = left = 0

        for node in range(n):
            left += labels[b, node] == -1
        for seed in range(n):
            if labels[b, seed] != -1:
                continue
            labels[b, seed], queue[tail], tail = count, seed, tail + 1
            while head < tail < left:
                row, head = stack[b, queue[head]], head + 1
                for node in range(n):
                    if row[node] > 0 and labels[b, node] == -1:
                        labels[b, node], queue[tail], tail = count, node, tail + 1
            count += 1
    return count


def label_matrices(stack: Tensor, mask: Tensor | None) -> tuple[Tensor, int]:
    labels = np.full(stack.shape[:2], -1) if mask is None else mask.numpy().astype(np.int64) - 2
    count = _label_matrices(array(stack), labels, np.empty(stack.shape[1], np.int64))
    return torch.from_numpy(labels[labels >= 0]), count


@threaded
def _matrix_form_part(part: int, parts: int, args: tuple) -> None:
    y, x, out = args
    n, half = out.shape[1], out.dtype.type(0.5)
    for index in range(*even_span(len(out) * n, part, parts)):
        b, i = index // n, index % n
        row = out[b, i]
        for j in range(np.uint64(n)):
            row[j] = 0
        for c in range(x.shape[1]):
            left, right = y[b, c], x[b, c]
            own_left, own_right = left[i], right[i]
            for j in range(np.uint64(n)):
                row[j] += half * (own_left - left[j]) * (own_right - right[j])


@kernel
def _matrix_form(threads: int, args: tuple) -> None:
    _matrix_form_part(threads, args)


def matrix_form(y: Tensor, x: Tensor) -> Tensor:
    out = empty(x, *x.shape[:2], x.shape[1])
    _matrix_form(threads_for(out.numel() * x.shape[2]), (array(y.mT), array(x.mT), array(out)))
    return out


@kernel
def subtract_projectors(flat: Array, sizes: Array, root: Array, labels: Array) -> None:
    """Write `−root_i root_j` where the labels agree, in the lower triangles of matrices that follow each other."""
    start = corner = 0
    for size in sizes:
        for i in range(size):
            for j in range(i + 1):
                if labels[start + i] == labels[start + j]:
                    flat[corner + i * size + j] = -root[start + i] * root[start + j]
        start, corner = start + size, corner + size * size
