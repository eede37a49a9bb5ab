"""Block Lanczos on the inverse of an operator that has an exact factor."""

import math

import numpy as np
import torch
from torch import Tensor

from ..._kernels.cpu.krylov import BLOCK, combine, orthonormalize
from ..escalation import log
from ..operator import Operator
from .accuracy import Accuracy
from .preconditioners import Inverse

_NEW = 0.3
"""A pass of Gram–Schmidt that keeps this share of each squared length has lost no accuracy."""


def _orthonormalized(operator: Operator, basis: np.ndarray, block: Tensor) -> np.ndarray | None:
    """The coefficients of the last block before it was made orthonormal; None if it could not be."""
    mass, total = operator.mass.numpy(), np.zeros((BLOCK * len(basis), BLOCK))
    # All but rounding lies along the two blocks before.
    operator.remove_null(block)
    total[-3 * BLOCK :], share = orthonormalize(basis[-3:], mass)
    for _ in range(4):
        if share < 1e-3:
            operator.remove_null(block)
        found, share = orthonormalize(basis, mass)
        found = found @ total[-BLOCK:]
        total[:-BLOCK] += found[:-BLOCK]
        total[-BLOCK:] = found[-BLOCK:]
        if share > _NEW:
            return total
    return None


def lanczos(
    operator: Operator, inverse: Inverse, start: Tensor, wanted: int, width: int, accuracy: Accuracy
) -> Tensor | None:
    """`width` vectors near the lowest eigenvectors, of which `wanted` have usually converged.

    None if they cannot be trusted: a block cannot find more copies of an eigenvalue than it has columns.
    """
    tol = accuracy.tol
    steps = min(math.ceil((3 * width - 16 * math.log10(tol)) / BLOCK), (operator.size - operator.nullity) // BLOCK - 1)
    stack = operator.kernels.empty(start, steps + 1, operator.size, BLOCK)
    basis, blocks, matrix = stack.numpy(), stack.unbind(), np.zeros((BLOCK * (steps + 1), BLOCK * steps))
    if BLOCK * steps < width or _orthonormalized(operator, basis[:1], inverse.solve(start, blocks[0])) is None:
        return None
    check = max(2.5 * wanted + 24, width)
    for step in range(1, steps + 1):
        size, image = BLOCK * step, inverse.solve(blocks[step - 1], blocks[step])
        if (found := _orthonormalized(operator, basis[: step + 1], image)) is None:
            return None
        matrix[: size + BLOCK, size - BLOCK : size] = found
        if size < check and step < steps:
            continue
        heights, axes = (part.numpy() for part in torch.linalg.eigh(torch.from_numpy(matrix[:size, :size]), "U"))
        values, axes = 1 / heights[::-1][:width], axes[:, ::-1][:, :width]
        if not 0 < 100 * operator.eps * values[-1] < values[0]:
            return None
        # The residuals after one more product with the inverse, which also removes the rounding of the basis.
        norms = np.linalg.norm(matrix[size : size + BLOCK, :size] @ axes, axis=0) * values**2
        tol = accuracy.needed(values, wanted)
        target, gap = tol * values[wanted - 1], values[wanted] - values[wanted - 1]
        if (excess := max(norms[:wanted].max() / target, norms[wanted] / max(gap / 2, target))) < 0.8:
            break
        check = size + max(BLOCK * math.log(excess, 20), size // 12)
    spans = values[BLOCK - 1 :] / values[: 1 - BLOCK] - 1
    blur = tol * max(excess, 1)  # Copies that have not converged lie this far apart.
    if blur > max(tol, 0.01) or (spans[:wanted] < min(30 * blur, 0.1) + 1e3 * operator.eps).any():
        return None
    log.debug("eigensolver: block Lanczos on an exact factor took %d steps", step)
    vectors = operator.empty(width)
    combine(basis[:step], axes * values, vectors.numpy())
    return inverse.solve(vectors, vectors)
