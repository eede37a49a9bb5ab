"""The CPU back end: numba kernels behind the interface of `portable`."""

from .cholesky import factorize, solve_factored
from .dense import eigh, nearest, within
from .lanes import padded_width
from .products import add_slot_form, center, column_dots, edge_form, empty, recur
from .structure import breadth_first, compress, fill_slots, label_components, merge, renumber

__all__ = [
    "add_slot_form",
    "breadth_first",
    "center",
    "column_dots",
    "compress",
    "edge_form",
    "eigh",
    "empty",
    "factorize",
    "fill_slots",
    "label_components",
    "merge",
    "nearest",
    "padded_width",
    "recur",
    "renumber",
    "solve_factored",
    "within",
]
