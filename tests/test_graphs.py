import networkx as nx
import oracle
import pytest
import torch

import torchspectral as ts
from torchspectral import graphs


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda: graphs.path(6), nx.path_graph(6)),
        (lambda: graphs.cycle(6), nx.cycle_graph(6)),
        (lambda: graphs.grid(3, 4), nx.grid_2d_graph(3, 4)),
        (lambda: graphs.grid((3, 4), periodic=True), nx.grid_2d_graph(3, 4, periodic=True)),
        (lambda: graphs.star(6), nx.star_graph(5)),
        (lambda: graphs.tree(11, 3), nx.full_rary_tree(3, 11)),
        (lambda: graphs.clique(5), nx.complete_graph(5)),
        (lambda: graphs.hypercube(3), nx.hypercube_graph(3)),
        (lambda: graphs.dumbbell(4), nx.barbell_graph(4, 0)),
        (lambda: graphs.dumbbell(4, 2), nx.barbell_graph(4, 2)),
        (lambda: graphs.lollipop(4, 3), nx.lollipop_graph(4, 3)),
        (lambda: graphs.small_world(9, 4, 0), nx.watts_strogatz_graph(9, 4, 0)),
        (lambda: graphs.erdos_renyi(5, 1), nx.complete_graph(5)),
        (lambda: graphs.erdos_renyi(5, 0), nx.empty_graph(5)),
    ],
)
def test_fixed_graphs_match_networkx(ours, theirs):
    oracle.assert_close(oracle.adjacency(ours()), nx.to_numpy_array(theirs, sorted(theirs)))


@pytest.mark.parametrize("model", [graphs.block_model, graphs.degree_corrected_block_model])
def test_block_models_have_the_stated_densities(model):
    g, labels = model([2000, 3000], 0.002, 0.0005)
    across = (labels[g.edge_index[0]] != labels[g.edge_index[1]]).sum()
    assert across == pytest.approx(3000, rel=0.12) and g.num_edges - across == pytest.approx(13_000, rel=0.12)
    assert (ts.degree(g).max() > 50) == (model is not graphs.block_model)


def test_random_families_have_their_character():
    assert ts.eigenpairs(graphs.expander(2000, 3), 2)[0][1] > 0.04
    hubs = graphs.heavy_tailed(20_000, 3)
    assert ts.components(hubs).max() == 0 and ts.degree(hubs).max() > 200
    assert (ts.degree(hubs) == 3).float().mean() == pytest.approx(2 / 5, abs=0.02)
    g, _, labels = graphs.two_moons(600, noise=0.06)
    assert ((ts.spectral_embedding(g, 1)[:, 0] > 0) == labels).float().mean().sub(0.5).abs() > 0.48


def test_randomness_comes_from_the_generator_alone():
    state, draw = (
        torch.get_rng_state(),
        lambda **options: graphs.small_world(50, **options).edge_index.tolist(),
    )
    assert draw() == draw() != draw(generator=torch.Generator().manual_seed(1))
    assert torch.equal(state, torch.get_rng_state())
