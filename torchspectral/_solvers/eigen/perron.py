"""The spectral radius of a directed graph, by SciPy on the host."""

from typing import Any

import numpy as np
from torch import Tensor

from ..._graph import Topology
from ..errors import ConvergenceError
from ..linear.gmres import host_matrix, sparse_lu


def _perron(arcs: Any) -> tuple[float, int]:
    """The spectral radius of a strongly connected graph, and the node where its Perron vector peaks."""
    import scipy.sparse as sp
    from scipy.sparse import linalg

    n = arcs.shape[0]
    if n <= 64:
        values, vectors = np.linalg.eig(arcs.T.toarray())
        return values.real.max(), int(abs(vectors[:, values.real.argmax()]).argmax())
    try:
        values, vectors = linalg.eigs(arcs.T, 1, which="LR", v0=np.ones(n), maxiter=40)
        return values[0].real, int(abs(vectors).argmax())
    except linalg.ArpackError:
        x = np.ones(n)
    # Long cycles crowd the spectrum. Noda's inverse iteration squeezes the radius between two bounds.
    for _ in range(200):
        ratios = arcs.T @ x / x
        if ratios.max() - ratios.min() <= 1e-12 * ratios.max():
            return ratios.max(), int(x.argmax())
        x = abs(sparse_lu((ratios.max() * (1 + 1e-14) * sp.eye_array(n) - arcs.T).tocsc()).solve(x))
        x = np.maximum(x / x.max(), 1e-290)
    raise ConvergenceError(
        f"the spectral radius is only known to lie in [{ratios.min()}, {ratios.max()}]; use pagerank"
    )


def dominant_class(topology: Topology, weight: Tensor, degree: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Per node: its member's spectral radius, and a mark on one node of the strong component that attains it."""
    from scipy.sparse.csgraph import connected_components

    arcs = -host_matrix(topology, weight, -degree).tocsr()
    arcs.eliminate_zeros()
    labels, member = connected_components(arcs, connection="strong")[1], topology.members.of_node.numpy(force=True)
    order, ends, loops = labels.argsort(), np.bincount(labels).cumsum(), arcs.diagonal()
    found: list[list[tuple[float, int]]] = [[(0.0, -1)] for _ in range(topology.members.count)]
    for nodes in np.split(order, ends[:-1]):
        radius, peak = _perron(arcs[nodes][:, nodes]) if len(nodes) > 1 else (loops[nodes[0]], 0)
        found[member[nodes[0]]].append((radius, nodes[peak]))
    radii, pin = np.zeros(len(found)), np.zeros(topology.num_nodes)
    for index in np.unique(member):
        (second, _), (radius, node) = sorted(found[index])[-2:]
        if radius <= second * (1 + 1e-9):
            cause = "two strong components share its spectral radius" if radius else "it has no cycle"
            raise ValueError(f"the directed graph has no unique eigenvector centrality: {cause}; use katz or pagerank")
        radii[index], pin[node] = radius, 1
    return radii[member], pin
