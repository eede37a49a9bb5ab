"""Estimators for scikit-learn. They take and return NumPy arrays, and so pass no gradients."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._graph import Graph, as_graph, checks
from ._kernels.waiting import torch_thread_count
from ._ops.construct.points import Cloud, gaussian_graph, knn_graph
from ._ops.cuts.clustering import spectral_clustering
from ._ops.embedding.eigenpairs import decompose
from ._ops.strays import isolate_strays, stray_nodes
from ._ops.tv.cluster import tv_cluster

AFFINITIES = "nearest_neighbors", "self_tuned", "rbf", "precomputed"


def _tolerance(eigen_tol: float | str) -> float | None:
    """For scikit-learn, 0 means as tight as can be."""
    if isinstance(eigen_tol, str):
        checks.one_of("eigen_tol", eigen_tol, ["auto"])
        return None
    return checks.number("eigen_tol", eigen_tol, 0, 1) or 1e-10


class _OnGraph(BaseEstimator):
    """Builds `graph_` from the training points, and carries results from them to new points."""

    affinity: str
    gamma: float | None
    n_neighbors: int | None
    random_state: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.sparse = tags.input_tags.positive_only = (
            self.affinity == "precomputed"
        )
        return tags

    def _checked(self, X: Any, fitting: bool) -> Any:
        sparse = ["csr"] if self.affinity == "precomputed" else False
        return validate_data(
            self, X, reset=fitting, accept_sparse=sparse, dtype=np.float64, copy=fitting, ensure_min_samples=1 + fitting
        )

    def _build(self, X: Any) -> Graph:
        checks.one_of("affinity", self.affinity, AFFINITIES)
        self._points = X = self._checked(X, True)
        n = X.shape[0]
        self.n_neighbors_ = min(
            max(n // 10, 2) if self.n_neighbors is None else checks.integer("n_neighbors", self.n_neighbors, 2), n
        )
        self.gamma_ = 1 / X.shape[1] if self.gamma is None else checks.number("gamma", self.gamma, 0, strict=True)
        if self.affinity == "precomputed":
            if n != X.shape[1]:
                raise ValueError(f"a precomputed affinity must be square, got shape {X.shape}")
            g = as_graph((X + X.T) / 2)
            g = g.with_weight(g.weight * (g.edge_index[0] != g.edge_index[1]))
        elif self.affinity == "rbf":
            g = gaussian_graph(X, (2 * self.gamma_) ** -0.5)
        elif self.affinity == "self_tuned":
            g = knn_graph(X, min(self.n_neighbors_, n - 1))
        else:  # As in scikit-learn, a point counts as its own first neighbour, and each end's choice weighs a half.
            arcs = Cloud(X, None).choices(self.n_neighbors_ - 1)[0].sort(0).values
            g = Graph(arcs, torch.full((arcs.shape[1],), 0.5, device=arcs.device), n)
        self.graph_ = g
        return self.graph_

    def _generator(self) -> torch.Generator:
        seed = 0 if self.random_state is None else int(check_random_state(self.random_state).randint(2**31 - 1))
        return torch.Generator().manual_seed(seed)

    def _extend(self, X: Any, values: np.ndarray, gain: Any = 1) -> np.ndarray:
        """`gain` times the mean of `values` over each point's neighbours; a training point keeps its own."""
        X = self._checked(X, False)
        if self.affinity == "precomputed":
            return gain * (X @ values) / np.asarray(X.sum(1)).reshape(-1, 1).clip(1e-300)
        centre = np.median(self._points, 0)  # scikit-learn's distances lose digits far from the origin.
        points, queries = self._points - centre, X - centre
        with torch_thread_count():
            distances, near = NearestNeighbors(n_neighbors=self.n_neighbors_).fit(points).kneighbors(queries)
        if self.affinity == "rbf":
            weights = rbf_kernel(queries, points, self.gamma_)
            total = weights.sum(1, keepdims=True)
            means = np.where(total > 0, weights @ values / total.clip(1e-300), values[near[:, 0]])
        else:
            weights = np.exp(-4 * (self.affinity == "self_tuned") * (distances / distances[:, -1:].clip(1e-300)) ** 2)
            means = np.einsum("ij,ijk->ik", weights / weights.sum(1, keepdims=True), values[near])
        return np.where((self._points[near[:, 0]] == X).all(1, keepdims=True), values[near[:, 0]], gain * means)


class SpectralEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _OnGraph):
    """`spectral_embedding`, with the arguments of scikit-learn's estimator, and `transform` by Nyström's extension.

    Args:
        n_components: the number of columns.
        affinity: `"nearest_neighbors"`, `"rbf"`, `"precomputed"`, or `"self_tuned"` for the weights of `knn_graph`.
        gamma: of the kernel `exp(−gamma d²)`; by default 1 over the number of features.
        n_neighbors: by default a tenth of the points.
        eigen_tol: the `tol` of `eigenpairs`.
        random_state, eigen_solver, n_jobs: accepted; the result does not depend on them.

    Attributes:
        embedding_: `(n, n_components)`, with zeros on stray components.
        eigenvalues_: `(n_components,)`.
        graph_: the `Graph` of the training points.

    >>> SpectralEmbedding(n_neighbors=10).fit_transform(torch.rand(100, 3).numpy()).shape
    (100, 2)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: str = "nearest_neighbors",
        gamma: float | None = None,
        random_state: Any = None,
        eigen_solver: str | None = None,
        eigen_tol: float | str = "auto",
        n_neighbors: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components, self.affinity, self.gamma, self.random_state = n_components, affinity, gamma, random_state
        self.eigen_solver, self.eigen_tol, self.n_neighbors, self.n_jobs = eigen_solver, eigen_tol, n_neighbors, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        g, self._n_features_out = self._build(X), checks.integer("n_components", self.n_components)
        if self.n_components >= g.num_nodes:
            raise ValueError(f"n_components must be below n_samples = {g.num_nodes}, got {self.n_components}")
        tol, (core, strays) = _tolerance(self.eigen_tol), isolate_strays(g, self.n_components)
        dtype = torch.float32 if tol is None or tol >= 1e-3 else torch.float64
        matrix, vectors = decompose(
            core, self.n_components, "rw", drop=1, skip_isolated=strays is not None, tol=tol, dtype=dtype
        )
        self.eigenvalues_, self.embedding_ = matrix[0].diagonal().numpy(), vectors.double().numpy()
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).embedding_

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        kept = 1 - self.eigenvalues_
        return self._extend(X, self.embedding_, kept / np.maximum(kept**2, 1e-6))


class _Clustering(ClusterMixin, _OnGraph):
    labels_: np.ndarray

    def _build(self, X: Any) -> Graph:
        """A kernel that underflows leaves points with no neighbours and no class, so it is widened."""
        g = super()._build(X)
        while (
            self.affinity == "rbf"
            and (strays := stray_nodes(g, g.num_nodes)) is not None
            and strays.double().mean() > 0.01
        ):
            self.gamma_ /= 4
            self.graph_ = g = gaussian_graph(self._points, (2 * self.gamma_) ** -0.5)
        return g

    def predict(self, X: Any) -> np.ndarray:
        """The class that weighs most among each point's neighbours."""
        check_is_fitted(self)
        return self._extend(X, np.eye(self.labels_.max() + 1)[self.labels_]).argmax(1)


class SpectralClustering(_Clustering):
    """`spectral_clustering` by `method`, on the graph that scikit-learn's estimator builds, with `predict`.

    Args:
        n_clusters: the number of classes.
        method: as for `spectral_clustering`.
        affinity: `"rbf"`, `"nearest_neighbors"`, `"precomputed"`, or `"self_tuned"` for the weights of `knn_graph`.
        gamma: of the kernel `exp(−gamma d²)`. If that underflows and leaves over 1% of the points stray, it is lowered,
            to `gamma_`.
        n_neighbors: for the two neighbour graphs.
        random_state: for k-means. None repeats its results too.
        assign_labels: must be `"kmeans"`.
        eigen_tol: the `tol` of `spectral_clustering`.
        n_init: how often k-means runs.
        eigen_solver, n_jobs, verbose: accepted; the result does not depend on them.

    Attributes:
        labels_: `(n,)` classes.
        graph_: the `Graph` of the training points.

    >>> SpectralClustering(2).fit_predict([[0.0], [0.1], [5.0], [5.1]])
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        method: Any = "auto",
        affinity: str = "rbf",
        gamma: float | None = 1.0,
        n_neighbors: int | None = 10,
        random_state: Any = None,
        assign_labels: str = "kmeans",
        eigen_solver: str | None = None,
        eigen_tol: float | str = "auto",
        n_init: int = 10,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.eigen_tol, self.verbose = eigen_tol, verbose
        self.n_clusters, self.method, self.affinity, self.gamma = n_clusters, method, affinity, gamma
        self.n_neighbors, self.random_state, self.assign_labels = n_neighbors, random_state, assign_labels
        self.eigen_solver, self.n_init, self.n_jobs = eigen_solver, n_init, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        checks.one_of("assign_labels", self.assign_labels, ["kmeans"])
        restarts, tol = checks.integer("n_init", self.n_init), _tolerance(self.eigen_tol)
        self.labels_ = spectral_clustering(
            self._build(X), self.n_clusters, self.method, restarts=restarts, tol=tol, generator=self._generator()
        ).numpy()
        return self


class TVClustering(_Clustering):
    """`tv_cluster`, by default on the self-tuned neighbour graph. `fit` takes `labels=`, with −1 for unknown points.

    >>> TVClustering(2, n_neighbors=2).fit_predict([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        affinity: str = "self_tuned",
        gamma: float | None = 1.0,
        n_neighbors: int | None = 10,
        n_init: int = 9,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.affinity, self.gamma = n_clusters, affinity, gamma
        self.n_neighbors, self.n_init, self.random_state = n_neighbors, n_init, random_state

    def fit(self, X: Any, y: Any = None, labels: Any = None) -> Self:
        g = self._build(X)
        self.labels_ = tv_cluster(
            g, self.n_clusters, labels=labels, starts=self.n_init, generator=self._generator()
        ).numpy()
        return self
