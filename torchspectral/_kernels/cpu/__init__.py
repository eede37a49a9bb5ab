"""The CPU back end: numba kernels behind the interface of `portable`, and sequential ones that serve every device."""

from .cholesky import sample_elimination
from .colouring import distant_colours
from .dense import argsort, eigh, nearest, row_dots, within
from .elimination import eliminate
from .forest import Forest, aggregates, routing_energy, spanning_forest
from .grid import grid_steps
from .kmeans import small_k_means
from .krylov import gram
from .lanes import padded_width
from .levelling import level_exactly, minimum_cut
from .matrices import label_matrices, matrix_form, subtract_projectors, symmetrize
from .ordering import affordable_order, minimum_degree
from .products import center, column_dots, edge_form, empty
from .push import Push
from .recurrence import add_slot_form, recur, reverse, walk
from .resistances import write_resistances
from .signs import gather_signs, spread_signs
from .structure import breadth_first, compress, contract, fill_slots, label_components, merge, renumber
from .sums import share_out, sum_at_ends, sum_listings, sum_over_ends
from .triangular import Factor, assemble, solve_factored
from .updates import descend, redirect
from .variation import dual_sweeps, gather_slopes, spread_slopes, variation
