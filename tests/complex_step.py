"""Dense references in NumPy. Inputs carry a tiny imaginary step, so a result's imaginary part is its derivative."""

import numpy as np
from scipy.sparse.csgraph import connected_components

STEP = 1e-40


def labels(a):
    return connected_components(a.real > 0)[1]


def mass(a, norm="sym"):
    degree = a.sum(1)
    return np.ones(len(a)) if norm == "none" else np.where(degree.real > 0, degree, 1)


def laplacian(a, norm):
    off, power = a - np.diag(a.diagonal()), {"sym": 0.5, "col": 0}.get(norm, 1)
    return mass(a, norm)[:, None] ** -power * (np.diag(off.sum(1)) - off) * mass(a, norm) ** (power - 1)


def spectrum(a, norm):
    """With an exact null space."""
    values = np.linalg.eigvalsh(laplacian(a, "none" if norm == "none" else "sym").real).clip(0)
    return values * (np.arange(len(a)) > labels(a).max())


def function_of(a, norm, fn, kept=slice(None)):
    """`fn(L)` on the `kept` eigenvalues, by Daleckii and Krein's divided differences."""
    matrix, power = laplacian(a, "none" if norm == "none" else "sym"), {"rw": -0.5, "col": 0.5}.get(norm, 0)
    (values, vectors), inside = np.linalg.eigh(matrix.real), np.zeros(len(a), bool)
    inside[kept], step = True, STEP * (abs(values).max() or 1)
    gains, slopes = np.zeros((2, len(a)), complex)
    gains[kept], slopes[kept] = fn(values[kept]), (fn(values[kept] + 1j * step) - fn(values[kept])).imag / step
    gaps = values[:, None] - values
    apart = (abs(gaps) > 1e-6 * abs(values) + 1e-13 * abs(values).max()) | (inside[:, None] != inside) & (gaps != 0)
    divided = np.where(apart, (gains[:, None] - gains).real / np.where(apart, gaps, 1), slopes.real)
    inner = np.diag(gains) + 1j * divided * (vectors.T @ matrix.imag @ vectors)
    return (
        mass(a, norm)[:, None] ** power
        * (vectors @ inner @ vectors.T)
        * (component_means(a) > 0)
        * mass(a, norm) ** -power
    )


def component_means(a, weights=None):
    """The matrix that gives each node the weighted mean over its component."""
    same = (labels(a)[:, None] == labels(a)) * (np.ones(len(a)) if weights is None else weights)
    return same / same.sum(1, keepdims=True)


def grounded_solve(a, shift, b):
    """Elimination in extended precision, with pivots that are sums. A component without a shift has one node at 0."""
    a, shift, b = (np.array(part, np.clongdouble) for part in (a, shift + np.zeros(len(a)), b))
    np.fill_diagonal(a, 0)
    degree, steps = (a != 0).sum(1).astype(float), []
    for _ in range(len(a)):
        k = degree.argmin()
        near, degree[k] = np.flatnonzero(a[k]), np.inf
        pivot = a[k].sum() + shift[k]
        ratios = a[k, near] / (pivot or 1)
        steps.append((k, near, ratios, 1 / pivot if pivot.real else 0))
        a[near[:, None], near] += ratios[:, None] * a[k, near]
        a[near, k] = a[near, near] = 0
        shift[near] += ratios * shift[k]
        b[near] += ratios[:, None] * b[k]
        degree[near] = (a[near] != 0).sum(1)
    for k, near, ratios, inverse in reversed(steps):
        b[k] = inverse * b[k] + ratios @ b[near]
    return b


def centred(a, x):
    x, names = np.array(x, np.clongdouble), labels(a)
    for name in range(names.max() + 1):
        x[names == name] -= x[names == name].mean(0)
    return x


def pseudo_solve(a, b):
    return centred(a, grounded_solve(a, 0, centred(a, b)))


def resistances(a):
    own = (inverse := grounded_solve(a, 0, np.eye(len(a)))).diagonal()
    return np.where(labels(a)[:, None] == labels(a), own[:, None] + own - inverse - inverse.T, np.inf)


def harmonic(a, values, known):
    result = np.array(values * known[:, None], np.clongdouble)
    load = a[~known][:, known] @ result[known]
    result[~known] = grounded_solve(a[~known][:, ~known], a[~known][:, known].sum(1), load)
    return result


def cut(a, inside, objective):
    crossing = a[inside][:, ~inside].sum()
    sizes = a.sum(1) if objective in ("conductance", "normalized") else np.ones(len(a))
    small, large = sorted((sizes[inside].sum(), sizes[~inside].sum()), key=np.real)
    if objective == "cut" or not small.real:
        return crossing if objective == "cut" else np.inf
    if objective in ("expansion", "conductance") and small.real == large.real:
        small = (small + large) / 2
    return crossing / small + (crossing / large if objective in ("ratio", "normalized") else 0)
