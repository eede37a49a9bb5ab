"""Layers. Each holds its hyperparameters and calls one function."""

from .diffusion import HeatDiffusion, LazyWalk, PolynomialFilter, PPRDiffusion
from .embedding import DiffusionMap, RandomWalkEncoding, SpectralEmbedding
from .kernel_graph import KernelGraph
from .laplacian import Laplacian

__all__ = [
    "DiffusionMap",
    "HeatDiffusion",
    "KernelGraph",
    "Laplacian",
    "LazyWalk",
    "PPRDiffusion",
    "PolynomialFilter",
    "RandomWalkEncoding",
    "SpectralEmbedding",
]
