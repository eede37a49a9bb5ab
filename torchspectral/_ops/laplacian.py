"""The Laplacian as an operator, and its quadratic form."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .._autograd.weights import degrees
from .._compat import is_traced
from .._graph import DenseGraph, DenseTopology, Graph, GraphLike, as_graph, checks
from .._graph.convert import graph_for_signal
from .compiled import shapes
from .compiled.operators import compilable
from .host import public
from .normalize import Norm, Normalized, checked_settings, normalize, require_undirected, signal_dtype

MAX_DENSE_ENTRIES = 2**30


def _normalized(g: Graph, norm: Norm, tau: checks.Scalar, mass: Any, transposed: bool) -> Normalized:
    parts = normalize(g, norm, tau, mass)
    return replace(parts, power=1 - parts.power) if transposed else parts


@compilable(shapes.like("x"))
@public
def laplacian_product(g: Graph, x: Any, norm: Norm, tau: checks.Scalar, mass: Any, transposed: bool) -> Tensor:
    g, x = require_undirected(g)._core(), checks.tensor("x", x, g.device)
    parts, dtype = _normalized(g, norm, tau, mass, transposed), signal_dtype(g, x)
    return g._per_node(parts.apply(g._rows("x", x).to(parts.working_dtype(dtype))).to(dtype)).reshape(x.shape)


class LaplacianOperator:
    """What `laplacian` returns. It reads the graph's weights at every use."""

    _device = checks.HOST

    def __init__(self, g: Graph, norm: Norm, tau: checks.Scalar, mass: Any) -> None:
        self._graph, self._settings, self._transposed = g, (norm, tau, mass), False

    @property
    def shape(self) -> torch.Size:
        nodes = self._graph._node_shape
        return torch.Size((*nodes, nodes[-1]))

    @property
    def T(self) -> "LaplacianOperator":
        other = LaplacianOperator(self._graph, *self._settings)
        other._transposed, other._device = not self._transposed, self._device
        return other

    def _normalized(self, g: Graph) -> Normalized:
        return _normalized(g, *self._settings, self._transposed)

    def matmul(self, x: Any) -> Tensor:
        """`L @ x`, in the spelling that `torch.compile(fullgraph=True)` can follow.

        Args:
            x: a signal of shape `(n, ...)`.

        Returns:
            A signal like x, differentiable in x, the weights, `tau` and `mass`.

        >>> ts.laplacian(ts.graphs.path(2), "none").matmul(torch.tensor([1.0, 0.0]))
        tensor([ 1., -1.])
        """
        product = laplacian_product(self._graph, x, *self._settings, self._transposed)
        return product if self._device == checks.HOST else product.to(self._device)

    __matmul__ = matmul

    def _entries(self) -> tuple[Tensor, Tensor, Tensor]:
        parts = self._normalized(g := self._graph._core()._listed())
        (tails, heads), nodes = parts.topology.long_ends, torch.arange(g.num_nodes, device=g.device)
        diagonal = degrees(parts.topology, parts.weight) + (0 if parts.shift is None else parts.shift)
        rows, columns = torch.cat([tails, heads, nodes]), torch.cat([heads, tails, nodes])
        values = torch.cat([-parts.weight, -parts.weight, diagonal])
        if parts.mass is not None:
            values = values * parts.mass.pow(-parts.power)[rows] * parts.mass.pow(parts.power - 1)[columns]
        return g._callers_nodes(rows), g._callers_nodes(columns) % max(self.shape[-1], 1), values

    @public
    def to_dense(self) -> Tensor:
        """The matrix, of at most 2³⁰ entries (32,768 nodes)."""
        if self.shape.numel() > MAX_DENSE_ENTRIES:
            raise ValueError(f"a dense Laplacian of shape {tuple(self.shape)} is over 2**30 entries; use to_sparse()")
        if isinstance(g := self._graph._core(), DenseGraph):
            return _stacked(g._structure, self._normalized(g), g.dtype).view(self.shape)
        rows, columns, values = self._entries()
        values = values.to(g.dtype)
        flat = values.new_zeros(self.shape.numel()).scatter(0, rows * self.shape[-1] + columns, values)
        return flat.view(self.shape)

    @public
    def to_sparse(self) -> Tensor:
        """The matrix as a coalesced COO tensor with differentiable values."""
        return self._sparse(self._graph.dtype)

    def _sparse(self, dtype: torch.dtype) -> Tensor:
        rows, columns, values = self._entries()
        keys, order = (rows * self.shape[-1] + columns).sort()
        index = torch.stack(torch.unravel_index(keys, self.shape))
        values = values[order].to(dtype)
        return torch.sparse_coo_tensor(
            index, values, self.shape, device=index.device, is_coalesced=True, check_invariants=False
        )

    def __repr__(self) -> str:
        return f"laplacian({self._graph}, norm={self._settings[0]!r}){'.T' * self._transposed}"


