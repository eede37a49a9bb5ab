"""Diffusions of 32 channels in float32, against PyG's APPNP, a `torch.addmm` loop and SciPy's `expm_multiply`."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import expm_multiply
from torch import Tensor
from torch_geometric.nn import APPNP

import torchspectral as ts

from . import common
from .common import EdgeList, best_time

CHANNELS, STEPS, TELEPORT = 32, 10, 0.1


def _trained(diffuse: Callable[..., Tensor], *leaves: Tensor) -> Callable[[], object]:
    """Forward and backward in all the leaves, the first of which is the signal."""
    leaves, upstream = tuple(leaf.detach().requires_grad_() for leaf in leaves), torch.ones_like(leaves[0])
    return lambda: torch.autograd.grad(diffuse(*leaves), leaves, upstream)


def _layer(name: str, edge_index: Tensor) -> Callable[..., Tensor]:
    """Both take the raw edge list on every call, and neither adds loops."""
    layer = APPNP(STEPS, TELEPORT, add_self_loops=False) if name == "PyG" else ts.nn.PPRDiffusion(TELEPORT, steps=STEPS)
    return lambda x, weight=None: layer(x, edge_index, weight)


class _Product(torch.autograd.Function):
    """One step on a symmetric CSR matrix, spared the transposition that torch's own backward makes."""

    @staticmethod
    def forward(ctx, walk: Tensor, z: Tensor, x: Tensor) -> Tensor:
        ctx.walk = walk
        return torch.addmm(x, walk, z, beta=TELEPORT, alpha=1 - TELEPORT)

    @staticmethod
    def backward(ctx, grad: Tensor) -> tuple:
        return None, torch.addmm(grad, ctx.walk, grad, beta=0, alpha=1 - TELEPORT), TELEPORT * grad


def _addmm_loop(walk: Tensor, x: Tensor) -> Tensor:
    z = x
    for _ in range(STEPS):
        z = _Product.apply(walk, z, x)
    return z


def _peak_memory(name: str, edges: EdgeList, record: Callable[[float], None]) -> None:
    for graph in (common.family("grid2d", 100, 0).both_ways(), edges):
        step = _trained(_layer(name, graph.edge_index), torch.randn(graph.num_nodes, CHANNELS), graph.weight)
        with open("/proc/self/clear_refs", "w") as peak:
            peak.write("5")
        before = common.gibibytes("VmRSS")
        step()
    record(common.gibibytes("VmHWM") - before)


def _check(ours: Tensor, theirs: Tensor | np.ndarray) -> None:
    torch.testing.assert_close(ours, torch.as_tensor(theirs), rtol=0, atol=1e-4)


def _large(edges: EdgeList) -> dict[str, float]:
    x, g, both = torch.randn(edges.num_nodes, CHANNELS), ts.Graph(*edges), edges.both_ways()
    ours, pyg = (_layer(name, both.edge_index) for name in ("ours", "PyG"))
    walk = sp.csr_array(common.walk_matrix(edges, np.float32)[0])
    laplacian = sp.eye_array(edges.num_nodes, dtype=np.float32, format="csr") - walk
    csr = torch.sparse_csr_tensor(*map(torch.from_numpy, (walk.indptr, walk.indices, walk.data)), walk.shape)
    fixed, loop = partial(ts.ppr, g, teleport=TELEPORT, steps=STEPS), partial(_addmm_loop, csr)
    heat, scipy_heat = partial(ts.heat, g, x, 5.0), partial(expm_multiply, -5 * laplacian, x.numpy())
    for pair in ((ours(x, both.weight), pyg(x, both.weight)), (fixed(x), loop(x)), (heat(), scipy_heat())):
        _check(*pair)
    peaks = [common.in_child("spawn", _peak_memory, name, both) for name in ("PyG", "ours")]
    return {
        "learned weights, PyG": best_time(_trained(pyg, x, both.weight)) / best_time(_trained(ours, x, both.weight)),
        "peak memory, PyG": peaks[0] / peaks[1],
        "fixed weights, addmm": best_time(_trained(loop, x)) / best_time(_trained(fixed, x)),
        "forward, addmm": best_time(partial(loop, x)) / best_time(partial(fixed, x)),
        "heat, SciPy": best_time(scipy_heat) / best_time(heat),
    }


def _small() -> None:
    molecules, batch = common.real_graph("nci1").edge_index, torch.from_numpy(common.dataset("nci1")["batch"])
    batches = []
    for first in range(0, 640, 64):
        nodes = ((batch >= first) & (batch < first + 64)).nonzero()[:, 0]
        edges = molecules[:, torch.isin(molecules[0], nodes)] - nodes[0]
        batches.append(EdgeList(edges, torch.ones(edges.shape[1]), len(nodes)))
    for title, graphs, channels in (("Cora", [common.real_graph("cora")], 7), ("64 molecules", batches, CHANNELS)):
        inputs = [(edges.both_ways(), torch.randn(edges.num_nodes, channels)) for edges in graphs]
        modes = {
            "forward": lambda f, x, _: partial(f, x),
            "with backward": lambda f, x, _: _trained(f, x),
            "with learned weights": _trained,
        }
        for mode, make in modes.items():
            calls = [[make(_layer(name, g.edge_index), x, g.weight) for g, x in inputs] for name in ("PyG", "ours")]
            pyg, ours = (best_time(lambda own=own: [call() for call in own]) / len(graphs) for own in calls)
            print(f"{title}, {channels} channels, {mode}: {ours * 1e3:.2f} ms, {pyg / ours:.2f}× PyG", flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    graphs, rows = common.chosen_graphs(__doc__, []), {}
    if common.has_data():
        _small()
    for name, edges in graphs:
        rows[name] = _large(edges)
        common.print_ratios(rows)
    common.print_summaries(rows)


if __name__ == "__main__":
    main()
