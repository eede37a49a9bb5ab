"""Dense float64 references, written from the conventions alone, and the zoo of graphs they are run on."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components

import torchspectral as ts

NORMS = ["none", "sym", "rw", "col"]


def adjacency(g, weight=None):
    weight = (g.weight if weight is None else weight).reshape(-1).double()
    index, blank = tuple(g.edge_index.long()), torch.zeros(g.num_nodes, g.num_nodes, dtype=torch.float64)
    arcs, listed = blank.index_put(index, weight, True), blank.index_put(index, blank.new_ones(()))
    return arcs if g.directed else (arcs + arcs.T) / (listed + listed.T).clamp_min(1)


def pencil(a, norm, tau=0, mass=None):
    """`L + τI`, and the diagonal that normalizes it."""
    degree = a.sum(1) + tau
    if mass is None:
        mass = torch.ones_like(degree) if norm == "none" else degree.where(degree > 0, 1.0)
    return degree.diag() - a, mass


def laplacian(a, norm, tau=0, mass=None):
    stiffness, diagonal = pencil(a, norm, tau, mass)
    power = {"sym": 0.5, "col": 0}.get(norm, 1) if mass is None else 1
    return diagonal[:, None] ** -power * stiffness * diagonal ** (power - 1)


def eigenpairs(a, norm, tau=0, mass=None):
    stiffness, diagonal = pencil(a, norm, tau, mass)
    values, vectors = torch.linalg.eigh(stiffness / (diagonal[:, None] * diagonal).sqrt())
    power = {"sym": 0, "col": 0.5}.get(norm, -0.5) if mass is None else -0.5
    return values, vectors * diagonal[:, None] ** power


class _Projector(torch.autograd.Function):
    """Onto the k lowest eigenvectors. Unlike `eigh`, it has a derivative at ties on either side of the cut."""

    @staticmethod
    def forward(ctx, matrix, k):
        values, vectors = torch.linalg.eigh(matrix)
        ctx.parts = vectors[:, :k], vectors[:, k:], values[:k] - values[k:, None]
        return vectors[:, :k] @ vectors[:, :k].T

    @staticmethod
    def backward(ctx, grad):
        low, high, gaps = ctx.parts
        half = high @ (high.T @ ((grad + grad.T) @ low) / gaps) @ low.T
        return (half + half.T) / 2, None


def eigenspace(a, k, norm):
    """The sum of the k lowest eigenvalues, and `V Vᵀ`."""
    stiffness, diagonal = pencil(a, norm)
    matrix = stiffness / (diagonal[:, None] * diagonal).sqrt()
    projector, scale = _Projector.apply(matrix, k), diagonal ** {"sym": 0, "col": 0.5}.get(norm, -0.5)
    return (projector * matrix).sum(), scale[:, None] * projector * scale


def same_component(a):
    labels = torch.from_numpy(connected_components(a.detach().numpy() > 0)[1])
    return labels[:, None] == labels


def pseudo_inverse(a, shift=0):
    """Of `L + diag(shift)`, by a plain inverse with the exact null space moved out of the way."""
    same = same_component(a).double()
    null = same / same.sum(1) * (same @ (shift + a.new_zeros(len(a))) == 0)
    return (
        torch.linalg.inv(pencil(a, "none", shift)[0] + null * (scale := float(a.detach().sum()) / max(len(a), 1) or 1))
        - null / scale
    )


def past_ties(values, k):
    """The least count, from k up, that cuts no eigenspace."""
    while k < len(values) and values[k] - values[k - 1] < 1e-6:
        k += 1
    return min(k, len(values))


def weighted(g, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return g.with_weight(0.5 + torch.rand(g.num_edges, dtype=torch.float64, generator=generator))


def spread(g, decades, seed=0):
    """With weights that are log-uniform over that many decades."""
    return g.with_weight(10 ** (decades * (weighted(g, seed).weight - 1)))


def union(*graphs, batch=False):
    sizes = torch.tensor([g.num_nodes for g in graphs])
    edges = torch.cat([g.edge_index + start for g, start in zip(graphs, sizes.cumsum(0) - sizes, strict=True)], 1)
    weight = torch.cat([g.weight.double() for g in graphs])
    return ts.Graph(edges, weight, int(sizes.sum()), batch=torch.repeat_interleave(sizes) if batch else None)


def _listed(edges, weight, n):
    return ts.Graph(torch.tensor(edges), torch.tensor(list(weight), dtype=torch.float64), n)


_ZOO = {
    "one node": lambda: ts.graphs.path(1),
    "no edges": lambda: ts.Graph(torch.zeros(2, 0, dtype=torch.long), None, 4),
    "path": lambda: weighted(ts.graphs.path(7)),
    "cycle": lambda: ts.graphs.cycle(12),
    "clique": lambda: ts.graphs.clique(4),
    "star": lambda: ts.graphs.star(6),
    "hypercube": lambda: ts.graphs.hypercube(4),
    "square grid": lambda: ts.graphs.grid(5, 5),
    "disconnected": lambda: weighted(union(ts.graphs.path(3), ts.graphs.cycle(6), ts.graphs.clique(4))),
    "isolated nodes": lambda: _listed([[0, 1, 2, 4], [1, 2, 0, 5]], [1, 2, 3, 0.7], 8),
    "loops and repeats": lambda: _listed([[0, 1, 1, 2, 2, 3, 0, 4, 1], [1, 0, 1, 1, 1, 2, 3, 4, 1]], range(1, 10), 5),
    "zero weights": lambda: _listed([[0, 1, 2, 3, 0, 1], [1, 2, 3, 4, 4, 3]], [1, 2, 0.5, 1.5, 0, 0], 5),
    "large cycle": lambda: ts.graphs.cycle(200),
    "large hypercube": lambda: ts.graphs.hypercube(8),
    "large square grid": lambda: ts.graphs.grid(18, 18),
    "large heavy-tailed": lambda: weighted(ts.graphs.heavy_tailed(300)),
    "large disconnected": lambda: weighted(union(ts.graphs.grid(9, 20), ts.graphs.path(1), ts.graphs.expander(90))),
}
ZOO = list(_ZOO)


def zoo(name):
    return _ZOO[name]().to(torch.float64)


def arcs():
    """A directed graph with a loop, a dangling node (4), a source (5) and an isolated node (6)."""
    edges = torch.tensor([[0, 1, 2, 2, 3, 1, 1, 3, 5], [1, 2, 0, 3, 0, 0, 1, 4, 2]])
    return weighted(ts.Graph(edges, None, 7, directed=True))


def real_data(name):
    if "TORCHSPECTRAL_DATA" not in os.environ:
        pytest.skip("TORCHSPECTRAL_DATA is not set")
    return np.load(Path(os.environ["TORCHSPECTRAL_DATA"], f"{name}.npz"))


def real_labels(name):
    return torch.from_numpy(real_data(name)["labels"]).long()


def real_graph(name):
    data = real_data(name)
    return ts.Graph(data["edge_index"], data.get("edge_weight"), data["num_nodes"], batch=data.get("batch"))


def learnable(g):
    return g.with_weight(g.weight.detach().clone().requires_grad_())


def gradient(loss, *inputs):
    return torch.autograd.grad(loss, inputs, retain_graph=True, allow_unused=True, materialize_grads=True)


def assert_close(actual, expected, tol=1e-8):
    """Within `tol` of the largest expected entry, or of 1."""
    actual, expected = torch.as_tensor(actual).detach().double(), torch.as_tensor(expected).detach().double()
    scale = max(float(expected.abs().max()), 1.0) if expected.numel() else 1.0
    torch.testing.assert_close(actual, expected, rtol=0, atol=tol * scale)
