"""Solves with a shifted Laplacian that need not be symmetric."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._graph import Topology
from ..._kernels import PRODUCT
from ..._kernels.waiting import interruptibly
from ..errors import ConvergenceError
from ..escalation import log

_RESTART, _LONGEST_RESTART, _BASIS_ENTRIES, _COLUMNS = 30, 120, 2**27, 8
_STRIDE = 10
"""Steps between two looks at the error, each of which makes a device wait for the host."""
_RELAX = np.tile([-1.0, 1.0, 0.0], (_STRIDE, 1))


def host_matrix(topology: Topology, weight: Tensor, shift: Tensor) -> Any:
    """`L + diag(shift)` as a SciPy matrix."""
    import scipy.sparse as sp

    arcs = sp.csc_array((weight.numpy(force=True), topology.ends.numpy(force=True)), (topology.num_nodes,) * 2)
    diagonal = sp.diags_array((topology.degrees(weight) + shift).numpy(force=True))
    return (diagonal - (arcs if topology.directed else arcs + arcs.T)).tocsc()


def sparse_lu(matrix: Any, **options: Any) -> Any:
    from scipy.sparse.linalg import splu

    return interruptibly(
        lambda: splu(matrix, "MMD_AT_PLUS_A", options={"SymmetricMode": True}, **options), matrix.shape[0] > 1000
    )


@dataclass
class GeneralSystem:
    topology: Topology
    tol: float

    def solve(self, weight: Tensor, shift: Tensor, right: Tensor, transposed: bool) -> Tensor:
        """`(L + diag(shift))⁻¹ right`, or with `Lᵀ`, in float64: by GMRES, and where that stalls by LU on the host."""
        walk, parts = _Walk(self.topology, weight, shift, transposed), []
        for part in (right if walk.by_column else right * walk.inverse).split(_COLUMNS, 1):
            padding = self.topology.kernels.padded_width(part.shape[1]) - part.shape[1]
            if (solution := _gmres(walk, torch.nn.functional.pad(part, (0, padding)).contiguous(), self.tol)) is None:
                return _direct(host_matrix(self.topology, weight, shift), right, transposed)
            parts.append(solution[:, : part.shape[1]] * (walk.inverse if walk.by_column else 1))
        return torch.cat(parts, 1)


class _Walk:
    """The matrix with its rows or columns scaled to the identity minus a walk, however widely weights are spread."""

    def __init__(self, topology: Topology, weight: Tensor, shift: Tensor, transposed: bool) -> None:
        diagonal, self.by_column = topology.degrees(weight) + shift, transposed and topology.directed
        inverse = 1 / diagonal.where(diagonal > 0, 1.0)
        if self.by_column:
            csr, terms = topology.incoming, (weight * inverse[topology.ends[0]], torch.ones_like(inverse))
        else:
            csr, terms, diagonal = topology.csr, (weight, inverse), shift
        values, self.inverse = topology.kernels.fill_slots(csr, *terms, torch.float64), inverse[:, None]
        self._recur = partial(topology.kernels.recur, csr, values, diagonal * inverse)

    def __call__(self, x: Tensor) -> Tensor:
        return self._recur(torch.empty_like(x), x, PRODUCT)[1]

    def relax(self, x: Tensor, right: Tensor) -> Tensor:
        """`_STRIDE` steps of `x += right − self(x)`."""
        return self._recur(torch.empty_like(x), x, _RELAX, right, x.new_ones(_STRIDE, x.shape[1]))[1]


def _gmres(matrix: _Walk, right: Tensor, tol: float) -> Tensor | None:
    """Plain steps of the walk while they gain quickly, and then cycles of GMRES. None at a stall."""
    sizes = right.norm(dim=0).clamp_min(1e-150)
    right, previous, is_quick = right / sizes, math.inf, True
    x, residual, restart = torch.zeros_like(right), right, _RESTART
    while (norm := float(residual.norm())) > (goal := tol + 1e-15 * float(x.norm())):
        if not is_quick and not norm < 0.7 * previous:  # A restart may keep losing an eigenvalue near 0.
            restart *= 2
            if restart > min(_LONGEST_RESTART, _BASIS_ENTRIES / x.numel()):
                return None
        is_quick, previous = is_quick and norm < 0.4 * previous, norm
        x = (
            matrix.relax(x, right)
            if is_quick
            else x + norm * _cycle(matrix, residual / norm, restart, max(goal / 2 / norm, 1e-10))
        )
        residual = right - matrix(x)
    log.debug("solve: %s reached a residual of %.1e", "steps of the walk" if is_quick else "GMRES", norm)
    return x * sizes if math.isfinite(norm) else None


def _cycle(matrix: Callable[[Tensor], Tensor], right: Tensor, restart: int, goal: float) -> Tensor:
    """For a right-hand side of length 1. All columns share one Krylov polynomial, so they count as one long vector."""
    basis, hessenberg = right.new_empty(restart + 1, right.numel()), right.new_zeros(restart + 1, restart)
    basis[0], target = right.flatten(), np.eye(1, restart + 1)[0]
    for size in range(1, restart + 1):
        image = matrix(basis[size - 1].view(right.shape)).flatten()
        hessenberg[:size, size - 1] = along = basis[:size] @ image
        hessenberg[size, size - 1] = length = image.addmv_(basis[:size].T, along, alpha=-1).norm()
        torch.mul(image, torch.where(length > 1e-12, 1 / length, 0), out=basis[size])
        if size % _STRIDE == 0:
            step = np.linalg.lstsq(known := hessenberg[:, :size].numpy(force=True), target)[0]
            if np.linalg.norm(known @ step - target) < goal:
                break
    return (torch.from_numpy(step).to(right) @ basis[:size]).view(right.shape)


def _direct(matrix: Any, right: Tensor, transposed: bool) -> Tensor:
    log.info("solve: GMRES stalled, so sparse LU takes over")
    try:
        factor = sparse_lu(matrix)
    except RuntimeError as error:
        raise ConvergenceError(f"the system has no unique solution: {error}") from None
    return torch.from_numpy(factor.solve(right.numpy(force=True), "T" if transposed else "N")).to(right.device)
