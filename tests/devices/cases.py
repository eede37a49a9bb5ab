"""A call of every public function and layer, with the same inputs on any device."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import torch

import torchspectral as ts

G, Tensor, CPU = ts.graphs, torch.Tensor, torch.device("cpu")


def molecules(count=64):
    sizes = torch.randint(9, 38, (count,), generator=torch.Generator().manual_seed(0)).tolist()
    edges = [G.lollipop(3, n - 3).edge_index + start for n, start in zip(sizes, np.cumsum([0, *sizes]), strict=False)]
    return ts.Graph(torch.cat(edges, 1), batch=torch.arange(count).repeat_interleave(torch.tensor(sizes)))


def messy():
    """Components of all sizes, an isolated node, a loop and a repeat."""
    extra = torch.tensor([[3, 0, 630], [3, 1, 631]])
    return ts.Graph(torch.cat([G.grid(20, 30).edge_index, G.cycle(30).edge_index + 600, extra], 1), None, 633)


def arcs():
    return ts.Graph(torch.cat([G.cycle(90).edge_index, G.expander(90).edge_index.flip(0)], 1), directed=True)


GRAPHS = {
    "small": lambda: G.block_model([12, 14], 0.6, 0.08)[0],
    "mesh": lambda: G.grid(22, 27),
    "batch": lambda: molecules(5),
    "messy": messy,
    "stiff": lambda: G.grid(22, 27),
    "thin": lambda: G.grid(2, 2500),
    "strip": lambda: G.grid(4, 2500),  # Reaches the coarse level.
    "arcs": arcs,
    "hubs": lambda: ts.Graph(torch.cat([G.grid(100, 150).edge_index, G.star(3000).edge_index], 1)),
    "mesh100k": lambda: G.grid(316, 317),
    "64 molecules": molecules,
}


class Inputs:
    """The same numbers on any device."""

    def __init__(self, kind, device, dtype=torch.float32, columns=3):
        base, draw = GRAPHS[kind](), partial(torch.rand, generator=torch.Generator().manual_seed(1), dtype=dtype)
        n, weight = base.num_nodes, draw(base.num_edges) + 0.5
        weight = weight * 10 ** (-7 * draw(len(weight))) if kind == "stiff" else weight
        self.leaves = [
            x.to(device).requires_grad_() for x in (weight, draw(n, columns), draw(n) + 0.5, draw(()) / 4 + 0.2)
        ]
        (self.w, self.x, self.mass, self.t), self.device, self.n = self.leaves, device, n
        self.g = base.to(device).with_weight(self.w)
        self.mask = (torch.arange(n) % 11 < 4).to(device)
        self.labels = torch.where(torch.arange(n) % 4 == 0, torch.arange(n) * 2 // n, -1).to(device)


def layer(make, call):
    return lambda i: call(make().to(i.device), i)


def _pyg(name, *args):
    def run(i):
        from torch_geometric.data import Data

        data = Data(edge_index=i.g.edge_index, edge_weight=i.w, num_nodes=i.n, batch=i.g.batch)
        return getattr(ts.pyg, name)(*args, attr_name="out")(data).out.square()

    return run


def _on_signal(module, i):
    return module(i.x, i.g.edge_index, i.w, i.g.batch)


def _on_graph(module, i):
    return module(i.g)


def _image(i):
    return i.x[:24].view(4, 6, 3)


ALL, SOME, ONE, CHEAP = "small mesh batch messy", "small mesh batch", "small mesh", "small batch"
HARD, nn = ALL + " stiff thin", ts.nn
CASES = {
    "as_graph dense": ("small", lambda i: ts.degree(i.x @ i.x.T)),
    "as_graph dense batch": ("small", lambda i: ts.degree((i.x @ i.x.T).expand(2, -1, -1))),
    "as_graph coo": ("small", lambda i: ts.degree(torch.sparse_coo_tensor(
        torch.cat([i.g.edge_index, i.g.edge_index.flip(0)], 1), i.w.detach().repeat(2),
        device=i.device, check_invariants=False))),
    "add_self_loops": (ALL, lambda i: ts.degree(ts.add_self_loops(i.g, i.t))),
    "cheeger_bounds": (SOME, lambda i: ts.cheeger_bounds(i.g)),
    "cheeger_cut": (CHEAP, lambda i: ts.cheeger_cut(i.g, starts=2)[1]),
    "community_profile": (ONE, lambda i: ts.community_profile(i.g, seeds=4)),
    "commute_embedding": (ALL, lambda i: ts.commute_embedding(i.g, 3, tol=1e-5).square()),
    "commute_time": (ALL, lambda i: ts.commute_time(i.g)),
    "components": (ALL, lambda i: ts.components(i.g)),
    "cut_value": (ALL, lambda i: ts.cut_value(i.g, i.mask)),
    "degree": (ALL + " arcs", lambda i: ts.degree(i.g)),
    "density_normalize": (ALL, lambda i: ts.density_normalize(i.g, i.t)),
    "diffusion_map": (SOME, lambda i: ts.diffusion_map(i.g, 3, i.t, alpha=i.t, tol=1e-5).square()),
    "dirichlet_energy": (ALL, lambda i: ts.dirichlet_energy(i.g, i.x, "sym", tau=i.t)),
    "eigenpairs": (HARD, lambda i: [p.square() for p in ts.eigenpairs(i.g, 5, tol=1e-5)]),
    "eigenpairs default tol": (HARD, lambda i: ts.eigenpairs(i.g, 8)[0]),
    "eigenpairs mass tau": (ALL, lambda i: ts.eigenpairs(i.g, 3, mass=i.mass, tau=i.t)[0]),
    "eigenpairs init": (SOME, lambda i: ts.eigenpairs(i.g, 3, init=ts.eigenpairs(i.g, 3)[1], skip_null=True)[0]),
    "eigenvector_centrality": (SOME + " arcs", lambda i: ts.eigenvector_centrality(i.g)),
    "eigsh dense": ("small", lambda i: ts.eigsh(i.x @ i.x.T, 2, "largest")),
    "eigsh sparse": (ONE, lambda i: ts.eigsh(ts.laplacian(i.g.with_weight(i.w.detach())), 3)[0]),
    "eigsh function": ("small", lambda i: ts.eigsh(lambda x: ts.laplacian(i.g) @ x, 3, like=i.x)[0]),
    "gaussian_graph": (CHEAP, lambda i: ts.degree(ts.gaussian_graph(i.x, batch=i.g.batch))),
    "harmonic": (HARD, lambda i: ts.harmonic(i.g, i.x, i.mask)),
    "heat": (ALL, lambda i: ts.heat(i.g, i.x, 9 * i.t)),
    "heat late": ("small", lambda i: ts.heat(i.g, i.x, 1e9, "none", mass=i.mass)),
    "image_graph": ("small", lambda i: ts.image_graph(_image(i), patch=3)),
    "improve_cut": (SOME, lambda i: ts.improve_cut(i.g, i.mask, "flow_improve")),
    "incidence": (ALL, lambda i: ts.incidence(i.g)),
    "isomap": (ONE, lambda i: ts.isomap(i.x, 2)),
    "katz": (ALL + " arcs", lambda i: ts.katz(i.g, i.t / 10)),
    "kernel_pca": (ONE, lambda i: ts.kernel_pca(i.x @ i.x.T, 2)),
    "kirchhoff_index": (SOME, lambda i: [ts.kirchhoff_index(i.g), ts.kirchhoff_index(i.g, samples=8)]),
    "knn_graph": (SOME, lambda i: [ts.knn_graph(i.x, 4, batch=i.g.batch), ts.knn_graph(i.x, 4, mutual=True)]),
    "l1_pagerank": (ALL, lambda i: ts.l1_pagerank(i.g, 0, i.t)),
    "laplacian": (ALL, lambda i: [(L := ts.laplacian(i.g, "rw")).T @ i.x, L.to_dense(), L.to_sparse()]),
    "lazy_walk": (ALL + " arcs", lambda i: ts.lazy_walk(i.g, i.x, 5, laziness=i.t)),
    "leighton_rao": ("small", lambda i: ts.leighton_rao(i.g)[::2]),
    "leverage_scores": (ALL, lambda i: ts.leverage_scores(i.g)),
    "lle": (ONE, lambda i: ts.lle(i.x, 2)),
    "local_cluster": (ALL, lambda i: ts.local_cluster(i.g, 0, eps=1e-8)),  # Pushes come in another order off the CPU.
    "locally_biased_vector": (SOME, lambda i: ts.locally_biased_vector(i.g, 0, kappa=i.t)),
    "mds": ("small", lambda i: ts.mds((i.x[:, None] - i.x).abs().sum(2), 2)),
    "min_cut": (ONE, lambda i: ts.min_cut(i.g, 0, [20, 21])),
    "mixing_time": (SOME, lambda i: ts.mixing_time(i.g)),
    "multiclass_flow": (CHEAP, lambda i: ts.multiclass_flow(i.g, i.x, steps=2)),
    "normalized_cut_loss": (ALL, lambda i: ts.normalized_cut_loss(i.g, i.x.softmax(1))),
    "pagerank": (ALL + " arcs", lambda i: ts.pagerank(i.g, i.t, personalization=i.mass)),
    "polynomial_filter": (ALL, lambda i: ts.polynomial_filter(i.g, i.x, [1.0, i.t, 0.3], "none")),
    "ppr": (ALL + " arcs", lambda i: [ts.ppr(i.g, i.x, i.t), ts.ppr(i.g, i.x, steps=10), ts.ppr(i.g, i.x, 1e-4)]),
    "propagate_labels": (HARD, lambda i: [ts.propagate_labels(i.g, i.labels, m) for m in ("poisson", "soft")]),
    "push_pagerank": (ALL, lambda i: [ts.push_pagerank(i.g, 0), ts.push_pagerank(i.g, i.mask, sparse=True)]),
    "radius_graph": (SOME, lambda i: ts.degree(ts.radius_graph(i.x, i.t, batch=i.g.batch))),
    "random_walk_encoding": (ALL + " arcs", lambda i: ts.random_walk_encoding(i.g, 4)),
    "ratio_cut_loss": (ALL, lambda i: ts.ratio_cut_loss(i.g, i.x.softmax(1))),
    "rayleigh_flow": (CHEAP, lambda i: ts.rayleigh_flow(i.g, i.x[:, 0], steps=2, center="median", huber="auto")),
    "resistance": (ALL + " stiff", lambda i: [ts.resistance(i.g), ts.resistance(i.g, dim=8)]),
    "resistance pairs": ("thin", lambda i: ts.resistance(i.g, i.g.edge_index[:, :3])),
    "resistance_embedding": (HARD, lambda i: ts.resistance_embedding(i.g, 8)),
    "resistance_matrix": (SOME, lambda i: ts.resistance_matrix(i.g)),
    "solve": (HARD + " strip", lambda i: [ts.solve(i.g, i.x), ts.solve(i.g, i.x, shift=i.t)]),
    "sparsify": (ALL, lambda i: ts.sparsify(i.g, 0.9)),
    "spectral_clustering": (CHEAP, lambda i: ts.spectral_clustering(i.g, 2)),
    "spectral_embedding": (SOME, lambda i: ts.spectral_embedding(i.g, 3, tol=1e-5).square()),
    "spectral_filter": (SOME, lambda i: [
        ts.spectral_filter(i.g, i.x, lambda v: 1 / (i.t + v), k=k) for k in (None, 4)]),
    "spectral_gap": (ALL, lambda i: ts.spectral_gap(i.g)),
    "suggest_k": (ALL, lambda i: ts.suggest_k(i.g)),
    "sweep_cut": (ALL, lambda i: ts.sweep_cut(i.g, i.x[:, 0])),
    "total_variation": (ALL, lambda i: [ts.total_variation(i.g, i.x), ts.total_variation(ts.Grid((4, 6)), _image(i))]),
    "tv_cluster": ("small", lambda i: [
        ts.tv_cluster(i.g, 2, starts=1), ts.tv_cluster(i.g, 2, starts=3, labels=i.labels)]),
    "tv_flow": (CHEAP, lambda i: ts.tv_flow(i.g, i.x[:, 0], None, 2)),
    "tv_prox": (ALL, lambda i: ts.tv_prox(i.g, i.x[:, 0], i.t, mass=i.mass)),
    "tv_prox huber": (SOME, lambda i: ts.tv_prox(i.g, i.x[:, 0], i.t, huber=0.01)),
    "tv_prox grid": ("small", lambda i: [
        ts.tv_prox(ts.Grid((4, 6)), _image(i), i.t / 4, iterations=k) for k in (None, 5)]),
    "tv_spectrum": ("small", lambda i: ts.tv_spectrum(i.g, i.x[:, 0], 0.02, 2).reconstruct([1.0, 2.0])),
    "eigenbasis": (CHEAP, lambda i: ts.eigenbasis(i.g, 3).heat(i.x, i.t)),
    "factorize": (SOME, lambda i: ts.factorize(i.g, shift=i.t).solve(i.x)),
    "lists": ("small", lambda i: [
        ts.heat(i.g, np.ones((26, 2), "f"), [0.1, 2.0]), ts.cut_value(i.g, [True, False] * 13),
        ts.harmonic(i.g, [1.0, 0.0] * 13, [True] * 6 + [False] * 20), ts.resistance(i.g, [(0, 1), (2, 5), (3, 4)]),
        ts.propagate_labels(i.g, [0] + [-1] * 24 + [1]), ts.tv_prox(i.g, list(range(26)), 0.1),
        ts.sweep_cut(i.g, list(range(26))), ts.normalized_cut_loss(i.g, np.eye(26, 2, dtype="f")),
        ts.total_variation(i.g, list(range(26))), ts.solve(i.g, list(range(26)), shift=[1.0] * 26),
        ts.improve_cut(i.g, [True] * 9 + [False] * 17), ts.push_pagerank(i.g, [0, 1]),
        ts.rayleigh_flow(i.g, list(range(26)), steps=1), ts.dirichlet_energy(i.g, list(range(26))),
        ts.multiclass_flow(i.g, np.eye(26, 2, dtype="f"), steps=1), ts.laplacian(i.g) @ list(range(26)),
        ts.multiclass_flow(i.g, i.x, steps=1, labels=[0] + [-1] * 24 + [1]),
        ts.tv_cluster(i.g, 2, starts=1, labels=[0] + [-1] * 24 + [1])]),
    "graphs": ("small", lambda i: [G.expander(20).to(i.device), G.two_moons(20)[1].to(i.device)]),
    "dense": (CHEAP, lambda i: [
        ts.heat(g := ts.gaussian_graph(i.x, batch=i.g.batch), i.x, i.t), ts.solve(g, i.x), ts.eigenpairs(g, 3)[0]]),
    "nn.Laplacian": (CHEAP, layer(lambda: nn.Laplacian(learnable=True), _on_signal)),
    "nn.HeatDiffusion": (CHEAP, layer(lambda: nn.HeatDiffusion(learnable=True), _on_signal)),
    "nn.PPRDiffusion": (CHEAP, layer(lambda: nn.PPRDiffusion(learnable=True), _on_signal)),
    "nn.LazyWalk": (CHEAP, layer(lambda: nn.LazyWalk(3, learnable=True), _on_signal)),
    "nn.PolynomialFilter": (CHEAP, layer(lambda: nn.PolynomialFilter([1.0, 0.5], learnable=True), _on_signal)),
    "nn.TVProx": ("small", layer(lambda: nn.TVProx(learnable=True), _on_signal)),
    "nn.TVFlow": ("small", layer(lambda: nn.TVFlow(steps=1, learnable=True), _on_signal)),
    "nn.RayleighFlow": ("small", layer(lambda: nn.RayleighFlow(steps=1, learnable=True), _on_signal)),
    "nn.MulticlassFlow": ("small", layer(lambda: nn.MulticlassFlow(steps=1, learnable=True), _on_signal)),
    "nn.KernelGraph": (CHEAP, layer(lambda: nn.KernelGraph(3, learnable=True), lambda m, i: m(i.x, i.g.batch))),
    "nn.SpectralEmbedding": (CHEAP, layer(
        lambda: nn.SpectralEmbedding(2, warm_start=True, random_sign=True), lambda m, i: m(i.g).abs() + m(i.g).abs())),
    "nn.DiffusionMap": (CHEAP, layer(lambda: nn.DiffusionMap(2, learnable=True), _on_graph)),
    "nn.RandomWalkEncoding": (CHEAP, layer(lambda: nn.RandomWalkEncoding(3), _on_graph)),
    "nn.ResistanceEmbedding": (CHEAP, layer(lambda: nn.ResistanceEmbedding(8), _on_graph)),
    "nn.Resistance": (CHEAP, layer(lambda: nn.Resistance(dim=8), _on_graph)),
    "nn.LabelPropagation": (CHEAP, layer(
        lambda: nn.LabelPropagation("soft", learnable=True), lambda m, i: m(i.labels, i.g))),
    "pyg.AddLaplacianEigenvectorPE": (CHEAP, _pyg("AddLaplacianEigenvectorPE", 2)),
    "pyg.AddRandomWalkPE": (CHEAP, _pyg("AddRandomWalkPE", 3)),
    "pyg.AddResistance": (CHEAP, _pyg("AddResistance")),
}  # fmt: skip
COUNTED = {
    "heat": lambda i: ts.heat(i.g, i.x, 3.0),
    "ppr": lambda i: ts.ppr(i.g, i.x),
    "ppr steps=10": lambda i: ts.ppr(i.g, i.x, steps=10),
    "eigenpairs": lambda i: ts.eigenpairs(i.g, 8),
    "solve": lambda i: ts.solve(i.g, i.x),
    "tv_prox": lambda i: ts.tv_prox(i.g, i.x[:, 0], 0.3),
}


def tensors(result):
    if isinstance(result, ts.Graph):
        return [result.edge_index, result.weight]
    if isinstance(result, Tensor):
        return [result._indices(), result._values()] if result.is_sparse else [result]
    return [x for part in result for x in tensors(part)]


def loss_of(outputs):
    ramp = lambda x: torch.linspace(0, 7, x.numel(), device=x.device).cos().view(x.shape)  # noqa: E731
    return sum((x.nan_to_num(0, 0, 0) * ramp(x)).sum() for x in outputs if x.requires_grad)


def evaluate(call, i, default_device=None):
    torch.manual_seed(0)
    with default_device or nullcontext():
        outputs = tensors(call(i))
        if isinstance(loss := loss_of(outputs), Tensor):
            loss.backward()
    found = outputs + [leaf.grad for leaf in i.leaves if leaf.grad is not None]
    assert all(x.device == i.device for x in found), "a result is on another device"
    return [x.detach().cpu().double().nan_to_num(1e30, 1e30, -1e30) for x in found]


def gap(name, kind, device, default_device=None):
    """The largest relative difference from the CPU's values and gradients."""
    expected = evaluate(call := CASES[name][1], Inputs(kind, CPU))
    found = evaluate(call, Inputs(kind, device), default_device)
    return max(float((a - b).norm() / b.norm().clamp_min(1e-4)) for a, b in zip(found, expected, strict=True))
