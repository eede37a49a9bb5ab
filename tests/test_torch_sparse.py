"""Runs only where `torch_sparse` is installed; see docs/architecture.md."""

import oracle
import pytest
import torch
from oracle import assert_close

import torchspectral as ts

torch_sparse = pytest.importorskip("torch_sparse")


def test_values_and_gradients_of_a_sparse_tensor():
    g, x = oracle.learnable(oracle.zoo("path")), torch.randn(7, dtype=torch.float64)
    rows, columns = torch.cat([g.edge_index, g.edge_index.flip(0)], 1)
    matrix = torch_sparse.SparseTensor(row=rows, col=columns, value=g.weight.repeat(2), sparse_sizes=(7, 7))
    actual, expected = ts.solve(matrix, x), oracle.pseudo_inverse(oracle.adjacency(g)) @ x
    assert_close(actual, expected)
    assert_close(*(oracle.gradient(u.square().sum(), g.weight)[0] for u in (actual, expected)))
    assert_close(ts.degree(matrix.set_value(None)), ts.degree(ts.graphs.path(7)))
