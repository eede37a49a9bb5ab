"""The locally biased vector of Mahoney, Orecchia and Vishnoi."""

import math
from typing import Any

import torch
from torch import Tensor

from ..._autograd.solve import shifted_solve
from ..._autograd.weights import merged_weight
from ..._compat import is_tracked
from ..._graph import Graph, GraphLike, checks, read_graph
from ..electrical.circuit import Circuit
from ..embedding.eigenpairs import eigenpairs
from ..host import public
from ..normalize import degree_of, require_undirected
from ..parts import member_by_member, node_set

_NEAREST, _FARTHEST = 1e-7, 1e9
"""How close to λ₂ the search for γ goes, relatively, and how far below it."""


class _Problem:
    """Vectors are orthogonal to the constant, and of unit length, in the inner product of D."""

    def __init__(self, g: Graph, amounts: Tensor) -> None:
        self.graph, degree = g.to(torch.float64), degree_of(g)
        self.mass = degree.where(degree > 0, 1.0)
        if amounts.min() == amounts.max():
            raise ValueError("seeds must single out some nodes of the graph, but all have the same share")
        self.seed = self.unit(amounts)

    def dot(self, y: Tensor, x: Tensor) -> Tensor:
        return (self.mass * y) @ x

    def unit(self, x: Tensor) -> Tensor:
        x = x - self.mass @ x / self.mass.sum()
        return x / self.dot(x, x).sqrt()

    def resolve(self, gamma: Tensor, x: Tensor) -> Tensor:
        """`(L − γ D)⁺ D x`."""
        g, rhs, shift = self.graph, (self.mass * x)[:, None], -gamma * self.mass
        y = (
            Circuit(g, 1e-12, shift, by_degree=True).solve(rhs)
            if gamma <= 0
            else shifted_solve(g._topology, False, merged_weight(g)[0], shift, rhs)
        )
        return y[:, 0] - self.mass @ y[:, 0] / self.mass.sum()

    def correlation(self, x: Tensor) -> Tensor:
        return self.dot(x, self.seed).square() / self.dot(x, x)

    def by_gamma(self, gamma: Tensor) -> Tensor:
        if gamma >= 0 and gamma >= (gap := eigenpairs(self.graph, 2, "rw", tol=1e-6)[0][1]):
            raise ValueError(f"gamma must be below the second eigenvalue, {gap:.6g}; got {gamma:.6g}")
        return self.unit(self.resolve(gamma, self.seed))

    def by_kappa(self, kappa: Tensor) -> Tensor:
        from scipy.optimize import brentq

        values, vectors = eigenpairs(self.graph, 2, "rw")
        gap, fiedler = values[1].detach(), vectors[:, 1]
        if self.correlation(fiedler) >= kappa:
            return fiedler * self.dot(fiedler, self.seed).sign().where(self.dot(fiedler, self.seed) != 0, 1)

        @torch.no_grad()
        def surplus(log_distance: float) -> float:
            return float(self.correlation(self.resolve(gap - math.exp(log_distance), self.seed)) - kappa)

        low, high = math.log(_NEAREST * (float(gap) or 1e-5)), math.log(_FARTHEST)
        if surplus(high) <= 0:
            return self.seed
        # A γ below 0 is the common case, and needs no indefinite solve.
        if gap > 0 and surplus(middle := math.log(gap) + 1e-12) < 0:
            low = middle
        elif surplus(low) >= 0:
            return self._with_fiedler(self.unit(self.resolve(values[1] - math.exp(low), self.seed)), fiedler, kappa)
        gamma = gap - math.exp(brentq(surplus, low, high, xtol=1e-11))
        for _ in range(2 * (is_tracked(self.seed) or is_tracked(kappa))):  # Newton steps of length 0 carry derivatives.
            x = self.resolve(gamma, self.seed)
            change, value = self.resolve(gamma, x), self.correlation(x)
            slope = (
                2
                * value
                * (self.dot(change, self.seed) / self.dot(x, self.seed) - self.dot(change, x) / self.dot(x, x))
            )
            step = (value - kappa) / slope
            gamma = gamma - (step - step.detach())
        return self.unit(self.resolve(gamma, self.seed))

    def _with_fiedler(self, x: Tensor, fiedler: Tensor, kappa: Tensor) -> Tensor:
        """Even at γ = λ₂ the constraint is slack, since the seeds miss this Fiedler vector. It fills the slack."""
        rest, part = fiedler - self.dot(fiedler, x) * x, kappa / self.correlation(x)
        return part.sqrt() * x + (1 - part).sqrt() * self.unit(rest) if self.dot(rest, rest) > 1e-6 else x


@public
def locally_biased_vector(
    g: GraphLike, seeds: Any, *, gamma: checks.Scalar | None = None, kappa: checks.Scalar | None = None
) -> Tensor:
    """The smoothest x with `xᵀ D x = 1` and `x ⊥ D 1` that has `(xᵀ D s)² ≥ kappa`, for the seeds' normalized vector s.

    It is `(L − gamma D)⁺ D s`, normalized, for one `gamma < λ₂`, or the Fiedler vector.
    Pass `kappa` in `[0, 1]` or `gamma`.
    Differentiable in the weights, the seeds' amounts and either parameter. A graph of a batch without seeds gets zeros.

    >>> ts.locally_biased_vector(ts.graphs.dumbbell(3), 0, kappa=0.3).sign()
    tensor([ 1.,  1.,  1., -1., -1., -1.])
    """
    g = require_undirected(read_graph(g))
    if (gamma is None) == (kappa is None):
        raise ValueError("pass exactly one of gamma and kappa")
    value = checks.scalar("gamma", gamma, g.device) if kappa is None else checks.scalar("kappa", kappa, g.device, 0, 1)
    nodes, shares = node_set(g, "seeds", seeds)
    amounts = shares.new_zeros(g.num_nodes).index_put((nodes,), shares)

    def find(member: Graph, own: Tensor | slice) -> Tensor:
        if not amounts[own].any():
            return amounts[own]
        problem = _Problem(member, amounts[own])
        return problem.by_gamma(value) if kappa is None else problem.by_kappa(value)

    return g._per_node(member_by_member(g, find, torch.float64).to(g.dtype))
