"""Hashes of content, for cache keys. Nothing here reads a path, a time or an object's identity."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from rulewood.rules.series import checked_lists, is_series


def content_hash(*parts: Any) -> str:
    """32 hex digits for bytes, arrays, Series, DataFrames (without their index) and JSON values."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        _feed(hasher, part)
    return hasher.hexdigest()


def _feed(hasher: xxhash.xxh3_128, part: Any) -> None:
    if isinstance(part, pd.DataFrame):
        _feed(hasher, [str(name) for name in part.columns.tolist()])
        for _, column in part.items():
            _feed(hasher, column)
    elif isinstance(part, pd.Series):
        if isinstance(part.dtype, np.dtype) and part.dtype != object:
            _feed(hasher, part.to_numpy())
        elif is_series(part):
            lists = checked_lists(part)
            _feed(hasher, lists.value_lengths().fill_null(-1).to_numpy())
            _feed(hasher, lists.flatten().to_numpy(zero_copy_only=False))
        else:
            codes, values = pd.factorize(part.map(repr) if _holds_sequences(part) else part)
            _feed(hasher, codes)
            _feed(hasher, values.tolist())
            if isinstance(part.dtype, pd.CategoricalDtype) and part.dtype.ordered:
                _feed(hasher, part.dtype.categories.tolist())
    elif isinstance(part, np.ndarray) and part.dtype != object:
        _feed(hasher, [part.dtype.str, part.shape])
        hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
    else:
        plain = part.tolist() if isinstance(part, np.ndarray) else part
        data = plain if isinstance(plain, bytes) else json.dumps(plain, sort_keys=True, default=str).encode()
        # The length keeps ("ab", "c") apart from ("a", "bc").
        hasher.update(len(data).to_bytes(8, "little"))
        hasher.update(data)


def _holds_sequences(column: "pd.Series[Any]") -> bool:
    return column.dtype == object and any(isinstance(cell, list | dict | np.ndarray) for cell in column)
