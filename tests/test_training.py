"""Long training through each layer. `TORCHSPECTRAL_STEPS` sets its length."""

import gc
import os

import pytest
import torch
from test_modules import FIXED, build

import torchspectral as ts

STEPS = int(os.environ.get("TORCHSPECTRAL_STEPS", "25"))


def live_tensors():
    return sum(issubclass(type(thing), torch.Tensor) for thing in gc.get_objects())


@pytest.fixture
def no_collector():
    """Memory that only a collection of cycles would free counts as a leak."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("name", ts.nn.__all__)
def test_learned_weights_stay_finite_and_memory_flat(no_collector, name):
    """Fitting noise drives the weights apart, as far as the twelve decades that they are given."""
    n = 420 if name in ("SpectralEmbedding", "DiffusionMap", "ResistanceEmbedding", "LabelPropagation") else 100
    layer, x, labels = build(name).train(), torch.randn(n, 3), torch.arange(n) % 30 - 27
    g, labels = ts.knn_graph(x, 5), labels.clamp_min(-1)
    raw, target = torch.zeros(g.num_edges, requires_grad=True), torch.randn(3 * n + g.num_edges + 5 * n)
    optimizer, counts = torch.optim.Adam([raw, *layer.parameters()], 0.05), []
    for step in range(STEPS):
        learned = g.with_weight(10 ** raw.clamp(-6, 6))
        if name == "KernelGraph":
            out = layer(x * learned.weight[:3]).weight
        elif name in (*FIXED, "SpectralEmbedding", "DiffusionMap"):
            out = layer(learned)
        else:
            out = layer(labels if name == "LabelPropagation" else x, learned)
        optimizer.zero_grad()
        (out.flatten().tanh() - target[: out.numel()]).square().mean().backward()
        assert out.isfinite().all() and all(leaf.grad.isfinite().all() for leaf in (raw, *layer.parameters()))
        optimizer.step()
        if step in (STEPS // 2, STEPS - 1):
            counts.append(live_tensors())
    assert raw.any() and counts[1] <= counts[0]
