"""Every function against a dense oracle, in value and gradient, on drawn graphs.

Each graph of a batch is compared with its own oracle, under a random numbering, so neither can matter.
`TORCHSPECTRAL_DRAWS=start:stop` picks the seeds.
"""

from functools import cached_property

import complex_step as dense
import networkx as nx
import numpy as np
import oracle
import pytest
import torch
import tv_oracle
from complex_step import STEP
from draws import SEEDS, Draw

import torchspectral as ts
from torchspectral import _kernels
from torchspectral._solvers.eigen import policy as policy

OBJECTIVES = "cut", "expansion", "conductance", "ratio", "normalized"


def numbers(tensor):
    return tensor.detach().double().numpy()


class Trial(Draw):
    @cached_property
    def direction(self):
        """A change of each weight, on the scale at which it matters: the conductance between the edge's ends."""
        a, (i, j) = numbers(oracle.adjacency(self.listed)), self.listed.edge_index.numpy()
        weight = scale = numbers(self.listed.weight)
        if not self.listed.directed and not self.is_large:
            scale = np.where(i == j, weight, 1 / (dense.resistances(a).real[i, j] + (i == j))).astype(float)
        return torch.from_numpy(scale * self.random.standard_normal(len(i)) * (self.weight is not None))

    @cached_property
    def members(self):
        a = numbers(oracle.adjacency(self.listed)) + 1j * STEP * numbers(oracle.adjacency(self.listed, self.direction))
        return [(nodes, a[nodes][:, nodes]) for nodes in self.groups]

    @cached_property
    def bound(self):
        return max(2 * a.real.sum(1).max() for _, a in self.members) or 1.0

    @property
    def tol(self):
        return 1e-7 if self.dtype == torch.float64 else 3e-4

    def each(self, result):
        return [result] if self.listed.batch is None else list(result)

    def agrees(self, ours, reference, h=1.0, *, per="node", floor=0.0, slack=1, entrywise=False):
        """`ours(g, x, h)` and `reference(a, x, h, nodes)`, for a signal x and a hyperparameter h, with their slopes.

        Errors count against a graph's largest result plus `floor`. A reference of None asks only for finite numbers.
        """
        x, h = self.normal(self.n, 2).requires_grad_(), torch.tensor(h, dtype=torch.float64, requires_grad=True)
        steps = self.normal(self.n, 2).double(), h.detach() * self.random.standard_normal(), self.direction
        result, loss, slope, size = ours(self.graph(), x, h), 0, 0, 0
        parts = [result[nodes] for nodes in self.groups] if per == "node" else self.each(result)
        assert result.dtype == self.dtype
        for part, (nodes, a) in zip(parts, self.members, strict=True):
            point = (numbers(x) + 1j * STEP * steps[0].numpy())[nodes], h.item() + 1j * STEP * steps[1].item()
            if (expected := reference(a, *point, nodes)) is None:
                assert part.isfinite().all()
                loss, size = loss + (part * self.normal(*part.shape)).sum() / (part.detach().abs().max() + 1e-9), np.inf
                continue
            expected = np.asarray(expected).astype(complex)
            part, finite = part[tuple(map(slice, expected.shape))], np.isfinite(expected)
            assert (part.isposinf().numpy() == ~finite).all()
            part, expected = part[torch.as_tensor(finite)].double(), expected[finite]
            scale = (abs(expected.real) if entrywise else abs(expected.real).max(initial=0)) + (
                floor(a) if callable(floor) else floor
            )
            scale = np.where(scale > 0, scale, 1)
            error = (abs(numbers(part) - expected.real) / scale).max(initial=0)
            assert error <= slack * self.tol, f"value {error:.1e}"
            probe = self.random.standard_normal(len(part))
            loss, size = loss + part @ torch.from_numpy(probe / scale), size + np.linalg.norm(probe)
            slope += (probe / scale) @ expected.imag / STEP
        if loss.requires_grad:
            leaves = [x, h] + [self.weight] * (self.weight is not None)
            terms = torch.cat(
                [(grad * step).flatten() for grad, step in zip(oracle.gradient(loss, *leaves), steps, strict=False)]
            )
            assert terms.isfinite().all(), "gradient"
            error = abs(float(terms.sum()) - slope) / (float(terms.norm()) + size + 1e-300)
            assert error <= 10 * slack * self.tol, f"slope {error:.1e}"
        else:
            assert size == np.inf or abs(slope) <= self.tol * size, "missing gradient"


