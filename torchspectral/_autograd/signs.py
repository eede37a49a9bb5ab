"""`Bᵀ diag(amounts) Q` for a fixed matrix Q of signs."""

from functools import partial

from torch import Tensor

from .._graph import Topology
from .linear import linear


def random_currents(topology: Topology, codes: Tensor, amounts: Tensor) -> Tensor:
    """The net current at each node if every pair carries ± its amount: one column for each bit of its `codes`."""
    spread = partial(topology.kernels.spread_signs, topology.ends, num_nodes=topology.num_nodes)
    return linear(spread, partial(topology.kernels.gather_signs, topology.ends), codes, amounts)


def downhill_currents(topology: Topology, shape: Tensor, amounts: Tensor) -> Tensor:
    """The same if every pair carries its amount down each column of `shape`, and nothing where that is flat."""
    kernels, ends = topology.kernels, topology.ends
    return linear(partial(kernels.spread_slopes, ends), partial(kernels.gather_slopes, ends), shape.detach(), amounts)
