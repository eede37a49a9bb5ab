"""Sparse, differentiable spectral graph operators for PyTorch."""

import importlib
from types import ModuleType

import torch

from . import graphs, nn
from ._graph import Graph, as_graph
from ._graph.grid import Grid
from ._ops.construct.image import image_graph
from ._ops.construct.points import gaussian_graph, knn_graph, radius_graph
from ._ops.construct.structure import add_self_loops, components, degree, density_normalize, incidence
from ._ops.cuts.bounds import cheeger_bounds, mixing_time, spectral_gap, suggest_k
from ._ops.cuts.clustering import spectral_clustering
from ._ops.cuts.flows import improve_cut, min_cut
from ._ops.cuts.relaxation import Relaxation, leighton_rao
from ._ops.cuts.values import cut_value, normalized_cut_loss, ratio_cut_loss, sweep_cut
from ._ops.diffusion.diffusions import heat, lazy_walk, ppr
from ._ops.diffusion.filters import polynomial_filter, spectral_filter
from ._ops.diffusion.ranking import eigenvector_centrality, katz, pagerank
from ._ops.diffusion.walk_encoding import random_walk_encoding
from ._ops.electrical.factor import Factor, factorize
from ._ops.electrical.labels import propagate_labels
from ._ops.electrical.resistance import (
    commute_time,
    kirchhoff_index,
    leverage_scores,
    resistance,
    resistance_matrix,
    sparsify,
)
from ._ops.electrical.sketch import resistance_embedding
from ._ops.electrical.solve import harmonic, solve
from ._ops.embedding.basis import Eigenbasis, eigenbasis
from ._ops.embedding.eigenmaps import commute_embedding, diffusion_map, spectral_embedding
from ._ops.embedding.eigenpairs import eigenpairs
from ._ops.embedding.eigsh import eigsh
from ._ops.embedding.manifold import isomap, kernel_pca, lle, mds
from ._ops.laplacian import LaplacianOperator, dirichlet_energy, laplacian
from ._ops.local.biased import locally_biased_vector
from ._ops.local.push import community_profile, l1_pagerank, local_cluster, push_pagerank
from ._ops.tv.cheeger import cheeger_cut
from ._ops.tv.cluster import tv_cluster
from ._ops.tv.multiclass import multiclass_flow
from ._ops.tv.prox import TVSpectrum, total_variation, tv_flow, tv_prox, tv_spectrum
from ._ops.tv.rayleigh import rayleigh_flow
from ._solvers.errors import ConvergenceError

__all__ = [
    "ConvergenceError",
    "Eigenbasis",
    "Factor",
    "Graph",
    "Grid",
    "LaplacianOperator",
    "TVSpectrum",
    "add_self_loops",
    "as_graph",
    "cheeger_bounds",
    "cheeger_cut",
    "community_profile",
    "commute_embedding",
    "commute_time",
    "components",
    "cut_value",
    "degree",
    "density_normalize",
    "diffusion_map",
    "dirichlet_energy",
    "eigenbasis",
    "eigenpairs",
    "eigenvector_centrality",
    "eigsh",
    "factorize",
    "gaussian_graph",
    "graphs",
    "harmonic",
    "heat",
    "image_graph",
    "improve_cut",
    "incidence",
    "isomap",
    "katz",
    "kernel_pca",
    "kirchhoff_index",
    "knn_graph",
    "l1_pagerank",
    "laplacian",
    "lazy_walk",
    "leighton_rao",
    "leverage_scores",
    "lle",
    "local_cluster",
    "locally_biased_vector",
    "mds",
    "min_cut",
    "mixing_time",
    "multiclass_flow",
    "nn",
    "normalized_cut_loss",
    "pagerank",
    "polynomial_filter",
    "ppr",
    "propagate_labels",
    "push_pagerank",
    "radius_graph",
    "random_walk_encoding",
    "ratio_cut_loss",
    "rayleigh_flow",
    "resistance",
    "resistance_embedding",
    "resistance_matrix",
    "solve",
    "sparsify",
    "spectral_clustering",
    "spectral_embedding",
    "spectral_filter",
    "spectral_gap",
    "suggest_k",
    "sweep_cut",
    "total_variation",
    "tv_cluster",
    "tv_flow",
    "tv_prox",
    "tv_spectrum",
]

torch.serialization.add_safe_globals([Eigenbasis, Factor, Graph, Grid, LaplacianOperator, Relaxation, TVSpectrum])


def __getattr__(name: str) -> ModuleType:
    """The adapters import large libraries, so they load on first use."""
    if name in ("plot", "pyg", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
