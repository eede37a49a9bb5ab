"""Degrees, incidence and components, and graphs derived from a graph."""

import torch
from torch import Tensor

from .._autograd.constant import label_components
from .._graph import Graph, GraphLike, as_graph, checks
from .._graph.tracing import eager
from .normalize import degree_of, require_undirected


@eager
def degree(g: GraphLike) -> Tensor:
    """`Σ_j A_ij` for each node: a self loop counts once, and a directed graph gives out-degrees.

    >>> ts.degree(ts.graphs.path(3))
    tensor([1., 2., 1.])
    """
    g = as_graph(g)
    return g._per_node(degree_of(g).to(g.dtype))


@eager
def incidence(g: GraphLike) -> Tensor:
    """The signed incidence matrix B with `L = Bᵀ diag(g.weight) B`, as a sparse `(m, n)` COO tensor.

    The row of a listed entry `(i, j)` has +1 at i and −1 at j, or `±√½` if the pair is listed in both
    directions. A self loop has an empty row.

    >>> ts.incidence(ts.graphs.path(3)).to_dense()
    tensor([[ 1., -1.,  0.],
            [ 0.,  1., -1.]])
    """
    g = require_undirected(as_graph(g))
    rows = (g.edge_index[0] != g.edge_index[1]).nonzero()[:, 0]
    size = g._topology.share[rows].double().sqrt().to(g.dtype)
    index = torch.stack([rows.repeat(2), g.edge_index[:, rows].flatten().long()])
    shape = g.num_edges, g.num_nodes
    return torch.sparse_coo_tensor(index, torch.cat([size, -size]), shape, check_invariants=False).coalesce()


@eager
def components(g: GraphLike) -> Tensor:
    """Each node's connected component along the positive weights, numbered in order of first node.

    The numbers run on through a batch, so no two graphs share one.

    >>> ts.components(ts.Graph(torch.tensor([[0], [2]]), num_nodes=4))
    tensor([0, 1, 0, 2])
    """
    g = require_undirected(as_graph(g))
    return g._per_node(label_components(g._topology, g._merged_weight()[0]))


@eager
def add_self_loops(g: GraphLike, weight: checks.Scalar = 1) -> Graph:
    """Append a loop of `weight` for every node that lists none, as GCN does. Existing loops are kept.

    >>> ts.degree(ts.add_self_loops(ts.graphs.path(3)))
    tensor([2., 3., 2.])
    """
    g = as_graph(g)
    edges, fill = g.edge_index.long(), checks.scalar("weight", weight, g.device, 0)
    looped = torch.zeros(g.num_nodes, dtype=torch.bool, device=g.device).index_fill(
        0, edges[0, edges[0] == edges[1]], True
    )
    bare = (~looped).nonzero()[:, 0]
    listed = None
    if g._weight is not None or isinstance(weight, Tensor) or weight != 1:
        dtype = (
            weight.dtype if g._weight is None and torch.is_tensor(weight) and weight.is_floating_point() else g.dtype
        )
        listed = torch.cat([g._listed_weight(), fill.expand(len(bare))]).to(dtype)
    edge_index = torch.cat([edges, bare.expand(2, -1)], 1)
    return Graph(edge_index, listed, g.num_nodes, batch=g.batch, directed=g.directed)._shaped(g._node_shape)


@eager
def density_normalize(g: GraphLike, alpha: checks.Scalar) -> Graph:
    """Coifman and Lafon's `w_ij / (d_i d_j)^alpha`, for `alpha ≥ 0`. Differentiable in the weights and `alpha`.

    At `alpha=1` the random-walk Laplacian of points on a manifold no longer depends on their density.

    >>> ts.density_normalize(ts.graphs.path(3), 1).weight
    tensor([0.5000, 0.5000])
    """
    g = require_undirected(as_graph(g))
    alpha, degree = checks.scalar("alpha", alpha, g.device, 0), degree_of(g)
    factor = degree.where(degree > 0, 1.0).pow(-alpha) * ((degree > 0) | (alpha == 0))
    tails, heads = g.edge_index.long()
    return g.with_weight((g._listed_weight() * factor[tails] * factor[heads]).to(g.dtype))
