"""The one place where devices differ: numba kernels on the CPU, torch everywhere else."""

from types import ModuleType

import torch

from . import cpu, portable
from .csr import CSR, PRODUCT, Layout
from .thresholds import Thresholds, thresholds_for

__all__ = ["CSR", "PRODUCT", "Layout", "Thresholds", "cpu", "kernels_for", "thresholds_for"]

_BACKENDS: dict[str, ModuleType] = {"cpu": cpu}


def kernels_for(tensor: torch.Tensor) -> ModuleType:
    """The back end for the tensor's device. Both offer the functions of `portable`."""
    return _BACKENDS.get(tensor.device.type, portable)
