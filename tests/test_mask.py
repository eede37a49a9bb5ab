"""Nodes outside a mask take no part: every result is that of the graph without them, padded with zeros."""

import oracle
import pytest
import torch
from oracle import assert_close, gradient
from test_dense import affinities
from torch_geometric.utils import to_dense_adj, to_dense_batch

import torchspectral as ts

PER_NODE = {
    "degree": lambda g, x: ts.degree(ts.density_normalize(ts.add_self_loops(g), 0.5)),
    "laplacian": lambda g, x: ts.laplacian(g, mass=x[..., 0].abs()) @ x,
    "eigenvectors": lambda g, x: ts.eigenpairs(g, 3, mass=x[..., 0].abs(), init=x[..., [0, 1, 0]])[1],
    "spectral_embedding": lambda g, x: ts.nn.SpectralEmbedding(3)(g),
    "diffusion_map": lambda g, x: ts.diffusion_map(g, 3, alpha=0.5),
    "commute_embedding": lambda g, x: ts.commute_embedding(g, 3),
    "heat": lambda g, x: ts.nn.HeatDiffusion(tau=0.1)(x, g),
    "Eigenbasis.heat": lambda g, x: ts.eigenbasis(g, 4, "rw").heat(x, 2.0),
    "Eigenbasis.diagonal": lambda g, x: ts.eigenbasis(g, 4).diagonal(torch.cos),
    "Factor.solve": lambda g, x: ts.factorize(g, shift=x[..., 0].abs()).to("cpu").solve(x),
    "ppr": lambda g, x: ts.ppr(g, x, 1e-4),
    "polynomial_filter": lambda g, x: ts.polynomial_filter(g, x, [1, 2, 3], "none"),
    "spectral_filter": lambda g, x: ts.spectral_filter(g, x, torch.cos, k=3),
    "random_walk_encoding": lambda g, x: ts.random_walk_encoding(g, 3),
    "pagerank": lambda g, x: ts.pagerank(g, personalization=x[..., 0].abs()),
    "katz": lambda g, x: ts.katz(g, 0.05),
    "eigenvector_centrality": lambda g, x: ts.eigenvector_centrality(g),
    "solve": ts.solve,
    "shifted solve": lambda g, x: ts.solve(g, x, shift=x[..., 0].abs()),
    "harmonic": lambda g, x: ts.harmonic(g, x, x[..., 0] > 0),
    **{m: lambda g, x, m=m: ts.propagate_labels(g, x.relu(), m) for m in ("poisson", "consistency", "soft")},
    "resistance_embedding": lambda g, x: ts.resistance_embedding(g, 4),
    "sparsify": lambda g, x: ts.degree(ts.sparsify(g, 0.1)),
    "tv_prox": lambda g, x: ts.tv_prox(g, x, 0.05),
    "tv_flow": lambda g, x: ts.tv_flow(g, x, None, 2)[-1],
    "tv_spectrum": lambda g, x: ts.tv_spectrum(g, x, 0.02, 2).residual,
    "rayleigh_flow": lambda g, x: ts.rayleigh_flow(g, x, steps=2, huber="auto")[0],
    "multiclass_flow": lambda g, x: ts.multiclass_flow(g, x, steps=2, huber="auto")[0],
    "sweep_cut": lambda g, x: ts.sweep_cut(g, x[..., 0])[0],
    "min_cut": lambda g, x: ts.min_cut(g, x[..., 0] > 0.5, x[..., 0] < -0.5)[0],
    "improve_cut": lambda g, x: ts.improve_cut(g, x[..., 0] > 0)[0],
    "cheeger_cut": lambda g, x: ts.cheeger_cut(g)[0],
    "spectral_clustering": lambda g, x: ts.spectral_clustering(g, 2),
    "tv_cluster": lambda g, x: ts.tv_cluster(g, 2, starts=1),
    "local_cluster": lambda g, x: ts.local_cluster(g, x[..., 0] > 0.5)[0],
    "locally_biased_vector": lambda g, x: ts.locally_biased_vector(g, x[..., 0] > 0.5, gamma=-0.1),
}
PER_GRAPH = {
    "eigenvalues": lambda g, x: ts.eigenpairs(g, 3)[0],
    "dirichlet_energy": lambda g, x: ts.dirichlet_energy(g, x, "sym"),
    "total_variation": ts.total_variation,
    "kirchhoff_index": lambda g, x: ts.kirchhoff_index(g),
    "cut_value": lambda g, x: ts.cut_value(g, x[..., 0] > 0, "ratio"),
    "ratio_cut_loss": lambda g, x: ts.ratio_cut_loss(g, x.nan_to_num().softmax(-1)),
    "mixing_time": lambda g, x: ts.mixing_time(g),
    "suggest_k": lambda g, x: ts.suggest_k(g, 4),
}
MASK = torch.tensor([[1, 1, 0, 1, 1, 1, 0, 1, 1, 1], [1] * 7 + [0] * 3]).bool()


