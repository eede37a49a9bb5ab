"""SIMD values for numba: a run of adjacent columns that stays in registers.

A kernel receives its width as the length of a tuple (`tile`), so each width compiles on its own.
`fma`, `minus` and `times` broadcast scalar operands.
"""

from functools import cache, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

Tile = tuple[int, ...]


def padded_width(columns: int) -> int:
    """The least number of columns, at or above `columns`, that the kernels handle."""
    return max(columns, 1) if columns <= 2 else 4 if columns <= 4 else -(-columns // 8) * 8


@cache
def tile_for(columns: int) -> Tile:
    return (0,) * next(width for width in (32, 24, 16, 8, 4, 2, 1) if columns % width == 0)


class Lanes(types.Type):
    """`pieces` vectors of `piece_size` lanes; LLVM splits a single vector of 24 badly."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.piece_size, self.pieces = dtype, min(count, 8), -(-count // 8)
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        piece = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.piece_size)
        super().__init__(manager, lanes, ir.ArrayType(piece, lanes.pieces))


def _addresses(context: Any, builder: Any, signature: Any, values: Any, lanes: Lanes) -> list:
    block = context.make_array(signature.args[0])(context, builder, values[0])
    start = builder.add(builder.mul(values[1], builder.extract_value(block.shape, 1)), values[2])
    first = builder.bitcast(builder.gep(block.data, [start]), context.get_value_type(lanes).element.as_pointer())
    return [builder.gep(first, [start.type(piece)]) for piece in range(lanes.pieces)]


@intrinsic
def load(_: Any, block: Any, row: Any, column: Any, tile: Any) -> Any:
    """`block[row, column:column + len(tile)]` of a contiguous matrix."""
    lanes = Lanes(block.dtype, tile.count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, signature, values, lanes)
        return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return lanes(block, types.intp, types.intp, tile), generate


@intrinsic
def prefetch(_: Any, block: Any, row: Any, column: Any, tile: Any) -> Any:
    """Ask the cache for what `load` would read."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        hint_type = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, hint_type, "llvm.prefetch.p0")
        addresses = _addresses(context, builder, signature, values, Lanes(block.dtype, tile.count))
        for address in addresses[:: 64 // block.dtype.bitwidth]:
            builder.call(hint, [builder.bitcast(address, pointer), word(0), word(3), word(1)])

    return types.void(block, types.intp, types.intp, tile), generate


@intrinsic
def store(_: Any, block: Any, row: Any, column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for piece, address in enumerate(_addresses(context, builder, signature, values, lanes)):
            builder.store(builder.extract_value(values[3], piece), address, align=4)

    return types.void(block, types.intp, types.intp, lanes), generate


@intrinsic
def zeros(_: Any, block: Any, tile: Any) -> Any:
    lanes = Lanes(block.dtype, tile.count)
    return lanes(block, tile), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum over the lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = reduce(builder.fadd, cgutils.unpack_tuple(builder, values[0]))
        scalar, name = (
            vector.type.element,
            f"llvm.vector.reduce.fadd.v{lanes.piece_size}f{lanes.dtype.bitwidth}",
        )
        add_up = cgutils.get_or_insert_function(builder.module, ir.FunctionType(scalar, [scalar, vector.type]), name)
        return builder.call(add_up, [scalar(0), vector], fastmath=("reassoc", "nsz"))

    return lanes.dtype(lanes), generate


@intrinsic
def count_below(_: Any, keys: Any, count: Any, key: Any) -> Any:
    """How many of the first `count` int32 keys, rounded up to a multiple of 8, are less than `key`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, size = ir.IntType(32), values[1].type
        vector, data = ir.VectorType(word, 8), context.make_array(keys)(context, builder, values[0]).data
        limit = builder.shuffle_vector(*[builder.insert_element(vector(None), values[2], word(0))] * 2, vector(None))
        found = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range_slice(builder, size(0), values[1], size(8)) as (start, _):
            run = builder.load(builder.bitcast(builder.gep(data, [start]), vector.as_pointer()), align=4)
            builder.store(
                builder.add(builder.load(found), builder.zext(builder.icmp_signed("<", run, limit), vector)), found
            )
        add_up = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(word, [vector]), "llvm.vector.reduce.add.v8i32"
        )
        return builder.call(add_up, [builder.load(found)])

    return types.uint32(keys, types.intp, types.int32), generate


def _elementwise(operation: Any, *operands: Any) -> Any:
    lanes = next(operand for operand in operands if isinstance(operand, Lanes))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector, word = context.get_value_type(lanes).element, ir.IntType(32)

        def pieces(value: Any, kind: Any) -> Any:
            if kind == lanes:
                return cgutils.unpack_tuple(builder, value)
            first = builder.insert_element(vector(None), context.cast(builder, value, kind, lanes.dtype), word(0))
            return [builder.shuffle_vector(first, first, ir.VectorType(word, vector.count)(None))] * lanes.pieces

        columns = zip(*map(pieces, values, operands), strict=True)
        return cgutils.pack_array(builder, [operation(builder, *column) for column in columns])

    return lanes(*operands), generate


@intrinsic
def minus(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(ir.IRBuilder.fsub, a, b)


@intrinsic
def times(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(ir.IRBuilder.fmul, a, b)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`."""

    def fused(builder: Any, x: Any, y: Any, z: Any) -> Any:
        return builder.fadd(builder.fmul(x, y, flags=("contract",)), z, flags=("contract",))

    return _elementwise(fused, a, b, c)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * len(vectors)), name)
    return builder.call(function, vectors, fastmath=("nnan", "nsz"))


@intrinsic
def clamp(_: Any, a: Any, bound: Any) -> Any:
    """a, kept within ±`bound`."""

    def within(builder: Any, x: Any, high: Any) -> Any:
        return _call(builder, "maxnum", _call(builder, "minnum", x, high), builder.fneg(high))

    return _elementwise(within, a, bound)


@intrinsic
def shrinkage(_: Any, squares: Any, bound: Any) -> Any:
    """`min(1, bound / √squares)`, for a positive bound."""

    def factor(builder: Any, x: Any, high: Any) -> Any:
        return builder.fdiv(high, _call(builder, "maxnum", _call(builder, "sqrt", x), high))

    return _elementwise(factor, squares, bound)
