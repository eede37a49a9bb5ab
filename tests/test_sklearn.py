import numpy as np
import pytest
from sklearn import cluster, datasets, manifold, metrics, neighbors
from sklearn.utils.estimator_checks import check_estimator

import torchspectral as ts
from torchspectral.sklearn import SpectralClustering, SpectralEmbedding, TVClustering


@pytest.mark.parametrize("estimator", [SpectralEmbedding(), SpectralClustering(), TVClustering(3, n_init=2)], ids=str)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert [
        (result["check_name"], str(result["exception"])[:300]) for result in results if result["status"] == "failed"
    ] == []


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf", "precomputed"])
def test_the_embedding_equals_scikit_learns_and_extends(affinity):
    x = np.random.default_rng(0).random((700, 2)) * [3, 0.5]
    x = metrics.pairwise.rbf_kernel(x, x[:600], gamma=9) if affinity == "precomputed" else x
    settings = {"affinity": affinity, "gamma": 9, "n_neighbors": 20}
    ours, expected = (
        SpectralEmbedding(**settings).fit(x[:600]),
        manifold.SpectralEmbedding(**settings).fit_transform(x[:600]),
    )
    signs = np.sign((ours.embedding_ * expected).sum(0))
    np.testing.assert_allclose(ours.embedding_ * signs, expected, atol=2e-3 * abs(expected).max())
    nearest = x[600:].argmax(1) if affinity == "precomputed" else metrics.pairwise_distances_argmin(x[600:], x[:600])
    assert metrics.r2_score(ours.embedding_[nearest], ours.transform(x[600:])) > 0.99


@pytest.mark.parametrize(
    "estimator",
    [SpectralClustering(2, affinity="nearest_neighbors"), SpectralClustering(2, gamma=40), TVClustering(2)],
    ids=str,
)
def test_moons_are_clustered_and_predicted(estimator):
    x, moons = datasets.make_moons(700, noise=0.06, random_state=0)
    peer = cluster.SpectralClustering(2, gamma=40, random_state=0).fit_predict(x[:600])
    assert metrics.adjusted_rand_score(estimator.fit_predict(x[:600]), peer) == 1
    assert metrics.adjusted_rand_score(estimator.predict(x[600:]), moons[600:]) == 1


def test_an_asymmetric_affinity_is_averaged_and_the_points_are_copied():
    x = np.random.default_rng(0).random((80, 2))
    arcs = neighbors.kneighbors_graph(x, 9)
    np.testing.assert_allclose(
        *(SpectralEmbedding(affinity="precomputed").fit_transform(a) for a in (arcs, (arcs + arcs.T) / 2))
    )
    fitted = SpectralEmbedding(affinity="rbf").fit(changed := x.copy())
    changed *= 3
    np.testing.assert_array_equal(fitted.transform(x), fitted.embedding_)


@pytest.mark.parametrize(("seed", "least"), [(3, 0.975), (0, 0.9), (1, 0.99)])
def test_the_default_kernel_on_wide_blobs(seed, least):
    x, blobs = datasets.make_blobs(900, 10, centers=4, cluster_std=3, random_state=seed)
    assert metrics.adjusted_rand_score(SpectralClustering(4).fit_predict(x), blobs) > least


def test_new_points_far_from_the_origin():
    x, blobs = datasets.make_blobs(300, 20, random_state=0)
    model = SpectralClustering(3, gamma=0.05).fit(x[:200] + 1e10)
    assert metrics.adjusted_rand_score(model.predict(x[200:] + 1e10), blobs[200:]) == 1


def test_n_init_and_eigen_tol_are_honoured():
    x = np.random.default_rng(0).random((2000, 8))
    usual = SpectralClustering(9, affinity="self_tuned").fit_predict(x)
    for settings, ours in ({"n_init": 1}, {"restarts": 1}), ({"eigen_tol": 0.5}, {"tol": 0.5, "restarts": 10}):
        model = SpectralClustering(9, affinity="self_tuned", **settings).fit(x)
        assert model.labels_.tolist() == ts.spectral_clustering(model.graph_, 9, **ours).tolist() != usual.tolist()


@pytest.mark.parametrize("scale", [7, 10, 1000])
def test_a_kernel_that_underflows_is_widened(scale):
    x, blobs = datasets.make_blobs(600, 10, centers=3, random_state=0)
    model = SpectralClustering(3).fit(scale * x)
    assert metrics.adjusted_rand_score(model.labels_, blobs) > 0.98 and model.gamma_ < 1
