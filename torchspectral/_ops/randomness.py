"""Random draws that repeat unless a generator is given, and leave torch's global one alone."""

import torch
from torch import Tensor

from .._compat import untracked


def seeded(generator: torch.Generator | None) -> torch.Generator:
    if generator is not None and not isinstance(generator, torch.Generator):
        raise TypeError(f"generator must be a torch.Generator, got {type(generator).__name__}")
    return torch.Generator().manual_seed(0) if generator is None else generator


@untracked()
def random_bytes(generator: torch.Generator, device: torch.device, rows: int, columns: int) -> Tensor:
    words = torch.empty(-(-rows * columns // 8), dtype=torch.int64, device=generator.device)
    words.random_(-(2**63), None, generator=generator)
    return words.view(torch.uint8)[: rows * columns].view(rows, columns).to(device)


@untracked()
def uniform(generator: torch.Generator, device: torch.device, *shape: int) -> Tensor:
    return torch.rand(shape, generator=generator, dtype=torch.float64, device=generator.device).to(device)


def draw_seed(generator: torch.Generator, bits: int = 52) -> int:
    """A seed for draws that must be made more than once, or by another library."""
    return int(uniform(generator, generator.device, 1) * 2**bits)
