"""What an eigensolver is asked for."""

from dataclasses import dataclass

import torch

from ..._graph import Structure
from .accuracy import Accuracy


@dataclass(frozen=True)
class EigenProblem:
    topology: Structure
    k: int
    skip_null: bool
    accuracy: Accuracy
    dtype: torch.dtype
    shift_varies: bool
    """Whether derivatives in the shift may be asked for."""
    readout: float
    """The caller sees `M^readout v`, so the rule for signs applies to that."""
    skip_isolated: bool = False
    """Leave out the nodes without edges, whose entries are then 0."""
