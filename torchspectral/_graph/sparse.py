"""The entries of any library's sparse matrix. Types are recognized without importing their library."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class Entries(NamedTuple):
    index: Any  # type: ignore[assignment]
    values: Any
    shape: tuple[int, ...]


def libraries(obj: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(obj).__mro__}


def sparse_entries(matrix: Any) -> Entries | None:
    """None unless the matrix is sparse."""
    if "scipy" in libraries(matrix) and hasattr(matrix, "tocoo"):
        coo = matrix.tocoo()
        if coo.nnz and coo.data.min() < 0:  # Repeats may add up to a valid weight.
            coo = coo.copy()
            coo.has_canonical_format = False
            coo.sum_duplicates()
        return Entries(np.stack([coo.row, coo.col]), coo.data, coo.shape)
    if "torch_sparse" in libraries(matrix):
        rows, columns, values = matrix.coo()
        return Entries(torch.stack([rows, columns]), values, matrix.sparse_sizes())
    if not isinstance(matrix, Tensor) or matrix.layout == torch.strided:
        return None
    if matrix.dim() != 2:
        raise ValueError(
            f"a sparse tensor must be one matrix; only dense batches have shapes like {tuple(matrix.shape)}"
        )
    if matrix.layout == torch.sparse_csr:
        rows = torch.repeat_interleave(matrix.crow_indices().diff())
        return Entries(torch.stack([rows, matrix.col_indices()]), _CsrValues.apply(matrix), matrix.shape)
    entries = matrix.to_sparse_coo().coalesce()
    return Entries(entries.indices(), entries.values(), matrix.shape)


class _CsrValues(torch.autograd.Function):
    """`matrix.values()`, whose own backward in torch goes through a dense matrix."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        ctx.pattern = matrix.crow_indices(), matrix.col_indices(), matrix.shape
        return matrix.values().clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        starts, columns, shape = ctx.pattern
        return torch.sparse_csr_tensor(starts, columns, grad, shape, device=grad.device, check_invariants=False)
