"""Sparse, differentiable spectral graph operators for PyTorch."""

from . import graphs, nn
from ._graph import Graph, as_graph
from ._ops.diffusion import heat, lazy_walk, ppr
from ._ops.eigen import eigenpairs
from ._ops.embedding import commute_embedding, diffusion_map, spectral_embedding
from ._ops.filters import polynomial_filter, spectral_filter
from ._ops.from_points import gaussian_graph, knn_graph, radius_graph
from ._ops.laplacian import LaplacianOperator, dirichlet_energy, laplacian
from ._ops.ranking import eigenvector_centrality, katz, pagerank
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
    "components",
    "degree",
    "density_normalize",
    "diffusion_map",
    "dirichlet_energy",
    "eigenpairs",
    "eigenvector_centrality",
    "gaussian_graph",
    "graphs",
    "heat",
    "incidence",
    "katz",
    "knn_graph",
    "laplacian",
    "lazy_walk",
    "nn",
    "pagerank",
    "polynomial_filter",
    "ppr",
    "radius_graph",
    "random_walk_encoding",
    "spectral_embedding",
    "spectral_filter",
]
