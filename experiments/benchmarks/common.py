"""Graphs and timing shared by the benchmarks. Real graphs come from the folder in `TORCHSPECTRAL_DATA`."""

import argparse
import gc
import math
import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

import torchspectral as ts

FAMILIES = ["grid2d", "grid3d", "knn", "heavy_tailed"]


class EdgeList(NamedTuple):
    """Each edge once, as `ts.Graph(*edge_list)` takes it."""

    edge_index: torch.Tensor
    weight: torch.Tensor
    num_nodes: int

    def both_ways(self) -> "EdgeList":
        return EdgeList(torch.cat([self.edge_index, self.edge_index.flip(0)], 1), self.weight.repeat(2), self.num_nodes)


def dataset(name: str) -> Any:
    return np.load(Path(os.environ["TORCHSPECTRAL_DATA"], f"{name}.npz"))


def has_data() -> bool:
    return "TORCHSPECTRAL_DATA" in os.environ


def real_graph(name: str) -> EdgeList:
    data = dataset(name)
    edge_index = torch.from_numpy(data["edge_index"]).long()
    weight = torch.from_numpy(data["edge_weight"]) if "edge_weight" in data else torch.ones(edge_index.shape[1])
    return EdgeList(edge_index, weight, int(data["num_nodes"]))


def molecules() -> list:
    """NCI1 as PyG graphs, with each atom's element in `x`."""
    from torch_geometric.data import Data

    data = {name: torch.from_numpy(values).long() for name, values in dataset("nci1").items()}
    edges = torch.cat([data["edge_index"], data["edge_index"].flip(0)], 1)
    sizes, owner = data["batch"].bincount(), data["batch"][edges[0]]
    parts = (edges - (sizes.cumsum(0) - sizes)[owner])[:, owner.argsort(stable=True)].split(
        owner.bincount().tolist(), 1
    )
    rows = zip(data["labels"].split(sizes.tolist()), parts, data["graph_labels"], strict=True)
    return [Data(x=x, edge_index=edge_index.contiguous(), y=y) for x, edge_index, y in rows]


def family(name: str, n: int, seed: int) -> EdgeList:
    """kNN graphs have their self-tuned weights; the others get weights uniform on [0.5, 1.5]."""
    generator = torch.Generator().manual_seed(seed)
    if name == "knn":
        g = ts.knn_graph(torch.randn(n, 5, generator=generator), 10)
        return EdgeList(g.edge_index, g.weight, n)
    g = {
        "grid2d": lambda: ts.graphs.grid([round(n ** (1 / 2))] * 2),
        "grid3d": lambda: ts.graphs.grid([round(n ** (1 / 3))] * 3),
        "heavy_tailed": lambda: ts.graphs.heavy_tailed(n, 5, generator=generator),
    }[name]()
    return EdgeList(g.edge_index, 0.5 + torch.rand(g.num_edges, generator=generator), g.num_nodes)


def largest_component(edges: EdgeList) -> EdgeList:
    labels = ts.components(ts.Graph(*edges))
    inside = labels == labels.bincount().argmax()
    kept = inside[edges.edge_index[0]]
    return EdgeList((inside.cumsum(0) - 1)[edges.edge_index[:, kept]], edges.weight[kept], int(inside.sum()))


def draw_labels(classes: torch.Tensor, count: int, seed: int) -> torch.Tensor:
    """That many labels for each class, and −1 elsewhere."""
    order = torch.randperm(len(classes), generator=torch.Generator().manual_seed(seed))
    chosen = torch.cat([order[classes[order] == label][:count] for label in classes.unique()])
    return torch.full_like(classes, -1).index_put_((chosen,), classes[chosen])


def adjacency(edges: EdgeList) -> sp.csr_array:
    index, weight, n = edges.both_ways()
    return sp.csr_array((weight.double().numpy(), index.int().numpy()), (n, n))


def walk_matrix(edges: EdgeList, dtype: type) -> tuple[sp.csr_array, np.ndarray]:
    """`I − L_sym`, and the square roots of the degrees."""
    (i, j), n = edges.edge_index.numpy().astype(np.int32), edges.num_nodes
    weight = edges.weight.numpy()
    root = np.sqrt(np.bincount(i, weight, n) + np.bincount(j, weight, n))
    half = sp.csr_array(((weight / (root[i] * root[j])).astype(dtype), (i, j)), (n, n))
    return half + half.T, root


def chosen_graphs(description: str | None, real: list[str]) -> Iterator[tuple[str, EdgeList]]:
    """The graphs named on the command line; by default the families and, with data, `real`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("graphs", nargs="*", default=FAMILIES + real * has_data())
    parser.add_argument("--nodes", type=int, default=100_000, help="size of the generated families")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    return (
        (name, family(name, options.nodes, options.seed) if name in FAMILIES else real_graph(name))
        for name in options.graphs
    )


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_of(measure: Callable[[], float]) -> float:
    """The least of the measurements in a second, and of at least two."""
    gc.collect()
    time.sleep(0.15)  # The previous library's threads are still spinning.
    deadline, times = time.perf_counter() + 1, [measure()]
    while len(times) < 2 or time.perf_counter() < deadline:
        times.append(measure())
    return min(times)


def best_time(call: Callable[[], Any]) -> float:
    return best_of(lambda: timed(call)[0])


@contextmanager
def alarm(seconds: float) -> Iterator[None]:
    """End the process if the block takes longer. A factorization that fills in cannot be interrupted otherwise."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _record(cell: Any, seconds: float) -> None:
    cell.value = min(cell.value, seconds)


def in_child(method: str, measure: Callable[..., None], *args: Any) -> float:
    """The least time that `measure(*args, record)` records in a child process before it ends."""
    context = multiprocessing.get_context(method)
    cell = context.Value("d", math.inf)
    child = context.Process(target=measure, args=(*args, partial(_record, cell)))
    child.start()
    child.join()
    return cell.value


def preload(module: str) -> None:
    """Let `in_child("forkserver", ...)` skip the imports. A plain fork hangs a peer that shares torch's OpenMP."""
    multiprocessing.set_forkserver_preload([module])


def gibibytes(field: str) -> float:
    """This process's `VmRSS` or `VmHWM`."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 2**20


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def milliseconds(seconds: float) -> str:
    return "–" if seconds == float("inf") else f"{seconds * 1e3:,.{int(seconds < 0.1)}f}"


def summary(ratios: list[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.2f}× in geometric mean, from {min(ratios):.2f}× to {max(ratios):.2f}×"


def print_ratios(rows: dict[str, dict[str, float]]) -> None:
    """The newest row of a table of speed-ups, and before the first its header."""
    name, row = list(rows.items())[-1]
    if len(rows) == 1:
        print_header("graph", *row)
    print_row(name, *(f"{ratio:.1f}×" for ratio in row.values()))


def print_summaries(rows: dict[str, dict[str, float]]) -> None:
    for title in next(iter(rows.values())):
        print(f"{title}: {summary([row[title] for row in rows.values() if not math.isnan(row[title])])}")


def best_times(calls: list[Callable[[], object]], seconds: float = 2.0) -> list[float]:
    """The least time of each call. They take turns, so that a slow spell of the machine hits all alike."""
    best, rounds, start = [float("inf")] * len(calls), 0, time.perf_counter()
    while rounds < 3 or time.perf_counter() - start < seconds:
        best, rounds = [min(least, timed(call)[0]) for least, call in zip(best, calls, strict=True)], rounds + 1
    return best
