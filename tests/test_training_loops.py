"""Every differentiable function under what training loops do: checkpointing, loss scaling and work in place."""

from functools import partial

import oracle
import pytest
import torch
from calls import CALLS
from oracle import assert_close
from torch.utils.checkpoint import checkpoint

import torchspectral as ts


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("n", "dtype"), [(20, torch.float64), (450, torch.float32), (450, torch.float64)])
def test_loops(name, n, dtype):
    g = oracle.weighted(ts.graphs.expander(n)).to(dtype)
    leaves = g.weight.requires_grad_(), torch.randn(n, 2, dtype=dtype, requires_grad=True)

    def call(weight, x):
        return CALLS[name](g.with_weight(weight), x)

    def gradients(result, upstream):
        return torch.cat([part.flatten() for part in oracle.gradient((result * upstream).sum(), *leaves)])

    probe = torch.randn_like(result := call(*leaves))
    expected, tol = gradients(result, probe), 1e-9 if dtype == torch.float64 else 1e-4
    assert expected.any()
    assert_close(gradients(checkpoint(call, *leaves, use_reentrant=False), probe), expected, tol)
    assert_close(gradients(call(*leaves).mul_(2), probe), 2 * expected, tol)
    assert_close(gradients(result, 2**16 * probe), 2**16 * expected, tol)
    assert not gradients(result, 0 * probe).any()
    for overflow in (torch.inf, torch.nan):
        assert not gradients(result, probe.where(probe < probe.quantile(0.7), overflow)).isfinite().all()


def test_a_loss_scaler_skips_its_first_steps_and_then_trains():
    encoder, x = torch.nn.Linear(6, 4), torch.randn(400, 6)
    model = torch.nn.Sequential(encoder, ts.nn.KernelGraph(8), ts.nn.DiffusionMap(3), torch.nn.Linear(3, 1))
    optimizer, scaler, before = (
        torch.optim.SGD(model.parameters(), 0.1),
        torch.amp.GradScaler("cpu", 2.0**20),
        encoder.weight.clone(),
    )
    for step in range(16):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = (model(x)[:, 0].float() - x[:, 0]).square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        assert step > 0 or torch.equal(encoder.weight, before)
    assert encoder.weight.isfinite().all() and not torch.equal(encoder.weight, before)


@pytest.mark.parametrize(
    "call",
    [
        lambda g, source: ts.nn.ResistanceEmbedding(3, generator=source)(g),
        lambda g, source: ts.nn.SpectralEmbedding(12, random_sign=True, generator=source)(g),
        lambda g, source: ts.kirchhoff_index(g, samples=2, generator=source),
    ],
)
def test_checkpointing_repeats_the_draw_or_raises(call):
    g = oracle.learnable(oracle.weighted(ts.graphs.grid(6, 7)))

    def slope(run, source):
        torch.manual_seed(1)
        return oracle.gradient(run(lambda w: call(g.with_weight(w), source).sin().sum(), g.weight), g.weight)[0]

    again = partial(checkpoint, use_reentrant=False)
    assert_close(slope(again, torch.default_generator), slope(lambda f, w: f(w), torch.default_generator))
    with pytest.raises(RuntimeError, match="does not rewind a generator"):
        slope(again, torch.Generator())
