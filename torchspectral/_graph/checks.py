"""Argument checks. Each error names the argument and the offending value."""

import functools
import math
import numbers
import operator
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._compat import raw, untracked, value_range

Scalar = float | Tensor
MAX_RESULT_ENTRIES = 2**31
HOST = torch.device("cpu")


def _from_numbers(name: str, value: Any) -> Tensor:
    """Python's floats take the default dtype, as in `torch.tensor`, unless that would turn some into 0 or inf."""
    try:
        exact = torch.from_numpy(np.array(value, order="C"))
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a tensor or an array of numbers, got {type(value).__name__}") from None
    if hasattr(value, "__array__") or not exact.is_floating_point():
        return exact
    rounded = exact.to(torch.get_default_dtype())
    return rounded if torch.allclose(rounded.to(exact.dtype), exact, 1e-2, 0, True) else exact


def tensor(name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """A real, dense tensor on `device`. Arrays and lists are converted; a tensor is never moved."""
    if not isinstance(value, Tensor):
        value = _from_numbers(name, value)
        is_narrowed = value.dtype == torch.float64 and device is not None and not has_float64(device)
        value = (value.float() if is_narrowed else value).to(device)
    if value.is_complex() or value.layout != torch.strided:
        raise TypeError(f"{name} must be real and dense, got {value.dtype} with layout {value.layout}")
    if device is not None and value.device != device:
        raise ValueError(f"{name} is on {value.device} but the graph is on {device}")
    if value.dtype in (torch.uint16, torch.uint32, torch.uint64):  # torch has next to no arithmetic for these.
        signed = value.long()
        return value.double() if signed.numel() and value_range(signed)[0] < 0 else signed
    return value


def float_dtype(values: Tensor) -> torch.dtype:
    """The type of results that are computed from these values."""
    return values.dtype if values.is_floating_point() else torch.get_default_dtype()


def index_tensor(name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """Integers, which may have come as whole floats."""
    value = tensor(name, np.array(value) if isinstance(value, list | tuple) else value, device)
    if value.numel() and value.dtype == torch.bool:
        raise TypeError(f"{name} must hold integers, got {value.dtype}")
    if not value.is_floating_point():
        return value
    if value.numel() and value_range(value.frac()) != (0, 0):
        raise TypeError(f"{name} must hold integers, got {value.dtype} with entries that are not whole")
    if value.numel() and value_range(value.abs())[1] >= 2 / torch.finfo(value.dtype).eps:
        raise TypeError(f"{name} must hold integers, got {value.dtype}, which has rounded numbers this large")
    return value.long()


def is_tuple_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, tuple) and len(entry) == 2 for entry in value)


def node_pairs(name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """`(2, m)`, from that shape or `(m, 2)`. Of 2 × 2, a tensor has a pair in each column, as in PyG."""
    pairs = index_tensor(name, value, device)
    if is_tuple_list(value):
        return pairs.reshape(-1, 2).T
    if pairs.dim() != 2 or 2 not in pairs.shape:
        raise ValueError(f"{name} must have shape (2, m) or (m, 2), got {tuple(pairs.shape)}")
    if pairs.shape == (2, 2) and not isinstance(value, Tensor) and pairs[0, 1] != pairs[1, 0]:
        raise ValueError(
            f"{name} is 2 × 2, which is ambiguous: its pairs may be the rows or the columns. Pass a list of tuples, "
            "or a tensor with a pair in each column"
        )
    return pairs if len(pairs) == 2 else pairs.T


def in_range(
    name: str, values: Tensor, low: float = -math.inf, high: float = math.inf, strict: bool = False
) -> tuple[float, float]:
    """Every entry is finite and in `[low, high]`; with `strict`, above `low`. Returns the least and the greatest."""

    def valid(value: Any) -> Any:
        return (abs(value) < math.inf) & ((value > low) if strict else (value >= low)) & (value <= high)

    if not values.numel():
        return 0, 0
    if all(map(valid, extremes := value_range(values))):
        return extremes
    with untracked():
        entries = raw(values).cpu().double()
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
        return torch.full((), value, dtype=torch.float64, device=device)
    if isinstance(value, list | tuple) and any(isinstance(entry, Tensor) for entry in value):
        value = torch.stack(torch.broadcast_tensors(*(hyperparameter(name, entry, device) for entry in value)))
    elif isinstance(value, numbers.Real | list | tuple):
        value = np.asarray(value, float)
    value = tensor(name, value)
    value = value.cpu() if device == HOST else value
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
    return float(scalar(name, value, HOST, low, high, strict).detach())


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


@functools.cache
def has_float64(device: torch.device) -> bool:
    """Apple's MPS has none."""
    try:
        torch.empty(1, dtype=torch.float64, device=device)
    except TypeError:
        return False
    return True
