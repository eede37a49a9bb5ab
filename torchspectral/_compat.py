"""Every use of a private part of torch or numba. Check this file first on an upgrade.

Most of it steps outside autograd, `torch.func` and `torch.compile`, for work on indices and raw memory.
"""

import ctypes
import functools
import hashlib
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import numba
import torch
from torch import Tensor
from torch.autograd import forward_ad


def _private(name: str, otherwise: Any) -> Any:
    """What stands in for a missing part is slower, or serves fewer transforms."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return otherwise


@contextmanager
def _without_autocast() -> Iterator[None]:
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


OPENMP_FORK = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
"""Starts a function on torch's own OpenMP team. Windows has none."""
_is_wrapped = _private(
    "torch._C:_functorch.is_functorch_wrapped_tensor", lambda x: torch.func.debug_unwrap(x, recurse=False) is not x
)
is_func_active = _private("torch._C:_are_functorch_transforms_active", lambda: _is_wrapped(torch.empty(0)))
_DisableFuncTorch = _private("torch._C:_DisableFuncTorch", nullcontext)
_DisableAutocast = _private("torch._C:_DisableAutocast", _without_autocast)
_BelowAutograd = _private("torch._C:_AutoDispatchBelowADInplaceOrView", nullcontext)
_set_grad_enabled = _private("torch._C:_set_grad_enabled", torch.set_grad_enabled)
_is_jit_tracing = _private("torch._C:_is_tracing", bool)
_is_zero_tensor = _private("torch:Tensor._is_zerotensor", lambda _: False)
_disable_dynamo = _private("torch:_disable_dynamo", torch.compiler.disable)
_disable_modes = _private("torch.utils._python_dispatch:_disable_current_modes", nullcontext)
_transforms = _private("torch._functorch.eager_transforms", None)
_CacheFile: Any = _private("numba.core.caching:IndexDataCacheFile", object)


def map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map_tensors(function, part) for part in value)
    if type(value) is dict:
        return {key: map_tensors(function, part) for key, part in value.items()}
    return function(value) if isinstance(value, Tensor) else value


class untracked(ContextDecorator):
    """Make ordinary tensors, which kernels can read and which may be cached beyond the current transform.

    Small calls enter it a dozen times, so it does only what the current modes ask for.
    """

    def _recreate_cm(self) -> "untracked":
        return untracked()

    def __enter__(self) -> None:
        self._was_recording, self._guards = torch.is_grad_enabled(), None
        if is_func_active() or torch.is_inference_mode_enabled():
            self._guards = ExitStack()
            self._guards.enter_context(_DisableFuncTorch())
            self._guards.enter_context(torch.inference_mode(False))
        _set_grad_enabled(False)

    def __exit__(self, *_: object) -> None:
        if self._guards is not None:
            self._guards.close()
        _set_grad_enabled(self._was_recording)


@contextmanager
def keepable() -> Iterator[None]:
    """Make tensors that can take part in training later, even under `inference_mode`."""
    is_recording = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_recording):
        yield


def raw(tensor: Tensor) -> Tensor:
    """The values behind a tensor; under `vmap`, those of all samples. Use it inside `untracked`."""
    return torch.func.debug_unwrap(tensor).detach()


def is_transformed(tensor: Tensor) -> bool:
    """Whether `torch.func` or forward mode has hold of the tensor."""
    if _is_wrapped(tensor):
        return True
    return getattr(forward_ad, "_current_level", 0) >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def is_under_func_grad(tensor: Tensor) -> bool:
    """Whether reverse mode of `torch.func` has hold of the tensor, at any depth of nesting."""
    if not _is_wrapped(tensor):
        return False
    return tensor.requires_grad or is_under_func_grad(torch.func.debug_unwrap(tensor, recurse=False))


def is_tracked(tensor: Tensor) -> bool:
    """Whether any kind of derivative, or `vmap`, may pass through the tensor."""
    return (tensor.requires_grad and torch.is_grad_enabled()) or is_transformed(tensor)


def value_range(tensor: Tensor) -> tuple[float, float]:
    """The least and the greatest entry of a non-empty tensor; both are NaN if any entry is."""
    with _DisableFuncTorch():
        low, high = raw(tensor).aminmax()
        # Each read makes a device wait.
        return (low.item(), high.item()) if low.is_cpu else tuple(torch.stack([low, high]).tolist())


