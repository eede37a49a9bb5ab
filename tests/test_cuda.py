"""Every public function on a real GPU, against the CPU."""

import oracle
import pytest
import torch
from devices.cases import CASES, Inputs, evaluate, gap

import torchspectral as ts

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CUDA = torch.device("cuda", 0)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_cpu(name, choose):
    assert gap(name, CASES[name][0].split()[0], CUDA) < 0.02
    choose(host_entries=0)
    assert {kind: found for kind in CASES[name][0].split() if not (found := gap(name, kind, CUDA)) < 0.02} == {}


@pytest.mark.parametrize("name", ["heat", "ppr", "solve", "eigenpairs default tol", "degree"])
def test_repeats_bit_for_bit(name):
    first, second = (evaluate(CASES[name][1], Inputs("hubs", CUDA)) for _ in range(2))
    assert all(map(torch.equal, first, second))


def test_takes_a_generator_of_the_device():
    generator = torch.Generator(CUDA).manual_seed(0)
    g, blocks = ts.graphs.block_model([300, 300], 0.1, 0.002, generator=generator)
    assert g.device == CUDA and torch.equal(ts.spectral_clustering(g, 2, generator=generator), blocks)
    assert 0.95 < (ts.resistance(g, dim=256, generator=generator) / ts.resistance(g)).mean() < 1.05
    layer = ts.nn.SpectralEmbedding(2, random_sign=True, generator=generator)
    torch.testing.assert_close(layer(g).abs(), layer.eval()(g).abs())


def test_multigrid_reaches_float64_accuracy(choose):
    g = oracle.weighted(ts.graphs.grid(200, 300))
    b = torch.randn(g.num_nodes, 5, dtype=torch.float64)
    oracle.assert_close(ts.solve(g.to(CUDA), b.to(CUDA)).cpu(), ts.solve(g, b), 1e-9)
    choose(factor_products=100)
    oracle.assert_close(ts.eigenpairs(g.to(CUDA), 6)[0].cpu() * 1e4, ts.eigenpairs(g, 6)[0] * 1e4, 1e-9)


@pytest.mark.parametrize("nodes", [0, 1, 5])
def test_graphs_without_edges(nodes, choose):
    choose(host_entries=-1)
    g = ts.Graph(torch.zeros(2, 0, dtype=torch.int64, device=CUDA), torch.zeros(0, device=CUDA).requires_grad_(), nodes)
    x = torch.rand(nodes, 2, device=CUDA, requires_grad=True)
    for result in (ts.heat(g, x, 1.0), ts.solve(g, x, shift=1), ts.tv_prox(g, x, 1.0)):
        torch.testing.assert_close((result, *torch.autograd.grad(result, x, x)), (x, x))
