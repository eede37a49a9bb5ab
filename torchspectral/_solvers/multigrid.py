"""Aggregation multigrid for `L + diag(excess)`: the preconditioner of devices, since every part of it is parallel.

Each node joins the neighbour that it is tied to most strongly, so a level at most halves, and a cluster on weak edges
stays apart until it is one node. A V-cycle smooths by damped Jacobi steps.
"""

import weakref
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._graph import Segments
from .._kernels import CSR
from .._kernels.csr import CHUNK_SLOTS

_DAMPING, _OVERCORRECTION = 0.8, 1.5
"""Aggregates are rougher than the errors that they stand for, so their correction falls short."""
_JACOBI = np.array([[-_DAMPING, 1.0, 0.0]])
_JUMPS = 4


class _Matrix(NamedTuple):
    csr: CSR
    weight: Tensor
    """For each slot."""
    excess: Tensor
    labels: Tensor
    """Each node's component."""


class _Level(NamedTuple):
    """Each row is divided by its diagonal entry, on both sides of the equation."""

    product: tuple[CSR, Tensor, Tensor]
    restriction: tuple[CSR, Tensor]
    prolongation: tuple[CSR, Tensor]


class Multigrid:
    """It solves for `diag(mass) b`, roughly.

    With `components`, right-hand sides sum to 0 on each of them, and solutions are only good up to a constant on each.

    Attributes:
        scaling: the mass over the diagonal, by which `cycle` wants its right-hand side multiplied.
    """

    is_exact = False

    def __init__(
        self,
        kernels: ModuleType,
        csr: CSR,
        weight: Tensor,
        excess: Tensor,
        dtype: torch.dtype,
        coarsest: int,
        components: Segments | None = None,
        mass: Tensor | None = None,
    ) -> None:
        self.kernels, self.dtype, self.levels = kernels, dtype, list[_Level]()
        labels = torch.zeros_like(excess, dtype=torch.int64) if components is None else components.of_node
        matrix = _Matrix(csr, weight[csr.edges], excess, labels)
        diagonal = self._diagonal(matrix)
        self.scaling = (_inverse(diagonal) * (1 if mass is None else mass)).to(dtype)
        while matrix.csr.num_nodes > coarsest:
            matrix, diagonal = self._coarsen(matrix, diagonal)
        self._last = _dense_inverse(matrix, diagonal, components is not None, dtype)
        self._blocks: dict[int, tuple] = {}
        self._cycles: dict[int, tuple] = {}

    def __str__(self) -> str:
        return f"multigrid of {len(self.levels) + 1} levels"

    def _sums(self, csr: CSR, x: Tensor) -> Tensor:
        return self.kernels.gather(csr, None, x[:, None], x.new_empty(csr.num_nodes, 1))[:, 0]

    def _diagonal(self, matrix: _Matrix) -> Tensor:
        slots = torch.arange(len(matrix.weight), dtype=torch.int32, device=matrix.weight.device)
        own = CSR(matrix.csr.starts, slots, slots)
        vars(own)["chunks"] = matrix.csr.chunks
        return self._sums(own, matrix.weight) + matrix.excess

    def _coarsen(self, fine: _Matrix, diagonal: Tensor) -> tuple[_Matrix, Tensor]:
        """Add a level. Nodes that their excess holds need no correction, and would pin an aggregate: they join none."""
        csr, n, rows, inverse = fine.csr, fine.csr.num_nodes, fine.csr.rows, _inverse(diagonal)
        names, is_root = _aggregates(csr, fine.weight, 2 * fine.excess < diagonal)
        tails, heads = names[rows], names[csr.neighbours]
        excess = self._diagonal(fine._replace(weight=fine.weight * (heads == n)))
        is_kept = (tails != heads) & (tails.maximum(heads) < n) & (fine.weight > 0)
        keys, order = (tails * n + heads).where(is_kept, n * n).sort(stable=True)
        is_first = keys.diff(prepend=keys.new_full((1,), -1)) > 0
        numbers, tails = is_first.cumsum(0), keys // n
        is_edge = (is_first & (tails < n)).int()
        sizes, degrees = names.new_zeros(2, n + 1, dtype=torch.int32)
        sizes.index_add_(0, names, torch.ones_like(sizes[1:])), degrees.index_add_(0, tails, is_edge)
        facts = is_root.sum(), is_edge.sum(), sizes[:n].max(), degrees.max()
        count, slots, largest, longest = torch.stack(facts).tolist()

        firsts = torch.searchsorted(numbers, torch.arange(1, slots + 2, device=keys.device), out_int32=True)
        merged = CSR(firsts, order := order.int(), order, longest=largest**2 // 4)
        neighbours, members = (keys[firsts[:-1]] % n).int(), CSR.grouping(names, count, largest)
        starts = torch.nn.functional.pad(degrees[:count].cumsum(0, dtype=torch.int32), (1, 0))
        coarse = _Matrix(
            CSR(starts, neighbours, neighbours, longest=longest),
            self._sums(merged, fine.weight),
            self._sums(members, excess),
            fine.labels[members.neighbours[members.starts[:-1]]],
        )
        lower, place = self._diagonal(coarse), names.clamp_max(count)
        shares = diagonal * torch.nn.functional.pad(_inverse(lower), (0, 1))[place]
        self.levels.append(
            _Level(
                (csr, (fine.weight * inverse[rows]).to(self.dtype), (fine.excess * inverse).to(self.dtype)),
                (members, shares[members.neighbours].to(self.dtype)),
                (CSR.picking(place), (names < n).to(self.dtype) * _OVERCORRECTION),
            )
        )
        return coarse, lower

    def cycle(self, rhs: Tensor, out: Tensor, spare: Tensor) -> None:
        """For three distinct blocks. It may be `repeated`."""
        if (width := rhs.shape[1]) not in self._blocks:
            # Each coarse level has three blocks too. One more row stays 0, for the nodes outside all aggregates.
            below = [rhs.new_zeros(3, level.restriction[0].num_nodes + 1, width) for level in self.levels]
            self._blocks[width] = rhs.new_full((1, width), _DAMPING), below
        kernels, (damping, below) = self.kernels, self._blocks[width]
        blocks = [(rhs, out, spare), *(block[:, :-1].unbind() for block in below)]
        stages = list(zip(self.levels, blocks, below, strict=False))
        for level, (b, _, work), coarse in stages:
            kernels.recur(*level.product, work, b, _JACOBI)  # The residual of `damping b`.
            kernels.gather(*level.restriction, work, coarse[0, :-1])
        kernels.gather(*self._last, *blocks[-1][:2])
        for level, (b, x, work), coarse in reversed(stages):
            kernels.gather(*level.prolongation, coarse[1], work, b, _DAMPING)
            kernels.recur(*level.product, x, work, _JACOBI, b, damping)

    def solve(self, rhs: Tensor) -> Tensor:
        if (width := rhs.shape[1]) not in self._cycles:
            blocks = [torch.empty_like(rhs) for _ in range(3)]
            cycle = partial(Multigrid.cycle, weakref.proxy(self), *blocks)
            self._cycles[width] = *blocks[:2], self.kernels.repeated(cycle, rhs)
        scaled, out, cycle = self._cycles[width]
        torch.mul(rhs, self.scaling[:, None], out=scaled)
        cycle()
        return out.clone()


def _inverse(x: Tensor) -> Tensor:
    return x.reciprocal().where(x > 0, 0)


def _aggregates(csr: CSR, weight: Tensor, is_free: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's aggregate, or n if it is not free; and a mask with one node of each."""
    n, rows, others = csr.num_nodes, csr.rows.long(), csr.neighbours.long()
    nodes = torch.arange(n, device=rows.device)
    # Noise that is the same at both ends of an edge breaks up the chains that even weights would form.
    noise = nodes.double().square_().mul_(0.7548776662466927).frac_()
    strength = (noise[rows] + noise[others]).frac_().add_(1).mul_(weight)
    strongest = strength.new_zeros(n).scatter_reduce_(0, rows, strength, "amax")
    chosen = others.where((strength == strongest[rows]) & (strength > 0), n)
    parent = torch.full_like(nodes, n - 1).scatter_reduce_(0, rows, chosen, "amin")
    parent = parent.where(is_free & is_free[parent], nodes)
    parent = parent.where((parent[parent] != nodes) | (parent < nodes), nodes)  # Of two that choose each other.
    for _ in range(_JUMPS):
        parent = parent[parent]
    is_root = torch.zeros_like(is_free).scatter_(0, parent, is_free)
    return (is_root.cumsum(0) - 1)[parent].where(is_free, n), is_root


def _dense_inverse(matrix: _Matrix, diagonal: Tensor, is_balanced: bool, dtype: torch.dtype) -> tuple[CSR, Tensor]:
    """As a full CSR, of the matrix whose rows are divided by `diagonal`."""
    csr, n, scale = matrix.csr, matrix.csr.num_nodes, _inverse(diagonal).sqrt_()
    dense = diagonal.new_zeros(n * n).scatter_(0, csr.rows.long() * n + csr.neighbours, -matrix.weight).view(n, n)
    dense.mul_(scale).mul_(scale[:, None]).diagonal().fill_(1 + 1e-12)
    if is_balanced:  # Lift the constants, which may be a null space.
        roots = (matrix.labels[:, None] == matrix.labels) * diagonal.sqrt()
        roots /= roots.norm(dim=1, keepdim=True).clamp_min_(1e-300)
        dense.addcmul_(roots, roots.T)
    half = torch.linalg.cholesky_ex(dense)[0]
    half = torch.linalg.solve_triangular(half, torch.eye(n, dtype=half.dtype, device=half.device), upper=False)
    slots, inverse = torch.arange(n * n + 1, dtype=torch.int32, device=half.device), half.T @ half
    full = CSR(slots[:: max(n, 1)].contiguous(), columns := slots[:-1] % max(n, 1), columns)
    numbers = slots[:n]
    vars(full)["chunks"] = torch.stack([numbers, numbers], 1) if full.hub_slots < n <= CHUNK_SLOTS else None
    return full, inverse.mul_(scale[:, None]).mul_(diagonal.sqrt()).to(dtype).flatten()
