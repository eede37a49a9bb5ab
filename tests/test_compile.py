"""Layers and their functions in `torch.compile` and `torch.export`."""

import gc
import json
import re
import subprocess
import sys
from pathlib import Path

import oracle
import pytest
import torch
from oracle import assert_close
from test_modules import FIXED, build
from torch.export import Dim

import torchspectral as ts
from torchspectral._graph.call import Call
from torchspectral._ops.compiled import operators
from torchspectral._ops.compiled.arguments import Arguments
from torchspectral._solvers.eigen.spectrum import Spectrum


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    with torch._dynamo.config.patch({"capture_dynamic_output_shape_ops": True} if torch.__version__ < "2.9" else {}):
        yield


def inputs(n):
    g = oracle.weighted(ts.graphs.small_world(n, 4, 0.2), n)
    return torch.rand(n, 3, dtype=torch.float64).requires_grad_(), g.edge_index, g.weight.clone().requires_grad_()


class Model(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.name, self.layer = name, build(name).double()

    def forward(self, x, edge_index, weight):
        x, weight = x.tanh(), weight.square()
        if self.name == "KernelGraph":
            return ts.heat(self.layer(x), x, weight.mean()).sin()
        if self.name in (*FIXED, "SpectralEmbedding", "DiffusionMap"):
            return self.layer(edge_index, weight, None, x.shape[0]).sin() * x.mean()
        return self.layer(x, edge_index, weight).sin()


def agree(actual, expected, args, parameters=((), ())):
    leaves, results = [a for a in args if getattr(a, "requires_grad", False)], []
    for function, own in zip((actual, expected), parameters, strict=True):
        y = function(*args)
        parts = y if isinstance(y, tuple) else (y,)
        results.append(
            (*parts, *torch.autograd.grad(sum(p.cos().sum() for p in parts), [*leaves, *own], materialize_grads=True))
        )
    torch.testing.assert_close(*results, atol=1e-9 if parts[0].dtype == torch.float64 else 1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ts.nn.__all__)
def test_layers_compile_once_for_all_sizes(name):
    model = Model(name)
    backend = "inductor" if name in ("PPRDiffusion", "KernelGraph", "SpectralEmbedding") else "aot_eager"
    compiled, parameters = (
        torch.compile(model, fullgraph=True, dynamic=True, backend=backend),
        [[*model.parameters()]] * 2,
    )
    agree(compiled, model, inputs(14), parameters)
    with torch.compiler.set_stance("fail_on_recompile"):
        agree(compiled, model, inputs(23), parameters)


def exported(model):
    n, m = Dim("n", min=3), Dim("m", min=3)
    return torch.export.export(model, inputs(14), dynamic_shapes=({0: n}, {1: m}, {0: m}))


@pytest.mark.parametrize("name", ts.nn.__all__)
def test_layers_export(name):
    program = exported(model := Model(name)).module()
    agree(program, model, inputs(23), (list(program.parameters()), list(model.parameters())))


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.models = torch.nn.ModuleList(map(Model, ts.nn.__all__))

    def forward(self, x, edge_index, weight):
        return [model(x, edge_index, weight) for model in self.models]


def test_a_saved_program_runs_in_a_fresh_process(tmp_path):
    torch.export.save(exported(model := Everything()), tmp_path / "model.pt2")
    torch.save((args := inputs(31), model(*args)), tmp_path / "case.pt")
    script = """import torch, torchspectral
args, expected = torch.load("case.pt")
torch.testing.assert_close(torch.export.load("model.pt2").module()(*args), expected)"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def matrices(x):
    return (-(x.view(2, -1, 1, 3) - x.view(2, 1, -1, 3)).square().sum(3)).exp()


def two_copies(x, edges, w):
    batch = torch.arange(2 * x.shape[0]) // x.shape[0]
    return ts.Graph(torch.cat([edges, edges + x.shape[0]], 1), w.repeat(2), batch=batch)


def detached_graph(x, e, w):
    g = ts.Graph(e, w)
    with torch.no_grad():
        return ts.add_self_loops(g, ts.degree(ts.gaussian_graph(x)).mean())


def changed_later(x, e, w):
    points, matrix = x * 1, matrices(x) * 1
    graphs = ts.gaussian_graph(points.detach(), 1.0), ts.as_graph(matrix)
    points.mul_(3), matrix.mul_(2)
    return ts.degree(graphs[0]), ts.degree(graphs[1])


def read_again(g):
    return ts.degree(ts.Graph(g.edge_index, g.weight.square(), g.num_nodes))


CALLS = {
    "unknown size": lambda x, e, w: ts.spectral_embedding(ts.Graph(e, w), 3) + x,
    "batch": lambda x, e, w: ts.eigenpairs(two_copies(x, e, w), 3),
    "eigenvalues alone": lambda x, e, w: ts.eigenpairs(ts.Graph(e, w), 3, tau=x.mean())[0],
    "flow of a batch": lambda x, e, w: ts.rayleigh_flow(two_copies(x, e, w), x.repeat(2, 1), steps=2, huber="auto"),
    "dense": lambda x, e, w: (ts.ppr(matrices(x), x.view(2, -1, 3)), *ts.eigenpairs(matrices(x), 2)),
    "mask": lambda x, e, w: ts.solve(ts.as_graph(matrices(x), mask=x.view(2, -1, 3)[..., 0] > 0.2), x.view(2, -1, 3)),
    "loops": lambda x, e, w: ts.ppr(ts.add_self_loops(ts.Graph(e, w, x.shape[0])), x.float(), 0.1, steps=3),
    "transposed": lambda x, e, w: ts.laplacian(ts.Graph(e).with_weight(w), "rw", tau=0.1).T.matmul(x),
    "points": lambda x, e, w: (
        ts.degree(ts.gaussian_graph(x)), ts.degree(ts.radius_graph(x, 0.6)), ts.knn_graph(x, 3).weight),
    "stacked points": lambda x, e, w: ts.diffusion_map(ts.knn_graph(x.view(2, -1, 3), 4), 2),
    "grid": lambda x, e, w: ts.rayleigh_flow(
        ts.Grid((2, 7)), x.view(2, 7, 3), steps=1, iterations=4, return_subgradient=True),
    "pairs": lambda x, e, w: (ts.resistance(ts.Graph(e, w), e[:, :5]), ts.commute_embedding(ts.Graph(e.T, w), 2)),
    "classes": lambda x, e, w: ts.propagate_labels(ts.Graph(e, w), torch.arange(x.shape[0]) % 4 - 1),
    "harmonic": lambda x, e, w: ts.harmonic(ts.density_normalize(ts.Graph(e, w), 0.5), x, x[:, 0] > 0.5),
    "listed signals": lambda x, e, w: (
        ts.heat(ts.Graph(e, w), [1.0] + [0.0] * 13, 1.0), ts.resistance(ts.Graph(e, w), [[0, 1, 2], [3, 4, 5]])),
    "without gradients": lambda x, e, w: ts.heat(detached_graph(x, e, w), x, 1.0),
    "changed later": changed_later,
    "read again": lambda x, e, w: read_again(ts.add_self_loops(ts.Graph(e, w), 2.0)),
    "listed numbers": lambda x, e, w: ts.polynomial_filter(e, x, [1.0, w[0], 2]),
}  # fmt: skip


@pytest.mark.parametrize("name", CALLS)
def test_functions_compile(name):
    agree(torch.compile(CALLS[name], fullgraph=True, dynamic=True, backend="aot_eager"), CALLS[name], inputs(14))


@pytest.mark.parametrize("kind", ["listed", "dense", "basis"])
def test_what_was_made_outside(kind):
    x, edges, weight = inputs(14)
    made = {"listed": ts.Graph(edges, weight), "dense": ts.gaussian_graph(x.detach())}.get(kind)
    made, layer = (
        made or ts.eigenbasis(ts.Graph(edges, weight.detach()), 5),
        ts.nn.HeatDiffusion(learnable=True).double(),
    )
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    if kind == "listed":
        compiled(x, made)
        assert "csr" in vars(made._topology)  # Its own caches have served.
    agree(lambda x, _: compiled(x, made), lambda x, _: layer(x, made), (x, weight), [[layer.raw_t]] * 2)


def test_a_graph_may_leave_the_compiled_code():
    layer, x = build("KernelGraph").double(), inputs(20)[0]
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    agree(lambda x: ts.pagerank(compiled(x)), lambda x: ts.pagerank(layer(x)), (x,), [[layer.raw_sharpness]] * 2)


def test_training_mode_draws_afresh_and_starts_warm():
    layers = ts.nn.ResistanceEmbedding(4), ts.nn.SpectralEmbedding(12, random_sign=True, warm_start=True)
    for layer in layers:
        compiled, (_, edges, weight) = torch.compile(layer, fullgraph=True, backend="aot_eager"), inputs(30)
        first, second, third = (compiled(edges, weight) for _ in range(3))
        assert not (torch.allclose(first, second) and torch.allclose(first, third))
    assert_close(first.abs(), second.abs(), 1e-8)


def test_bad_input_gets_its_error():
    (x, edges, weight), layer = inputs(14), ts.nn.HeatDiffusion()
    for model in (
        torch.compile(layer, fullgraph=True, backend="aot_eager"),
        torch.export.export(layer, (x, edges, weight)).module(),
    ):
        with pytest.raises(ValueError, match="weight must be finite and at least 0"):
            model(x, edges, -weight)
        with pytest.raises(ValueError, match="node index out of range"):
            model(x, edges + 1, weight)


def test_forward_mode_is_right_or_refused():
    (x, edges, weight), layer = inputs(14), ts.nn.HeatDiffusion()

    def tangent(x, layer=layer):
        return torch.func.jvp(lambda x: layer(x, edges, weight), (x,), (x,))[1]

    assert_close(torch.compile(tangent, backend="aot_eager")(x.detach()), layer(x, edges, weight))
    with pytest.raises((NotImplementedError, RuntimeError)):
        tangent(x, torch.export.export(layer, (x, edges, weight)).module())


def test_what_cannot_be_recorded_is_refused():
    class Ranks(torch.nn.Module):
        def forward(self, edges):
            return ts.pagerank(edges)

    with pytest.raises(RuntimeError, match="cannot record this call of pagerank"):
        torch.export.export(Ranks(), (inputs(14)[1],), strict=False)
    if hasattr(torch.jit, "trace"):
        with pytest.raises(RuntimeError, match="use torch.export"):
            torch.jit.trace(ts.nn.HeatDiffusion(), inputs(14))


@pytest.mark.parametrize(("name", "rest"), [("heat", (0.5,)), ("rayleigh_flow", ())])
def test_operators_pass_opcheck(name, rest):
    x, edges, weight = inputs(14)
    flat = Arguments(Call(name, (Call("Graph", (edges, weight), {}), x, *rest), {}))
    args = flat.text, flat.tensors, flat.integers, flat.reals, [False, True, True]
    torch.library.opcheck(operators.call, args)
    plain = args[0], [tensor.detach() for tensor in flat.tensors], *args[2:]
    ticket, *results = operators.call(*plain)
    torch.library.opcheck(operators.pull_back, (*plain, ticket, results))


def test_backward_solves_nothing_again_and_frees_its_memory(caplog):
    model, args = torch.compile(Model("DiffusionMap"), fullgraph=True), inputs(14)
    counts = []
    for _ in range(4):
        caplog.clear()
        with caplog.at_level("DEBUG", "torchspectral"):
            model(*args).sum().backward()
        gc.collect()
        counts.append(sum(type(item) is Spectrum for item in gc.get_objects()))
    assert caplog.text.count("dense decomposition") == 1 and len(set(counts)) == 1


def test_the_texts_of_saved_programs_stay_as_they_are():
    """What a saved program holds for each layer. To change one is to change a stored format."""
    stored = json.loads((Path(__file__).parent / "saved" / "calls.json").read_text())
    for name in ts.nn.__all__:
        nodes = exported(Model(name)).graph.nodes
        assert [node.args[0] for node in nodes if "torchspectral.call" in str(node.target)] == stored[name]


def test_a_learned_kernel_graph_is_exported_as_tensors():
    class Edges(Model):
        def forward(self, x, edge_index, weight):
            return (g := self.layer(x)).weight, g.edge_index.double()

    program = exported(model := Edges("KernelGraph")).module()
    agree(program, model, inputs(23), (list(program.parameters()), list(model.parameters())))


def test_export_refuses_to_lose_a_stored_parameter():
    class Stored(torch.nn.Module):
        def forward(self, x):
            return ts.heat(self.g, x, 1.0)

    (x, edges, weight), model = inputs(14), Stored()
    model.weight = torch.nn.Parameter(weight)
    model.g = ts.Graph(edges, model.weight)
    with pytest.raises(RuntimeError, match="would lose the gradient"):
        torch.export.export(model, (x,), strict=False)


def test_an_edge_in_each_row_exports_for_any_count():
    program = torch.export.export(ts.nn.Resistance(), (inputs(14)[1].T,), dynamic_shapes=({0: Dim("m")},)).module()
    assert_close(program(ts.graphs.cycle(4).edge_index.T), torch.full((4,), 0.75), 1e-6)


@pytest.mark.parametrize(
    "call",
    [
        lambda e: ts.random_walk_encoding(e[0], 2),
        lambda e: ts.resistance(e, e[0, 0]),
        lambda e: ts.eigenpairs(e, -1),
        lambda e: ts.degree(ts.Graph(e, None, -1)),
        lambda e: ts.heat(e, None, 1.0),
    ],
)
def test_bad_shapes_get_the_same_error(call):
    with pytest.raises((TypeError, ValueError)) as expected:
        call(edges := inputs(14)[1])
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        torch.compile(call, backend="aot_eager")(edges)
