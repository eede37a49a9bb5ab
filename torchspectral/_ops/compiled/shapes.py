"""The shapes and types of a recorded call's results. A string names a size that only values can tell."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._graph.call import FUNCTIONS, Call
from ..._graph.checks import float_dtype

Shape = tuple[Any, ...]
Results = list[tuple[Shape, torch.dtype]]
Rule = Callable[[Any], Results]
"""It gets the call's arguments as attributes."""


class Outline(NamedTuple):
    """Of a graph. `members` leads a result for each member of a batch."""

    nodes: Shape
    edges: Any
    members: Shape
    dtype: torch.dtype


_signature = cache(inspect.signature)


def named(call: Call) -> Any:
    bound = _signature(FUNCTIONS[call.name]).bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    return SimpleNamespace(**bound.arguments)


def _shape(value: Any) -> Shape:
    """Of a tensor, or of nested lists."""
    if isinstance(value, list):
        return len(value), *(_shape(value[0]) if value else ())
    return tuple(getattr(value, "shape", ()))


def _is_two(size: Any) -> bool:
    """Asking a symbolic size would restrict it."""
    return isinstance(size, int) and size == 2


def count_pairs(pairs: Any) -> Any:
    rows, columns = shape if len(shape := _shape(pairs)) == 2 else (2, "edges")
    return rows if _is_two(columns) or rows != 2 else columns


def _of_nodes(nodes: Shape, dtype: torch.dtype, batch: Any = None, edges: Any = "edges") -> Outline:
    return Outline(tuple(nodes), edges, tuple(nodes[:-1]) if batch is None else ("members",), dtype)


def outline(g: Any) -> Outline:
    if not isinstance(g, Call):
        shape, is_real = _shape(g), isinstance(g, Tensor) and g.is_floating_point()
        is_listed = len(shape) < 2 or (len(shape) == 2 and _is_two(shape[0]) != _is_two(shape[1]))
        if not is_listed and (len(shape) > 2 or ((is_real or shape[0] != 2) and shape[0] == shape[1])):
            return _of_nodes(shape[:-1], g.dtype if is_real else torch.get_default_dtype())
        return Outline(("nodes",), count_pairs(g), (), torch.get_default_dtype())
    a = named(g)
    match g.name:
        case "Grid":
            return Outline(tuple(a.shape), "edges", (), torch.get_default_dtype())
        case "stored_matrices":
            dtype = getattr(torch, a.dtype.removeprefix("torch."))
            return _of_nodes(a.shape, dtype if dtype.is_floating_point else torch.get_default_dtype())
        case "gaussian_graph" | "knn_graph" | "radius_graph" | "cloud_graph":
            return _of_nodes(
                a.x.shape[:-1], float_dtype(a.x), a.batch, a.weight.shape[0] if "weight" in vars(a) else "edges"
            )
        case "add_self_loops" | "density_normalize":
            return outline(a.g)._replace(edges="edges")
    nodes, edges, members, dtype = outline(g.args[0])
    if g.name == "stored_graph":
        nodes, members = tuple(a.shape), tuple(a.shape[:-1])
    elif getattr(a, "num_nodes", None) is not None and len(nodes) == 1:
        nodes = (a.num_nodes,) if not isinstance(a.num_nodes, Tensor) else ("nodes",)
    elif isinstance(nodes[0], str):
        sized = [part for name in ("x", "batch", "mask") if _shape(part := getattr(a, name, None))]
        nodes = _shape(sized[0])[:1] if sized else nodes
    members = members if a.batch is None or len(nodes) > 1 else ("members",)
    return Outline(nodes, edges, members, float_dtype(a.weight) if isinstance(a.weight, Tensor) else dtype)


def signal(g: Any, x: Any) -> tuple[Shape, torch.dtype]:
    entry = x
    while isinstance(entry, list) and entry:
        entry = entry[0]
    if isinstance(entry, float):
        return _shape(x), torch.get_default_dtype()
    return _shape(x), x.dtype if isinstance(x, Tensor) and x.is_floating_point() else outline(g).dtype


def like(name: str) -> Rule:
    """One result, like that signal."""
    return lambda a: [signal(a.g, getattr(a, name))]


def per_node(*names: str) -> Rule:
    """One result in the graph's type, with those sizes after the nodes."""
    return lambda a: [((*outline(a.g).nodes, *(getattr(a, name) for name in names)), outline(a.g).dtype)]


def edges(a: Any) -> Results:
    _, count, _, dtype = outline(a.g)
    return [((2, count), torch.int64), ((count,), dtype)]


def blank(a: Any) -> Results:
    nodes = outline(a.g).nodes
    return [((nodes[0] if len(nodes) == 1 else math.prod(nodes), 0), torch.bool)]


def states(a: Any) -> Results:
    shape, dtype = signal(a.g, a.u0)
    return [((a.steps + 1, *shape), dtype)]


def flow(a: Any) -> Results:
    """The last state, the ratios, and perhaps a subgradient."""
    (shape, dtype), (nodes, _, members, _) = signal(a.g, a.u0), outline(a.g)
    lead = len(nodes) if members or shape[: len(nodes)] == nodes else 1
    ratios = (*members, a.steps + 1, *shape[lead:])
    return [(shape, dtype), (ratios, dtype)] + [(shape, dtype)] * getattr(a, "return_subgradient", False)


def eigenpairs(a: Any) -> Results:
    nodes, _, members, dtype = outline(a.g)
    return [((*members, a.k), dtype), ((*nodes, a.k), dtype)]


def resistances(a: Any) -> Results:
    return [((outline(a.g).edges if a.pairs is None else count_pairs(a.pairs),), outline(a.g).dtype)]


def scores(a: Any) -> Results:
    (shape, dtype), lead = signal(a.g, a.labels), len(outline(a.g).nodes)
    has_columns = len(shape) == lead + 1 and (getattr(a.labels, "dtype", dtype).is_floating_point or shape[-1] > 1)
    return [(shape if has_columns else (*shape[:lead], "classes" if a.num_classes is None else a.num_classes), dtype)]
