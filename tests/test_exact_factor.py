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
from torchspectral._solvers import lobpcg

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
    n, stencil, shift = g.num_nodes, g._topology.stencil, torch.rand(g.num_nodes, dtype=torch.float64)
    found = cpu.eliminate(
        stencil, g.weight, shift, cpu.minimum_degree(stencil, g.weight, np.arange(n), np.array([0, n]))
    )
    matrix, b = oracle.pencil(oracle.adjacency(g), "none", shift)[0], torch.randn(n, 8, dtype=torch.float64)
    assert_close(matrix @ cpu.solve_factored(cpu.assemble(n, found, torch.float64), np.ones(n), b), b, 1e-11)
    peer = splu(sp.csc_array(matrix.numpy()), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    assert len(found.upper[1]) <= 1.2 * (peer.L.nnz - n)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_lanczos_needs_no_further_steps(monkeypatch, dtype):
    monkeypatch.delattr(lobpcg._Search, "descend")
    g = oracle.weighted(ts.graphs.heavy_tailed(1500, 1))
    check_pairs(g.to(dtype), oracle.eigenpairs(oracle.adjacency(g), "sym")[0][:16], "sym")


@pytest.mark.parametrize("legs", [5, 9, 10, 14, 30])
@pytest.mark.parametrize("blur", [0, 1e-4, 1e-2])
def test_more_copies_than_a_lanczos_block(legs, blur):
    """Equal paths on one hub share each eigenvalue `legs − 1` times."""
    nodes = torch.arange(1, 40 * legs + 1)
    g = oracle.weighted(ts.Graph(torch.stack([(nodes - legs).clamp_min(0), nodes])))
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
