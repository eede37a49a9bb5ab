"""Push, ℓ1 PageRank, local clusters and locally biased vectors."""

import cvxpy as cp
import oracle
import pytest
import scipy.optimize
import torch
from oracle import assert_close
from test_eigen_hard import random_graph

import torchspectral as ts


def dense_ppr(g, x, teleport):
    walk = torch.eye(g.num_nodes) - oracle.laplacian(oracle.adjacency(g), "col")
    return teleport * torch.linalg.solve(torch.eye(g.num_nodes) - (1 - teleport) * walk, x)


@pytest.mark.parametrize("case", [*oracle.ZOO, *range(15)])
def test_the_residual_invariant(case):
    g = (
        oracle.zoo(case)
        if case in oracle.ZOO
        else random_graph(torch.Generator().manual_seed(case))[0].to(torch.float64)
    )
    seeds, degree = torch.randint(g.num_nodes, (3,)), ts.degree(g)
    start, eps = torch.zeros_like(degree).index_fill(0, seeds, 1), 1e-3 / (float(degree.mean()) or 1)
    p, r = ts.push_pagerank(g, seeds, 0.1, eps=eps, return_residual=True)
    assert_close(p + dense_ppr(g, r, 0.1), dense_ppr(g, start / start.sum(), 0.1))
    assert (p >= 0).all() and ((r < eps * degree) | (r == 0)).all()
    assert torch.equal(ts.push_pagerank(g, start > 0, 0.1, eps=eps, sparse=True).to_dense(), p)


def test_a_push_that_outgrows_its_table():
    g = ts.graphs.heavy_tailed(20_000).to(torch.float64)
    p, r = ts.push_pagerank(g, 0, eps=1e-8, return_residual=True)
    assert_close(p + ts.ppr(g, r, 0.15, "col"), ts.ppr(g, (torch.arange(20_000) == 0).double(), 0.15, "col"))


def test_queries_see_weights_changed_in_place():
    g = oracle.learnable(oracle.zoo("path"))
    before = ts.push_pagerank(g, 3)
    g.weight.data[2] = 0
    assert before[0] > 0 and ts.push_pagerank(g, 3)[0] == 0
    g.weight.data[3] = -1e-3
    with pytest.raises(ValueError, match="weight must be"):
        ts.push_pagerank(g, 4)


@pytest.mark.parametrize("name", ["loops and repeats", "square grid", "large heavy-tailed"])
def test_l1_pagerank_solves_its_convex_problem(name):
    g, rho = oracle.zoo(name), 0.01
    stiffness, degree = (part.numpy() for part in oracle.pencil(oracle.adjacency(g), "rw"))
    x = cp.Variable(g.num_nodes)
    quadratic = 0.8 * cp.quad_form(x, cp.psd_wrap(stiffness)) + 0.2 * degree @ cp.square(x)
    cp.Problem(cp.Minimize(quadratic / 2 - 0.2 * x[-2] + 0.2 * rho * degree @ cp.abs(x))).solve(
        eps_abs=1e-10, eps_rel=1e-10
    )
    assert_close(ts.l1_pagerank(g, g.num_nodes - 2, 0.2, rho=rho), degree * x.value, 1e-7)


def test_l1_pagerank_ends_at_the_least_teleport():
    g = oracle.zoo("square grid")
    assert_close(ts.l1_pagerank(g, 0, 1e-4, rho=1e-3), dense_ppr(g, torch.eye(25)[0] - 1e-3 * ts.degree(g), 1e-4))


def test_l1_pagerank_gradients():
    g, scalars = (
        oracle.learnable(oracle.weighted(ts.graphs.grid(4, 5))),
        torch.tensor([0.2, 0.01, 0.7]).double().requires_grad_(),
    )

    def rank(weight, scalars):
        seeds = (torch.arange(20) == 0) + scalars[2] * (torch.arange(20) == 6)
        return ts.l1_pagerank(g.with_weight(weight), seeds, scalars[0], rho=scalars[1])

    assert 0 < rank(g.weight, scalars).count_nonzero() < 20
    assert torch.autograd.gradcheck(rank, (g.weight, scalars), fast_mode=True)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_local_cluster_finds_a_planted_block(scale):
    g, blocks = ts.graphs.block_model([80, 3000], 0.01, 0.0002)
    dense = ts.graphs.erdos_renyi(80, 0.3).edge_index
    g = ts.Graph(torch.cat([g.edge_index, dense, dense.flip(0)], 1))
    g = ts.add_self_loops(g.with_weight(g.weight * scale), scale)
    mask, value = ts.local_cluster(g, 5)
    assert torch.equal(mask, blocks == 0) and torch.equal(ts.local_cluster(g, 5, sparse=True)[0].to_dense(), mask)
    assert_close(value, ts.cut_value(g, mask), 1e-6)
    assert ts.local_cluster(oracle.learnable(g), 5)[1].requires_grad
    both = ts.local_cluster(oracle.union(g, g, batch=True), [5, 3085])
    assert torch.equal(both[0], mask.repeat(2))


