"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_INNER: dict[str, Any] = {"cache": True, "error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True}


def kernel(function: Kernel) -> Kernel:
    # numpy's error model leaves out the test before each division, which would keep loops from vectorising.
    return cast(Kernel, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing_kernel(function: Kernel) -> Kernel:
    """Compile an inner kernel that may add its terms in any order, and so several at a time."""
    return cast(Kernel, numba.njit(**_INNER, fastmath={"reassoc"})(function))


def inner_kernel(function: Kernel) -> Kernel:
    """Compile a kernel that only other kernels call, and that neither makes nor returns an array.

    It needs no reference counts, whose atomic updates cost more than a short loop does.
    """
    return cast(Kernel, numba.njit(**_INNER)(function))


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """In a kernel, start loading the item at this place of a contiguous array's memory."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        # For reading, into every level of the cache for data.
        options = [cgutils.int32_t(option) for option in (0, 3, 1)]
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *options]
        )

    return numba.void(array, numba.intp), emit
