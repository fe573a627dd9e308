"""Finding the table in a grid of text: below its titles, above its totals, and without its gaps."""

import math
import re
from collections.abc import Sequence
from functools import reduce
from statistics import median_low

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulewood.errors import listing
from rulewood.notes import Note
from rulewood_sql.sources.files.sizes import Unreadable

HEAD_ROWS = 200

_FOOTER_ROWS = 5
_NUMERAL = re.compile(r"\W*\d[\d\W]*([eE][-+]?\d+)?")
_NO_VALUE = {"", "?", "-", ".", "na", "n/a", "nan", "null", "none"}
_TOTAL = re.compile(
    r"(grand |sub)?totals?( .*)?|sum|summe|gesamt(summe|ergebnis)?|totaal|totale|average|mean"
)


def header_position(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is over half as full as the usual one. A title or an export's details are emptier."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise Unreadable("It is empty. Give a table with a header and rows.")
    usual = median_low(count for count in filled if count)
    # Only a file with no wider row is a table of one column.
    least = min(max(filled), max(2, usual // 2 + 1))
    return next(position for position, count in enumerate(filled) if count >= least)


def is_numeral(cell: str) -> bool:
    """Whether a cell is digits and signs, as a number, an amount or a date is."""
    return _NUMERAL.fullmatch(cell) is not None


def check_header(header: Sequence[str], body: pa.Table) -> None:
    """Refuse a first row that is more like the rows below it than like their names."""
    names = [name.strip() for name in header]
    numerals = [name for name in names if is_numeral(name)]
    start = int(numerals[0]) if numerals and re.fullmatch("[0-9]{1,4}", numerals[0]) else 0
    counts_up = numerals == [str(start + step) for step in range(len(numerals))]
    # pandas numbers the columns that have no names, and years count up too.
    if counts_up and len(numerals) > max(1 + bool(start), len(names) / 2):
        return
    columns = [column.slice(0, HEAD_ROWS).to_pylist() for column in body.columns]
    rows = [row for row in zip(*columns, strict=True) if list(row) != list(header)]
    likeness = 0.0
    for name, cells in zip(names, zip(*rows, strict=True), strict=False):
        likeness += _likeness(name, [cell.strip() for cell in cells if cell.strip().lower() not in _NO_VALUE])
        if likeness == -math.inf:
            return
    if likeness >= 2:
        raise Unreadable(
            f"It seems to have no header: its first row, {listing(names)}, is like the rows below. Add a row of "
            "names, or add #no-header to the file's name to call the columns column_1, column_2 and so on. If "
            "that row does hold the names, add #has-header."
        )


def _likeness(first: str, cells: Sequence[str]) -> float:
    """Evidence that `first` is one more of these cells. A word above numbers settles that it is not."""
    if first.lower() in _NO_VALUE or not cells:
        return 0
    if sum(map(is_numeral, cells)) < 0.8 * len(cells):
        return 1 if first in cells else -1 if 4 * len(set(cells)) <= len(cells) else 0
    if not is_numeral(first):
        return 0 if first in cells else -math.inf
    numbers = pd.to_numeric(pd.Series([first, *cells]), errors="coerce").astype("float64")
    low, high = numbers[1:].min(), numbers[1:].max()
    return 2 if math.isnan(low) or 2 * low - high <= numbers[0] <= 2 * high - low else -1


def trimmed_table(header: Sequence[str], body: pa.Table) -> tuple[pa.Table, tuple[str, ...]]:
    """The rows and columns that hold data, under their names, and notes on what was left out."""
    # The name that pandas gives an empty header is the one that a model trained on this file knows.
    body = body.rename_columns([name.strip() or f"Unnamed: {place}" for place, name in enumerate(header)])
    body = body.select(
        [
            place
            for place, name in enumerate(header)
            if name.strip() or not pc.all(_blank(body[place])).as_py()
        ]
    )
    body, header_notes = _without_header_rows(_without_empty_rows(body))
    body, notes = _without_copied_columns(body)
    notes += header_notes
    footers: list[str] = []
    while len(body) > 1 and len(footers) < _FOOTER_ROWS and (opening := _footer(body)):
        footers.insert(0, opening[:40])
        body = body.slice(0, len(body) - 1)
    note = Note(f"Left out as totals or a footer: the last rows, from {listing(footers)}.", "footer")
    return body, (*notes, note) if footers else notes


def _without_header_rows(body: pa.Table) -> tuple[pa.Table, tuple[str, ...]]:
    """Leave out the header where joined files repeat it, and a row of units right below it."""
    notes = []
    places = [place for place, name in enumerate(body.column_names) if not name.startswith("Unnamed: ")]
    names, named = body.select(places).column_names, body.select(places).columns
    # A row of data may well equal names that are numbers or letters.
    if (
        sum(len(name) > 1 and not is_numeral(name) for name in names) > 1
        and pc.index(named[0], names[0]).as_py() >= 0
    ):
        repeats = reduce(pc.and_, map(pc.equal, map(pc.utf8_trim_whitespace, named), names))
        if n_repeats := pc.sum(repeats).as_py():
            body = body.filter(pc.invert(repeats))
            notes.append(f"Left out as repeats of the header: {n_repeats:,} of the rows.")
    if units := _units(body):
        body = body.slice(1)
        notes.append(f"Left out as units: the row below the header, with {listing(units)}.")
    return body, tuple(notes)


def _units(body: pa.Table) -> list[str]:
    """The first row's words above numbers, if it has several or nothing else, and no cell like those below."""
    units, n_filled = [], 0
    for column in body.columns if len(body) > 10 else ():
        first, *cells = (cell.strip() for cell in column.slice(0, HEAD_ROWS).to_pylist())
        if first.lower() in _NO_VALUE or first.startswith("#"):
            continue
        if is_numeral(first) or first in cells:
            return []
        n_filled += 1
        if 2 * sum(map(is_numeral, cells)) > len(cells):
            units.append(first)
    return units if len(units) > 1 or n_filled == 1 else []


def _without_copied_columns(body: pa.Table) -> tuple[pa.Table, tuple[str, ...]]:
    names = body.column_names
    first: dict[str, int] = {}
    copies = {
        place: name
        for place, name in enumerate(names)
        if first.setdefault(name, place) != place and body[place].equals(body[first[name]])
    }
    note = f"Read once, as they appear again with equal cells: the columns {listing(copies.values())}."
    return body.select([place for place in range(len(names)) if place not in copies]), (
        note,
    ) if copies else ()


def _blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells))


def _without_empty_rows(body: pa.Table) -> pa.Table:
    empty = None
    for column in body.columns:
        empty = _blank(column) if empty is None else pc.and_(empty, _blank(column))
        if not pc.any(empty).as_py():
            return body
    return body if empty is None else body.filter(pc.invert(empty))


def _footer(body: pa.Table) -> str | None:
    """The first text of the last row, if that row speaks of the table and is not one of its own."""
    last: list[str] = [column[-1].as_py().strip() for column in body.columns]
    place, opening = next((place, cell) for place, cell in enumerate(last) if cell)
    says_total = _TOTAL.fullmatch(opening.casefold().strip(": "))
    is_remark = len(last) > 2 and " " in opening and not any(last[1:])
    if not (says_total or is_remark or place):
        return None
    above = body.slice(0, len(body) - 1)
    # A company may be named Total, but then its row is filled in, or it has others.
    if (says_total or is_remark) and "" in last and pc.index(above[place], opening).as_py() < 0:
        return opening
    return opening if any(map(_is_sum, last, above.columns)) else None


def _is_sum(cell: str, above: pa.ChunkedArray) -> bool:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell):
        return False
    numbers = pd.to_numeric(above.to_pandas(), errors="coerce").astype("float64")
    # A few rare flags may add up to a real row's count by chance.
    return bool((numbers > 0).sum() >= 10 and math.isclose(numbers.sum(), float(cell), rel_tol=1e-9))
