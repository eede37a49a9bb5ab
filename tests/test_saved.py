"""Files that version 0.1.0 wrote. Never write them again: they stand for what users hold."""

from pathlib import Path

import torch
from oracle import assert_close

import torchspectral as ts
from torchspectral import nn

SAVED = Path(__file__).with_name("saved")


def test_graphs():
    graphs = torch.load(SAVED / "graphs_format_1.pt")
    degrees = {name: ts.degree(g).tolist() for name, g in graphs.items()}
    assert degrees == {
        "weighted batch": [1, 3, 2, 3, 7],
        "directed": [1, 1, 0, 1, 1, 0],
        "dense batch": [[2, 2], [4, 4]],
    }
    assert_close(ts.spectral_gap(graphs["dense batch"], "none"), [4, 6])
    assert graphs["weighted batch"].batch.tolist() == [0, 0, 0, 1, 1]


def test_a_state_dict():
    layers = [
        nn.HeatDiffusion(learnable=True),
        nn.PPRDiffusion(learnable=True),
        nn.PolynomialFilter([0.0, 0.0], learnable=True),
        nn.KernelGraph(3, bandwidth=1.0, learnable=True),
        nn.DiffusionMap(2, learnable=True),
        nn.TVProx(learnable=True),
    ]
    torch.nn.ModuleList(layers).load_state_dict(torch.load(SAVED / "state_dict_format_1.pt"))
    heat, ppr, polynomial, kernel, diffusion, prox = layers
    values = heat.t, ppr.teleport, *polynomial.coefficients, kernel.bandwidth, diffusion.t, diffusion.alpha, prox.lam
    assert_close(torch.stack(values), [2, 0.25, 1, 3, 0.5, 4, 0.75, 0.125], 1e-6)
