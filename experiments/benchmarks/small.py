"""Small graphs with learned weights, forward and backward: one against dense torch, and batches against PyG."""

import argparse
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch_geometric import transforms
from torch_geometric.data import Batch
from torch_geometric.nn import APPNP, ChebConv

import torchspectral as ts

from . import common, dense

NODES, MOLECULES, CHANNELS = 100, 64, 64
Pair = list[Callable[[], object]]


def trained(job: Callable[[], Tensor], *leaves: Tensor) -> Callable[[], object]:
    upstream = job().detach()
    return lambda: torch.autograd.grad(job(), leaves, upstream)


def lone_graph() -> dict[str, Pair]:
    """The peers of `dense`, which first put the weights into a matrix."""
    index, weight, n = common.family("knn", NODES, 0)
    g, x, weight = ts.Graph(index, None, n), torch.randn(n, dense.CHANNELS), weight.requires_grad_()

    def matrix() -> Tensor:
        half = weight.new_zeros(n, n).index_put(tuple(index), weight)
        return (half + half.T)[None]

    return {
        name: [trained(lambda job=ours: job(g.with_weight(weight), x), weight)]
        + [trained(lambda job=job: job(matrix(), x[None])[0], weight) for job in peers]
        for name, (ours, peers) in list(dense.JOBS.items())[2:]
    }


def molecules() -> dict[str, Pair]:
    """Layers get the edge list at every call. PyG's encodings take the graphs one by one, and have no gradient."""
    graphs = [graph for graph in common.molecules()[::60] if graph.num_nodes > 8][:MOLECULES]
    index, x = (batch := Batch.from_data_list(graphs)).edge_index, torch.randn(batch.num_nodes, CHANNELS)
    leaves = weight, x = torch.ones(index.shape[1], requires_grad=True), x.requires_grad_()
    mixing, chebyshev = torch.nn.Linear(CHANNELS, CHANNELS), ChebConv(CHANNELS, CHANNELS, 10)
    heat = ts.nn.HeatDiffusion(3.0, degree=9)
    layers = {
        "ppr, 10 steps": (ts.nn.PPRDiffusion(0.1, steps=10), APPNP(10, 0.1, add_self_loops=False)),
        "heat and a linear layer, against `ChebConv`": (lambda *args: mixing(heat(*args)), chebyshev),
    }
    jobs = {
        name: [trained(partial(layer, x, index, weight), *leaves) for layer in pair] for name, pair in layers.items()
    }
    for name, arguments in (("AddLaplacianEigenvectorPE", (8, "pe", True)), ("AddRandomWalkPE", (16,))):
        ours, theirs = (getattr(library, name)(*arguments) for library in (ts.pyg, transforms))
        one_by_one = [lambda each=each: list(map(each, graphs)) for each in (ours, theirs)]
        jobs |= {name: [partial(ours, batch), one_by_one[1]], f"{name}, graph by graph": one_by_one}
    return jobs


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.manual_seed(0)
    common.print_header("input", "job", "ms", "speed-up")
    inputs = {f"{NODES} nodes": lone_graph} | ({f"{MOLECULES} molecules": molecules} if common.has_data() else {})
    for title, jobs in inputs.items():
        for name, calls in jobs().items():
            ours, *peers = common.best_times(calls)
            common.print_row(title, name, f"{ours * 1e3:.2f}", f"{min(peers) / ours:.2f}×")


if __name__ == "__main__":
    main()
