"""Tiny symmetric eigenproblems, by Householder's reduction and implicit QL steps. LAPACK's setup costs more there."""

import numpy as np
import torch
from torch import Tensor

from .jit import Array, array, even_span, helper, kernel, threaded, threads_for

MAX_NODES = 64
_EPS = np.finfo(np.float64).eps


@helper
def _dot(y: Array, x: Array, count: int) -> float:
    a = b = c = d = 0.0
    for j in range(0, count - 3, 4):
        a, b, c, d = a + y[j] * x[j], b + y[j + 1] * x[j + 1], c + y[j + 2] * x[j + 2], d + y[j + 3] * x[j + 3]
    for j in range(count // 4 * 4, count):
        a += y[j] * x[j]
    return (a + b) + (c + d)


@helper
def _tridiagonalize(a: Array, d: Array, e: Array, p: Array, q: Array) -> None:
    """`a = qᵀ T q`, where T has the diagonal d and `e[i]` beside entry i. Row i of `a` keeps its reflection."""
    n = len(d)
    for i in range(n - 1, 0, -1):
        u, squared = a[i], _dot(a[i], a[i], i)
        d[i], e[i - 1] = u[i], -np.copysign(np.sqrt(squared), u[i - 1])
        scale = 1 / np.sqrt(squared - u[i - 1] * e[i - 1]) if squared > _EPS**8 else 0.0
        u[i - 1] -= e[i - 1]
        for j in range(np.uint64(i)):
            u[j], p[j] = u[j] * scale, 0
        for row in range(i):
            for j in range(np.uint64(i)):
                p[j] += u[row] * a[row, j]
        half = _dot(p, u, i) / 2
        for j in range(np.uint64(i)):
            p[j] -= half * u[j]
        for row in range(i):
            own_u, own_p = u[row], p[row]
            for j in range(np.uint64(i)):
                a[row, j] -= own_u * p[j] + own_p * u[j]
    d[0], e[n - 1] = a[0, 0], 0
    for i in range(n):
        for j in range(n):
            q[i, j] = i == j
        for row in range(i):
            along = _dot(q[row], a[i], i)
            for j in range(np.uint64(i)):
                q[row, j] -= along * a[i, j]


@helper
def _diagonalize(d: Array, e: Array, q: Array) -> None:
    """With Wilkinson's shift. The rotations act on the rows of q."""
    n = len(d)
    for low in range(n):
        for _ in range(100):  # Two are usual, and only NaN takes all.
            high = low
            while high < n - 1 and abs(e[high]) > _EPS * max(abs(d[high]) + abs(d[high + 1]), _EPS):
                high += 1
            if high == low:
                break
            g = (d[low + 1] - d[low]) / (2 * e[low])
            g, sine, cosine, moved = d[high] - d[low] + e[low] / (g + np.copysign(np.sqrt(g * g + 1), g)), 1.0, 1.0, 0.0
            for i in range(high - 1, low - 1, -1):
                f, b = sine * e[i], cosine * e[i]
                e[i + 1] = r = np.sqrt(f * f + g * g) if abs(f) > 1e-140 else np.hypot(f, g)
                sine, cosine = (f / r, g / r) if r else (0.0, 1.0)
                g = d[i + 1] - moved
                r = (d[i] - g) * sine + 2 * cosine * b
                moved = sine * r
                d[i + 1], g = g + moved, cosine * r - b
                upper, lower = q[i], q[i + 1]
                for j in range(np.uint64(n)):
                    upper[j], lower[j] = cosine * upper[j] - sine * lower[j], sine * upper[j] + cosine * lower[j]
            d[low], e[low], e[high] = d[low] - moved, g, 0


@threaded
def _eigh_part(part: int, parts: int, args: tuple) -> None:
    flat, sizes, starts, corners, values, vectors, work = args
    for member in range(*even_span(len(sizes), part, parts)):
        n, corner, scale = sizes[member], corners[member], 1e-300
        d, given, a, q = values[starts[member] :][:n], flat[corner:], work[part, 0], work[part, 1]
        for i in range(n):
            for j in range(i + 1):
                scale = max(scale, abs(given[i * n + j]))
        for i in range(n):
            for j in range(i + 1):
                a[i, j] = a[j, i] = given[i * n + j] / scale
        _tridiagonalize(a, d, a[-1], q[-1], q)
        _diagonalize(d, a[-1], q)
        for i in range(n):
            place = 0
            for j in range(n):
                place += d[j] < d[i] or (d[j] == d[i] and j < i)
            a[-1, place] = d[i] * scale
            for j in range(n):
                vectors[corner + place * n + j] = q[i, j]
        for i in range(n):
            d[i] = a[-1, i]


@kernel
def _eigh(parts: int, args: tuple) -> None:
    _eigh_part(parts, args)


def tiny_eigh(stacks: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Of the lower triangles of float64 matrices of 1 to `MAX_NODES` rows."""
    shapes = [stack.shape for stack in stacks]
    sizes, flat = (
        np.repeat([s[1] for s in shapes], [s[0] for s in shapes]),
        np.concatenate([array(s) for s in stacks], None),
    )
    values, vectors, threads = np.empty(sizes.sum()), np.empty_like(flat), threads_for(20 * len(flat))
    parts = 1 if threads == 1 else min(8 * threads, len(sizes))
    places, work = (
        (sizes.cumsum() - sizes, (sizes**2).cumsum() - sizes**2),
        np.empty((parts, 2, MAX_NODES + 1, MAX_NODES)),
    )
    _eigh(parts, (flat, sizes, *places, values, vectors, work))
    values_of = torch.from_numpy(values).split([s[0] * s[1] for s in shapes])
    vectors_of = torch.from_numpy(vectors).split([s.numel() for s in shapes])
    return [(w.view(s[:2]), v.view(s).mT) for w, v, s in zip(values_of, vectors_of, shapes, strict=True)]
