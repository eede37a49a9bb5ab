import copy

import oracle
import pytest
import torch
from oracle import assert_close

import torchspectral as ts


def test_layers_equal_their_functions():
    g, x = (
        oracle.union(oracle.zoo("path"), oracle.zoo("isolated nodes"), batch=True),
        torch.randn(15, 3).double(),
    )
    listed = {"graph": g.edge_index, "weight": g.weight}
    assert_close(ts.nn.Laplacian("rw", tau=0.5)(x, **listed), ts.laplacian(g, "rw", tau=0.5) @ x)
    assert_close(ts.nn.SpectralEmbedding(3)(**listed, batch=g.batch), ts.spectral_embedding(g, 3))
    assert_close(ts.nn.DiffusionMap(3, 2, alpha=1)(**listed, batch=g.batch), ts.diffusion_map(g, 3, 2, alpha=1))
    assert ts.nn.DiffusionMap(3)(**listed, num_nodes=20).shape == (20, 3)
    assert_close(
        ts.nn.KernelGraph(3, bandwidth=2, learnable=True)(x).weight,
        ts.knn_graph(x, 3, bandwidth=2).weight,
        1e-6,
    )


def model():
    layers = ts.nn.KernelGraph(6, learnable=True), ts.nn.SpectralEmbedding(2, learnable=True, warm_start=True)
    return torch.nn.ModuleList([*layers, ts.nn.DiffusionMap(2, learnable=True), ts.nn.Laplacian(learnable=True)])


def run(layers, x):
    g = layers[0](x)
    return layers[3](torch.cat([layers[1](g), layers[2](g)], 1), g)


def test_defaults_train_and_stay_in_range():
    layers, x, target = model(), 255 * torch.rand(200, 64), torch.randn(200, 4)
    (run(layers, x) * target).sum().backward()
    assert [bool(p.grad.isfinite() and p.grad != 0) for p in layers.parameters()] == [True] * 5
    for raw in (-1e4, 1e4):
        for parameter in layers.parameters():
            parameter.data.fill_(raw)
        assert 0 < layers[0].sharpness < torch.inf and 0 <= layers[2].alpha <= 1 and layers[3].tau > 0


def test_state_holds_parameters_only():
    layers, x = model(), torch.randn(200, 2)
    layers[2].raw_t.data += 1
    expected, fresh = run(layers, x), model()
    assert list(layers.state_dict()) == [
        "0.raw_sharpness",
        "1.raw_tau",
        "2.raw_t",
        "2.raw_alpha",
        "3.raw_tau",
    ]
    fresh.load_state_dict(layers.state_dict())
    assert_close(run(fresh, x), expected)
    assert_close(run(copy.deepcopy(layers), x), expected, 1e-3)
    assert fresh[2].t.item() == pytest.approx(torch.e)


def test_warm_start_keeps_signs_and_survives_another_graph():
    layer, g = ts.nn.SpectralEmbedding(3, warm_start=True), ts.graphs.grid(15, 22)
    first = layer(g)
    for seed in range(4):
        assert ((layer(oracle.weighted(g, seed)) * first).sum(0) > 0).all()
    for other in (oracle.weighted(ts.graphs.expander(330)), oracle.zoo("path")):
        assert_close(layer(other).abs(), ts.spectral_embedding(other, 3).abs(), 1e-6)


def test_random_signs_are_per_graph_and_only_in_training():
    g = oracle.union(*[oracle.zoo("path")] * 20, batch=True)
    layer, plain = ts.nn.SpectralEmbedding(2, random_sign=True), ts.spectral_embedding(g, 2)
    signs = (layer(g) / plain).view(20, 7, 2)
    assert (signs == signs[:, :1]).all() and len(signs[:, 0].unique(dim=0)) == 4
    assert_close(layer.eval()(g), plain)
