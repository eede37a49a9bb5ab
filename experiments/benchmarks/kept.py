"""An `Eigenbasis` against two matrix products by hand, and a `Factor` against a kept SuperLU factor."""

import scipy.sparse as sp
import torch
from scipy.sparse.linalg import splu

import torchspectral as ts

from . import common

PAIRS = CHANNELS = 128
COLUMNS = 16


def basis_ratio(g: ts.Graph) -> float:
    """Forward and backward, with a time for each channel."""
    basis, x, t = ts.eigenbasis(g, PAIRS), torch.randn(g.num_nodes, CHANNELS), torch.rand(CHANNELS)
    values, vectors, leaves = basis.values, basis.vectors, (x.requires_grad_(), t.requires_grad_())
    jobs = lambda: basis.heat(x, t), lambda: vectors @ ((-values[:, None] * t).exp() * (vectors.T @ x))
    torch.testing.assert_close(*(job() for job in jobs), atol=1e-4, rtol=0)
    ours, peer = common.best_times([lambda job=job: torch.autograd.grad(job(), leaves, x) for job in jobs])
    return peer / ours


def factor_ratio(g: ts.Graph) -> float:
    entries = ts.laplacian(g.to(torch.float64), "none", tau=0.1).to_sparse()
    matrix = sp.csc_array((entries.values().numpy(), entries.indices().numpy()))
    peer = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    factor, b = ts.factorize(g, shift=0.1), torch.randn(g.num_nodes, COLUMNS, dtype=torch.float64)
    by_column = b.numpy().copy("F")
    torch.testing.assert_close(factor.solve(b), torch.from_numpy(peer.solve(by_column)))
    ours, theirs = common.best_times([lambda: factor.solve(b), lambda: peer.solve(by_column)])
    return theirs / ours


def main() -> None:
    graphs = common.chosen_graphs(__doc__, ["minnesota", "walshaw_3elt", "walshaw_4elt", "walshaw_t60k"])
    torch.manual_seed(0)
    common.print_header("graph", "nodes", "Eigenbasis.heat", "Factor.solve")
    for name, edges in graphs:
        if name in ("grid3d", "knn", "heavy_tailed"):  # SuperLU fills in without end.
            continue
        g = ts.Graph(*edges)
        common.print_row(name, f"{g.num_nodes:,}", f"{basis_ratio(g):.2f}×", f"{factor_ratio(g):.2f}×")


if __name__ == "__main__":
    main()
