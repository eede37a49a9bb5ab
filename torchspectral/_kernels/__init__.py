"""The one place where devices differ: numba kernels on the CPU, Triton on CUDA, and torch everywhere else."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch.torch_version import TorchVersion

from . import cpu, portable
from .csr import CSR, PRODUCT, Layout
from .thresholds import Thresholds, thresholds_for

__all__ = ["CSR", "PRODUCT", "Layout", "Thresholds", "cpu", "kernels_for", "thresholds_for"]

BACKENDS: dict[str, ModuleType] = {"cpu": cpu}
"""By type of device. Triton takes a while to import, so the others join on first use."""


def has_triton() -> bool:
    """Releases before 3.6 fail on our kernels."""
    return bool(find_spec("triton")) and TorchVersion(import_module("triton").__version__) >= "3.6"


def kernels_for(tensor: torch.Tensor) -> ModuleType:
    """The back end for the tensor's device. `portable` states what its functions compute."""
    if (kind := tensor.device.type) not in BACKENDS:
        BACKENDS[kind] = import_module(".cuda", __name__) if kind == "cuda" and has_triton() else portable
    return BACKENDS[kind]
