"""Compiles every Triton kernel for the compute capability on the command line. It needs no GPU."""

import gc
import sys
from contextlib import suppress

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import mangle_type

from torchspectral._kernels import cuda
from torchspectral._kernels.cuda.launch import Kernel, Launch

from .kernels import CALLS, Problem


def build(launch, *first):
    function, signature, constants = launch.kernel.function, {}, {}
    for formal, value in zip(function.params, (*first, *launch.args), strict=True):
        if formal.is_constexpr or value is None:
            signature[formal.name], constants[formal.name] = "constexpr", value
        else:
            signature[formal.name] = formal.annotation_type or mangle_type(value)
    aligned = {(place,): [["tt.divisibility", 16]] for place, kind in enumerate(signature.values()) if kind[0] == "*"}
    source = triton.compiler.ASTSource(function, signature, constants, aligned)
    assert triton.compile(source, GPUTarget("cuda", int(sys.argv[1]), 32)).asm["cubin"]
    unbuilt.discard(launch.kernel)


if __name__ == "__main__":
    Launch.start, unbuilt = build, {kernel for kernel in gc.get_objects() if type(kernel) is Kernel}
    for call in CALLS:
        with suppress(IndexError):  # Nothing runs, so labels are never written.
            call(cuda, Problem("cpu", torch.float32, 8, True))
    assert not unbuilt
