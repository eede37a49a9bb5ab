"""Requests past a stated limit are refused before they take any memory."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.sparse as sp
import torch

import torchspectral as ts

N = 10**6
REQUESTS = {
    "a stray node": lambda g, x: ts.degree(torch.tensor([[0, 1], [1, 10**12]])),
    "a stray member": lambda g, x: ts.Graph(torch.tensor([[0], [1]]), batch=torch.full((2,), 10**12)),
    "a huge sparse matrix": lambda g, x: ts.as_graph(sp.coo_array((10**12, 10**12))),
    "a huge expanded matrix": lambda g, x: ts.as_graph(torch.ones(()).expand(N, N)),
    "a dense Laplacian": lambda g, x: ts.laplacian(g).to_dense(),
    "all resistances": lambda g, x: ts.resistance_matrix(g),
    "exact resistances": lambda g, x: ts.resistance(g),
    "exact leverage": lambda g, x: ts.leverage_scores(g),
    "an exact Kirchhoff index": lambda g, x: ts.kirchhoff_index(g),
    "a wide sketch": lambda g, x: ts.resistance_embedding(g, 10**4),
    "many pairs": lambda g, x: ts.eigenpairs(g, 10**4),
    "many pairs of a matrix": lambda g, x: ts.eigsh(sp.eye_array(N), 10**4),
    "many clusters": lambda g, x: ts.spectral_clustering(g, 10**4),
    "many classes": lambda g, x: ts.propagate_labels(g, torch.arange(N)),
    "many starts": lambda g, x: ts.cheeger_cut(g, starts=10**4),
    "long walks": lambda g, x: ts.random_walk_encoding(g, 30),
    "a long flow": lambda g, x: ts.tv_flow(g, x[:, 0], 0.1, 10**4),
    "a relaxation": lambda g, x: ts.leighton_rao(g),
    "all pairs of points": lambda g, x: ts.gaussian_graph(x, 1.0),
    "a wide radius": lambda g, x: ts.radius_graph(x, 0.5),
    "many neighbours": lambda g, x: ts.knn_graph(x, 10**4),
    "a wide image radius": lambda g, x: ts.image_graph(x[:, 0].view(1000, 1000), 100),
    "isomap": lambda g, x: ts.isomap(x, 2),
    "lle": lambda g, x: ts.lle(x, 2, neighbors=200),
    "a huge star": lambda g, x: ts.graphs.star(10**12),
    "a huge expander": lambda g, x: ts.graphs.expander(10**12),
}


def large_inputs():
    return ts.graphs.expander(N), torch.rand(N, 2)


def refuse_all():
    for compile_kernels in (ts.resistance, ts.kirchhoff_index, lambda g: ts.random_walk_encoding(g, 2)):
        compile_kernels(ts.graphs.cycle(200))
    inputs, used = large_inputs(), int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
    for name, request in REQUESTS.items():
        with pytest.raises(ValueError, match="limit|over 2|at most"):
            request(*inputs)
        print(name)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_refusals_under_a_memory_cap():
    assert subprocess.check_output([sys.executable, __file__], text=True).splitlines() == list(REQUESTS)


if __name__ == "__main__":
    refuse_all()
