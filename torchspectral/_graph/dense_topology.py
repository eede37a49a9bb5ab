"""The counterpart of `Topology` for a stack of full matrices."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from .._compat import untracked
from .._kernels import Layout, Thresholds, kernels_for, thresholds_for
from .segments import EqualSegments, Segments
from .topology import Topology

_WIDE = 32
"""With more columns, differences cost several times a matrix product."""


class DenseTopology:
    """Every pair of nodes in each member of a batch. Weights are symmetric `(B, n, n)` stacks with a zero diagonal.

    They are float32 or float64, and 0 outside `mask`. Nodes are numbered as elsewhere, without those outside it.
    """

    directed = False

    @untracked()
    def __init__(self, shape: tuple[int, ...], mask: Tensor | None, device: torch.device) -> None:
        count, size = self.shape = tuple(shape)
        self.mask = mask
        self.slots = None if mask is None else mask.flatten().nonzero()[:, 0]
        self.members = EqualSegments(count, size, device) if self.slots is None else Segments(self.slots // size, count)
        self.pieces = self.members  # The components along all pairs, whatever their weights.
        self.num_nodes, self.kernels = len(self.members.of_node), kernels_for(self.members.of_node)

    @property
    def thresholds(self) -> Thresholds:
        return thresholds_for(self.kernels)

    def pad(self, x: Tensor, fill: float = 0) -> Tensor:
        """`(nodes, ...)` as `(B, n, ...)`."""
        if self.slots is not None:
            x = x.new_full((self.shape[0] * self.shape[1], *x.shape[1:]), fill).index_copy(0, self.slots, x)
        return x.reshape(*self.shape, *x.shape[1:])

    def unpad(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1) if self.slots is None else x.flatten(0, 1).index_select(0, self.slots)

    @cached_property
    @untracked()
    def long_ends(self) -> tuple[Tensor, Tensor]:
        """Each entry's row and column, as node numbers that broadcast. Outside the mask they are arbitrary."""
        nodes = self.pad(torch.arange(self.num_nodes, device=self.members.of_node.device))
        return nodes[:, :, None], nodes[:, None, :]

    def degrees(self, weight: Tensor) -> Tensor:
        return self.unpad(weight.sum(2)).double()

    def components(self, weight: Tensor) -> tuple[Tensor, int]:
        return self.kernels.label_matrices(weight, self.mask)

    def may_have_bridges(self, weight: Tensor) -> bool:
        return self.components(weight)[1] > self.members.nonempty

    def stiffness(self, weight: Tensor, shift: Tensor, dtype: torch.dtype) -> Tensor:
        """`L + diag(shift)` as a new stack, with a zero row for each node outside the mask."""
        matrix = weight.neg() if weight.dtype == dtype else weight.to(dtype).neg_()
        matrix.diagonal(0, 1, 2).copy_(self.pad(shift) - matrix.sum(2))
        return matrix

    def product(self, weight: Tensor, transposed: bool, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        weight = weight.to(dtype)
        degree = weight.sum(2, keepdim=True)

        def product(x: Tensor) -> Tensor:
            # L ignores constants, and an offset would cancel only up to its rounding.
            stack, sizes = self.pad(x), degree.abs()
            stack = stack - (sizes / sizes.sum(1, keepdim=True).clamp_min(torch.finfo(dtype).tiny)).mT @ stack
            return self.unpad((degree * stack).baddbmm_(weight, stack, alpha=-1))

        return product

    def form(self, y: Tensor, x: Tensor) -> Tensor:
        """The gradient of `yᵀ L x` in the weights, up to a skew part. Differences keep it accurate beside offsets."""
        if x.dtype == torch.float32 and x.shape[1] > _WIDE:
            return self.row_form(*(side - self.members.spread(self.members.mean(side)) for side in (y, x)))
        return self.kernels.matrix_form(self.pad(y), self.pad(x))

    def row_form(self, y: Tensor, x: Tensor) -> Tensor:
        """`Σ_c y_ic (x_ic − x_jc)` for each entry, by one matrix product."""
        y, x = self.pad(y), self.pad(x)
        out = self.kernels.empty(x, *self.shape, self.shape[1])
        return torch.baddbmm(torch.linalg.vecdot(y, x)[:, :, None], y, x.mT, alpha=-1, out=out)

    def induced(self, kept: Tensor) -> tuple["DenseTopology", slice]:
        """For nodes among which all weights lie."""
        return DenseTopology(self.shape, self.pad(kept), kept.device), slice(None)

    def layout(self) -> Layout:
        """What merging a list of all entries, row by row, would give. There must be no mask."""
        (count, n), device = self.shape, self.members.of_node.device
        upper, member = torch.triu_indices(n, n, 1, device=device), torch.arange(count, device=device)[:, None]
        pairs, nodes = upper.shape[1], torch.arange(n, device=device)
        numbers = ((nodes * (2 * n - nodes - 3) // 2 - 1)[:, None] + nodes).triu_(1)
        pair_of = (numbers + numbers.T) + pairs * member[:, :, None]
        pair_of.diagonal(0, 1, 2).copy_(count * pairs + n * member + nodes)
        share = torch.full(pair_of.shape, 0.5, dtype=torch.float32, device=device)
        share.diagonal(0, 1, 2).fill_(1)
        ends = (upper.int()[:, None] + n * member.int()).flatten(1)
        return Layout(ends, pair_of.flatten(), share.flatten(), share.new_ones(share.numel()))

    def sparse(self, weight: Tensor) -> tuple[Topology, Tensor]:
        """The pairs of positive weight, and their weights, for the solvers that take any graph."""
        member, row, column = weight.triu(1).nonzero().T
        ones, nodes = torch.ones(len(row), dtype=torch.float32, device=row.device), self.long_ends[1][:, 0].int()
        ends = torch.stack([nodes[member, row], nodes[member, column]])
        layout = Layout(ends, torch.arange(len(row), device=row.device), ones, ones)
        return Topology(layout, self.num_nodes, None, False).batched(self.members), weight[member, row, column].double()


Structure = Topology | DenseTopology
"""What filters, solves, eigenpairs and their derivative rules take: a Laplacian that is linear in its weights.

Each kind offers `members`, `long_ends`, `degrees`, `components`, `may_have_bridges`, `product` and `form`.
"""
