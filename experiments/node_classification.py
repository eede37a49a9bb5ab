"""An MLP followed by a diffusion, with fixed and with learned hyperparameters, beside PyG's APPNP.

Reads Cora and CiteSeer from the folder in TORCHSPECTRAL_DATA, and uses their standard splits.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import APPNP
from tqdm import trange

import torchspectral as ts

HIDDEN, DROPOUT = 64, 0.5
LAYERS: dict[str, Callable[[], nn.Module]] = {
    "PyG APPNP": lambda: APPNP(10, 0.1, cached=True),
    "PPR": lambda: ts.nn.PPRDiffusion(0.1, steps=10),
    "PPR, learned": lambda: ts.nn.PPRDiffusion(0.1, steps=10, learnable=True),
    "heat": lambda: ts.nn.HeatDiffusion(5.0),
    "heat, learned": lambda: ts.nn.HeatDiffusion(5.0, learnable=True),
}


class Citations:
    """A citation graph whose features are bags of words, scaled to sum to 1."""

    def __init__(self, path: Path) -> None:
        data = {name: torch.from_numpy(values) for name, values in np.load(path).items()}
        self.labels, self.masks = data["labels"].long(), [data[f"{part}_mask"] for part in ("train", "val", "test")]
        self.words, self.starts = data["features_indices"].long(), data["features_indptr"].long()
        self.vocabulary, self.shares = (
            int(data["features_shape"][1]),
            (1 / self.starts.diff()).repeat_interleave(self.starts.diff()),
        )
        edges = data["edge_index"].long()
        self.edge_index = torch.cat([edges, edges.flip(0)], 1)
        self.graph = ts.add_self_loops(ts.Graph(edges, None, len(self.labels)))


class Network(nn.Module):
    def __init__(self, data: Citations, diffusion: nn.Module) -> None:
        super().__init__()
        self.data, self.diffusion = data, diffusion
        self.first, self.second = nn.Linear(data.vocabulary, HIDDEN), nn.Linear(HIDDEN, int(data.labels.max()) + 1)

    def forward(self) -> Tensor:
        data = self.data
        shares = functional.dropout(data.shares, DROPOUT, self.training)
        table = self.first.weight.T.contiguous()
        hidden = functional.embedding_bag(data.words, table, data.starts[:-1], mode="sum", per_sample_weights=shares)
        logits = self.second(functional.dropout((hidden + self.first.bias).relu(), DROPOUT, self.training))
        return self.diffusion(logits, data.edge_index if isinstance(self.diffusion, APPNP) else data.graph)


def train(data: Citations, layer: Callable[[], nn.Module], seed: int, epochs: int) -> tuple[float, nn.Module]:
    """The test accuracy at the least validation loss, and the trained diffusion."""
    torch.manual_seed(seed)
    network, (training, validation, test) = Network(data, layer()), data.masks
    mlp = [*network.first.parameters(), *network.second.parameters()]
    optimizer, steps = (
        torch.optim.Adam(mlp, lr=0.01, weight_decay=5e-4, fused=True),
        list(network.diffusion.parameters()),
    )
    # The training loss always prefers less diffusion, so the hyperparameter follows the validation loss.
    tuner, best = torch.optim.Adam(steps, lr=0.05) if steps else None, (float("inf"), 0.0)
    for epoch in range(epochs):
        network.zero_grad()
        functional.cross_entropy(network.train()()[training], data.labels[training]).backward(inputs=mlp)
        optimizer.step()
        if epoch % 5 == 4:
            logits = network.eval()()
            loss = functional.cross_entropy(logits[validation], data.labels[validation])
            best = min(best, (loss.item(), (logits.argmax(1) == data.labels)[test].float().mean().item()))
            if tuner is not None:
                loss.backward(inputs=steps)
                tuner.step()
    return best[1], network.diffusion


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=["cora", "citeseer"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    if "TORCHSPECTRAL_DATA" not in os.environ:
        parser.error("set TORCHSPECTRAL_DATA to a folder with cora.npz and citeseer.npz; see docs/benchmarks.md")
    for name in options.datasets:
        data = Citations(Path(os.environ["TORCHSPECTRAL_DATA"], f"{name}.npz"))
        for title, layer in LAYERS.items():
            runs = [train(data, layer, seed, options.epochs) for seed in trange(options.seeds, desc=title, leave=False)]
            scores = [100 * accuracy for accuracy, _ in runs]
            print(
                f"{name}, {title}: {statistics.mean(scores):.1f} ± {statistics.pstdev(scores):.1f}%  {runs[-1][1]}",
                flush=True,
            )


if __name__ == "__main__":
    main()
