"""The TV prox by a general convex solver, and the functionals written out densely."""

import cvxpy as cp
import numpy as np
import oracle
import torch

import torchspectral as ts


def differences(g):
    """`(axes, terms, n)` and a weight per term: TV is the weighted sum of the lengths over the axes."""
    if isinstance(g, ts.Grid):
        basis = torch.eye(g.num_nodes, dtype=torch.float64).view(*g.shape, -1)
        steps = [basis.diff(dim=a, append=basis.narrow(a, -1, 1)).flatten(0, -2) for a in range(len(g.shape))]
        return torch.stack(steps), torch.ones(g.num_nodes, dtype=torch.float64)
    a, basis = oracle.adjacency(g), torch.eye(g.num_nodes, dtype=torch.float64)
    i, j = a.triu(1).nonzero().T
    return (basis[i] - basis[j])[None], a[i, j]


def variation(g, u, huber=0):
    matrix, weight = differences(g)
    size = (matrix @ u.double()).norm(dim=0)
    return weight @ (torch.where(size < huber, size**2 / (2 * huber), size - huber / 2) if huber else size)


def prox(g, f, lam, huber=0, mass=None):
    matrix, weight = (part.detach().numpy() for part in differences(g))
    if not len(weight):
        return f
    u, mass = cp.Variable(len(f)), np.ones(len(f)) if mass is None else mass.numpy()
    size = cp.norm(cp.vstack([part @ u for part in matrix]), axis=0)
    penalty = cp.huber(size, huber) / (2 * huber) if huber else size
    problem = cp.Problem(cp.Minimize(mass @ cp.square(u - f.numpy()) / 2 + lam * weight @ penalty))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return torch.from_numpy(u.value)
