"""Colours that no two nearby nodes share."""

import numpy as np
import torch
from torch import Tensor

from ..csr import CSR
from .jit import WORK_PER_CALL, Array, kernel


@kernel
def _colour(csr: tuple, reach: int, node: int, seen: Array, taken: Array, ball: Array, colours: Array) -> int:
    """Go on from `node` for a while. Returns the next, or −1 if more nodes are within reach than `ball` holds."""
    (starts, neighbours, _), work = csr, 0
    while node < len(colours) and 4 * work < WORK_PER_CALL:
        ball[0], seen[node], head, tail = node, node, 0, 1
        for _ in range(reach):
            for i in ball[head:tail]:
                head, work = head + 1, work + 1 + starts[i + 1] - starts[i]
                for j in neighbours[starts[i] : starts[i + 1]]:
                    if seen[j] != node:
                        if tail == len(ball):
                            return -1
                        ball[tail], seen[j], taken[colours[j]], tail = j, node, node, tail + 1
        colours[node] = 0
        while taken[colours[node]] == node:
            colours[node] += 1
        node += 1
    return node


def distant_colours(csr: CSR, reach: int, most: int) -> Tensor | None:
    """Nodes of one colour are over `reach` edges apart. None if some node has more than `most` within that."""
    n, node = csr.num_nodes, 0
    seen, taken, colours = np.full(n, -1, np.int32), np.full(most + 1, -1, np.int32), np.full(n, most, np.uint32)
    while 0 <= node < n:
        node = _colour(csr.arrays, reach, node, seen, taken, np.empty(most, np.uint32), colours)
    return None if node < 0 else torch.from_numpy(colours.astype(np.int64))
