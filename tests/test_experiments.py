import learn_bandwidth
import learn_flow
import rewire
import segment
import torch

import torchspectral as ts


def test_rewiring_by_gradient_beats_the_heuristics():
    shares = rewire.rewire(ts.graphs.heavy_tailed(1000, 1), candidates=2000, budget=30, steps=20, seed=0)
    assert shares.pop("gradient") < min(shares.values()) < 1


def test_a_learned_bandwidth_matches_a_grid_search():
    assert learn_bandwidth.by_gradient(1).loss <= learn_bandwidth.by_grid(1).loss


def test_feature_scales_are_learned_through_the_default_flow():
    accuracies, _ = learn_flow.train(0, steps=15)
    assert accuracies[0] < 0.75 and accuracies[-1] >= 0.95


def test_a_head_learns_to_segment_through_a_dense_eigen_solve():
    """On features in which one direction marks the object, and a stronger one splits the picture another way."""
    masks = segment.collages(32, torch.Generator().manual_seed(0))[1]
    features = 0.3 * torch.randn(32, 256, 8)
    features[..., 0] += masks.float() - 0.5
    features[..., 1] += torch.linspace(-2, 2, 256)
    head, steps = segment.train(features, masks, segment.fiedler, 60, 0.02)
    before, after = (segment.overlap(segment.fiedler(segment.affinities(x)), masks) for x in (features, head(features)))
    assert steps == 60 and before < 0.4 and after > 0.6
