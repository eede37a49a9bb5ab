"""k-means on eigenvectors."""

import warnings
from typing import Literal, get_args

import torch
from torch import Tensor

from .._graph import Graph, GraphLike, as_graph, checks
from .._graph.tracing import eager
from .._kernels.waiting import torch_thread_count
from .cuts import normalized_cut_loss
from .diffusion import lazy_walk
from .eigen import adjacency_vectors, eigenpairs, within_size
from .normalize import degree_of, require_undirected
from .parts import detached, induced, member_by_member
from .randomness import draw_seed, seeded
from .structure import components

Method = Literal["auto", "ratio", "shi-malik", "njw", "regularized", "mcsherry"]
METHODS = get_args(Method)
_FRAGMENT = 0.1
"""A component, or a cluster that is no component, is a fragment below this share of an equal split."""
_FITTED_ROWS = 1500
_TOL = 1e-2


def k_means(rows: Tensor, k: int, generator: torch.Generator, restarts: int = 6) -> Tensor:
    """Classes in order of their first node. Many rows are fitted on a sample, and then refined."""
    from sklearn.cluster import KMeans

    points, seed = rows.numpy(force=True), draw_seed(generator, 31)
    # Fewer distinct rows than k give fewer classes.
    with warnings.catch_warnings(action="ignore"), torch_thread_count():
        sample = points[:: max(1, len(points) // max(_FITTED_ROWS, 100 * k))]
        model = KMeans(k, n_init=restarts, random_state=seed).fit(sample)
        if len(sample) < len(points):
            model = KMeans(k, init=model.cluster_centers_, n_init=1, tol=1e-3).fit(points)
    return in_order_of_appearance(torch.from_numpy(model.labels_).to(rows.device, torch.int64), k)


def in_order_of_appearance(classes: Tensor, k: int) -> Tensor:
    nodes = torch.arange(len(classes), device=classes.device)
    return classes.new_full((k,), len(classes)).scatter_reduce(0, classes, nodes, "amin").argsort().argsort()[classes]


def cluster_rows(g: Graph, k: int, method: Method, tau: float | None = None) -> Tensor:
    """The points that a method gives to k-means."""
    if tau is None:
        tau = float(degree_of(g).mean()) if method == "regularized" else 0.0
    g = g.to(torch.float32)
    if method == "mcsherry":
        return adjacency_vectors(g, k)
    if method in ("ratio", "shi-malik"):
        return eigenpairs(g, k, "none" if method == "ratio" else "rw", tol=_TOL)[1]
    return torch.nn.functional.normalize(eigenpairs(g, k, tau=tau, tol=_TOL if tau == 0 else None)[1], dim=1, eps=1e-30)


def without_fragments(g: Graph, k: int) -> Tensor:
    """The mask of the components worth clustering. Exactly k components are all worth it."""
    labels = components(g)
    sizes = labels.bincount()
    is_main = sizes >= min(_FRAGMENT * g.num_nodes / k, _FRAGMENT * float(sizes.max()))
    return torch.ones_like(is_main)[labels] if len(sizes) == k or sizes[is_main].sum() < k else is_main[labels]


def with_fragments(main: Tensor, classes: Tensor, k: int) -> Tensor:
    """The nodes outside `main` join the largest class, since nothing ties them to any."""
    return in_order_of_appearance(classes.bincount().argmax().expand(len(main)).masked_scatter(main, classes), k)


def _automatic(g: Graph, k: int, generator: torch.Generator) -> Tensor:
    main = without_fragments(g, k)
    core = induced(g, main)
    labels = components(core)
    if labels.max() >= k - 1:  # Each of the largest is a class, and the others join them in turn.
        return with_fragments(main, (labels.bincount().argsort(descending=True, stable=True).argsort() % k)[labels], k)
    rows = cluster_rows(core, k, "shi-malik")
    candidates = [k_means(points, k, generator, 3) for points in (torch.nn.functional.normalize(rows, eps=1e-30), rows)]
    # Dangling trees have the least cuts of a sparse network, and say nothing about the rest of it.
    sound = [c for c in candidates if c.bincount(minlength=k).median() >= _FRAGMENT * core.num_nodes / k]
    if sound:
        # k-means leaves ragged borders, which a short walk straightens.
        walked = (lazy_walk(core, torch.nn.functional.one_hot(c, k).float(), 6, "rw").argmax(1) for c in sound)
        sound += [c for c in walked if c.bincount(minlength=k).all()]
        classes = min(sound, key=lambda c: float(normalized_cut_loss(core, torch.nn.functional.one_hot(c, k))))
    else:
        classes = k_means(cluster_rows(core, k, "regularized"), k, generator)
    return with_fragments(main, classes, k)


@eager
def spectral_clustering(
    g: GraphLike, k: int, method: Method = "auto", *, tau: float | None = None, generator: torch.Generator | None = None
) -> Tensor:
    """`(n,)` classes from k-means on k eigenvectors, numbered in order of their first node.

    Args:
        method: the vectors of `L` for `"ratio"`, of `L_rw` for `"shi-malik"`, and of `A` for `"mcsherry"`.
            `"njw"` takes those of `L_sym` with rows normalized, and `"regularized"` the same with `tau`, by default
            the mean degree. `"auto"` sets tiny components aside and takes the lesser normalized cut of `"shi-malik"`
            and `"njw"`, or `"regularized"` if those mostly cut off fragments.

    >>> ts.spectral_clustering(ts.graphs.dumbbell(3), 2)
    tensor([0, 0, 0, 1, 1, 1])
    """
    checks.one_of("method", method, METHODS)
    g, generator = require_undirected(as_graph(g)), seeded(generator)
    k, seed = within_size(g, k, "classes"), draw_seed(generator)
    checks.affordable("k", min(k, g._topology.members.largest), g.num_nodes)
    if tau is not None:
        if method not in ("auto", "regularized"):
            raise ValueError(f'tau belongs to method="regularized", not to {method!r}')
        method, tau = "regularized", checks.number("tau", tau, 0)

    def find(member: Graph, _: object) -> Tensor:
        count, own = min(k, member.num_nodes), torch.Generator().manual_seed(seed)
        return (
            _automatic(member, count, own)
            if method == "auto"
            else k_means(cluster_rows(member, count, method, tau), count, own)
        )

    return g._per_node(member_by_member(detached(g), find, torch.int64))
