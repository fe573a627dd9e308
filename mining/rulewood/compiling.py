"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def kernel(function: Kernel) -> Kernel:
    # numpy's error model leaves out the test before each division, which would keep loops from vectorising.
    return cast(Kernel, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