def as_list(g):
    return ts.Graph(g.edge_index, g.weight, batch=g.batch)._shaped(g._node_shape)


FORMS = {
    "dense": lambda a, mask: ts.as_graph(a, mask=mask),
    "list": lambda a, mask: ts.as_graph(as_list(ts.as_graph(a)), mask=mask),
}


@pytest.mark.parametrize("name", [*PER_NODE, *PER_GRAPH])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("is_batch", [False, True])
def test_each_graph_gets_what_it_gets_alone(name, form, is_batch):
    stack, call = affinities(2, 10, bandwidth=5), (PER_NODE | PER_GRAPH)[name]
    x = torch.randn(2, 10, 2, dtype=torch.float64)
    x[:, :2, 0] = torch.tensor([1.0, -1.0])
    x, chosen = x.where(MASK[..., None], torch.nan), slice(None) if is_batch else 0
    results = call(FORMS[form](stack[chosen], MASK[chosen]), x[chosen])
    for result, a, own, mask in zip(results if is_batch else [results], stack, x, MASK, strict=False):
        expected = call(a[mask][:, mask], own[mask])
        if name in PER_NODE:
            assert not result[~mask].any()
            result = result[mask]
        assert_close(result, expected, 1e-7)
        if expected.requires_grad:
            assert_close(*(gradient(y.sin().sum(), stack)[0] for y in (result, expected)), 1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_matrices(form):
    stack = affinities(2, 10, bandwidth=5)
    g = FORMS[form](stack, MASK)
    for build in (
        ts.resistance_matrix,
        lambda g: ts.laplacian(g).to_dense(),
        lambda g: ts.laplacian(g).to_sparse().to_dense(),
    ):
        for padded, a, mask in zip(build(g), stack, MASK, strict=True):
            assert_close(padded[mask][:, mask], build(a[mask][:, mask]))
            assert not padded[~mask].any() and not padded[:, ~mask].any()


def test_edges_and_node_numbers_stay_the_callers():
    g = ts.Graph(ts.graphs.cycle(5).edge_index.sort(0).values, mask=torch.arange(6) % 5 != 0)
    inside = (g.edge_index != 0).all(0)
    assert g.num_nodes == 6 and g.with_weight(2 * g.weight).mask.tolist() == [False, True, True, True, True, False]
    assert_close(ts.resistance(g), inside)
    assert_close(ts.leverage_scores(g), inside)
    assert_close(ts.commute_time(g, [(1, 4)]), [18])
    assert ts.incidence(g).to_dense().any(1).tolist() == inside.tolist()
    for sparse in (False, True):
        assert_close(ts.push_pagerank(g, 1, sparse=sparse).to_dense()[1:5], ts.push_pagerank(ts.graphs.path(4), 0))
        learned = ts.l1_pagerank(oracle.learnable(g), 1, sparse=sparse).to_dense()
        assert_close(learned[1:5], ts.l1_pagerank(ts.graphs.path(4), 0), 1e-6)
    with pytest.raises(ValueError, match="node 0, which is outside"):
        ts.resistance(g, [(0, 1)])
    with pytest.raises(ValueError, match=r"mask must have shape \(3,\)"):
        ts.as_graph(torch.ones(3, 3), mask=torch.ones(4, dtype=torch.bool))
    with pytest.raises(TypeError, match="mask must hold booleans"):
        ts.as_graph(torch.ones(3, 3), mask=torch.ones(3))


def test_pygs_dense_batches_with_tiny_and_empty_graphs():
    g = oracle.union(oracle.zoo("path"), ts.graphs.path(1), ts.graphs.path(2), batch=True)
    mask = to_dense_batch(torch.ones(10), g.batch, batch_size=4)[1]
    half = to_dense_adj(g.edge_index, g.batch, g.weight, batch_size=4).requires_grad_()
    values, vectors = ts.eigenpairs(ts.as_graph(half + half.mT, mask=mask), 3)
    assert_close(values, torch.cat([ts.eigenpairs(g, 3)[0], torch.zeros(1, 3)]))
    assert_close(vectors[mask], ts.eigenpairs(g, 3)[1])
    assert gradient(vectors.sin().sum(), half)[0].isfinite().all()


def test_eigsh_of_a_masked_laplacian():
    g = ts.as_graph(affinities(10), mask=MASK[0])
    for pair in zip(ts.eigsh(ts.laplacian(g), 3), ts.eigenpairs(g, 3), strict=True):
        assert_close(*pair)
