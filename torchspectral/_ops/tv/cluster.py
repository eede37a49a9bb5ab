"""Clusters by multiclass flows from several starts, with a rough prox."""

from typing import Any

import torch
from torch import Tensor

from ..._autograd.weights import merged_weight
from ..._graph import Graph, GraphLike, checks, read_graph
from ..._graph.convert import graph_for_signal
from ..cuts.clustering import cluster_rows, k_means, spectral_clustering, without_strays
from ..diffusion.diffusions import lazy_walk
from ..electrical.labels import label_values, propagate_labels
from ..embedding.eigenpairs import within_size
from ..guarded import share
from ..host import iterative
from ..normalize import require_undirected
from ..parts import detached, member_by_member
from ..randomness import draw_seed, seeded
from .multiclass import SimplexFlow
from .on_graph import RoughDomain

_CLUSTER_STEPS, _CLUSTER_SWEEPS, _CLUSTER_PACE = 16, 10, 0.6


def _settled(g: Graph, start: Tensor, fixed: Tensor | None, steps: int = _CLUSTER_STEPS) -> SimplexFlow:
    flow = SimplexFlow(RoughDomain(g, torch.ones_like(start[:, 0]), _CLUSTER_SWEEPS, None, False), start, fixed)
    for _ in range(steps):
        before = flow.memberships
        flow.step(None, _CLUSTER_PACE)
        if before.dist(flow.memberships, torch.inf) < 1e-3:
            break
    return flow


def _one_hot(classes: Tensor, k: int) -> Tensor:
    return torch.nn.functional.one_hot(classes, k).double()


def _decided(g: Graph, memberships: Tensor) -> Tensor:
    """Nodes on a boundary follow their wider neighbourhood, where the least cut is often a toss-up."""
    return lazy_walk(g, memberships, 3, "rw").argmax(1)


def _evened(scores: Tensor) -> Tensor:
    """The scores with an offset for each class, so that the classes come out about equally large."""
    scores = share(scores, scores.std())
    for _ in range(30):
        scores = scores - 0.3 * ((4 * scores).softmax(1).mean(0) * scores.shape[1]).clamp_min(1e-3).log()
    return scores


def _guesses(g: Graph, k: int, count: int, generator: torch.Generator) -> list[Tensor]:
    """k-means on between k and 2k eigenvectors. The extra ones often split classes that the first k confuse."""
    rows = cluster_rows(g, min(2 * k, g.num_nodes), "njw")
    widths = torch.linspace(k, rows.shape[1], count + 2, device="cpu")[1:-1].round().int().tolist()
    return [k_means(torch.nn.functional.normalize(rows[:, :width]), k, generator, 2) for width in widths]


def _least(g: Graph, starts: list[Tensor], fixed: Tensor | None, steps: int) -> Tensor:
    """Of the starts and their flows, the partition with the fewest classes that have died out and the least ratios."""

    def rank(flow: SimplexFlow) -> tuple[int, float]:
        sizes = flow.memberships.argmax(1).bincount(minlength=flow.ratios.shape[1]).double()
        return int((sizes < 0.1 * sizes.mean()).sum()), float(flow.ratios.sum())

    return min((_settled(g, start, fixed, count) for count in (steps, 0) for start in starts), key=rank).memberships


def _from_labels(g: Graph, fixed: Tensor, starts: int, generator: torch.Generator) -> Tensor:
    """Flows from several readings of Poisson learning vote. The result competes with those from spectral guesses."""
    from scipy.optimize import linear_sum_assignment

    k, scores = fixed.shape[1], propagate_labels(g, fixed, tol=1e-3)
    standard = share(scores - scores.mean(0), scores.std(0))
    readings = _one_hot(scores.argmax(1), k), _one_hot(_evened(scores).argmax(1), k), (standard + 1) / k
    candidates = [torch.stack([_settled(g, start, fixed).memberships for start in readings]).mean(0)]
    for guess in _guesses(g, k, starts // 3, generator):
        clusters = _one_hot(guess, k)
        affinity = share(clusters.T @ standard, clusters.sum(0)[:, None]) + clusters.T @ (fixed / fixed.sum(0))
        candidates.append(
            _one_hot(guess.new_tensor(linear_sum_assignment(affinity.numpy(force=True), True)[1])[guess], k)
        )
    return _decided(g, _least(g, candidates, fixed, _CLUSTER_STEPS))


def _from_spectrum(core: Graph, k: int, starts: int, generator: torch.Generator) -> Tensor:
    guesses = [spectral_clustering(core, k, generator=generator), *_guesses(core, k, starts - 1, generator)]
    classes = _least(core, [_one_hot(guess, k) for guess in guesses], None, 2 * _CLUSTER_STEPS).argmax(1)
    return classes if len(classes.unique()) == k else guesses[0]


@iterative
def tv_cluster(
    g: GraphLike, k: int, *, labels: Any = None, starts: int = 9, generator: torch.Generator | None = None
) -> Tensor:
    """k classes of comparable size with a small cut: `multiclass_flow` lowers `Σ cut(S) / min((k − 1) |S|, |S̄|)`.

    Args:
        g: an undirected graph, in any form that `as_graph` takes.
        k: the number of classes, at most the number of nodes.
        labels: `(n,)` classes, −1 meaning unknown. The flow then starts from Poisson learning, labelled nodes keep
            their class, and only labelled classes occur. Without labels, stray components join the largest class.
        starts: how many spectral clusterings to start from. The least sum of ratios wins.
        generator: for the starts. Without one, results repeat.

    Returns:
        `(n,)` classes. They have no gradient.

    >>> ts.tv_cluster(ts.graphs.dumbbell(3), 2, labels=torch.tensor([1, -1, -1, -1, -1, 0]))
    tensor([1, 1, 1, 0, 0, 0])
    """
    g = require_undirected(read_graph(g) if labels is None else graph_for_signal(g, labels))
    k, starts = within_size(g, k, "classes"), checks.integer("starts", starts)
    known = None if labels is None else label_values(g, checks.index_tensor("labels", labels, g.device), k)[0]
    seed = draw_seed(seeded(generator))

    def find(member: Graph, nodes: Tensor | slice) -> Tensor:
        own = torch.Generator().manual_seed(seed)
        if known is None or not known[nodes].any():
            count = min(k, member.num_nodes)
            is_plain = count == 1 or not merged_weight(member)[0].any()
            return (
                spectral_clustering(member, count, generator=own)
                if is_plain
                else without_strays(member, count, lambda core: _from_spectrum(core, count, starts, own))
            )
        fixed = known[nodes]
        present = fixed.any(0).nonzero()[:, 0]
        is_plain = len(present) == 1 or not merged_weight(member)[0].any()
        classes = present[:1] if is_plain else present[_from_labels(member, fixed[:, present], starts, own)]
        return fixed.argmax(1).where(fixed.any(1), classes)

    return g._per_node(member_by_member(detached(g), find, torch.int64))
