"""Recognising the columns of `pandas.get_dummies` by their names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from rulewood.errors import RulewoodError, listing
from rulewood.frames.align import label_meaning, underscored
from rulewood.models.preprocessing.columns import Column, Lookup, Source
from rulewood.rules import Label

_MISSING_NAMES = ("nan", "<NA>")
_MOST_UNDERSCORES = 4
_PUNCTUATION = re.compile(r"[\W_]*")


@dataclass(frozen=True)
class _Candidate:
    """A column of the rows whose name begins some of the model's names."""

    name: str
    held: dict[Label, list[Label]]
    """Its labels, by the text that ends a dummy's name or, for numbers, by their value."""
    is_text: bool

    def labels_for(self, ending: str) -> list[Label]:
        return self.held.get(ending if self.is_text else label_meaning(ending), [])

    def could_hold(self, ending: str) -> bool:
        return self.is_text or ending in _MISSING_NAMES or not isinstance(label_meaning(ending), str)


def find_dummies(names: Sequence[str], frame: pd.DataFrame, lost_spaces: bool) -> dict[str, Column]:
    """Those of a model's names that the rows lack, and that are dummies of a column that they have.

    `lost_spaces` says that the model has underscores where its columns had spaces.
    """
    present, own = set(map(underscored, frame.columns)), set(map(underscored, names))
    absent = [name for name in names if underscored(name) not in present]
    endings: dict[str, dict[str, str]] = {}
    candidates: dict[str, _Candidate] = {}
    for column in frame.columns if absent else ():
        prefix = underscored(column) if lost_spaces else column
        rests = {name: name[len(prefix) :] for name in absent if name.startswith(prefix)}
        if rests and underscored(column) not in own:
            endings[column], candidates[column] = rests, _candidate(frame[column], lost_spaces)
    shown = {
        column: _separator(candidates[column], list(rests.values())) for column, rests in endings.items()
    }
    usual = Counter(separator for separator in shown.values() if separator is not None).most_common(1)
    if not usual:
        return {}
    claims: dict[str, list[tuple[_Candidate, str]]] = {}
    for column, rests in endings.items():
        candidate, separator = candidates[column], shown[column]
        separator = usual[0][0] if separator is None else separator
        fitting = {name: rest[len(separator) :] for name, rest in rests.items() if rest.startswith(separator)}
        # A measurement, with far more values than there are such names, is not where they came from.
        if (candidate.is_text and shown[column] is not None) or len(candidate.held) <= 2 * len(fitting) + 1:
            for name, ending in fitting.items():
                if candidate.could_hold(ending):
                    claims.setdefault(name, []).append((candidate, ending))
    return _dummy_columns({name: _only_claim(name, rivals) for name, rivals in claims.items()}, lost_spaces)


def _candidate(column: "pd.Series[Any]", lost_spaces: bool) -> _Candidate:
    cells = column.cat.categories if column.dtype == "category" else column.dropna().unique()
    labels = [label for label in pd.Index(cells).tolist() if isinstance(label, Label)]
    if len(labels) < len(cells):
        raise RulewoodError(
            f"The model seems to read dummies of column {column.name!r}, whose labels are not text, numbers "
            "or booleans. Convert the column with astype(str)."
        )
    held: dict[Label, list[Label]] = {}
    for label in labels:
        held.setdefault(underscored(label) if lost_spaces and isinstance(label, str) else label, []).append(
            label
        )
    is_text = not labels or any(isinstance(label, str) for label in labels)
    return _Candidate(str(column.name), held, is_text)


def _separator(candidate: _Candidate, rests: list[str]) -> str | None:
    """The punctuation after the column's name that leaves the most labels of that column; None if none does."""
    votes = Counter(
        rest[:size]
        for rest in rests
        for size in range(len(rest) + 1)
        if _PUNCTUATION.fullmatch(rest[:size]) and candidate.labels_for(rest[size:])
    )
    return max(votes, key=lambda text: (votes[text], text == "_", -len(text)), default=None)


def _only_claim(name: str, claims: list[tuple[_Candidate, str]]) -> tuple[_Candidate, str]:
    claims = [(candidate, ending) for candidate, ending in claims if candidate.labels_for(ending)] or claims
    meanings = [
        f"{candidate.name} = {label}"
        for candidate, ending in claims
        for label in candidate.labels_for(ending) or [ending]
    ]
    if len(meanings) > 1:
        raise RulewoodError(
            f"The model's column {name!r} could be the dummy of any of {listing(meanings)}. "
            "Pass the table of dummies that the model was trained on."
        )
    return claims[0]


def _dummy_columns(claims: dict[str, tuple[_Candidate, str]], lost_spaces: bool) -> dict[str, Column]:
    sources: dict[str, Source] = {}
    columns = {}
    for name, (candidate, ending) in claims.items():
        if candidate.name not in sources:
            held = (label for labels in candidate.held.values() for label in labels)
            sources[candidate.name] = Source(candidate.name, labels=dict.fromkeys(held))
        source = sources[candidate.name]
        labels = candidate.labels_for(ending)
        if not labels and ending in _MISSING_NAMES:
            labels = [np.nan]
        else:
            labels = labels or (
                _spellings(ending, lost_spaces) if candidate.is_text else [label_meaning(ending)]
            )
            source.labels.update(dict.fromkeys(labels))
        columns[name] = Column(source, np.dtype(bool), (Lookup(dict.fromkeys(labels, 0), {0: 1.0}),))
    return columns


def _spellings(ending: str, lost_spaces: bool) -> list[Label]:
    """Every label that a level which the rows lack may have had."""
    if not lost_spaces:
        return [ending]
    first, *words = ending.split("_")
    if len(words) > _MOST_UNDERSCORES:
        return [ending, ending.replace("_", " ")]
    return [first + "".join(parts) for parts in product(*((f" {word}", f"_{word}") for word in words))]
