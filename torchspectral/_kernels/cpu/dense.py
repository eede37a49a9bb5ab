"""Library calls that the CPU does differently. `portable` states what each function computes."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from .. import portable
from .jit import threads_for

_TREE_MAX_DIMENSIONS = 12


def eigh(stacks: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
    # LAPACK takes a stack one matrix at a time and gains nothing from threads on small ones.
    threads = min(len(stacks), threads_for(sum(stack.numel() for stack in stacks) // 4))
    if threads <= 1:
        return portable.eigh(stacks)
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(torch.linalg.eigh, stacks))


def _tree(points: Tensor, member: Tensor | None) -> Any:
    from scipy.spatial import KDTree

    if member is not None:  # One more coordinate puts the graphs of a batch out of each other's reach.
        reach = 2 * (points.amax(0) - points.amin(0)).norm() + 1
        points = torch.cat([points, reach * member[:, None]], 1)
    return KDTree(points.numpy())


def nearest(points: Tensor, k: int, member: Tensor | None) -> Tensor:
    if points.shape[1] > _TREE_MAX_DIMENSIONS:
        return portable.nearest(points, k, member)
    tree, n = _tree(points, member), len(points)
    found = torch.from_numpy(tree.query(tree.data, range(1, k + 2), workers=threads_for(10 * n))[1])
    own = found == torch.arange(n)[:, None]
    own[:, -1] |= ~own.any(1)  # Among duplicates a point may miss itself.
    found = found[~own].view(n, k)
    return found if member is None else found.where(member[found] == member[:, None], -1)


def within(points: Tensor, radius: float, member: Tensor | None) -> Tensor:
    if points.shape[1] > _TREE_MAX_DIMENSIONS:
        return portable.within(points, radius, member)
    radius = min(radius, float((points.amax(0) - points.amin(0)).norm()))
    return torch.from_numpy(_tree(points, member).query_pairs(radius * (1 + 1e-12), output_type="ndarray")).T
