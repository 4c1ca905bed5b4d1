"""Sixteen floats as one value in numba code.

LLVM's own vectoriser gives up on loops as short as ours (32 channels, 4 states). Written out, the vectors stay in
registers, and LLVM still splits them to fit any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16

_FLOAT, _INT, _LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS, _LONGS, _SHORTS = (ir.VectorType(kind, WIDTH) for kind in (_FLOAT, _INT, _LONG, ir.IntType(16)))


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _typed(function: Callable[..., Any]) -> Any:
    """`intrinsic`, without the typing context that callers never pass."""
    return intrinsic(function)


def _repeated(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, width)([0] * width))


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values, **options)


def _lanewise(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """An intrinsic's signature and code, where a number stands for sixteen copies of itself."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            value if kind == _lanes else _repeated(builder, context.cast(builder, value, kind, types.float32), WIDTH)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *operands)

    return result(*kinds), generate


def _address(context: Any, builder: Any, signature: Any, values: Any, pointee: Any) -> Any:
    array_type, index_type = signature.args[:2]
    if context.get_data_type(array_type.dtype) != getattr(pointee, "element", pointee):
        raise TypeError(f"A kernel cannot take {array_type.dtype} for {pointee}.")
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    ]
    array = context.make_array(array_type)(context, builder, values[0])
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array_type, array, index), pointee.as_pointer())


@_typed
def load(_: Any, array: Any, index: Any) -> Any:
    """The sixteen values from `array[index]` on, with no bounds check. An int16 array holds bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array.dtype == types.float32:
            return builder.load(_address(context, builder, signature, values, _FLOATS), align=4)
        halves = builder.load(_address(context, builder, signature, values, _SHORTS), align=2)
        return builder.bitcast(builder.shl(builder.zext(halves, _INTS), _INTS([16] * WIDTH)), _FLOATS)

    return _lanes(array, index), generate


@_typed
def load_one(_: Any, array: Any, index: Any) -> Any:
    """Sixteen copies of float32 `array[index]`, without numba's test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeated(builder, builder.load(_address(context, builder, signature, values, _FLOAT)), WIDTH)

    return _lanes(array, index), generate


@_typed
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = values[2]
        if array.dtype != types.float32:
            rounded = builder.add(builder.bitcast(stored, _INTS), _INTS([0x8000] * WIDTH))
            stored = builder.trunc(builder.lshr(rounded, _INTS([16] * WIDTH)), _SHORTS)
        builder.store(stored, _address(context, builder, signature, values, stored.type), align=2)

    return types.none(array, index, _lanes), generate


