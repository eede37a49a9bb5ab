"""Classify scikit-learn's digits from a few labels a class, by label propagation and by TV."""

import pictures
import torch
from benchmarks.common import draw_labels
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import trange

import torchspectral as ts

COUNTS, DRAWS = [1, 2, 3, 5, 10], 8


def draw() -> Figure:
    points, classes = map(torch.from_numpy, load_digits(return_X_y=True))
    g, accuracy = ts.knn_graph(points.float(), 10), torch.zeros(3, len(COUNTS), DRAWS)
    for seed in trange(DRAWS, leave=False):
        for column, count in enumerate(COUNTS):
            labels = draw_labels(classes, count, seed)
            found = [ts.propagate_labels(g, labels, method).argmax(1) for method in ("harmonic", "poisson")]
            accuracy[:, column, seed] = (
                (torch.stack([*found, ts.tv_cluster(g, 10, labels=labels)]) == classes).float().mean(1)
            )
    figure, (panel,) = pictures.panels(1, 1, 5, 0.7)
    pictures.chart(panel, f"Digits, mean of {DRAWS} draws", "labels a class", "accuracy, %")
    for title, row in zip(("harmonic", "Poisson", "tv_cluster"), 100 * accuracy.mean(2), strict=True):
        print(f"{title}: " + ", ".join(f"{value:.1f}% with {count}" for count, value in zip(COUNTS, row, strict=True)))
        panel.plot(COUNTS, row, "o-", label=title)
    panel.legend()
    return figure


if __name__ == "__main__":
    pictures.run(__file__, __doc__, draw)