def check_structure(t):
    t.agrees(lambda g, x, h: ts.degree(g), lambda a, *_: a.sum(1), entrywise=True)
    scaled = lambda a, x, h, _: (a * np.outer(*[dense.mass(a) ** -h] * 2)).sum(1)  # noqa: E731
    t.agrees(lambda g, x, h: ts.degree(ts.density_normalize(g, h)), scaled, t.random.random(), entrywise=True)
    g, names = t.listed, dense.labels(numbers(oracle.adjacency(t.listed)))
    assert ts.components(t.graph()).tolist() == names.tolist()
    bare = oracle.adjacency(g).diagonal() == 0
    assert torch.allclose(ts.degree(ts.add_self_loops(t.graph())), ts.degree(g) + bare, atol=0)
    rows = ts.incidence(g).to_dense().double()
    assert np.allclose(numbers(rows.T * g.weight @ rows), dense.laplacian(numbers(oracle.adjacency(g)), "none"), atol=0)


def check_laplacian(t):
    norm = t.choice(*oracle.NORMS)
    size = lambda a: abs(dense.laplacian(a, norm)).max()  # noqa: E731
    t.agrees(lambda g, x, h: ts.laplacian(g, norm) @ x, lambda a, x, *_: dense.laplacian(a, norm) @ x, floor=size)
    energy = lambda a, x, *_: (x * (dense.laplacian(a, norm) @ x)).sum(0)  # noqa: E731
    t.agrees(lambda g, x, h: ts.dirichlet_energy(g, x, norm), energy, per="graph", floor=size)


def check_heat(t):
    norm = t.choice(*oracle.NORMS)
    time = t.log_uniform(-2, 3) / (t.bound if norm == "none" else 1)
    call = t.choice(
        lambda g, x, h: ts.heat(g, x, h, norm), lambda g, x, h: ts.spectral_filter(g, x, lambda v: (-h * v).exp(), norm)
    )
    t.agrees(call, lambda a, x, h, _: dense.function_of(a, norm, lambda v: np.exp(-h * v)) @ x, time, floor=1)


def check_polynomial(t):
    norm, degree = t.choice("sym", "rw", "col"), t.choice(0, 1, 4, 12)
    basis, shift = t.choice(("chebyshev", -1), ("monomial", 0))
    series = np.polynomial.chebyshev.chebval if shift else np.polynomial.polynomial.polyval
    t.agrees(
        lambda g, x, h: ts.polynomial_filter(g, x, h ** torch.arange(degree + 1), norm, basis=basis),
        lambda a, x, h, _: dense.function_of(a, norm, lambda v: series(v + shift, h ** np.arange(degree + 1))) @ x,
        0.4,
        floor=1,
    )


def walk(a, norm):
    return np.eye(len(a)) - (dense.laplacian(a, "rw").T if norm == "col" else dense.laplacian(a, norm))


