"""Every public function on a simulated device, and what a call costs there."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import torchspectral as ts
from torchspectral import _kernels


def run(module, *args):
    if not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"):
        pytest.skip("this torch cannot simulate a device")
    command, environment = [sys.executable, "-m", f"devices.{module}", *args], os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=Path(__file__).parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "rules",
    ["--stay --tf32 --atomics --deterministic", "--default-device", "--default-device --cpu-graph", "--no-float64"],
)
def test_agrees_with_the_cpu(rules):
    run("check", "--graphs", "1", *rules.split())


def test_cost_of_a_batch():
    pytest.importorskip("triton", "3.6")
    counts = json.loads(run("count", "64 molecules", "heat", "ppr", "ppr steps=10", "eigenpairs", "solve", "tv_prox"))
    for name, count in counts.items():
        launches, waits = (60 + 3 * count["terms"], 3) if name.startswith(("heat", "ppr")) else (150, 6)
        assert count["launches"] <= launches and count["waits"] <= waits, name


@pytest.mark.parametrize(("name", "waits"), [("solve", 30), ("eigenpairs", 60)])
def test_cost_of_a_mesh(name, waits):
    pytest.importorskip("triton", "3.6")
    count = json.loads(run("count", "mesh100k", name))[name]
    assert count["launches"] <= 4000 and count["waits"] <= waits


def test_multigrid_serves_the_eigensolver(monkeypatch, choose, caplog):
    expected = 2 - 2 * torch.cos(torch.pi * torch.arange(4, dtype=torch.float64) / 900)
    monkeypatch.setitem(_kernels.BACKENDS, "cpu", _kernels.portable)
    choose(factor_products=100, coarsest_nodes=30)
    with caplog.at_level("DEBUG", "torchspectral"):
        values = ts.eigenpairs(ts.graphs.grid(3, 900).to(torch.float64), 4, "none")[0]
    assert "multigrid" in caplog.text
    torch.testing.assert_close(values, expected, atol=1e-14, rtol=1e-8)
