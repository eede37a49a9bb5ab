"""The CPU back end: numba kernels behind the interface of `portable`, and sequential ones that serve every device."""

from .cholesky import factorize
from .dense import eigh, nearest, within
from .elimination import factorize_exactly, write_resistances
from .forest import Forest, aggregates, routing_energy, spanning_forest
from .grid import grid_steps
from .lanes import padded_width
from .levelling import level_exactly, minimum_cut
from .products import add_slot_form, center, column_dots, edge_form, empty, recur
from .push import Push
from .signs import gather_signs, spread_signs
from .structure import breadth_first, compress, contract, fill_slots, label_components, merge, renumber
from .triangular import Factor, solve_factored
from .updates import descend, redirect
from .variation import dual_sweeps, gather_slopes, spread_slopes, variation

__all__ = [
    "Factor",
    "Forest",
    "Push",
    "add_slot_form",
    "aggregates",
    "breadth_first",
    "center",
    "column_dots",
    "compress",
    "contract",
    "descend",
    "dual_sweeps",
    "edge_form",
    "eigh",
    "empty",
    "factorize",
    "factorize_exactly",
    "fill_slots",
    "gather_signs",
    "gather_slopes",
    "grid_steps",
    "label_components",
    "level_exactly",
    "merge",
    "minimum_cut",
    "nearest",
    "padded_width",
    "recur",
    "redirect",
    "renumber",
    "routing_energy",
    "solve_factored",
    "spanning_forest",
    "spread_signs",
    "spread_slopes",
    "variation",
    "within",
    "write_resistances",
]