def vjp(function: Callable[..., Any], *point: Tensor) -> tuple[Any, Callable[..., Any]]:
    """`torch.func.vjp`. That refuses the hooks of checkpointing, so plain autograd does the work where it can."""
    if is_func_active() or torch.is_inference_mode_enabled() or any(map(is_transformed, point)):
        return torch.func.vjp(function, *point)[:2]

    @contextmanager
    def recording() -> Iterator[None]:
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved):
            yield

    with recording():
        inputs = [x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in point]
        result = function(*inputs)

    def pull(grads: Any) -> tuple[Tensor, ...]:
        outputs, grads = (part if isinstance(part, tuple) else (part,) for part in (result, grads))
        if not outputs[0].requires_grad:
            return tuple(map(torch.zeros_like, inputs))
        with recording():
            return torch.autograd.grad(outputs, inputs, grads, create_graph=True, materialize_grads=True)

    return result, pull


def eager[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run outside `torch.compile` and autocast. Importing the compiler takes a second, so that is left to its users."""

    @functools.wraps(function)
    def plain(*args: P.args, **kwargs: P.kwargs) -> R:
        if _is_jit_tracing():
            raise RuntimeError("torch.jit.trace would freeze this graph's results; use torch.export or torch.compile")
        if torch.compiler.is_exporting():
            raise RuntimeError(
                f"torch.export cannot record this call of {function.__qualname__}. It takes the layers and the "
                "functions under them, with tensors, Python numbers and strings as arguments"
            )
        with _DisableAutocast():
            return function(*args, **kwargs)

    disabled = _disable_dynamo(plain)

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        return (disabled if "torch._dynamo" in sys.modules else plain)(*args, **kwargs)

    return run


def is_traced() -> bool:
    """Whether a compiler is recording. Under `torch.func` or forward mode it must not: operators would give zeros."""
    if not (torch.compiler.is_dynamo_compiling() or torch.compiler.is_exporting()):
        return False
    return not is_func_active() and not is_forward_mode_active()


def is_forward_mode_active() -> bool:
    return getattr(forward_ad, "_current_level", -1) >= 0


@contextmanager
def autograd_restored() -> Iterator[None]:
    """Inside a registered operator, which torch runs below autograd and beside the compiler's checks."""
    keys, excluded = torch._C.DispatchKey, torch._C._dispatch_tls_local_exclude_set()
    for key in (keys.AutogradFunctionality, keys.AutogradOther, keys.AutogradNestedTensor, keys.ADInplaceOrView):
        excluded = excluded.remove(key)
    guard = torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded)
    with guard, _disable_modes(), torch.enable_grad():
        yield


def is_forward_mode_nested() -> bool:
    return getattr(_transforms, "JVP_NESTING", 0) > 1


def below_autograd[R](forward: Callable[..., R]) -> Callable[..., R]:
    """Solvers make thousands of small torch calls, each quicker without the bookkeeping of views and versions."""

    @functools.wraps(forward)
    def run(*args: Any) -> R:
        # Forward mode may hand over zero tensors that have no memory for a kernel to read.
        args = tuple(
            torch.zeros(a.shape, dtype=a.dtype, device=a.device) if isinstance(a, Tensor) and _is_zero_tensor(a) else a
            for a in args
        )
        with _BelowAutograd():
            return forward(*args)

    return run


class _FilePerKey(_CacheFile):
    """Names each entry after its key. numba numbers them, and two workers then swap each other's signatures."""

    salt: bytes

    def _name(self, key: Any) -> str:
        digest = hashlib.sha256(repr((key, self._source_stamp, numba.__version__)).encode() + self.salt)
        return self._data_name(int(digest.hexdigest()[:16], 16))

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), data)

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))


def cache_on_disk(kernel: Any, salt: bytes) -> None:
    """Cache a numba kernel until its file or `salt` changes, unless no cache folder is writable."""
    if not hasattr(_CacheFile, "_data_name"):
        return
    with suppress(RuntimeError, AttributeError):
        kernel.enable_caching()
        kernel._cache._cache_file.__class__ = _FilePerKey
        kernel._cache._cache_file.salt = salt
