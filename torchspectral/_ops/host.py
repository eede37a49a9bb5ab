"""Calls that make one trip to the host: all on a device without float64, and solvers on small graphs."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._compat import eager
from .._graph import Graph
from .._graph.checks import HOST, has_float64
from .._kernels import kernels_for, thresholds_for

_FREE_COLUMNS = 16


def public[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """What a user calls. Our methods need float64, so where a device has none the host computes."""
    return _routed(function, lambda *_: False)


def iterative[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`public`, for a solver that takes a graph and then a signal or a number of vectors."""
    names = list(inspect.signature(function).parameters)[:2]

    def is_small(args: tuple, kwargs: dict) -> bool:
        g, columns = (*args, *(kwargs.get(name) for name in names[len(args) :]), None)[:2]
        if type(g) is Graph:
            like, nodes, edges = g.edge_index, g.num_nodes, g.num_edges
        elif isinstance(g, Tensor) and g.dim() == 2 and not g.is_floating_point():
            like, nodes, edges = g, g.numel() // 2, g.numel() // 2
        else:
            return False
        if any(value.device != like.device for value in (*args, *kwargs.values()) if _has_axes(value)):
            return False  # The function will say so.
        if not isinstance(columns, int):
            columns = columns.numel() // max(nodes, 1) if isinstance(columns, Tensor) else 1
        return (nodes + edges) * max(columns / _FREE_COLUMNS, 1) <= thresholds_for(kernels_for(like)).host_entries

    return _routed(function, is_small)


def _has_axes(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dim() > 0


def _routed[**P, R](function: Callable[P, R], is_small: Callable[[tuple, dict], bool]) -> Callable[P, R]:
    @eager
    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        device = _device_of((*args, *kwargs.values()))
        if device is None or (has_float64(device) and not is_small(args, kwargs)):
            return function(*args, **kwargs)
        given = {name: moved(value, HOST, device) for name, value in kwargs.items()}
        return moved(function(*moved(args, HOST, device), **given), device, HOST)

    return run


def _device_of(values: tuple) -> torch.device | None:
    """Of the first value that is not on the host."""
    for value in values:
        if isinstance(value, Tensor):
            if not value.is_cpu:
                return value.device
        elif isinstance(value, Graph) and value.device != HOST:
            return value.device
        elif hasattr(value, "_fields") and (device := _device_of(value)):
            return device
        if getattr(value, "_device", HOST) != HOST:
            return value._device
    return None


def moved(value: Any, target: torch.device, source: torch.device) -> Any:
    """A function goes on working on `source`. An object with a `_device` stays, and sends its results there."""
    if isinstance(value, Tensor):
        return (value.float() if value.dtype == torch.float64 and not has_float64(target) else value).to(target)
    if isinstance(value, Graph):
        if target == HOST:
            return value._on_host()
        return (value.to(torch.float32) if value.dtype == torch.float64 else value).to(target)
    if isinstance(value, tuple | list):
        parts = (moved(part, target, source) for part in value)
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    if hasattr(value, "_device"):
        if target != HOST:
            value._device = target
    elif callable(value):
        return lambda *args: moved(value(*moved(args, source, target)), target, source)
    return value
