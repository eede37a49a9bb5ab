"""An `Eigenbasis` and a `Factor`, against dense algebra."""

import copy
import logging

import oracle
import pytest
import torch
from oracle import NORMS, ZOO, assert_close, gradient
from test_inputs import reloaded

import torchspectral as ts

SMALL = [name for name in ZOO if "large" not in name]


def check(actual, expected, *inputs, tol=1e-8):
    assert_close(actual, expected, tol)
    probe = torch.randn_like(expected)
    for pair in zip(*(gradient((y * probe).sum(), *inputs) for y in (actual, expected)), strict=True):
        assert_close(*pair, 10 * tol)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("name", SMALL)
def test_a_whole_basis_gives_the_heat_kernel(name, norm):
    g, t = oracle.learnable(oracle.zoo(name)), torch.tensor([0.3, 2.0], dtype=torch.float64, requires_grad=True)
    basis, x = ts.eigenbasis(g, g.num_nodes, norm), torch.randn(g.num_nodes, 2, dtype=torch.float64, requires_grad=True)
    kernels = torch.matrix_exp(-t[:, None, None] * oracle.laplacian(oracle.adjacency(g), norm))
    expected = torch.einsum("cij,jc->ic", kernels, x)

    def fn(values):
        return (-values[:, None] * t).exp()

    for actual in (basis.heat(x, t), basis.filter(x, fn), ts.nn.HeatDiffusion(t)(x, basis)):
        check(actual, expected, g.weight, x, t)
    mass = oracle.pencil(oracle.adjacency(g), norm)[1][:, None] ** {"rw": -1, "col": 1}.get(norm, 0)
    check(basis.diagonal(fn), kernels.diagonal(0, 1, 2).T * mass, g.weight, t)
    for pair in zip((basis.values, basis.vectors), ts.eigenpairs(g, g.num_nodes, norm), strict=True):
        assert_close(*pair)


def test_a_batch_with_padding_and_a_response_that_is_infinite_at_zero():
    graphs = oracle.zoo("path"), ts.graphs.path(3), oracle.zoo("cycle")
    basis, x = ts.eigenbasis(oracle.union(*graphs, batch=True), 11, "none", skip_null=True), torch.randn(22).double()
    inverse = torch.block_diag(*(oracle.pseudo_inverse(oracle.adjacency(g)) for g in graphs))
    for other in (basis, reloaded(basis), basis.to("cpu"), basis.to(torch.float32)):
        assert_close(other.filter(x, torch.reciprocal), inverse @ x, 1e-6)
        assert_close(other.diagonal(torch.reciprocal), inverse.diagonal(), 1e-6)
    assert basis.to(torch.float16).heat(x.half(), 1).dtype == basis.to(torch.float16).vectors.dtype == torch.float16


def test_both_are_snapshots_that_serve_many_steps():
    g, shift, x = oracle.weighted(ts.graphs.grid(30, 20)), torch.ones(600).double(), torch.randn(600, 3).double()
    basis, factor, expected = ts.eigenbasis(g, 8), ts.factorize(g, shift=shift), ts.solve(g, x, shift=1)
    smoothed, layer = ts.spectral_filter(g, x, lambda v: (-v).exp(), k=8), ts.nn.HeatDiffusion(learnable=True)
    g.weight.mul_(torch.rand(g.num_edges))
    shift *= 3
    for _ in range(3):
        (result := factor.solve(layer(x, basis))).square().sum().backward()
    assert result.isfinite().all() and layer.raw_t.grad < 0
    assert_close(layer(x, basis), smoothed)
    assert_close(factor.solve(x), expected)
    assert_close(factor.to("cpu").solve(x), expected)


