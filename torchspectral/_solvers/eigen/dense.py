"""The eigenpairs of the small members of a batch, by dense decomposition in float64."""

from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from ..._graph import Segments, Topology
from ..._kernels import cpu
from ..escalation import log
from ..null_space import NullSpace
from ..operator import row_bounds
from .ties import clusters, inverse_gaps

_NOISE = 16 * torch.finfo(torch.float64).eps


class DenseEigen:
    """k pairs for each `chosen` member, starting at its eigenvalue number `first`, padded with zeros.

    `members` and `nodes` say where the rows of the results belong. Null vectors come in no special basis.
    """

    def __init__(
        self,
        topology: Topology,
        batch: Segments,
        weight: Tensor,
        shift: Tensor,
        mass: Tensor,
        null: NullSpace,
        has_null: np.ndarray,
        chosen: np.ndarray,
        first: np.ndarray,
        k: int,
        ties: float,
    ) -> None:
        # On small graphs this is nearly all bookkeeping, in which NumPy is several times quicker than torch.
        device, on_host = weight.device, partial(Tensor.numpy, force=True)
        of_node, rank, masses = on_host(batch.of_node), on_host(batch.rank), on_host(mass)
        degree, shifts, all_sizes = on_host(topology.degrees(weight)), on_host(shift), on_host(batch.sizes)
        # Members of one size lie side by side, so each size is one stack of matrices.
        members = chosen[all_sizes[chosen].argsort(stable=True)]
        sizes, slot = all_sizes[members], np.full(batch.count, -1)
        self.shapes = [(len(list(run)), size) for size, run in groupby(sizes.tolist())]
        starts, corners, slot[members] = sizes.cumsum() - sizes, (sizes**2).cumsum() - sizes**2, range(len(sizes))
        slot, scale = slot[of_node], masses**-0.5
        nodes = slot.argsort(stable=True)[len(slot) - sizes.sum() :]
        owner, row_start = slot[nodes], corners[slot] + rank * sizes[slot]
        bound = np.maximum.reduceat(row_bounds(degree, shifts, masses)[nodes], starts)
        bound[bound == 0] = 1

        flat = np.zeros((sizes**2).sum())
        # Move the null space below the rest, so that tiny eigenvalues cannot mix with it.
        root = np.sqrt(on_host(null.share)[nodes] * (bound * has_null[members])[owner])
        cpu.subtract_projectors(flat, sizes, root, on_host(null.labels)[nodes])
        flat[(row_start + rank)[nodes]] += ((degree + shifts) / masses)[nodes]
        (tails, heads), weights = on_host(topology.ends), on_host(weight)
        if len(nodes) < topology.num_nodes:
            kept = (slot[tails] >= 0) & (slot[heads] >= 0)
            tails, heads, weights = tails[kept], heads[kept], weights[kept]
        flat[row_start[heads] + rank[tails]] -= weights * scale[tails] * scale[heads]  # The lower triangle.
        parts = torch.from_numpy(flat).to(device).split([count * size**2 for count, size in self.shapes])
        spectra = topology.kernels.eigh([p.view(c, s, s) for p, (c, s) in zip(parts, self.shapes, strict=True)])
        log.debug("eigensolver: dense decomposition of %d graphs of up to %d nodes", len(chosen), self.shapes[-1][1])

        # From here on, entry r of a flat vector is an eigenvalue of the member that owns row r.
        number = first[members, None] + np.arange(k)
        real, number = number < sizes[:, None], np.minimum(number, sizes[:, None] - 1)
        where = (corners[:, None] + number * sizes[:, None])[owner] + rank[nodes, None]
        found = (
            members,
            nodes,
            owner,
            scale[nodes, None],
            real,
            starts[:, None] + number,
            where,
            _NOISE * bound[owner[1:]],
        )
        self.members, self.nodes, self._owner, self.scale, real, places, where, noise = (
            torch.from_numpy(part).to(device) for part in found
        )
        self.bases, self._real = [basis for _, basis in spectra], real[self._owner]
        self._all = torch.cat([values.flatten() for values, _ in spectra]).clamp_min_(0)
        self._all_labels = clusters(self._all, ties, noise, places[:, -1])
        self.values, self.labels = self._all.take(places) * real, self._all_labels.take(places)
        entries = torch.cat([basis.mT.flatten() for basis in self.bases])
        self.vectors = (entries.take(where) * self.scale).where(self._real, 0)

    def _by_size(self, rows: Tensor) -> list[Tensor]:
        parts = rows.split([count * size for count, size in self.shapes])
        return [part.view(*shape, -1) for part, shape in zip(parts, self.shapes, strict=True)]

    def resolve(self, rhs: Tensor) -> Tensor:
        """Apply the reduced resolvent of each eigenvalue to its column."""
        own = self.values[self._owner], self.labels[self._owner]
        gaps = inverse_gaps(self._all[:, None], self._all_labels[:, None], *own)[:, 0].where(self._real, 0)
        parts = zip(self.bases, self._by_size(rhs * self.scale), self._by_size(gaps), strict=True)
        return torch.cat([(basis @ (basis.mT @ part * gap)).flatten(0, 1) for basis, part, gap in parts]) * self.scale
