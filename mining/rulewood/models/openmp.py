"""Importing LightGBM and XGBoost, whose macOS wheels need an OpenMP library that they do not bring."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rulewood.errors import RulewoodError


@contextmanager
def needing_openmp() -> Iterator[None]:
    """Name the missing `libomp` if the block fails for want of it, as an import or an unpickling can."""
    try:
        yield
    # LightGBM passes on the loader's OSError, and XGBoost quotes it in a ValueError of its own.
    except (OSError, ValueError) as error:
        # XGBoost's advice names libomp whatever the cause, so look for the loader's own words.
        if not re.search(r"Library not loaded: \S*libomp", str(error)):
            raise
        raise RulewoodError(
            "LightGBM and XGBoost need the OpenMP library libomp, which this Mac lacks. "
            "Run `brew install libomp`, then start Rulewood again."
        ) from error
