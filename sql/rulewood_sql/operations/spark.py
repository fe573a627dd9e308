"""Rules for a Spark DataFrame with no workspace: searched on a sample on the driver, counted and fired by Spark."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from rulewood.cache import ID_DIGITS
from rulewood.config import RulesConfig
from rulewood.config.keywords import SettingKeywords, checks_keywords, refuse_unknown_keywords, with_settings
from rulewood.dataset import Dataset, build_dataset
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.frames.clocks import clock_columns, clocks_note
from rulewood.frames.orders import Orders, check_orders, number_column_error, with_orders
from rulewood.frames.schema import infer_feature
from rulewood.frames.targets import NO_LABEL
from rulewood.hashing import content_hash
from rulewood.mine import mine_dataset
from rulewood.mining_result import MiningResult
from rulewood.rules import Label, RuleSet
from rulewood_sql.sources.base import SplitSpec
from rulewood_sql.sources.sampling import Sample, checked_orders, count_strata, draw_sample, sampling_rates
from rulewood_sql.sources.sql_rows import SqlRows
from rulewood_sql.sources.sql_splitting import split_sql
from rulewood_sql.sqltext.predicates import predicate
from rulewood_sql.store.catalog import Entry
from rulewood_sql.tables import schema
from rulewood_sql.tables.set_tables import set_tables

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from rulewood_sql.sources.spark import SparkTable

_LOG_ARGUMENTS = ("entity_columns", "derive", "label_delay", "test_from")
_ARROW_TYPES = {
    "VARCHAR": pa.string(),
    "BIGINT": pa.int64(),
    "INTEGER": pa.int32(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
}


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
    class_labels: Sequence[Label] | None = None,
    missing_value: float | None = None,
    sample_rows: int = 200_000,
    config: RulesConfig | None = None,
    **settings: Unpack[SettingKeywords],
) -> MiningResult:
    """Mine a Spark DataFrame with no workspace: search a sample on the driver, and count the rules on all rows.

    Only `holdout` or `split_column` gives Test rows, and so verdicts. The model must not have trained on them.
    See docs/data.md#without-a-workspace.

    Args:
        model: A fitted Python model, not one of Spark ML. It may be None if the engine is a learner.
        frame: The rows, as a Spark DataFrame.
        target: The column of labels.
        holdout: The Test rows, as a second DataFrame.
        split_column, test_value, group_column, ordered_columns, class_labels, missing_value: As in `add_model`.
        time_column: A column of times. No rule uses it, or a column that only counts its time.
        sample_rows: About how many rows of each side to bring to the driver.
        config, settings: As in `extract_rules`.

    Returns:
        A `MiningResult`.

    Raises:
        RulewoodError: A column is unknown, a side has no labelled row, or an argument or setting is wrong.

    Example:
        >>> from rulewood_sql import mine_spark
        >>> frame = spark.createDataFrame(samples.subscribers().assign(part=["train", "test"] * 3000))
        >>> result = mine_spark(None, frame, "churned", split_column="part", engine="ripper")
        >>> result.rulesets[0].test.rows
        3000
    """
    if of_logs := [name for name in _LOG_ARGUMENTS if name in settings]:
        raise RulewoodError(
            f"mine_spark does not take {of_logs[0]}, as its result cannot hold computed columns or a gap. Give the "
            "DataFrame to Workspace.add_model, which does."
        )
    refuse_unknown_keywords(mine_spark, settings)
    config, asked = with_settings(config, settings), ordered_columns or {}
    check_orders(asked)
    amounts = config.value.weight_column, config.value.value_column
    _check_columns(frame, target, group_column, time_column, *amounts, *asked)
    frames = _frames(frame, holdout, split_column, test_value)
    with closing(_spark_table().lazy(frames, exact=[target, *filter(None, [group_column])])) as table:
        if numbers := [name for name in asked if not table.is_text(name)]:
            raise number_column_error(numbers[0])
        orders = checked_orders(table, asked)
        is_test = _is_test_sql(table, split_column, test_value)
        sample = _sample(table, target, is_test, sample_rows, config.growth.seed)
        options = {"group_column": group_column, "class_labels": class_labels, "missing_value": missing_value}
        dataset, codes = _dataset(model, sample, target, split_column, **options)
        rows = SqlRows(
            table,
            "the DataFrame",
            dataset.classes,
            sample.label_sql(table, codes),
            is_test or "false",
            group_column,
            dict.fromkeys(("business", config.kind), dataset.feature_names),
            None if is_test else False,
        )
        train = replace(dataset.train, frame=with_orders(dataset.train.frame, orders))
        fingerprint = content_hash(dataset.fingerprint, sample.weights, orders)
        dataset = replace(dataset, train=train, fingerprint=fingerprint, recount=rows.recount)
        if time_column is not None:
            dataset, config = _without_clocks(dataset, config, sample.rows, time_column)
        mined = mine_dataset(dataset, config)
    return replace(mined, rulesets=tuple(map(_with_id_of_counts, mined.rulesets)))


@checks_keywords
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
    """Fire rules on a Spark DataFrame, and give the tables `rules` and `rules_fired`.

    Args:
        rulesets: A `MiningResult`, a `RuleSet` or a list of sets.
        frame, holdout, split_column, test_value: As in `mine_spark`.
        name: The model's name in the tables.
        id_column: The column that becomes `row_id`. Without one, the ids hold only while the frame keeps its
            partitions and order.
        split: The split of all the rows, if none are marked as Train and Test.

    Returns:
        Two DataFrames, of which the second is lazy. The column `sql` of the first is in Spark's dialect.

    Raises:
        RulewoodError: The frame lacks a column that you name or that a rule reads.

    Example:
        >>> from rulewood_sql import spark_tables
        >>> frame = spark.createDataFrame(samples.subscribers())
        >>> rules, rules_fired = spark_tables(book, frame, id_column="customer_id")
        >>> rules.count(), rules_fired.count() == int(book.fires(samples.subscribers()).sum())
        (2, True)
    """
    if isinstance(rulesets, MiningResult):
        rulesets = rulesets.rulesets
    sets = [rulesets] if isinstance(rulesets, RuleSet) else list(rulesets)
    rules = [rule for ruleset in sets for rule in ruleset]
    _check_columns(frame, id_column, *(column for rule in rules for column in rule.columns))
    entry = Entry(name=name, content_id="")
    described = set_tables(entry, sets, {})["rules"]
    for row, rule in zip(described, rules, strict=True):
        row["sql"] = predicate(rule, "spark")
    class_types = {schema.label_type(rule.target_class) for rule in rules} or {"VARCHAR"}
    class_type = class_types.pop() if len(class_types) == 1 else "DOUBLE"
    types = _ARROW_TYPES | {schema.LABEL: _ARROW_TYPES[class_type]}
    fields = pa.schema([(column, types[kind]) for column, (kind, _) in schema.RULES.items()])
    # The table stays open, since Spark Connect looks its view up only when the result is read.
    table = _spark_table().lazy(_frames(frame, holdout, split_column, test_value), id_column)
    is_test = _is_test_sql(table, split_column, test_value)
    rows = SqlRows(table, name, (), "NULL", is_test or "false", batch=None if is_test else split)
    # Through Arrow, since Spark reads a list of rows with a Python process on each executor.
    known = frame.sparkSession.createDataFrame(pa.Table.from_pylist(described, fields))
    return known, table.frame(rows.fired_sql(sets, entry.rule_id, class_type))


def _spark_table() -> "type[SparkTable]":
    """Imported late, so that the functions and their help can be had without PySpark."""
    from rulewood_sql.sources.spark import SparkTable

    return SparkTable


def _check_columns(frame: "DataFrame", *names: str | None) -> None:
    for name in names:
        if name is not None and name not in frame.columns:
            raise RulewoodError(
                f"The DataFrame has no column {name!r}.{suggestion(name, frame.columns)} "
                f"Its columns are {listing(frame.columns)}."
            )


def _frames(
    frame: "DataFrame", holdout: "DataFrame | None", split_column: str | None, test_value: Label | None
) -> list["DataFrame"]:
    if holdout is not None and split_column is not None:
        raise RulewoodError("holdout and split_column both say which rows are Test. Pass one of them.")
    if test_value is not None and split_column is None:
        raise RulewoodError("test_value is a mark in split_column. Name that column too.")
    _check_columns(frame, split_column)
    if holdout is None:
        return [frame]
    _check_columns(holdout, *frame.columns)
    return [frame, holdout]


def _is_test_sql(table: "SparkTable", split_column: str | None, test_value: Label | None) -> str | None:
    """None where the user gave no Test rows: a fitted model may have seen any half that we would choose."""
    spec = SplitSpec(len(table.parts) > 1, split_column, test_value)
    return None if spec.is_by_row else split_sql(table, spec)[0]


def _sample(table: "SparkTable", target: str, is_test: str | None, most_rows: int, seed: int) -> Sample:
    """Draw about `most_rows` labelled rows from each side."""
    strata = count_strata(table, table.known(target), is_test or "false")
    labelled = strata.dropna(subset="text").reset_index(drop=True)
    for side in sorted({False, *strata["is_test"]} - set(labelled["is_test"])):
        raise RulewoodError(
            f"No {'Test' if side else 'Train'} row has a label in {target!r}. Pass labelled rows."
        )
    rates = labelled.groupby("is_test")["n"].transform(sampling_rates, most_rows).to_numpy()
    return draw_sample(table, labelled, rates, table.known(target), is_test or "false", seed)


def _dataset(
    model: Any, sample: Sample, target: str, split_column: str | None, **options: Any
) -> tuple[Dataset, np.ndarray]:
    """Build the weighted dataset, and give each sampled row's position among its classes."""
    is_test, y = sample.is_test, sample.rows[target]
    cells = sample.rows.drop(columns=[target, *filter(None, [split_column])])
    if model is None:
        # Spark fires the rules on the stored cells, so text such as `$12` stays labels.
        cells = cells.astype({name: "category" for name in cells if infer_feature(cells[name]).written})
    train, test = ([part[side].reset_index(drop=True) for part in (cells, y)] for side in (~is_test, is_test))
    if is_test.any():
        options |= {"X_holdout": test[0], "y_holdout": test[1]}
    dataset = build_dataset(model, *train, **options)
    codes = np.full(len(y), NO_LABEL)
    codes[~is_test], codes[is_test] = dataset.train.labels, dataset.test.labels if dataset.test else []
    return replace(
        dataset,
        train=replace(dataset.train, weights=sample.weights[~is_test]),
        test=dataset.test and replace(dataset.test, weights=sample.weights[is_test]),
    ), codes


def _without_clocks(
    dataset: Dataset, config: RulesConfig, sample: pd.DataFrame, time_column: str
) -> tuple[Dataset, RulesConfig]:
    """Bar the time column from rules, and the features that only count its time."""
    features = [feature for feature in dataset.features if feature.name != time_column]
    if clocks := clock_columns(sample, features, sample[time_column]):
        dataset = replace(dataset, notes=(*dataset.notes, clocks_note(clocks, time_column)))
    barred = {*config.exclude_columns, time_column, *clocks}
    return dataset, config.model_copy(update={"exclude_columns": tuple(sorted(barred))})


def _with_id_of_counts(ruleset: RuleSet) -> RuleSet:
    """Other rows can give the same sample, so a set's id must cover its counts too."""
    counts = [(whole.rows, whole.positives) for whole in (ruleset.train, ruleset.test) if whole]
    counts += [(side.support, side.tp) for rule in ruleset for side in (rule.train, rule.test) if side]
    return replace(ruleset, ruleset_id=content_hash(ruleset.ruleset_id, counts)[:ID_DIGITS])
