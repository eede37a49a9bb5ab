"""`eigsh` against dense algebra, and the embeddings against scikit-learn."""

import oracle
import pytest
import scipy.sparse as sp
import torch
from oracle import assert_close
from scipy.sparse.linalg import aslinearoperator
from sklearn import datasets, decomposition, manifold

import torchspectral as ts

FORMS = {
    "dense": lambda a: (a, {}),
    "coo": lambda a: (a.to_sparse(), {}),
    "factored": lambda a: (a.to_sparse(), {"sigma": None}),
    "function": lambda a: (lambda x: a @ x, {"like": a}),
}


def assert_same_up_to_signs(actual, expected, tol):
    expected = torch.as_tensor(expected)
    assert_close(
        actual * (actual * expected).sum(0).sign() / expected.abs().max(), expected / expected.abs().max(), tol
    )


def roll(n):
    return torch.from_numpy(datasets.make_swiss_roll(n, noise=0.1, random_state=0)[0])


@pytest.mark.parametrize("n", [12, 400])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("which", ["smallest", "largest"])
def test_eigsh_values_and_gradients(n, form, which):
    pattern, entries = torch.rand(n, n) < 4 / n, torch.randn(n, n, dtype=torch.float64, requires_grad=True)
    a, sign = entries * pattern + (entries * pattern).T, 1 if which == "smallest" else -1
    expected = torch.linalg.eigh(sign * a)
    matrix, keywords = FORMS[form](a)
    keywords = {"sigma": sign * (expected[0][0].item() - 0.1)} if "sigma" in keywords else keywords
    values, vectors = ts.eigsh(matrix, 3, which, **keywords)
    assert_close(sign * values, expected[0][:3])
    assert_same_up_to_signs(vectors, expected[1][:, :3], 1e-8)
    probe = torch.randn(n, 3, dtype=torch.float64)
    losses = (
        (sign * values).exp().sum() + (probe * vectors.square()).sum(),
        expected[0][:3].exp().sum() + (probe * expected[1][:, :3].square()).sum(),
    )
    assert_close(*(oracle.gradient(loss, entries)[0] for loss in losses), 1e-7)


def test_eigsh_finds_every_copy_and_takes_other_libraries():
    g = ts.graphs.hypercube(9).to(torch.float64)
    host = sp.csr_array(oracle.laplacian(oracle.adjacency(g), "none").numpy())
    for matrix in (ts.laplacian(g, "none"), host, aslinearoperator(host), host.toarray()):
        assert_close(ts.eigsh(matrix, 11)[0], [0] + [2] * 9 + [4])


def test_crowded_spectra():
    spread = torch.logspace(-6, 6, 400, dtype=torch.float64)
    assert_close(ts.eigsh(spread.diag(), 3)[0] / spread[:3], [1, 1, 1], 1e-3)
    path = ts.laplacian(ts.graphs.path(5000).to(torch.float64), "none")
    assert_close(ts.eigsh(path, 3, sigma=0.0)[0], 2 - 2 * (torch.arange(3.0).double() * torch.pi / 5000).cos(), 1e-13)
    for which in ("smallest", "largest"):
        with pytest.raises(ValueError, match="sigma must lie beyond"):
            ts.eigsh(path, 2, which, sigma=1e-3)


def test_a_function_refuses_second_derivatives():
    scale = torch.arange(1.0, 6.0, requires_grad=True)
    (slope,) = torch.autograd.grad(ts.eigsh(lambda x: scale[:, None] * x, 1, like=scale)[0], scale, create_graph=True)
    assert_close(slope, [1, 0, 0, 0, 0])
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        slope[1].backward()


