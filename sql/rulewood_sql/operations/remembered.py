"""Answers that a process keeps for as long as the files behind them are untouched."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from rulewood.durable import FileStamp, file_stamp

_MOST_KEPT = 8
_T = TypeVar("_T")
Stamps = dict[str, FileStamp | None]


def stamps_of(files: Iterable[str | Path]) -> Stamps:
    """Take them before reading the files, so that a change in between makes the answer stale."""
    return {str(file): file_stamp(file) for file in files}


class Remembered(Generic[_T]):
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Stamps, _T]] = {}

    def get(self, key: Hashable) -> _T | None:
        stamps, answer = self._kept.get(key, ({}, None))
        return answer if stamps_of(stamps) == stamps else None

    def put(self, key: Hashable, stamps: Stamps, answer: _T) -> None:
        if len(self._kept) >= _MOST_KEPT:
            self._kept.clear()
        self._kept[key] = stamps, answer
