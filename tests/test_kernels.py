"""The Triton kernels: on a GPU if there is one, and otherwise under Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from devices.cases import CASES, CPU, Inputs, evaluate
from devices.kernels import CALLS, Problem
from oracle import assert_close

from torchspectral import _kernels
from torchspectral._kernels import portable

pytest.importorskip("triton", "3.6")
cuda = pytest.importorskip("torchspectral._kernels.cuda")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHAPES = [(torch.float32, 1, True), (torch.float64, 3, False), (torch.float32, 68, False), (torch.float64, 8, True)]
SHAPES += [(torch.float32, 130, True), (torch.float32, 32, True)] * (DEVICE == "cuda")


@pytest.fixture(autouse=True)
def _keep_booleans(monkeypatch):
    """The interpreter broadcasts the comparison of two scalars in their type, which no mask may have."""
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle, tl

    def splat(builder, shape, value, plain=InterpreterBuilder.create_splat):
        return plain(builder, shape, TensorHandle(value.data, tl.int1) if value.data.dtype == bool else value)

    monkeypatch.setattr(InterpreterBuilder, "create_splat", splat)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("call", CALLS)
def test_kernel_agrees_with_torch_on_the_cpu(call, shape):
    expected = call(portable, Problem("cpu", *shape))
    for found, wanted in zip(call(cuda, Problem(DEVICE, *shape)), expected, strict=True):
        assert_close(found.cpu(), wanted, 2e-5 if shape[0] == torch.float32 else 1e-12)


@pytest.mark.skipif(DEVICE == "cuda", reason="they are compiled for the GPU at hand")
@pytest.mark.parametrize("capability", ["80", "90"])
def test_kernels_compile(capability):
    command, environment = [sys.executable, "-m", "devices.compile", capability], {"TRITON_INTERPRET": "0"}
    subprocess.run(command, cwd=Path(__file__).parent, env=os.environ | environment, check=True)


def test_no_file_hides_a_function_of_the_back_end():
    assert all(
        callable(getattr(cuda, name)) for name, own in vars(portable).items() if callable(own) and name[0] != "_"
    )


@pytest.mark.skipif(DEVICE == "cuda", reason="test_cuda.py runs them all")
@pytest.mark.parametrize("name", ["heat", "harmonic", "total_variation", "tv_prox", "components"])
def test_whole_calls_in_the_interpreter(name, monkeypatch, choose):
    expected = evaluate(CASES[name][1], Inputs("small", CPU))
    monkeypatch.setitem(_kernels.BACKENDS, "cpu", cuda)
    choose(coarsest_nodes=8, preconditioner="coarse", tv_sweeps=3, tv_rounds_without_flows=1)
    torch.testing.assert_close(evaluate(CASES[name][1], Inputs("small", CPU)), expected, atol=1e-3, rtol=1e-3)
