"""Drawing a weighted sample from a table that stays where it is, and the plan of a model on that sample."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulewood.arrays import Bools, Floats, Ints
from rulewood.errors import RulewoodError
from rulewood.frames.orders import Orders, check_all_listed, spelled_order, with_orders
from rulewood.frames.splits import class_quotas
from rulewood.frames.targets import MAX_CLASSES, NO_LABEL, default_class
from rulewood.notes import of_sample
from rulewood.text import TEXT
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.computed.computing import as_computed
from rulewood_sql.computed.definitions import HistoryColumn
from rulewood_sql.sources import limits
from rulewood_sql.sources.base import SplitSpec
from rulewood_sql.sources.checked_spec import MODEL_DECISION, CheckedSpec, checked_request
from rulewood_sql.sources.division import Division, target_labels
from rulewood_sql.sources.intake import Intake, take_in
from rulewood_sql.sources.opening import keep_open, open_table
from rulewood_sql.sources.outputs import check_decides_at_half, read_scores
from rulewood_sql.sources.plan import Plan, Sampled
from rulewood_sql.sources.planning import group_of, make_plan
from rulewood_sql.sources.records import LargeSource
from rulewood_sql.sources.splitting import Split
from rulewood_sql.sources.sql_events import SqlEvents, with_history
from rulewood_sql.sources.sql_splitting import SqlSplit, has_copies, split_by_copies, split_sql
from rulewood_sql.sources.sql_table import SqlTable
from rulewood_sql.sqltext.names import named_columns
from rulewood_sql.sqltext.targets import read_condition

_LEAST_SAMPLE_ROWS = 100
# No stratum may come out empty, or its rows would have no class.
_LEAST_STRATUM_ROWS = 40


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in the table's order, as it holds them."""

    rows: pd.DataFrame
    row_ids: Ints
    strata: pd.DataFrame
    """As `count_strata` gives them."""
    stratum: Ints
    target_sql: str

    @property
    def is_test(self) -> Bools:
        return self.strata["is_test"].to_numpy(bool)[self.stratum]

    @property
    def weights(self) -> Floats:
        """How many rows of the table each row stands for."""
        weights: Floats = self.strata["n"].to_numpy(float) / np.bincount(self.stratum)
        return weights[self.stratum]

    def labelled_strata(self, labels: Ints) -> pd.DataFrame:
        """The strata that have a class, with its position in `code`. `labels` are those of the rows."""
        codes = np.full(len(self.strata), NO_LABEL)
        codes[self.stratum] = labels
        if (codes[self.stratum] != labels).any():
            raise RulewoodError(
                "The target reads cells that must be converted first, which a table that is counted in place is "
                "not. Store the target as a column."
            )
        return self.strata.assign(code=codes).iloc[np.flatnonzero(codes != NO_LABEL)]

    def label_sql(self, table: SqlTable, labels: Ints) -> str:
        """Write SQL that gives any row of the table the class that the sampled rows like it have."""
        strata = self.labelled_strata(labels)
        return table.lookup(self.target_sql, dict(zip(strata["text"], strata["code"], strict=True)))


def count_strata(table: SqlTable, target: str, is_test: str) -> pd.DataFrame:
    """Count, in `n`, the rows with each side (`is_test`) and value of the target (`text`)."""
    most = 2 * (MAX_CLASSES + 1)
    rows = table.ask(
        f"{is_test}, {table.as_text(target)}, count(*)",
        f"GROUP BY 1, 2 ORDER BY 1, 2 NULLS LAST LIMIT {most + 1}",
    )
    if len(rows) > most:
        raise RulewoodError(
            f"The target has more than {MAX_CLASSES} different values. For an amount, mine a yes/no target such "
            "as price > 500000."
        )
    return pd.DataFrame(rows, columns=["is_test", "text", "n"])


def sampling_rates(counts: "pd.Series[Any]", most_rows: int) -> Floats:
    """The share of each stratum to keep, so that about `most_rows` are kept in all."""
    if most_rows < 1:
        raise RulewoodError(f"A sample needs at least one row, not {most_rows}.")
    quotas = class_quotas(counts.tolist(), most_rows, whole=False)
    return np.minimum(1.0, np.maximum(quotas, _LEAST_STRATUM_ROWS) / counts.to_numpy(np.float64))


