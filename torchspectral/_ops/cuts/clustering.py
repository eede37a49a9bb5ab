"""k-means on eigenvectors."""

import warnings
from collections.abc import Callable
from typing import Literal, get_args

import torch
from torch import Tensor

from ..._graph import Graph, GraphLike, checks, read_graph
from ..._kernels.waiting import torch_thread_count
from ..construct.structure import components
from ..diffusion.diffusions import lazy_walk
from ..embedding.eigenpairs import adjacency_vectors, decompose, within_size
from ..host import iterative
from ..normalize import Norm, degree_of, require_undirected
from ..parts import detached, induced, member_by_member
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


def k_means(rows: Tensor, k: int, generator: torch.Generator, restarts: int) -> Tensor:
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


def cluster_rows(g: Graph, k: int, method: Method, tau: float | None = None, tol: float | None = None) -> Tensor:
    """The points that a method gives to k-means."""
    if tau is None:
        tau = float(degree_of(g).mean()) if method == "regularized" else 0.0
    if method == "mcsherry":
        return adjacency_vectors(g, k)
    norm: Norm = "none" if method == "ratio" else "rw" if method == "shi-malik" else "sym"
    rows = decompose(g, k, norm, tau=tau, tol=tol or (_TOL if tau == 0 else 1e-3), dtype=torch.float32)[1]
    return unit_rows(rows) if norm == "sym" else rows / rows.abs().max()


def unit_rows(rows: Tensor) -> Tensor:
    """In float32, whatever the scale of each."""
    return torch.nn.functional.normalize(
        (rows / rows.abs().amax(1, keepdim=True).clamp_min(torch.finfo(rows.dtype).tiny)).float()
    )


def without_strays(g: Graph, k: int, find: Callable[[Graph], Tensor]) -> Tensor:
    """The classes that `find` gives the rest of a lone graph. Nothing ties strays to any; they join the largest."""
    strays = stray_nodes(g, k)
    if strays is None or g.num_nodes - strays.sum() < k:
        return in_order_of_appearance(find(g), k)
    classes = find(induced(g, ~strays))
    return in_order_of_appearance(classes.bincount().argmax().expand(g.num_nodes).masked_scatter(~strays, classes), k)


def _automatic(core: Graph, k: int, generator: torch.Generator, restarts: int, tol: float | None) -> Tensor:
    labels = components(core)
    if labels.max() >= k - 1:  # Each of the largest is a class, and the others join them in turn.
        return (labels.bincount().argsort(descending=True, stable=True).argsort() % k)[labels]
    rows = cluster_rows(core, k, "shi-malik", tol=tol)
    candidates = [k_means(points, k, generator, -(-restarts // 2)) for points in (unit_rows(rows), rows)]
    fragment, weight = _FRAGMENT * core.num_nodes / k, core.weight

    def cut(classes: Tensor) -> float:
        return float(normalized_cut_loss(core, torch.nn.functional.one_hot(classes, k)))

    def has_loose_fragment(classes: Tensor) -> bool:
        masks = torch.nn.functional.one_hot(classes, k).bool()
        conductances = cut_values(core, masks, "conductance")[0]
        return bool(((masks.sum(0) < fragment) & (conductances > 0) & (conductances < _LOOSE)).any())

    # Under a narrow kernel, any two outliers make a better cluster than the true ones. A root widens the kernel.
    if weight[weight > 0].min() < _LOOSE**2 * weight.max() and any(map(has_loose_fragment, candidates)):
        return _automatic(core.with_weight(weight.sqrt()), k, generator, restarts, tol)
    # Dangling trees have the least cuts of a sparse network, and say nothing about the rest of it.
    sound = [c for c in candidates if c.bincount(minlength=k).median() >= fragment]
    if not sound:
        return k_means(cluster_rows(core, k, "regularized", tol=tol), k, generator, restarts)
    # k-means leaves ragged borders, which a short walk straightens.
    walked = (lazy_walk(core, torch.nn.functional.one_hot(c, k).float(), 6, "rw").argmax(1) for c in sound)
    return min(sound + [c for c in walked if c.bincount(minlength=k).all()], key=cut)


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

    def find(member: Graph, _: object) -> Tensor:
        count, own = min(k, member.num_nodes), torch.Generator().manual_seed(seed)

        def of_core(core: Graph) -> Tensor:
            if method == "auto":
                return _automatic(core, count, own, restarts, tol)
            return k_means(cluster_rows(core, count, method, tau, tol), count, own, restarts)

        return without_strays(member, count, of_core)

    return g._per_node(member_by_member(detached(g), find, torch.int64))
