"""Eigenfunctions and calibrable sets of image TV, as the limits of Rayleigh flows from two shapes."""

import pictures
import torch
from matplotlib.figure import Figure

import torchspectral as ts

SIDE = 64


def draw() -> Figure:
    y, x = torch.meshgrid(*[torch.linspace(-1, 1, SIDE)] * 2, indexing="ij")
    starts = (
        (x.abs().maximum(y.abs()) < 0.4).float(),
        (((x + 0.2).abs() + (y - 0.1).abs() < 0.7) & (x + y > -0.5)).float(),
    )
    (figure, axes), grid = pictures.panels(2, 4), ts.Grid((SIDE, SIDE))
    for row, start in enumerate(starts):
        first, *limits, curves = axes[4 * row : 4 * row + 4]
        first.imshow(start, cmap="coolwarm", vmin=-1, vmax=1)
        first.set_title("Start")
        pictures.chart(curves, "Rayleigh quotient", "step", "relative to the start")
        for panel, (p, title) in zip(limits, ((2, "Eigenfunction"), (1, "Calibrable set")), strict=True):
            u, ratios, found = ts.rayleigh_flow(grid, start, p=p, steps=40, pace=1, return_subgradient=True)
            q = u if p == 2 else u.sign() - u.sign().mean()
            print(f"{title}: R = {ratios[-1]:.4f}, residual {(found - ratios[-1] * q).norm() / found.norm():.1e}")
            panel.imshow(u, cmap="coolwarm", vmin=-u.abs().max(), vmax=u.abs().max())
            panel.set_title(f"{title}, p = {p}")
            curves.plot(ratios / ratios[0], label=f"p = {p}")
        curves.legend()
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
