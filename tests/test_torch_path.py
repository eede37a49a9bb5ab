"""The torch back end works on whole blocks."""

from collections import Counter

import oracle
import pytest
import torch
from test_properties import Trial, check_labels
from torch.overrides import TorchFunctionMode

import torchspectral as ts
from torchspectral import _kernels
from torchspectral._kernels import portable

CALLS = {
    "solve": lambda g, x: ts.solve(g, x),
    "heat": lambda g, x: ts.heat(g, x, g._topology.members.largest),
    "katz": lambda g, x: ts.katz(g, 0.2),
    "eigenpairs": lambda g, x: ts.eigenpairs(g, 4)[1],
    "resistance_embedding": lambda g, x: ts.resistance_embedding(g, 8),
}


class Calls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.counts[function.__name__] += 1
        return function(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def torch_backend(monkeypatch):
    monkeypatch.setitem(_kernels.BACKENDS, "cpu", portable)


@pytest.mark.parametrize("name", CALLS)
def test_no_loop_over_the_small_graphs_of_a_batch(name):
    totals = []
    for count in (4, 64):
        g = oracle.union(*[ts.graphs.cycle(10), ts.graphs.path(7)] * count, batch=True)
        with Calls() as calls:
            CALLS[name](g, torch.randn(g.num_nodes, 2))
        totals.append(calls.counts.total())
    assert totals[1] < totals[0] + 60


def test_solves_where_every_weight_is_zero():
    g, b = ts.graphs.path(5).with_weight(torch.zeros(4)), torch.randn(5)
    torch.testing.assert_close(ts.solve(g, b, shift=2), b / 2)


@pytest.mark.parametrize("seed", [1236, 1424, 1502, 2080, 2405])
def test_labels_that_strain_the_parallel_solver(seed):
    """A column that ends early beside a null space, and a loose cluster that touches a heavily shifted node."""
    check_labels(Trial(seed, directed=False))