@pytest.mark.parametrize("name", ZOO)
@pytest.mark.parametrize("shifted", ["none", "some", "all"])
def test_a_factor_solves(backend, name, shifted):
    g = oracle.learnable(oracle.zoo(name))
    shift = {"none": 0, "some": torch.arange(g.num_nodes) == 0, "all": 1}[shifted] * torch.rand(g.num_nodes).double()
    factor, b = ts.factorize(g, shift=shift), torch.randn(g.num_nodes, 3, dtype=torch.float64, requires_grad=True)
    assert factor.is_exact
    check(factor.solve(b), oracle.pseudo_inverse(oracle.adjacency(g), shift) @ b, g.weight, b)


@pytest.mark.parametrize("beside", [0, 1])
def test_every_entry_is_accurate(beside):
    g = oracle.union(ts.graphs.grid(25, 30), *[ts.graphs.path(5)] * beside)
    shift, source = 30.0 * (torch.arange(g.num_nodes) < 750), torch.eye(g.num_nodes, 1).double()
    matrix = oracle.pencil(oracle.adjacency(g), "none", shift)[0][:750, :750]
    expected = torch.cholesky_solve(source[:750], torch.linalg.cholesky(matrix))
    assert expected.min() < 1e-60
    assert_close(ts.factorize(g, shift=shift).solve(source)[:750] / expected, torch.ones(750, 1), 1e-11)


def test_a_graph_that_fills_in_keeps_its_preconditioner(caplog):
    g, b = ts.graphs.expander(30_000, 8), torch.randn(30_000, 2, dtype=torch.float64)
    factor = ts.factorize(g, shift=0.01)
    with caplog.at_level(logging.DEBUG, "torchspectral"):
        for dtype, tol in (torch.float32, 1e-4), (torch.float64, 1e-10):
            u = factor.solve(b.to(dtype))
            assert_close(ts.laplacian(g, "none", tau=0.01) @ u, b, tol)
    assert not factor.is_exact and caplog.text.count("CG with") == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: ts.eigenbasis(g, 9), "k is too large"),
        (lambda g: ts.eigenbasis(g, 2).heat(torch.ones(5), 1), r"x must have shape \(4, ...\)"),
        (lambda g: ts.eigenbasis(g, 2).heat(torch.ones(4), -1), "t must be"),
        (lambda g: ts.eigenbasis(g, 2).diagonal(torch.log), "must be finite"),
        (lambda g: ts.nn.HeatDiffusion()(torch.ones(4), ts.eigenbasis(g, 2), g.weight), "belong in ts.eigenbasis"),
        (lambda g: ts.nn.HeatDiffusion(1, "none")(torch.ones(4), ts.eigenbasis(g, 2)), "was made with 'sym'"),
        (lambda g: ts.factorize(g, shift=-1), "shift must be"),
        (lambda g: ts.factorize(g).solve(torch.ones(4) / 0), "b must be finite"),
        (lambda g: ts.factorize(ts.as_graph(g, directed=True)), "undirected"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(ts.graphs.path(4))


@pytest.mark.parametrize("link", [1e-4, 1e-6, 1e-7, 1e-9, 1e-12, 1e-20])
def test_float32_gradients_of_faint_edges_between_clusters(link):
    side, leaf, x = torch.arange(14) < 4, torch.rand(14, 14), torch.randn(14)
    leaf = ((leaf + leaf.T) * torch.where(side[:, None] == side, 1, link)).requires_grad_()
    a = (leaf + leaf.T) / 2
    expected = torch.matrix_exp(-oracle.laplacian(a.double(), "sym")) @ x.double()
    for actual in (ts.eigenbasis(a, 14).heat(x, 1), ts.spectral_filter(a, x, lambda v: (-v).exp(), k=14)):
        check(actual, expected, leaf, tol=3e-4)


def test_a_factor_can_be_copied_and_saved():
    g, b = ts.as_graph(oracle.learnable(oracle.zoo("path")), mask=torch.arange(7) != 6), torch.randn(7)
    factor = ts.factorize(g, shift=0.5)
    for other in (copy.deepcopy(factor), reloaded(factor)):
        assert_close(other.solve(b), ts.solve(g, b, shift=0.5), 1e-6)
