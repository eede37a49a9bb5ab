"""From the objects people hold to a `Graph`. Other libraries' types are recognized without importing them."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._kernels import Layout
from . import checks
from .graph import Graph
from .topology import MAX_ENTRIES, Topology
from .tracing import eager, is_tracked, raw, untracked, value_range

GraphLike = Any
"""Whatever `as_graph` accepts."""
_KEPT_ENTRIES = 2**23
"""A full matrix's topology follows from its shape, and up to this size is kept for the next call."""


@eager
def as_graph(
    obj: GraphLike,
    weight: Any = None,
    num_nodes: int | None = None,
    *,
    batch: Any = None,
    directed: bool | None = None,
) -> Graph:
    """Convert to a `Graph`. Every function does this to its first argument.

    Takes an integer edge list with two rows; a dense, COO or CSR tensor (gradients reach its values); a dense
    `(B, n, n)` batch; a NumPy or SciPy matrix; a NetworkX graph (nodes in its own order, attribute `weight`);
    PyG's `Data` or `Batch` (`edge_weight`, never `edge_attr`); or a `torch_sparse.SparseTensor`.
    A matrix must be symmetric up to rounding unless `directed`. The other arguments are `Graph`'s, and
    override what `obj` holds.

    >>> ts.as_graph(torch.tensor([[0.0, 2.0], [2.0, 0.0]])).weight
    tensor([2., 2.])
    """
    if _is_edge_list(obj):
        return Graph(obj, weight, num_nodes, batch=batch, directed=bool(directed))
    g = obj if isinstance(obj, Graph) else _convert(obj, directed)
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
        g = Graph(edges, weight, size, batch=batch, directed=directed)
    return g


def graph_for_signal(obj: GraphLike, x: Any, weight: Any = None, batch: Any = None) -> Graph:
    """A bare edge list says nothing of trailing isolated nodes, so it takes its size from the signal."""
    sized = _is_edge_list(obj) and np.ndim(x) > 0
    return as_graph(obj, weight, len(x) if sized else None, batch=batch)


def _is_edge_list(obj: Any) -> bool:
    if isinstance(obj, np.ndarray):
        return obj.dtype.kind in "iu" and obj.ndim == 2 and len(obj) == 2 and obj.shape[1] != 2
    dense = isinstance(obj, Tensor) and obj.layout == torch.strided
    return dense and obj.dim() == 2 and len(obj) == 2 and not obj.is_floating_point() and obj.dtype != torch.bool


def _convert(obj: Any, directed: bool | None) -> Graph:
    libraries = _libraries(obj)
    if "networkx" in libraries:
        return _from_networkx(obj, obj.is_directed() if directed is None else directed)
    directed = bool(directed)
    if entries := sparse_entries(obj):
        return _from_entries(*entries, directed)
    if isinstance(obj, Tensor | np.ndarray):
        return _from_dense(checks.tensor("graph", obj), directed)
    if "torch_geometric" in libraries and getattr(obj, "edge_index", None) is not None:
        return Graph(obj.edge_index, obj.edge_weight, obj.num_nodes, batch=obj.batch, directed=directed)
    raise TypeError(
        f"cannot read a graph from {type(obj).__name__}: pass a Graph, an integer tensor of shape (2, m), "
        "an adjacency matrix, a NetworkX graph or PyG data with an edge_index"
    )


def _libraries(obj: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(obj).__mro__}


def sparse_entries(matrix: Any) -> tuple[Any, Any, tuple[int, ...]] | None:
    """The index, the values and the shape of any kind of sparse matrix."""
    if "scipy" in _libraries(matrix) and hasattr(matrix, "tocoo"):
        coo = matrix.tocoo()
        return np.stack([coo.row, coo.col]), coo.data, coo.shape
    if "torch_sparse" in _libraries(matrix):
        rows, columns, values = matrix.coo()
        return torch.stack([rows, columns]), values, matrix.sparse_sizes()
    if not isinstance(matrix, Tensor) or matrix.layout == torch.strided:
        return None
    if matrix.dim() != 2:
        raise ValueError(
            f"a sparse graph must be one matrix; only dense batches have shapes like {tuple(matrix.shape)}"
        )
    if matrix.layout == torch.sparse_csr:
        rows = torch.repeat_interleave(matrix.crow_indices().diff())
        return torch.stack([rows, matrix.col_indices()]), _CsrValues.apply(matrix), matrix.shape
    entries = matrix.to_sparse_coo().coalesce()
    return entries.indices(), entries.values(), matrix.shape


