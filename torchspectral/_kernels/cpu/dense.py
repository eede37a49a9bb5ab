"""Library calls that the CPU does differently. `portable` states what each function computes."""

from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import portable
from ..waiting import interruptibly, side_by_side
from .eigh import MAX_NODES, tiny_eigh
from .jit import threads_for

_TREE_MAX_DIMENSIONS = 12
_STACKED_ENTRIES, _LONG_POINTS = 50_000, 5000


def eigh(stacks: list[Tensor]) -> list[Any]:
    is_tiny = [stack.shape[1] <= MAX_NODES and stack.dtype == torch.float64 for stack in stacks]
    tiny, rest = (
        [stack for stack, own in zip(stacks, is_tiny, strict=True) if own == wanted] for wanted in (True, False)
    )
    found = iter(_lapack_eigh(rest) if rest else ()), iter(tiny_eigh(tiny) if tiny else ())
    return [next(found[own]) for own in is_tiny]


def _lapack_eigh(stacks: list[Tensor]) -> list[Any]:
    # LAPACK takes a stack one matrix at a time and gains nothing from threads on small ones.
    threads = min(sum(map(len, stacks)), threads_for(sum(stack.numel() for stack in stacks) * 2))
    if threads <= 1:
        return interruptibly(lambda: portable.eigh(stacks), any(stack.shape[1] > 1000 for stack in stacks))
    parts = [stack.split(_STACKED_ENTRIES // stack[0].numel() + 1) for stack in stacks]
    found = iter(side_by_side(torch.linalg.eigh, chain(*parts), threads))
    return [tuple(map(torch.cat, zip(*islice(found, len(own)), strict=True))) for own in parts]


def row_dots(y: Tensor, x: Tensor) -> Tensor:
    return torch.from_numpy(np.einsum("ic,ic->i", y.numpy(force=True), x.numpy(force=True)))


def argsort(rows: Tensor) -> Tensor:
    return torch.from_numpy(rows.numpy(force=True).argsort())


def _tree(points: Tensor, member: Tensor | None) -> Any:
    from scipy.spatial import KDTree

    if member is not None:  # One more coordinate puts the graphs of a batch out of each other's reach.
        reach = 2 * (points.amax(0) - points.amin(0)).norm() + 1
        points = torch.cat([points, reach * member[:, None]], 1)
    return interruptibly(lambda: KDTree(points.numpy(), balanced_tree=False), len(points) > _LONG_POINTS)


def nearest(points: Tensor, k: int, member: Tensor | None) -> Tensor:
    if points.shape[1] > _TREE_MAX_DIMENSIONS:
        return portable.nearest(points, k, member)
    tree, n = _tree(points, member), len(points)
    # In the tree's own order, each query finds its part of the tree in cache.
    search = partial(tree.query, tree.data[tree.indices], range(1, k + 2), workers=threads_for(30 * n))
    found = torch.empty(n, k + 1, dtype=torch.int64, device="cpu")
    found.numpy()[tree.indices] = interruptibly(search, n > _LONG_POINTS)[1]
    own = found == torch.arange(n, device="cpu")[:, None]
    own[:, -1] |= ~own.any(1)  # Among duplicates a point may miss itself.
    found = found[~own].view(n, k)
    return found if member is None else found.where(member[found] == member[:, None], -1)


def within(points: Tensor, radius: float, member: Tensor | None) -> Tensor:
    if points.shape[1] > _TREE_MAX_DIMENSIONS:
        return portable.within(points, radius, member)
    radius = min(radius, float((points.amax(0) - points.amin(0)).norm()))
    search = partial(_tree(points, member).query_pairs, radius * (1 + 1e-12), output_type="ndarray")
    return torch.from_numpy(interruptibly(search, len(points) > _LONG_POINTS)).T
