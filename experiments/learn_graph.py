"""Learn which features make a good graph, by gradient through kNN weights and an eigen-solve.

The data are scikit-learn's digits plus 64 noise features. One point in six has a label.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score
from torch import Tensor
from torch.nn import functional
from tqdm import trange

import torchspectral as ts

NEIGHBOURS, VECTORS, CLASSES = 10, 10, 10


def noisy_digits(seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Features, labels, and the mask of the labels that training may see."""
    pixels, labels = map(torch.from_numpy, load_digits(return_X_y=True))
    generator = torch.Generator().manual_seed(seed)
    features = torch.cat([pixels.float() / 16, 1.5 * torch.rand(len(labels), 64, generator=generator)], 1)
    return features, labels, torch.randperm(len(labels), generator=generator) % 6 == 0


def embed(x: Tensor) -> Tensor:
    return ts.spectral_embedding(ts.knn_graph(x, NEIGHBOURS), VECTORS)


def label_loss(embedding: Tensor, labels: Tensor) -> Tensor:
    """Each point should point towards its class's mean. Signs and rotations of the eigenvectors do not matter."""
    directions = functional.normalize(embedding)
    centres = functional.normalize(functional.one_hot(labels, CLASSES).T.to(directions) @ directions)
    return functional.cross_entropy(5 * directions @ centres.T, labels)


def train(
    features: Tensor, labels: Tensor, known: Tensor, steps: int, embed: Callable[[Tensor], Tensor] = embed
) -> tuple[Tensor, float]:
    """The learned scale of each feature, and the median seconds per step."""
    log_scale = torch.zeros(features.shape[1], requires_grad=True)
    optimizer, seconds = torch.optim.Adam([log_scale], lr=0.1), []
    for _ in (progress := trange(steps, desc="learning scales")):
        start = time.perf_counter()
        loss = label_loss(embed(features * log_scale.exp())[known], labels[known])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
    return log_scale.detach().exp(), statistics.median(seconds)


def score(embedding: Tensor, labels: Tensor) -> float:
    clusters = KMeans(CLASSES, n_init=10, random_state=0).fit_predict(functional.normalize(embedding).numpy())
    return adjusted_rand_score(labels.numpy(), clusters)


def draw(embeddings: dict[str, Tensor], labels: Tensor, scale: Tensor, path: Path) -> None:
    figure = Figure(figsize=(12, 4), layout="constrained")
    *panels, bars = figure.subplots(1, 3)
    for panel, (title, embedding) in zip(panels, embeddings.items(), strict=True):
        flat = TSNE(max_iter=400, random_state=0).fit_transform(functional.normalize(embedding).numpy())
        dots = panel.scatter(*flat.T, c=labels, cmap="tab10", s=5, vmin=-0.5, vmax=9.5)
        panel.set(title=title, xlabel=f"t-SNE of {VECTORS} eigenvectors", xticks=[], yticks=[])
    figure.colorbar(dots, ax=panels, ticks=range(CLASSES), label="digit")
    bars.bar(range(64), scale[:64], 1, label="pixels")
    bars.bar(range(64, 128), scale[64:], 1, label="noise")
    bars.set(title="Learned scales", xlabel="feature")
    bars.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", type=Path, default=Path("learn_graph.png"))
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    features, labels, known = noisy_digits(options.seed)
    print("The first run compiles its kernels, which takes some seconds.")
    scale, seconds = train(features, labels, known, options.steps)
    print(f"{seconds * 1e3:.0f} ms per step. Adjusted Rand index of k-means on the unlabelled points:")
    embeddings = {}
    for name, x in (("before", features), ("after", features * scale)):
        embedding = embed(x)
        index = score(embedding[~known], labels[~known])
        print(f"  {name}: {index:.3f}")
        embeddings[f"{name.capitalize()}: adjusted Rand index {index:.2f}"] = embedding
    options.picture.parent.mkdir(parents=True, exist_ok=True)
    draw(embeddings, labels, scale, options.picture)
    print(f"Saved {options.picture}")


if __name__ == "__main__":
    main()
