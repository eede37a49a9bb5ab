"""The torch back end works on whole blocks, and seldom makes a device wait for the host."""

from collections import Counter

import oracle
import pytest
import torch
from torch.overrides import TorchFunctionMode

import torchspectral as ts
from torchspectral import _kernels
from torchspectral._kernels import portable

WAITS = {"item", "tolist", "numpy", "cpu", "nonzero", "__bool__", "__float__", "__int__", "__index__", "unique"}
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
    monkeypatch.setattr(_kernels, "_BACKENDS", {})


@pytest.mark.parametrize("name", ["solve", "heat", "eigenpairs", "resistance_embedding"])
def test_few_waits_for_each_product(monkeypatch, name):
    products, recur = [], portable.recur
    monkeypatch.setattr(portable, "recur", lambda *args: products.append(len(args[5])) or recur(*args))
    counts = []
    for side in (150, 600):
        g = oracle.weighted(ts.graphs.grid(3, side))
        products.clear()
        with Calls() as calls:
            CALLS[name](g, torch.randn(g.num_nodes, 2, dtype=torch.float64))
        counts.append((sum(products), sum(calls.counts[wait] for wait in WAITS)))
    more_products, more_waits = (large - small for small, large in zip(*counts, strict=True))
    assert more_products > 50 and more_waits < more_products / 2


@pytest.mark.parametrize("name", CALLS)
def test_no_loop_over_the_small_graphs_of_a_batch(name):
    totals = []
    for count in (4, 64):
        g = oracle.union(*[ts.graphs.cycle(10), ts.graphs.path(7)] * count, batch=True)
        with Calls() as calls:
            CALLS[name](g, torch.randn(g.num_nodes, 2))
        totals.append(calls.counts.total())
    assert totals[1] < totals[0] + 60
