"""A signal's channels, and hyperparameters that may differ between them."""

import math
from typing import Any, Self

from torch import Tensor

from .._graph import Graph, checks
from .normalize import signal_dtype


class Channels:
    """A checked signal. `rows` is `(n, channels)`, and `dtype` that of the results.

    Hyperparameters are put on `parameter_device`.
    """

    def __init__(self, g: Graph, name: str, x: Any) -> None:
        x, self.parameter_device = checks.tensor(name, x, g.device), g.device
        self.graph, self.rows, self.dtype = g, g._rows(name, x), signal_dtype(g, x)
        self.shape, self.channel_shape = x.shape, x.shape[len(g._node_shape) :]

    def finite(self, name: str) -> Self:
        checks.in_range(name, self.rows.reshape(len(self.rows), *self.channel_shape))
        return self

    def finish(self, rows: Tensor, copy: bool = False) -> Tensor:
        """With `copy`, rows that autograd has saved are safe from the caller's changes."""
        return self.graph._per_node(rows.to(self.dtype, copy=copy and rows.requires_grad)).reshape(self.shape)

    def per_channel(
        self, name: str, value: Any, low: float = 0, high: float = math.inf, strict: bool = False
    ) -> Tensor:
        """A hyperparameter as `(1,)` or `(channels,)` in float64."""
        value = checks.hyperparameter(name, value, self.parameter_device, low, high, strict)
        return self.flatten_channels(name, value[None])[0]

    def flatten_channels(self, name: str, values: Tensor) -> Tensor:
        """`(N, ...)` as `(N, 1)` or `(N, channels)`; the trailing shape broadcasts against the signal's."""
        channels, given = self.channel_shape, values.shape[1:]
        if given.numel() == 1:
            return values.reshape(-1, 1)
        if len(given) > len(channels) or any(
            a not in (1, b) for a, b in zip(given[::-1], channels[::-1], strict=False)
        ):
            raise ValueError(f"{name} has shape {tuple(given)}, but the signal's channels have shape {tuple(channels)}")
        aligned = values.reshape(len(values), *[1] * (len(channels) - len(given)), *given)
        return aligned.expand(-1, *channels).flatten(1)
