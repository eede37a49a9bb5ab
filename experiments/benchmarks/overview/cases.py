"""One call for each public name, and the peers that give the same result."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse import csgraph, linalg
from sklearn import cluster, decomposition, feature_extraction, manifold, metrics, neighbors
from torch_geometric import nn as pyg
from torch_geometric import transforms, utils
from torch_geometric.data import Data

import torchspectral as ts

from . import peers
from .inputs import CLASSES, PAIRS, QUADRATIC, Inputs
from .peers import eigensolvers, solvers

COEFFICIENTS, LAM = [0.5**k for k in range(9)], 0.3


class Case(NamedTuple):
    """With `compared`, a peer counts only if it gives our result, or the first of our results, within 1%."""

    ours: Callable[[Inputs], Any]
    peers: dict[str, Callable[[Inputs], Any]]
    compared: bool = True
    largest: int = 10**6
    connected: bool = False


def _spectral(ours: Callable, k: int, compared: bool = False, normalized: bool = True) -> Case:
    return Case(ours, eigensolvers(k, normalized), compared, connected=True)


def _from_edges(case: Case, ours: Callable) -> Case:
    """A layer reads the edge list at every call, so the peers of its function must too."""

    def afresh(peer: Callable, job: Inputs) -> Any:
        sp.csr_array((job.weight.numpy(), job.edge_index.int().numpy()), (job.n, job.n))
        return peer(job)

    return case._replace(ours=ours, peers={name: partial(afresh, peer) for name, peer in case.peers.items()})


def _on_signal(function: str, layer: torch.nn.Module, signal: str = "x") -> Case:
    return _from_edges(FUNCTIONS[function], lambda j: layer(getattr(j, signal), j.edge_index, j.weight))


def _encoder(function: str, layer: torch.nn.Module) -> Case:
    return _from_edges(FUNCTIONS[function], lambda j: layer(j.edge_index, j.weight, num_nodes=j.n))


def _radius(job: Inputs) -> float:
    return (2.5 / job.n) ** (1 / 3)


def _alpha(job: Inputs) -> float:
    return 0.3 / np.diff(job.matrix.indptr).max() ** 0.5


def _pyg_push(job: Inputs) -> Any:
    return utils.get_ppr(job.edge_index, 0.15, 1e-5, torch.tensor([job.n // 2]), job.n)


def _tv_loop(repeats: int, columns: int = 1) -> dict[str, Callable]:
    return {"torch primal–dual": partial(peers.primal_dual, lam=LAM, repeats=repeats, columns=columns)}


def _precomputed(job: Inputs) -> Any:
    return decomposition.KernelPCA(2, kernel="precomputed").fit_transform(job.kernel.numpy())


def _clusterers() -> dict[str, Callable]:
    def classes(job: Inputs, solver: str) -> Any:
        return cluster.spectral_clustering(job.matrix.astype(float), n_clusters=CLASSES, eigen_solver=solver)

    return {f"scikit-learn {solver}": partial(classes, solver=solver) for solver in ("arpack", "amg")}


FUNCTIONS = {
    "Graph": Case(lambda j: ts.Graph(*j.edges), {"SciPy": lambda j: peers.symmetric(j)}, False),
    "as_graph": Case(
        lambda j: ts.as_graph(j.matrix),
        {"PyG": lambda j: utils.is_undirected(*utils.from_scipy_sparse_matrix(j.matrix), j.n)},
        False,
    ),
    "degree": Case(lambda j: ts.degree(j.g), {"SciPy": lambda j: j.matrix.sum(1)}),
    "components": Case(lambda j: ts.components(j.g), {"SciPy": lambda j: csgraph.connected_components(j.matrix)[1]}),
    "incidence": Case(lambda j: ts.incidence(j.g), {"SciPy": lambda j: peers.incidence(j).sorted_indices()}, False),
    "add_self_loops": Case(
        lambda j: ts.add_self_loops(j.g),
        {"PyG": lambda j: utils.add_remaining_self_loops(j.edge_index, j.weight, 1.0, j.n)},
        False,
    ),
    "density_normalize": Case(
        lambda j: ts.density_normalize(j.g, 0.5), {"SciPy": lambda j: peers.walk(j.matrix)}, False
    ),
    "laplacian": Case(lambda j: ts.laplacian(j.g) @ j.x, {"torch": lambda j: j.x - peers.torch_walk(j.matrix) @ j.x}),
    "dirichlet_energy": Case(
        lambda j: ts.dirichlet_energy(j.g, j.x),
        {"SciPy": lambda j: np.einsum("ic,ic->c", j.x.numpy(), peers.laplacian(j.matrix) @ j.x.numpy(), dtype=float)},
    ),
    "knn_graph": Case(
        lambda j: ts.knn_graph(j.points, 10),
        {"scikit-learn": lambda j: neighbors.kneighbors_graph(j.points.numpy(), 10, mode="distance", n_jobs=-1)},
        False,
    ),
    "radius_graph": Case(
        lambda j: ts.radius_graph(j.points, _radius(j)),
        {"scikit-learn": lambda j: neighbors.radius_neighbors_graph(j.points.numpy(), _radius(j), mode="distance")},
        False,
    ),
    "gaussian_graph": Case(
        lambda j: ts.gaussian_graph(j.points, 0.5),
        {"scikit-learn": lambda j: sp.csr_array(metrics.pairwise.rbf_kernel(j.points.numpy(), gamma=2.0))},
        False,
        QUADRATIC,
    ),
    "image_graph": Case(
        lambda j: ts.image_graph(j.image, 1),
        {"scikit-learn": lambda j: feature_extraction.img_to_graph(j.image.numpy(), return_as=sp.csr_array)},
        False,
    ),
    "eigenpairs": _spectral(lambda j: ts.eigenpairs(j.g, PAIRS), PAIRS, True),
    "eigenbasis": _spectral(lambda j: ts.eigenbasis(j.g, PAIRS).values, PAIRS, True),
    "spectral_embedding": _spectral(lambda j: ts.spectral_embedding(j.g, PAIRS - 1), PAIRS),
    "diffusion_map": _spectral(lambda j: ts.diffusion_map(j.g, PAIRS - 1), PAIRS),
    "commute_embedding": _spectral(lambda j: ts.commute_embedding(j.g, PAIRS - 1), PAIRS, normalized=False),
    "spectral_gap": _spectral(lambda j: ts.spectral_gap(j.g), 2),
    "cheeger_bounds": _spectral(lambda j: ts.cheeger_bounds(j.g), 2),
    "mixing_time": _spectral(lambda j: ts.mixing_time(j.g), 2),
    "suggest_k": _spectral(lambda j: ts.suggest_k(j.g, PAIRS - 1), PAIRS),
    "eigsh": Case(
        lambda j: ts.eigsh(j.matrix, 2, "largest", tol=1e-6),
        {"ARPACK": lambda j: linalg.eigsh(j.matrix.astype(float), 2, which="LA", tol=1e-6)[0][::-1]},
    ),
    "heat": Case(lambda j: ts.heat(j.g, j.x, 5.0), {"torch series": partial(peers.heat, t=5.0)}),
    "ppr": Case(lambda j: ts.ppr(j.g, j.x), {"torch series": partial(peers.ppr, teleport=0.15)}),
    "lazy_walk": Case(lambda j: ts.lazy_walk(j.g, j.x, 10), {"torch": lambda j: peers.steps(j, 10, 0.5, False, 0)}),
    "polynomial_filter": Case(
        lambda j: ts.polynomial_filter(j.g, j.x, COEFFICIENTS), {"torch": lambda j: peers.chebyshev(j, COEFFICIENTS)}
    ),
    "spectral_filter": Case(
        lambda j: ts.spectral_filter(j.g, j.x, lambda values: (-5 * values).exp()),
        {"torch series": partial(peers.heat, t=5.0)},
    ),
    "random_walk_encoding": Case(
        lambda j: ts.random_walk_encoding(j.g, 8),
        {"PyG": lambda j: transforms.AddRandomWalkPE(8)(Data(None, j.edge_index, edge_weight=j.weight, num_nodes=j.n))},
        False,
        QUADRATIC,
    ),
    "pagerank": Case(
        lambda j: ts.pagerank(j.g),
        {"SciPy": lambda j: peers.fixed_point(0.85 * peers.walk(j.matrix, 0), np.ones(j.n), 1)},
    ),
    "katz": Case(
        lambda j: ts.katz(j.g, _alpha(j)), {"SciPy": lambda j: peers.fixed_point(_alpha(j) * j.matrix, np.ones(j.n), 2)}
    ),
    "eigenvector_centrality": Case(
        lambda j: ts.eigenvector_centrality(j.g),
        {"ARPACK": lambda j: abs(linalg.eigsh(j.matrix.astype(float), 1, which="LA", tol=1e-7)[1])},
    ),
    "solve": Case(
        lambda j: ts.solve(j.g, j.f), solvers(lambda j, factor: peers.pseudo_solve(j, factor, j.f.numpy()[:, None]))
    ),
    "factorize": Case(
        lambda j: ts.factorize(j.g).solve(j.f),
        solvers(lambda j, factor: peers.pseudo_solve(j, factor, j.f.numpy()[:, None])),
    ),
    "harmonic": Case(lambda j: ts.harmonic(j.g, j.f, j.mask), solvers(peers.harmonic)),
    "propagate_labels": Case(
        lambda j: ts.propagate_labels(j.g, j.labels), solvers(peers.poisson), False, connected=True
    ),
    "resistance": Case(lambda j: ts.resistance(j.g, j.pairs), solvers(peers.resistance), connected=True),
    "commute_time": Case(lambda j: ts.commute_time(j.g, j.pairs), solvers(peers.resistance), False, connected=True),
    "resistance_embedding": Case(lambda j: ts.resistance_embedding(j.g, 32), solvers(peers.sketch), False),
    "leverage_scores": Case(lambda j: ts.leverage_scores(j.g, dim=32), solvers(peers.leverage), False),
    "sparsify": Case(lambda j: ts.sparsify(j.g, 0.5), solvers(partial(peers.leverage, dim=64)), False),
    "resistance_matrix": Case(
        lambda j: ts.resistance_matrix(j.g), solvers(peers.all_resistances), True, QUADRATIC, True
    ),
    "kirchhoff_index": Case(lambda j: ts.kirchhoff_index(j.g, samples=32), solvers(peers.trace), False, connected=True),
    "total_variation": Case(
        lambda j: ts.total_variation(j.g, j.f),
        {"NumPy": lambda j: j.edges.weight.numpy() @ abs(np.subtract(*j.f.numpy()[j.edges.edge_index.numpy()]))},
    ),
    "tv_prox": Case(lambda j: ts.tv_prox(j.g, j.f, LAM), _tv_loop(1)),
    "tv_flow": Case(lambda j: ts.tv_flow(j.g, j.f, LAM, 3)[-1], _tv_loop(3)),
    "tv_spectrum": Case(lambda j: ts.tv_spectrum(j.g, j.f, LAM, 2), _tv_loop(3), False),
    "rayleigh_flow": Case(lambda j: ts.rayleigh_flow(j.g, j.f, steps=3), {}),
    "multiclass_flow": Case(lambda j: ts.multiclass_flow(j.g, j.scores, steps=3), {}),
    "cheeger_cut": Case(lambda j: ts.cheeger_cut(j.g), {}),
    "tv_cluster": Case(lambda j: ts.tv_cluster(j.g, CLASSES), {}),
    "spectral_clustering": Case(lambda j: ts.spectral_clustering(j.g, CLASSES), _clusterers(), False, connected=True),
    "cut_value": Case(lambda j: ts.cut_value(j.g, j.mask), {"SciPy": peers.conductance}),
    "sweep_cut": Case(lambda j: ts.sweep_cut(j.g, j.f)[1], {"NumPy": peers.sweep}),
    "normalized_cut_loss": Case(
        lambda j: ts.normalized_cut_loss(j.g, j.scores), {"SciPy": lambda j: peers.soft_cut(j, True)}
    ),
    "ratio_cut_loss": Case(lambda j: ts.ratio_cut_loss(j.g, j.scores), {"SciPy": lambda j: peers.soft_cut(j, False)}),
    "min_cut": Case(lambda j: ts.min_cut(j.g, 0, j.n - 1)[1], {"SciPy": peers.maximum_flow}, connected=True),
    "improve_cut": Case(lambda j: ts.improve_cut(j.g, j.mask), {}),
    "leighton_rao": Case(lambda j: ts.leighton_rao(j.g), {}, largest=100),
    "push_pagerank": Case(lambda j: ts.push_pagerank(j.g, j.n // 2, eps=1e-5, sparse=True), {"PyG": _pyg_push}, False),
    "l1_pagerank": Case(lambda j: ts.l1_pagerank(j.g, j.n // 2), {}),
    "local_cluster": Case(lambda j: ts.local_cluster(j.g, j.n // 2), {}),
    "community_profile": Case(lambda j: ts.community_profile(j.g, seeds=20), {}),
    "locally_biased_vector": Case(lambda j: ts.locally_biased_vector(j.g, j.n // 2, gamma=-0.01), {}),
    "kernel_pca": Case(lambda j: ts.kernel_pca(j.kernel, 2), {"scikit-learn": _precomputed}, False, QUADRATIC),
    "mds": Case(
        lambda j: ts.mds(1 - j.kernel, 2),
        {
            "scikit-learn": lambda j: decomposition.KernelPCA(2, kernel="precomputed").fit_transform(
                (1 - j.kernel.numpy()) ** 2 / -2
            )
        },
        False,
        QUADRATIC,
    ),
    "isomap": Case(
        lambda j: ts.isomap(j.points[:3000], 2),
        {"scikit-learn": lambda j: manifold.Isomap(n_neighbors=10).fit(j.points[:3000].numpy())},
        False,
        QUADRATIC,
    ),
    "lle": Case(
        lambda j: ts.lle(j.points[:, :2], 2),
        {
            "scikit-learn": lambda j: manifold.LocallyLinearEmbedding(n_neighbors=10).fit(
                j.points[:, :2].double().numpy()
            )
        },
        False,
    ),
}

LAYERS = {
    "Laplacian": _on_signal("laplacian", ts.nn.Laplacian()),
    "HeatDiffusion": _on_signal("heat", ts.nn.HeatDiffusion(5.0)),
    "PPRDiffusion": Case(
        lambda j: ts.nn.PPRDiffusion(steps=10)(j.x, j.edge_index, j.weight),
        {"PyG": lambda j: pyg.APPNP(10, 0.15, add_self_loops=False)(j.x, j.edge_index, j.weight)},
        connected=True,
    ),
    "LazyWalk": _on_signal("lazy_walk", ts.nn.LazyWalk(10)),
    "PolynomialFilter": _on_signal("polynomial_filter", ts.nn.PolynomialFilter(COEFFICIENTS)),
    "SpectralEmbedding": _encoder("spectral_embedding", ts.nn.SpectralEmbedding(PAIRS - 1)),
    "DiffusionMap": _encoder("diffusion_map", ts.nn.DiffusionMap(PAIRS - 1)),
    "RandomWalkEncoding": _encoder("random_walk_encoding", ts.nn.RandomWalkEncoding(8)),
    "Resistance": _encoder("leverage_scores", ts.nn.Resistance(dim=32)),
    "ResistanceEmbedding": _encoder("resistance_embedding", ts.nn.ResistanceEmbedding(32)),
    "LabelPropagation": _on_signal("propagate_labels", ts.nn.LabelPropagation(), "labels"),
    "KernelGraph": FUNCTIONS["knn_graph"]._replace(ours=lambda j: ts.nn.KernelGraph(10)(j.points)),
    "TVProx": _on_signal("tv_prox", ts.nn.TVProx(LAM), "f"),
    "TVFlow": _on_signal("tv_flow", ts.nn.TVFlow(LAM, 3), "f"),
    "RayleighFlow": _on_signal("rayleigh_flow", ts.nn.RayleighFlow(steps=1), "f"),
    "MulticlassFlow": _on_signal("multiclass_flow", ts.nn.MulticlassFlow(steps=1), "scores"),
}


def _dense(ours: Callable, peer: Callable, compared: bool = True) -> Case:
    return Case(ours, {"torch dense": peer}, compared)


PATCHES = {
    "laplacian": _dense(FUNCTIONS["laplacian"].ours, lambda j: peers.dense_laplacian(j.g) @ j.x),
    "eigenpairs": _dense(
        FUNCTIONS["eigenpairs"].ours, lambda j: torch.linalg.eigh(peers.dense_laplacian(j.g))[0][:, :PAIRS]
    ),
    "heat": _dense(FUNCTIONS["heat"].ours, lambda j: (-5 * peers.dense_laplacian(j.g)).matrix_exp() @ j.x),
    "ppr": _dense(
        FUNCTIONS["ppr"].ours,
        lambda j: torch.linalg.solve(torch.eye(j.g.shape[1]) + 0.85 / 0.15 * peers.dense_laplacian(j.g), j.x),
    ),
    "solve": _dense(FUNCTIONS["solve"].ours, lambda j: peers.dense_inverse(j.g) @ j.f[..., None]),
    "resistance_matrix": _dense(FUNCTIONS["resistance_matrix"].ours, lambda j: peers.dense_resistances(j.g)),
}