def draw_sample(
    table: SqlTable, strata: pd.DataFrame, rates: Floats, target: str, is_test: str, seed: int | None = None
) -> Sample:
    """Keep each row with its stratum's chance, by a hash of its id. Rows of no stratum are left out."""
    sides = []
    for side in (True, False):
        texts = strata["text"][strata["is_test"] == side]
        blank = next(iter(texts.index[texts.isna()]), "NULL")
        sides.append(
            f"coalesce({table.lookup(target, {text: at for at, text in texts.dropna().items()})}, {blank})"
        )
    columns = ", ".join(map(table.column, table.columns))
    chance = " ".join(f"WHEN {at} THEN {rate:.17e}" for at, rate in enumerate(rates))
    drawn_by = table.hash(table.hash("row_id"), *([] if seed is None else [f"{seed:d}"]))
    drawn = table.query(
        f"SELECT row_id, _label, {columns} FROM (SELECT *, CASE WHEN {is_test} THEN {sides[0]} ELSE {sides[1]} END "
        f"AS _label FROM {table.scan}) "
        f"WHERE {drawn_by} / power(2, {table.syntax.hash_bits}) <= CASE _label {chance} END"
    ).sort_values("row_id", ignore_index=True, kind="stable")
    row_ids, stratum = drawn.pop("row_id").to_numpy(), drawn.pop("_label").to_numpy()
    return Sample(drawn.set_axis(list(table.columns), axis="columns"), row_ids, strata, stratum, target)


def checked_orders(table: SqlTable, asked: Orders) -> Orders:
    """Spell the orders of text columns as the table does. All rows are checked: a sample may lack a rare label."""
    orders = {}
    for name in filter(table.is_text, asked):
        found = table.ask(f"DISTINCT {table.known(name)}", f"LIMIT {len(asked[name]) + 2}")
        labels = pd.Series([label for (label,) in found], dtype=TEXT)
        orders[name] = spelled_order(name, list(asked[name]), labels)
        check_all_listed(name, orders[name], labels)
    return orders


def plan_sample(
    request: AddModelSpec, spark_address: str | None, earlier_history: tuple[HistoryColumn, ...]
) -> Plan:
    """Split and sample a Parquet folder or a Spark table or DataFrame, and plan the model on the sample."""
    if request.sample_rows is not None and request.sample_rows < _LEAST_SAMPLE_ROWS:
        raise RulewoodError(f"sample_rows is {request.sample_rows}. Give at least {_LEAST_SAMPLE_ROWS}.")
    if request.time_column is not None and request.time_column in request.derive:
        raise RulewoodError(
            f"time_column {request.time_column!r} is a derive column, which needs one file or a pandas DataFrame. "
            "In a large table, store the time as a timestamp or as Unix time."
        )
    table = open_table(request.data, request.holdout, spark_address=spark_address)
    try:
        checked = checked_request(request, list(table.columns))
        plan = _plan_with_copies(table, replace(checked, earlier_history=earlier_history))
    except BaseException:
        table.close()
        raise
    keep_open(table)
    return plan


def _plan_with_copies(table: SqlTable, request: CheckedSpec) -> Plan:
    id_repeats = _id_repeats(table, request)
    request = replace(request, id_repeats=id_repeats)
    checked_orders(table, request.ordered_columns)
    spec, target = SplitSpec.of(request, group_of(request, id_repeats)), _target_sql(table, request)
    events = None
    if request.event_arguments or request.derive:
        table, events = _with_history(table, request, target)
    plan = (
        _plan_events(table, request, events)
        if events
        else _plan(table, request, target, split_sql(table, spec))
    )
    assert plan.sampled is not None
    copied = False
    if plan.group_column is None:
        # Only the plan knows which columns are features, so the first split cannot allow for copies.
        mined = plan.own_features or plan.features
        features = [feature.name for feature in mined if feature.name not in plan.set_aside]
        among, n_rows = plan.sampled.source.is_test_sql, round(plan.weights[plan.is_test].sum())
        if spec.is_by_row:
            among, n_rows = "true", table.n_rows
        copied = bool(features) and has_copies(table, features, target, among, n_rows)
        if copied and spec.is_by_row:
            plan = _plan(table, request, target, split_by_copies(table, features))
    assert plan.sampled is not None
    source = plan.sampled.source.model_copy(update={"has_copies": copied})
    return replace(plan, sampled=replace(plan.sampled, source=source))