def check_walks(t):
    norm, steps, power = (
        t.choice("rw", "col", "rw" if t.listed.directed else "sym"),
        t.choice(1, 5, 40),
        np.linalg.matrix_power,
    )
    t.agrees(
        lambda g, x, h: ts.lazy_walk(g, x, steps, norm, laziness=h),
        lambda a, x, h, _: power(h * np.eye(len(a)) + (1 - h) * walk(a, norm), steps) @ x,
        t.random.random(),
        floor=1,
    )
    t.agrees(
        lambda g, x, h: ts.ppr(g, x, h, norm),
        lambda a, x, h, _: h * np.linalg.solve(np.eye(len(a)) - (1 - h) * walk(a, norm), x),
        t.log_uniform(-3, -0.01),
        floor=1,
    )
    returns = lambda a, *_: np.stack([power(walk(a, "rw"), k).diagonal() for k in (1, 2, 3)], 1)  # noqa: E731
    t.agrees(lambda g, x, h: ts.random_walk_encoding(g, 3), returns, floor=1)


def check_rankings(t):
    def pagerank(a, x, h, _):
        scores = np.linalg.solve(np.eye(len(a)) - (1 - h) * (a / dense.mass(a)[:, None]).T, np.ones(len(a)))
        return scores / scores.sum()

    t.agrees(lambda g, x, h: ts.pagerank(g, h), pagerank, t.log_uniform(-4, -0.01))
    t.agrees(
        lambda g, x, h: ts.katz(g, h, normalized=False),
        lambda a, x, h, _: np.linalg.solve(np.eye(len(a)) - h * a.T, np.ones(len(a))),
        t.choice(0.1, 0.9, 0.99) / (max(np.linalg.norm(a.real, 2) for _, a in t.members) or 1),
    )


def check_eigenvector_centrality(t):
    def perron(a, *_):
        values, vectors = np.linalg.eigh(a.real)
        if len(a) < 2 or values[-1] - values[-2] <= 1e-4 * values[-1]:
            return None
        top, rest = abs(vectors[:, -1]), vectors[:, :-1]
        return top + 1j * rest @ (rest.T @ a.imag @ top / (values[-1] - values[:-1]))

    t.agrees(lambda g, x, h: ts.eigenvector_centrality(g), perron)


def is_resolved(values, first, stop):
    """Whether the oracle, and a solver at its tolerance, can tell these eigenvectors from the others."""
    gaps = np.diff(np.concatenate([[-np.inf], values, [np.inf]]))[[first, min(stop, len(values))]]
    return gaps.min() > 0.05 * values[:stop][-1] + 1e-6 * values[-1]


def check_eigenpairs(t):
    norm, k = t.choice("none", "sym"), int(t.random.integers(1, min(t.n, 20) + 1))
    with torch.no_grad():  # Tracked ties are spread.
        values, vectors = ts.eigenpairs(t.graph(), k, norm)
    tol, eps = 1e-10 if t.dtype == torch.float64 else 1e-3, torch.finfo(t.dtype).eps
    for own, (nodes, a) in zip(t.each(values), t.members, strict=True):
        expected, basis, own = dense.spectrum(a, norm), numbers(vectors)[nodes, : len(a)], numbers(own)[: len(a)]
        allowed, largest = tol * expected[:k][-1], 2 * a.real.sum(1).max() if norm == "none" else 2
        assert abs(own - expected[:k]).max() <= allowed + 1e-13 * largest, "values"
        residual = dense.laplacian(a, norm).real @ basis - basis * own
        assert np.linalg.norm(residual, axis=0).max() <= allowed + max(3 * eps, 1e-13) * largest, "residual"
        assert abs(basis.T @ basis - np.eye(len(own))).max() < t.tol, "orthogonality"

    def filtered(a, x, h, _):
        resolved = is_resolved(dense.spectrum(a, norm), 0, k)
        return dense.function_of(a, norm, lambda v: np.exp(-h * v), slice(k)) @ x if resolved else None

    def by_hand(g, x, h):
        values, vectors = ts.eigenpairs(g, k, norm)
        owner = torch.zeros(t.n, dtype=torch.long) if t.listed.batch is None else t.listed.batch
        gains = (-h * values).exp().view(-1, k)[owner] * vectors
        return (gains @ vectors.T * (owner[:, None] == owner)) @ x

    call = lambda g, x, h: ts.spectral_filter(g, x, lambda v: (-h * v).exp(), norm, k=k)  # noqa: E731
    t.agrees(call, filtered, time := 1 / t.bound if norm == "none" else 1.0, floor=1, slack=30)
    t.agrees(by_hand, filtered, time, floor=1, slack=100 if t.dtype == torch.float64 else 30)


