"""Compiling and launching Triton kernels. Most are so short that the host's time for a launch is their whole cost."""

import inspect
import struct
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

# Triton evaluates annotations, and takes only its own types.
Pointer: TypeAlias = tl.tensor  # noqa: UP040
Block: TypeAlias = tl.tensor  # noqa: UP040
_TILE_ENTRIES, _WIDEST = 512, 64
_recording: ContextVar[list[Callable[[], None]] | None] = ContextVar("recording", default=None)


class Tile(NamedTuple):
    """A program's piece of a block. Rows are `vectors × VECTOR` wide, which tells the compiler their alignment."""

    vectors: int
    VECTOR: int
    ROWS: int
    COLUMNS: int

    def programs(self, rows: int) -> int:
        return -(-rows // self.ROWS)


@cache
def tile_for(columns: int) -> Tile:
    vector, width = 1 if columns % 4 else 4, min(triton.next_power_of_2(max(columns, 1)), _WIDEST)
    return Tile(columns // vector, vector, min(_TILE_ENTRIES // width, _TILE_ENTRIES // 4), width)


def bits(*numbers: float) -> tuple[int, ...]:
    """For `number`, since Triton would round a Python float to float32."""
    return struct.unpack(f"{len(numbers)}q", struct.pack(f"{len(numbers)}d", *numbers))


@triton.jit
def number(word: Block, like: Pointer) -> Block:
    return word.to(tl.int64).to(tl.float64, bitcast=True).to(like.dtype.element_ty)


class Kernel:
    """Its parameters are pointers, which may be None, `tl.int32` or `tl.int64`, and constants in capitals."""

    def __init__(self, function: Callable[..., None]) -> None:
        formals = inspect.signature(function).parameters
        integers = [name for name, formal in formals.items() if formal.annotation in (tl.int32, tl.int64)]
        self.function = triton.jit(function, do_not_specialize=integers)
        self.constants = sum(name.isupper() for name in formals)
        self.compiled: dict[tuple, Any] = {}

    def bind(self, programs: int, *args: Any) -> "Launch":
        """With all arguments but the first few integers."""
        return Launch(self, programs, args)

    def __call__(self, programs: int, *args: Any) -> None:
        Launch(self, programs, args)()


class Launch:
    """It keeps its tensors alive, and once the kernel is compiled skips Triton's look at each argument."""

    def __init__(self, kernel: Kernel, programs: int, args: tuple) -> None:
        self.kernel, self.grid, self.args = kernel, (programs, 1, 1), args
        self.raw, key = list(args), list(args[len(args) - kernel.constants :])
        for place, value in enumerate(args):
            if isinstance(value, Tensor):
                self.raw[place] = address = value.data_ptr()
                key += place, value.dtype, address % 16 == 0
                last = value
        self.device = last.get_device() if last.is_cuda else -1
        self.key, self.run = (self.device, *key), None

    def __call__(self, *first: int) -> None:
        if (recording := _recording.get()) is not None:
            recording.append(partial(self.start, *first))
        with torch.cuda.device(self.device):
            self.start(*first)

    def start(self, *first: int) -> None:
        if self.run is None and (compiled := self.kernel.compiled.get(self.key)) is not None:
            self.run = compiled[self.grid]
        if self.run is not None:
            self.run(*first, *self.raw)
        else:
            self.kernel.compiled[self.key] = self.kernel.function[self.grid](*first, *self.args)


def repeated(work: Callable[[], object], like: Tensor) -> Callable[[], None]:
    launches: list[Callable[[], None]] = []

    def run() -> None:
        if launches:
            with torch.cuda.device_of(like):
                for launch in launches:
                    launch()
            return
        token = _recording.set(launches)
        try:
            work()
        finally:
            _recording.reset(token)

    return run
