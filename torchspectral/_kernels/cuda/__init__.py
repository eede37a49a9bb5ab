"""The CUDA back end: `portable`, with Triton kernels for what dominates."""

from ..portable import *  # noqa: F403
from .ascent import dual_sweeps, grid_steps  # type: ignore[no-redef]
from .components import label_components  # type: ignore[no-redef]
from .launch import repeated  # type: ignore[no-redef]
from .products import edge_form, fill_slots, gather, recur  # type: ignore[no-redef]
from .reverse import reverse
from .updates import cg_descend, cg_length, cg_redirect, cg_turn, column_dots  # type: ignore[no-redef]