@_typed
def add_to(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`store(array, index, load(array, index) + value)`, for float32."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, _FLOATS)
        builder.store(builder.fadd(builder.load(address, align=4), values[2], flags=("contract",)), address, align=4)

    return types.none(array, index, _lanes), generate


@_typed
def spread(_: Any, number: Any) -> Any:
    return _lanewise(_lanes, (number,), lambda builder, value: value)


@_typed
def where_less(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return _lanewise(_lanes, (a, b, yes, no), lambda ir_, a, b, *pick: ir_.select(ir_.fcmp_ordered("<", a, b), *pick))


@_typed
def where_equal(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return _lanewise(_lanes, (a, b, yes, no), lambda ir_, a, b, *pick: ir_.select(ir_.fcmp_ordered("==", a, b), *pick))


@_typed
def bits_at_most(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i is set where a[i] <= b[i]."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(WIDTH)), _LONG)

    return _lanewise(types.int64, (a, b), emit)


@_typed
def total(_: Any, values: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        return _call(builder, name, _FLOAT, _FLOAT(-0.0), vector, fastmath=("reassoc",))

    return _lanewise(types.float32, (values,), emit)


@_typed
def store_totals(_: Any, array: Any, index: Any, four: Any) -> Any:
    """The totals of `four_lanes`, from `array[index]` on. Folding them together halves the work of four `total`s."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def folded(a: Any, b: Any, width: int) -> Any:
            halves = (ir.VectorType(_INT, width)(list(range(first, 2 * width, 2))) for first in (0, 1))
            return builder.fadd(*(builder.shuffle_vector(a, b, half) for half in halves))

        a, b, c, d = (builder.load(builder.gep(values[2], [_INT(i)])) for i in range(4))
        sums = folded(folded(a, b, WIDTH), folded(c, d, WIDTH), WIDTH)
        for width in (8, 4):
            sums = folded(sums, sums, width)
        builder.store(sums, _address(context, builder, signature, values, sums.type), align=4)

    return types.none(array, index, four), generate


@_typed
def four_lanes(_: Any) -> Any:
    """Room for four values, zero at first. Indexed only in loops over `range(4)`, they stay in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(_FLOATS, 4), zfill=True)
        return builder.bitcast(room, _FLOATS.as_pointer())

    return types.CPointer(_lanes)(), generate


@_typed
def float_bits(_: Any, number: Any) -> Any:
    return types.int32(types.float32), lambda context, builder, signature, values: builder.bitcast(values[0], _INT)


@_typed
def bits_float(_: Any, bits: Any) -> Any:
    return types.float32(types.int32), lambda context, builder, signature, values: builder.bitcast(values[0], _FLOAT)


# The minimax polynomial of 2**f on [-0.5, 0.5], highest power first: a relative error of 2e-7.
_EXP2 = (1.3276472e-3, 9.6755413e-3, 5.5507133e-2, 2.4022120e-1, 6.9314697e-1, 1.0)
# Adding this rounds a float to a whole number and leaves that number in its lowest bits.
_ROUNDER = 1.5 * 2**23


@_typed
def exp2(_: Any, power: Any) -> Any:
    """2**power for powers up to 127. Powers below -64 count as -64, which keeps products clear of slow denormals."""

    def emit(builder: Any, x: Any) -> Any:
        floor, rounder = _FLOATS([-64.0] * WIDTH), _FLOATS([_ROUNDER] * WIDTH)
        x = builder.select(builder.fcmp_ordered(">", floor, x), floor, x)
        rounded = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(rounded, rounder))
        value = _FLOATS([_EXP2[0]] * WIDTH)
        for coefficient in _EXP2[1:]:
            value = _call(
                builder, f"llvm.fmuladd.v{WIDTH}f32", _FLOATS, value, fraction, _FLOATS([coefficient] * WIDTH)
            )
        exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS([23] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponent), _FLOATS)

    return _lanewise(_lanes, (power,), emit)


@_typed
def insert_in_each(_: Any, keys: Any, squares: Any, index: Any) -> Any:
    """Put a key into each sorted column of int64 `keys` (k, 16): that lane's square's bits above the `index`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array = context.make_array(keys)(context, builder, values[0])
        rows = builder.bitcast(array.data, _LONGS.as_pointer())
        high = builder.shl(builder.zext(builder.bitcast(values[1], _INTS), _LONGS), _LONGS([32] * WIDTH))
        moving = cgutils.alloca_once_value(builder, builder.or_(high, _repeated(builder, values[2], WIDTH)))
        with cgutils.for_range(builder, builder.extract_value(array.shape, 0)) as loop:
            row = builder.gep(rows, [loop.index])
            pair = builder.load(row, align=8), builder.load(moving)
            builder.store(_call(builder, f"llvm.umin.v{WIDTH}i64", _LONGS, *pair), row, align=8)
            builder.store(_call(builder, f"llvm.umax.v{WIDTH}i64", _LONGS, *pair), moving)

    return types.none(keys, _lanes, types.int64), generate


@_typed
def squares_in(_: Any, keys: Any, index: Any) -> Any:
    """The squares of the sixteen keys from `keys[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.load(_address(context, builder, signature, values, _LONGS), align=8)
        return builder.bitcast(builder.trunc(builder.lshr(row, _LONGS([32] * WIDTH)), _INTS), _FLOATS)

    return _lanes(keys, index), generate


def _sorted_insert(width: int) -> Any:
    @_typed
    def insert(_: Any, keys: Any, index: Any, key: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            vector = ir.VectorType(_LONG, width)
            address = _address(context, builder, signature, values, vector)
            old = builder.load(address, align=8)
            shifted = builder.shuffle_vector(old, vector(None), ir.VectorType(_INT, width)([width, *range(width - 1)]))
            moved = _call(builder, f"llvm.smax.v{width}i64", vector, shifted, _repeated(builder, values[2], width))
            builder.store(_call(builder, f"llvm.smin.v{width}i64", vector, moved, old), address, align=8)

        return types.none(keys, index, types.int64), generate

    return insert


# Each puts a key among that many sorted, non-negative int64 keys and drops the largest, without a branch.
insert_among_8, insert_among_16, insert_among_32 = (_sorted_insert(width) for width in (8, 16, 32))


def _define(operators: tuple[Any, ...], instruction: str) -> None:
    @_typed
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(_lanes, (a, b), lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    def choose(a, b):  # noqa: ANN001, ANN202 - numba compares this signature with the lambda's, annotations included
        return (lambda a, b: apply(a, b)) if _lanes in (a, b) else None

    for symbol in operators:
        overload(symbol)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
