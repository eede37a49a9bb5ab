import os

import pytest
import torch

from torchspectral import _kernels
from torchspectral._solvers import eigen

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