def _plan(table: SqlTable, request: CheckedSpec, target: str, split: SqlSplit) -> Plan:
    is_test, split_notes = split
    strata = count_strata(table, target, is_test)
    train, test = (set(strata["text"][strata["is_test"] == side].dropna()) for side in (False, True))
    if len(train) < 2 or not train & test:
        raise RulewoodError(
            "The Train rows lack two classes, or no Test row has one of theirs. Check the target, and that the "
            "split does not depend on it."
        )
    sample = _draw(table, request, strata, target, is_test)
    plan = _plan_of(table, request, sample, (sample.is_test, split_notes))
    labelled = sample.labelled_strata(plan.labels)
    n_unlabelled = table.n_rows - int(labelled["n"].sum())
    plan = _with_source(plan, table, sample, n_unlabelled, is_test, sample.label_sql(table, plan.labels))
    if request.positive_label is not None or plan.positive_label is None:
        return plan
    # Which class is the rarer is a fact of all rows, which the sample may hide.
    ranks = labelled[~labelled["is_test"]].groupby("code")["n"].sum().rank(method="dense").astype(int)
    return replace(plan, positive_label=default_class(plan.classes, np.repeat(ranks.index.to_numpy(), ranks)))


def _with_history(table: SqlTable, request: CheckedSpec, target: str) -> tuple[SqlTable, SqlEvents | None]:
    """Learn the classes and the columns' types from a first sample, and decide the rest on all rows."""
    is_test = "false"
    sample = _draw(table, request, count_strata(table, target, is_test), target, is_test)
    intake = _take_in(table, request, sample)
    classes, labels = target_labels(intake)
    return with_history(table, intake, classes, sample.label_sql(table, labels))


def _plan_events(table: SqlTable, request: CheckedSpec, events: SqlEvents) -> Plan:
    # The gap is one more stratum, so that the weights of each class add up to its rows in Train and in Test.
    stratum = f"CASE WHEN {events.is_gap_sql} THEN -1 ELSE {events.label_sql} END"
    strata = count_strata(table, stratum, events.is_test_sql)
    sample = _draw(table, request, strata, stratum, events.is_test_sql)
    plan = _plan_of(table, request, sample, events.division.of_rows(sample.row_ids))
    n_unlabelled = int((events.division.labels == NO_LABEL).sum())
    return _with_source(
        plan, table, sample, n_unlabelled, events.is_test_sql, events.label_sql, events.is_gap_sql
    )


