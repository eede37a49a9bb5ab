"""Argument checks. Each error names the argument and the offending value."""

import math
import numbers
import operator
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .tracing import raw, untracked, value_range

Scalar = float | Tensor
MAX_RESULT_ENTRIES = 2**31


def tensor(name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """A real, dense tensor on `device`. Arrays and lists are converted; a tensor is never moved."""
    if not isinstance(value, Tensor):
        try:
            dtype = None if isinstance(value, np.ndarray) else torch.get_default_dtype()
            value = torch.from_numpy(np.array(value, order="C"))
        except (TypeError, ValueError):
            raise TypeError(f"{name} must be a tensor or an array of numbers, got {type(value).__name__}") from None
        value = value.to(device, dtype if value.is_floating_point() else None)
    if value.is_complex() or value.layout != torch.strided:
        raise TypeError(f"{name} must be real and dense, got {value.dtype} with layout {value.layout}")
    if device is not None and value.device != device:
        raise ValueError(f"{name} is on {value.device} but the graph is on {device}")
    return value


def index_tensor(name: str, value: Any, device: torch.device | None = None) -> Tensor:
    value = tensor(name, value, device)
    if value.numel() and (value.is_floating_point() or value.dtype == torch.bool):
        raise TypeError(f"{name} must hold integers, got {value.dtype}")
    return value


def in_range(name: str, values: Tensor, low: float = -math.inf, high: float = math.inf, strict: bool = False) -> None:
    """Every entry is finite and in `[low, high]`; with `strict`, above `low`."""

    def valid(value: Any) -> Any:
        return (abs(value) < math.inf) & ((value > low) if strict else (value >= low)) & (value <= high)

    if values.numel() == 0 or all(map(valid, value_range(values))):
        return
    with untracked():
        entries = raw(values).double()
        where = tuple((~valid(entries)).nonzero()[0].tolist())
        found = f"{name}{list(where)} is" if where else "got"
        rules = ["finite"] if values.is_floating_point() else []
        rules += [f"{'above' if strict else 'at least'} {low}"] * (low > -math.inf)
        rules += [f"at most {high}"] * (high < math.inf)
        raise ValueError(f"{name} must be {' and '.join(rules)}; {found} {entries[where].item():.12g}")


def hyperparameter(
    name: str, value: Any, device: torch.device, low: float = -math.inf, high: float = math.inf, strict: bool = False
) -> Tensor:
    """Numbers in range, as a differentiable float64 tensor."""
    if isinstance(value, float | int) and low < value < high:
        return torch.tensor(value, dtype=torch.float64, device=device)
    if isinstance(value, list | tuple) and any(isinstance(entry, Tensor) for entry in value):
        value = torch.stack(torch.broadcast_tensors(*(hyperparameter(name, entry, device) for entry in value)))
    elif isinstance(value, numbers.Real | list | tuple):
        value = np.asarray(value, float)
    value = tensor(name, value)
    in_range(name, value, low, high, strict)
    return value.to(device, torch.float64)


def scalar(
    name: str, value: Any, device: torch.device, low: float = -math.inf, high: float = math.inf, strict: bool = False
) -> Tensor:
    value = hyperparameter(name, value, device, low, high, strict)
    if value.numel() != 1:
        raise ValueError(f"{name} must be a single number, got shape {tuple(value.shape)}")
    return value.reshape(())


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, strict: bool = False) -> float:
    """A `scalar` whose derivative is not wanted."""
    if isinstance(value, float) and low < value < high:
        return value
    return float(scalar(name, value, torch.device("cpu"), low, high, strict).detach())


def tolerance(tol: float | None, default: float) -> float:
    return default if tol is None else number("tol", tol, 0, 1, strict=True)


def integer(name: str, value: Any, low: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < low:
        raise ValueError(f"{name} must be at least {low}, got {value}")
    return operator.index(value)


def affordable(name: str, count: int, entries: int) -> None:
    """`count` results of that many entries each."""
    if count * entries > MAX_RESULT_ENTRIES:
        raise ValueError(f"{name} is too large: {count} × {entries} numbers are over the limit of 2**31")


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
