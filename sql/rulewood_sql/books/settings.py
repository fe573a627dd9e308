"""The class, weights and values that written rules are measured with."""

from collections.abc import Iterable, Mapping
from typing import Any

from rulewood.config import Value
from rulewood.errors import RulewoodError, listing
from rulewood.frames.targets import find_class
from rulewood.rules import Label
from rulewood_sql.store.catalog import ModelRecord


def chosen_class(record: ModelRecord, wanted: Label | None) -> Label:
    if wanted is not None:
        return find_class(wanted, record.labels)
    if record.positive_label is None:
        raise RulewoodError(f"Say which class is meant: set target_class to one of {listing(record.labels)}.")
    return record.positive_label


def amounts_text(value: Value) -> str:
    used = value.amounts
    return ", ".join(f"{name}={setting!r}" for name, setting in used.items()) or "no weights or values"


def followed_amounts(
    record: ModelRecord, others: Iterable[Value], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Lay the given settings over the first of `others` that has any. An empty column name stands for none."""
    followed = next((value.amounts for value in others if value.amounts), {})
    settings = followed | {name: setting for name, setting in given.items() if setting is not None}
    for name in ("weight_column", "value_column"):
        column = settings.get(name)
        settings[name] = record.named_column(name, column) if column else None
    if given.get("cost_per_fp") is None and not (settings["value_column"] or settings.get("gain_per_tp")):
        settings["cost_per_fp"] = 0
    return settings
