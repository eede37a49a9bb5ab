"""What torch expects of every module, and what a user expects of the extras."""

import copy
import io
import os
import pickle
import subprocess
import sys

import matplotlib
import oracle
import pytest
import torch
from oracle import assert_close

import torchspectral as ts

matplotlib.use("agg")
ARGUMENTS = {
    "LazyWalk": [2],
    "PolynomialFilter": [[0.5, 0.2, 0.1]],
    "KernelGraph": [3],
    "LabelPropagation": ["soft"],
    **dict.fromkeys(["SpectralEmbedding", "DiffusionMap", "RandomWalkEncoding", "ResistanceEmbedding"], [3]),
}
FIXED = "RandomWalkEncoding", "Resistance", "ResistanceEmbedding"


def build(name):
    return getattr(ts.nn, name)(*ARGUMENTS.get(name, []), **({} if name in FIXED else {"learnable": True})).eval()


def call(layer, dtype=torch.float32, seed=0):
    g, x = (
        oracle.weighted(ts.graphs.lollipop(5, 4), seed).to(dtype),
        torch.arange(27.0).view(9, 3).square().sin().to(dtype),
    )
    if isinstance(layer, ts.nn.KernelGraph):
        return layer(x).weight
    return layer(g) if type(layer).__name__ in (*FIXED, "SpectralEmbedding", "DiffusionMap") else layer(x, g)


@pytest.mark.parametrize("name", ts.nn.__all__)
def test_copies_conversions_and_autocast(name):
    layer, fresh, stored = build(name), build(name), io.BytesIO()
    for parameter in layer.parameters():
        parameter.data += 0.2
    expected = call(layer)
    assert (
        list(layer.state_dict()) == [key for key, _ in layer.named_parameters()]
        and repr(layer).startswith(f"{name}(")
        and "=" in repr(layer)
    )
    torch.save(layer.state_dict(), stored)
    fresh.load_state_dict(torch.load(io.BytesIO(stored.getvalue())))
    for other in (fresh, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(call(other), expected)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(call(layer), expected)
    for dtype, tol in ((torch.float64, 1e-4), (torch.bfloat16, 0.1)):
        converted = call(copy.deepcopy(layer).to(dtype), dtype)
        assert converted.dtype == dtype
        assert_close(converted, expected, tol)


class Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(build(name) for name in ts.nn.__all__ if name not in FIXED)

    def forward(self, seed):
        return sum(call(layer, seed=seed).sin().sum() for layer in self.layers)


def worker(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(Stack())
    model(rank).backward()
    torch.save([parameter.grad for parameter in model.parameters()], folder / f"{rank}.pt")
    torch.distributed.barrier()
    os._exit(0)  # gloo's threads may abort an interpreter that is shutting down.


def test_distributed_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    model = Stack()
    ((model(0) + model(1)) / 2).backward()
    torch.multiprocessing.spawn(worker, (tmp_path,), 2)
    for found, parameter in zip(torch.load(tmp_path / "1.pt"), model.parameters(), strict=True):
        assert_close(found, parameter.grad, 1e-5)


def test_pictures_show_the_data():
    g, x = ts.graphs.dumbbell(4), torch.arange(8.0, requires_grad=True)
    lines, dots = ts.plot.signal(g, x).collections
    assert len(lines.get_segments()) == g.num_edges and dots.get_array().tolist() == x.tolist()
    best = ts.plot.sweep(g, x).lines[1]
    assert_close([best.get_xdata()[0], best.get_ydata()[0]], [4, 1 / 13], 1e-6)
    assert (
        ts.plot.spectrum(x).lines[0].get_ydata().tolist()
        == ts.plot.ratios(x).lines[0].get_ydata().tolist()
        == x.tolist()
    )
    assert ts.plot.embedding(x.view(4, 2), [0, 0, 1, 1]).collections[0].get_offsets().tolist() == x.view(4, 2).tolist()
    states = ts.tv_flow(ts.Grid((2, 4)), x, 0.5, 4)
    assert_close(ts.plot.frames(ts.Grid((2, 4)), states, count=3)[1].images[0].get_array().data.ravel(), states[2])
    with pytest.raises(ValueError, match="one per node"):
        ts.plot.signal(g, x[:3])
    with pytest.raises(ValueError, match="shape of the grid"):
        ts.plot.signal(ts.Grid((2, 4)), x.view(4, 2))
    layout = {node: (node, node**2) for node in range(8)}
    assert ts.plot.signal(g, (x - 2).where(x < 7, torch.inf), layout).collections[1].get_clim() == (-4, 4)
    assert len(ts.plot.frames(g, [x, 2 * x], norm=matplotlib.colors.Normalize(0, 1))) == 2
    matplotlib.pyplot.close("all")


def test_plots_leave_out_masked_nodes():
    g, x, pos = ts.as_graph(ts.graphs.path(6), mask=torch.arange(6) < 4), torch.arange(6.0), torch.randn(6, 2)
    for ax in (ts.plot.signal(g, x), ts.plot.signal(g, x, pos), ts.plot.frames(g, [x])[0]):
        lines, dots = ax.collections
        assert len(lines.get_segments()) == 3 and dots.get_array().tolist() == [0, 1, 2, 3]
    assert ts.plot.sweep(g, x).lines[1].get_xdata() == [2]
    dots = ts.plot.signal(torch.ones(2, 3, 3), x.view(2, 3), pos.view(2, 3, 2)).collections[1]
    assert dots.get_array().tolist() == x.tolist() and dots.get_offsets().tolist() == pos.tolist()
    matplotlib.pyplot.close("all")


def test_a_progress_bar(capsys):
    ts.rayleigh_flow(ts.graphs.path(5), torch.arange(5.0), steps=3, progress=True)
    assert "3/3" in capsys.readouterr().err


def test_a_missing_extra_is_named():
    script = """
import sys
sys.modules.update(matplotlib=None, torch_geometric=None, tqdm=None)
import torchspectral as ts
for call in (lambda: ts.plot, lambda: ts.pyg, lambda: ts.tv_flow(ts.Grid((2,)), [0, 1], 1, 1, progress=True)):
    try:
        call()
    except ImportError as error:
        print(str(error).split("[")[1][:-2])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["plot", "pyg", "progress"]