def check_embeddings(t):
    """Through the squared length of each row, which no choice of basis changes."""
    k = t.choice(1, 2, 5)

    def lengths(norm, first, gain, scale):
        def reference(a, x, h, _):
            start, values = first(a), dense.spectrum(a, norm)
            if start >= len(a) or not is_resolved(values, start, start + k) or values[start] < 1e-6 * values[-1]:
                return None
            return dense.function_of(a, norm, gain, slice(start, start + k)).diagonal() * scale(a)

        return reference

    nullity, per_mass = lambda a: dense.labels(a).max() + 1, lambda a: 1 / dense.mass(a)
    for embed, floor, reference in (
        (lambda g: ts.spectral_embedding(g, k, skip_null=True), 0, lengths("sym", nullity, np.ones_like, per_mass)),
        (
            lambda g: ts.diffusion_map(g, k),
            1e-2,
            lengths("sym", lambda a: 1, lambda v: (1 - v) ** 2, lambda a: dense.mass(a).sum() / dense.mass(a)),
        ),
        (
            lambda g: ts.commute_embedding(g, k),
            0,
            lengths("none", nullity, lambda v: 1 / v, lambda a: (dense.component_means(a) > 0) @ a.sum(1)),
        ),
    ):
        t.agrees(lambda g, x, h, embed=embed: embed(g).square().sum(1), reference, slack=30, floor=floor)


def check_bounds(t):
    if t.n < 3:
        return
    for gap, bounds, steps, (_, a) in zip(
        *map(t.each, (ts.spectral_gap(t.graph()), ts.cheeger_bounds(t.graph())[1], ts.mixing_time(t.listed))),
        t.members,
        strict=True,
    ):
        expected = np.append(dense.spectrum(a, "sym"), 0)[1]
        assert abs(gap.item() - expected) <= 1e-3 * expected + 1e-13 and torch.allclose(bounds**2, 2 * gap, atol=1e-30)
        assert steps >= 0 and (steps.isfinite() or expected < 1e-13)
    assert all(2 <= k <= 5 for k in t.each(ts.suggest_k(t.graph(), 5)))


def check_solves(t):
    t.agrees(lambda g, x, h: ts.solve(g, x), lambda a, x, *_: dense.pseudo_solve(a, x))
    shifted = lambda a, x, h, _: dense.grounded_solve(a, h, x)  # noqa: E731
    t.agrees(lambda g, x, h: ts.solve(g, x, shift=h), shifted, t.bound * t.log_uniform(-12, 2))
    known = t.random.random(t.n) < t.choice(0.05, 0.3)
    extended = lambda a, x, h, nodes: dense.harmonic(a, x, known[nodes])  # noqa: E731
    t.agrees(lambda g, x, h: ts.harmonic(g, x, torch.from_numpy(known)), extended, floor=1)


def check_labels(t):
    labels = np.where(t.random.random(t.n) < 0.3, t.random.integers(3, size=t.n), -1)
    y, known = 1.0 * (labels[:, None] == np.arange(3)), labels >= 0

    def poisson(a, x, h, nodes):
        same, own, mask = dense.component_means(a) > 0, y[nodes].astype(np.longdouble), known[nodes, None]
        mean = same @ own / (same @ (1 * mask)).clip(1)
        u = dense.grounded_solve(a, 0, own - mask * mean)
        return u - dense.component_means(a, dense.mass(a)) @ u + mean * (mean.max(1, keepdims=True) == 1)

    method, reference = t.choice(
        ("poisson", poisson),
        ("harmonic", lambda a, x, h, nodes: dense.harmonic(a, y[nodes], known[nodes])),
        ("soft", lambda a, x, h, nodes: dense.grounded_solve(a, h * known[nodes], h * y[nodes])),
        (
            "consistency",
            lambda a, x, h, nodes: 0.15 * np.linalg.solve(np.eye(len(a)) - 0.85 * walk(a, "sym"), y[nodes]),
        ),
    )
    call = lambda g, x, h: ts.propagate_labels(g, labels, method, num_classes=3, fidelity=h)  # noqa: E731
    t.agrees(call, reference, t.choice(1.0, t.bound))


