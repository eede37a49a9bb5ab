"""The log says which method ran."""

import logging

import oracle
import pytest
import torch

import torchspectral as ts


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: ts.eigenpairs(ts.graphs.path(9), 2), "eigensolver: dense decomposition of 1 graphs of up to 9 nodes"),
        (lambda: ts.eigenpairs(ts.graphs.path(900), 2), "block Lanczos on an exact factor"),
        (lambda: ts.eigenpairs(ts.graphs.expander(3000), 2), "with a Chebyshev polynomial"),
        (lambda: ts.eigenpairs(oracle.learnable(ts.graphs.expander(3000)), 2)[1][0, 1].backward(), "deflated CG"),
        (lambda: ts.solve(ts.graphs.path(9), torch.ones(9)), "solve: exact elimination of 9 nodes"),
        (lambda: ts.solve(ts.graphs.expander(30_000), torch.randn(30_000)), "steps, at a residual of"),
        (lambda: ts.heat(ts.graphs.path(9), torch.ones(9), 1), "Chebyshev series of degree"),
        (lambda: ts.tv_prox(ts.graphs.path(9), torch.randn(9), 1), "finished exactly by maximum flows"),
        (lambda: ts.tv_prox(ts.graphs.path(9), torch.randn(9), 1, huber=0.1), "Newton steps, at a gap of"),
        (lambda: ts.tv_prox(ts.Grid((5, 5)), torch.randn(5, 5), 1), "primal–dual steps, at a gap of"),
    ],
)
def test_methods_are_logged(caplog, call, expected):
    call()
    assert not caplog.text
    with caplog.at_level(logging.DEBUG, "torchspectral"):
        call()
    assert expected in caplog.text


def test_trying_harder_is_logged_at_a_higher_level(caplog, choose):
    choose(preconditioner="diagonal")
    with caplog.at_level(logging.INFO, "torchspectral"):
        ts.solve(ts.graphs.path(5000), torch.randn(5000))
    assert len(caplog.records) == 1 and "diagonal preconditioner in torch.float64 stopped after" in caplog.text
