"""Filters with narrow features, or that start flat, against a dense decomposition."""

from functools import partial

import numpy as np
import oracle
import pytest
import torch
from draws import SEEDS
from oracle import assert_close, gradient
from torch.utils.checkpoint import checkpoint

import torchspectral as ts


def dense_filter(g, x, fn, norm):
    values, vectors = oracle.eigenpairs(oracle.adjacency(g), norm)
    return vectors @ (fn(values).reshape(len(x), -1) * (vectors.T @ x.double()))


def assert_same(actual, expected, inputs, tol):
    probe = torch.randn_like(expected)
    for ours, theirs in zip(*((y, *gradient((y * probe).sum(), *inputs)) for y in (actual, expected)), strict=True):
        assert (ours - theirs).norm() <= tol * theirs.norm() + 1e-12


@pytest.mark.parametrize("seed", SEEDS)
def test_drawn_windows(seed):
    random, source = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    dtype, tol = [(torch.float32, 1e-2), (torch.float64, 1e-6)][seed % 2]
    g = oracle.learnable(oracle.weighted(ts.graphs.erdos_renyi(60, 0.2, generator=source), seed).to(dtype))
    x, norm = torch.randn(60, 3, dtype=dtype, requires_grad=True), random.choice(["sym", "none"])
    spectrum = oracle.eigenpairs(oracle.adjacency(g).detach(), norm)[0]
    width = float(spectrum[-1]) * 10 ** random.uniform(-3.5, -1)
    centres = (spectrum[random.integers(1, 60, random.choice([1, 3]))] + 0.4 * width).to(dtype).requires_grad_()
    height, level = torch.tensor(random.choice([0.0, 1.0]), dtype=dtype, requires_grad=True), random.choice([0, 1])

    def fn(values):
        return level + height * (-(((values[:, None] - centres) / width) ** 2)).exp()

    inputs = [x, height] + [g.weight, centres] * bool(height)
    assert_same(ts.spectral_filter(g, x, fn, norm), dense_filter(g, x, fn, norm), inputs, tol)


@pytest.mark.parametrize("band", [(1.001, 1.045), (0.61, 0.63), (0.9998, 1.0002)])
def test_a_narrow_band(band):
    g, x = ts.graphs.grid(20, 20), torch.randn(400, 1)

    def fn(values):
        return (band[0] < values) & (values < band[1])

    assert (expected := dense_filter(g, x, fn, "sym")).norm() > 0.1
    assert_close(ts.spectral_filter(g, x, fn), expected, 1e-5)


def test_a_band_far_below_the_hubs_of_cora():
    g, x = oracle.real_graph("cora"), torch.randn(2708, 1)

    def fn(values):
        return (values > 2.001) & (values < 2.999)

    assert_close(ts.spectral_filter(g, x, fn, "none"), dense_filter(g, x, fn, "none"), 1e-5)


@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.ReLU])
def test_a_network_whose_last_layer_starts_at_zero(activation):
    g, x = oracle.weighted(ts.graphs.grid(9, 11)), torch.randn(99, 2, dtype=torch.float64)
    network = torch.nn.Sequential(torch.nn.Linear(1, 16), activation(), last := torch.nn.Linear(16, 2)).double()
    torch.nn.init.zeros_(last.weight)

    def fn(values):
        return network(8 * values[:, None] - 8)

    assert_same(ts.spectral_filter(g, x, fn), dense_filter(g, x, fn, "sym"), list(last.parameters()), 1e-3)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensors[0]


@pytest.mark.parametrize(
    "fn",
    [
        lambda p, v: Square.apply(p * v),
        lambda p, v: p * torch.from_numpy(np.exp(-v.detach().numpy())),
        lambda p, v: checkpoint(lambda p: (p * v).cos(), p, use_reentrant=False),
    ],
)
def test_a_response_may_be_any_torch_code(fn):
    g, x, p = oracle.zoo("path"), torch.randn(7, 1).double(), torch.tensor(0.7).double().requires_grad_()
    assert_same(ts.spectral_filter(g, x, partial(fn, p)), dense_filter(g, x, partial(fn, p), "sym"), [p], 1e-9)


def test_the_second_derivative_of_a_filter_that_starts_at_zero():
    g, x = ts.graphs.grid(6, 7), torch.randn(42, 1).double()

    def curvature(apply):
        window = lambda v: (-(((v - 1) / 0.1) ** 2)).exp()  # noqa: E731
        return torch.func.hessian(lambda a: (x * apply(g, x, lambda v: a * a * window(v), "sym")).sum())(
            x.new_zeros(())
        )

    assert_close(curvature(ts.spectral_filter), curvature(dense_filter))
