"""One TV–Rayleigh flow per class, coupled on the simplex, after Bresson, Laurent, Uminsky and von Brecht."""

from typing import Any

import torch
from torch import Tensor

from ..._extras import counted
from ..._graph import checks
from ..compiled import shapes
from ..compiled.operators import compilable
from ..electrical.labels import label_values
from ..guarded import power, share
from ..host import iterative
from .balance import quantile, tilted_signs
from .domain import Domain
from .signal import Huber, Support, TVSignal

PACE = 1.0


def onto_simplex(x: Tensor) -> Tensor:
    """The nearest rows that are not negative and sum to 1."""
    sizes = torch.arange(1, x.shape[1] + 1, device=x.device)
    return (x - ((x.sort(1, descending=True).values.cumsum(1) - 1) / sizes).amax(1, keepdim=True)).clamp_min(0)


class SimplexFlow:
    """`memberships` is `(n, classes)`, with rows on the simplex. Rows of `fixed` that are not 0 stay as they are.

    A class's ratio is its TV over its asymmetric ℓ1 distance from a constant, which is greatest for an equal share of
    the nodes. For a set S of k classes it is `cut / min((k − 1) |S|, |S̄|)`.
    """

    def __init__(self, domain: Domain, start: Tensor, fixed: Tensor | None, huber: Tensor | None = None) -> None:
        self.domain, self.fixed, self.huber = domain, fixed, huber
        self._arrive(start)

    def _arrive(self, x: Tensor) -> None:
        domain, classes, x = self.domain, x.shape[1], onto_simplex(x)
        self.memberships = x = x if self.fixed is None else self.fixed.where(self.fixed.any(1, keepdim=True), x)
        centred = x - domain.members.spread(quantile(domain, x, 1 - 1 / classes))
        self.pull = tilted_signs(domain, centred, classes - 1)
        self.sizes = domain.total(self.pull * centred)
        self.ratios = share(domain.variation(x, self.huber), self.sizes)

    def step(self, dt: Tensor | None, pace: Tensor | float) -> None:
        """Each class's step is weighted so that together they descend the sum of the ratios."""
        if dt is None:
            dt = share(pace / self.sizes.new_tensor(self.sizes.shape[1] - 1), self.ratios.mean(1, keepdim=True))
        mean = self.sizes.mean(1, keepdim=True)
        dt = dt * share(mean, self.sizes.maximum(mean / 4))
        pushed = self.memberships + self.domain.members.spread(dt * self.ratios) * self.pull
        self._arrive(self.domain.prox(pushed, dt, self.huber))


@compilable(shapes.flow)
@iterative
def multiclass_flow(
    g: Support,
    u0: Any,
    *,
    labels: Any = None,
    steps: int = 20,
    dt: checks.Scalar | None = None,
    pace: checks.Scalar = PACE,
    huber: Huber = 0,
    iterations: int | None = None,
    tol: float | None = None,
    mass: Any = None,
    progress: bool = False,
) -> tuple[Tensor, Tensor]:
    """Sharpen class scores u0 `(n, k)` into balanced classes with a small cut. Returns u and `(steps + 1, k)` ratios.

    Each row of u sums to 0, and its largest entry is the node's class; `u + 1 / k` are memberships in `[0, 1]`. The
    scale of u0 does not matter. The ratios usually fall, but nothing guarantees it. It takes the keywords of
    `tv_prox`, and is differentiable in u0, the weights and every continuous argument.

    Args:
        labels: a class for each node, −1 meaning unknown. Labelled nodes keep their class.
        dt: the step; by default `pace / ((k − 1) × the mean ratio)`.

    >>> u0 = torch.tensor([[1.0, 0], [0, 0.1], [1, 0], [0, 1], [0, 1], [0, 1]])
    >>> ts.multiclass_flow(ts.graphs.dumbbell(3), u0)[0].argmax(1)
    tensor([0, 0, 0, 1, 1, 1])
    """
    signal, steps = TVSignal(g, "u0", u0, mass, iterations, tol), checks.integer("steps", steps, 0)
    if len(signal.channel_shape) != 1 or (classes := signal.channel_shape[0]) < 2 or not signal.graph.num_nodes:
        raise ValueError(
            f"u0 must have a row for each node and a column for each of 2 or more classes; got {tuple(signal.shape)}"
        )
    domain, start = signal.domain, signal.rows - signal.rows.mean(1, keepdim=True)
    # At this scale a one-hot row is a vertex of the simplex.
    scale = (domain.total(start.square()).sum(1, keepdim=True) / domain.volume) * classes / (classes - 1)
    start = share(start, domain.members.spread(power(scale, 0.5))) + 1 / classes
    fixed = (
        None
        if labels is None
        else label_values(signal.graph, checks.index_tensor("labels", labels, signal.graph.device), classes)[0]
    )
    flow = SimplexFlow(domain, start, fixed, signal.threshold("huber", huber, start))
    pace, ratios = signal.parameter("pace", pace, strict=True), [flow.ratios]
    step = None if dt is None else signal.parameter("dt", dt, strict=True)
    for _ in counted(steps, progress, "Multiclass flow"):
        flow.step(step, pace)
        ratios.append(flow.ratios)
    return signal.finish(flow.memberships - 1 / classes), signal.per_graph(torch.stack(ratios, 1))
