"""The TV prox at a relative gap of 1e-6 beside cut pursuit and a primal–dual loop, and on an image beside scikit-image.

Cut pursuit is under the GPL, and must be built against the installed NumPy:
`pip install wheel && pip install --no-build-isolation --no-binary pycut-pursuit pycut-pursuit`.
"""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from pycut_pursuit.cp_d1_ql1b import cp_d1_ql1b
from skimage import data, restoration
from torch import Tensor

import torchspectral as ts

from . import common
from .common import EdgeList, alarm, best_of, best_time, milliseconds, timed

GAP, STRENGTHS, PATIENCE = 1e-6, {"weak": 1.0, "strong": 5.0}, 25


def objective(edges: EdgeList, f: Tensor, u: Tensor) -> float:
    return float((u - f).square().sum() / 2 + edges.weight @ (u[edges.edge_index[0]] - u[edges.edge_index[1]]).abs())


def cut_pursuit(edges: EdgeList, f: Tensor, tol: float) -> Tensor:
    tails, heads = edges.edge_index.numpy()
    order, first = tails.argsort(kind="stable"), np.append(0, np.bincount(tails, minlength=len(f)).cumsum())
    graph = first.astype(np.uint32), heads[order].astype(np.uint32), edges.weight.numpy()[order]
    pieces, values = cp_d1_ql1b(f.numpy(), 1.0, *graph, cp_dif_tol=tol, cp_it_max=100, pfdr_rho=1.5, verbose=0)
    return torch.from_numpy(values[pieces])


def _time_cut_pursuit(edges: EdgeList, f: Tensor, goal: float, limit: float, record: Callable) -> None:
    """At the loosest tolerance that reaches the goal."""
    for tol in (1e-2, 1e-3, 1e-4, 1e-5):
        with alarm(limit):
            seconds, u = timed(partial(cut_pursuit, edges, f, tol))
        if objective(edges, f, u) <= goal:
            return record(seconds)


def primal_dual_time(edges: EdgeList, f: Tensor, goal: float, limit: float) -> float:
    """Chambolle and Pock's accelerated loop with diagonal steps, on sparse products. Its checks are not timed."""
    start, (n, m) = time.perf_counter(), (edges.num_nodes, len(edges.weight))
    rises = ts.incidence(ts.Graph(*edges))
    falls, rises, degree = (
        rises.T.to_sparse_csr(),
        rises.to_sparse_csr(),
        edges.edge_index.flatten().bincount(minlength=n),
    )
    u, ahead, flow, tau, sigma = f, f, f.new_zeros(m), 1.0, 0.5 / degree[edges.edge_index].double().mean(0)
    while time.perf_counter() - start < limit:
        for _ in range(20):
            flow = flow.addcmul_(sigma, rises @ ahead, value=1 / tau).clamp_(-edges.weight, edges.weight)
            new, theta = u.lerp(f - falls @ flow, tau / (1 + tau)), 1 / math.sqrt(1 + 0.7 * tau)
            ahead, u, tau = new.lerp(u, -theta), new, theta * tau
        seconds, value = timed(partial(objective, edges, f, u))
        if value <= goal:
            return time.perf_counter() - start - seconds
        start += seconds
    return math.inf


def on_graph(edges: EdgeList, strength: float) -> list[float]:
    """Seconds for ours, its backward pass, and the peers. `lam` is `strength` over the mean degree."""
    g = ts.Graph(*edges).to(torch.float64)
    smooth = ts.heat(g, torch.randn(g.num_nodes, dtype=torch.float64), 5.0, "rw")
    f = (smooth - smooth.mean()) / smooth.std() + 0.5 * torch.randn_like(smooth)
    edges = edges._replace(weight=g.weight * strength / ts.degree(g).mean())
    goal = objective(edges, f, ts.tv_prox(ts.Graph(*edges), f, 1.0)) * (1 + GAP)

    def backward() -> float:
        g = ts.Graph(*edges._replace(weight=edges.weight.clone().requires_grad_()))
        u = ts.tv_prox(g, f.clone().requires_grad_(), torch.ones((), requires_grad=True), tol=GAP)
        return timed(lambda: u.backward(f))[0]

    ours = best_time(lambda: ts.tv_prox(ts.Graph(*edges), f, 1.0, tol=GAP))
    peer = common.in_child("forkserver", _time_cut_pursuit, edges, f, goal, PATIENCE * ours + 1)
    return [ours, best_of(backward), peer, primal_dual_time(edges, f, goal, PATIENCE * ours)]


def on_image() -> None:
    f, lam, grid = torch.from_numpy(data.camera() / 255).float() + 0.1 * torch.randn(512, 512), 0.1, ts.Grid((512, 512))

    def value(u: Tensor) -> float:
        return float((u - f).double().square().sum() / 2 + lam * ts.total_variation(grid, u.double()))

    for title, settings in (("its default", {}), ("1,000 iterations", {"eps": 0, "max_num_iter": 1000})):
        peer = partial(restoration.denoise_tv_chambolle, f.numpy(), lam, **settings)
        goal = value(torch.from_numpy(peer()))
        tol = next(tol for tol in 0.3 ** np.arange(2, 12) if value(ts.tv_prox(grid, f, lam, tol=tol)) <= goal)
        ours, theirs = best_time(partial(ts.tv_prox, grid, f, lam, tol=tol)), best_time(peer)
        print(f"Image, scikit-image at {title}: {milliseconds(ours)} ms, {theirs / ours:.1f}×", flush=True)


def main() -> None:
    graphs, rows = common.chosen_graphs(__doc__, []), []
    common.preload("torchspectral")
    torch.manual_seed(0)
    on_image()
    common.print_header("graph", "lam", "ours, ms", "backward", "cut pursuit", "primal–dual")
    for name, edges in graphs:
        for title, strength in STRENGTHS.items():
            rows.append(on_graph(edges, strength))
            common.print_row(name, title, *map(milliseconds, rows[-1]))
    for column, title in enumerate(("Backward ÷ forward", "Cut pursuit", "Primal–dual"), 1):
        print(f"{title}: {common.summary([row[column] / row[0] for row in rows if row[column] < math.inf])}")


if __name__ == "__main__":
    main()
