import networkx as nx
import oracle
import pytest
import torch
from oracle import NORMS, ZOO, assert_close, gradient

import torchspectral as ts


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("name", ZOO)
def test_values_and_gradients(backend, name, norm):
    g = oracle.learnable(oracle.zoo(name))
    x, y = torch.randn(2, g.num_nodes, 3, dtype=torch.float64, requires_grad=True)
    tau = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    mass = (torch.rand(g.num_nodes, dtype=torch.float64) + 0.5).requires_grad_()
    for options in ({}, {"tau": tau}, {"mass": mass, "tau": tau}):
        operator, matrix = (
            ts.laplacian(g, norm, **options),
            oracle.laplacian(oracle.adjacency(g), norm, **options),
        )
        cases = [
            (operator @ x, matrix @ x),
            (operator.T @ x, matrix.T @ x),
            (operator.to_dense() @ x, matrix @ x),
        ]
        for actual, expected in [*cases, (operator.to_sparse().to_dense() @ x, matrix @ x)]:
            assert_close(actual, expected)
            for pair in zip(
                *(gradient((r * y).sum(), g.weight, x, tau, mass) for r in (actual, expected)), strict=True
            ):
                assert_close(*pair)
    assert_close(ts.dirichlet_energy(g, x, norm), (x * (oracle.laplacian(oracle.adjacency(g), norm) @ x)).sum(0))


@pytest.mark.parametrize("shape", [(), (0,), (2,), (5,), (2, 12), (40,), (64,)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_signal_shapes_and_types(shape, dtype):
    g = oracle.zoo("path")
    x = torch.randn(7, *shape).to(dtype)
    with torch.autocast("cpu"):
        result = ts.laplacian(g) @ x
    assert result.dtype == dtype and ts.dirichlet_energy(g, x).shape == shape
    expected = torch.einsum("ij,j...->i...", oracle.laplacian(oracle.adjacency(g), "sym"), x.double())
    assert_close(result, expected, 4 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("norm", NORMS[1:])
def test_extreme_scales_in_float32(norm, scale):
    g, x = oracle.zoo("path"), torch.randn(7)
    weight = (g.weight * scale).float().requires_grad_()
    result = ts.laplacian(g.with_weight(weight), norm) @ x
    expected = oracle.laplacian(oracle.adjacency(g, weight), norm) @ x.double()
    assert_close(result, expected, 1e-6)
    assert_close(gradient(result[2], weight)[0] * scale, gradient(expected[2], weight)[0] * scale, 1e-6)


def test_an_edge_to_an_isolated_node_has_a_derivative_only_where_the_result_is_continuous():
    g, x = (
        ts.Graph(torch.tensor([[0, 1], [1, 2]]), torch.tensor([1.0, 0], requires_grad=True)),
        torch.tensor([1.0, 2, 5]),
    )
    assert gradient(ts.dirichlet_energy(g, x), g.weight)[0][1] == 9
    assert gradient(ts.dirichlet_energy(g, x, "sym"), g.weight)[0][1] == 0


@pytest.mark.parametrize("name", ZOO)
def test_structure(backend, name):
    g = oracle.zoo(name)
    a, b = oracle.adjacency(g), ts.incidence(g).to_dense()
    assert_close(ts.degree(g), a.sum(1))
    assert_close(b.T @ (g.weight[:, None] * b), oracle.laplacian(a, "none"))
    parts = sorted(nx.connected_components(nx.from_numpy_array(a.numpy())), key=min)
    assert ts.components(g).tolist() == [next(c for c, p in enumerate(parts) if i in p) for i in range(g.num_nodes)]
    assert_close(oracle.adjacency(ts.add_self_loops(g, 2.5)), a + (2.5 * (a.diag() == 0)).diag())
    degree = a.sum(1).clamp_min(1e-9)
    assert_close(oracle.adjacency(ts.density_normalize(g, 0.5)), a / (degree[:, None] * degree).sqrt())


def test_energy_of_a_batch_and_of_an_offset_signal():
    g = oracle.union(ts.graphs.path(3), ts.graphs.path(2), batch=True)
    assert ts.dirichlet_energy(g, 1e6 + torch.tensor([0.0, 1, 3, 0, 4])).tolist() == [5, 16]
