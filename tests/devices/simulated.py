"""A second device, "sim", with CUDA's rules, which counts launches and waits.

It is torch's PrivateUse1 device. Its tensors are host memory under another label, so torch itself refuses `.numpy()`
and mixed-device gradients. Importing this cannot be undone, so it needs a process of its own.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("sim")
torch.autograd.set_multithreading_enabled(False)
SIM, CPU, aten, Tensor = torch.device("sim", 0), torch.device("cpu"), torch.ops.aten, torch.Tensor
CPU_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
SPARSE_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.SparseCPU)
RULES = argparse.Namespace(tf32=False, atomics=False, deterministic=False, no_float64=False)
COUNTS = Counter()

VIEWS = {"as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "set_", "is_set_to"}
FREE = {"empty", "empty_strided", "resize_"}
# On CUDA these read a size or a status back, so the host waits.
WAITS = {"_local_scalar_dense", "nonzero", "bincount", "_unique2", "unique_consecutive", "masked_select", "equal"}
WAITS |= {"_linalg_eigh"}
INDEXING = {"index", "_index_put_impl_"}
CPU_SCALARS = {"fill_", "masked_fill_", "index_fill_", "_index_put_impl_"}
MATMULS = {"mm": (0, 1), "bmm": (0, 1), "addmm": (1, 2), "addmm_": (1, 2), "baddbmm": (1, 2)}
_SHUFFLE = np.random.default_rng(0)


def _point(sim, host):
    memory = host.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), SIM, memory.nbytes())
    storage.host = memory  # Keeps the memory alive for as long as the storage is.
    aten.set_.source_Storage_storage_offset.redispatch(
        CPU_KEY, sim, storage, host.storage_offset(), host.shape, host.stride()
    )
    return sim


def _to_sim(x):
    if isinstance(x, Tensor):
        if RULES.no_float64 and x.dtype == torch.float64:
            raise TypeError("this device, like MPS, has no float64")
        return _point(torch._C._acc.create_empty_tensor((0,), x.dtype), x)
    return type(x)(map(_to_sim, x)) if type(x) in (list, tuple) else x


def _to_host(x):
    if isinstance(x, Tensor) and not x.is_cpu:
        host = torch.empty(0, dtype=x.dtype, device=CPU)
        memory = getattr(x.untyped_storage(), "host", None) if x.numel() else None
        return host.resize_(x.shape) if memory is None else host.set_(memory, x.storage_offset(), x.shape, x.stride())
    if isinstance(x, torch.device):
        return CPU
    return [_to_host(part) for part in x] if type(x) in (list, tuple) else x


def _check(op, name, args, kwargs):
    """Raise where CUDA would."""
    for place, value in (*enumerate(args), *kwargs.items()):
        if isinstance(value, torch.Generator):
            raise RuntimeError(f"{op}: Expected a 'sim' device type for generator but found 'cpu'")
        for x in value if type(value) in (list, tuple) else [value]:
            if not isinstance(x, Tensor):
                continue
            if name in INDEXING and place == 1:
                COUNTS["waits"] += x.is_cpu or x.dtype == torch.bool
            elif x.is_cpu:
                is_written = place == "out" or (place == 0 and name.endswith("_"))
                if x.dim() or is_written or not (torch.Tag.pointwise in op.tags or name in CPU_SCALARS):
                    raise RuntimeError(f"{op}: Expected all tensors to be on the same device, but {place} is on cpu")
    if name in (*MATMULS, "addmv", "addmv_", "dot") and not args[0].is_floating_point():
        raise RuntimeError(f"{op} is not implemented for {args[0].dtype} on CUDA")
    if RULES.deterministic and name == "bincount" and len(args) > 1 and args[1] is not None:
        raise RuntimeError("bincount with weights does not have a deterministic implementation on CUDA")


def _tf32(x):
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def _like_cuda(name, args):
    if RULES.tf32 and name in MATMULS and args[0].dtype == torch.float32:
        for place in MATMULS[name]:
            args[place] = _tf32(args[place])
    if RULES.atomics and name in ("index_add", "index_add_", "scatter_add", "scatter_add_") and args[2].dim() == 1:
        order = torch.from_numpy(_SHUFFLE.permutation(len(args[2])))
        args[2], args[3] = args[2][order], args[3].index_select(args[1], order)


def _kernel(op, name, *args, **kwargs):
    with torch._C.DisableTorchFunction():
        _check(op, name, args, kwargs)
        COUNTS["launches"] += name not in FREE and name != "_local_scalar_dense"
        COUNTS["waits"] += name in WAITS or (name == "repeat_interleave" and kwargs.get("output_size") is None)
        host, named = _to_host(args), {key: _to_host(value) for key, value in kwargs.items()}
        if not torch._C._should_allow_numbers_as_tensors(name):  # Python scalars that C++ had wrapped arrive bare.
            for place, formal in enumerate(op._schema.arguments[: len(host)]):
                if isinstance(host[place], int | float) and isinstance(formal.type, torch.TensorType):
                    dtype = torch.result_type(next(x for x in host if isinstance(x, Tensor)), host[place])
                    host[place] = torch.tensor(host[place], dtype=dtype, device=CPU)
        _like_cuda(name, host)
        result, written = op(*host, **named), []
        for place, formal in enumerate(op._schema.arguments):
            if formal.is_write:
                sim, alias = (
                    (args[place], host[place]) if place < len(args) else (kwargs[formal.name], named[formal.name])
                )
                if isinstance(sim, Tensor):
                    is_same = (sim.shape, sim.stride(), sim.data_ptr()) == (
                        alias.shape,
                        alias.stride(),
                        alias.data_ptr(),
                    )
                    written.append(sim if is_same else _point(sim, alias))
        if written and result is not None:
            return written[0] if len(written) == 1 else tuple(written)
        return _to_sim(result)


def _copy(source, target, non_blocking=False):
    with torch._C.DisableTorchFunction():
        if source.is_cpu == target.is_cpu:
            COUNTS["launches"] += 1
        else:  # A blocking copy drains the stream, whichever way it goes.
            COUNTS["launches" if source.is_cpu and non_blocking else "waits"] += 1
        _to_host(target).copy_(_to_host(source))
    return target


def _coalesce(x):
    with torch._C._AutoDispatchBelowAutograd():
        host = torch.sparse_coo_tensor(
            *_to_host([x._indices(), x._values()]), x.shape, check_invariants=False
        ).coalesce()
        parts = _to_sim([host._indices(), host._values()])
        return torch.sparse_coo_tensor(*parts, x.shape, is_coalesced=True, check_invariants=False)


def _register():
    library, has = torch.library.Library("aten", "IMPL"), torch._C._dispatch_has_kernel_for_dispatch_key
    for full in torch._C._dispatch_get_all_op_names():
        space, _, short = full.partition("::")
        name, _, overload = short.partition(".")
        if space != "aten" or not (has(full, "CPU") or has(full, "SparseCPU")):
            continue
        op = getattr(getattr(aten, name), overload or "default")
        if has(full, "CPU"):
            kernel = partial(op.redispatch, CPU_KEY) if name in VIEWS else partial(_kernel, op, name)
            library.impl(short, kernel, "PrivateUse1")
        if has(full, "SparseCPU"):  # A COO tensor is two dense ones, and those are checked.
            kernel = _coalesce if name == "_coalesce" else partial(op.redispatch, SPARSE_KEY)
            library.impl(short, kernel, "SparsePrivateUse1")
    library.impl("_copy_from", _copy, "PrivateUse1")
    return library


_LIBRARY = _register()
