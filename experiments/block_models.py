"""Recovery of two planted blocks as the graph gets sparser, with and without the regularizer τ."""

import pictures
import torch
from matplotlib.figure import Figure

import torchspectral as ts

SIZE, DEGREES, DRAWS = 1000, [2, 3, 4, 6, 9, 14], 4
METHODS = {"njw": "without τ", "regularized": "τ = mean degree", "mcsherry": "McSherry"}


def accuracy(model, degree: int, method: str, seed: int) -> float:
    """On the nodes that have an edge. An eighth of the edges cross."""
    g, blocks = model(
        [SIZE, SIZE], 0.875 * degree / SIZE, 0.125 * degree / SIZE, generator=torch.Generator().manual_seed(seed)
    )
    agreement = (ts.spectral_clustering(g, 2, method) == blocks)[ts.degree(g) > 0].float().mean().item()
    return max(agreement, 1 - agreement)


def draw() -> Figure:
    figure, axes = pictures.panels(1, 2, 4.5, 0.7)
    models = {"Plain": ts.graphs.block_model, "Degree-corrected": ts.graphs.degree_corrected_block_model}
    for panel, (title, model) in zip(axes, models.items(), strict=True):
        pictures.chart(panel, f"{title} block model", "mean degree", "accuracy, %")
        for method, label in METHODS.items():
            scores = [100 * sum(accuracy(model, d, method, seed) for seed in range(DRAWS)) / DRAWS for d in DEGREES]
            print(f"{title}, {label}: " + ", ".join(f"{score:.0f}%" for score in scores))
            panel.plot(DEGREES, scores, "o-", label=label)
    axes[0].legend()
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
