"""Our default call beside other libraries' default calls, which differ in accuracy, for 16 vectors."""

import time
import warnings
from collections.abc import Callable

import scipy.sparse as sp
import torch
import xitorch
from sklearn.manifold import spectral_embedding
from torch_geometric.data import Data
from torch_geometric.transforms import AddLaplacianEigenvectorPE
from xitorch.linalg import symeig

import torchspectral as ts

from . import common
from .common import EdgeList

PAIRS, LIMIT = 16, 10


class _Laplacian(xitorch.LinearOperator):
    def __init__(self, edges: EdgeList) -> None:
        super().__init__((edges.num_nodes,) * 2, is_hermitian=True, dtype=edges.weight.dtype)
        (self.rows, self.columns), weight, n = edges.both_ways()
        scale = weight.new_zeros(n).index_add(0, self.rows, weight).rsqrt()
        self.values = weight * scale[self.rows] * scale[self.columns]

    def _mv(self, x: torch.Tensor) -> torch.Tensor:
        return x.index_add(-1, self.rows, -self.values * x[..., self.columns])

    def _getparamnames(self, prefix: str = "") -> list[str]:
        return [f"{prefix}values"]


def ours(edges: EdgeList) -> torch.Tensor:
    return ts.eigenpairs(ts.Graph(*edges), PAIRS)[1]


def xitorch_davidson(edges: EdgeList) -> torch.Tensor:
    """xitorch's own default is dense; this is its sparse method, which needs float64."""
    return symeig(_Laplacian(edges._replace(weight=edges.weight.double())), PAIRS, method="davidson")[1]


def scikit_learn(edges: EdgeList) -> None:
    index, weight, n = edges.both_ways()
    spectral_embedding(sp.csr_array((weight.numpy(), index.int().numpy()), (n, n)), n_components=PAIRS - 1)


def pyg(edges: EdgeList) -> None:
    index, weight, n = edges.both_ways()
    AddLaplacianEigenvectorPE(PAIRS - 1, is_undirected=True)(Data(edge_index=index, edge_weight=weight, num_nodes=n))


def _measure(call: Callable, edges: EdgeList, backward: bool, record: Callable[[float], None]) -> None:
    warnings.simplefilter("ignore")
    for graph, measured in ((common.family("grid3d", 1000, 0), False), (edges, True)):
        graph.weight.requires_grad_(backward)
        start = time.perf_counter()
        with common.alarm(LIMIT if measured else 0):
            vectors = call(graph)
            if backward:
                vectors.backward(torch.randn_like(vectors))
    record(time.perf_counter() - start)


def main() -> None:
    calls = {"ours": (ours, False), "scikit-learn": (scikit_learn, False), "PyG": (pyg, False)}
    calls |= {"xitorch": (xitorch_davidson, False), "ours, with backward": (ours, True)}
    calls |= {"xitorch, with backward": (xitorch_davidson, True)}
    graphs = common.chosen_graphs(__doc__, ["minnesota", "pubmed"])
    common.print_header("graph", *calls)
    for name, whole in graphs:
        edges = common.largest_component(whole)
        times = [common.in_child("spawn", _measure, call, edges, backward) for call, backward in calls.values()]
        common.print_row(name, *map(common.milliseconds, times))
    print(f"Milliseconds; – is over {LIMIT} s, or an error.")


if __name__ == "__main__":
    main()
