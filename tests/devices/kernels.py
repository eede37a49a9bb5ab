"""A call of each Triton kernel. Each takes a back end and a problem, and returns tensors."""

from functools import partial

import numpy as np
import torch

import torchspectral as ts
from torchspectral._graph import Topology
from torchspectral._kernels import CSR
from torchspectral._kernels.lattice import Lattice
from torchspectral._kernels.table import Row
from torchspectral._solvers.recurrence import _FusedRecurrence, _SparseRecurrence


class Problem:
    """A ring, an isolated node, and with `hubs` one row of two chunks and one of one."""

    def __init__(self, device, dtype, columns, hubs):
        self.n, self.columns, self.device, self.dtype = 600 if hubs else 40, columns, device, dtype
        self.random, edges = np.random.default_rng(columns), [ts.graphs.cycle(self.n - 1).edge_index]
        for hub, spokes in ((3, 590), (77, 50)) * hubs:
            edges.append(torch.stack([torch.full((spokes,), hub), torch.arange(spokes)]))
        self.topology = Topology(torch.cat(edges, 1).to(device), self.n, None, False)
        self.csr, self.ends, self.m = self.topology.csr, self.topology.ends, self.topology.num_pairs
        self.block = partial(self.draw, self.n, columns)

    def draw(self, *shape):
        return torch.from_numpy(self.random.random(shape) + 0.1).to(self.device, self.dtype)


def recur(kernels, p):
    values = kernels.fill_slots(p.csr, p.draw(p.m).double(), p.draw(p.n).double() / 50, p.dtype)
    scalars, start = np.array([[0.3, -1, 0], [2, 0.1, -1], [1, 0, 0.5]]), (p.block() * torch.nan, p.block())
    return values, *kernels.recur(p.csr, values, p.draw(p.n), *start, scalars, p.block(), p.draw(3, p.columns))


def gather(kernels, p):
    weighted = kernels.gather(p.csr, p.draw(2 * p.m), p.block(), p.block(), p.block(), 0.1)
    groups = CSR.grouping((torch.arange(p.n, device=p.device) > 20).long(), 3)
    return weighted, kernels.gather(groups, None, p.block(), p.draw(3, p.columns).double())


def forms(kernels, p):
    return kernels.edge_form(p.ends, p.block(), p.block()), kernels.column_dots(p.draw(p.n), p.block(), p.block())


def reverse(kernels, p):
    p.topology.kernels, kind = kernels, _FusedRecurrence if hasattr(kernels, "reverse") else _SparseRecurrence
    run = kind(p.topology, p.draw(p.m).double(), p.draw(p.n).double(), p.draw(p.n).double() / 500, p.block(), 3)
    whole = run.reverse(p.block(), (p.block(), p.block()), p.block(), p.draw(3, p.columns), p.draw(p.n), (True, True))
    return *whole, run.reverse(p.block(), None, p.block(), p.draw(2, p.columns), None, (False, False)).total


def conjugate_gradients(kernels, p):
    table, (x, r, q, direction) = p.draw(len(Row), p.columns).double(), p.draw(4, p.n, p.columns).double()
    kernels.cg_redirect(table, x, direction, q)
    kernels.cg_length(table, direction, q)
    kernels.cg_descend(table, r, q, p.draw(p.n).double())
    kernels.cg_turn(table, r, q)
    return *table, x, r, q, direction


def components(kernels, p):
    labels, count = kernels.label_components(p.ends, (p.draw(p.m) > 0.7).double(), p.n)
    return labels, torch.tensor(count)


def dual_sweeps(kernels, p):
    flow, u = 0 * p.draw(p.m, p.columns), p.block()
    kernels.dual_sweeps(p.csr, p.ends, p.draw(p.m) / 9, p.draw(p.m) / 9, p.draw(p.n), flow, u, 1)
    return flow, u


def grid_steps(kernels, p):
    results = []
    for shape in ((9,), (5, 6), (3, 4, 5)):
        lattice = Lattice(shape, p.device)
        f, lam, axes = p.draw(2, lattice.masks.shape[-1]), p.draw(2) / 9, len(shape)
        state = *(f.new_zeros(2, axes, f.shape[1]) for _ in range(2)), torch.zeros_like(f)
        kernels.grid_steps(lattice, f, p.draw(1, f.shape[1]), lam, lam / 3, lam * 0, state, 3)
        results += state[:2]
    return results


CALLS = recur, gather, forms, reverse, conjugate_gradients, components, dual_sweeps, grid_steps
