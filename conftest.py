"""Names that the examples in docstrings and docs take for granted."""

import pytest
import torch

import torchspectral as ts


@pytest.fixture(autouse=True)
def _seed_and_names(doctest_namespace):
    torch.manual_seed(0)
    doctest_namespace.update(torch=torch, ts=ts)