def test_the_profile_dips_at_the_size_of_the_blocks():
    cliques = oracle.union(*[ts.graphs.clique(10)] * 30)
    g = ts.Graph(torch.cat([cliques.edge_index, 10 * ts.graphs.cycle(30).edge_index], 1))
    sizes, values = ts.community_profile(g)
    assert sizes[:50].tolist() == list(range(1, 51))
    assert_close(values[[0, 9, 29]], [1, 2 / 92, 2 / 276], 1e-6)
    assert values[9] < values[[8, 10]].min()


@pytest.mark.parametrize("name", ["path", "cycle", "disconnected", "large heavy-tailed"])
@pytest.mark.parametrize("kappa", [0, 0.02, 0.3, 0.9, 1])
def test_the_biased_vector_attains_the_dual_bound(name, kappa):
    g = oracle.zoo(name)
    stiffness, degree = oracle.pencil(oracle.adjacency(g), "rw")
    seed = (torch.arange(g.num_nodes) == 3).double() - degree[3] / degree.sum()
    seed, x = seed / (degree @ seed.square()).sqrt(), ts.locally_biased_vector(g, 3, kappa=kappa)
    assert_close(torch.stack([degree @ x, degree @ x.square()]), [0, 1])
    assert (degree * seed @ x) ** 2 >= kappa - 1e-8
    values, vectors = oracle.eigenpairs(oracle.adjacency(g), "sym")
    root = degree.sqrt()
    matrix, along = vectors * values @ vectors.T + 9 * torch.outer(root, root) / degree.sum(), root * seed

    def bound(beta):
        return -beta * kappa - float(torch.linalg.eigvalsh(matrix - beta * torch.outer(along, along))[0])

    best = scipy.optimize.minimize_scalar(bound, bounds=(0, 1e6 if kappa == 1 else 9), options={"xatol": 1e-9})
    assert_close(x @ stiffness @ x, -best.fun, 1e-5)


@pytest.mark.parametrize("setting", [("gamma", -0.5), ("gamma", 0.02), ("kappa", 0.6)])
def test_biased_vector_gradients(setting):
    g, value = oracle.learnable(oracle.zoo("path")), torch.tensor(setting[1], dtype=torch.float64, requires_grad=True)

    def vector(weight, value):
        return ts.locally_biased_vector(g.with_weight(weight), [1], **{setting[0]: value})

    assert torch.autograd.gradcheck(vector, (g.weight, value), fast_mode=True, eps=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: ts.push_pagerank(g, 9), "seeds must be"),
        (lambda g: ts.push_pagerank(g, []), "at least one node"),
        (lambda g: ts.push_pagerank(g, 0, 0), "teleport must be"),
        (lambda g: ts.local_cluster(g, 0, eps=9), "eps = 9 is too large"),
        (lambda g: ts.locally_biased_vector(g, 0), "exactly one"),
        (lambda g: ts.locally_biased_vector(g, 0, gamma=1), "below the second eigenvalue"),
        (lambda g: ts.min_cut(g, [0, 1], 1), "share node 1"),
        (lambda g: ts.improve_cut(g, torch.ones(5, dtype=torch.bool)), "leave some out"),
        (lambda g: ts.leighton_rao(ts.graphs.cycle(300)), "limited to"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(ts.graphs.path(5))


def test_subnormal_weights():
    g = ts.graphs.dumbbell(10)
    assert torch.equal(ts.local_cluster(g.with_weight(1e-310 * g.weight.double()), 0)[0], ts.local_cluster(g, 0)[0])
