"""From folders of Parquet files to a plan whose rows are a weighted sample of them."""

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.arrays import Ints
from rulewood.errors import RulewoodError
from rulewood.frames.orders import check_all_listed, spelled_order, with_orders
from rulewood.frames.split_values import find_test_rows
from rulewood.frames.targets import MAX_CLASSES, NO_LABEL, default_class
from rulewood.notes import Note, of_sample
from rulewood.rules import Label
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.sources import limits
from rulewood_sql.sources.files.names import PARQUET
from rulewood_sql.sources.intake import checked_request, take_in
from rulewood_sql.sources.parquet.listing import ParquetFiles, list_files, parquet_files
from rulewood_sql.sources.parquet.scanning import (
    Connection,
    check_read_as_stored,
    column_types,
    connected,
    fetch,
    known_sql,
    lookup_sql,
    mask_sql,
    read_part,
    scan_sql,
)
from rulewood_sql.sources.plan import Plan, Sampled, make_plan
from rulewood_sql.sources.records import LargeSource, SourcePart
from rulewood_sql.sources.tally_sql import sampling_rates
from rulewood_sql.sqltext.predicates import quote_name, text_literal
from rulewood_sql.sqltext.targets import read_mask
from rulewood_sql.store.columns import renamed_for_sql

HASH_PROBE = "SELECT hash(1::BIGINT, 'a')::VARCHAR || hash(hash(2::BIGINT)) || hash('a longer text than 12')"
"""The split rests on DuckDB's hash, which another version may change."""

_LEAST_SAMPLE_ROWS = 100
_MOST_MARKS = 1_000
_TIMES_FOR_MEDIAN = 1_000_000


@dataclass(frozen=True)
class _Table:
    connection: Connection
    parts: tuple[SourcePart, ...]
    renamed: Mapping[str, str]
    scan: str
    types: Mapping[str, str]

    def known(self, name: str) -> str:
        return known_sql(self.renamed.get(name, name), self.types)

    def ask(self, what: str, rest: str = "") -> list[tuple[Any, ...]]:
        return self.connection.execute(f"SELECT {what} FROM {self.scan} {rest}").fetchall()


