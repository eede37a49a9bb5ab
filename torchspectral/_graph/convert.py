"""From the objects people hold to a `Graph`. Other libraries' types are recognized without importing them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from .._compat import eager, is_traced, is_tracked, keepable, raw, untracked, value_range
from .._kernels import kernels_for, thresholds_for
from . import checks
from .call import Call, frozen, recordable
from .dense_graph import DenseGraph, matrix_entries
from .graph import Graph, checked_mask, deferred
from .matrices import split_matrices
from .sparse import libraries, sparse_entries
from .topology import MAX_ENTRIES, Topology


class _SciPyMatrix(Protocol):
    def tocoo(self) -> Any: ...


class _TorchSparseTensor(Protocol):
    def sparse_sizes(self) -> Any: ...


class _NetworkXGraph(Protocol):
    def is_multigraph(self) -> bool: ...


class _PyGData(Protocol):
    def is_edge_attr(self, key: str) -> bool: ...


GraphLike = (
    Graph
    | Tensor
    | np.ndarray
    | Sequence[Sequence[float]]
    | _SciPyMatrix
    | _TorchSparseTensor
    | _NetworkXGraph
    | _PyGData
)
"""Whatever `as_graph` accepts."""
_FLOAT32_SUM = 1e30
"""Larger entries may overflow a float32 sum."""
_PYG_KEYS = "edge_index", "adj_t"


@recordable
def as_graph(
    obj: GraphLike,
    weight: Any = None,
    num_nodes: int | None = None,
    *,
    batch: Any = None,
    directed: bool | None = None,
    mask: Any = None,
) -> Graph:
    """Convert to a `Graph`. Every function does this to its first argument.

    Args:
        obj: one of
            an edge list of shape `(2, m)` or `(m, 2)`, or a list of pairs;
            an adjacency matrix: a dense, COO or CSR tensor, a NumPy or SciPy matrix or a `torch_sparse.SparseTensor`;
            a dense batch of shape `(B, n, n)`;
            a NetworkX graph, with nodes in its own order and the edge attribute `weight`;
            PyG's `Data` or `Batch`, with `edge_index` or `adj_t`, and `edge_weight` or `weight`, never `edge_attr`.
        weight: `(m,)`, in place of the weights that `obj` holds.
        num_nodes: in place of the size of `obj`.
        batch: `(n,)`, the graph that each node belongs to.
        directed: True reads entry `(i, j)` as an arc from i to j. Otherwise a matrix must be symmetric up to rounding;
            with False it may also be triangular, listing each edge once.
        mask: booleans of shape `(n,)`, or `(B, n)` for a dense batch, as PyG's `to_dense_batch` gives them. Nodes
            outside it take no part, and get zeros.

    Returns:
        The graph. Gradients reach `weight`, or the values of a tensor.

    >>> ts.as_graph(torch.tensor([[0.0, 2.0], [2.0, 0.0]])).weight
    tensor([2., 2.])
    """
    if is_traced():  # The weights stay the caller's, and a matrix is copied.
        settings = {"batch": frozen(batch), "directed": directed, "mask": frozen(mask)}
        return Graph(Call("as_graph", (obj.clone() if isinstance(obj, Tensor) else obj, weight, num_nodes), settings))
    return _as_graph(obj, weight, num_nodes, batch, directed, mask)


@eager
def _as_graph(obj: GraphLike, weight: Any, num_nodes: Any, batch: Any, directed: bool | None, mask: Any) -> Graph:
    if _is_edge_list(obj):
        return Graph(obj, weight, num_nodes, batch=batch, directed=bool(directed), mask=mask)
    g = obj if isinstance(obj, Graph) else _convert(obj, directed, mask)
    if weight is not None:
        g = g.with_weight(weight)
    if num_nodes not in (None, g.num_nodes) or batch is not None or directed not in (None, g.directed):
        size = g.num_nodes if num_nodes is None else num_nodes
        batch, directed = g.batch if batch is None else batch, g.directed if directed is None else directed
        edges, weight = g.edge_index, g._weight
        if isinstance(obj, Tensor) and batch is not None and np.shape(batch) == (g.num_nodes,):
            # A matrix may list the zeros between its blocks, which are no edges.
            owners = checks.index_tensor("batch", batch, g.device)[edges]
            kept = (owners[0] == owners[1]) | (g.weight.detach().flatten() > 0)
            edges, weight = edges[:, kept], g.weight[kept]
        g = Graph(edges, weight, size, batch=batch, directed=directed, mask=g._selected)
    if mask is not None and (g is obj or g._selected is None):
        selected, g = checked_mask(mask, g._node_shape, g.device), g._listed()
        g._selected = selected if g._selected is None else selected & g._selected
        vars(g).pop("_inside", None)
    return g


@partial(deferred, copies=False)
def read_graph(obj: GraphLike, weight: Any = None, num_nodes: int | None = None, batch: Any = None) -> Graph:
    """The graph that a function works on: without the nodes outside the mask."""
    return as_graph(obj, weight, num_nodes, batch=batch)._core()


@partial(deferred, copies=False)
def graph_for_signal(obj: GraphLike, x: Any, weight: Any = None, batch: Any = None) -> Graph:
    """A bare edge list says nothing of trailing isolated nodes, so it takes its size from the signal."""
    sized = _is_edge_list(obj) and np.ndim(x) > 0
    return read_graph(obj, weight, len(x) if sized else None, batch)


def _is_edge_list(obj: Any) -> bool:
    """By its shape alone, but for 2 × 2, where integers are edges in a tensor and ambiguous in an array."""
    if checks.is_tuple_list(obj):
        return True
    if (
        not isinstance(obj, Tensor | np.ndarray | list | tuple)
        or getattr(obj, "layout", torch.strided) != torch.strided
    ):
        return False
    values = obj if isinstance(obj, Tensor | np.ndarray) else checks.tensor("graph", obj)
    if values.shape != (2, 2):
        return values.ndim == 2 and 2 in values.shape
    values = checks.tensor("graph", values)
    is_whole = not values.is_floating_point() and values.dtype != torch.bool
    if is_whole and not isinstance(obj, Tensor):
        raise ValueError(
            "an integer 2 × 2 array is ambiguous: it may be an adjacency matrix or two edges. Pass floats for a "
            "matrix, or a list of tuples for edges"
        )
    return is_whole


def _convert(obj: Any, directed: bool | None, mask: Any) -> Graph:
    if "networkx" in libraries(obj) and hasattr(obj, "edges"):
        return _from_networkx(obj, obj.is_directed() if directed is None else directed)
    if entries := sparse_entries(obj):
        return _from_entries(*entries, directed)
    if isinstance(obj, Tensor | np.ndarray):
        return _from_dense(checks.tensor("graph", obj), directed, mask)
    if "torch_geometric" in libraries(obj) and any(getattr(obj, key, None) is not None for key in _PYG_KEYS):
        return _from_pyg(obj, bool(directed))
    raise TypeError(
        f"cannot read a graph from {type(obj).__name__}: pass a Graph, an edge list of shape (2, m) or (m, 2), "
        "an adjacency matrix, a NetworkX graph or PyG data with an edge_index"
    )


def _from_pyg(data: Any, directed: bool) -> Graph:
    edges, stored = data.edge_index, None
    if edges is None:
        if (entries := sparse_entries(data.adj_t)) is None:
            raise TypeError("adj_t must be sparse")
        edges, stored = entries.index.flip(0), entries.values
    weight, named = data.edge_weight, getattr(data, "weight", None)  # PyG's `from_networkx` gives the second.
    if weight is None and isinstance(named, Tensor) and named.shape in ((m := edges.shape[1],), (m, 1)):
        if m == data.num_nodes:
            raise ValueError(
                f"data.weight is ambiguous: there are {m} nodes and {m} edges. Set data.edge_weight to it, or to ones"
            )
        weight = named
    return Graph(edges, stored if weight is None else weight, data.num_nodes, batch=data.batch, directed=directed)


def _from_networkx(graph: Any, directed: bool) -> Graph:
    position = {node: i for i, node in enumerate(graph)}
    edges = [(position[u], position[v], w) for u, v, w in graph.edges(data="weight")]
    if directed and not graph.is_directed():
        edges += [(j, i, w) for i, j, w in edges if i != j]
    tails, heads, given = zip(*edges, strict=True) if edges else ((), (), ())
    is_weighted = any(w is not None for w in given)
    weight = np.array([1 if w is None else w for w in given]) if is_weighted else torch.ones(len(given))
    return Graph(torch.tensor([tails, heads], dtype=torch.int64), weight, len(position), directed=directed)


def _check_square(shape: tuple[int, ...], dimensions: tuple[int, ...]) -> None:
    if len(shape) not in dimensions or shape[-1] != shape[-2]:
        raise ValueError(
            f"graph must be a square matrix, or an edge list of shape (2, m) or (m, 2); got shape {tuple(shape)}"
        )


@keepable()
def _from_dense(matrix: Tensor, directed: bool | None, mask: Any) -> Graph:
    _check_square(matrix.shape, (2, 3))
    if matrix.numel() > MAX_ENTRIES:
        raise ValueError(f"a dense graph of shape {tuple(matrix.shape)} is over 2**30 entries; pass a sparse one")
    shape = tuple(matrix.shape[:-1])
    if mask is not None:
        inside = (mask := checked_mask(mask, shape, matrix.device)).view(shape)
        matrix = matrix.masked_fill(~(inside[..., None] & inside[..., None, :]), 0)
    low, high = checks.in_range("adjacency", matrix, 0)
    if directed is False and high > 0 and low == 0:
        above, below = (value_range(half)[1] > 0 for half in (matrix.triu(1), matrix.tril(-1)))
        if above != below:
            half = matrix.triu(1) if above else matrix.tril(-1)
            matrix = (matrix.triu() if above else matrix.tril()) + half.mT
    # Zero entries have derivatives too, so a tracked matrix lists all of them.
    is_full = low > 0 or is_tracked(matrix)
    fill = thresholds_for(kernels_for(matrix)).dense_fill
    if not directed and high > 0 and (is_full or matrix.count_nonzero() > fill * matrix.numel()):
        is_narrow = matrix.is_floating_point() and matrix.dtype != torch.float64 and high < _FLOAT32_SUM
        stack = matrix.reshape(-1, *matrix.shape[-2:]).to(torch.float32 if is_narrow else torch.float64)
        skews: list[float] = []
        g: Graph = DenseGraph(
            *split_matrices(stack, skews.append), shape, mask, "all" if is_full else "nonzero", matrix.dtype
        )
        if max(skews) > 1e-5 * high:  # The quick test first.
            _check_symmetric(_listed_matrix(matrix, is_full, False))
        return g
    g = _listed_matrix(matrix, is_full, bool(directed))
    if not directed and g._topology.num_pairs:
        _check_symmetric(g)
    return g


def _listed_matrix(matrix: Tensor, is_full: bool, directed: bool) -> Graph:
    with untracked():
        n, size = max(matrix.shape[-1], 1), matrix.shape[:-1].numel()
        place = torch.arange(matrix.numel(), device=matrix.device) if is_full else matrix.flatten().nonzero()[:, 0]
        edges = matrix_entries(place, n)
        batch = torch.arange(size, device=place.device) // n if matrix.dim() == 3 else None
    g = Graph._on(Topology(edges, size, batch, directed), edges, matrix.flatten().index_select(0, place))
    return g._shaped(tuple(matrix.shape[:-1]))


def _from_entries(index: Any, values: Any, shape: tuple[int, ...], directed: bool | None) -> Graph:
    _check_square(shape, (2,))
    if values is not None:
        checks.in_range("adjacency's values", values := checks.tensor("graph", values), 0)
    g = Graph(checks.tensor("graph", index), values, shape[0], directed=bool(directed))
    if directed is False:
        (tails, heads), present = g.edge_index, g.weight.detach().flatten() > 0
        above, below = (bool((side & present).any()) for side in (tails < heads, tails > heads))
        if above != below:  # Zeros that the other triangle stores would halve the weights.
            kept = tails <= heads if above else tails >= heads
            return g if kept.all() else Graph(g.edge_index[:, kept], g.weight[kept], shape[0])
    if not directed and g._topology.num_pairs:
        _check_symmetric(g)
    return g


def _check_symmetric(g: Graph) -> None:
    topology, weight = g._topology, g._listed_weight().detach()
    signed = weight * (g.edge_index[1].long() - g.edge_index[0]).sign()
    blank = weight.new_zeros(topology.num_pairs + g.num_nodes)
    skew, total = (blank.scatter_add(0, topology.pair_of, w) for w in (signed, weight))
    slack = max(1e-5, torch.finfo(g.dtype).eps)
    excess = skew.abs() - slack * (total + total.max())
    if value_range(excess)[1] > 0:
        with untracked():
            worst = raw(excess).reshape(-1).argmax() % len(blank)
            i, j = topology.ends[:, worst.clamp(max=topology.num_pairs - 1)].tolist()
        raise ValueError(
            f"the adjacency matrix is not symmetric: entries ({i}, {j}) and ({j}, {i}) differ. "
            "Symmetrize it with (A + A.T) / 2, or use as_graph with directed=True for arcs, or with directed=False "
            "for a triangular matrix"
        )
