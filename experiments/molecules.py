"""Classify the molecules of NCI1, with and without spectral encodings of bonds whose weights are learned.

Reads them from the folder in TORCHSPECTRAL_DATA.
"""

import argparse
import statistics

import torch
from benchmarks import common
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GIN, global_add_pool
from tqdm import trange

import torchspectral as ts

ATOMS, HIDDEN, WALK, VECTORS = 37, 64, 12, 4


class Encodings(nn.Module):
    """Each pair of elements has a bond weight. Return chances, resistances and eigenvectors follow from those."""

    def __init__(self) -> None:
        super().__init__()
        self.log_weights = nn.Parameter(torch.zeros(ATOMS, ATOMS))
        self.walks, self.resistance = ts.nn.RandomWalkEncoding(WALK), ts.nn.Resistance()
        self.vectors = ts.nn.SpectralEmbedding(VECTORS, "sym")
        self.mix = nn.Sequential(nn.BatchNorm1d(WALK + 2), nn.Linear(WALK + 2, HIDDEN))

    def forward(self, batch: Batch) -> Tensor:
        g = ts.Graph(batch.edge_index, self.log_weights[*batch.x[batch.edge_index]].exp(), batch=batch.batch)
        # A bond's leverage is below 1 only in a ring. The sum of squares does not depend on signs or bases.
        in_rings = torch.zeros(batch.num_nodes).index_add(0, batch.edge_index[0], 1 - g.weight * self.resistance(g))
        return self.mix(torch.cat([self.walks(g), in_rings[:, None], self.vectors(g).square().sum(1, keepdim=True)], 1))


class Classifier(nn.Module):
    def __init__(self, encoded: bool) -> None:
        super().__init__()
        self.atoms, self.encodings = nn.Embedding(ATOMS, HIDDEN), Encodings() if encoded else None
        self.layers, self.head = GIN(HIDDEN, HIDDEN, 3, norm="batch"), nn.Linear(HIDDEN, 2)

    def forward(self, batch: Batch) -> Tensor:
        x = self.atoms(batch.x) + (0 if self.encodings is None else self.encodings(batch))
        return self.head(global_add_pool(self.layers(x, batch.edge_index), batch.batch) / 30)


def train(graphs: list, encoded: bool, seed: int, epochs: int) -> float:
    """The accuracy after the last epoch on a random fifth that is held out."""
    torch.manual_seed(seed)
    graphs = [graphs[i] for i in torch.randperm(len(graphs))]
    test, loader = (
        Batch.from_data_list(graphs[: len(graphs) // 5]),
        DataLoader(graphs[len(graphs) // 5 :], 128, shuffle=True),
    )
    optimizer = torch.optim.Adam((model := Classifier(encoded)).parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, epochs * len(loader))
    for _ in trange(epochs, leave=False):
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), batch.y).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        return float((model.eval()(test).argmax(1) == test.y).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=15)
    options = parser.parse_args()
    if not common.has_data():
        parser.error("set TORCHSPECTRAL_DATA to a folder with nci1.npz; see docs/benchmarks.md")
    graphs = common.molecules()
    for encoded in (False, True):
        scores = [100 * train(graphs, encoded, seed, options.epochs) for seed in range(options.seeds)]
        print(
            f"{'With' if encoded else 'Without'} encodings:",
            f"{statistics.mean(scores):.1f} ± {statistics.pstdev(scores):.1f}%",
            flush=True,
        )


if __name__ == "__main__":
    main()
