"""Matching a table's columns and labels with those that a model reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.features import Feature
from rulewood.rules.columns import Label, as_frame, as_written_numbers, plain_label
from rulewood.rules.series import checked_lists


def align_frame(rows: Any, features: Sequence[Feature], by_name: bool = True) -> pd.DataFrame:
    """The rows with a column for each feature, under its name and holding numbers or the model's labels.

    Other columns, the order of columns and the index are kept. `rows` is neither changed nor copied.
    With `by_name=False`, a frame that has none of the names is matched by position.
    """
    names = [feature.name for feature in features]
    frame = as_frame(rows, names).copy(deep=False)
    found = match_columns(names, frame.columns.tolist(), by_name)
    if found != names:
        # In pandas 2, `rename` would copy every column.
        renamed = dict(zip(found, names, strict=True))
        frame.columns = pd.Index([renamed.get(column, column) for column in frame.columns])
    dtypes = dict(zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True))
    for feature in features:
        if feature.kind == "label":
            column = frame[feature.name]
            if (labelled := _as_labels(column, feature.labels)) is not column:
                frame[feature.name] = labelled
        elif feature.kind == "series":
            checked_lists(frame[feature.name])
        elif not pd.api.types.is_numeric_dtype(dtypes[feature.name]):
            frame[feature.name] = as_written_numbers(frame[feature.name], feature.written)
    return frame


def match_columns(names: Sequence[str], columns: Sequence[str], by_name: bool = True) -> list[str]:
    """For each of a model's names, the column that stands for it."""
    if set(names) <= set(columns):
        return list(names)
    alike: dict[str, list[str]] = {}
    for column in columns:
        alike.setdefault(underscored(column), []).append(column)
    loosely: dict[str, list[str]] = {}
    for column in columns:
        loosely.setdefault(loose_name(column), []).append(column)
    own, found, absent = set(names), [], []
    for name in names:
        near = alike.get(underscored(name)) or loosely.get(loose_name(name), [])
        matches = [name] if name in near else [column for column in near if column not in own]
        if len(matches) > 1:
            raise RulewoodError(f"The model's column {name!r} could be any of {listing(matches)}. Keep one.")
        found += matches
        if not matches:
            absent.append(name)
    if not by_name and not found:
        check_column_count(len(names), columns)
        return list(columns)
    if absent:
        spare = [column for column in columns if column not in found]
        raise RulewoodError(
            f"The model reads {listing(absent)}, which the rows lack. They have {listing(columns)}."
            f"{suggestion(absent[0], spare)} Add or rename the columns."
        )
    return found


def check_column_count(expected: int, columns: Sequence[str]) -> None:
    if len(columns) != expected:
        raise RulewoodError(
            f"The model has no column names and reads {expected} columns by position, but the rows have "
            f"{len(columns)}: {listing(columns)}. Pass only its columns, in the order it was trained on."
        )


def label_meaning(label: Label) -> Label:
    """The same value for every way that a file may spell a label: 1, 1.0 and "1"; True and "true"."""
    if not isinstance(label, str):
        return label
    text = label.strip().casefold()
    if text in ("true", "false"):
        return text == "true"
    try:
        number = float(text)
    except ValueError:
        return label
    # As an int, a long code keeps every digit.
    return int(text) if text.removeprefix("-").isdecimal() else number


def underscored(name: str) -> str:
    """A name as LightGBM stores it."""
    return name.replace(" ", "_")


def loose_name(name: str) -> str:
    """The same text for names that differ by letter case, outer spaces, or spaces for underscores."""
    return underscored(name.strip(" _\t\xa0")).casefold()


def column_named(name: str, columns: Sequence[str]) -> str:
    """The one column that a name stands for, or else the name as it is."""
    if name in columns:
        return name
    matches = [column for column in columns if loose_name(column) == loose_name(str(name))]
    return matches[0] if len(matches) == 1 else name


def renamed_like(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The frame with each column that stands for one of `names` under that name."""
    spare = list(frame.columns.difference(list(names)))
    return frame.rename(
        columns={column_named(name, spare): name for name in names if name not in frame.columns}
    )


def _as_labels(column: "pd.Series[Any]", known: Sequence[Label]) -> Any:
    """The column with labels of the model's types; text as a Categorical, which is quick to read again."""
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    codes, index = (column.array.codes, column.array.categories) if is_category else pd.factorize(column)
    cells = index.tolist()
    labels = _translate(str(column.name), cells, known)
    has_text = any(isinstance(label, str) for label in labels)
    unchanged = all(type(old) is type(new) and old == new for old, new in zip(cells, labels, strict=True))
    if unchanged and (is_category or not has_text):
        return column
    distinct = {label: None for label in labels if label is not None}
    position = {label: code for code, label in enumerate(distinct)}
    codes = np.array([*(-1 if label is None else position[label] for label in labels), -1])[codes]
    is_ordered = is_category and column.array.ordered
    if has_text or is_ordered:
        return pd.Categorical.from_codes(codes, pd.Index(list(distinct)), is_ordered, validate=False)
    return pd.array(list(distinct)).take(codes, allow_fill=True)


def _translate(name: str, cells: list[Any], known: Sequence[Label]) -> list[Label | None]:
    """Each distinct cell as the model would spell it; None for missing."""
    exact = {label: label for label in known}
    if all(cell in exact for cell in cells):
        return [exact[cell] for cell in cells]
    by_meaning: dict[Label, list[Label]] = {}
    for label in known:
        by_meaning.setdefault(label_meaning(label), []).append(label)
    kinds = {isinstance(label, str) for label in known}
    only_words = all(isinstance(meaning, str) for meaning in by_meaning)

    def translate(cell: Label) -> Label | None:
        if cell in exact or not known:
            return exact.get(cell, cell)
        meaning, is_text = label_meaning(cell), isinstance(cell, str)
        # Text that differs from the model's text is another label, as it is to the model.
        matches = [label for label in by_meaning.get(meaning, ()) if isinstance(label, str) != is_text]
        if len(matches) > 1:
            raise RulewoodError(
                f"Column {name!r} holds {cell!r}, which could be any of the model's labels "
                f"{listing(matches)}. Read that column as text."
            )
        if matches:
            return matches[0]
        if isinstance(meaning, float) and meaning.is_integer():
            meaning = int(meaning)
        if is_text in kinds:
            return cell if is_text else meaning
        if meaning != meaning or not str(meaning).strip():
            return None
        # Words where the model has codes, or codes where it has words, would all be unseen.
        if isinstance(meaning, str) or only_words:
            raise RulewoodError(
                f"Column {name!r} holds {cell!r}, but the model knows it by {listing(known, 5)}. "
                "Code the column as it was for training."
            )
        return meaning if is_text else str(meaning)

    return [translate(plain_label(cell)) for cell in cells]
