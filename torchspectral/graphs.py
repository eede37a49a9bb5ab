"""Standard example graphs. Each lists its edges once and, but for `two_moons`, has no weights.

Random graphs draw from `generator`. Without one they repeat from call to call.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Generator, Tensor

from ._graph import Graph, checks
from ._graph.topology import MAX_ENTRIES
from ._ops.construct.points import knn_graph
from ._ops.host import moved
from ._ops.randomness import seeded

__all__ = [
    "block_model",
    "clique",
    "cycle",
    "degree_corrected_block_model",
    "dumbbell",
    "erdos_renyi",
    "expander",
    "grid",
    "heavy_tailed",
    "hypercube",
    "lollipop",
    "path",
    "small_world",
    "star",
    "tree",
    "two_moons",
]


def _drawn[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Build on the generator's device. The result of a CPU generator then goes to torch's default device."""

    @functools.wraps(function)
    def draw(*args: P.args, **kwargs: P.kwargs) -> R:
        with (device := seeded(kwargs.get("generator")).device):  # type: ignore[arg-type]
            result = function(*args, **kwargs)
        default = torch.get_default_device()
        return moved(result, default, device) if device == checks.HOST != default else result

    return draw


def _simple(tails: Tensor, heads: Tensor, n: int) -> Graph:
    """The graph without loops or repeats."""
    return Graph(Graph(torch.stack([tails, heads]), None, n)._topology.ends.long(), None, n)


def _affordable(edges: float) -> None:
    if edges > MAX_ENTRIES:
        raise ValueError(f"this graph would have about {edges:.3g} nodes or edges; the limit is 2**30")


def path(n: int) -> Graph:
    """n nodes in a line."""
    return grid(checks.integer("n", n))


def cycle(n: int) -> Graph:
    """n ≥ 3 nodes in a ring."""
    return grid(checks.integer("n", n, 3), periodic=True)


def grid(*shape: Any, periodic: bool = False) -> Graph:
    """A lattice such as `grid(4, 5)` or `grid((4, 5, 6))`, numbered row by row; with `periodic`, a torus."""
    shape = tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
    sides = [checks.integer("shape", side) for side in shape or [shape]]
    _affordable(math.prod(sides) * len(sides))
    nodes, pairs = torch.arange(math.prod(sides)).view(sides), []
    for axis, side in enumerate(sides):
        both = torch.stack([nodes, nodes.roll(-1, axis)])
        pairs.append(both.narrow(axis + 1, 0, side if periodic else side - 1).flatten(1))
    tails, heads = torch.cat(pairs, 1)
    return _simple(tails, heads, nodes.numel())


def hypercube(dimension: int) -> Graph:
    """`2^dimension` nodes, joined where their numbers differ in one bit."""
    return grid(*[2] * checks.integer("dimension", dimension))


def star(n: int) -> Graph:
    """Node 0 joined to `n − 1` leaves."""
    return tree(n, checks.integer("n", n))


