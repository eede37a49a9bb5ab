"""The exact sparse factor, and the eigensolver on top of it."""

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
import torch
from oracle import assert_close
from scipy.sparse.linalg import splu
from test_eigen_hard import check_pairs

import torchspectral as ts
from torchspectral._kernels import cpu
from torchspectral._solvers.eigen import lobpcg

GRAPHS = {
    "tree": lambda: ts.graphs.heavy_tailed(900, 1),
    "grid": lambda: ts.graphs.grid(30, 40),
    "hubs": lambda: ts.graphs.heavy_tailed(900, 2),
    "wheel": lambda: ts.Graph(torch.cat([ts.graphs.star(900).edge_index, ts.graphs.path(900).edge_index], 1)),
    "clique": lambda: ts.graphs.lollipop(150, 20),
    "pieces": lambda: ts.graphs.erdos_renyi(900, 0.002),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_factor_solves_with_as_little_fill_as_superlu(name):
    g = oracle.weighted(ts.Graph(GRAPHS[name]()._topology.ends, None, GRAPHS[name]().num_nodes))
    n, csr, shift = g.num_nodes, g._topology.csr, torch.rand(g.num_nodes, dtype=torch.float64)
    found = cpu.eliminate(csr, g.weight, shift, cpu.minimum_degree(csr, g.weight, np.arange(n), np.array([0, n])))
    matrix, b = oracle.pencil(oracle.adjacency(g), "none", shift)[0], torch.randn(n, 8, dtype=torch.float64)
    assert_close(matrix @ cpu.solve_factored(cpu.assemble(n, found, torch.float64), np.ones(n), b), b, 1e-11)
    peer = splu(sp.csc_array(matrix.numpy()), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    assert len(found.upper[1]) <= 1.2 * (peer.L.nnz - n)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_lanczos_needs_no_further_steps(monkeypatch, dtype):
    monkeypatch.delattr(lobpcg.LOBPCG, "descend")
    g = oracle.weighted(ts.graphs.heavy_tailed(1500, 1))
    check_pairs(g.to(dtype), oracle.eigenpairs(oracle.adjacency(g), "sym")[0][:16], "sym")


@pytest.mark.parametrize("legs", [5, 9, 10, 14, 30])
@pytest.mark.parametrize("blur", [0, 1e-4, 1e-2])
def test_more_copies_than_a_lanczos_block(legs, blur):
    """Equal paths on one hub share each eigenvalue `legs − 1` times."""
    g = oracle.weighted(spider(legs, 40))
    g = g.with_weight(1 + blur * g.weight)
    check_pairs(g.to(torch.float32), oracle.eigenpairs(oracle.adjacency(g), "none")[0][:16])


@pytest.mark.parametrize("isolated", [3, 300, 30_000])
def test_a_small_graph_among_isolated_nodes(isolated):
    small = oracle.learnable(oracle.weighted(ts.graphs.lollipop(4, 3)))
    values, vectors = ts.eigenpairs(ts.Graph(small.edge_index + isolated, small.weight), 2, skip_null=True)
    expected, basis = (part[..., 1:3] for part in oracle.eigenpairs(oracle.adjacency(small), "sym"))
    assert_close(values, expected)
    assert not vectors[:isolated].any()
    assert_close(*(oracle.gradient(v[-2].square().sum(), small.weight)[0] for v in (vectors, basis)))


def spider(legs, length):
    nodes = torch.arange(1, legs * length + 1)
    return ts.Graph(torch.stack([(nodes - legs).clamp_min(0), nodes]))


def bristly_core():
    """Equal paths on a core that no exact factor can afford."""
    core, legs = ts.graphs.expander(1500, 8), spider(80, 12)
    return ts.Graph(torch.cat([core.edge_index, legs.edge_index + 1499], 1))


CROWDS = {
    "spider": (lambda: spider(120, 15), "sym"),
    "star": (lambda: ts.graphs.star(2500), "none"),
    "tree": (lambda: ts.graphs.tree(1 + 40 + 1600, 40), "sym"),
    "copies": (lambda: oracle.union(*[ts.graphs.path(12)] * 150), "sym"),
    "core": (bristly_core, "sym"),
}


@pytest.mark.parametrize("name", CROWDS)
@pytest.mark.parametrize(
    ("blur", "dtype"), [(1e-8, torch.float64), (1e-5, torch.float64), (1e-2, torch.float64), (1e-2, torch.float32)]
)
def test_a_crowd_of_eigenvalues_wider_than_the_block(name, blur, dtype):
    build, norm = CROWDS[name]
    g = oracle.weighted(build())
    g = oracle.learnable(g.with_weight((1 + blur * g.weight).to(dtype)))
    matrix, nullity = oracle.laplacian(oracle.adjacency(g), norm).detach(), int(ts.components(g).max()) + 1
    expected = torch.linalg.eigvalsh(matrix)[nullity : nullity + 8]
    values, vectors = ts.eigenpairs(g, 8, norm, skip_null=True)
    allowed = (1e-10 if dtype == torch.float64 else 1e-3) * expected[-1] + 1e-13 * matrix.max()
    assert (values - expected).abs().max() <= allowed
    assert (matrix @ vectors.double() - vectors * values).norm(dim=0).max() <= allowed + torch.finfo(
        dtype
    ).eps * matrix.max()
    assert oracle.gradient((vectors * torch.randn_like(vectors)).sum(), g.weight)[0].isfinite().all()
