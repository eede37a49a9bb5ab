"""Sparse, differentiable spectral graph operators for PyTorch."""

from . import graphs, nn
from ._graph import Graph, as_graph
from ._ops.eigen import eigenpairs
from ._ops.embedding import commute_embedding, diffusion_map, spectral_embedding
from ._ops.from_points import gaussian_graph, knn_graph, radius_graph
from ._ops.laplacian import LaplacianOperator, dirichlet_energy, laplacian
from ._ops.structure import add_self_loops, components, degree, density_normalize, incidence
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
    "gaussian_graph",
    "graphs",
    "incidence",
    "knn_graph",
    "laplacian",
    "nn",
    "radius_graph",
    "spectral_embedding",
]
