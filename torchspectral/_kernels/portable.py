"""The back end for every device, in torch. Its docstrings define the interface of all back ends.

The CPU has no use for `gather`, `repeated` and the `cg_` functions, and alone has the sequential kernels.
Kernels know nothing of autograd: call them with grad mode off, or on detached tensors.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from .csr import CSR, Layout
from .lattice import Lattice, graph_steps, momentum
from .table import Row

_CHUNK_ELEMENTS = 1 << 24
_SHARPNESS = 1e-9
"""Squared distances this close, relatively, count as a tie between neighbours."""


def padded_width(columns: int) -> int:
    """The number of columns to which blocks are padded for `recur` and `column_dots`."""
    return columns


def empty(like: Tensor, *shape: int) -> Tensor:
    """An uninitialized work buffer."""
    return like.new_empty(shape)


def _chunks(count: int, columns: int) -> list[slice]:
    size = max(1, _CHUNK_ELEMENTS // max(columns, 1))
    return [slice(start, start + size) for start in range(0, count, size)]


def _rises(x: Tensor, tails: Tensor, heads: Tensor) -> Tensor:
    return x.index_select(0, tails).sub_(x.index_select(0, heads))


def recur(
    csr: CSR,
    values: Tensor,
    diagonal: Tensor,
    previous: Tensor,
    current: Tensor,
    scalars: np.ndarray,
    source: Tensor | None = None,
    factors: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Run a three-term recurrence in the two contiguous buffers, and return `(previous, current)`.

    With `(a, b, c) = scalars[k]`, step k makes `a A current + b current + c previous + factors[k] source`,
    where `(A x)_i = diagonal_i x_i + Σ_slots value (x_i − x_neighbour)`. If c is 0, `previous` is not read.
    Differences keep the small products of smooth vectors accurate. A CSR that is not centred drops that `x_i`.
    """
    for k, (scale, offset, carry) in enumerate(scalars.tolist()):
        previous.mul_(carry) if carry else previous.zero_()
        for part in _chunks(len(values), current.shape[1]):
            rows, neighbours = csr.rows[part], csr.neighbours[part]
            rises = _rises(current, rows, neighbours) if csr.is_centred else -current.index_select(0, neighbours)
            previous.index_add_(0, rows.long(), rises.mul_(scale * values[part, None]))
        previous.addcmul_(diagonal[:, None], current, value=scale).add_(current, alpha=offset)
        if source is not None and factors is not None:
            previous.addcmul_(factors[k], source)
        previous, current = current, previous
    return previous, current


def gather(
    csr: CSR, values: Tensor | None, x: Tensor, out: Tensor, source: Tensor | None = None, factor: float = 1.0
) -> Tensor:
    """`out_i = Σ_slots value x_neighbour + factor source_i`, in out's dtype and a fixed order. No values mean ones.

    `out` is contiguous, and may be `source`.
    """
    terms = x.index_select(0, csr.neighbours).to(out.dtype)
    terms = terms if values is None else terms.mul_(values[:, None])
    if not terms.numel() or not out.numel():
        return out.zero_() if source is None else torch.mul(source, factor, out=out)
    sums = torch.segment_reduce(terms, "sum", offsets=csr.starts, unsafe=True)
    return out.copy_(sums) if source is None else torch.add(sums, source, alpha=factor, out=out)


def repeated(work: Callable[[], object], like: Tensor) -> Callable[[], object]:
    """For work that only calls `recur`, `gather` and the `cg_` functions, the same each time and on the same memory."""
    return work


def share_out(pair_of: Tensor, share: Tensor, merged: Tensor) -> Tensor:
    """For each listed entry, its share of the float64 number at its `pair_of`."""
    return merged.index_select(0, pair_of).mul_(share)


def sum_over_ends(ends: Tensor, x: Tensor) -> Tensor:
    """For each column of `ends`, the sum of x at its one or two nodes."""
    return x.index_select(0, ends.flatten()).view(ends.shape).sum(0)


def argsort(rows: Tensor) -> Tensor:
    """Of each row. Ties may come in any order."""
    return rows.argsort(1)


