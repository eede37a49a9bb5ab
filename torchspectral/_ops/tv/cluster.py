"""Clusters by multiclass flows from several starts, with a rough prox."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._autograd.weights import degrees, merged_weight
from ..._graph import Graph, GraphLike, Segments, checks, read_graph
from ..._graph.convert import graph_for_signal
from ..cuts.clustering import cheapest, class_sizes, cluster_rows, k_means, spectral_clustering, without_strays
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


def _settled(g: Graph, start: Tensor, fixed: Tensor | None, steps: int = _CLUSTER_STEPS) -> tuple[Tensor, Tensor]:
    """The memberships and the ratios, which each member keeps from the step at which it comes to rest."""
    flow = SimplexFlow(RoughDomain(g, torch.ones_like(start[:, 0]), _CLUSTER_SWEEPS, None, False), start, fixed)
    members, memberships, ratios = g._members, flow.memberships, flow.ratios
    is_moving = torch.ones_like(ratios[:, :1], dtype=torch.bool)
    for _ in range(steps):
        flow.step(None, _CLUSTER_PACE)
        change = members.max((flow.memberships - memberships).abs()).amax(1, keepdim=True)
        memberships, ratios = (
            flow.memberships.where(members.spread(is_moving), memberships),
            flow.ratios.where(is_moving, ratios),
        )
        if not (is_moving := is_moving & (change >= 1e-3)).any():
            break
    return memberships, ratios


def _one_hot(classes: Tensor, k: int) -> Tensor:
    return torch.nn.functional.one_hot(classes, k).double()


def _decided(g: Graph, memberships: Tensor) -> Tensor:
    """Nodes on a boundary follow their wider neighbourhood, where the least cut is often a toss-up."""
    return lazy_walk(g, memberships, 3, "rw").argmax(1)


def _standardized(scores: Tensor, members: Segments, together: bool) -> Tensor:
    """With mean 0 and deviation 1 in each column of each member; or, `together`, only scaled, by all columns."""
    means, counts = members.mean(scores), members.sizes[:, None] * (scores.shape[1] if together else 1)
    centred = scores - members.spread(means.mean(1, keepdim=True) if together else means)
    squares = members.sum(centred.square().sum(1, keepdim=True) if together else centred.square())
    return share(scores if together else centred, members.spread((squares / (counts - 1).clamp_min(1)).sqrt()))


def _evened(scores: Tensor, members: Segments) -> Tensor:
    """The scores with an offset for each class, so that the classes come out about equally large."""
    scores = _standardized(scores, members, True)
    for _ in range(30):
        sizes = members.mean((4 * scores).softmax(1)) * scores.shape[1]
        scores = scores - 0.3 * members.spread(sizes.clamp_min(1e-3).log())
    return scores


def _guesses(g: Graph, k: int, count: int, generator: torch.Generator) -> list[Tensor]:
    """k-means on between k and 2k eigenvectors. The extra ones often split classes that the first k confuse."""
    rows, unit = cluster_rows(g, 2 * k, "njw"), torch.nn.functional.normalize
    widths = torch.linspace(k, 2 * k, count + 2, device="cpu")[1:-1].round().int().tolist()
    return [k_means(unit(rows[:, :width]), g._members, k, draw_seed(generator, 31), 2) for width in widths]


def _least(g: Graph, starts: list[Tensor], fixed: Tensor | None, steps: int) -> Tensor:
    """Of the starts and their flows, the partition with the fewest classes that have died out and the least ratios."""
    found, ratios = zip(*(_settled(g, start, fixed, count) for count in (steps, 0) for start in starts), strict=True)
    sizes = torch.stack([class_sizes(each.argmax(1), g._members, each.shape[1]) for each in found]).double()
    dead = (sizes < 0.1 * sizes.mean(2, keepdim=True)).sum(2)
    return cheapest(list(found), torch.stack(ratios).sum(2).where(dead == dead.amin(0), torch.inf), g._members)


def _from_labels(g: Graph, fixed: Tensor, starts: int, generator: torch.Generator) -> Tensor:
    """Flows from several readings of Poisson learning vote. The result competes with those from spectral guesses."""
    from scipy.optimize import linear_sum_assignment

    members, k, scores = g._members, fixed.shape[1], propagate_labels(g, fixed, tol=1e-3)
    standard, shares = _standardized(scores, members, False), fixed / members.spread(members.sum(fixed))
    readings = _one_hot(scores.argmax(1), k), _one_hot(_evened(scores, members).argmax(1), k), (standard + 1) / k
    candidates = [torch.stack([_settled(g, start, fixed)[0] for start in readings]).mean(0)]
    for guess in _guesses(g, k, starts // 3, generator):
        clusters = Segments(members.of_node * k + guess, members.count * k)
        affinities = (clusters.mean(standard) + clusters.sum(shares)).view(-1, k, k)
        names = [linear_sum_assignment(own, True)[1] for own in affinities.cpu()]
        candidates.append(_one_hot(guess.new_tensor(np.array(names))[members.of_node, guess], k))
    return _decided(g, _least(g, candidates, fixed, _CLUSTER_STEPS))


def _from_spectrum(core: Graph, k: int, starts: int, generator: torch.Generator) -> Tensor:
    guesses = [spectral_clustering(core, k, generator=generator), *_guesses(core, k, starts - 1, generator)]
    classes = _least(core, [_one_hot(guess, k) for guess in guesses], None, 2 * _CLUSTER_STEPS).argmax(1)
    return classes.where(class_sizes(classes, core._members, k).all(1)[core._members.of_node], guesses[0])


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

    def find(part: Graph, nodes: Tensor | slice) -> Tensor:
        own, has_edges = torch.Generator().manual_seed(seed), bool(merged_weight(part)[0].any())
        if known is None or not known[nodes].any():
            if k == 1 or not has_edges:
                return spectral_clustering(part, min(k, part.num_nodes), generator=own)
            return without_strays(part, k, lambda core: _from_spectrum(core, k, starts, own))
        fixed = known[nodes]
        present = fixed.any(0).nonzero()[:, 0]
        is_plain = len(present) == 1 or not has_edges
        classes = present[:1] if is_plain else present[_from_labels(part, fixed[:, present], starts, own)]
        return fixed.argmax(1).where(fixed.any(1), classes)

    # Members go together if they have edges, and labels of the same classes.
    traits = degrees(g._topology, merged_weight(plain := detached(g))[0])[:, None]
    traits = g._members.sum(traits if known is None else torch.cat([traits, known], 1)) > 0
    return g._per_node(member_by_member(plain, find, torch.int64, traits.unique(return_inverse=True, dim=0)[1]))
