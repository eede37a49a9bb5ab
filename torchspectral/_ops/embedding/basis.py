"""Eigenpairs that are kept, to filter many signals."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._compat import is_tracked, keepable, untracked
from ..._graph import Graph, GraphLike, Segments, checks, read_graph
from ..._graph.call import Call, Recordable, recordable
from ..._graph.segments import EqualSegments
from ..channels import Channels
from ..compiled.operators import compilable
from ..diffusion.responses import Response, checked_response, derivatives_at
from ..host import public
from ..normalize import Norm, require_undirected
from .eigenpairs import Decomposition, apply_function, within_size


class Eigenbasis(Recordable):
    """What `eigenbasis` returns: a snapshot of k eigenpairs, which `torch.save` can store.

    Attributes:
        values: for reading; `(k,)`, or `(B, k)` for a batch, as from `eigenpairs`.
        vectors: `(n, k)`, or `(B, n, k)` for a dense batch.
    """

    def __init__(self, g: Graph, found: Decomposition, norm: Norm) -> None:
        self._norm = norm
        whole, (self.values, self.vectors) = g if g._view is None else g._view.graph, found.as_given(g)
        self._batch, self._mask = whole.batch if len(g._node_shape) == 1 else None, whole.mask
        vectors = found.vectors
        self._right, self._left = (
            g._per_node(rows).flatten(0, -2)
            for rows in (vectors, found.parts.scale(vectors, 2 * found.parts.power - 1))
        )
        self._matrix, self._has_ties = found.matrix, found.has_ties
        self._is_widened = found.is_widened
        self._lay_out()

    @property
    def _device(self) -> torch.device:
        """Where results go if the host computes them."""
        return self.vectors.device if self._right.is_cpu else checks.HOST

    @_device.setter
    def _device(self, device: torch.device) -> None:
        self.values, self.vectors = self.values.to(device), self.vectors.to(device)

    @untracked()
    def _lay_out(self) -> None:
        shape, device = tuple(self.vectors.shape[:-1]), self._right.device
        self._nodes = Graph(torch.zeros(2, 0, dtype=torch.int64, device=device), None, len(self._right))._shaped(shape)
        count = len(self._matrix)
        self._members = EqualSegments(count, shape[-1], device) if self._batch is None else Segments(self._batch, count)

    def _gains(self, response: Response) -> list[Tensor]:
        """As `derivatives_at`. Padding takes the first value, where a response is sure to be finite if it is at all."""
        values = self._matrix.diagonal(0, 1, 2)
        if len(values) > 1 or self._mask is not None:
            values = values.where(values.cummax(1).values == values, values[:, :1])
        return derivatives_at(response, values, self._has_ties and is_tracked(self._matrix), self._is_widened)

    def _signal(self, x: Any) -> Channels:
        signal = Channels(self._nodes, "x", x)
        signal.dtype = signal.rows.dtype if signal.rows.is_floating_point() else self.vectors.dtype
        return signal

    def _filtered(self, signal: Channels, response: Response) -> Tensor:
        dtype = torch.promote_types(signal.dtype, self._right.dtype)
        rows = signal.rows if self._mask is None else signal.rows.where(self._mask.view(-1, 1), 0)
        along = self._members.gram(self._left.to(dtype), rows.to(dtype))
        along = apply_function(self._matrix, self._gains(response), along.double())
        return signal.finish(self._members.combine(self._right.to(dtype), along))

    @public
    def filter(self, x: Any, fn: Callable[[Tensor], Tensor]) -> Tensor:
        """`V fn(Λ) V⁺ x`, where `V⁺` projects onto the vectors in their own inner product. The rest of x is dropped.

        Args:
            x: a signal of shape `(n, ...)`, or `(B, n, ...)` for a dense batch.
            fn: maps `(N,)` eigenvalues, one by one, to gains `(N,)` or `(N, channels)`.

        Returns:
            A signal like x. It is differentiable in x, whatever `fn` uses, and whatever the basis was made from.

        >>> ts.eigenbasis(ts.graphs.path(3), 1, "none").filter(torch.tensor([3.0, 0.0, 0.0]), torch.ones_like)
        tensor([1., 1., 1.])
        """
        signal = self._signal(x)
        return self._filtered(signal, checked_response(fn, signal.dtype, signal.flatten_channels))

    def heat(self, x: Any, t: checks.Scalar) -> Tensor:
        """`V exp(−t Λ) V⁺ x`, at the cost of two matrix products.

        Args:
            x: a signal of shape `(n, ...)`, or `(B, n, ...)` for a dense batch.
            t: the time, at least 0, as a scalar or one per channel.

        Returns:
            A signal like x. It is differentiable in x, t, and whatever the basis was made from.

        >>> ts.eigenbasis(ts.graphs.path(2), 2).heat(torch.tensor([1.0, 0.0]), 0.5)
        tensor([0.6839, 0.3161])
        """
        return basis_heat(self, x, t)

    @public
    def diagonal(self, fn: Callable[[Tensor], Tensor]) -> Tensor:
        """`Σ_i fn(λ_i) v_i²` at each node. With `exp(−t λ)` it is the heat kernel signature.

        Args:
            fn: maps `(N,)` eigenvalues, one by one, to gains `(N,)` or `(N, ...)`.

        Returns:
            `(n,)` or `(n, ...)`, differentiable in whatever `fn` uses, and whatever the basis was made from.

        >>> ts.eigenbasis(ts.graphs.path(3), 3, "none").diagonal(lambda values: values)
        tensor([1., 2., 1.])
        """
        shapes = []

        def flattened(_: str, gains: Tensor) -> Tensor:
            shapes.append(gains.shape[1:])
            return gains.reshape(len(gains), -1)

        gains, *slopes = self._gains(checked_response(fn, self.vectors.dtype, flattened))
        members, vectors = self._members, self._right
        result = members.combine(vectors.square(), gains)
        if slopes:  # The terms of `apply_function`, which are 0 but carry derivatives.
            coupled = members.combine(vectors, self._matrix - self._matrix.diagonal(0, 1, 2).diag_embed())
            result = result + members.combine(vectors * coupled, slopes[0]) + members.combine(coupled**2, slopes[1] / 2)
        return result.to(self.vectors.dtype).reshape(self.vectors.shape[:-1] + shapes[0])

    def _as_call(self) -> Call:
        names = (
            "values",
            "vectors",
            "_right",
            "_left",
            "_matrix",
            "_batch",
            "_mask",
            "_norm",
            "_has_ties",
            "_is_widened",
        )
        return Call("stored_basis", (), {name: getattr(self, name) for name in names})

    def to(self, target: torch.device | str | torch.dtype) -> "Eigenbasis":
        """The basis on another device, or in another floating-point type."""
        if isinstance(target, torch.dtype) and not target.is_floating_point:
            raise TypeError(f"an Eigenbasis needs a floating-point type, got {target}")
        other, is_type = copy.copy(self), isinstance(target, torch.dtype)
        other.values, other.vectors = self.values.to(target), self.vectors.to(target)
        if not isinstance(target, torch.dtype) and not checks.has_float64(torch.device(target)):
            target = checks.HOST
        # Half precision computes in float32.
        wide = torch.promote_types(target, torch.float32) if isinstance(target, torch.dtype) else target
        other._right, other._left = self._right.to(wide), self._left.to(wide)
        if not is_type:
            other._matrix = self._matrix.to(target)
            other._batch, other._mask = (t if t is None else t.to(target) for t in (self._batch, self._mask))
            other._lay_out()
        return other

    def __copy__(self) -> "Eigenbasis":
        other = object.__new__(Eigenbasis)
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        tensors = {name: getattr(self, name).detach() for name in ("values", "vectors", "_right", "_left", "_matrix")}
        return {"format": 1, **tensors, "_batch": self._batch, "_mask": self._mask, "_norm": self._norm}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state.pop("format")) != 1:
            raise ValueError(f"this Eigenbasis was saved in format {version}; upgrade torchspectral to open it")
        vars(self).update(state, _has_ties=False, _is_widened=False)
        self._lay_out()

    def __repr__(self) -> str:
        return f"Eigenbasis(vectors={tuple(self.vectors.shape)}, dtype={self.vectors.dtype})"


@recordable
def stored_basis(**parts: Any) -> Eigenbasis:
    basis = object.__new__(Eigenbasis)
    vars(basis).update(parts)
    basis._lay_out()
    return basis


@compilable(lambda a: [(a.x.shape, a.x.dtype if a.x.is_floating_point() else a.basis.kwargs["vectors"].dtype)])
@public
def basis_heat(basis: Eigenbasis, x: Any, t: checks.Scalar) -> Tensor:
    time = (signal := basis._signal(x)).per_channel("t", t)
    return basis._filtered(signal, lambda values: (-time * values).exp())


Eigenbasis.__module__ = "torchspectral"  # Saved files name it, so they open wherever this file moves.


@public
@keepable()
def eigenbasis(
    g: GraphLike,
    k: int,
    norm: Norm = "sym",
    *,
    skip_null: bool = False,
    init: Any = None,
    tol: float | None = None,
    tau: checks.Scalar = 0,
    mass: Any = None,
) -> Eigenbasis:
    """The k lowest pairs `L v = λ v`, kept so that each later filter costs two matrix products.

    It is a snapshot, which later changes to the weights do not reach. If the weights need a gradient, make one at each
    step; otherwise one serves any number of steps.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        k: the number of pairs, at most the number of nodes.
        norm, skip_null, init, tol, tau, mass: as for `eigenpairs`.

    Returns:
        An `Eigenbasis`, with `values`, `vectors`, `filter`, `heat` and `diagonal`. Gradients reach the weights, `tau`
        and `mass`; through the three methods they are exact at repeated eigenvalues too, unless k cuts an eigenspace.

    >>> basis = ts.eigenbasis(ts.graphs.cycle(100), 9)
    >>> basis.heat(torch.randn(100, 4), torch.tensor([1.0, 10, 100, 1000])).shape
    torch.Size([100, 4])
    """
    g = require_undirected(read_graph(g))
    found = Decomposition.for_filters(
        g, within_size(g, k), norm, skip_null=skip_null, init=init, tol=tol, tau=tau, mass=mass
    )
    return Eigenbasis(g, found, norm)
