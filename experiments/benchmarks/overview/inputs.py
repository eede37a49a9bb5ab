"""Families of graphs that no solver was tuned on, and the inputs that go with one graph."""

import copy

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor

import torchspectral as ts

from ..common import EdgeList, adjacency, draw_labels

CHANNELS, PAIRS, CLASSES, PATCH, QUADRATIC = 32, 16, 4, 7, 10_000


def _road(n: int) -> Tensor:
    """A random spanning tree of a grid, and three in ten of its other edges."""
    edges = ts.graphs.grid([round(n**0.5)] * 2).edge_index
    size = int(edges.max()) + 1
    tree = minimum_spanning_tree(sp.csr_array((1 + torch.rand(edges.shape[1]).numpy(), edges.numpy()), (size, size)))
    return torch.cat([torch.from_numpy(np.stack(tree.nonzero())), edges[:, torch.rand(edges.shape[1]) < 0.3]], 1)


def _tree(n: int) -> Tensor:
    """Each node joins a uniformly drawn earlier one."""
    children = torch.arange(1, n)
    return torch.stack([(torch.rand(n - 1, dtype=torch.float64) * children).long(), children])


def _hubs(n: int) -> Tensor:
    """A small world, and five hubs that each join a tenth of it."""
    spokes = [torch.stack([torch.full((n // 10,), hub), torch.randperm(n)[: n // 10]]) for hub in range(5)]
    return torch.cat([ts.graphs.small_world(n, 6).edge_index, *spokes], 1)


def _shuffled(n: int) -> Tensor:
    """A 3D grid with its nodes in random order."""
    g = ts.graphs.grid([round(n ** (1 / 3))] * 3)
    return torch.randperm(g.num_nodes)[g.edge_index]


def _components(n: int) -> Tensor:
    """Runs of 100 nodes in the mean, in which each node joins two earlier ones."""
    nodes = torch.arange(n)
    first = (nodes * (torch.rand(n) < 0.01)).cummax(0).values
    earlier = first + (torch.rand(2, n) * (nodes - first)).long()
    return torch.stack([earlier.flatten(), nodes.repeat(2)])


SPARSE = {"road": _road, "tree": _tree, "hubs": _hubs, "shuffled": _shuffled, "components": _components}


class Inputs:
    """What the calls take. Each library holds the graph in its own form: `g`, `matrix` or `edge_index`."""

    def __init__(self, family: str, n: int) -> None:
        torch.manual_seed(n)
        self.top = 0.0
        if family == "patches":
            features = torch.randn(max(n // PATCH**2, 1), PATCH**2, 8)
            self.g = (-torch.cdist(features, features).square() / 8).exp()
            self.n, shape = n, self.g.shape[:2]
        else:
            index = SPARSE[family](n).long().sort(0).values
            self.n, index = int(index.max()) + 1, index[:, index[0] != index[1]]
            keys = (index[0] * self.n + index[1]).unique()
            keys = keys[torch.randperm(len(keys))] if family == "shuffled" else keys
            self.edges = EdgeList(torch.stack([keys // self.n, keys % self.n]), 0.5 + torch.rand(len(keys)), self.n)
            self.g, self.matrix, shape = ts.Graph(*self.edges), adjacency(self.edges).astype(np.float32), (self.n,)
            self.edge_index, self.weight, _ = self.edges.both_ways()
        self.x, self.f, self.points = torch.randn(*shape, CHANNELS), torch.randn(shape), torch.rand(self.n, 3)
        self.scores = torch.randn(*shape, CLASSES).softmax(-1)
        self.mask, self.pairs = torch.arange(self.n) < self.n // 3, torch.randint(self.n, (2, 16))
        self.labels = draw_labels(torch.arange(self.n) % CLASSES, 5, 0)
        self.image, few = torch.rand(round(n**0.5), round(n**0.5)), self.points[:QUADRATIC]
        self.kernel = (-torch.cdist(few, few).square()).exp() if n <= QUADRATIC else torch.zeros(0)

    def learnable(self) -> tuple["Inputs", list[Tensor]]:
        """A copy in which every continuous input requires a gradient, and those inputs."""
        other = copy.copy(self)
        names = [name for name in ("x", "f", "points", "scores", "image", "weight", "kernel") if name in vars(self)]
        leaves = [vars(self)[name].detach().requires_grad_() for name in names]
        vars(other).update(zip(names, leaves, strict=True))
        weight = (self.g if isinstance(self.g, Tensor) else self.g.weight).detach().requires_grad_()
        other.g = weight if isinstance(self.g, Tensor) else self.g.with_weight(weight)
        return other, [*leaves, weight]

    def find_top(self) -> None:
        """The last eigenvalue asked for, which a peer needs to stop at our accuracy."""
        self.top = self.top or float(ts.eigenpairs(self.g, PAIRS, tol=0.1)[0][-1])
