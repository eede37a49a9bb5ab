"""Work on many columns, in memory that does not grow with their number."""

from collections.abc import Callable, Iterator

from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .._compat import is_transformed
from .._kernels import kernels_for, thresholds_for


def in_blocks(work: Callable[..., Tensor], columns: int, rows: int, weight: Tensor) -> Iterator[Tensor]:
    """Yield `work(first, count, weight)` for blocks of columns, at least one. The backward pass computes each again."""
    width = max(32, thresholds_for(kernels_for(weight)).block_entries // max(rows, 1) // 32 * 32)
    for first in range(0, max(columns, 1), width):
        args = first, min(width, columns - first), weight
        if columns > width and weight.requires_grad and not is_transformed(weight):
            yield checkpoint(work, *args, use_reentrant=False, preserve_rng_state=False)
        else:
            yield work(*args)