def check_resistances(t):
    partner, table = np.arange(t.n), {nodes[0]: dense.resistances(a) for nodes, a in t.members}
    for nodes in t.groups:
        partner[nodes] = np.roll(nodes, -1)
    pairs, chosen = np.stack([np.arange(t.n), partner]), lambda nodes: np.roll(table[nodes[0]], -1, 1).diagonal()
    t.agrees(lambda g, x, h: ts.resistance(g, pairs), lambda a, x, h, nodes: chosen(nodes), entrywise=True, slack=10)
    with np.errstate(invalid="ignore"):
        commute = lambda a, x, h, nodes: chosen(nodes) * ((dense.component_means(a) > 0) @ a.sum(1) + 1e-300)  # noqa: E731
        t.agrees(lambda g, x, h: ts.commute_time(g, pairs), commute, entrywise=True, slack=10)
    t.agrees(lambda g, x, h: ts.resistance_matrix(g), lambda a, x, h, nodes: table[nodes[0]], per="graph")
    total = lambda a, x, h, nodes: np.inf if dense.labels(a).any() else table[nodes[0]].sum() / 2  # noqa: E731
    t.agrees(lambda g, x, h: ts.kirchhoff_index(g), total, per="graph")
    rank = t.n - 1 - int(ts.components(t.listed).max())
    assert abs(ts.leverage_scores(t.graph()).sum().item() - rank) <= t.tol * t.n


def check_sketches(t):
    g, a = t.listed, numbers(oracle.adjacency(t.listed))
    exact, dim = dense.resistances(a).real.astype(float)[*g.edge_index], 128
    ratios = (
        numbers(ts.resistance(g, dim=dim))[np.isfinite(exact) & (exact > 0)] / exact[np.isfinite(exact) & (exact > 0)]
    )
    assert ((ratios > 0.35) & (ratios < 2.1)).all(), "estimates"
    t.agrees(lambda g, x, h: ts.resistance_embedding(g, 8), lambda *_: None)
    sparse = numbers(oracle.adjacency(ts.sparsify(t.graph(), 0.3)))
    assert (dense.labels(sparse) == dense.labels(a)).all() and np.allclose(sparse.sum(1), a.sum(1), 0.5, 0)


def check_cuts(t):
    objective, mask = t.choice(*OBJECTIVES), t.random.random(t.n) < 0.4
    t.agrees(
        lambda g, x, h: ts.cut_value(g, mask, objective),
        lambda a, x, h, nodes: dense.cut(a, mask[nodes], objective),
        per="graph",
    )
    score = t.normal(t.n).round(decimals=t.choice(0, 5))
    for value, (nodes, a) in zip(t.each(ts.sweep_cut(t.graph(), score, objective)[1]), t.members, strict=True):
        own = numbers(score)[nodes]
        values = [np.real(dense.cut(a.real, own > level, objective)) for level in np.unique(own)[:-1]]
        assert not values or value.item() <= min(values) * (1 + 1e-3), "sweep"

    def soft(a, x, h, _):
        p, off = np.exp(x) / np.exp(x).sum(1, keepdims=True), a - np.diag(a.diagonal())
        sizes = (a.sum(1) if objective == "normalized" else np.ones(len(a))) @ p
        return ((p * (off @ (1 - p))).sum(0) / np.where(sizes.real > 0, sizes, 1)).sum()

    loss = ts.normalized_cut_loss if objective == "normalized" else ts.ratio_cut_loss
    t.agrees(lambda g, x, h: loss(g, x.softmax(1)), soft, per="graph")


