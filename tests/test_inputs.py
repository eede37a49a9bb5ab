"""Ordinary ways to hold a graph, its masses and its pairs, each against the plain way."""

import io

import networkx as nx
import numpy as np
import oracle
import pytest
import scipy.sparse as sp
import torch
from oracle import assert_close
from torch_geometric.data import Data
from torch_geometric.transforms import ToSparseTensor
from torch_geometric.utils import from_networkx

import torchspectral as ts

PAIRS, WEIGHT = [(0, 1), (1, 2), (2, 3), (0, 2), (3, 4)], [2, 3, 5, 7, 11]
EDGES = torch.tensor(PAIRS).T
MATRIX = oracle.adjacency(ts.Graph(EDGES, WEIGHT))


def network(weights=WEIGHT, kind=nx.Graph):
    return kind([(i, j, {"weight": w}) for (i, j), w in zip(PAIRS, weights, strict=True)])


def with_stored_zeros(matrix):
    return sp.coo_array((matrix.numpy().ravel(), np.indices(matrix.shape).reshape(2, -1)))


def with_repeats(matrix):
    coo = sp.coo_array(matrix.numpy())
    return sp.coo_array((np.r_[coo.data + 1, -np.ones(coo.nnz)], np.tile(coo.coords, 2)))


FORMS = {
    **{kind: lambda kind=kind: ts.Graph(EDGES, np.array(WEIGHT, kind)) for kind in ("uint16", "uint32", "uint64")},
    "unsigned matrix": lambda: MATRIX.numpy().astype("uint16"),
    "unsigned sparse matrix": lambda: sp.csr_array(MATRIX.numpy().astype("uint32")),
    "list of pairs": lambda: ts.as_graph(PAIRS, WEIGHT),
    "rows of a tensor": lambda: ts.as_graph(EDGES.T, WEIGHT),
    "rows of an array": lambda: ts.Graph(np.array(PAIRS), WEIGHT),
    "whole floats": lambda: ts.as_graph(np.array(PAIRS, float), WEIGHT, batch=np.zeros(5)),
    "upper triangle": lambda: ts.as_graph(MATRIX.triu(), directed=False),
    "learned lower triangle": lambda: ts.as_graph(MATRIX.tril().requires_grad_(), directed=False),
    "sparse triangle": lambda: ts.as_graph(sp.csr_array(MATRIX.tril().numpy()), directed=False),
    "triangle with stored zeros": lambda: ts.as_graph(with_stored_zeros(MATRIX.triu()), directed=False),
    "repeats that add up": lambda: with_repeats(MATRIX),
    "from_networkx": lambda: from_networkx(network()),
    "adj_t": lambda: ToSparseTensor()(Data(edge_index=EDGES, edge_weight=torch.tensor(WEIGHT) * 1.0, num_nodes=5)),
    "adj_t from networkx": lambda: ToSparseTensor()(from_networkx(network())),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_graph(form):
    assert_close(ts.laplacian(FORMS[form](), "none").to_dense(), oracle.laplacian(MATRIX, "none"))


def test_arcs_keep_their_direction():
    with pytest.raises(ValueError, match="weight is ambiguous"):
        ts.as_graph(from_networkx(graph := network(kind=nx.DiGraph)))
    graph.add_node(5)
    data = from_networkx(graph)
    for given in (data, ToSparseTensor()(data)):
        assert_close(oracle.adjacency(ts.as_graph(given, directed=True))[:5, :5], MATRIX.triu())


def test_a_weight_of_the_nodes_or_the_graph_is_no_edge_weight():
    for weight in (torch.rand(6), torch.rand(1), 180.2):
        assert ts.degree(Data(edge_index=EDGES, weight=weight, num_nodes=6)).tolist() == [2, 2, 3, 2, 1, 0]


def test_gradients_reach_a_triangle():
    matrix, x = MATRIX.triu().requires_grad_(), torch.randn(5, dtype=torch.float64)
    ts.dirichlet_energy(ts.as_graph(matrix, directed=False), x).backward()
    assert_close(matrix.grad, ((x[:, None] - x) ** 2).triu())


@pytest.mark.parametrize("scale", [1e-50, 1 + 1e-12, 1e60])
def test_networkx_weights_are_not_rounded(scale):
    assert_close(ts.degree(network([scale * w for w in WEIGHT])) / scale, MATRIX.sum(1), 1e-15)
    assert ts.degree(nx.path_graph(3)).dtype == ts.degree(network()).dtype == torch.float32


def test_a_list_of_tiny_weights_is_not_zero():
    assert_close(ts.degree(ts.Graph(EDGES, [1e-50 * w for w in WEIGHT])) * 1e50, MATRIX.sum(1))


@pytest.mark.parametrize(
    "pairs",
    [[(0, 1), (5, 9)], torch.tensor([[0, 5], [1, 9]]), [[0, 1], [5, 9], [2, 2]], np.array([[0.0, 5, 2], [1, 9, 2]])],
)
def test_pairs(pairs):
    assert_close(ts.resistance(ts.graphs.path(10), pairs)[:2], [1, 4])


def test_whole_floats_name_nodes_and_classes():
    g = ts.graphs.path(6)
    assert_close(ts.push_pagerank(g, np.array([0.0, 4.0])), ts.push_pagerank(g, [0, 4]))
    assert ts.propagate_labels(g, np.array([0.0, -1, -1, -1, -1, 1])).argmax(1).tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    "matrix", [torch.diag, lambda m: m.diag().to_sparse(), lambda m: sp.diags_array(m.numpy()), lambda m: np.diag(m)]
)
def test_a_diagonal_matrix_as_mass(matrix):
    mass, x = 1 + torch.rand(5, dtype=torch.float64), torch.randn(5, dtype=torch.float64)
    assert_close(ts.laplacian(MATRIX, mass=matrix(mass)) @ x, oracle.laplacian(MATRIX, "none") @ x / mass)
    assert_close(ts.tv_prox(MATRIX, x, 0.1, mass=matrix(mass)), ts.tv_prox(MATRIX, x, 0.1, mass=mass))


def reloaded(value):
    torch.save(value, stream := io.BytesIO())
    return torch.load(io.BytesIO(stream.getvalue()))


def test_results_open_with_default_torch_load():
    g, x = ts.Graph(EDGES, WEIGHT), torch.randn(5)
    operator = ts.laplacian(g, tau=np.float64(0.5), mass=np.arange(1.0, 6.0)).T
    assert_close(reloaded(operator) @ x, operator @ x)
    assert reloaded(ts.Grid((3, 4))) == ts.Grid((3, 4))
    assert_close(reloaded(ts.tv_spectrum(g, x, 0.1, 3)).reconstruct(), x, 1e-6)
    assert reloaded(cut := ts.leighton_rao(g)).value == cut.value
