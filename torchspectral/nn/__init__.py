"""Layers. Each holds its hyperparameters and calls one function."""

from .diffusion import HeatDiffusion, LazyWalk, PolynomialFilter, PPRDiffusion
from .embedding import DiffusionMap, RandomWalkEncoding, SpectralEmbedding
from .kernel_graph import KernelGraph
from .laplacian import Laplacian
from .resistance import LabelPropagation, Resistance, ResistanceEmbedding
from .tv import MulticlassFlow, RayleighFlow, TVFlow, TVProx

__all__ = [
    "DiffusionMap",
    "HeatDiffusion",
    "KernelGraph",
    "LabelPropagation",
    "Laplacian",
    "LazyWalk",
    "MulticlassFlow",
    "PPRDiffusion",
    "PolynomialFilter",
    "RandomWalkEncoding",
    "RayleighFlow",
    "Resistance",
    "ResistanceEmbedding",
    "SpectralEmbedding",
    "TVFlow",
    "TVProx",
]
