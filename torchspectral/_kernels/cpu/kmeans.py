"""k-means on many small sets of points, where a library's overhead for each would be most of the time."""

import math

import numpy as np

from .jit import Array, even_span, helper, kernel, threaded, threads_for

_STEPS = 100


@helper
def _distance(y: Array, x: Array) -> float:
    squared = 0.0
    for c in range(len(x)):
        squared += (y[c] - x[c]) ** 2
    return squared


@helper
def _seed(points: Array, draws: Array, centres: Array, gaps: Array) -> None:
    """Greedy k-means++: of a few points drawn by their squared gap to the centres, each next one is the best."""
    gaps[:] = 1
    for j in range(len(centres)):
        least, chosen, total = math.inf, 0, gaps.sum()
        for draw in draws[j, : draws.shape[1] if j else 1]:
            drawn, left, cost = 0, draw * total - gaps[0], 0.0
            while left > 0 and drawn + 1 < len(points):
                drawn, left = drawn + 1, left - gaps[drawn + 1]
            for i in range(len(points)):
                cost += min(gaps[i], _distance(points[i], points[drawn]))
            if cost < least:
                least, chosen = cost, drawn
        for c in range(points.shape[1]):
            centres[j, c] = points[chosen, c]
        for i in range(len(points)):
            gaps[i] = min(gaps[i] if j else math.inf, _distance(points[i], centres[j]))


@helper
def _lloyd(points: Array, centres: Array, gaps: Array, classes: Array) -> float:
    classes[:] = -1
    for _ in range(_STEPS):
        changes = 0
        for i in range(len(points)):
            gaps[i], nearest = math.inf, 0
            for j in range(len(centres)):
                gap = _distance(points[i], centres[j])
                if gap < gaps[i]:
                    gaps[i], nearest = gap, j
            changes += classes[i] != nearest
            classes[i] = nearest
        if changes == 0:
            break
        for j in range(len(centres)):
            count = 0
            for i in range(len(points)):
                if classes[i] == j:  # A running mean, which leaves the centre of an empty class where it is.
                    count += 1
                    for c in range(points.shape[1]):
                        centres[j, c] += (points[i, c] - centres[j, c]) / count
    return gaps.sum()


@threaded
def _k_means_part(part: int, parts: int, args: tuple) -> None:
    points, bounds, draws, centres, gaps, trial, classes = args
    for member in range(*even_span(len(bounds) - 1, part, parts)):
        start, stop, least = bounds[member], bounds[member + 1], math.inf
        for restart in range(len(draws)):
            _seed(points[start:stop], draws[restart], centres[part], gaps[start:stop])
            cost = _lloyd(points[start:stop], centres[part], gaps[start:stop], trial[start:stop])
            if cost < least:
                least = cost * (1 - 1e-6)  # Rounding must not choose between mirror images.
                for i in range(start, stop):
                    classes[i] = trial[i]


@kernel
def _k_means(parts: int, args: tuple) -> None:
    _k_means_part(parts, args)


def small_k_means(points: Array, sizes: Array, k: int, seed: int, restarts: int) -> Array:
    """The classes within each run of `sizes` rows, none of them empty. Every run gets the same draws."""
    draws, n = np.random.default_rng(seed).random((restarts, k, 2 + int(math.log(k)))), len(points)
    parts, (trial, classes) = threads_for(10 * restarts * k * points.size), np.zeros((2, n), np.int64)
    work = np.zeros((parts, k, points.shape[1])), np.empty(n), trial, classes
    _k_means(parts, (np.ascontiguousarray(points, np.float64), np.append(0, sizes.cumsum()), draws, *work))
    return classes
