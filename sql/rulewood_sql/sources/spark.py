"""Rules for a Spark DataFrame: searched on a sample on the driver, counted and fired by Spark's own SQL."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.cache import ID_DIGITS
from rulewood.config import RulesConfig, Value
from rulewood.dataset import Dataset, Rows, build_dataset
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.clocks import clock_columns, clocks_note
from rulewood.frames.orders import (
    Orders,
    check_all_listed,
    check_orders,
    number_column_error,
    spelled_order,
    with_orders,
)
from rulewood.frames.split_values import find_test_rows
from rulewood.frames.targets import MAX_CLASSES, NO_LABEL, encode_labels
from rulewood.hashing import content_hash
from rulewood.mine import MiningResult, mine_dataset
from rulewood.rules import Columns, Label, RuleSet
from rulewood.scoring.truth import make_truth
from rulewood_sql.sources.tally_sql import (
    SAMPLE_WEIGHT,
    copied_columns,
    measured,
    sampling_rates,
    tally_query,
    weighted_by,
)
from rulewood_sql.sqltext.predicates import predicate, quote_name
from rulewood_sql.store.catalog import Entry
from rulewood_sql.tables import schema
from rulewood_sql.tables.set_tables import Row, set_tables

try:
    from pyspark.sql import functions as F
except ImportError:
    raise RulewoodError("This needs PySpark. Install it with: pip install 'rulewood[spark]'") from None

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession

_SIDE = "_rulewood_side"
_MOST_MARKS = 10_000


def mine_spark(
    model: Any,
    frame: "DataFrame",
    target: str,
    *,
    holdout: "DataFrame | None" = None,
    split_column: str | None = None,
    test_value: Label | None = None,
    group_column: str | None = None,
    ordered_columns: Orders | None = None,
    time_column: str | None = None,
    config: RulesConfig | None = None,
    sample_rows: int = 200_000,
    seed: int = 0,
    **options: Any,
) -> MiningResult:
    """As `mine_rules`, searching about `sample_rows` Train rows and counting on all rows.

    Test is `holdout`, or the rows that `split_column` marks; the model must not have trained on them. With
    neither there are no verdicts. `ordered_columns` gives the labels of a text column, lowest first.
    No rule uses `time_column`, or a column that only counts its time.
    `options` are `class_labels` and `missing_value`.
    """
    config = config or RulesConfig()
    value = config.value
    _check_columns(frame, target, group_column, time_column, value.weight_column, value.value_column)
    rows = _with_sides(frame, holdout, split_column, test_value, "train")
    orders = {} if ordered_columns is None else _orders(rows, ordered_columns)
    sample = _sample(rows.drop(split_column) if split_column else rows, target, sample_rows, seed)
    dataset = _dataset(model, sample, target, config, group_column=group_column, **options)
    if orders:
        train = replace(dataset.train, frame=with_orders(dataset.train.frame, orders))
        dataset = replace(dataset, train=train, fingerprint=content_hash(dataset.fingerprint, orders))
    search = config if sample[SAMPLE_WEIGHT].eq(1).all() else weighted_by(config, SAMPLE_WEIGHT)
    if time_column is not None:
        dataset, search = _without_clocks(dataset, search, sample, time_column)
    mined = mine_dataset(dataset, search)
    copied = copied_columns(dataset)
    cells = _counted(mined.rulesets, rows, target, _group_sql(group_column, copied), config)
    exact = measured(
        mined.rulesets,
        cells,
        dataset.classes,
        weight_column=value.weight_column,
        groups_are_copies=bool(copied),
    )
    # Other rows can give the same sample, so the id must cover the counts too.
    named = [
        replace(each, ruleset_id=content_hash(each.ruleset_id, _counts(each))[:ID_DIGITS]) for each in exact
    ]
    return replace(mined, rulesets=tuple(named))


def spark_tables(
    rulesets: MiningResult | RuleSet | Sequence[RuleSet],
    frame: "DataFrame",
    *,
    name: str = "model",
    id_column: str | None = None,
    holdout: "DataFrame | None" = None,
    split_column: str | None = None,
    test_value: Label | None = None,
    split: str = "batch",
) -> tuple["DataFrame", "DataFrame"]:
    """The `rules` and `rules_fired` tables, the second lazy. The `sql` column is in Spark's dialect.

    `row_id` is `id_column`. Without one it is `monotonically_increasing_id()`, which holds only while the
    frame keeps its partitions and order. Rows that are not marked as Train and Test get the name `split`.
    """
    if isinstance(rulesets, MiningResult):
        rulesets = rulesets.rulesets
    sets = [rulesets] if isinstance(rulesets, RuleSet) else list(rulesets)
    rules = [(ruleset, rule) for ruleset in sets for rule in ruleset]
    _check_columns(frame, id_column, *(column for _, rule in rules for column in rule.columns))
    described = set_tables(Entry(name=name, content_id=""), sets, {})["rules"]
    for position, (row, (ruleset, rule)) in enumerate(zip(described, rules, strict=True)):
        row |= {"sql": predicate(rule, "spark"), "pos": position, "ordered": ruleset.ordered}
    session = frame.sparkSession
    rows = _with_sides(frame, holdout, split_column, test_value, split)
    places = {"pos": ("INTEGER", ""), "ordered": ("BOOLEAN", "")}
    known = _table(session, schema.RULES | places, described)
    return known.drop(*places), _fired(rows, id_column, known, [row["sql"] for row in described])


def _fired(rows: "DataFrame", id_column: str | None, rules: "DataFrame", tests: list[str]) -> "DataFrame":
    row_id = F.monotonically_increasing_id() if id_column is None else _column(id_column)
    if id_column and dict(rows.dtypes)[id_column] in ("tinyint", "smallint", "int"):
        row_id = row_id.cast("bigint")
    fired = F.array(*map(F.expr, tests)).cast("array<boolean>")
    pairs = rows.select(row_id.alias("row_id"), F.col(_SIDE).alias("split"), fired.alias("fired"))
    pairs = pairs.select("*", F.posexplode("fired")).where("col").join(F.broadcast(rules), "pos")
    is_first = "CASE WHEN ordered THEN array_position(slice(fired, pos + 2 - rank, rank), true) = rank END"
    # Spark's dialect refuses fuzzy rules, so every rule fires fully.
    return pairs.withColumns({"is_first": F.expr(is_first), "strength": F.lit(1.0)}).select(*schema.FIRED)


def _table(session: "SparkSession", columns: schema.Schema, rows: list[Row]) -> "DataFrame":
    """Through Arrow, since Spark reads a list of rows with a Python process on each executor."""
    labels = {schema.label_type(row["target_class"]) for row in rows} or {"VARCHAR"}
    types = {
        "VARCHAR": pa.string(),
        "BIGINT": pa.int64(),
        "INTEGER": pa.int32(),
        "DOUBLE": pa.float64(),
        "BOOLEAN": pa.bool_(),
    }
    types[schema.LABEL] = types[labels.pop() if len(labels) == 1 else "DOUBLE"]
    fields = pa.schema([(name, types[kind]) for name, (kind, _) in columns.items()])
    return session.createDataFrame(pa.Table.from_pylist(rows, fields))


def _column(name: str) -> "Column":
    return F.col(quote_name(name, "spark"))


def _check_columns(frame: "DataFrame", *names: str | None) -> None:
    for name in names:
        if name is not None and name not in frame.columns:
            raise RulewoodError(
                f"The DataFrame has no column {name!r}.{suggestion(name, frame.columns)} "
                f"Its columns are {listing(frame.columns)}."
            )


def _with_sides(
    frame: "DataFrame",
    holdout: "DataFrame | None",
    split_column: str | None,
    test_value: Label | None,
    unmarked: str,
) -> "DataFrame":
    if holdout is not None and split_column is not None:
        raise RulewoodError("holdout and split_column both say which rows are Test. Pass one of them.")
    if test_value is not None and split_column is None:
        raise RulewoodError("test_value is a mark in split_column. Name that column too.")
    if holdout is not None:
        _check_columns(holdout, *frame.columns)
        test = holdout.select(*map(_column, frame.columns)).withColumn(_SIDE, F.lit("test"))
        return frame.withColumn(_SIDE, F.lit("train")).unionByName(test)
    if split_column is None:
        return frame.withColumn(_SIDE, F.lit(unmarked))
    _check_columns(frame, split_column)
    mark = _column(split_column).cast("string")
    counts = dict(frame.groupBy(mark).count().limit(_MOST_MARKS + 1).collect())
    if len(counts) > _MOST_MARKS:
        raise RulewoodError(f"split_column {split_column!r} has over {_MOST_MARKS:,} marks. Use two.")
    if None in counts and test_value is None:
        raise RulewoodError(
            f"split_column {split_column!r} is empty on {counts[None]:,} rows. Mark them, or pass test_value."
        )
    marks = pd.Series(list(counts), name=split_column)
    is_test = mark.isin(marks[find_test_rows(marks, test_value)].tolist())
    return frame.withColumn(_SIDE, F.when(is_test, "test").otherwise("train"))


def _orders(rows: "DataFrame", asked: Orders) -> Orders:
    """The orders as the rows spell them, checked on all rows."""
    check_orders(asked)
    _check_columns(rows, *asked)
    orders = {}
    for name, listed in asked.items():
        if dict(rows.dtypes)[name] != "string":
            raise number_column_error(name)
        found = rows.select(_column(name)).distinct().limit(len(listed) + 2).collect()
        labels = pd.Series([label for (label,) in found], dtype="str")
        orders[name] = spelled_order(name, list(listed), labels)
        check_all_listed(name, orders[name], labels)
    return orders


def _sample(rows: "DataFrame", target: str, most_rows: int, seed: int) -> pd.DataFrame:
    """Labelled rows of each side, with how many rows each stands for in SAMPLE_WEIGHT."""
    label = _column(target)
    limit = 2 * MAX_CLASSES + 10
    counted = rows.groupBy(_SIDE, label).count().limit(limit).collect()
    _, (codes,) = encode_labels(pd.Series([found for _, found, _ in counted], dtype=object))
    strata = [tuple(row) for row, code in zip(counted, codes, strict=True) if code != NO_LABEL]
    rate = F.lit(0.0)
    for side in schema.SIDES:
        counts = {found: count for its_side, found, count in strata if its_side == side}
        if not counts and (side == "train" or any(row[0] == side for row in counted)):
            raise RulewoodError(f"No {side.title()} row has a label in {target!r}. Pass labelled rows.")
        if sampling := sampling_rates(counts, most_rows):
            rates = F.create_map(*(F.lit(part) for pair in sampling.items() for part in pair))
            rate = F.when(F.col(_SIDE) == side, F.try_element_at(rates, label)).otherwise(rate)
    decimals = {
        name: _column(name).cast("double") for name, kind in rows.dtypes if kind.startswith("decimal")
    }
    sample: pd.DataFrame = rows.where(F.rand(seed) < rate).withColumns(decimals).toArrow().to_pandas()
    totals: dict[Hashable, int] = {(side, found): count for side, found, count in strata}
    weight = np.ones(len(sample))
    for stratum, positions in sample.groupby([_SIDE, target]).indices.items():
        weight[positions] = totals[stratum] / len(positions)
    return sample.assign(**{SAMPLE_WEIGHT: weight})


def _dataset(model: Any, sample: pd.DataFrame, target: str, config: RulesConfig, **options: Any) -> Dataset:
    """The weights join the rows last, so that neither the model nor a learner takes them for a feature."""
    train, test = (sample[sample[_SIDE] == side].reset_index(drop=True) for side in schema.SIDES)
    ours = [target, _SIDE, SAMPLE_WEIGHT]
    if len(test):
        options |= {"X_holdout": test.drop(columns=ours), "y_holdout": test[target]}
    dataset = build_dataset(model, train.drop(columns=ours), train[target], **options)

    def weighted(rows: Rows, drawn: pd.DataFrame) -> Rows:
        only_weights = Value(weight_column=config.value.weight_column)
        own = make_truth(Columns(rows.frame), rows.labels, only_weights).weight
        weight = drawn[SAMPLE_WEIGHT].to_numpy() * (1 if own is None else own)
        return replace(rows, frame=rows.frame.assign(**{SAMPLE_WEIGHT: weight}))

    return replace(
        dataset,
        train=weighted(dataset.train, train),
        test=dataset.test and weighted(dataset.test, test),
        fingerprint=content_hash(dataset.fingerprint, sample[SAMPLE_WEIGHT].to_numpy()),
    )


def _group_sql(group_column: str | None, copied: Sequence[str]) -> str | None:
    if not copied:
        return None if group_column is None else quote_name(group_column, "spark")
    # The hash skips nulls, so it must be told where they are.
    cells = (f"{cell}, isnull({cell})" for cell in (quote_name(name, "spark") for name in copied))
    return f"xxhash64({', '.join(cells)})"


def _without_clocks(
    dataset: Dataset, config: RulesConfig, sample: pd.DataFrame, time_column: str
) -> tuple[Dataset, RulesConfig]:
    """Bar the time column from rules, and the features that only count its time."""
    features = [feature for feature in dataset.features if feature.name != time_column]
    if clocks := clock_columns(sample, features, sample[time_column]):
        dataset = replace(dataset, notes=(*dataset.notes, clocks_note(clocks, time_column)))
    barred = {*config.exclude_columns, time_column, *clocks}
    return dataset, config.model_copy(update={"exclude_columns": tuple(sorted(barred))})


def _counted(
    rulesets: Sequence[RuleSet], rows: "DataFrame", target: str, group_sql: str | None, config: RulesConfig
) -> pd.DataFrame:
    def quoted(name: str | None) -> str | None:
        return None if name is None else quote_name(name, "spark")

    view = f"rulewood_{uuid4().hex}"
    query = tally_query(
        rulesets,
        view,
        dialect="spark",
        label_sql=quote_name(target, "spark"),
        split_sql=_SIDE,
        weight_sql=quoted(config.value.weight_column),
        value_sql=quoted(config.value.value_column),
        group_sql=group_sql,
    )
    rows.createTempView(view)
    try:
        cells: pd.DataFrame = rows.sparkSession.sql(query).toArrow().to_pandas()
    finally:
        rows.sparkSession.catalog.dropTempView(view)
    return cells


def _counts(ruleset: RuleSet) -> list[tuple[int, int]]:
    measures = [side for rule in ruleset for side in (rule.train, rule.test) if side]
    wholes = [(whole.rows, whole.positives) for whole in (ruleset.train, ruleset.test) if whole]
    return wholes + [(side.support, side.tp) for side in measures]
