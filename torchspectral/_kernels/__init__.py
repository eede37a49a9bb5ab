"""The one place where devices differ: numba kernels on the CPU, Triton on CUDA, and torch everywhere else."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch

from . import cpu, portable
from .csr import CSR, PRODUCT, Layout
from .thresholds import Thresholds, thresholds_for

__all__ = ["CSR", "PRODUCT", "Layout", "Thresholds", "cpu", "kernels_for", "thresholds_for"]

BACKENDS: dict[str, ModuleType] = {"cpu": cpu}
"""By type of device. Triton takes a while to import, so the others join on first use."""


def kernels_for(tensor: torch.Tensor) -> ModuleType:
    """The back end for the tensor's device. `portable` states what its functions compute."""
    if (kind := tensor.device.type) not in BACKENDS:
        BACKENDS[kind] = import_module(".cuda", __name__) if kind == "cuda" and find_spec("triton") else portable
    return BACKENDS[kind]