def edge_form(ends: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """`Σ_c (y_ic − y_jc)(x_ic − x_jc)` for each column `(i, j)` of `ends`."""
    out = x.new_empty(ends.shape[1])
    for part in _chunks(len(out), x.shape[1]):
        out[part] = _rises(y, *ends[:, part]).mul_(_rises(x, *ends[:, part])).sum(1)
    return out


def add_slot_form(csr: CSR, y: Tensor, x: Tensor, scale: float, out: Tensor) -> None:
    """Add `scale Σ_c y_ic (x_ic − x_jc)` to each slot, of row i and neighbour j."""
    for part in _chunks(len(out), x.shape[1]):
        rows = csr.rows[part]
        out[part].add_(_rises(x, rows, csr.neighbours[part]).mul_(y.index_select(0, rows)).sum(1), alpha=scale)


def column_dots(mass: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """`Σ_i mass_i y_ic x_ic` for each column, in float64."""
    return (mass[:, None] * y).mul_(x).sum(0, dtype=torch.float64)


def gram(mass: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """`yᵀ diag(mass) x` in float64, for widths that are multiples of 8."""
    return (y.T @ (mass[:, None] * x)).double()


def row_dots(y: Tensor, x: Tensor) -> Tensor:
    return torch.linalg.vecdot(y, x)


def cg_redirect(table: Tensor, x: Tensor, p: Tensor, z: Tensor) -> None:
    """`x += alpha p`, and then `p = z + beta p`. See `Row` for the table."""
    x.addcmul_(p, table[Row.ALPHA])
    torch.addcmul(z, p, table[Row.BETA], out=p)


def cg_length(table: Tensor, p: Tensor, q: Tensor) -> None:
    """Set alpha for `q = A p`, and add to the energy."""
    rho, curvature = table[Row.RHO], (p * q).sum(0)
    table[Row.ALPHA] = (rho / curvature).where((rho > table[Row.FLOOR]) & (curvature > 0), 0)
    table[Row.ENERGY].addcmul_(table[Row.ALPHA], rho)


def cg_descend(table: Tensor, r: Tensor, q: Tensor, scaling: Tensor) -> None:
    """`r −= alpha q`, and then `q = scaling r`, with a scaling for each row."""
    torch.mul(r.addcmul_(q, table[Row.ALPHA], value=-1), scaling[:, None], out=q)


def cg_turn(table: Tensor, r: Tensor, z: Tensor) -> None:
    """Set rho, `rᵀ r` and beta. A column that has rested starts on a fresh direction."""
    rho = (r * z).sum(0)
    table[Row.BETA] = (rho / table[Row.RHO]).where(table[Row.ALPHA] > 0, 0)
    table[Row.RHO], table[Row.SQUARED] = rho, (r * r).sum(0)


def _signs(codes: Tensor) -> Tensor:
    return 1 - 2 * (codes[:, :, None] >> torch.arange(8, device=codes.device) & 1).flatten(1).double()


def spread_signs(ends: Tensor, codes: Tensor, amounts: Tensor, num_nodes: int) -> Tensor:
    """`Bᵀ diag(amounts) Q` in float64, for the incidence matrix B. Each bit of an edge's `codes` is a sign of Q."""
    out = amounts.new_zeros(num_nodes, 8 * codes.shape[1])
    for part in _chunks(len(codes), out.shape[1]):
        currents = _signs(codes[part]).mul_(amounts[part, None])
        out.index_add_(0, ends[0, part].long(), currents).index_add_(0, ends[1, part].long(), currents, alpha=-1)
    return out


def gather_signs(ends: Tensor, codes: Tensor, x: Tensor) -> Tensor:
    """The adjoint of `spread_signs` in its amounts."""
    out = x.new_empty(len(codes))
    for part in _chunks(len(codes), x.shape[1]):
        out[part] = _rises(x, *ends[:, part]).mul_(_signs(codes[part])).sum(1)
    return out


def _slopes(shape: Tensor, ends: Tensor) -> Tensor:
    return _rises(shape, *ends).sign_()


def spread_slopes(ends: Tensor, shape: Tensor, weight: Tensor) -> Tensor:
    """`Bᵀ diag(weight) sign(B shape)` in float64."""
    out = torch.zeros_like(shape)
    for part in _chunks(len(weight), shape.shape[1]):
        currents = _slopes(shape, ends[:, part]).mul_(weight[part, None])
        out.index_add_(0, ends[0, part].long(), currents).index_add_(0, ends[1, part].long(), currents, alpha=-1)
    return out


def gather_slopes(ends: Tensor, shape: Tensor, x: Tensor) -> Tensor:
    """The adjoint of `spread_slopes` in its weights."""
    out = x.new_empty(ends.shape[1])
    for part in _chunks(len(out), x.shape[1]):
        out[part] = _rises(x, *ends[:, part]).mul_(_slopes(shape, ends[:, part])).sum(1)
    return out


def variation(ends: Tensor, weight: Tensor, u: Tensor) -> Tensor:
    """At each node, `Σ weight |u_i − u_j|` over the edges that start there."""
    out = torch.zeros_like(u)
    for part in _chunks(len(weight), u.shape[1]):
        out.index_add_(0, ends[0, part].long(), _rises(u, *ends[:, part]).abs_().mul_(weight[part, None]))
    return out


def dual_sweeps(
    csr: CSR, ends: Tensor, capacity: Tensor, huber: Tensor, mass: Tensor, flow: Tensor, u: Tensor, sweeps: int
) -> None:
    """Improve, in place, a dual flow of the TV prox and the u that it leaves. `capacity` and `huber` are per edge."""
    problem = capacity[:, None].to(u.dtype), huber[:, None].to(u.dtype), mass.to(u.dtype)
    flow[:], u[:] = graph_steps((ends[0].long(), ends[1].long()), *problem, flow, u, 3 * sweeps)


def grid_steps(
    lattice: Lattice,
    f: Tensor,
    mass: Tensor,
    lam: Tensor,
    huber: Tensor,
    ages: Tensor,
    state: tuple[Tensor, ...],
    count: int,
) -> None:
    """Go on with Nesterov's ascent, in place, in the channels whose `lam` is positive; `ages` counts their steps.

    `state` is the flow, the point ahead of it, and a weighted average of the signals met.
    """
    live, step = lam > 0, lattice.step(mass)
    flow, ahead, average, f, lam, huber, ages = (
        part[live].to(f.dtype) for part in (*state, f, lam, huber, ages[:, None])
    )
    for _ in range(count):
        u = f + lattice.divergence(ahead) / mass
        previous, flow = flow, lattice.ascend(ahead, u, step, lam, huber)
        ahead, average, ages = (
            flow + momentum(ages[:, None]) * (flow - previous),
            average.lerp(u, 2 / (ages + 2)),
            ages + 1,
        )
    for whole, part in zip(state, (flow, ahead, average), strict=True):
        whole[live] = part


def merge(edge_index: Tensor, num_nodes: int, directed: bool) -> Layout:
    """Find the distinct pairs of an int64 edge list."""
    tails, heads = edge_index
    low, high = (tails, heads) if directed else (tails.minimum(heads), tails.maximum(heads))
    loop, square = low == high, num_nodes * num_nodes
    keys, pair_of = torch.where(loop, square + low, low * num_nodes + high).unique(return_inverse=True)
    way = 2 * pair_of + (tails != low)
    counts = way.bincount(minlength=2 * len(keys))
    keys = keys[keys < square]
    ends = torch.stack([keys // max(num_nodes, 1), keys % max(num_nodes, 1)]).int()
    share = torch.where(counts[way ^ 1] > 0, 0.5, 1.0).float()
    return Layout(ends, torch.where(loop, len(keys) + low, pair_of), share, counts[way].float())


def _csr(rows: Tensor, neighbours: Tensor, edges: Tensor, num_nodes: int) -> CSR:
    rows, order = rows.sort(stable=True)
    starts = torch.searchsorted(rows, torch.arange(num_nodes + 1, device=rows.device), out_int32=True)
    return CSR(starts, neighbours[order], edges[order])


def compress(ends: Tensor, num_nodes: int, both_ways: bool) -> CSR:
    """Give each edge a slot at its first end, and with `both_ways` at its second too."""
    edges = torch.arange(ends.shape[1], dtype=torch.int32, device=ends.device)
    if both_ways:
        ends, edges = torch.cat([ends, ends.flip(0)], 1), edges.repeat(2)
    return _csr(ends[0], ends[1], edges, num_nodes)


def label_components(ends: Tensor, weight: Tensor, num_nodes: int) -> tuple[Tensor, int]:
    """Label the components along positive weights, in order of their first node, and count them."""
    ends = ends[:, weight > 0].long()
    root = torch.arange(num_nodes, device=ends.device)
    while ends.shape[1]:
        root.scatter_reduce_(0, ends.amax(0), ends.amin(0), "amin")
        for _ in range(num_nodes.bit_length()):
            root = root[root]
        ends = root[ends]
        ends = ends[:, ends[0] != ends[1]]
    roots, labels = root.unique(return_inverse=True)
    return labels, len(roots)


def symmetrize(stack: Tensor, diagonal: Tensor) -> tuple[Tensor, float]:
    """The symmetric part of each matrix with another diagonal, and the largest difference of two mirrored entries."""
    out = stack / 2 + stack.mT / 2
    out.diagonal(0, 1, 2).copy_(diagonal)
    return out.contiguous(), float((stack - stack.mT).max())


def matrix_form(y: Tensor, x: Tensor) -> Tensor:
    """`½ Σ_c (y_ic − y_jc)(x_ic − x_jc)` for all i and j, of stacks `(B, n, columns)`."""
    out = x.new_zeros(*x.shape[:2], x.shape[1])
    for left, right in zip(y[..., None].unbind(2), x[..., None].unbind(2), strict=True):
        out.addcmul_(left - left.mT, right - right.mT, value=0.5)
    return out


def label_matrices(stack: Tensor, mask: Tensor | None) -> tuple[Tensor, int]:
    """`label_components` of a stack of symmetric matrices, for the nodes of a `(B, n)` mask."""
    count, n = stack.shape[:2]
    root, previous = torch.arange(n, dtype=torch.int32, device=stack.device).repeat(count, 1), None
    while previous is None or not torch.equal(root, previous):
        previous, root = root, root.minimum(root[:, None].where(stack > 0, n).amin(2))
        root = root.gather(1, root.long())
    root = root + n * torch.arange(count, device=stack.device)[:, None]
    roots, labels = (root.flatten() if mask is None else root[mask]).unique(return_inverse=True)
    return labels, len(roots)


def breadth_first(csr: CSR) -> tuple[Tensor, Tensor]:
    """An order that keeps neighbours close in memory, and a depth that changes by at most 1 along an edge.

    Both only serve speed. A search is sequential, so this back end keeps the order and gives depth 0.
    """
    order = torch.arange(csr.num_nodes, device=csr.starts.device)
    return order, torch.zeros_like(order)


def renumber(csr: CSR, order: Tensor, position: Tensor) -> CSR:
    """The CSR in which node `order[i]` is called i; `position` is the inverse of `order`."""
    position = position.int()
    return _csr(position[csr.rows], position[csr.neighbours], csr.edges, csr.num_nodes)


def fill_slots(csr: CSR, weight: Tensor, row_scale: Tensor, dtype: torch.dtype) -> Tensor:
    """For each slot, its edge's weight times its row's scale."""
    return (weight[csr.edges] * row_scale[csr.rows]).to(dtype)


def eigh(stacks: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Decompose several stacks of small symmetric matrices."""
    return [torch.linalg.eigh(stack) for stack in stacks]


def _distance_blocks(points: Tensor, member: Tensor | None) -> Iterator[tuple[slice, slice, Tensor, Tensor]]:
    """Yield `(rows, columns, squared distances, blur)`; `inf` from a point to itself and to other members.

    Distances come from one matrix product, and err on the low side: among nearby points, by up to their row's `blur`.
    """
    n, rounding = len(points), 4 * (points.shape[1] + 2) * torch.finfo(points.dtype).eps
    points = points - points.median(0).values
    squares, ones = points.square().sum(1, keepdim=True) * (1 - rounding), points.new_ones(n, 1)
    left, right = torch.cat([-2 * points, squares, ones], 1), torch.cat([points, ones, squares], 1)
    for rows in _chunks(n, max(n // 4 if member is None else int(member.bincount().max()), 8192)):
        low, high = 0, n
        if member is not None:
            low, high = torch.searchsorted(member, torch.stack([member[rows][0], member[rows][-1] + 1])).tolist()
        distances = left[rows] @ right[low:high].T
        distances.diagonal(rows.start - low).fill_(torch.inf)
        if member is not None:
            distances.masked_fill_(member[rows, None] != member[low:high], torch.inf)
        yield rows, slice(low, high), distances, 4 * rounding * squares[rows, 0]


def _sharpen(distances: Tensor, is_blurred: Tensor, queries: Tensor, points: Tensor) -> None:
    """Take those rows of a block again, from differences."""
    exact = torch.cdist(queries[is_blurred], points, compute_mode="donot_use_mm_for_euclid_dist").square_()
    distances[is_blurred] = exact.masked_fill_(distances[is_blurred] == torch.inf, torch.inf)


def nearest(points: Tensor, k: int, member: Tensor | None) -> Tensor:
    """The `k < n` nearest other rows of each float64 row, nearest first; −1 where its member runs out.

    `member` is sorted.
    """
    found = torch.full((len(points), k), -1, device=points.device)
    for rows, columns, distances, blur in _distance_blocks(points, member) if k else ():
        best = distances.topk(count := min(k + 1, distances.shape[1]), largest=False)
        is_unsure = (best.values.diff() <= blur[:, None]) & (blur[:, None] > _SHARPNESS * best.values[:, 1:])
        if is_unsure.any():
            _sharpen(distances, is_unsure.any(1), points[rows], points[columns])
            best = distances.topk(count, largest=False)
        found[rows, :count] = torch.where(best.values.isfinite(), best.indices + columns.start, -1)[:, :k]
    return found


def within(points: Tensor, radius: float, member: Tensor | None) -> Tensor:
    """`(2, m)` pairs `i < j` of one member: all within `radius`, and perhaps some a rounding error beyond."""
    pairs = []
    for rows, columns, distances, blur in _distance_blocks(points, member):
        if (is_blurred := blur > 1e-3 * radius**2).any():
            _sharpen(distances, is_blurred, points[rows], points[columns])
        i, j = (distances < radius**2 * (1 + 1e-12)).triu(rows.start - columns.start + 1).nonzero().T
        pairs.append(torch.stack([i + rows.start, j + columns.start]))
    return torch.cat(pairs, 1)