def _draw(table: SqlTable, request: CheckedSpec, strata: pd.DataFrame, target: str, is_test: str) -> Sample:
    most_rows = request.sample_rows or min(limits.SAMPLE_ROWS, limits.SAMPLE_CELLS // len(table.columns))
    return draw_sample(table, strata, sampling_rates(strata["n"], most_rows), target, is_test)


def _take_in(table: SqlTable, request: CheckedSpec, sample: Sample) -> Intake:
    n_data = int(np.searchsorted(sample.row_ids, table.parts[0].n_rows))
    data = sample.rows.iloc[:n_data][list(table.parts[0].columns)]
    holdout = None if len(table.parts) == 1 else sample.rows.iloc[n_data:][list(table.parts[1].columns)]
    return take_in(
        replace(request, data=with_orders(data, table.orders(data)), holdout=holdout),
        sample.row_ids,
        keeps_text=True,
        precomputed=as_computed(sample.rows[list(table.computed.names)]) if table.computed else None,
    )


def _plan_of(table: SqlTable, request: CheckedSpec, sample: Sample, split: Split | Division) -> Plan:
    computed = table.computed
    precomputed = (computed, as_computed(sample.rows[list(computed.names)])) if computed else None
    plan = make_plan(_take_in(table, request, sample), split, precomputed)
    read = [feature.name for feature in plan.all_features if feature.name not in plan.set_aside]
    if computed:
        read = [
            name
            for name in (*read, *computed.source_columns)
            if name not in (*computed.names, plan.time_column)
        ]
    check_read_as_stored(
        sample.rows,
        plan.frame,
        [*read, *(name for name in plan.protected_columns if name not in request.derive)],
    )
    return plan


def _with_source(
    plan: Plan,
    table: SqlTable,
    sample: Sample,
    n_unlabelled: int,
    is_test_sql: str,
    label_sql: str,
    is_gap_sql: str | None = None,
) -> Plan:
    source = LargeSource(
        parts=table.parts,
        is_test_sql=is_test_sql,
        label_sql=label_sql,
        hash_probe=table.hash_probe(),
        sample_rows=len(sample.rows),
        engine=table.syntax.dialect,
        is_gap_sql=is_gap_sql,
        history_inputs=table.history_inputs,
    )
    notes = _notes(plan, source, n_unlabelled)
    return replace(plan, sampled=Sampled(source, sample.row_ids, sample.weights), notes=notes)


def _id_repeats(table: SqlTable, request: AddModelSpec) -> float:
    if request.group_column is not None or request.id_column is None:
        return 0.0
    ids = table.known(request.id_column)
    ((n_ids, n_distinct),) = table.ask(f"count({ids}), count(DISTINCT {ids})")
    return float((n_ids - n_distinct) / max(n_ids, 1))


def _target_sql(table: SqlTable, request: CheckedSpec) -> str:
    if request.target == MODEL_DECISION:
        raise RulewoodError(
            "A table that is counted in place needs a target, or the model's score in a column. Name the column "
            "of labels as target, or write the score into the table and name it as score_column."
        )
    if (score := request.score_column) and request.cuts_at_half:
        ends = table.ask(f"min({table.known(score)}), max({table.known(score)})")[0]
        check_decides_at_half(score, read_scores(pd.Series(list(ends), name=score), "data's range"))
    if request.target in table.columns:
        return table.known(request.target)
    named = named_columns(request.target, table.columns)
    # The parser needs each named column's type, and the labels that it holds.
    values = {
        name: table.fetch(f"DISTINCT {table.column(name)}", "LIMIT 100000").iloc[:, 0] for name in named
    }
    return table.condition(
        read_condition(request.target, pd.DataFrame(values).reindex(columns=list(table.columns)))
    )


def _notes(plan: Plan, source: LargeSource, n_unlabelled: int) -> tuple[str, ...]:
    notes = list(of_sample(plan.notes))
    if n_unlabelled:
        notes.append(f"Of all rows, {n_unlabelled:,} have no label.")
    if any("=" in file.path.removeprefix(part.pattern) for part in source.parts for file in part.files):
        notes.append("Folder names such as year=2024 are not read as columns.")
    return (source.note, *notes)


def check_read_as_stored(stored: pd.DataFrame, read: pd.DataFrame, names: Collection[str]) -> None:
    """Rules are counted on the cells as the table holds them, so they must be found on those cells too."""
    for name in names:
        if name in stored.columns:
            given, meant = stored[name], read[name]
            if given.dtype.kind == "f" and meant.dtype.kind == "f":
                continue
            if meant.dtype.kind in "iuf" and given.dtype.kind not in "biuf":
                given = pd.to_numeric(given.astype(object), errors="coerce")
            known = given.notna().to_numpy()
            if (known == meant.notna().to_numpy()).all() and given[known].tolist() == meant[known].tolist():
                continue
        raise RulewoodError(
            f"The table does not hold the column {name!r} as the model reads it: its name, type or spellings differ. "
            "A table that is counted in place is not converted, so write it as the model reads it, or name it in "
            "exclude_columns when you add the model."
        )
