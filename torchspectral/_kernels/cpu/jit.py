"""Compilation and threading of numba kernels."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ..._compat import OPENMP_FORK, cache_on_disk

Array = np.ndarray
WORK_PER_CALL = 10**8
"""Long kernels return to Python after about so many multiply-adds, which lets Ctrl-C through."""
_MIN_WORK_PER_THREAD = 100_000

# Kernels run on torch's own OpenMP team. Its threads spin for milliseconds after every torch operation,
# and a second pool that competes with them runs three times slower. Runtimes without this entry point
# (Windows) get one thread.
binding.add_symbol("torchspectral_fork", ctypes.cast(OPENMP_FORK or 1, ctypes.c_void_p).value)

# Kernels never allocate, so they can do without reference counts, which threads would fight over.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# numba notices edits only in a kernel's own file, so the files that all kernels use go in the key too.
_SHARED = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "lanes.py"))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and cache on disk if any cache folder is writable."""
    compiled = numba.njit(**_OPTIONS)(function)
    cache_on_disk(compiled, _SHARED)
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels of the same file call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper of an inner loop, where passing its arrays would cost more than its work."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def threads_for(work: int) -> int:
    """How many threads repay their start for about `work` multiply-adds."""
    return max(1, min(torch.get_num_threads(), work // _MIN_WORK_PER_THREAD)) if OPENMP_FORK else 1


def threaded(function: Callable[..., None]) -> Any:
    """Turn `function(part, parts, args)` into `run(parts, args)`, which runs the parts side by side.

    Only kernels can call the result. The function must not raise, and `args` is a tuple.
    """
    body = helper(function)

    @intrinsic
    def run(typing: Any, parts: Any, args: Any) -> Any:
        body_type = typing.resolve_value_type(body)
        signature = body_type.get_call_type(typing, (types.intp, types.intp, args), {})

        def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
            compiled = body.overloads[signature.args]
            context.add_linking_libs([compiled.library])
            _emit_fork(context, builder, compiled.fndesc, signature, *values)

        return types.void(types.intp, args), generate

    return run


def _emit_fork(context: Any, builder: Any, body: Any, signature: Any, parts: Any, args: Any) -> None:
    """Emit a worker that draws part numbers until none is left, and start it on torch's threads."""
    word, pointer = ir.IntType(32), cgutils.voidptr_t
    job = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, [parts.type(0), parts, args]))

    worker_type = ir.FunctionType(ir.VoidType(), [pointer])
    worker = ir.Function(builder.module, worker_type, builder.module.get_unique_name("worker"))
    worker.linkage = "internal"
    entry, draw, work, done = (worker.append_basic_block() for _ in range(4))
    inner = ir.IRBuilder(entry)
    shared = inner.bitcast(worker.args[0], job.type)
    ticket, count, payload = (cgutils.gep_inbounds(inner, shared, 0, field) for field in range(3))
    inner.branch(draw)
    inner.position_at_end(draw)
    part = inner.atomic_rmw("add", ticket, parts.type(1), "monotonic")
    inner.cbranch(inner.icmp_signed("<", part, inner.load(count)), work, done)
    inner.position_at_end(work)
    context.call_internal_no_propagate(inner, body, signature, [part, inner.load(count), inner.load(payload)])
    inner.branch(draw)
    inner.position_at_end(done)
    inner.ret_void()

    fork_type = ir.FunctionType(ir.VoidType(), [worker.type, pointer, word, word])
    fork = cgutils.get_or_insert_function(builder.module, fork_type, "torchspectral_fork")
    data = builder.bitcast(job, pointer)
    with builder.if_else(builder.icmp_signed(">", parts, parts.type(1))) as (many, one):
        with many:
            # 0 asks for the whole team. OpenMP ends the threads that a smaller one leaves out, and starts them again.
            builder.call(fork, [worker, data, word(0), word(0)])
        with one:
            builder.call(worker, [data])


@helper
def even_span(size: int, part: int, parts: int) -> tuple[int, int]:
    return size * part // parts, size * (part + 1) // parts


@helper
def _row_at(starts: Array, low: int, high: int, cost: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if starts[middle] + 3 * middle < cost:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def row_span(starts: Array, low: int, high: int, part: int, parts: int) -> tuple[int, int]:
    """One part of the rows `low:high`, balanced by slots; a row's own upkeep counts as three."""
    base = starts[low] + 3 * low
    first, last = even_span(starts[high] + 3 * high - base, part, parts)
    return _row_at(starts, low, high, base + first), _row_at(starts, low, high, base + last)


@helper
def find_root(parent: Array, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def array(tensor: torch.Tensor) -> Array:
    """The tensor's memory as a contiguous array; a strided tensor is copied."""
    return tensor.contiguous().numpy(force=True)


def indices(tensor: torch.Tensor) -> Array:
    """An int32 tensor as unsigned, which spares numba its test for negative indices."""
    return array(tensor).view(np.uint32)
