"""Spend a budget of weight on new edges so as to lower the total resistance, by gradient and by two heuristics.

Reads PubMed from the folder in TORCHSPECTRAL_DATA; without it, takes a generated graph.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

import torchspectral as ts

TRAINING_PROBES, JUDGING_PROBES = 32, 512


def citation_graph() -> ts.Graph:
    if "TORCHSPECTRAL_DATA" not in os.environ:
        return ts.graphs.heavy_tailed(5000, 1)
    return ts.Graph(np.load(Path(os.environ["TORCHSPECTRAL_DATA"], "pubmed.npz"))["edge_index"])


def with_candidates(g: ts.Graph, count: int, generator: torch.Generator) -> ts.Graph:
    """The graph's edges, then about `count` random pairs that are no edges."""
    n, edges = g.num_nodes, g.edge_index.long().sort(0).values
    low, high = torch.randint(n, (2, count), generator=generator).sort(0).values
    keys = (low * n + high)[low != high].unique()
    keys = keys[~torch.isin(keys, edges[0] * n + edges[1])]
    return ts.Graph(torch.cat([edges, torch.stack([keys // n, keys % n])], 1), None, n)


def onto_budget(weight: Tensor, budget: float) -> Tensor:
    """The nearest weights that are not negative and sum to the budget."""
    levels = (weight.sort(descending=True).values.cumsum(0) - budget) / torch.arange(1, len(weight) + 1)
    return (weight - levels.max()).clamp_min(0)


def rewire(g: ts.Graph, candidates: int, budget: int, steps: int, seed: int) -> dict[str, float]:
    """The total resistance after each way of spending the budget, as a share of that before."""
    generator = torch.Generator().manual_seed(seed)
    extended = with_candidates(g, candidates, generator)
    ends = extended.edge_index[:, g.num_edges :]

    def total(added: Tensor, samples: int, source: torch.Generator) -> Tensor:
        return ts.kirchhoff_index(extended.with_weight(torch.cat([g.weight, added])), samples=samples, generator=source)

    def best_of(score: Tensor) -> Tensor:
        return torch.zeros_like(score).index_fill_(0, score.topk(budget).indices, 1)

    learned = torch.zeros(ends.shape[1], requires_grad=True)
    for step in trange(steps, leave=False):
        (slope,) = torch.autograd.grad(total(learned, TRAINING_PROBES, generator), learned)
        pace = 0.2 / (1 + step / 4) / slope.abs().mean()
        learned = onto_budget(learned.detach() - pace * slope, budget).requires_grad_()

    degree, noise = ts.degree(g)[ends], torch.rand(ends.shape[1], generator=generator)
    choices = {
        "none": torch.zeros_like(noise),
        "random edges": best_of(noise),
        "an equal share for all": torch.full_like(noise, budget / len(noise)),
        "lowest degrees": best_of((1 / degree).sum(0) + 1e-3 * noise),
        "highest degrees": best_of(degree.sum(0) + 1e-3 * noise),
        "lowest to highest degree": best_of(degree.amax(0) / degree.amin(0) ** 2 + 1e-3 * noise),
        "gradient": learned.detach(),
    }
    # Training never saw these probes, and every choice meets the same ones.
    judged = {
        name: total(added, JUDGING_PROBES, torch.Generator().manual_seed(seed + 1)) for name, added in choices.items()
    }
    return {name: float(value / judged["none"]) for name, value in judged.items() if name != "none"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=20_000)
    parser.add_argument("--budget", type=int, default=500, help="the total new weight; an old edge weighs 1")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name, share in rewire(citation_graph(), **vars(options)).items():
        print(f"{name}: total resistance falls by {1 - share:.1%}")


if __name__ == "__main__":
    main()