def check_flow_cuts(t):
    nodes, a = t.members[0]
    if len(nodes) < 2:
        return
    network = nx.from_numpy_array(a.real, edge_attr="capacity")
    flow = nx.maximum_flow_value(network, 0, len(nodes) - 1, flow_func=nx.flow.edmonds_karp)
    assert np.isclose(t.each(ts.min_cut(t.graph(), int(nodes[0]), int(nodes[-1]))[1])[0].item(), flow, 1e-3, 0), "flow"
    mask = np.arange(t.n) % 3 == 0
    value = ts.improve_cut(t.graph(), mask, t.choice("mqi", "flow_improve"))[1]
    assert (value <= ts.cut_value(t.listed, mask) * (1 + t.tol)).all()


def check_local(t):
    (nodes, a), teleport, eps = t.members[0], t.log_uniform(-2, -0.1), t.log_uniform(-6, -1) / t.bound
    seed, inverse = int(nodes[0]), np.eye(len(a)) - (1 - teleport) * walk(a, "col").real
    exact, degree = teleport * np.linalg.solve(inverse, np.eye(len(a))[0]), a.real.sum(1)
    for found in (
        ts.push_pagerank(t.graph(), seed, teleport, eps=eps),
        ts.l1_pagerank(t.graph(), seed, teleport, rho=eps),
    ):
        missing = exact - numbers(found)[nodes]
        assert (missing >= -t.tol * exact - 1e-12).all() and (
            missing <= 1.001 * eps * degree + t.tol * exact + 1e-12
        ).all()
    t.agrees(lambda g, x, h: ts.l1_pagerank(g, seed, h, rho=eps), lambda *_: None, teleport)
    mask, value = ts.local_cluster(t.graph(), seed)
    assert np.isclose(
        t.each(value)[0].item(), np.real(dense.cut(a, mask.numpy()[nodes], "conductance")), 1e-3, 1e-12
    ), "cluster"


def check_biased(t):
    def biased(a, x, h, _):
        mass = dense.mass(a)
        unit = lambda v: (v := v - mass @ v / mass.sum()) / np.sqrt(mass @ v**2)  # noqa: E731
        return unit(
            dense.grounded_solve(a, -h * mass, (mass * unit(np.eye(len(a), dtype=np.longdouble)[0]))[:, None])[:, 0]
        )

    if all(len(nodes) > 1 for nodes in t.groups):
        seeds = [int(nodes[0]) for nodes in t.groups]
        t.agrees(lambda g, x, h: ts.locally_biased_vector(g, seeds, gamma=h), biased, -t.log_uniform(-2, 1))


def check_tv_prox(t):
    def variation(a, x, *_):
        return (a[..., None] * (x[:, None] - x) * np.sign(x.real[:, None] - x.real)).sum((0, 1)) / 2

    t.agrees(lambda g, x, h: ts.total_variation(g, x), variation, per="graph")
    f, lam, huber = t.normal(t.n).requires_grad_(), t.log_uniform(-2, 4) / t.bound, t.choice(0, 0, 0.1)
    u = ts.tv_prox(t.graph(), f, lam, huber=huber)
    g, plain = t.listed.with_weight(t.listed.weight.detach().double() * lam), f.detach().double()
    assert abs(numbers(u) - numbers(tv_oracle.prox(g, plain, 1.0, huber))).max() <= 1e-3, "prox"
    if t.weight is not None and t.dtype == torch.float64:
        probe, change = t.normal(t.n), t.normal(t.n)
        direction = t.direction.clamp(-1 / lam, 1 / lam) * (t.weight.detach() > 0)
        direction = direction.clamp(-1e3 * t.weight.detach(), 1e3 * t.weight.detach())
        ends = [
            ts.tv_prox(g.with_weight(g.weight + s * lam * direction), plain + s * change, 1.0, huber=huber)
            for s in (1e-7, -1e-7)
        ]
        slope = sum(
            grad @ step for grad, step in zip(oracle.gradient(u @ probe, f, t.weight), (change, direction), strict=True)
        )
        assert abs(slope - (ends[0] - ends[1]) @ probe / 2e-7) <= 1e-3 * t.n**0.5, "prox slope"


