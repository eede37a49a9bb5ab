"""Two noisy moons in 100 dimensions, cut by the Fiedler sweep and by a TV flow."""

import pictures
import torch
from matplotlib.figure import Figure
from tqdm import trange

import torchspectral as ts

DRAWS = 20


def draw() -> Figure:
    errors, draws = torch.zeros(DRAWS, 2), []
    for seed in trange(DRAWS, leave=False):
        generator = torch.Generator().manual_seed(seed)
        g, points, moons = ts.graphs.two_moons(2000, noise=0.02**0.5, dimension=100, generator=generator)
        masks = ts.sweep_cut(g, ts.spectral_embedding(g, 1, "none")[:, 0], "expansion")[0], ts.cheeger_cut(g)[0]
        errors[seed] = 0.5 - ((torch.stack(masks) == moons).float().mean(1) - 0.5).abs()
        draws.append((points, masks))
    typical = int(errors[:, 1].median(0).indices)
    points, masks = draws[typical]
    figure, axes = pictures.panels(1, 2, 4.5, 0.65)
    for panel, title, mask, error in zip(axes, ("Fiedler sweep", "Cheeger cut"), masks, errors.T, strict=True):
        print(f"{title}: {error.mean():.1%} wrong in the mean of {DRAWS} draws")
        panel.scatter(*points[:, :2].T, c=mask ^ mask[0], s=5, cmap="coolwarm")
        panel.set_title(f"{title}: {error[typical]:.1%} wrong")
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
