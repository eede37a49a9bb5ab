"""Every number that chooses between methods, in one table for each back end. None of them changes a result.

The CPU's were measured on grids, kNN graphs, expanders and road networks of 1,000 to 100,000 nodes. The devices' are
estimates from counts of launches.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Literal

from . import cpu

Preconditioner = Literal["diagonal", "coarse", "factor"]
"""On a device, the last two both mean multigrid."""


@dataclass(frozen=True)
class Thresholds:
    """Work is in multiply-adds for each node."""

    cached_bytes: float = 2**22
    """A larger block on a scattered numbering is put in breadth-first order."""
    renumbering_repaid: int = 200
    """By a series of this many columns × terms."""
    is_parallel: bool = False
    """Sums are gathered, which keeps them deterministic, and nothing sequential runs inside an iteration."""
    host_entries: int = 0
    """Solvers take a graph with up to this many nodes and listed edges to the host, which has less overhead."""

    block_entries: int = 2**21
    """Work on many columns takes as many at a time as fill this."""
    table_entries: int = 2**27
    """Up to here, exact resistances may come from a table of all pairs."""

    eigh_nodes: int = 160
    """Up to this size a dense decomposition beats iterating."""
    iteration_overhead: int = 5000
    """The edges whose products cost as much as starting to iterate."""
    factor_products: int = 700
    """Factoring and then iterating costs about this many products."""
    eigen_factor_work: tuple[float, float] | None = 100, 5000
    """Below the first an exact factor is always quickest, and above the second never. None never tries one."""
    shift_invert_work: float = 30_000
    """The same, once nothing else resolves a crowd of eigenvalues."""
    far_from_null: float = 0.02
    """Above this share of the spectrum, an inverse spreads the eigenvalues too little to pay."""
    widest_block: int = 512
    stacked_eigh_nodes: int = 128
    """Up to this size, `eigh` beats block Lanczos on a full matrix. Measured on affinities of image patches."""
    stacked_fallback_nodes: int = 1200
    """Where Lanczos is slow on a larger one, the sparse solver takes over and not `eigh`."""
    dense_fill: float = 0.1
    """A matrix without gradients is listed edge by edge if a smaller share of it is not 0."""

    eliminated_nodes: int = 400
    """Components up to this size are eliminated exactly."""
    solve_factor_work: tuple[float, float] = 200, 5000
    """Up to which an exact factor beats a sampled one: usually, and with weak edges."""
    factor_entries: int = 2**27
    """The largest exact factor that is made where nothing else converges."""
    kept_factor_work: tuple[float, float] = 4e4, 2e9
    """`factorize` is exact up to the first, or up to the second in all. The first admits million-node meshes."""
    preconditioner: Preconditioner | None = None
    """None chooses by the graph's depth and size."""
    diagonal_steps_per_digit: int = 25
    """Beyond it, the next preconditioner is quicker."""
    factored_steps: int = 120
    """Beyond it, a closer factor is quicker."""
    cg_columns: int = 16
    coarsest_nodes: int = 400
    """Multigrid inverts a level of this size."""

    tv_sweeps: int = 6
    tv_rounds_without_flows: int = 0
    """Rounds of sweeps that are tried before maximum flows, which run on the host."""
    tv_threaded_pairs: float = 20_000
    """From this many edges up, channels run side by side."""


_CPU = Thresholds()
_DEVICE = Thresholds(
    cached_bytes=float("inf"),
    is_parallel=True,
    host_entries=20_000,
    factor_products=1000,
    eigen_factor_work=None,
    diagonal_steps_per_digit=50,
    factored_steps=400,
    cg_columns=256,
    tv_sweeps=100,
    tv_rounds_without_flows=30,
    tv_threaded_pairs=float("inf"),
)
_overrides: ContextVar[dict[str, Any] | None] = ContextVar("overrides", default=None)


def thresholds_for(kernels: ModuleType) -> Thresholds:
    table, changes = _CPU if kernels is cpu else _DEVICE, _overrides.get()
    return replace(table, **changes) if changes else table


@contextmanager
def overridden(**changes: Any) -> Iterator[None]:
    """Choose methods by other thresholds within the block, as tests and benchmarks do."""
    token = _overrides.set({**(_overrides.get() or {}), **changes})
    try:
        yield
    finally:
        _overrides.reset(token)
