"""Fine-tune a head on DINOv2's patch features through a dense eigen-solve, so that the Fiedler vector finds an object.

Each picture is a crop of one of scikit-learn's photographs with an ellipse of another crop pasted in; docs/cuts.md has
their credit. It needs the extra `segment`, and downloads facebook/dinov2-small.
"""

from collections.abc import Callable

import numpy as np
import pictures
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_images
from torch import Tensor
from torch.nn import functional

import torchspectral as ts

SIDE, PATCH, TRAINING, HELD_OUT, BATCH, STEPS = 16, 14, 192, 48, 16, 150
Solver = Callable[[Tensor], Tensor]


def collages(count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Pictures `(count, 3, H, W)`, and for each patch whether it lies in the ellipse."""
    photos, size = torch.from_numpy(np.stack(load_sample_images().images)).permute(0, 3, 1, 2) / 255, SIDE * PATCH

    def crop() -> Tensor:
        index, top, left = (int(torch.randint(n, (), generator=generator)) for n in (2, 427 - size, 640 - size))
        return photos[index, :, top : top + size, left : left + size]

    pixels = torch.stack(torch.meshgrid(*[torch.linspace(0, 1, size)] * 2, indexing="ij"))
    centres, radii = (low + 0.2 * torch.rand(count, 2, 1, 1, generator=generator) for low in (0.4, 0.15))
    inside = ((pixels - centres) / radii).square().sum(1, keepdim=True) < 1
    images = torch.stack([crop().where(mask, crop()) for mask in inside])
    return images, functional.avg_pool2d(inside.float(), PATCH).flatten(1) > 0.5


@torch.no_grad()
def patch_features(images: Tensor) -> Tensor:
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    return torch.cat([model((part - mean) / deviation).last_hidden_state[:, 1:] for part in images.split(BATCH)])


def affinities(features: Tensor) -> Tensor:
    directions = functional.normalize(features, dim=2)
    return (directions @ directions.mT - 0.2).relu() + 1e-4


def fiedler(a: Tensor) -> Tensor:
    return ts.eigenpairs(a, 2, "rw")[1][..., 1]


def fiedler_by_eigh(a: Tensor) -> Tensor:
    scale = a.sum(2).rsqrt()
    return scale * torch.linalg.eigh(scale[:, :, None] * a * scale[:, None])[1][..., -2]


def overlap(vectors: Tensor, masks: Tensor) -> float:
    """The mean intersection over union of the smaller side of each vector."""
    found = vectors > vectors.mean(1, keepdim=True)
    found ^= found.float().mean(1, keepdim=True) > 0.5
    return float(((found & masks).sum(1) / (found | masks).sum(1)).mean())


def train(
    features: Tensor, masks: Tensor, solver: Solver, steps: int = STEPS, rate: float = 1e-3
) -> tuple[torch.nn.Module, int]:
    """The head, which starts as the identity, and how many steps it took before a gradient was not finite."""
    head, generator = (
        torch.nn.Linear(features.shape[2], features.shape[2], bias=False),
        torch.Generator().manual_seed(0),
    )
    torch.nn.init.eye_(head.weight)
    optimizer = torch.optim.Adam(head.parameters(), rate)
    for step in range(steps):
        chosen = torch.randperm(len(features), generator=generator)[:BATCH]
        pair = solver(affinities(head(features[chosen]))), masks[chosen].float()
        loss = -functional.cosine_similarity(*(x - x.mean(1, keepdim=True) for x in pair)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        if not head.weight.grad.isfinite().all():
            return head, step
        optimizer.step()
    return head, steps


def draw() -> Figure:
    images, masks = collages(TRAINING + HELD_OUT, torch.Generator().manual_seed(0))
    known, new = patch_features(images).split([TRAINING, HELD_OUT])
    for name, solver in ("torch.linalg.eigh", fiedler_by_eigh), ("eigenpairs", fiedler):
        head, steps = train(known, masks[:TRAINING], solver)
        print(f"{name}: {steps} of {STEPS} steps had finite gradients")
    with torch.no_grad():
        vectors = {"Frozen features": fiedler(affinities(new)), "With the head": fiedler(affinities(head(new)))}
    figure, axes = pictures.panels(3, 6, 1.7)
    for panel, image in zip(axes[:6], images[TRAINING:], strict=False):
        panel.imshow(image.permute(1, 2, 0))
    for row, (title, found) in enumerate(vectors.items(), 1):
        print(f"{title}: intersection over union {overlap(found, masks[TRAINING:]):.2f} on new pictures")
        axes[6 * row].set_ylabel(title)
        for panel, vector in zip(axes[6 * row : 6 * row + 6], found, strict=False):
            panel.imshow(vector.view(SIDE, SIDE), cmap="coolwarm")
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
