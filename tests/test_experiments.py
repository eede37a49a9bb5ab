import learn_bandwidth
import learn_flow
import rewire

import torchspectral as ts


def test_rewiring_by_gradient_beats_the_heuristics():
    shares = rewire.rewire(ts.graphs.heavy_tailed(1000, 1), candidates=2000, budget=30, steps=20, seed=0)
    assert shares.pop("gradient") < min(shares.values()) < 1


def test_a_learned_bandwidth_matches_a_grid_search():
    assert learn_bandwidth.by_gradient(1).loss <= learn_bandwidth.by_grid(1).loss


def test_feature_scales_are_learned_through_the_default_flow():
    accuracies, _ = learn_flow.train(0, steps=15)
    assert accuracies[0] < 0.75 and accuracies[-1] >= 0.95
