"""Connected components by a parallel union–find. Parents only ever fall, so each root ends as its first node."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import Block, Kernel, Pointer

_RUN = 256


@triton.jit
def _find(parent: Pointer, node: Block, is_live: Block) -> Block:
    """The roots. Each node on the way is hung on its grandparent."""
    above = tl.load(parent + node, is_live, 0, volatile=True)
    is_live = is_live & (above != node)
    while tl.max(is_live.to(tl.int32)) > 0:
        beyond = tl.load(parent + above, is_live, 0, volatile=True)
        tl.atomic_min(parent + node, beyond, is_live & (beyond != above), sem="relaxed")
        node = tl.where(is_live, beyond, node)
        above = tl.load(parent + node, is_live, 0, volatile=True)
        is_live = is_live & (above != node)
    return node


@Kernel
def _unite(ends: Pointer, weight: Pointer, parent: Pointer, m: tl.int32, n: tl.int32, RUN: tl.constexpr) -> None:
    edge = tl.program_id(0) * RUN + tl.arange(0, RUN)
    is_open = tl.load(weight + edge, edge < m, 0) > 0
    low, high = tl.load(ends + edge, is_open, 0), tl.load(ends + m + edge, is_open, 0)
    while tl.max(is_open.to(tl.int32)) > 0:
        one, other = _find(parent, low, is_open), _find(parent, high, is_open)
        low, high, is_open = tl.minimum(one, other), tl.maximum(one, other), is_open & (one != other)
        # Only a root may be hung. The swap has no mask, so finished lanes aim at spare entries.
        found = tl.atomic_cas(parent + tl.where(is_open, high, n + edge % (64 * RUN)), high, low, sem="relaxed")
        is_open = is_open & (found != high)


@Kernel
def _flatten(parent: Pointer, root: Pointer, n: tl.int32, RUN: tl.constexpr) -> None:
    node = tl.program_id(0) * RUN + tl.arange(0, RUN)
    tl.store(root + node, _find(parent, node, node < n), node < n)


def label_components(ends: Tensor, weight: Tensor, num_nodes: int) -> tuple[Tensor, int]:
    nodes, m = torch.arange(num_nodes + 64 * _RUN, dtype=torch.int32, device=ends.device), ends.shape[1]
    parent, root = nodes.clone(), nodes.new_empty(num_nodes)
    _unite(-(-m // _RUN), ends.contiguous(), weight.contiguous(), parent, m, num_nodes, _RUN)
    _flatten(-(-num_nodes // _RUN), parent, root, num_nodes, _RUN)
    counts = (root == nodes[:num_nodes]).cumsum(0)
    return counts.index_select(0, root).sub_(1), int(counts[-1]) if num_nodes else 0
