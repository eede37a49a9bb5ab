"""Learn a kernel bandwidth through label propagation on scikit-learn's digits, beside a grid search."""

import argparse
from typing import NamedTuple

import torch
from sklearn.datasets import load_digits
from torch import Tensor

import torchspectral as ts

NEIGHBOURS, SEEDS_PER_CLASS, HELD_OUT_PER_CLASS = 30, 3, 10


class Outcome(NamedTuple):
    bandwidth: float
    loss: float
    accuracy: float
    evaluations: int


class Task:
    """A few labels are propagated, more are held out to judge a bandwidth, and the rest are the test."""

    def __init__(self, seed: int) -> None:
        points, classes = map(torch.from_numpy, load_digits(return_X_y=True))
        order = torch.randperm(len(points), generator=torch.Generator().manual_seed(seed))
        self.points, self.classes = points[order], classes[order]
        rank = torch.nn.functional.one_hot(self.classes).cumsum(0).gather(1, self.classes[:, None])[:, 0]
        self.known, self.test = rank <= SEEDS_PER_CLASS, rank > SEEDS_PER_CLASS + HELD_OUT_PER_CLASS
        self.evaluations = 0

    def evaluate(self, g: ts.Graph) -> tuple[Tensor, float]:
        """The held-out cross-entropy, and the test accuracy. Harmonic scores are probabilities."""
        self.evaluations += 1
        scores, held_out = ts.propagate_labels(g, self.classes, "harmonic", known=self.known), ~self.known & ~self.test
        loss = -(scores[held_out, self.classes[held_out]] + 0.01).log().mean()
        return loss, float((scores.argmax(1) == self.classes)[self.test].double().mean())

    def outcome(self, bandwidth: float) -> Outcome:
        loss, accuracy = self.evaluate(ts.knn_graph(self.points, NEIGHBOURS, bandwidth=bandwidth))
        return Outcome(bandwidth, float(loss), accuracy, self.evaluations)


def by_grid(seed: int) -> Outcome:
    task = Task(seed)
    outcomes = [task.outcome(bandwidth) for bandwidth in torch.logspace(0, 2, 25).tolist()]
    return min(outcomes, key=lambda outcome: outcome.loss)._replace(evaluations=task.evaluations)


def by_gradient(seed: int) -> Outcome:
    task, kernel = Task(seed), ts.nn.KernelGraph(NEIGHBOURS, bandwidth=30.0, learnable=True).double()
    optimizer, visited = torch.optim.Rprop(kernel.parameters(), lr=0.4, step_sizes=(1e-3, 0.4)), []
    for _ in range(20):
        optimizer.zero_grad()
        loss, accuracy = task.evaluate(kernel(task.points))
        visited.append(Outcome(kernel.bandwidth.item(), loss.item(), accuracy, 20))
        loss.backward()
        optimizer.step()
    return min(visited, key=lambda outcome: outcome.loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    for seed in range(parser.parse_args().seeds):
        for title, found in (
            ("start", Task(seed).outcome(30.0)),
            ("grid", by_grid(seed)),
            ("gradient", by_gradient(seed)),
        ):
            print(
                f"seed {seed}, {title}: bandwidth {found.bandwidth:.2f}, held-out loss {found.loss:.4f}, "
                f"test accuracy {found.accuracy:.1%}, {found.evaluations} evaluations"
            )


if __name__ == "__main__":
    main()
