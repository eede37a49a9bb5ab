import oracle
import pytest
import torch
from oracle import assert_close, gradient

import torchspectral as ts

CONNECTED = ["path", "cycle", "clique", "star", "hypercube", "square grid", "zero weights"]


def squared_distances(gram):
    return gram.diag()[:, None] + gram.diag() - 2 * gram


def check_distances(embedding, gram, *inputs):
    actual, expected = squared_distances(embedding @ embedding.T), squared_distances(gram)
    assert_close(actual, expected)
    probe = torch.randn_like(gram)
    for pair in zip(*(gradient((d * probe).sum(), *inputs) for d in (actual, expected)), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("name", [*CONNECTED, "disconnected", "loops and repeats"])
@pytest.mark.parametrize("alpha", [0, 0.5])
def test_diffusion_distances_and_their_gradients_at_ties(name, alpha):
    g = oracle.learnable(oracle.zoo(name))
    a = oracle.adjacency(g)
    a = a / (a.sum(1)[:, None] * a.sum(1)) ** alpha
    linked = (a - a.diag().diag()).any(1)
    a, embedding = a[linked][:, linked], ts.diffusion_map(g, g.num_nodes - 1, 2, alpha=alpha)[linked]
    walk = (a / a.sum(1, keepdim=True)).matrix_power(2)
    check_distances(embedding, a.sum() * walk / a.sum(1) @ walk.T, g.weight)


@pytest.mark.parametrize("name", CONNECTED)
def test_commute_times_and_their_gradients_at_ties(name):
    g = oracle.learnable(oracle.zoo(name))
    a = oracle.adjacency(g)
    check_distances(
        ts.commute_embedding(g, g.num_nodes - 1),
        a.sum() * (oracle.laplacian(a, "none") + 1).inverse(),
        g.weight,
    )


def test_commute_times_use_the_volume_of_the_component():
    embedding = ts.commute_embedding(oracle.union(ts.graphs.path(2), ts.graphs.path(1), ts.graphs.path(3)), 5)
    assert_close(squared_distances(embedding @ embedding.T)[[0, 3], [1, 5]], [2, 8])


def test_spectral_embedding_follows_the_first_vector_and_pads():
    g = oracle.zoo("disconnected")
    assert_close(ts.spectral_embedding(g, 4), ts.eigenpairs(g, 5, "rw")[1][:, 1:])
    assert_close(ts.spectral_embedding(g, 4, skip_null=True), ts.eigenpairs(g, 4, "rw", skip_null=True)[1])
    assert ts.spectral_embedding(g, 20).any(0).tolist() == [True] * 12 + [False] * 8


@pytest.mark.parametrize("name", ["one node", "no edges", "star", "isolated nodes", "cycle"])
@pytest.mark.parametrize("time", [0.0, 0.5, 1.0])
def test_diffusion_map_is_finite_where_an_eigenvalue_of_the_walk_is_zero(name, time):
    g, t = oracle.learnable(oracle.zoo(name)), torch.tensor(time, requires_grad=True)
    embedding = ts.diffusion_map(g, 11, t, alpha=t)
    assert all(value.isfinite().all() for value in (embedding, *gradient(embedding.sin().sum(), g.weight, t)))


def test_density_normalization_recovers_the_spectrum_of_the_circle():
    even = torch.linspace(0, 2 * torch.pi, 601)[:-1]
    angle = even + 0.5 * even.sin()
    g = ts.density_normalize(ts.gaussian_graph(torch.stack([angle.cos(), angle.sin()], 1), 0.05), 1)
    values = ts.eigenpairs(g, 7, "rw")[0]
    assert_close(values / values[1], [0, 1, 1, 4, 4, 9, 9], 0.01)
