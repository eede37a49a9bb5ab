"""Functions of both values and vectors at repeated eigenvalues, against `matrix_exp`, which knows no eigenvectors."""

import oracle
import pytest
import torch
from oracle import assert_close, gradient
from torch import func

import torchspectral as ts

GRAPHS = {
    "cycle": lambda: ts.graphs.cycle(8),
    "long cycle": lambda: ts.graphs.cycle(200),
    "clique": lambda: ts.graphs.clique(30).with_weight(torch.full((435,), 0.1)),
    "star": lambda: ts.graphs.star(12),
    "square grid": lambda: ts.graphs.grid(7, 7),
    "hypercube": lambda: ts.graphs.hypercube(6),
    "twins": lambda: oracle.union(*[oracle.weighted(ts.graphs.path(5))] * 2),
}
precisions = pytest.mark.parametrize(("dtype", "tol"), [(torch.float64, 1e-4), (torch.float32, 1e-2)])


def kernel(values, vectors):
    return vectors * (-values).exp() @ vectors.T


def assert_same_gradients(actual, expected, inputs, tol):
    probe = torch.randn_like(expected)
    for ours, theirs in zip(*(gradient((k * probe).sum(), *inputs) for k in (actual, expected)), strict=True):
        assert (ours - theirs).norm() <= tol * theirs.norm()


def exact_kernel(a, norm, **settings):
    mass = oracle.pencil(a, norm, **settings)[1]
    heat = torch.matrix_exp(-oracle.laplacian(a, norm, **settings))
    return heat if norm == "sym" and "mass" not in settings else heat / mass


@precisions
@pytest.mark.parametrize("norm", ["none", "sym", "rw"])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_heat_kernel(name, norm, dtype, tol):
    g = oracle.learnable(GRAPHS[name]().to(dtype))
    actual = kernel(*ts.eigenpairs(g, g.num_nodes, norm))
    assert_same_gradients(actual, exact_kernel(oracle.adjacency(g), norm), [g.weight], tol)


@precisions
@pytest.mark.parametrize("name", GRAPHS)
def test_dense_matrices_and_eigsh(name, dtype, tol):
    leaf = oracle.adjacency(GRAPHS[name]()).to(dtype).requires_grad_()
    a, n = (leaf + leaf.T) / 2, len(leaf)
    assert_same_gradients(kernel(*ts.eigenpairs(a, n)), exact_kernel(a.double(), "sym"), [leaf], tol)
    a = a / a.detach().max()
    expected = torch.matrix_exp(-a.double() / 4)
    for pairs in (ts.eigsh(a / 4, n), ts.eigsh(a / 4, n, "largest"), ts.eigsh(lambda x: a @ x / 4, n, like=a)):
        assert_same_gradients(kernel(*pairs), expected, [leaf], tol)


@precisions
@pytest.mark.parametrize("decades", range(-13, -2))
def test_ties_that_training_has_begun_to_split(decades, dtype, tol):
    g = ts.graphs.hypercube(4)
    g = oracle.learnable(g.with_weight((1 + 3 * 10.0**decades * torch.randn(32, dtype=torch.float64)).to(dtype)))
    assert_same_gradients(kernel(*ts.eigenpairs(g, 16)), exact_kernel(oracle.adjacency(g), "sym"), [g.weight], tol)


@precisions
def test_tau_and_mass(dtype, tol):
    g = oracle.learnable(ts.graphs.cycle(8).to(dtype))
    settings = {
        "tau": torch.tensor(0.3).to(dtype).requires_grad_(),
        "mass": torch.full((8,), 2.0).to(dtype).requires_grad_(),
    }
    expected = exact_kernel(oracle.adjacency(g), "none", **settings)
    assert_same_gradients(kernel(*ts.eigenpairs(g, 8, **settings)), expected, [g.weight, *settings.values()], tol)


@precisions
@pytest.mark.parametrize(("build", "k"), [(lambda: ts.graphs.grid(30, 30), 8), (lambda: ts.graphs.hypercube(9), 10)])
def test_the_lowest_pairs_of_a_large_graph(build, k, dtype, tol):
    """The reference has its own rule for ties, which the tests of filters check."""
    g = oracle.learnable(build().to(dtype))
    x = torch.randn(g.num_nodes, 3, dtype=torch.float64)
    expected = ts.spectral_filter(g.to(torch.float64), x, lambda v: (-30 * v).exp(), k=k)
    for values, vectors in (ts.eigenpairs(g, k), ts.eigsh(ts.laplacian(g), k)):
        assert_same_gradients(kernel(30 * values, vectors) @ x.to(dtype), expected, [g.weight], tol)


