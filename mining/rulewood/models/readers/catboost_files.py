"""CatBoost's own files, and the JSON export through which its models are read."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import from_json

from rulewood.errors import UnreadableModelError, listing

Json = dict[str, Any]


def load_catboost(content: bytes) -> Any:
    """The model in a .cbm or JSON file."""
    import catboost

    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        path.write_bytes(content)
        return catboost.CatBoost().load_model(str(path), "json" if content.startswith(b"{") else "cbm")


def exported(model: Any, pool: Any = None) -> Json:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        content: Json = from_json(path.read_bytes(), cache_strings="keys")
    return content


def label_hashes(texts: Iterable[str]) -> dict[str, int]:
    """CatBoost's signed 32-bit hash of each text, which it tells only in an export made with rows."""
    import catboost

    hashes: dict[str, int] = {}
    pending = set(texts)
    # The export lists one text for each hash, so texts that share a hash take another round.
    while pending:
        pool = catboost.Pool([[text] for text in pending], cat_features=[0], thread_count=1)
        listed = exported(_smallest_model(), pool)["features_info"]["cat_features_hash"]
        hashes |= {one["value"]: (one["hash"] + 2**31) % 2**32 - 2**31 for one in listed}
        if pending.isdisjoint(hashes):
            raise UnreadableModelError(
                f"CatBoost cannot state the labels {listing(pending, 3)}. Rename them."
            )
        pending -= hashes.keys()
    return hashes


@cache
def _smallest_model() -> Any:
    import catboost

    model = catboost.CatBoostRegressor(1, depth=1, thread_count=1, silent=True, allow_writing_files=False)
    return model.fit([["a"], ["b"]] * 4, [0, 1] * 4, cat_features=[0])
