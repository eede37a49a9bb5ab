"""Cut a photograph in two by non-local TV. It ships with scikit-learn; docs/cuts.md has its credit."""

import pictures
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_image

import torchspectral as ts


def draw() -> Figure:
    full = torch.tensor(load_sample_image("flower.jpg")).permute(2, 0, 1) / 255
    image = torch.nn.functional.avg_pool2d(full, 4).permute(1, 2, 0)
    g = ts.image_graph(image, 3, patch=3, bandwidth=0.12)
    fiedler = ts.spectral_embedding(g, 1, "none")[:, 0]
    mask, value = ts.cheeger_cut(g)
    print(f"Expansion: {value:.4f} by TV, {ts.sweep_cut(g, fiedler, 'expansion')[1]:.4f} by the Fiedler sweep")
    figure, axes = pictures.panels(1, 3, 3.6, 0.76)
    shown = image, fiedler.view(image.shape[:2]), image.where(mask.view(*image.shape[:2], 1), 0.85 + 0.15 * image)
    for panel, title, picture in zip(axes, ("Photograph", "Fiedler vector", "Cheeger cut"), shown, strict=True):
        panel.imshow(picture, cmap="coolwarm")
        panel.set_title(title)
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
