"""Learn a scale for each feature through an unrolled Rayleigh flow, on the digits 3 and 8 with 64 noise features."""

import pictures
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import Tensor
from tqdm import trange

import torchspectral as ts

SEEDS_PER_CLASS = 5


def train(seed: int, steps: int = 60) -> tuple[list[float], Tensor]:
    """The test accuracy at each step, and the final scales. Half the points train, and some start the flow."""
    generator = torch.Generator().manual_seed(seed)
    pixels, digits = map(torch.from_numpy, load_digits(return_X_y=True))
    chosen = ((digits == 3) | (digits == 8)).nonzero()[:, 0]
    chosen = chosen[torch.randperm(len(chosen), generator=generator)]
    x = torch.cat([pixels[chosen].float() / 16, 2.5 * torch.rand(len(chosen), 64, generator=generator)], 1)
    sides, half = torch.where(digits[chosen] == 3, 1.0, -1.0), len(chosen) // 2
    log_scales, flow, accuracies = torch.zeros(128, requires_grad=True), ts.nn.RayleighFlow(), []
    optimizer = torch.optim.Adam([log_scales], lr=0.1)

    def start(order: Tensor) -> Tensor:
        seeds = torch.cat([order[sides[order] == side][:SEEDS_PER_CLASS] for side in (1, -1)])
        return torch.zeros_like(sides).index_put_((seeds,), sides[seeds])

    for _ in trange(steps + 1, leave=False):
        g = ts.knn_graph(x * log_scales.exp(), 10)
        # One start is fixed, to judge by. The others are drawn anew, so that no seeds are overfitted.
        starts = [torch.arange(half), *(torch.randperm(half, generator=generator) for _ in range(3))]
        u = flow(ts.ppr(g, torch.stack(list(map(start, starts)), 1), 0.1), g) * len(x) ** 0.5
        accuracies.append(float((u[half:, 0].sign() == sides[half:]).float().mean()))
        optimizer.zero_grad()
        torch.nn.functional.softplus(-2 * sides[:half, None] * u[:half]).mean().backward()
        optimizer.step()
    return accuracies, log_scales.detach().exp()


def draw() -> Figure:
    runs, (figure, (curves, *maps)) = [train(seed) for seed in range(5)], pictures.panels(1, 3, 3.2)
    pictures.chart(curves, "Five draws", "training step", "test accuracy, %")
    for accuracies, _ in runs:
        print(f"Test accuracy {accuracies[0]:.1%} before, {accuracies[-1]:.1%} after")
        curves.plot([100 * accuracy for accuracy in accuracies])
    scales = runs[0][1]
    for panel, title, part in zip(
        maps, ("Scales of the pixels", "Scales of the noise"), scales.view(2, 8, 8), strict=True
    ):
        shown = panel.imshow(part, vmin=0, vmax=scales.max())
        panel.set_title(title)
    figure.colorbar(shown, ax=maps, shrink=0.8)
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
