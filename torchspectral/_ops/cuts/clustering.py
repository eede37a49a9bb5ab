"""k-means on eigenvectors."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, get_args

import torch
from torch import Tensor

from ..._graph import Graph, GraphLike, Segments, checks, read_graph
from ..._graph.segments import SMALL_NODES
from ..._kernels import cpu
from ..._kernels.waiting import torch_thread_count
from ..construct.structure import components
from ..diffusion.diffusions import lazy_walk
from ..embedding.eigenpairs import adjacency_vectors, decompose, within_size
from ..host import iterative
from ..normalize import Norm, normalize, require_undirected
from ..parts import detached, induced, member_by_member, on_members
from ..randomness import draw_seed, seeded
from ..strays import stray_nodes
from .values import cut_values, normalized_cut_loss

Method = Literal["auto", "ratio", "shi-malik", "njw", "regularized", "mcsherry"]
METHODS = get_args(Method)
_FRAGMENT = 0.1
"""A cluster is a fragment below this share of an equal split."""
_FITTED_ROWS = 1500
_TOL = 1e-2
_LOOSE = 1e-2
"""Among widely spread weights, a fragment whose conductance is below this hangs on light edges, and not just on few."""


def k_means(rows: Tensor, members: Segments, k: int, seed: int, restarts: int) -> Tensor:
    """Classes in order of their first node, for a lone graph or small members. Many rows are first sampled."""
    if members.largest <= SMALL_NODES:
        points, sizes = rows[members.order].numpy(force=True), members.sizes.numpy(force=True)
        found = torch.from_numpy(cpu.small_k_means(points, sizes, k, seed, restarts)).to(rows.device)
        return in_order_of_appearance(found[members.starts[members.of_node] + members.rank], members, k)
    from sklearn.cluster import KMeans

    points = rows.numpy(force=True)
    # Fewer distinct rows than k give fewer classes.
    with warnings.catch_warnings(action="ignore"), torch_thread_count():
        sample = points[:: max(1, len(points) // max(_FITTED_ROWS, 100 * k))]
        model = KMeans(k, n_init=restarts, random_state=seed).fit(sample)
        if len(sample) < len(points):
            model = KMeans(k, init=model.cluster_centers_, n_init=1, tol=1e-3).fit(points)
    return in_order_of_appearance(torch.from_numpy(model.labels_).to(rows.device, torch.int64), members, k)


def in_order_of_appearance(classes: Tensor, members: Segments, k: int) -> Tensor:
    nodes, keys = torch.arange(len(classes), device=classes.device), members.of_node * k + classes
    firsts = classes.new_full((members.count * k,), len(classes)).scatter_reduce(0, keys, nodes, "amin")
    return firsts.view(-1, k).argsort(1).argsort(1).take(keys)


def class_sizes(classes: Tensor, members: Segments, k: int) -> Tensor:
    """`(members, k)`."""
    return (members.of_node * k + classes).bincount(minlength=members.count * k).view(-1, k)


def cheapest(candidates: list[Tensor], costs: Tensor, members: Segments) -> Tensor:
    """For each member the candidate of the least `(candidates, members)` cost; the first, if rounding decides."""
    choice = (costs <= costs.amin(0) * (1 + 1e-6)).int().argmax(0)[members.of_node]
    return torch.stack(candidates)[choice, torch.arange(len(choice), device=choice.device)]


def _precision(g: Graph) -> torch.dtype:
    """Small members get float64, which one of them could otherwise force on the others."""
    return torch.float64 if g._members.largest <= SMALL_NODES else torch.float32


def cluster_rows(g: Graph, k: int, method: Method, tau: float | None = None, tol: float | None = None) -> Tensor:
    """The points that a method gives to k-means."""
    if method == "mcsherry":
        return adjacency_vectors(g, k)
    norm: Norm = "none" if method == "ratio" else "rw" if method == "shi-malik" else "sym"
    members, parts = g._members, normalize(g, norm, tau or 0)
    if tau is None and method == "regularized":
        shift = members.spread(members.mean(parts.degree[:, None]))[:, 0].expand(g.num_nodes)
        mass = parts.degree + shift
        parts = replace(parts, shift=shift, mass=mass.where(mass > 0, 1.0), extremes=None)
    tol = tol or (_TOL if parts.shift is None else 1e-3)
    rows = decompose(g, k, norm, tol=tol, dtype=_precision(g), parts=parts)[1]
    return unit_rows(rows) if norm == "sym" else rows / members.spread(members.max(rows.abs()).amax(1, keepdim=True))


def unit_rows(rows: Tensor) -> Tensor:
    """In float32, whatever the scale of each."""
    return torch.nn.functional.normalize(
        (rows / rows.abs().amax(1, keepdim=True).clamp_min(torch.finfo(rows.dtype).tiny)).float()
    )


def without_strays(g: Graph, k: int, find: Callable[[Graph], Tensor]) -> Tensor:
    """The classes that `find` gives the rest of each member. Nothing ties strays to any; they join the largest.

    In a member of up to k nodes, each is a class.
    """

    def of_large(g: Graph) -> Tensor:
        members = g._members
        if (strays := stray_nodes(g, k)) is None:
            return in_order_of_appearance(find(g), members, k)
        kept = ~strays | (members.sum((~strays).long()) < k)[members.of_node]
        classes = find(core := induced(g, kept))
        largest = class_sizes(classes, core._members, k).argmax(1)[members.of_node]
        return in_order_of_appearance(largest.masked_scatter(kept, classes), members, k)

    return on_members(g, g._members.sizes > k, of_large, g._members.rank)


def _automatic(core: Graph, k: int, seeds: list[int], restarts: int, tol: float | None) -> Tensor:
    """With k components or more, each of the largest is a class, and the others join them in turn."""
    labels, members = components(core), core._members
    sizes = labels.bincount()
    owners = torch.zeros_like(sizes).scatter_(0, labels, members.of_node)
    by_size = Segments(owners[order := sizes.argsort(descending=True, stable=True)], members.count)
    in_turn = by_size.rank[order.argsort()][labels] % k
    return on_members(core, by_size.sizes < k, lambda g: _by_least_cut(g, k, seeds, restarts, tol), in_turn)


def _by_least_cut(g: Graph, k: int, seeds: list[int], restarts: int, tol: float | None) -> Tensor:
    rows, members, one_hot = cluster_rows(g, k, "shi-malik", tol=tol), g._members, torch.nn.functional.one_hot
    found = [
        k_means(points, members, k, seeds[i], -(-restarts // 2)) for i, points in enumerate((unit_rows(rows), rows))
    ]
    sizes, fragment = [class_sizes(c, members, k) for c in found], _FRAGMENT * members.sizes[:, None] / k
    # Dangling trees have the least cuts of a sparse network, and say nothing about the rest of it.
    is_sound = [size.median(1).values >= fragment[:, 0] for size in sizes]
    # k-means leaves ragged borders, which a short walk straightens.
    walked = [lazy_walk(g, one_hot(c, k).to(_precision(g)), 6, "rw").argmax(1) for c in found]
    is_sound += [sound & class_sizes(c, members, k).all(1) for sound, c in zip(is_sound, walked, strict=True)]
    cuts = torch.stack([normalized_cut_loss(g, one_hot(c, k)).reshape(-1) for c in found + walked])
    classes = cheapest(found + walked, cuts.where(torch.stack(is_sound), torch.inf), members)

    # Under a narrow kernel, any two outliers make a better cluster than the true ones. A root widens the kernel.
    weight, edges = g.weight, Segments(members.of_node[g.edge_index[0]], members.count)
    is_narrow = edges.min(weight.where(weight > 0, torch.inf)) < _LOOSE**2 * edges.max(weight[:, None])[:, 0]
    if is_narrow.any():
        conductances = torch.stack([cut_values(g, one_hot(c, k).bool(), "conductance") for c in found])
        is_narrow &= ((torch.stack(sizes) < fragment) & (conductances > 0) & (conductances < _LOOSE)).any(2).any(0)

    def widened(part: Graph) -> Tensor:
        return _by_least_cut(part.with_weight(part.weight.sqrt()), k, seeds, restarts, tol)

    def regularized(part: Graph) -> Tensor:
        return k_means(cluster_rows(part, k, "regularized", tol=tol), part._members, k, seeds[2], restarts)

    classes = on_members(g, ~(is_narrow | is_sound[0] | is_sound[1]), regularized, classes)
    return on_members(g, is_narrow, widened, classes)


@iterative
def spectral_clustering(
    g: GraphLike,
    k: int,
    method: Method = "auto",
    *,
    tau: float | None = None,
    restarts: int = 6,
    tol: float | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Classes from k-means on the rows of k eigenvectors. Stray components are set aside, and join the largest class.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        k: the number of classes, at most the number of nodes.
        method: the vectors of `L` for `"ratio"`, of `L_rw` for `"shi-malik"`, and of `A` for `"mcsherry"`.
            `"njw"` takes those of `L_sym` with rows normalized, and `"regularized"` the same with `tau`. `"auto"`
            takes the lesser normalized cut of `"shi-malik"` and `"njw"`, or `"regularized"` if those mostly cut off
            fragments.
        tau: at least 0, for `"regularized"`; by default the mean degree.
        restarts: how often k-means runs.
        tol: as for `eigenpairs`; by default 1e-2, or 1e-3 with `tau`.
        generator: for the starts of k-means. Without one, results repeat.

    Returns:
        `(n,)` classes, numbered in order of their first node. They have no gradient.

    >>> ts.spectral_clustering(ts.graphs.dumbbell(3), 2)
    tensor([0, 0, 0, 1, 1, 1])
    """
    checks.one_of("method", method, METHODS)
    g, generator = require_undirected(read_graph(g)), seeded(generator)
    k, seed = within_size(g, k, "classes"), draw_seed(generator)
    checks.affordable("k", min(k, g._members.largest), g.num_nodes)
    if tau is not None:
        if method not in ("auto", "regularized"):
            raise ValueError(f'tau belongs to method="regularized", not to {method!r}')
        method, tau = "regularized", checks.number("tau", tau, 0)

    restarts, tol = checks.integer("restarts", restarts), checks.tolerance(tol, 0) or None

    own = torch.Generator().manual_seed(seed)
    seeds = [draw_seed(own, 31) for _ in range(3)]

    def of_core(core: Graph) -> Tensor:
        if method == "auto":
            return _automatic(core, k, seeds, restarts, tol)
        return k_means(cluster_rows(core, k, method, tau, tol), core._members, k, seeds[0], restarts)

    kinds = torch.zeros_like(g._members.sizes)
    return g._per_node(
        member_by_member(detached(g), lambda part, _: without_strays(part, k, of_core), torch.int64, kinds)
    )
