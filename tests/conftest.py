import os

import pytest
import torch

from torchspectral import _kernels
from torchspectral._solvers.eigen import spectrum as eigen
from torchspectral._solvers.linear import iterated
from torchspectral._solvers.linear import laplacian as linear

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)


@pytest.fixture(params=["numba", "torch"])
def backend(request, monkeypatch):
    """Runs the test on both back ends. Graphs must be built inside the test."""
    if request.param == "torch":
        monkeypatch.setattr(_kernels, "_BACKENDS", {})


@pytest.fixture
def iterative(monkeypatch):
    """Sends every graph that is large enough for a block to the iterative solver."""
    monkeypatch.setattr(eigen, "DENSE_NODES", 0)


@pytest.fixture(params=["elimination", "diagonal", "coarse", "factor"])
def solver(request, monkeypatch):
    """Runs the test with each method of solving. Widely spread weights always take the factor."""
    if request.param != "elimination":
        monkeypatch.setattr(linear, "DENSE_NODES", 3)
        monkeypatch.setattr(linear, "_EXACT_WORK", (-1, -1))
        monkeypatch.setattr(iterated, "choose_method", lambda *_: (request.param, 100))
