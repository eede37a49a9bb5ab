"""Sparse, differentiable spectral graph operators for PyTorch."""

from . import graphs, nn
from ._graph import Graph, as_graph
from ._ops.diffusion import heat, lazy_walk, ppr
from ._ops.eigen import eigenpairs
from ._ops.embedding import commute_embedding, diffusion_map, spectral_embedding
from ._ops.filters import polynomial_filter, spectral_filter
from ._ops.from_points import gaussian_graph, knn_graph, radius_graph
from ._ops.labels import propagate_labels
from ._ops.laplacian import LaplacianOperator, dirichlet_energy, laplacian
from ._ops.ranking import eigenvector_centrality, katz, pagerank
from ._ops.resistance import commute_time, kirchhoff_index, leverage_scores, resistance, resistance_matrix, sparsify
from ._ops.sketch import resistance_embedding
from ._ops.solve import harmonic, solve
from ._ops.structure import add_self_loops, components, degree, density_normalize, incidence
from ._ops.walk_encoding import random_walk_encoding
from ._solvers.errors import ConvergenceError

__all__ = [
    "ConvergenceError",
    "Graph",
    "LaplacianOperator",
    "add_self_loops",
    "as_graph",
    "commute_embedding",
    "commute_time",
    "components",
    "degree",
    "density_normalize",
    "diffusion_map",
    "dirichlet_energy",
    "eigenpairs",
    "eigenvector_centrality",
    "gaussian_graph",
    "graphs",
    "harmonic",
    "heat",
    "incidence",
    "katz",
    "kirchhoff_index",
    "knn_graph",
    "laplacian",
    "lazy_walk",
    "leverage_scores",
    "nn",
    "pagerank",
    "polynomial_filter",
    "ppr",
    "propagate_labels",
    "radius_graph",
    "random_walk_encoding",
    "resistance",
    "resistance_embedding",
    "resistance_matrix",
    "solve",
    "sparsify",
    "spectral_embedding",
    "spectral_filter",
]