def check_tv_flows(t):
    f, dt, huber = t.normal(t.n), t.log_uniform(-2, 2) / t.bound, t.choice(0, "auto")
    states, spectrum = ts.tv_flow(t.graph(), f, dt, 2), ts.tv_spectrum(t.graph(), f, dt, 1)
    oracle.assert_close(states[2], ts.tv_prox(t.listed, states[1], dt), t.tol)
    oracle.assert_close(spectrum.bands[0], states.diff(2, 0)[0], t.tol)
    center = t.choice("mean", "median")
    u, ratios = ts.rayleigh_flow(t.graph(), f, steps=2, center=center)
    assert (ratios[..., 1:] <= ratios[..., :-1] * (1 + 1e-5)).all(), "descent"
    for last, (nodes, a) in zip(t.each(ratios[..., -1]), t.members, strict=True):
        own = numbers(u)[nodes]
        variation = (a.real * abs(own[:, None] - own)).sum() / 2
        assert abs(last.item() * abs(own).sum() - variation) <= t.tol * variation + 1e-7 * a.real.sum(), "ratio"
    t.agrees(lambda g, x, h: ts.rayleigh_flow(g, x, steps=2, huber=huber, center=center)[0], lambda *_: None)
    t.agrees(lambda g, x, h: ts.multiclass_flow(g, x, steps=2, huber=huber)[0], lambda *_: None)


def check_searches(t):
    """These have no oracle, but must keep their promises."""
    if t.n < 3:
        return
    mask, values = ts.cheeger_cut(t.graph(), "conductance", starts=2)
    for value, (nodes, a) in zip(t.each(values), t.members, strict=True):
        assert np.isclose(value.item(), np.real(dense.cut(a, mask.numpy()[nodes], "conductance")), t.tol, 0)
        if (a.real.sum(1) > 0).all() and len(a) > 1:
            assert value <= 1.01 * (2 * dense.spectrum(a, "sym")[1] + 1e-13) ** 0.5, "Cheeger"
    for classes in (ts.spectral_clustering(t.graph(), 3), ts.tv_cluster(t.graph(), 3, starts=1)):
        assert classes.shape == (t.n,) and 0 <= classes.min() <= classes.max() < 3
    if t.listed.batch is None:
        sizes, conductances = ts.community_profile(t.graph(), seeds=2)
        assert (sizes <= t.n / 2).all() and (conductances >= 0).all() and (conductances <= 1 + 1e-3).all()
        if t.n < 15:
            bound, _, value = ts.leighton_rao(t.graph())
            assert 0 <= bound <= value * (1 + 1e-3) + 1e-9 * t.bound, "relaxation"


CHECKS = {name.removeprefix("check_"): check for name, check in dict(globals()).items() if name.startswith("check_")}


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("seed", SEEDS)
def test_drawn_graphs(seed, name, monkeypatch, choose):
    if seed % 10 == 9:
        monkeypatch.setitem(_kernels.BACKENDS, "cpu", _kernels.portable)
        choose(coarsest_nodes=4)
    if seed % 4 == 3:  # Sends small graphs the way of large ones.
        choose(eigh_nodes=0, eliminated_nodes=3)
    if seed % 8 == 3:  # And the way of those that fill in.
        choose(solve_factor_work=(-1, -1), eigen_factor_work=None)
    CHECKS[name](Trial(seed, directed=name in ("walks", "rankings") and seed % 3 == 2))
