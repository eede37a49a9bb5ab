import os
from contextlib import ExitStack

import pytest
import torch

from torchspectral import _kernels
from torchspectral._kernels.thresholds import overridden

collect_ignore = ["devices"]  # Importing the simulated device cannot be undone.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)


@pytest.fixture(params=["numba", "torch"])
def backend(request, monkeypatch, choose):
    """Runs the test on both back ends. Graphs must be built inside the test."""
    if request.param == "torch":
        monkeypatch.setitem(_kernels.BACKENDS, "cpu", _kernels.portable)
        choose(coarsest_nodes=8)


@pytest.fixture
def choose():
    """Takes thresholds, which choose the methods for the rest of the test."""
    with ExitStack() as stack:
        yield lambda **changes: stack.enter_context(overridden(**changes))


@pytest.fixture
def iterative(choose):
    """Sends every graph that is large enough for a block to the iterative solver."""
    choose(eigh_nodes=0)


@pytest.fixture(params=["elimination", "diagonal", "coarse", "factor"])
def solver(request, choose):
    """Runs the test with each method of solving. Widely spread weights always take the factor."""
    if request.param != "elimination":
        choose(eliminated_nodes=3, solve_factor_work=(-1, -1), preconditioner=request.param)
