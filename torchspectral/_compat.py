"""Stepping outside autograd, `torch.func` and `torch.compile`, for work on indices and raw memory."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

P = ParamSpec("P")
R = TypeVar("R")


@contextmanager
def untracked() -> Iterator[None]:
    """Make ordinary tensors, which kernels can read and which may be cached beyond the current transform."""
    with torch._C._DisableFuncTorch(), torch.inference_mode(False), torch.no_grad():
        yield


def raw(tensor: Tensor) -> Tensor:
    """The values behind a tensor; under `vmap`, those of all samples. Use it inside `untracked`."""
    return torch.func.debug_unwrap(tensor).detach()


def is_transformed(tensor: Tensor) -> bool:
    """Whether `torch.func` or forward mode has hold of the tensor."""
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return True
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def is_under_func_grad(tensor: Tensor) -> bool:
    """Whether reverse mode of `torch.func` has hold of the tensor, at any depth of nesting."""
    if not torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return False
    return tensor.requires_grad or is_under_func_grad(torch.func.debug_unwrap(tensor, recurse=False))


def is_tracked(tensor: Tensor) -> bool:
    """Whether any kind of derivative, or `vmap`, may pass through the tensor."""
    return (tensor.requires_grad and torch.is_grad_enabled()) or is_transformed(tensor)


def value_range(tensor: Tensor) -> tuple[float, float]:
    """The least and the greatest entry of a non-empty tensor; both are NaN if any entry is."""
    with torch._C._DisableFuncTorch():
        low, high = raw(tensor).aminmax()
        return low.item(), high.item()


def vjp(function: Callable[..., Any], *point: Tensor) -> tuple[Any, Callable[..., Any]]:
    """`torch.func.vjp`, which also runs under checkpointing. It refuses hooks on saved tensors, so they step aside."""

    def unhooked(call: Callable[..., Any], *args: Any) -> Any:
        if (hooks := torch._C._autograd._top_saved_tensors_default_hooks(True)) is None:
            return call(*args)
        torch._C._autograd._pop_saved_tensors_default_hooks()
        try:
            return unhooked(call, *args)
        finally:
            torch._C._autograd._push_saved_tensors_default_hooks(*hooks)

    result, pull = unhooked(torch.func.vjp, function, *point)
    return result, functools.partial(unhooked, pull)


def eager(function: Callable[P, R]) -> Callable[P, R]:
    """Run outside `torch.compile` and autocast. Importing the compiler takes a second, so that is left to its users."""
    disabled = torch._disable_dynamo(function)

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        with torch._C._DisableAutocast():
            return (disabled if "torch._dynamo" in sys.modules else function)(*args, **kwargs)

    return run