@precisions
def test_a_batch_keeps_its_padding_and_its_null_values(dtype, tol):
    graphs = [oracle.learnable(GRAPHS[name]().to(dtype)) for name in ("cycle", "twins", "star")]
    values, vectors = ts.eigenpairs(batch := oracle.union(*graphs, batch=True).to(dtype), 12)
    assert not values[0, 8:].any() and not values[1, :2].any()
    assert_close(values, ts.eigenpairs(batch.with_weight(batch.weight.detach()), 12)[0], tol / 100)
    for b, g in enumerate(graphs):
        expected = exact_kernel(oracle.adjacency(g), "sym")
        assert_same_gradients(kernel(values[b], vectors[batch.batch == b]), expected, [g.weight], tol)


@precisions
@pytest.mark.parametrize("name", GRAPHS)
def test_a_loss_that_depends_on_the_basis_keeps_a_small_gradient(name, dtype, tol):
    g = oracle.learnable(GRAPHS[name]().to(dtype))
    values, vectors = ts.eigenpairs(g, 5)
    alone = gradient(loss := (vectors * torch.randn_like(vectors)).sum(), g.weight)[0]
    assert_close(gradient(loss + 0 * values.sum(), g.weight)[0], alone, tol)


def on_a_cycle(loss):
    return lambda w: loss(*ts.eigenpairs(ts.graphs.cycle(6).with_weight(w), 6, "none"))


def dense_cycle(w):
    return oracle.laplacian(oracle.adjacency(ts.graphs.cycle(6), w), "none")


SECOND_DERIVATIVES = [
    lambda f: lambda w: torch.autograd.functional.hessian(f, w),
    func.hessian,
    lambda f: func.jacrev(func.jacfwd(f)),
    lambda f: func.jacrev(func.jacrev(f)),
]


def test_forward_mode_and_torch_func():
    w, ours = torch.ones(6, dtype=torch.float64), on_a_cycle(kernel)
    expected = func.jacrev(lambda w: torch.matrix_exp(-dense_cycle(w)))(w)
    for transform in (func.jacfwd, func.jacrev):
        assert_close(func.vmap(transform(ours))(w.expand(2, 6))[1], expected, 1e-4)


@pytest.mark.parametrize("hessian", SECOND_DERIVATIVES)
def test_second_derivatives_are_right_or_raise(hessian):
    w = torch.ones(6, dtype=torch.float64)
    expected = torch.autograd.functional.hessian(lambda w: torch.matrix_exp(-dense_cycle(w)).trace(), w)
    assert_close(hessian(on_a_cycle(lambda values, _: (-values).exp().sum()))(w), expected, 1e-4)
    assert not hessian(on_a_cycle(lambda values, _: values.sum()))(w).abs().max() > 1e-12
    expected = torch.autograd.functional.hessian(
        lambda w: ts.spectral_embedding(ts.graphs.cycle(6).with_weight(w), 2, "none")[0].square().sum(), w
    )
    assert_close(hessian(on_a_cycle(lambda _, vectors: vectors[0, 1:3].square().sum()))(w), expected)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        hessian(on_a_cycle(lambda *pairs: kernel(*pairs)[0, 1]))(w)
    with pytest.raises(NotImplementedError, match="a sketch has first derivatives only"):
        faint = torch.tensor([1, 1, 1, 1, 1, 0.01], dtype=torch.float64)
        hessian(lambda w: ts.resistance(ts.graphs.cycle(6).with_weight(w), dim=8).sum())(faint)


@pytest.mark.parametrize("sides", [(9, 9), (60, 60), (250, 250), (20, 20, 20), (2,) * 11])
@pytest.mark.parametrize("norm", ["none", "sym"])
def test_cutting_an_eigenspace_keeps_a_small_gradient(sides, norm):
    g = oracle.learnable(ts.graphs.grid(sides))
    vector = ts.eigenpairs(g, 2, norm)[1][:, 1]
    assert gradient(vector @ torch.randn_like(vector), g.weight)[0].norm() < max(sides)


def test_the_spread_is_small_whatever_the_multiplicity_and_the_range():
    values = ts.eigenpairs(oracle.learnable(ts.graphs.star(300)), 300, "none")[0]
    assert_close(values[:-1], [0] + [1] * 298, 2.1e-3)
    diagonal = torch.tensor([0, 0, 0, 0, 1, 1000.0], requires_grad=True)
    assert_close(ts.eigsh(diagonal.diag(), 6)[0][:5], diagonal[:5], 4e-4)
