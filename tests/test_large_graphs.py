"""Values and gradients on drawn graphs of 5,000 to 30,000 nodes, with SciPy as the oracle.

`TORCHSPECTRAL_LARGE_DRAWS=start:stop` picks the seeds.
"""

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
import torch
from draws import seeds
from scipy.sparse import linalg

import torchspectral as ts

FAMILIES = [
    lambda n, source: ts.graphs.heavy_tailed(n, generator=source),
    lambda n, source: ts.graphs.expander(n, generator=source),
    lambda n, source: ts.graphs.small_world(n, 6, 0.2, generator=source),
    lambda n, source: ts.knn_graph(torch.randn(n, 6, generator=source), 10),
    lambda n, source: ts.graphs.grid(20, 23, n // 460 + 1),
]
large_draws = pytest.mark.parametrize("seed", seeds("TORCHSPECTRAL_LARGE_DRAWS", 5))


def drawn(seed):
    random = np.random.default_rng(seed)
    g = FAMILIES[seed % len(FAMILIES)](int(random.integers(5000, 30_000)), torch.Generator().manual_seed(seed))
    return oracle.weighted(g, seed).to(torch.float32), random


def host_laplacian(g, weight):
    """`L_sym` and the degrees."""
    a = sp.coo_array((weight, g.edge_index.numpy()), (g.num_nodes,) * 2).tocsr()
    scale = sp.diags_array((degree := (a + a.T).sum(1)) ** -0.5)
    return (sp.eye_array(g.num_nodes) - scale @ (a + a.T) @ scale).tocsr(), degree


def embedding_and_gradient(g, k, upstream):
    """By ARPACK, and one MINRES solve for each vector. `upstream` maps the embedding to a loss."""
    matrix = host_laplacian(g, g.weight.double().numpy())[0]
    values, basis = linalg.eigsh(matrix, k + 1, which="SA", ncv=3 * k + 60, v0=np.ones(g.num_nodes), tol=1e-11)
    vectors, adjoint = torch.from_numpy(basis[:, 1:]).requires_grad_(), np.zeros((g.num_nodes, k))
    weight, (i, j) = g.weight.double().requires_grad_(), g.edge_index
    scale = weight.new_zeros(g.num_nodes).index_add(0, i, weight).index_add(0, j, weight).rsqrt()[:, None]
    by_vectors, direct = oracle.gradient(upstream(embedding := scale * vectors), vectors, weight)
    for c, load in enumerate(by_vectors.numpy().T):
        along, gaps = basis.T @ load, np.where(np.arange(k + 1) == c + 1, np.inf, values - values[c + 1])
        rest = linalg.minres(matrix, load - basis @ along, shift=values[c + 1], rtol=1e-11)[0]
        adjoint[:, c] = rest - basis @ (basis.T @ rest) + basis @ (along / gaps)
    y, x = scale * torch.from_numpy(adjoint), scale * vectors.detach()
    return embedding.detach(), direct + oracle.gradient(weight @ (y[i] * x[j] + y[j] * x[i]).sum(1), weight)[0]


def relative_error(actual, expected):
    return float((actual.detach() - expected).norm() / expected.norm())


def check_embedding(g, k):
    (i, j), probe = torch.randint(g.num_nodes, (2, 5000)), torch.randn(5000)

    def distances(z):
        return ((z[i] - z[j]).square().sum(1) * probe).sum()

    expected, slope = embedding_and_gradient(g, k, distances)
    for dtype, tol in (torch.float32, 0.1), (torch.float64, 1e-5):
        embedding = ts.spectral_embedding(own := oracle.learnable(g.to(dtype)), k)
        assert relative_error(embedding * (embedding * expected).sum(0).sign(), expected) < tol
        assert relative_error(oracle.gradient(distances(embedding), own.weight)[0], slope) < tol


@large_draws
def test_embeddings(seed):
    g, random = drawn(seed)
    check_embedding(g, int(random.choice([1, 2, 5, 16])))


def test_crowded_spectra():
    check_embedding(ts.graphs.heavy_tailed(20_000), 2)
    check_embedding(ts.graphs.expander(10_000), 16)
    check_embedding(drawn(5)[0], 16)  # The next eigenvalue is within 8e-6.


def solved(matrix, right):
    return linalg.cg(matrix, right, rtol=1e-13)[0]


def symmetric_solve(matrix, degree, x):
    return solved(matrix + sp.diags_array(0.01 / degree), x / degree**0.5) / degree**0.5


SIGNAL_MAPS = {
    "heat": (lambda g, x: ts.heat(g, x, 4.0), lambda m, _, x: linalg.expm_multiply(-4 * m, x)),
    "ppr": (ts.ppr, lambda m, _, x: solved(0.85 * m + 0.15 * sp.eye_array(len(x)), 0.15 * x)),
    "solve": (lambda g, x: ts.solve(g, x, shift=0.01), symmetric_solve),
}


@large_draws
@pytest.mark.parametrize("name", SIGNAL_MAPS)
def test_diffusions_and_solves(seed, name):
    (g, random), (ours, reference) = drawn(seed), SIGNAL_MAPS[name]
    weight, (x, probe) = g.weight.double().numpy(), random.standard_normal((2, g.num_nodes))
    result = ours(g := oracle.learnable(g), torch.from_numpy(x).float())
    assert relative_error(result, torch.from_numpy(reference(*host_laplacian(g, weight), x))) < 1e-4
    slope = oracle.gradient(result.double() @ torch.from_numpy(probe), g.weight)[0].numpy()
    for direction in (np.sign(slope), random.standard_normal(len(slope))):
        ahead, behind = (probe @ reference(*host_laplacian(g, weight + s * direction), x) for s in (1e-5, -1e-5))
        expected = (ahead - behind) / 2e-5
        assert abs(slope @ direction - expected) < 1e-3 * max(abs(expected), np.linalg.norm(slope))