def tree(n: int, branching: int = 2) -> Graph:
    """n nodes filled in level by level, each with up to `branching` children."""
    _affordable(checks.integer("n", n))
    children = torch.arange(1, n)
    return _simple((children - 1) // checks.integer("branching", branching), children, n)


def clique(n: int) -> Graph:
    """All pairs of n nodes."""
    _affordable(checks.integer("n", n) ** 2 / 2)
    return Graph(torch.triu_indices(n, n, 1), None, n)


def lollipop(clique_size: int, path_size: int) -> Graph:
    """A clique, then a path of `path_size` more nodes hanging from its last node."""
    tail = path(checks.integer("path_size", path_size, 0) + 1).edge_index + clique_size - 1
    return Graph(torch.cat([clique(clique_size).edge_index, tail], 1), None, clique_size + path_size)


def dumbbell(clique_size: int, path_size: int = 0) -> Graph:
    """Two cliques joined through `path_size` nodes; by default, by a single edge."""
    first = lollipop(clique_size, checks.integer("path_size", path_size, 0) + 1).edge_index
    return Graph(torch.cat([first, clique(clique_size).edge_index + clique_size + path_size], 1))


@_drawn
def expander(n: int, degree: int = 4, *, generator: Generator | None = None) -> Graph:
    """A union of random cycles through all nodes, and a matching if `degree` is odd. Repeated edges merge."""
    n, degree, generator = checks.integer("n", n, 3), checks.integer("degree", degree, 2), seeded(generator)
    _affordable(n * degree / 2)
    tours = [torch.randperm(n, generator=generator) for _ in range((degree + 1) // 2)]
    pairs = [torch.stack([tour, tour.roll(1)]) for tour in tours]
    pairs[-1] = pairs[-1][:, 1::2] if degree % 2 else pairs[-1]
    tails, heads = torch.cat(pairs, 1)
    return _simple(tails, heads, n)


@_drawn
def small_world(n: int, degree: int = 4, p: float = 0.1, *, generator: Generator | None = None) -> Graph:
    """Watts and Strogatz's ring of even `degree`, each edge of which moves one end at random with chance p."""
    n, generator = checks.integer("n", n, 3), seeded(generator)
    if checks.integer("degree", degree, 2) % 2 or degree >= n:
        raise ValueError(f"degree must be even and below n = {n}, got {degree}")
    _affordable(n * degree / 2)
    tails = torch.arange(n).repeat(degree // 2)
    offsets = torch.arange(1, degree // 2 + 1).repeat_interleave(n)
    moved = torch.rand(len(tails), generator=generator) < checks.scalar("p", p, tails.device, 0, 1)
    offsets = torch.where(moved, torch.randint(1, n, tails.shape, generator=generator), offsets)
    return _simple(tails, (tails + offsets) % n, n)


@_drawn
def heavy_tailed(n: int, links: int = 3, *, generator: Generator | None = None) -> Graph:
    """Preferential attachment: each new node draws `links` earlier ones in proportion to their degree."""
    n, links = checks.integer("n", n), checks.integer("links", links)
    _affordable(n * links)
    tails = torch.arange(1, n).repeat_interleave(links)
    # A uniform end of an earlier edge is a draw by degree. If that end is a head, follow it to its own draw.
    draw = (torch.rand(len(tails), dtype=torch.float64, generator=seeded(generator)) * 2 * links * (tails - 1)).long()
    heads = torch.where(tails == 1, 0, tails[draw // 2])
    source = torch.where((draw % 2 == 1) & (tails > 1), draw // 2, torch.arange(len(tails)))
    for _ in range(len(tails).bit_length()):
        source = source[source]
    return _simple(tails, heads[source], n)


def _successes(trials: int, p: float, generator: Generator) -> Tensor:
    """Which of the trials succeed, in time proportional to their number: the gaps between them are geometric."""
    if p in (0, 1):
        return torch.arange(trials * int(p))
    found, position = [torch.zeros(0, dtype=torch.float64)], -1.0
    while position < trials:
        gaps = torch.empty(int(1.1 * p * trials) + 16, dtype=torch.float64).geometric_(p, generator=generator)
        found.append(position + gaps.cumsum(0))
        position = float(found[-1][-1])
    positions = torch.cat(found)
    return positions[positions < trials].long()


def _chances(sizes: Sequence[int], p_in: float, p_out: float) -> tuple[Tensor, list[tuple[slice, slice, float]]]:
    """Each node's block, and for each pair of blocks their nodes and the chance of an edge."""
    counts = [checks.integer("sizes", size) for size in sizes]
    inside, across = (
        float(checks.scalar(name, p, torch.device("cpu"), 0, 1)) for name, p in (("p_in", p_in), ("p_out", p_out))
    )
    _affordable(max(sum(counts), (sum(counts) ** 2 * across + sum(size**2 for size in counts) * inside) / 2))
    blocks = [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(counts, initial=0))]
    pairs = [(a, b, inside if a is b else across) for a, b in itertools.combinations_with_replacement(blocks, 2)]
    return torch.repeat_interleave(torch.tensor(counts)), pairs


def erdos_renyi(n: int, p: float, *, generator: Generator | None = None) -> Graph:
    """Each pair of n nodes is an edge with probability p."""
    checks.scalar("p", p, torch.device("cpu"), 0, 1)
    return block_model([checks.integer("n", n)], p, 0, generator=generator)[0]


@_drawn
def block_model(
    sizes: Sequence[int], p_in: float, p_out: float, *, generator: Generator | None = None
) -> tuple[Graph, Tensor]:
    """Edges with probability `p_in` within a block and `p_out` across. Returns the graph and each node's block."""
    (labels, pairs), generator, edges = _chances(sizes, p_in, p_out), seeded(generator), []
    for a, b, p in pairs:
        width = b.stop - b.start
        hits = _successes((a.stop - a.start) * width, p, generator)
        edges.append(torch.stack([a.start + hits // width, b.start + hits % width]))
    tails, heads = torch.cat(edges, 1)
    return _simple(tails[tails < heads], heads[tails < heads], len(labels)), labels


@_drawn
def degree_corrected_block_model(
    sizes: Sequence[int],
    p_in: float,
    p_out: float,
    *,
    exponent: float = 2.5,
    generator: Generator | None = None,
) -> tuple[Graph, Tensor]:
    """Karrer and Newman's model: the pair `(i, j)` is an edge with probability `1 − exp(−θ_i θ_j p)`.

    θ follows a power law with `exponent`, scaled to mean 1 in each block. Returns the graph and the blocks.
    """
    (labels, pairs), generator, edges = _chances(sizes, p_in, p_out), seeded(generator), []
    tail = float(checks.scalar("exponent", exponent, labels.device, 1, strict=True)) - 1
    theta = (1 - torch.rand(len(labels), dtype=torch.float64, generator=generator)) ** (-1 / tail)
    for a, b, p in pairs:
        expected = p * len(theta[a]) * len(theta[b]) / (2 if a is b else 1)
        count = int(torch.poisson(torch.tensor(expected), generator))
        ends = [part.start + theta[part].multinomial(count + 1, True, generator=generator)[1:] for part in (a, b)]
        edges.append(torch.stack(ends))
    tails, heads = torch.cat(edges, 1)
    return _simple(tails, heads, len(labels)), labels


@_drawn
def two_moons(
    n: int = 2000, *, noise: float = 0.1, dimension: int = 2, k: int = 10, generator: Generator | None = None
) -> tuple[Graph, Tensor, Tensor]:
    """Two interleaved half circles in `dimension` coordinates, with Gaussian noise of deviation `noise`.

    Returns their self-tuned `knn_graph`, the points and each point's moon.
    """
    n, generator = checks.integer("n", n, 2), seeded(generator)
    _affordable(n)
    labels, angle = (torch.arange(n) >= n // 2).long(), math.pi * torch.rand(n, generator=generator)
    points = torch.randn(n, checks.integer("dimension", dimension, 2), generator=generator)
    points *= checks.scalar("noise", noise, points.device, 0)
    points[:, 0] += angle.cos() + labels
    points[:, 1] += angle.sin() * (1 - 2 * labels) + labels / 2
    return knn_graph(points, k), points, labels
