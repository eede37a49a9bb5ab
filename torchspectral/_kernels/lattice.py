"""Forward differences on a grid, and the accelerated ascent on the dual of a TV prox. Plain differentiable torch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


class Lattice:
    """A grid laid out flat, between margins of isolated cells, so that a neighbour is always a stride away.

    Signals are `(channels, length)` and flows `(channels, axes, length)`.
    """

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.size, self.strides = math.prod(shape), tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        self.margins = self.strides[0], self.strides[0] + -self.size % 8
        masks = torch.ones(len(shape), *shape, dtype=torch.bool, device=device)
        for axis, mask in enumerate(masks):
            mask.select(axis, -1).fill_(False)
        self.masks = torch.nn.functional.pad(masks.flatten(1), self.margins)

    def permute(self, rows: Tensor, fill: float = 0.0) -> Tensor:
        return torch.nn.functional.pad(rows.T, self.margins, value=fill).contiguous()

    def unpermute(self, x: Tensor) -> Tensor:
        return x[:, self.margins[0] : self.margins[0] + self.size].T.contiguous()

    def gradient(self, u: Tensor) -> Tensor:
        return torch.stack([u.roll(-stride, 1) - u for stride in self.strides], 1) * self.masks

    def divergence(self, flow: Tensor) -> Tensor:
        """Minus the adjoint of `gradient`."""
        total = flow.sum(1)
        for axis, stride in enumerate(self.strides):
            total = total - flow[:, axis].roll(stride, 1)
        return total

    def step(self, mass: Tensor) -> Tensor:
        return mass[0, self.margins[0] : self.margins[0] + self.size].min() / (4 * len(self.strides))

    def ascend(self, flow: Tensor, u: Tensor, step: Tensor, lam: Tensor, huber: Tensor) -> Tensor:
        """One projected gradient step; `lam` and `huber` are per channel."""
        moved, lam = flow + step * self.gradient(u), lam[:, None]
        return moved * (lam / length(moved).maximum(lam + step * huber[:, None]).clamp_min(1e-30))[:, None]


def length(flow: Tensor) -> Tensor:
    """The norm over the axes, with a derivative of 0 where it is 0."""
    squares = flow.square().sum(1)
    return squares.where(squares > 0, 1).sqrt() * (squares > 0)


def momentum(age: float | Tensor) -> float | Tensor:
    return age / (age + 3)


def accelerated(
    flow: Tensor, signal: Callable[[Tensor], Tensor], ascend: Callable[[Tensor, Tensor], Tensor], steps: int
) -> Tensor:
    """The flow after that many of Nesterov's steps. `signal` gives what a flow leaves of the input."""
    ahead = flow
    for age in range(steps):
        previous, flow = flow, ascend(ahead, signal(ahead))
        ahead = flow + momentum(age) * (flow - previous)
    return flow


def graph_steps(
    ends: tuple[Tensor, Tensor], capacity: Tensor, huber: Tensor, mass: Tensor, flow: Tensor, u: Tensor, steps: int
) -> tuple[Tensor, Tensor]:
    """From a flow `(m, channels)` and the signal u that it leaves, both anew. The rest broadcasts to it."""
    (tails, heads), start, present = ends, flow, (capacity > 0).to(u.dtype)
    crowding = u.new_zeros(len(u), present.shape[1]).index_add(0, tails, present).index_add(0, heads, present)
    crowding = crowding.clamp_min(1) / mass[:, None]
    step = 1 / (crowding[tails] + crowding[heads])
    reach = (capacity + step * huber).clamp_min(1e-30)

    def signal(flow: Tensor) -> Tensor:
        moved = flow - start
        return u + torch.zeros_like(u).index_add(0, heads, moved).index_add(0, tails, -moved) / mass[:, None]

    def ascend(flow: Tensor, x: Tensor) -> Tensor:
        moved = flow + step * (x.index_select(0, tails) - x.index_select(0, heads))
        return capacity * (moved / moved.abs().maximum(reach))

    flow = accelerated(flow, signal, ascend, steps)
    return flow, signal(flow)
