"""The CPU back end: numba kernels behind the interface of `portable`, and sequential ones that serve every device."""

from .cholesky import factorize
from .dense import eigh, nearest, within
from .elimination import factorize_exactly, write_resistances
from .forest import Forest, aggregates, routing_energy, spanning_forest
from .lanes import padded_width
from .products import add_slot_form, center, column_dots, edge_form, empty, recur
from .signs import gather_signs, spread_signs
from .structure import breadth_first, compress, contract, fill_slots, label_components, merge, renumber
from .triangular import Factor, solve_factored
from .updates import descend, redirect

__all__ = [
    "Factor",
    "Forest",
    "add_slot_form",
    "aggregates",
    "breadth_first",
    "center",
    "column_dots",
    "compress",
    "contract",
    "descend",
    "edge_form",
    "eigh",
    "empty",
    "factorize",
    "factorize_exactly",
    "fill_slots",
    "gather_signs",
    "label_components",
    "merge",
    "nearest",
    "padded_width",
    "recur",
    "redirect",
    "renumber",
    "routing_energy",
    "solve_factored",
    "spanning_forest",
    "spread_signs",
    "within",
    "write_resistances",
]
