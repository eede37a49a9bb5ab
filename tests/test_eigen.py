"""Eigenpairs against dense `eigh`."""

import oracle
import pytest
import torch
from oracle import NORMS, ZOO, assert_close, gradient

import torchspectral as ts


def check_eigenspace(g, k, norm, dtype=torch.float64, tol=1e-7):
    """Values, the projector, and the gradient of a loss of both, with k moved past any tie."""
    g = oracle.learnable(g.to(dtype))
    a = oracle.adjacency(g)
    expected = oracle.eigenpairs(a.detach(), norm)[0]
    k = oracle.past_ties(expected, k)
    (values, vectors), (trace, projector) = ts.eigenpairs(g, k, norm), oracle.eigenspace(a, k, norm)
    assert values.dtype == vectors.dtype == dtype
    assert_close(ts.eigenpairs(g.with_weight(g.weight.detach()), k, norm)[0], expected[:k], tol / 100)
    assert_close(values.sum(), expected[:k].sum(), tol / 100)  # Tracked ties are spread around their mean.
    assert_close(values, expected[:k], 2e-4 if dtype == torch.float32 else 1e-9)
    assert_close(vectors @ vectors.T, projector, tol)
    probe = torch.randn_like(projector)
    (actual,) = gradient(values.sum() + (vectors @ vectors.T * probe).sum(), g.weight)
    assert_close(actual, gradient(trace + (projector * probe).sum(), g.weight)[0], tol)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("name", ZOO)
def test_zoo(backend, name, norm):
    check_eigenspace(oracle.zoo(name), 5, norm)


@pytest.mark.parametrize("name", ZOO)
def test_zoo_in_float32(name):
    check_eigenspace(oracle.zoo(name), 5, "sym", torch.float32, 2e-2 if "large" in name else 1e-4)


@pytest.mark.parametrize("name", ["cora", "citeseer", "ca_grqc"])
def test_real_graphs(name):
    g = oracle.learnable(oracle.weighted(oracle.real_graph(name)))
    nullity, (values, vectors) = int(ts.components(g).max()) + 1, ts.eigenpairs(g, 8, skip_null=True)
    matrix = oracle.laplacian(oracle.adjacency(g), "sym")
    all_values, all_vectors = torch.linalg.eigh(matrix.detach())
    own, probe = slice(nullity, nullity + 8), torch.randn_like(vectors)
    expected = all_vectors[:, own] * (all_vectors[:, own] * vectors.detach()).sum(0).sign()
    assert_close(values, all_values[own], 1e-12)
    assert_close(vectors, expected, 1e-7)
    gaps = (all_values[own] - all_values[:, None]).reciprocal().nan_to_num(0, 0, 0)
    adjoint = all_vectors @ (gaps * (all_vectors.T @ probe)) + expected
    (reference,) = gradient((adjoint * (matrix @ expected)).sum(), g.weight)
    assert_close(gradient(values.sum() + (vectors * probe).sum(), g.weight)[0], reference, 1e-6)
    single = ts.eigenpairs(g.to(torch.float32), 8, skip_null=True)
    assert_close(gradient(single[0].sum() + (single[1] * probe).sum(), g.weight)[0], reference, 3e-2)
    assert_close(ts.eigenpairs(g.to(torch.float32), 8)[0], torch.zeros(8), 0)


@pytest.mark.parametrize("name", ["path", "large heavy-tailed"])
@pytest.mark.parametrize("with_mass", [False, True])
def test_single_vectors_with_tau_and_mass(backend, name, with_mass):
    g = oracle.learnable(oracle.zoo(name))
    tau = torch.tensor(0.4, dtype=torch.float64, requires_grad=True)
    mass = (torch.rand(g.num_nodes, dtype=torch.float64) + 0.5).requires_grad_()
    options = {"tau": tau, "mass": mass if with_mass else None}
    values, vectors = ts.eigenpairs(g, 4, **options)
    all_values, all_vectors = oracle.eigenpairs(oracle.adjacency(g), "sym", **options)
    expected = all_vectors[:, :4] * all_vectors[:, :4].gather(0, all_vectors[:, :4].abs().argmax(0)[None]).sign()
    assert_close(vectors, expected, 1e-7)
    probe = torch.randn_like(vectors)
    losses = (
        values.square().sum() + (vectors * probe).sum(),
        all_values[:4].square().sum() + (expected * probe).sum(),
    )
    for pair in zip(*(gradient(loss, g.weight, tau, mass) for loss in losses), strict=True):
        assert_close(*pair, 1e-7)


