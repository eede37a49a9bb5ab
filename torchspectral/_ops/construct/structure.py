"""Degrees, incidence and components, and graphs derived from a graph."""

import torch
from torch import Tensor

from ..._autograd.constant import label_components
from ..._autograd.weights import merged_weight, structure_of
from ..._compat import untracked
from ..._graph import DenseGraph, Graph, GraphLike, as_graph, checks, read_graph
from ..._graph.graph import deferred
from ..compiled import shapes
from ..compiled.operators import compilable
from ..host import public
from ..normalize import degree_of, require_undirected


@compilable(shapes.per_node())
@public
def degree(g: GraphLike) -> Tensor:
    """`Σ_j A_ij` for each node: a self loop counts once, and a directed graph gives out-degrees.

    >>> ts.degree(ts.graphs.path(3))
    tensor([1., 2., 1.])
    """
    g = read_graph(g)
    return g._per_node(degree_of(g).to(g.dtype))


@public
def incidence(g: GraphLike) -> Tensor:
    """The signed incidence matrix B with `L = Bᵀ diag(g.weight) B`, as a sparse `(m, n)` COO tensor.

    The row of a listed entry `(i, j)` has +1 at i and −1 at j, or `±√½` if the pair is listed in both
    directions. A self loop has an empty row.

    >>> ts.incidence(ts.graphs.path(3)).to_dense()
    tensor([[ 1., -1.,  0.],
            [ 0.,  1., -1.]])
    """
    g = require_undirected(as_graph(g))
    topology, entries = g._topology, torch.arange(g.num_edges, device=g.device)
    (tails, heads), size = g.edge_index.long(), topology.share.to(torch.promote_types(g.dtype, torch.float32)).sqrt()
    if topology.has_loops or g._selected is not None:
        entries = entries[(tails != heads) & (g._selected is None or g._selected[tails] & g._selected[heads])]
        tails, heads, size = tails[entries], heads[entries], size[entries]
    index, size = entries.new_empty(2, len(entries), 2), size.copysign_(heads - tails).to(g.dtype)
    index[0], index[1, :, 0], index[1, :, 1] = entries[:, None], tails.minimum(heads), tails.maximum(heads)
    values, shape = torch.stack([size, -size], 1).flatten(), (g.num_edges, g.num_nodes)
    return torch.sparse_coo_tensor(
        index.flatten(1), values, shape, device=g.device, is_coalesced=True, check_invariants=False
    )


@public
def components(g: GraphLike) -> Tensor:
    """Each node's connected component along the positive weights, numbered in order of first node.

    The numbers run on through a batch, so no two graphs share one.

    >>> ts.components(ts.Graph(torch.tensor([[0], [2]]), num_nodes=4))
    tensor([0, 1, 0, 2])
    """
    g = require_undirected(read_graph(g))
    return g._per_node(label_components(*structure_of(g)[:2]))


@deferred
@public
def add_self_loops(g: GraphLike, weight: checks.Scalar = 1) -> Graph:
    """Give a loop of `weight` to every node that has none, as GCN does. Existing loops are kept.

    >>> ts.degree(ts.add_self_loops(ts.graphs.path(3)))
    tensor([2., 3., 2.])
    """
    g = as_graph(g)
    fill = checks.scalar("weight", weight, g.device, 0)
    if isinstance(g, DenseGraph) and g._listing == "all" and g._given.is_floating_point:
        pairs, own = g._matrices
        return g._with_matrices(pairs, own.where(own > 0, fill.to(own.dtype)))
    topology = g._topology
    with untracked():
        bare = torch.arange(g.num_nodes, device=g.device)
        if topology.has_loops:
            bare = bare[topology.pair_of.bincount(minlength=topology.num_pairs + len(bare))[topology.num_pairs :] == 0]
        ones, edge_index = topology.share.new_ones(len(bare)), torch.cat([g.edge_index.long(), bare.expand(2, -1)], 1)
        listing = (topology.pair_of, topology.num_pairs + bare), (topology.share, ones), (topology.repeats, ones)
        looped = topology.relisted(*map(torch.cat, listing))
    listed = None
    if g._weight is not None or isinstance(weight, Tensor) or weight != 1:
        dtype = (
            weight.dtype if g._weight is None and torch.is_tensor(weight) and weight.is_floating_point() else g.dtype
        )
        listed, loops = g._checked_listing(), merged_weight(g)[1] if topology.has_loops else None
        if loops is not None:  # A loop of weight 0 is absent, and its listings share the new one.
            is_absent = torch.nn.functional.pad(loops == 0, (topology.num_pairs, 0))[topology.pair_of]
            listed = torch.where(is_absent, fill / topology.repeats, listed)
        listed = torch.cat([listed.to(dtype), fill.to(dtype).expand(len(bare))])
    return Graph._on(looped, edge_index, listed)._laid_out_as(g)


@deferred
@public
def density_normalize(g: GraphLike, alpha: checks.Scalar) -> Graph:
    """Coifman and Lafon's `w_ij / (d_i d_j)^alpha`, for `alpha ≥ 0`. Differentiable in the weights and `alpha`.

    At `alpha=1` the random-walk Laplacian of points on a manifold no longer depends on their density.

    >>> ts.density_normalize(ts.graphs.path(3), 1).weight
    tensor([0.5000, 0.5000])
    """
    g = require_undirected(as_graph(g))
    alpha, degree = checks.scalar("alpha", alpha, g.device, 0), degree_of(core := g._core())
    factor = degree.where(degree > 0, 1.0).pow(-alpha) * ((degree > 0) | (alpha == 0))
    if isinstance(g, DenseGraph) and g._given.is_floating_point:
        (weight, loops), factor = g._matrices, g._structure.pad(factor)
        scaled = factor[:, :, None] * weight * factor[:, None, :], factor * loops * factor
        return g._with_matrices(*(part.to(weight.dtype) for part in scaled))
    factor = factor if core is g else core._per_node(factor).flatten()
    at_tail, at_head = (factor.index_select(0, nodes) for nodes in g.edge_index.long())
    return g.with_weight((at_tail * g._checked_listing() * at_head).to(g.dtype))