@pytest.mark.parametrize("n", [150, 700])
def test_embeddings_match_scikit_learn(n):
    x = roll(n)
    distances = torch.cdist(x, x, compute_mode="donot_use_mm_for_euclid_dist")
    kernel = (-distances.square() / 50).exp()
    assert_same_up_to_signs(ts.mds(distances, 2), decomposition.PCA(2).fit_transform(x), 1e-8)
    assert not ts.mds(distances, 5)[:, 3:].any()
    assert_same_up_to_signs(
        ts.kernel_pca(kernel, 3), decomposition.KernelPCA(3, kernel="precomputed").fit_transform(kernel.numpy()), 1e-8
    )
    expected = manifold.Isomap(n_neighbors=8).fit_transform(x)
    for points in (x, x.clone().requires_grad_()):
        assert_same_up_to_signs(ts.isomap(points, 2, neighbors=8), expected, 1e-8)
    peer = manifold.LocallyLinearEmbedding(n_neighbors=10, eigen_solver="dense")
    assert_same_up_to_signs(ts.lle(x, 2), peer.fit_transform(x), 1e-4)


@pytest.mark.parametrize("embed", [ts.isomap, lambda x, k: ts.lle(x, k, reg=0.1)])
def test_gradients_beyond_the_dense_size(embed):
    x, direction, probe = roll(400).requires_grad_(), torch.randn(400, 3).double(), torch.randn(400, 2).double()
    ahead, behind = ((embed(x.detach() + step * direction, 2) * probe).sum() for step in (1e-4, -1e-4))
    slope = (oracle.gradient((embed(x, 2) * probe).sum(), x)[0] * direction).sum()
    assert_close(slope, (ahead - behind) / 2e-4, 1e-3)


def test_duplicates_and_separate_clouds():
    x = torch.cat([roll(200), roll(200)[:20]]).requires_grad_()
    for y in (ts.isomap(x, 2), ts.lle(x, 2)):
        assert oracle.gradient(y.pow(3).sum(), x)[0].isfinite().all()
    apart = torch.cat([x, x + 1000]).detach()
    assert_close(ts.lle(apart, 2).sum(0), [0, 0], 1e-6)
    with pytest.raises(ValueError, match="2 components; raise neighbors"):
        ts.isomap(apart, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.eigsh(torch.rand(4, 4), 1), "not symmetric"),
        (lambda: ts.eigsh(torch.rand(4, 4).to_sparse(), 1), "not symmetric"),
        (lambda: ts.eigsh(lambda x: x.cumsum(0), 1, like=torch.ones(9)), "not symmetric"),
        (lambda: ts.eigsh(lambda x: x, 1), "needs like="),
        (lambda: ts.eigsh(torch.eye(3), 4), "k is too large"),
        (lambda: ts.mds(torch.rand(5, 2), 1), "square matrix"),
        (lambda: ts.isomap(torch.zeros(10**5, 2), 2), "over the limit"),
        (lambda: ts.lle(torch.rand(1, 2), 1), "n at least 2"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("form", [lambda matrix: matrix, lambda matrix: matrix.to_sparse()])
def test_a_shift_of_zero_on_a_float32_laplacian(form):
    g = ts.graphs.grid(30, 30)
    values = ts.eigsh(form(ts.laplacian(g)), 4, sigma=0)[0]
    assert values.dtype == torch.float32
    assert_close(values, oracle.eigenpairs(oracle.adjacency(g), "sym")[0][:4], 1e-6)


def test_fewer_points_than_neighbours():
    x = roll(6)
    assert_close(ts.isomap(x, 2), ts.mds(torch.cdist(x, x), 2))
    assert_close(ts.lle(x, 2), ts.lle(x, 2, neighbors=5))


def test_an_integer_kernel_is_not_rounded():
    x = 100_000 + torch.arange(9)[:, None]
    assert_close(ts.kernel_pca(x @ x.T, 1).abs(), (x - 100_004).abs(), 1e-5)


@pytest.mark.parametrize(("side", "k"), [(30, 6), (40, 4), (60, 3)])
def test_float32_gradients_where_a_copy_is_found_late(side, k):
    g, probe = oracle.learnable(ts.graphs.grid(side, side)), torch.randn(side * side)
    bases = ts.eigsh(ts.laplacian(g), k)[1], ts.eigenpairs(g.to(torch.float64), k)[1].float()
    assert_close(*(oracle.gradient((probe @ v).square().sum(), g.weight)[0] for v in bases), 1e-3)
