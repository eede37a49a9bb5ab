"""The graph of an image's pixels."""

import math
from typing import Any

import torch
from torch import Tensor

from ..._graph import Graph, checks
from ..host import public
from .points import MAX_FULL_PAIRS, coordinates, gaussian_weights


def _patch_means(squares: Tensor, patch: int) -> Tensor:
    """Near a border a patch is the part that lies inside."""
    return torch.nn.functional.avg_pool2d(squares[None], patch, 1, patch // 2, count_include_pad=False)[0]


@public
def image_graph(image: Any, radius: float = 1.5, *, bandwidth: checks.Scalar | None = None, patch: int = 1) -> Graph:
    """Join nearby pixels of an image f, with the weight `exp(−‖f_i − f_j‖² / 2σ²)`. Pixel `(y, x)` is node `y W + x`.

    Args:
        image: of shape `(H, W)` or `(H, W, channels)`.
        radius: at least 1; how many pixels apart the ends of an edge may be.
        bandwidth: σ, above 0. By default σ² is the mean of the squared differences.
        patch: an odd side of squares over which those are averaged, for non-local TV.

    Returns:
        The graph. Its weights are differentiable in the image and `bandwidth`.

    >>> ts.image_graph(torch.tensor([[0.0, 1.0], [0.0, 1.0]]), 1, bandwidth=1.0).weight
    tensor([0.6065, 0.6065, 1.0000, 1.0000])
    """
    (image, dtype), patch = coordinates("image", image), checks.integer("patch", patch)
    if image.dim() not in (2, 3) or not image.numel():
        raise ValueError(f"image must be non-empty with shape (H, W) or (H, W, channels); got {tuple(image.shape)}")
    if patch % 2 == 0:
        raise ValueError(f"patch must be odd, got {patch}")
    (height, width), radius = image.shape[:2], checks.number("radius", radius, 1)
    down, across = min(int(radius), height - 1), min(int(radius), width - 1)
    if height * width * min(math.pi * radius**2, (2 * down + 1) * (2 * across + 1)) / 2 > 2 * MAX_FULL_PAIRS:
        raise ValueError(f"radius {radius} on {height} × {width} pixels is over the limit of 2**27 edges")
    colours = image.reshape(height, width, -1)
    nodes = torch.arange(height * width, device=image.device).view(height, width)
    edges, squares = [nodes.new_empty(2, 0)], [colours.flatten()[:0]]
    for dy in range(down + 1):
        for dx in range(-across if dy else 1, across + 1):
            if math.hypot(dy, dx) <= radius:
                here = slice(0, height - dy), slice(max(-dx, 0), width - max(dx, 0))
                there = slice(dy, height), slice(max(dx, 0), width - max(-dx, 0))
                edges.append(torch.stack([nodes[here], nodes[there]]).flatten(1))
                squares.append(_patch_means((colours[here] - colours[there]).square().sum(2), patch).flatten())
    distances = torch.cat(squares).double()
    if bandwidth is None:
        variance = distances.mean().nan_to_num().clamp_min(1e-100)
    else:
        variance = checks.scalar("bandwidth", bandwidth, image.device, 0, strict=True) ** 2
    return Graph(torch.cat(edges, 1), gaussian_weights(distances / (2 * variance), dtype), height * width)
