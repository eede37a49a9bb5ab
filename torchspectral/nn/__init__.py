"""Layers. Each holds its hyperparameters and calls one function."""

from .embedding import DiffusionMap, SpectralEmbedding
from .kernel_graph import KernelGraph
from .laplacian import Laplacian

__all__ = ["DiffusionMap", "KernelGraph", "Laplacian", "SpectralEmbedding"]
