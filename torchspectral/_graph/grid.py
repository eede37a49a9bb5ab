"""The domain of images and volumes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from . import checks
from .call import Call, Recordable


@dataclass(frozen=True)
class Grid(Recordable):
    """A grid of one to three dimensions, on which total variation is isotropic, with forward differences.

    Signals on it have shape `(*shape, ...)` or `(num_nodes, ...)`. Only the TV functions take it; the others take
    `graphs.grid`.

    >>> ts.Grid((4, 5)).num_nodes
    20
    """

    shape: Sequence[int]

    def __post_init__(self) -> None:
        if not isinstance(self.shape, Sequence) or not 1 <= len(self.shape) <= 3:
            raise ValueError(f"shape must be a tuple of one to three sizes, got {self.shape!r}")
        object.__setattr__(self, "shape", tuple(checks.integer("shape", size) for size in self.shape))

    def _as_call(self) -> Call:
        return Call("Grid", (self.shape,), {})

    @property
    def num_nodes(self) -> int:
        return math.prod(self.shape)
