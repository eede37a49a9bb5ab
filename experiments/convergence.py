"""Eigenvalues of graph Laplacians on unevenly sampled points of a circle and a sphere, beside Laplace–Beltrami's."""

import pictures
import torch
from matplotlib.figure import Figure
from torch import Tensor

import torchspectral as ts

SIZES = [250, 500, 1000, 2000, 4000]
LIMITS = {"Circle": (2, 0.1, [1, 1, 4, 4, 9, 9]), "Sphere": (3, 0.2, [2] * 3 + [6] * 5)}


def eigenvalues(n: int, dimension: int, bandwidth: float, count: int, alpha: float) -> Tensor:
    """Scaled to the manifold's units. The points crowd towards one pole."""
    points = torch.randn(n, dimension, generator=torch.Generator().manual_seed(n)) + 0.7 * torch.eye(dimension)[0]
    g = ts.radius_graph(torch.nn.functional.normalize(points), 4 * bandwidth, bandwidth=bandwidth)
    values = ts.eigenpairs(ts.density_normalize(ts.add_self_loops(g), alpha), count + 1, "rw")[0][1:]
    return -2 * (1 - values).log() / bandwidth**2


def draw() -> Figure:
    figure, axes = pictures.panels(1, 2, 4.5, 0.7)
    for panel, (title, (dimension, bandwidth, exact)) in zip(axes, LIMITS.items(), strict=True):
        pictures.chart(panel, title, "points", "largest relative error")
        for alpha in (0, 1):
            errors = [
                (eigenvalues(n, dimension, bandwidth, len(exact), alpha) / torch.tensor(exact) - 1).abs().max()
                for n in SIZES
            ]
            print(f"{title}, alpha = {alpha}: " + ", ".join(f"{error:.1%}" for error in errors))
            panel.loglog(SIZES, errors, "o-", label=f"α = {alpha}")
        panel.set_xticks(SIZES, map(str, SIZES))
        panel.set_xticks([], minor=True)
    axes[0].legend()
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
