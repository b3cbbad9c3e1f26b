"""Loads, stores and copies at any byte offset of a uint8 array, for use inside kernels. None checks bounds."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# A call leaves out the first parameter of the definition.
_intrinsic: Callable[..., Callable[..., Any]] = intrinsic


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


@_intrinsic
def load(typing: Any, data: Any, offset: Any, kind: Any) -> Any:
    """`load(data, offset, np.int32)` is the int32 that starts at `data[offset]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, data, *arguments[:2])
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.bitcast(address, pointer), align=1)

    return kind.instance_type(data, types.intp, kind), generate


@_intrinsic
def store(typing: Any, data: Any, offset: Any, value: Any) -> Any:
    """Put `value` at `data[offset]`, and give the offset after it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, data, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=1)
        return builder.add(arguments[1], context.get_constant(types.intp, value.bitwidth // 8))

    return types.intp(data, types.intp, value), generate


@_intrinsic
def copy(typing: Any, out: Any, offset: Any, data: Any, begin: Any, end: Any) -> Any:
    """Put `data[begin:end]` at `out[offset]`, and give the offset after it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = builder.sub(arguments[4], arguments[3])
        target, source = (
            _address(context, builder, out, *arguments[:2]),
            _address(context, builder, data, *arguments[2:4]),
        )
        cgutils.raw_memcpy(builder, target, source, size, 1)
        return builder.add(arguments[1], size)

    return types.intp(out, types.intp, data, types.intp, types.intp), generate


@_intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """Of a uint64; 64 if it is 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.intp(types.uint64), generate