def _stacked(topology: DenseTopology, parts: Normalized, dtype: torch.dtype) -> Tensor:
    (weight, shift, mass), working = parts.pencil(), parts.working_dtype(dtype)
    left, right = (topology.pad(mass.pow(exponent)).to(working) for exponent in (-parts.power, parts.power - 1))
    matrix, diagonal = (
        weight * -left[:, :, None] * right[:, None, :],
        topology.pad((topology.degrees(weight) + shift) / mass),
    )
    return torch.diagonal_scatter(matrix.to(dtype), diagonal.to(dtype), 0, 1, 2)


def laplacian(g: GraphLike, norm: Norm = "sym", *, tau: checks.Scalar = 0, mass: Any = None) -> LaplacianOperator:
    """The graph Laplacian, as an operator with `@`, `.T`, `.to_dense()` and `.to_sparse()`.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        norm: with `L = D − A`, `"none"` for L, `"sym"` for `D^-½ L D^-½`, `"rw"` for `D⁻¹ L` or `"col"` for `L D⁻¹`.
            A degree of 0 is read as 1.
        tau: at least 0; `τI` is added to both L and D.
        mass: `(n,)` positive numbers, or a diagonal matrix M. It takes the place of `norm` and gives `M⁻¹ L`.

    Returns:
        An `(n, n)` operator on signals of shape `(n, ...)`, which `torch.save` can store. Its products are
        differentiable in the signal, the weights, `tau` and `mass`.

    >>> ts.laplacian(ts.graphs.path(3), "none") @ torch.tensor([1.0, 0.0, 0.0])
    tensor([ 1., -1.,  0.])
    """
    return LaplacianOperator(as_graph(g), norm, tau, mass) if is_traced() else _checked_laplacian(g, norm, tau, mass)


@public
def _checked_laplacian(g: GraphLike, norm: Norm, tau: checks.Scalar, mass: Any) -> LaplacianOperator:
    # Checked here, rather than at first use. Only tensors can change, and `torch.load` opens no other arrays.
    core = (g := require_undirected(as_graph(g)))._core()
    masses = checked_settings(core, norm, tau, mass)[1]
    mass = mass if masses is None or isinstance(mass, Tensor) else core._per_node(masses)
    return LaplacianOperator(g, norm, tau if isinstance(tau, Tensor) else float(tau), mass)


@public
def dirichlet_energy(g: GraphLike, x: Any, norm: Norm = "none", *, tau: checks.Scalar = 0) -> Tensor:
    """`xᵀ L x` for each column of x, and for each graph of a batch.

    For `"none"` that is `Σ w_ij (x_i − x_j)²` over the edges. Differentiable in x, the weights and `tau`.

    >>> ts.dirichlet_energy(ts.graphs.path(3), torch.tensor([0.0, 1.0, 3.0]))
    tensor(5.)
    """
    g = require_undirected(graph_for_signal(g, x))
    x = checks.tensor("x", x, g.device)
    # The terms of the sum cancel for smooth or offset signals, so they are formed in float64.
    rows = g._rows("x", x).double()
    energy = g._members.sum(rows * normalize(g, norm, tau).apply(rows))
    return g._per_graph(energy.reshape(len(energy), *x.shape[len(g._node_shape) :])).to(signal_dtype(g, x))
