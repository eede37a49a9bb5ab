"""Every differentiable function under what training loops do: checkpointing, loss scaling and work in place."""

from functools import partial

import oracle
import pytest
import torch
from oracle import assert_close
from torch.utils.checkpoint import checkpoint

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


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("n", "dtype"), [(20, torch.float64), (450, torch.float32), (450, torch.float64)])
def test_loops(name, n, dtype):
    g = oracle.weighted(ts.graphs.expander(n)).to(dtype)
    leaves = g.weight.requires_grad_(), torch.randn(n, 2, dtype=dtype, requires_grad=True)

    def call(weight, x):
        return CALLS[name](g.with_weight(weight), x)

    def gradients(result, upstream):
        return torch.cat([part.flatten() for part in oracle.gradient((result * upstream).sum(), *leaves)])

    probe = torch.randn_like(result := call(*leaves))
    expected, tol = gradients(result, probe), 1e-9 if dtype == torch.float64 else 1e-4
    assert expected.any()
    assert_close(gradients(checkpoint(call, *leaves, use_reentrant=False), probe), expected, tol)
    assert_close(gradients(call(*leaves).mul_(2), probe), 2 * expected, tol)
    assert_close(gradients(result, 2**16 * probe), 2**16 * expected, tol)
    assert not gradients(result, 0 * probe).any()
    for overflow in (torch.inf, torch.nan):
        assert not gradients(result, probe.where(probe < probe.quantile(0.7), overflow)).isfinite().all()


def test_a_loss_scaler_skips_its_first_steps_and_then_trains():
    encoder, x = torch.nn.Linear(6, 4), torch.randn(400, 6)
    model = torch.nn.Sequential(encoder, ts.nn.KernelGraph(8), ts.nn.DiffusionMap(3), torch.nn.Linear(3, 1))
    optimizer, scaler, before = (
        torch.optim.SGD(model.parameters(), 0.1),
        torch.amp.GradScaler("cpu", 2.0**20),
        encoder.weight.clone(),
    )
    for step in range(16):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = (model(x)[:, 0].float() - x[:, 0]).square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        assert step > 0 or torch.equal(encoder.weight, before)
    assert encoder.weight.isfinite().all() and not torch.equal(encoder.weight, before)


@pytest.mark.parametrize(
    "call",
    [
        lambda g, source: ts.nn.ResistanceEmbedding(3, generator=source)(g),
        lambda g, source: ts.nn.SpectralEmbedding(12, random_sign=True, generator=source)(g),
        lambda g, source: ts.kirchhoff_index(g, samples=2, generator=source),
    ],
)
def test_checkpointing_repeats_the_draw_or_raises(call):
    g = oracle.learnable(oracle.weighted(ts.graphs.grid(6, 7)))

    def slope(run, source):
        torch.manual_seed(1)
        return oracle.gradient(run(lambda w: call(g.with_weight(w), source).sin().sum(), g.weight), g.weight)[0]

    again = partial(checkpoint, use_reentrant=False)
    assert_close(slope(again, torch.default_generator), slope(lambda f, w: f(w), torch.default_generator))
    with pytest.raises(RuntimeError, match="does not rewind a generator"):
        slope(again, torch.Generator())
