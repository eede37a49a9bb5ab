"""Transforms for PyTorch Geometric. Each takes a `Data` or a whole `Batch`, and passes gradients to `edge_weight`."""

from typing import Any

import torch
from torch import Tensor

from ._extras import needs
from ._graph import as_graph, checks
from ._ops.diffusion.walk_encoding import return_chances
from ._ops.electrical.resistance import resistance
from .nn import SpectralEmbedding

with needs("pyg"):
    from torch_geometric.data import Batch, Data
    from torch_geometric.transforms import BaseTransform


def _attach(data: Data, values: Tensor, name: str | None, edges: Tensor | None = None) -> Data:
    """Store the values under `name`, or without one append them to the features of the nodes, or of `edges`."""
    key = name or ("x" if edges is None else "edge_attr")
    if name is None and (old := data.get(key) if key in data else None) is not None:
        old = old[:, None] if old.dim() == 1 else old
        values = torch.cat(
            [
                old if old.is_floating_point() else old.to(values),
                values.to(old.dtype if old.is_floating_point() else values.dtype),
            ],
            1,
        )
    data[key] = values
    if isinstance(data, Batch) and hasattr(data, "_slice_dict"):  # So that it can be split into its graphs again.
        owners = data.batch[edges[0]] if edges is not None else data.batch
        slices = torch.nn.functional.pad(owners.bincount(minlength=data.num_graphs).cumsum(0), (1, 0))
        data._slice_dict = {**data._slice_dict, key: slices.cpu()}
        data._inc_dict = {**data._inc_dict, key: torch.zeros(data.num_graphs, dtype=torch.int64, device="cpu")}
    return data


class AddLaplacianEigenvectorPE(BaseTransform):
    """The k eigenvectors of `L_sym` after the first, with random signs, as PyG's transform of this name gives.

    They are those of `spectral_embedding`, so a graph with too few nodes is padded with zeros, and stray components
    get zeros. The graph is read as undirected, without its self loops. Gradients reach `edge_weight`.

    Args:
        k: the number of vectors.
        attr_name: where to store the `(n, k)` result; None appends it to `x`.
        is_undirected: picks a solver in PyG, and has no effect here.
        random_sign: flip each vector of each graph at random, by torch's global generator. Otherwise its largest entry
            is positive.
        tol: as for `eigenpairs`.
        **solver_options: SciPy's `v0`, `ncv` and `maxiter`, which have no effect. Any other keyword is refused.

    >>> data = Data(edge_index=ts.graphs.cycle(6).edge_index, num_nodes=6)
    >>> AddLaplacianEigenvectorPE(2)(data).laplacian_eigenvector_pe.shape
    torch.Size([6, 2])
    """

    def __init__(
        self,
        k: int,
        attr_name: str | None = "laplacian_eigenvector_pe",
        is_undirected: bool = False,
        *,
        random_sign: bool = True,
        tol: float | None = None,
        **solver_options: Any,
    ) -> None:
        if unknown := sorted(solver_options.keys() - {"v0", "ncv", "maxiter"}):
            raise TypeError(f"{type(self).__name__} does not take {', '.join(unknown)}")
        self.k, self.attr_name, self.is_undirected = checks.integer("k", k), attr_name, is_undirected
        self.embed = SpectralEmbedding(k, "sym", tol=tol or None, random_sign=random_sign)

    def forward(self, data: Data) -> Data:
        g = as_graph(data)
        if g._topology.has_loops:
            g = g.with_weight(g.weight.flatten() * (g.edge_index[0] != g.edge_index[1]))
        return _attach(data, self.embed(g), self.attr_name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(k={self.k})"


class AddRandomWalkPE(BaseTransform):
    """The chances that a walk along the arcs is back after 1 to `walk_length` steps, as PyG's transform gives.

    A node that no arc leaves gets zeros. Steps are taken in proportion to `edge_weight`.

    >>> AddRandomWalkPE(2)(Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=3)).random_walk_pe
    tensor([[0., 1.],
            [0., 1.],
            [0., 0.]])
    """

    def __init__(self, walk_length: int, attr_name: str | None = "random_walk_pe") -> None:
        self.walk_length, self.attr_name = checks.integer("walk_length", walk_length), attr_name

    def forward(self, data: Data) -> Data:
        return _attach(data, return_chances(as_graph(data, directed=True), self.walk_length, False), self.attr_name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(walk_length={self.walk_length})"


class AddResistance(BaseTransform):
    """The effective resistance of each listed edge, as `(m, 1)`; without a name it is appended to `edge_attr`.

    Large graphs need `eps` or `dim`, as for `resistance`.

    >>> AddResistance()(Data(edge_index=ts.graphs.cycle(4).edge_index, num_nodes=4)).edge_resistance.T
    tensor([[0.7500, 0.7500, 0.7500, 0.7500]])
    """

    def __init__(
        self, attr_name: str | None = "edge_resistance", *, eps: float | None = None, dim: int | None = None
    ) -> None:
        self.attr_name, self.eps, self.dim = attr_name, eps, dim

    def forward(self, data: Data) -> Data:
        g = as_graph(data)
        return _attach(data, resistance(g, eps=self.eps, dim=self.dim)[:, None], self.attr_name, g.edge_index)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(eps={self.eps}, dim={self.dim})"
