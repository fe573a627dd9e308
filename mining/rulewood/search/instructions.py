"""Steps for kernels that the compiler does not find alone. LLVM states each for whatever processor it runs on.

Arrays must be contiguous, and a place counts items from the start of their memory. Numba's cache does not notice
a change to this file, so change the kernels' files with it.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Callable[[Any], Callable[..., Any]] = _intrinsic


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start loading an item that will soon be read."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        address = _address(context, builder, array, given, cgutils.int8_t)
        # For reading, into every level of the cache for data.
        options = [cgutils.int32_t(option) for option in (0, 3, 1)]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *options)

    return numba.void(array, numba.intp), emit


@intrinsic
def masked_sum(_: Any, array: Any, place: Any, bits: Any) -> Any:
    """Of the 64 int64 items from a place on, add those whose bit is set."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        items = ir.VectorType(ir.IntType(64), 64)
        address = _address(context, builder, array, given, items)
        mask = builder.bitcast(given[2], ir.VectorType(ir.IntType(1), 64))
        chosen = builder.select(mask, builder.load(address, align=8), items(None))
        return _call(builder, "llvm.vector.reduce.add.v64i64", items.element, chosen)

    return numba.int64(array, numba.intp, numba.uint64), emit


@intrinsic
def add_pair(_: Any, array: Any, place: Any, amount: Any) -> Any:
    """Add to a complex128 item, both parts at once."""

    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        address, added = _address(context, builder, array, given, pair), pair(None)
        for part in range(2):
            added = builder.insert_element(
                added, builder.extract_value(given[2], part), cgutils.int32_t(part)
            )
        builder.store(builder.fadd(builder.load(address, align=8), added), address, align=8)

    return numba.void(array, numba.intp, numba.complex128), emit


def _address(context: Any, builder: Any, array: Any, given: Any, of_type: Any) -> Any:
    data = context.make_array(array)(context, builder, given[0]).data
    return builder.bitcast(builder.gep(data, [given[1]]), of_type.as_pointer())


def _call(builder: Any, name: str, returned: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returned, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
