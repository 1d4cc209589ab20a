"""Operations on a column of 64 positions, which LLVM turns into the processor's vector instructions.

They are spelt out because numba does not vectorise loops as short as these.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from semma.sequences.mining.workspace import LANES

# An intrinsic is called without its first parameter, which numba's own annotations overlook.
intrinsic: Callable[..., Any] = extending.intrinsic


def _pointer(context: Any, builder: Any, kind: Any, columns: Any, index: Any) -> Any:
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    data = context.make_array(kind)(context, builder, columns).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [index])


@intrinsic
def lanes_above(typing: Any, columns: Any, first: Any, second: Any) -> Any:
    """A bit for each lane in which column `first` is above column `second`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (builder.load(_pointer(context, builder, columns, values[0], i), align=1) for i in values[1:])
        return builder.bitcast(builder.icmp_unsigned(">", a, b), ir.IntType(LANES))

    return types.int64(columns, types.int64, types.int64), generate


@intrinsic
def next_positions(typing: Any, columns: Any, last: Any, start: Any, stop: Any, ends: Any, out: Any) -> Any:
    """Set each lane of `out` to the least position above `ends`, or to the type's maximum if there is none.

    The positions are in column `last`, then in columns `start` to `stop`, in falling order.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, last, start, stop, ends, out = values

        def load(index: Any) -> Any:
            return builder.load(_pointer(context, builder, columns, array, index), align=1)

        def lower_to(column: Any) -> Any:
            above = builder.icmp_unsigned(">", column, after)
            builder.store(builder.select(above, column, builder.load(least)), least)
            return cgutils.is_null(builder, builder.bitcast(above, ir.IntType(LANES)))

        after = load(ends)
        least = cgutils.alloca_once_value(builder, ir.Constant(after.type, [-1] * LANES))
        lower_to(load(last))
        with (
            cgutils.for_range(builder, stop, start=start) as loop,
            builder.if_then(lower_to(load(loop.index))),
        ):
            loop.do_break()
        builder.store(builder.load(least), _pointer(context, builder, columns, array, out), align=1)

    return types.void(columns, *[types.int64] * 5), generate


@intrinsic
def fill(typing: Any, columns: Any, index: Any, value: Any) -> Any:
    """Set every lane of a column."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, columns, values[0], values[1])
        vector = pointer.type.pointee
        one = builder.insert_element(vector(None), values[2], ir.IntType(32)(0))
        everywhere = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))
        builder.store(everywhere, pointer, align=1)

    return types.void(columns, types.int64, columns.dtype), generate


@intrinsic
def prefetch(typing: Any, array: Any, row: Any) -> Any:
    """Start to bring an array's row into the cache. Any row may be named, as nothing is read."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        matrix = context.make_array(array)(context, builder, values[0])
        offset = builder.mul(values[1], builder.extract_value(matrix.strides, 0))
        arguments = [cgutils.pointer_add(builder, matrix.data, offset, cgutils.voidptr_t)]
        # To be read, into every level of the cache, as data.
        arguments += map(ir.IntType(32), (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind), arguments)

    return types.void(array, types.int64), generate


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), generate
