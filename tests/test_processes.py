"""Threads, worker processes and installs."""

import math
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import oracle
import pytest
import torch
from oracle import assert_close

import torchspectral as ts


def spectrum(g):
    return ts.eigenpairs(g, 4)[0]


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers(threads, method):
    threads(2)
    graphs = [ts.graphs.grid(60, 70), oracle.union(*map(ts.graphs.cycle, range(100, 140)), batch=True)]
    expected = [spectrum(g) for g in graphs]
    loader = torch.utils.data.DataLoader(
        graphs,
        batch_size=None,
        collate_fn=spectrum,
        num_workers=1,
        multiprocessing_context=method,
        timeout=120,
    )
    for pair in zip(loader, expected, strict=True):
        assert_close(*pair, 1e-6)


@pytest.mark.parametrize("sides", [(60, 70), (3, 5000)])
def test_results_do_not_depend_on_threads(threads, sides):
    g = oracle.weighted(ts.graphs.grid(sides))
    threads(1)
    expected = spectrum(g)
    threads(3)
    assert_close(spectrum(g), expected, 1e-13)
    assert torch.get_num_threads() == 3
    with ThreadPoolExecutor(2) as pool:
        for values in pool.map(spectrum, [oracle.weighted(ts.graphs.grid(sides))] * 2):
            assert_close(values, expected, 1e-13)


def test_threads_share_a_fresh_graph(threads):
    threads(2)
    x, edges = torch.randn(20_000, 8, dtype=torch.float64), oracle.weighted(ts.graphs.small_world(20_000, 6))
    calls = [
        lambda g: ts.eigenpairs(g, 4, tol=1e-6)[0],
        lambda g: ts.heat(g, x, 3.0),
        lambda g: ts.solve(g, x),
        lambda g: ts.resistance_embedding(g, 8),
        lambda g: ts.tv_prox(g, x[:, :2], 0.1),
        lambda g: ts.pagerank(g),
    ]

    def run(g, call):
        return (result := call(g)), oracle.gradient(result.square().sum(), g.weight)[0]

    shared = oracle.learnable(ts.Graph(edges.edge_index, edges.weight))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, [shared] * len(calls), calls))
    threads(1)
    for call, found in zip(calls, together, strict=True):
        for pair in zip(found, run(oracle.learnable(edges), call), strict=True):
            assert_close(*pair, 1e-7)


def test_read_only_install_and_lazy_imports(tmp_path):
    package = shutil.copytree(Path(ts.__file__).parent, tmp_path / "torchspectral", ignore=lambda *_: ["__pycache__"])
    # Permissions do not bind root, but a file where the cache folder should be does.
    for folder in {source.parent for source in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(package / "__pycache__"))
    script = (
        "import sys, torchspectral as ts;"
        "print(ts.__file__, round(ts.eigenpairs(ts.graphs.path(3), 3, 'none')[0].sum().item(), 4),"
        "{'sklearn', 'torch._dynamo'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert output.split() == [str(package / "__init__.py"), "4.0", "set()"]


def test_kernels_compiled_at_once_are_cached_apart(tmp_path):
    script = (
        "import sys, torch, torchspectral as ts; operator = ts.laplacian(ts.graphs.path(2), 'none');"
        "print([(operator @ torch.eye(2, int(width)).mul(3)).abs().sum().item() for width in sys.argv[1:]])"
    )

    def start(*widths):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.Popen([sys.executable, "-c", script, *widths], env=environment, stdout=subprocess.PIPE)

    assert [worker.communicate()[0].strip() for worker in (start("2"), start("8"))] == [b"[12.0]"] * 2
    cached = set(tmp_path.rglob("*.nbc"))
    assert start("2", "8").communicate()[0].strip() == b"[12.0, 12.0]"
    assert cached and set(tmp_path.rglob("*.nbc")) == cached


def output_of(script):
    return subprocess.check_output([sys.executable, "-c", dedent(script)], text=True, timeout=300).strip()


def test_clustering_in_a_forked_worker_with_scikit_learn_imported_first():
    script = """
        import sklearn.cluster, torch, torchspectral as ts
        from torchspectral.sklearn import SpectralClustering

        def sizes(x):
            model = SpectralClustering(2, affinity="self_tuned").fit(x)
            return ts.spectral_clustering(model.graph_, 2, "njw").bincount().tolist(), int(model.predict(x + 0.1).sum())

        torch.manual_seed(0)
        x = torch.cat([torch.randn(600, 20), torch.randn(600, 20) + 3])
        loader = torch.utils.data.DataLoader([x], None, num_workers=1, collate_fn=sizes, timeout=60,
            multiprocessing_context="fork")
        print(sizes(x), *loader)
    """
    assert output_of(script) == "([600, 600], 600) ([600, 600], 600)"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_call_starts_no_threads_of_its_own():
    script = """
        import os, torch, torchspectral as ts

        torch.set_num_threads(8)
        g, b, teams = ts.graphs.grid(250, 250), torch.randn(62_500), []
        for _ in range(2):
            ts.solve(g, b)
            teams.append(set(os.listdir("/proc/self/task")))
        print(len(teams[1] - teams[0]))
    """
    assert output_of(script) == "0"


def test_computes_without_the_private_parts_of_torch_and_numba():
    script = """
    import pkgutil, numba, torch
    def refuse(name): raise AttributeError(name)
    pkgutil.resolve_name, resolve = refuse, pkgutil.resolve_name
    import torchspectral as ts
    pkgutil.resolve_name, weight = resolve, torch.ones(1, requires_grad=True)
    with torch.autocast("cpu"):
        moved = ts.heat(ts.graphs.path(2).with_weight(weight), torch.tensor([1.0, 0]), 1.0, "none")[1]
    print(f"{moved:.4f} {torch.autograd.grad(moved, weight)[0][0]:.4f}")
    """
    assert output_of(script) == f"{(1 - math.exp(-2)) / 2:.4f} {math.exp(-2):.4f}"
