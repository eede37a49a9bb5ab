"""Layers. Each holds its hyperparameters and calls one function."""

from .diffusion import HeatDiffusion, LazyWalk, PolynomialFilter, PPRDiffusion
from .embedding import DiffusionMap, RandomWalkEncoding, SpectralEmbedding
from .kernel_graph import KernelGraph
from .laplacian import Laplacian
from .resistance import LabelPropagation, Resistance, ResistanceEmbedding

__all__ = [
    "DiffusionMap",
    "HeatDiffusion",
    "KernelGraph",
    "LabelPropagation",
    "Laplacian",
    "LazyWalk",
    "PPRDiffusion",
    "PolynomialFilter",
    "RandomWalkEncoding",
    "Resistance",
    "ResistanceEmbedding",
    "SpectralEmbedding",
]
