"""Solves with a shifted Laplacian that need not be symmetric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._graph import Topology
from .errors import ConvergenceError
from .operator import degrees, laplacian_product

_RESTART, _COLUMNS, _TOL = 30, 8, 1e-13


def host_matrix(topology: Topology, weight: Tensor, shift: Tensor) -> Any:
    """`L + diag(shift)` as a SciPy matrix."""
    import scipy.sparse as sp

    arcs = sp.csc_array((weight.numpy(force=True), topology.ends.numpy(force=True)), (topology.num_nodes,) * 2)
    diagonal = sp.diags_array((degrees(topology, weight) + shift).numpy(force=True))
    return (diagonal - (arcs if topology.directed else arcs + arcs.T)).tocsc()


@dataclass
class GeneralSystem:
    topology: Topology

    def solve(self, weight: Tensor, shift: Tensor, right: Tensor, transposed: bool) -> Tensor:
        """`(L + diag(shift))⁻¹ right`, or with `Lᵀ`, in float64: by GMRES, and where that stalls by LU on the host."""
        topology = self.topology
        product = laplacian_product(topology, weight, transposed, torch.float64)
        diagonal = (degrees(topology, weight) + shift)[:, None]
        inverse = 1 / diagonal.where(diagonal > 0, 1.0)

        # Scaled so that the matrix is the identity minus a walk, however widely the weights are spread.
        def scaled(x: Tensor) -> Tensor:
            x = x * inverse if transposed else x
            image = product(x).addcmul_(shift[:, None], x)
            return image if transposed else image.mul_(inverse)

        parts = []
        for part in (right if transposed else right * inverse).split(_COLUMNS, 1):
            if (solution := _gmres(scaled, part)) is None:
                return _direct(host_matrix(topology, weight, shift), right, transposed)
            parts.append(solution * inverse if transposed else solution)
        return torch.cat(parts, 1)


def _gmres(matrix: Callable[[Tensor], Tensor], right: Tensor) -> Tensor | None:
    """All columns share one Krylov polynomial, so they count as one long vector."""
    sizes = right.norm(dim=0).clamp_min(1e-150)
    right, x, previous = right / sizes, torch.zeros_like(right), np.inf
    basis = right.new_empty(_RESTART + 1, right.numel())
    while True:
        residual = right - matrix(x)
        norm, goal = float(residual.norm()), _TOL + 1e-15 * float(x.norm())
        if norm <= goal:
            return x * sizes
        if not norm < 0.7 * previous:
            return None
        previous, basis[0] = norm, residual.flatten() / norm
        hessenberg, target = np.zeros((_RESTART + 1, _RESTART)), np.eye(1, _RESTART + 1)[0] * norm
        for size in range(1, _RESTART + 1):
            image = matrix(basis[size - 1].view(right.shape)).flatten()
            along = basis[:size] @ image
            length = float(image.addmv_(basis[:size].T, along, alpha=-1).norm())
            hessenberg[: size + 1, size - 1] = *along.tolist(), length
            step = np.linalg.lstsq(hessenberg[:, :size], target)[0]
            if length < 1e-12 or np.linalg.norm(hessenberg[:, :size] @ step - target) < max(goal / 2, 1e-10 * norm):
                break
            basis[size] = image / length
        x += (torch.from_numpy(step).to(x) @ basis[:size]).view(x.shape)


def _direct(matrix: Any, right: Tensor, transposed: bool) -> Tensor:
    from scipy.sparse.linalg import splu

    try:
        factor = splu(matrix, "MMD_AT_PLUS_A", options={"SymmetricMode": True})
    except RuntimeError as error:
        raise ConvergenceError(f"the system has no unique solution: {error}") from None
    return torch.from_numpy(factor.solve(right.numpy(force=True), "T" if transposed else "N")).to(right.device)