def plan_sample(request: AddModelSpec, sample_rows: int | None) -> Plan:
    parts = _parts(request)
    columns = list(parts[0].columns)
    if sample_rows is not None and sample_rows < _LEAST_SAMPLE_ROWS:
        raise RulewoodError(f"sample_rows is {sample_rows}. Give at least {_LEAST_SAMPLE_ROWS}.")
    most_rows = sample_rows or min(limits.SAMPLE_ROWS, limits.SAMPLE_CELLS // len(columns))
    request, renamed = checked_request(request, columns), renamed_for_sql(columns)
    with connected() as connection:
        scan = scan_sql(parts, renamed)
        table = _Table(connection, parts, renamed, scan, column_types(connection, scan))
        request = replace(request, group_column=_group_column(table, request))
        _check_ordered_labels(table, request)
        target, (is_test, notes) = _target_sql(table, request), _split_sql(table, request)
        strata = _strata(table, target, is_test)
        drawn = _draw(table, strata, target, is_test, most_rows)
        probe = connection.execute(HASH_PROBE).fetchall()[0][0]
    row_ids, stratum = drawn.pop("row_id").to_numpy(), drawn.pop("_label").to_numpy()
    stored = drawn.set_axis(columns, axis="columns")
    n_data = int(np.searchsorted(row_ids, parts[0].n_rows))
    holdout = None if len(parts) == 1 else stored.iloc[n_data:][list(parts[1].columns)]
    intake = take_in(
        replace(request, data=_with_file_orders(stored.iloc[:n_data], parts[0]), holdout=holdout)
    )
    plan = make_plan(intake, (strata["is_test"].to_numpy()[stratum], notes))
    features = plan.imported.ensemble.features if plan.imported else plan.own_features
    check_read_as_stored(stored, plan.frame, [f.name for f in features if f.name not in plan.set_aside])
    strata["code"] = _codes(plan, stratum, len(strata))
    labelled = strata[strata["code"] != NO_LABEL]
    source = LargeSource(
        parts=parts,
        is_test_sql=is_test,
        label_sql=lookup_sql(target, dict(zip(labelled["text"], labelled["code"], strict=True))),
        hash_probe=probe,
        sample_rows=len(stored),
    )
    weights = (strata["n"].to_numpy() / np.bincount(stratum))[stratum]
    plan = replace(plan, sampled=Sampled(source, row_ids, weights), notes=_notes(plan, source, strata))
    if request.positive_label is None and plan.positive_label is not None:
        # Which class is the rarer is a fact of all rows, which the sample may hide.
        ranks = labelled[~labelled["is_test"]].groupby("code")["n"].sum().rank(method="dense").astype(int)
        plan = replace(
            plan, positive_label=default_class(plan.classes, np.repeat(ranks.index.to_numpy(), ranks))
        )
    return plan


def _parts(request: AddModelSpec) -> tuple[SourcePart, ...]:
    given = [request.data] if request.holdout is None else [request.data, request.holdout]
    listed = [parquet_files(each) or _one_file(each) for each in given]
    if len(listed) > 1 and set(listed[0].paths) & set(listed[1].paths):
        raise RulewoodError(
            "Some files are in both the data and the holdout. Keep the two in separate folders."
        )
    parts = tuple(map(read_part, listed))
    if not all(part.n_rows for part in parts):
        raise RulewoodError("The Parquet files have no rows. Give files with labelled rows.")
    shared = tuple(name for name in parts[-1].columns if name in parts[0].columns)
    return (*parts[:-1], parts[-1].model_copy(update={"columns": shared}))


def _one_file(given: object) -> ParquetFiles:
    if not isinstance(given, str | os.PathLike) or not str(given).lower().endswith(PARQUET):
        raise RulewoodError("With a folder or glob, both the data and the holdout must be Parquet files.")
    folder, name = os.path.split(os.path.abspath(given))
    files = parquet_files(list_files(os.path.join(folder, glob.escape(name))))
    assert files is not None
    return files


def _check_ordered_labels(table: _Table, request: AddModelSpec) -> None:
    """On all rows, since the sample may lack a rare label."""
    for name, listed in request.ordered_columns.items():
        if table.types[table.renamed.get(name, name)] == "VARCHAR":
            found = table.ask(f"DISTINCT {table.known(name)}", f"LIMIT {len(listed) + 2}")
            labels = pd.Series([label for (label,) in found], dtype="str")
            check_all_listed(name, spelled_order(name, listed, labels), labels)


def _with_file_orders(sample: pd.DataFrame, part: SourcePart) -> pd.DataFrame:
    """The sample with the files' ordered dictionaries, which DuckDB reads as plain text.

    A column keeps its order if the longest of its dictionaries holds each of the others in their own order.
    """
    fields = pq.read_schema(part.files[0].path)
    names = [field.name for field in fields if pa.types.is_dictionary(field.type) and field.type.ordered]
    declared: dict[str, set[tuple[Label, ...]]] = {name: set() for name in names}
    for each in part.files if names else ():
        with pq.ParquetFile(each.path, read_dictionary=names) as file:
            for first_row in islice(file.iter_batches(1, columns=names), 1):
                for name in names:
                    declared[name].add(tuple(first_row[name].dictionary.to_pylist()))
    orders = {}
    for name, found in declared.items():
        longest = max(found, key=len)
        agree = all(tuple(filter(set(order).__contains__, longest)) == order for order in found)
        if agree and sample[name].dropna().isin(longest).all():
            orders[name] = longest
    return with_orders(sample, orders)


def _group_column(table: _Table, request: AddModelSpec) -> str | None:
    if request.group_column is not None or request.id_column is None:
        return request.group_column
    ids = table.known(request.id_column)
    return request.id_column if table.ask(f"count({ids}) > count(DISTINCT {ids})")[0][0] else None


def _target_sql(table: _Table, request: AddModelSpec) -> str:
    columns = table.parts[0].columns
    if request.target in columns:
        return table.known(request.target)
    named = [name for name in columns if name.lower().replace('"', '""') in request.target.lower()]
    # The parser needs each named column's type, and the labels that it holds.
    values = {
        name: fetch(
            table.connection,
            f"SELECT DISTINCT {quote_name(table.renamed.get(name, name))} FROM {table.scan} LIMIT 100000",
        ).iloc[:, 0]
        for name in named
    }
    mask = read_mask(request.target, pd.DataFrame(values).reindex(columns=list(columns)))
    return mask_sql(mask, table.types, table.renamed)


def _split_sql(table: _Table, request: AddModelSpec) -> tuple[str, tuple[str, ...]]:
    if len(table.parts) > 1:
        return f"row_id >= {table.parts[0].n_rows}", ()
    if request.split_column is not None:
        return _by_marks(table, request.split_column, request)
    if request.time_column is not None:
        return _by_time(table, request.time_column)
    if request.group_column is None:
        return "hash(row_id) % 2 = 1", ()
    group = f"CAST({table.known(request.group_column)} AS VARCHAR)"
    return f"CASE WHEN {group} IS NULL THEN hash(row_id) ELSE hash({group}) END % 2 = 1", ()


def _by_marks(table: _Table, name: str, request: AddModelSpec) -> tuple[str, tuple[str, ...]]:
    mark = table.known(name)
    found = table.ask(f"DISTINCT CAST({mark} AS VARCHAR)", f"ORDER BY 1 LIMIT {_MOST_MARKS + 1}")
    if len(found) > _MOST_MARKS:
        raise RulewoodError(
            f"split_column {name!r} has over {_MOST_MARKS:,} values. Mark rows train or test."
        )
    marks = pd.Series([text for (text,) in found], name=name, dtype="str")
    chosen = marks[find_test_rows(marks, request.test_value)].tolist()
    note = f"By {name!r}, Test is {', '.join(map(repr, chosen))}; Train is the rest."
    return f"({lookup_sql(mark, dict.fromkeys(chosen, 1))}) IS NOT NULL", (Note(note, "split"),)


def _by_time(table: _Table, name: str) -> tuple[str, tuple[str, ...]]:
    time, kind = table.known(name), table.types[table.renamed.get(name, name)]
    if kind == "VARCHAR":
        raise RulewoodError(
            f"time_column {name!r} is text. In Parquet files, store it as a date, time or number."
        )
    step = table.parts[0].n_rows // _TIMES_FOR_MEDIAN + 1
    ((middle, has_later),) = table.ask(
        f"CAST(quantile_disc({time}, 0.5) AS VARCHAR), quantile_disc({time}, 0.5) < max({time})",
        f"WHERE hash(row_id) % {step} = 0",
    )
    if middle is None:
        raise RulewoodError(f"time_column {name!r} is empty. Name another, or leave it out.")
    sign, words = (">", "after") if has_later else (">=", "from")
    note = f"Test is the rows with {name!r} {words} {middle[:40]}. Rows with no time are Train."
    return f"coalesce({time} {sign} CAST({text_literal(middle)} AS {kind}), false)", (Note(note, "split"),)


def _strata(table: _Table, target: str, is_test: str) -> pd.DataFrame:
    """The number of rows with each side and value of the target."""
    most = 2 * (MAX_CLASSES + 1)
    rows = table.ask(
        f"{is_test}, CAST({target} AS VARCHAR), count(*)", f"GROUP BY 1, 2 ORDER BY 1, 2 LIMIT {most + 1}"
    )
    if len(rows) > most:
        raise RulewoodError(
            f"The target has more than {MAX_CLASSES} different values. For an amount, mine a yes/no target such "
            "as price > 500000."
        )
    strata = pd.DataFrame(rows, columns=["is_test", "text", "n"])
    train, test = (set(strata["text"][strata["is_test"] == side].dropna()) for side in (False, True))
    if len(train) < 2 or not train & test:
        raise RulewoodError(
            "The Train rows lack two classes, or no Test row has one of theirs. Check the target, and that the "
            "split does not depend on it."
        )
    return strata


def _draw(table: _Table, strata: pd.DataFrame, target: str, is_test: str, most_rows: int) -> pd.DataFrame:
    """The sample in the files' order, with each row's stratum in `_label`."""
    counts = dict(enumerate(strata["n"].tolist()))
    rates = sampling_rates(counts, most_rows)
    # No stratum may come out empty, or its rows would have no class.
    shares = [min(1.0, max(rates[position], 40 / count)) for position, count in counts.items()]
    sides = []
    for side in (True, False):
        texts = strata["text"][strata["is_test"] == side]
        blank = next(iter(texts.index[texts.isna()]), "NULL")
        sides.append(
            f"coalesce({lookup_sql(target, {text: at for at, text in texts.dropna().items()})}, {blank})"
        )
    columns = ", ".join(quote_name(table.renamed.get(name, name)) for name in table.parts[0].columns)
    drawn = fetch(
        table.connection,
        f"SELECT row_id, _label, {columns} FROM (SELECT *, CASE WHEN {is_test} THEN {sides[0]} ELSE {sides[1]} END "
        f"AS _label FROM {table.scan}) WHERE hash(hash(row_id)) / 2 ** 64 <= CAST({shares} AS DOUBLE[])[_label + 1]",
    )
    return drawn.sort_values("row_id", ignore_index=True)


def _codes(plan: Plan, stratum: Ints, n_strata: int) -> Ints:
    codes = np.full(n_strata, NO_LABEL)
    codes[stratum] = plan.labels
    if (codes[stratum] != plan.labels).any():
        raise RulewoodError(
            f"The target {plan.target!r} reads cells that must be converted first, which files that are counted "
            "in place are not. Store the target as a column."
        )
    return codes


def _notes(plan: Plan, source: LargeSource, strata: pd.DataFrame) -> tuple[str, ...]:
    notes = list(of_sample(plan.notes))
    if unlabelled := int(strata["n"][strata["code"] == NO_LABEL].sum()):
        notes.append(f"Of all rows, {unlabelled:,} have no label.")
    if any("=" in file.path.removeprefix(part.pattern) for part in source.parts for file in part.files):
        notes.append("Folder names such as year=2024 are not read as columns.")
    return (source.note, *notes)
