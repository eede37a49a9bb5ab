"""On a GPU: diffusion beside PyG, solves beside CuPy, eigenpairs beside CuPy and `torch.lobpcg`, and bandwidth."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cupy
import numpy as np
import torch
from cupyx.scipy import sparse
from cupyx.scipy.sparse import linalg
from torch_geometric.nn import APPNP

import torchspectral as ts

from . import common

CHANNELS, STEPS, PAIRS, EIGEN_TOL, SOLVE_TOL = 32, 10, 8, 1e-3, 1e-5
PATIENCE = 3.0
"""Seconds after which a peer is stopped. Its ratio is then a lower bound."""


def finished(call: Callable[[], Any]) -> Callable[[], None]:
    return lambda: (call(), torch.cuda.synchronize())[1]


def best(*calls: Callable[[], Any]) -> list[float]:
    return common.best_times([finished(call) for call in calls], 0.4)


def cell(ours: float, peer: float) -> str:
    return f"{'>' * (peer >= PATIENCE)}{peer / ours:.1f}× ({common.milliseconds(ours)} ms)"


def diffusion(edges: common.EdgeList) -> str:
    """Forward and backward, in the weights and the signal."""
    index, weight, n = edges.both_ways()
    g, peer = ts.Graph(index, None, n), APPNP(STEPS, 0.1, add_self_loops=False)
    x = torch.randn(n, CHANNELS, device="cuda")
    leaves = weight.requires_grad_(), x.requires_grad_()
    jobs = lambda: ts.ppr(g.with_weight(weight), x, 0.1, steps=STEPS), lambda: peer(x, index, weight)
    torch.testing.assert_close(*(job() for job in jobs), atol=1e-3, rtol=0)
    return cell(*best(*(lambda job=job: torch.autograd.grad(job(), leaves, x) for job in jobs)))


def bandwidth(g: ts.Graph) -> str:
    """The bytes that a step must move at the least, over what a large copy moves in its time."""
    topology, n, steps = g._topology, g.num_nodes, 100
    values, blocks = torch.zeros(2 * topology.num_pairs, device="cuda"), torch.rand(2, n, CHANNELS, device="cuda")
    step = topology.csr, values, values[:1].repeat(n), *blocks, np.tile([1.0, 0.0, -1.0], (steps, 1))
    source, target = torch.empty(2, 2**28, device="cuda")
    ours, copy = best(lambda: topology.kernels.recur(*step), lambda: [target.copy_(source) for _ in range(10)])
    least = 3 * blocks[0].nbytes + 8 * len(values) + 8 * n
    return f"{steps * least / ours / (20 * source.nbytes / copy):.0%}"


def on_cupy(matrix: torch.Tensor) -> Any:
    return sparse.coo_matrix(
        (cupy.asarray(matrix.values()), tuple(cupy.asarray(matrix.indices()))), matrix.shape
    ).tocsr()


def solve(g: ts.Graph) -> str:
    """One right-hand side. The peer has the diagonal preconditioner, and its matrix is built beforehand."""
    b = torch.randn(g.num_nodes, dtype=torch.float64, device="cuda")
    g, b = g.to(torch.float64), b - b.mean()
    matrix, rhs = on_cupy(ts.laplacian(g, "none").to_sparse()), cupy.asarray(b)
    scaling = sparse.diags(1 / matrix.diagonal()).tocsr()
    jobs = lambda: ts.solve(g, b, tol=SOLVE_TOL), lambda: linalg.cg(matrix, rhs, rtol=SOLVE_TOL, M=scaling)[0]
    for job in jobs:
        assert cupy.linalg.norm(matrix @ cupy.asarray(job()) - rhs) < 2 * SOLVE_TOL * cupy.linalg.norm(rhs)
    return cell(*best(*jobs))


def lanczos_time(walk: torch.Tensor, residual: float, basis: int) -> float:
    matrix, start = on_cupy(walk), 0.0

    def product(x: Any) -> Any:
        if time.perf_counter() - start > PATIENCE:
            raise TimeoutError
        return matrix @ x

    operator, times = linalg.LinearOperator(matrix.shape, product, dtype=matrix.dtype), []
    while len(times) < 2 and sum(times) < PATIENCE:
        start = time.perf_counter()
        with suppress(TimeoutError):  # It measures the residuals of all pairs together.
            finished(lambda: linalg.eigsh(operator, PAIRS, which="LA", ncv=basis, tol=residual * PAIRS**0.5))()
        times.append(time.perf_counter() - start)
    return min(times)


def lobpcg_time(walk: torch.Tensor, residual: float) -> float:
    def watch(run: Any) -> None:
        is_done = run.ivars["istep"] > 1 and run.R[:, :PAIRS].norm(dim=0).max() <= residual
        run.bvars["force_stop"] = bool(is_done) or time.perf_counter() - start > PATIENCE

    matrix, times = walk.to_sparse_csr(), []
    while len(times) < 2 and sum(times) < PATIENCE:
        start = time.perf_counter()
        finished(lambda: torch.lobpcg(matrix, PAIRS, n=2 * PAIRS, niter=-1, tol=1e-30, tracker=watch))()
        times.append(time.perf_counter() - start)
    return min(times)


def eigenpairs(g: ts.Graph) -> tuple[str, str]:
    """The peers take the largest pairs of `2 − L` in float64, and stop at the residual that we aim for."""
    residual = EIGEN_TOL * float(ts.eigenpairs(g, PAIRS, tol=EIGEN_TOL)[0][-1])
    (ours,), matrix = (
        best(lambda: ts.eigenpairs(g, PAIRS, tol=EIGEN_TOL)),
        ts.laplacian(g.to(torch.float64)).to_sparse(),
    )
    index = matrix.indices()
    walk = torch.sparse_coo_tensor(index, 2 * (index[0] == index[1]) - matrix.values(), matrix.shape).coalesce()
    lanczos = min(lanczos_time(walk, residual, basis) for basis in (40, 100))
    return cell(ours, lanczos), cell(ours, lobpcg_time(walk, residual))


def main() -> None:
    graphs = common.chosen_graphs(__doc__, ["cora", "pubmed", "email_enron", "walshaw_t60k"])
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, CuPy {cupy.__version__}")
    common.print_header("graph", "nodes", "PyG `APPNP`", "CuPy `cg`", "CuPy `eigsh`", "`torch.lobpcg`", "bandwidth")
    for name, edges in graphs:
        index, weight, n = common.largest_component(edges)
        g = ts.Graph(*(edges := common.EdgeList(index.cuda(), weight.float().cuda(), n)))
        common.print_row(name, f"{n:,}", diffusion(edges), solve(g), *eigenpairs(g), bandwidth(g))


if __name__ == "__main__":
    main()