class _CsrValues(torch.autograd.Function):
    """`matrix.values()`, whose own backward in torch goes through a dense matrix."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        ctx.pattern = matrix.crow_indices(), matrix.col_indices(), matrix.shape
        return matrix.values().clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        starts, columns, shape = ctx.pattern
        return torch.sparse_csr_tensor(starts, columns, grad, shape, check_invariants=False)


def _from_networkx(graph: Any, directed: bool) -> Graph:
    position = {node: i for i, node in enumerate(graph)}
    edges = [(position[u], position[v], w) for u, v, w in graph.edges(data="weight", default=1.0)]
    if directed and not graph.is_directed():
        edges += [(j, i, w) for i, j, w in edges if i != j]
    tails, heads, weight = zip(*edges, strict=True) if edges else ((), (), ())
    return Graph(torch.tensor([tails, heads], dtype=torch.int64), weight, len(position), directed=directed)


def _check_square(shape: tuple[int, ...], dimensions: tuple[int, ...]) -> None:
    if len(shape) not in dimensions or shape[-1] != shape[-2]:
        raise ValueError(
            f"graph must be a square adjacency matrix or an integer edge list of shape (2, m); got shape {tuple(shape)}"
        )


def _from_dense(matrix: Tensor, directed: bool) -> Graph:
    _check_square(matrix.shape, (2, 3))
    if matrix.numel() > MAX_ENTRIES:
        raise ValueError(f"a dense graph of shape {tuple(matrix.shape)} is over 2**30 entries; pass a sparse one")
    checks.in_range("adjacency", matrix, 0)
    low, high = value_range(matrix) if matrix.numel() else (0, 0)
    # Zero entries have derivatives too, so a tracked matrix lists all of them.
    if low > 0 or is_tracked(matrix):
        listing = _kept_complete if matrix.numel() <= _KEPT_ENTRIES else _complete
        g = Graph._on(*listing(matrix.shape, matrix.device, directed), matrix.flatten().clone())
    else:
        place = matrix.flatten().nonzero()[:, 0]
        g = Graph._on(*_dense_listing(place, matrix.shape, directed), matrix.flatten()[place])
    if not directed and g._topology.num_pairs:
        plain = matrix.detach()
        if not plain.is_floating_point() or value_range(plain - plain.mT)[1] > 1e-5 * high:  # The quick test first.
            _check_symmetric(g)
    return g._shaped(matrix.shape[:-1])


@untracked()
def _dense_listing(place: Tensor, shape: torch.Size, directed: bool) -> tuple[Topology, Tensor]:
    """Of the entries at these places in a flattened matrix or stack."""
    n, size = max(shape[-1], 1), shape[:-1].numel()
    tails = place // n
    edge_index = torch.stack([tails, place - n * (tails - tails // n)])
    batch = torch.arange(size, device=place.device) // n if len(shape) == 3 else None
    return Topology(edge_index, size, batch, directed), edge_index


@untracked()
def _complete(shape: torch.Size, device: torch.device, directed: bool) -> tuple[Topology, Tensor]:
    """A stack repeats the listing of one matrix."""
    n, count = shape[-1], shape[:-2].numel()
    one, edges = _dense_listing(torch.arange(n * n, device=device), shape[-2:], directed)
    if len(shape) == 2:
        return one, edges
    members, pairs, is_loop = torch.arange(count, device=device)[:, None], one.num_pairs, edges[0] == edges[1]

    def repeated(block: Tensor, stride: Tensor | int) -> Tensor:
        out = one.kernels.empty(block, *block.shape[:-1], count, block.shape[-1])
        step = torch.as_tensor(stride, dtype=block.dtype, device=device)
        return torch.addcmul(block[..., None, :], members.to(block.dtype), step, out=out).flatten(-2)

    pair_of = repeated(one.pair_of + is_loop * pairs * (count - 1), torch.where(is_loop, n, pairs))
    layout = Layout(repeated(one.ends, n), pair_of, repeated(one.share, 0), one.repeats[:1].expand(len(pair_of)))
    return Topology(layout, count * n, members.repeat_interleave(n), directed), repeated(edges, n)


_kept_complete = lru_cache(maxsize=4)(_complete)


def _from_entries(index: Any, values: Any, shape: tuple[int, ...], directed: bool) -> Graph:
    _check_square(shape, (2,))
    if values is not None:
        checks.in_range("adjacency's values", values := checks.tensor("graph", values), 0)
    g = Graph(index, values, shape[0], directed=directed)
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
            "Symmetrize it with (A + A.T) / 2, or pass as_graph(A, directed=True)"
        )
