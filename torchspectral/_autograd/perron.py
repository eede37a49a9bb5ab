"""The spectral radius of a directed graph. It has no derivative, but reads weights that `torch.func` may wrap."""

from typing import Any

import torch
from torch import Tensor

from .._graph import Topology
from .._primitive import Primitive
from .._solvers.eigen.perron import dominant_class


def perron_pair(topology: Topology, weight: Tensor, degree: Tensor) -> tuple[Tensor, Tensor]:
    """For each node, its member's spectral radius, and 1 if it is that member's node of `dominant_class`."""
    return _Perron.apply(topology, weight.detach(), degree.detach())


class _Perron(Primitive):
    @staticmethod
    def forward(topology: Topology, weight: Tensor, degree: Tensor) -> tuple[Tensor, Tensor]:
        radius, pin = dominant_class(topology, weight, degree)
        return torch.from_numpy(radius).to(weight.device), torch.from_numpy(pin).to(weight.device)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
        ctx.mark_non_differentiable(*output)
