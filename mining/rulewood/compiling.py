"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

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
