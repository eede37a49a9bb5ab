"""Seeded graphs from mixed families, with hard weights, in any numbering and any style of listing."""

import os

import numpy as np
import oracle
import scipy.sparse as sp
import torch

import torchspectral as ts


def seeds(variable, count):
    return range(*map(int, os.environ.get(variable, f"0:{count}").split(":")))


SEEDS = seeds("TORCHSPECTRAL_DRAWS", 40)
ALL_DENSE = "TORCHSPECTRAL_DENSE_DRAWS" in os.environ
FAMILIES = [
    lambda n, _: ts.graphs.path(n),
    lambda n, _: ts.graphs.cycle(n + 2),
    lambda n, _: ts.graphs.star(n),
    lambda n, _: ts.graphs.tree(n, 3),
    lambda n, _: ts.graphs.tree(n, int(n**0.5) + 1),
    lambda n, _: ts.graphs.clique(min(n, 12)),
    lambda n, _: ts.graphs.grid(int(n**0.5), int(n**0.5) + 1),
    lambda n, _: ts.graphs.grid([max(int(n ** (1 / 3)), 1)] * 3),
    lambda n, _: ts.graphs.lollipop(min(n, 6), n),
    lambda n, _: ts.graphs.dumbbell(min(n, 8), n // 2),
    lambda n, source: ts.graphs.heavy_tailed(n, 2, generator=source),
    lambda n, source: ts.graphs.expander(n + 2, generator=source),
    lambda n, source: ts.graphs.erdos_renyi(n, min(2 / n, 1), generator=source),
    lambda n, source: ts.knn_graph(torch.rand(n + 4, 2, generator=source), 4),
]


class Draw:
    """`graph()` is what a user holds, and `listed` the same as a `Graph`. Both depend on the leaf `weight`."""

    def __init__(self, seed, directed=False):
        self.random, self.source = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        self.dtype, largest = self.choice(torch.float32, torch.float64), 500 if self.chance(0.04) else 20
        members = [self._member(largest) for _ in range(self.choice(1, 1, 1, 2, 3) if largest < 100 else 1)]
        g = oracle.union(*members, batch=len(members) > 1)
        self.n, self.is_large, names = (
            g.num_nodes,
            g.num_nodes > 100,
            torch.randperm(g.num_nodes, generator=self.source),
        )
        batch = None if g.batch is None else g.batch[names.argsort()]
        edges, weight = self._listing(names[g.edge_index], g.weight)
        self.weight = None if self.chance(0.1) else weight.to(self.dtype).requires_grad_()
        self.dtype = torch.float32 if self.weight is None else self.dtype
        self.listed = ts.Graph(edges, self.weight, self.n, batch=batch, directed=directed)
        self.groups = (
            [np.flatnonzero(batch == b) for b in range(len(members))] if batch is not None else [np.arange(self.n)]
        )
        self.form = self.choice("list", "list", "list", "dense", "coo", "csr", "scipy")
        self.form = "dense" if ALL_DENSE else self.form

    def choice(self, *options):
        return options[self.random.integers(len(options))]

    def chance(self, p):
        return self.random.random() < p

    def log_uniform(self, low, high):
        return float(10 ** self.random.uniform(low, high))

    def normal(self, *shape):
        return torch.randn(shape, generator=self.source).to(self.dtype)

    def _member(self, largest):
        sizes = self.random.integers(1, largest, self.choice(1, 1, 1, 2, 3))
        g = oracle.union(*(self.choice(*FAMILIES)(int(size) // len(sizes) + 1, self.source) for size in sizes))
        weight = self.choice(1, 1, 1e-12, 1e12) * 10 ** (
            -self.choice(0, 1e-4, 1, 6, 12, 12) * self.random.random(g.num_edges)
        )
        return g.with_weight(weight * (self.random.random(g.num_edges) >= self.choice(0, 0, 0, 0.2)))

    def _listing(self, edges, weight):
        edges = edges.where(self.normal(len(weight)) > 0, edges.flip(0))
        for other in (edges.flip(0), edges, edges[[0, 0]]):  # Both directions, repeats and self loops.
            again = torch.from_numpy(self.random.random(len(weight)) < self.choice(0, 0, 0, 0.3, 1))[: other.shape[1]]
            edges, weight = torch.cat([edges, other[:, again]], 1), torch.cat([weight, weight[: len(again)][again]])
        order = torch.randperm(len(weight), generator=self.source)
        edges = edges[:, order].to(self.choice(torch.int64, torch.int32))
        return edges.T.contiguous().T if self.chance(0.3) else edges, weight[order]

    def graph(self):
        g = self.listed
        if self.form == "list" or (self.form == "dense" and self.is_large and not ALL_DENSE):
            return g
        matrix = oracle.adjacency(g).to(self.dtype)
        if self.form == "scipy" and self.weight is None:
            matrix = sp.csr_array(matrix.numpy())
        elif self.form != "dense":
            listed = oracle.adjacency(g.with_weight(None)).nonzero().T
            matrix = torch.sparse_coo_tensor(listed, matrix[*listed], matrix.shape, check_invariants=True)
            matrix = matrix.to_sparse_csr() if self.form == "csr" else matrix
        return matrix if g.batch is None and not g.directed else ts.as_graph(matrix, batch=g.batch, directed=g.directed)