@pytest.mark.parametrize("name", ["path", "large heavy-tailed"])
def test_tau_has_its_derivative_at_zero(name):
    g, tau = oracle.zoo(name), torch.zeros((), dtype=torch.float64, requires_grad=True)
    probe = torch.randn(g.num_nodes, dtype=torch.float64)
    for values, vectors in (
        pairs := [ts.eigenpairs(g, 1, tau=tau), oracle.eigenpairs(oracle.adjacency(g), "sym", tau)]
    ):
        slope = gradient(values[0] + (probe @ vectors[:, 0]) ** 2, tau)[0]
        assert_close(slope, gradient(pairs[1][0][0] + (probe @ pairs[1][1][:, 0]) ** 2, tau)[0])


@pytest.mark.parametrize("size", [4, 150])
def test_zero_weight_bridge(size):
    both = oracle.weighted(oracle.union(ts.graphs.path(size), ts.graphs.cycle(size + 1)))
    edges = torch.cat([both.edge_index, torch.tensor([[0], [size]])], 1)
    g = oracle.learnable(ts.Graph(edges, torch.cat([both.weight, torch.zeros(1)])))
    check_eigenspace(g, 2, "sym")
    check_eigenspace(g, 4, "rw")
    values, vectors = ts.eigenpairs(g, 3, skip_null=True)
    assert gradient(values.sum() + vectors[0].sum(), g.weight)[0][-1] == 0


def test_null_vectors_are_the_constant_then_contrasts_from_the_largest_component():
    vectors = ts.eigenpairs(oracle.union(ts.graphs.path(2), ts.graphs.path(4), ts.graphs.path(3)), 3, "none")[1]
    expected = torch.tensor([[1.0] * 9, [-4] * 2 + [5] * 4 + [-4] * 3, [3] * 2 + [0] * 4 + [-2] * 3]).double().T
    assert_close(vectors, expected / expected.norm(dim=0), 1e-15)


def test_signs(backend):
    g = ts.graphs.path(400)
    vectors = ts.eigenpairs(g, 3, "none")[1]
    assert (vectors[0] > 0).all()
    assert_close(ts.eigenpairs(g, 3, "none", init=-vectors)[1], -vectors, 1e-3)


@pytest.mark.parametrize("skip_null", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_batch_members_get_what_they_get_alone(backend, skip_null, shuffle):
    names = ["path", "one node", "large heavy-tailed", "isolated nodes", "large disconnected", "zero weights"]
    graphs = [oracle.learnable(oracle.zoo(name)) for name in names]
    g = oracle.union(*graphs, batch=True)
    position = torch.arange(g.num_nodes)
    if shuffle:  # Interleave the members, keeping the order within each.
        position = torch.cat([torch.rand(member.num_nodes).sort().values for member in graphs]).argsort().argsort()
    mixed = ts.Graph(position[g.edge_index], g.weight, batch=g.batch[position.argsort()])
    values, vectors = ts.eigenpairs(mixed, 6, skip_null=skip_null)
    for index, member in enumerate(graphs):
        k = min(6, member.num_nodes - skip_null * (int(ts.components(member).max()) + 1))
        own = values[index], vectors[position][g.batch == index]
        assert not own[0][k:].any() and not own[1][:, k:].any()
        if k and names[index] != "isolated nodes":
            alone, probe = ts.eigenpairs(member, k, skip_null=skip_null), torch.randn(member.num_nodes, k)
            assert_close(own[1][:, :k], alone[1], 1e-7)
            losses = [pair[0].sum() + (pair[1][:, :k] * probe).sum() for pair in (own, alone)]
            assert_close(*(gradient(loss, member.weight)[0] for loss in losses), 1e-7)


def test_molecules():
    g = oracle.real_graph("mutag").to(torch.float64)
    values, a = ts.eigenpairs(g, 8)[0], oracle.adjacency(g)
    for index, own in enumerate(values):
        assert_close(own, oracle.eigenpairs(a[g.batch == index][:, g.batch == index], "sym")[0][:8])


def test_calls_repeat_and_leave_inputs_and_the_global_generator_alone():
    g, init = oracle.zoo("large heavy-tailed"), torch.randn(300, 4, dtype=torch.float64)
    before = g.weight.clone(), init.clone(), torch.get_rng_state()
    assert torch.equal(ts.eigenpairs(g, 4, init=init)[1], ts.eigenpairs(g, 4, init=init)[1])
    assert all(map(torch.equal, before, (g.weight, init, torch.get_rng_state())))
