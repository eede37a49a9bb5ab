"""One call of every differentiable function, on a graph and a signal of two columns."""

import oracle
import torch

import torchspectral as ts


def points(x):
    """On a sheet, so that the neighbour graph is connected."""
    steps = torch.arange(len(x), dtype=x.dtype)
    return torch.stack([steps // 5, steps % 5], 1) + x / 8


def every_third(x):
    return torch.arange(len(x)) % 3 == 0


def matrix(g):
    return oracle.adjacency(g).to(g.dtype)


CALLS = {
    "degree": lambda g, x: ts.degree(ts.density_normalize(ts.add_self_loops(g), 0.5)),
    "laplacian": lambda g, x: ts.laplacian(g) @ x,
    "to_dense": lambda g, x: ts.laplacian(g).to_dense(),
    "dirichlet_energy": ts.dirichlet_energy,
    "eigenvalues": lambda g, x: ts.eigenpairs(g, 4)[0],
    "eigenvectors": lambda g, x: ts.eigenpairs(g, 4)[1],
    "spectral_embedding": lambda g, x: ts.spectral_embedding(g, 3, "sym"),
    "skip_null": lambda g, x: ts.spectral_embedding(g, 3, "none", skip_null=True),
    "diffusion_map": lambda g, x: ts.diffusion_map(g, 3),
    "commute_embedding": lambda g, x: ts.commute_embedding(g, 3),
    "eigsh": lambda g, x: ts.eigsh(ts.laplacian(g), 3)[1],
    "eigsh values": lambda g, x: ts.eigsh(matrix(g), 3, "largest")[0],
    "eigsh of a function": lambda g, x: ts.eigsh(lambda v: ts.laplacian(g) @ v, 2, like=x)[1],
    "kernel_pca": lambda g, x: ts.kernel_pca(matrix(g), 2),
    "mds": lambda g, x: ts.mds(ts.resistance_matrix(g), 2),
    "isomap": lambda g, x: ts.isomap(points(x), 2),
    "lle": lambda g, x: ts.lle(points(x), 2, reg=0.1),
    "knn_graph": lambda g, x: ts.knn_graph(x, 4).weight,
    "radius_graph": lambda g, x: ts.radius_graph(points(x), 1.5).weight,
    "gaussian_graph": lambda g, x: ts.gaussian_graph(x).weight,
    "image_graph": lambda g, x: ts.image_graph(x).weight,
    "Eigenbasis.heat": lambda g, x: ts.eigenbasis(g, 4).heat(x, 2.0),
    "Eigenbasis.diagonal": lambda g, x: ts.eigenbasis(g, 4).diagonal(torch.cos),
    "Factor.solve": lambda g, x: ts.factorize(g, shift=0.1).solve(x),
    "heat": lambda g, x: ts.heat(g, x, 2.0),
    "late heat": lambda g, x: ts.heat(g, x, 1e9),
    "ppr": ts.ppr,
    "solved ppr": lambda g, x: ts.ppr(g, x, 1e-4, "rw"),
    "directed ppr": lambda g, x: ts.ppr(ts.as_graph(g, directed=True), x),
    "lazy_walk": lambda g, x: ts.lazy_walk(g, x, 3),
    "polynomial_filter": lambda g, x: ts.polynomial_filter(g, x, [1, 2, 3]),
    "spectral_filter": lambda g, x: ts.spectral_filter(g, x, lambda v: (x[0, 0] * v).cos()),
    "spectral_filter with k": lambda g, x: ts.spectral_filter(g, x, lambda v: (x[0, 0] * v).cos(), k=4),
    "random_walk_encoding": lambda g, x: ts.random_walk_encoding(g, 3),
    "pagerank": lambda g, x: ts.pagerank(g),
    "katz": lambda g, x: ts.katz(g, 0.05, normalized=False),
    "eigenvector_centrality": lambda g, x: ts.eigenvector_centrality(g),
    "solve": ts.solve,
    "harmonic": lambda g, x: ts.harmonic(g, x, every_third(x)),
    **{
        method: lambda g, x, method=method: ts.propagate_labels(g, x.abs() * every_third(x)[:, None], method)
        for method in ("poisson", "consistency", "soft")
    },
    "resistance": lambda g, x: ts.resistance(g, [(0, 5), (3, 9)]),
    "commute_time": lambda g, x: ts.commute_time(g, dim=8),
    "leverage_scores": lambda g, x: ts.leverage_scores(g),
    "kirchhoff_index": lambda g, x: ts.kirchhoff_index(g, samples=4),
    "resistance_embedding": lambda g, x: ts.resistance_embedding(g, 8),
    "sparsify": lambda g, x: ts.sparsify(g, 0.9).weight,
    "total_variation": ts.total_variation,
    "tv_prox": lambda g, x: ts.tv_prox(g, x, 0.1),
    "huber prox": lambda g, x: ts.tv_prox(g, x, 0.1, huber=0.3),
    "grid prox": lambda g, x: ts.tv_prox(ts.Grid((len(x) // 5, 5)), x, 0.1),
    "tv_flow": lambda g, x: ts.tv_flow(g, x, None, 2, iterations=5),
    "tv_spectrum": lambda g, x: ts.tv_spectrum(g, x, 0.1, 2).bands,
    "rayleigh_flow": lambda g, x: ts.rayleigh_flow(g, x, steps=2, huber="auto")[0],
    "multiclass_flow": lambda g, x: ts.multiclass_flow(g, x, steps=2, huber="auto")[0],
    "cut_value": lambda g, x: ts.cut_value(g, every_third(x)),
    "sweep_cut": lambda g, x: ts.sweep_cut(g, x[:, 0])[1],
    "min_cut": lambda g, x: ts.min_cut(g, 0, 9)[1],
    "improve_cut": lambda g, x: ts.improve_cut(g, every_third(x))[1],
    "cheeger_cut": lambda g, x: ts.cheeger_cut(g, starts=1)[1],
    "cut losses": lambda g, x: ts.normalized_cut_loss(g, x.softmax(1)) + ts.ratio_cut_loss(g, x.softmax(1)),
    "cheeger_bounds": lambda g, x: ts.cheeger_bounds(g)[1],
    "mixing_time": lambda g, x: ts.mixing_time(g),
    "l1_pagerank": lambda g, x: ts.l1_pagerank(g, 0),
    "local_cluster": lambda g, x: ts.local_cluster(g, 0)[1],
    "locally_biased_vector": lambda g, x: ts.locally_biased_vector(g, 0, kappa=0.3),
}
