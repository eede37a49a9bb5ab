"""The eigenpairs of the small members of a batch, by dense decomposition in float64."""

import torch
from torch import Tensor

from ..._graph import Segments, Topology
from ..escalation import log
from ..null_space import NullSpace
from ..operator import row_bounds
from .ties import clusters, inverse_gaps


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
        null: NullSpace | None,
        chosen: Tensor,
        first: Tensor,
        k: int,
        ties: float,
    ) -> None:
        self.members = chosen[batch.sizes[chosen].argsort(stable=True)]
        sizes = batch.sizes[self.members]
        # Members of one size lie side by side, so each size is one stack of matrices.
        self.shapes = [
            (count, size) for size, count in torch.stack(sizes.unique_consecutive(return_counts=True), 1).tolist()
        ]
        slot = torch.full_like(batch.sizes, -1).index_put_(
            (self.members,), torch.arange(len(chosen), device=chosen.device)
        )
        slot = slot[batch.of_node]
        inside = (slot >= 0).nonzero()[:, 0]
        row = (sizes.cumsum(0) - sizes)[slot] + batch.rank
        self.nodes = torch.empty_like(inside).index_put_((row[inside],), inside)

        scale, degree = mass.rsqrt(), topology.degrees(weight)
        bound = batch.max(row_bounds(degree, shift, mass)[:, None])[:, 0]
        bound = bound.where(bound > 0, 1.0)
        row_start = (sizes.square().cumsum(0) - sizes.square())[slot] + batch.rank * sizes[slot]
        flat = weight.new_zeros(sum(count * size * size for count, size in self.shapes))
        flat[(row_start + batch.rank)[inside]] = ((degree + shift) / mass)[inside]
        tails, heads = topology.long_ends
        if len(inside) < topology.num_nodes:
            kept = (slot[tails] >= 0) & (slot[heads] >= 0)
            tails, heads, weight = tails[kept], heads[kept], weight[kept]
        flat[row_start[heads] + batch.rank[tails]] = -weight * scale[tails] * scale[heads]  # The lower triangle.
        stacks = [
            part.view(count, size, size)
            for part, (count, size) in zip(flat.split([c * s * s for c, s in self.shapes]), self.shapes, strict=True)
        ]
        if null is not None:  # Move the null space below the rest, so that tiny eigenvalues cannot mix with it.
            root = (mass / null.volume[null.labels] * batch.spread(bound)).sqrt()
            facts = self._by_size(torch.stack([root, null.labels], 1)[self.nodes])
            for stack, (root, label) in zip(stacks, (part.split(1, 2) for part in facts), strict=True):
                stack.addcmul_(root * (label == label.mT), root.mT, value=-1)

        self.scale, spectra = scale[self.nodes, None], topology.kernels.eigh(stacks)
        log.debug("eigensolver: dense decomposition of %d graphs of up to %d nodes", len(chosen), self.shapes[-1][1])
        self.bases = [basis for _, basis in spectra]
        # From here on, entry r of a flat vector is an eigenvalue of the member that owns row r.
        owner, starts, noise = slot[self.nodes], sizes.cumsum(0) - sizes, 16 * torch.finfo(torch.float64).eps
        self._all = torch.cat([values.flatten() for values, _ in spectra]).clamp_min_(0)
        number = first[self.members, None] + torch.arange(k, device=first.device)
        real, number = number < sizes[:, None], number.minimum(sizes[:, None] - 1)
        self._all_labels = clusters(self._all, ties, noise * bound[self.members][owner[1:]], starts + number[:, -1])
        self.values, self.labels = (
            self._all[starts[:, None] + number] * real,
            self._all_labels[starts[:, None] + number],
        )
        self._real = real[owner]
        entries = torch.cat([basis.mT.flatten() for basis in self.bases])
        where = ((sizes.square().cumsum(0) - sizes.square())[:, None] + number * sizes[:, None])[owner]
        self.vectors = (entries[where + batch.rank[self.nodes, None]] * self.scale).where(self._real, 0)
        self._owner = owner

    def _by_size(self, rows: Tensor) -> list[Tensor]:
        parts = rows.split([count * size for count, size in self.shapes])
        return [part.view(*shape, -1) for part, shape in zip(parts, self.shapes, strict=True)]

    def resolve(self, rhs: Tensor) -> Tensor:
        """Apply the reduced resolvent of each eigenvalue to its column."""
        own = self.values[self._owner], self.labels[self._owner]
        gaps = inverse_gaps(self._all[:, None], self._all_labels[:, None], *own)[:, 0].where(self._real, 0)
        parts = zip(self.bases, self._by_size(rhs * self.scale), self._by_size(gaps), strict=True)
        return torch.cat([(basis @ (basis.mT @ part * gap)).flatten(0, 1) for basis, part, gap in parts]) * self.scale
