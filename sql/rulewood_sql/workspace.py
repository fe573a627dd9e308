"""A folder of models, their rows and their rules, published as one DuckDB file.

Each operation has a module of its own, imported on first use: a cached answer must not wait for DuckDB,
numba or a model library to load.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from rulewood.config.keywords import SettingKeywords, checks_keywords, with_settings
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.sources.files.names import split_part
from rulewood_sql.sources.parquet.listing import ParquetFiles, list_files, names_many
from rulewood_sql.sources.table_names import NEEDS_ADDRESS, TableName, may_name_table
from rulewood_sql.store.folder import NotWritable, Store

if TYPE_CHECKING:
    import pandas as pd

    from rulewood.config import RulesConfig
    from rulewood.models import Tree
    from rulewood.review.findings import Period
    from rulewood.rules import RuleSet
    from rulewood_sql.operations.export_rules import Export
    from rulewood_sql.operations.remove import Pruning, Removal
    from rulewood_sql.operations.score_data import ScoredBatch
    from rulewood_sql.results.explanation import Explanation
    from rulewood_sql.results.replies import (
        AddModelResult,
        Label,
        ModelList,
        Progress,
        QueryResult,
    )
    from rulewood_sql.results.review import ReviewResult
    from rulewood_sql.results.rules_result import RulesResult
    from rulewood_sql.results.saved_book import SavedBook
    from rulewood_sql.results.tested_rule import TestedRule
    from rulewood_sql.results.trees import TreeResult
    from rulewood_sql.store.catalog import Catalog

# With these, a server checks which files a path names before a workspace reads them.
__all__ = [
    "NEEDS_ADDRESS",
    "ParquetFiles",
    "TableName",
    "Workspace",
    "list_files",
    "may_name_table",
    "names_many",
    "split_part",
]


class Workspace:
    """Any number of threads and processes may use one folder at once."""

    def __init__(self, folder: str | Path, *, repair: bool = True, spark: str | None = None) -> None:
        """Open or create a workspace. With `repair`, first mend what a killed process left half done.

        With `spark`, the address of a Spark Connect server, rows may be given as the name of a table there.
        """
        self.folder = Path(folder).expanduser().resolve()
        self._store = Store(self.folder, spark or None)
        self.database = self._store.database
        self._store.create()
        catalog = self._store.catalog()
        if repair and (not self._store.shows(catalog) or self._store.has_leftovers(catalog)):
            # A workspace on a full disk must open, so that a model can be removed. `query` tries again.
            with suppress(NotWritable):
                self._repair()

    @staticmethod
    def check(folder: Path) -> None:
        """Raise, with nothing touched, if the folder holds a workspace that is damaged or of a newer format."""
        Store(folder).refuse_unreadable()

    @checks_keywords
    def add_model(
        self,
        name: str,
        data: pd.DataFrame | str | Path,
        target: str | None = None,
        *,
        model: Any = None,
        model_file: str | Path | None = None,
        score_column: str | None = None,
        holdout: pd.DataFrame | str | Path | None = None,
        positive_label: Label | None = None,
        id_column: str | None = None,
        group_column: str | None = None,
        time_column: str | None = None,
        test_from: str | None = None,
        entity_columns: Sequence[str] | None = None,
        label_delay: str | None = None,
        derive: Mapping[str, str] | None = None,
        split_column: str | None = None,
        test_value: Label | None = None,
        feature_columns: Sequence[str] | None = None,
        label_columns: Sequence[str] | None = None,
        exclude_columns: Sequence[str] | None = None,
        protected_columns: Sequence[str] | None = None,
        ordered_columns: Mapping[str, Sequence[Label]] | None = None,
        class_labels: Sequence[Label] | None = None,
        missing_value: float | None = None,
        model_saw_rows: bool = True,
        replace: bool = False,
        allow_pickle: bool = False,
        sample_rows: int | None = None,
        progress: Progress | None = None,
    ) -> AddModelResult:
        """Copy rows and any fitted model into the workspace. With no model, train one.

        `score_column` holds a model's score, in place of the model or beside it. Kind `model` needs no `target`.

        `target` is a column, or a condition such as `price > 500000`. Without `holdout` or `split_column`, half
        of the rows are Test: the latest by `time_column`, or a seeded half. `feature_columns` are trained on
        although they look like ids; `label_columns` hold codes, such as a store's number, which rules list and
        never compare; `exclude_columns` are never mined. `ordered_columns` gives a column's labels, lowest first,
        so that rules read it in ranges. `protected_columns` are in no rule and no model of ours, and every set is
        measured by their groups. docs/workspace.md has the rest.

        For a log of events, Test starts at `test_from`, Train ends `label_delay` before it, and the past of each of
        `entity_columns` becomes columns. `derive` adds columns of your own. See docs/event-logs.md.

        A Parquet folder or glob, or a Spark table or DataFrame, is not copied. Rules are searched on about
        `sample_rows` rows and counted on all: see docs/large-tables.md.
        """
        spec = AddModelSpec.from_keywords(locals())
        from rulewood_sql.operations.add_model import add_model

        return add_model(self._store, name, spec, progress or _silent)

    def list_models(self, name: str | None = None) -> ModelList:
        """Every model in brief, or one with its columns and classes."""
        from rulewood_sql.operations.list_models import list_models

        return list_models(self._store, name)

    @checks_keywords
    def get_rules(
        self,
        model: str,
        config: RulesConfig | None = None,
        *,
        on_top_of: str | None = None,
        improve: str | None = None,
        batch: str | None = None,
        test_from: str | None = None,
        page: int | None = 1,
        progress: Progress | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> RulesResult:
        """Mine rules or read them from the cache, and publish them. `settings` override those of `config`.

        `on_top_of` names a book or set that stays in force, and `improve` one to make better. `batch` names a
        stored batch to mine, split anew, in place of the model's own rows; `test_from` splits it at a time.
        The answer comes in pages that suit an agent. `page=None` gives it whole.
        """
        from rulewood_sql.operations.get_rules import Question, get_rules

        question = Question(
            with_settings(config, settings),
            on_top_of,
            improve,
            batch,
            None if test_from is None else str(test_from),
        )
        return get_rules(self._store, model, question, page, progress or _silent)

    def published_rules(
        self,
        model: str,
        config: RulesConfig,
        page: int = 1,
        *,
        on_top_of: str | None = None,
        improve: str | None = None,
        batch: str | None = None,
        test_from: str | None = None,
    ) -> RulesResult | None:
        """What `get_rules` would return if that needs no mining and no publishing; else None."""
        from rulewood_sql.operations.get_rules import Question, published_rules

        return published_rules(
            self._store, model, Question(config, on_top_of, improve, batch, test_from), page
        )

    def is_mined(
        self,
        model: str,
        config: RulesConfig,
        *,
        on_top_of: str | None = None,
        improve: str | None = None,
        batch: str | None = None,
        test_from: str | None = None,
    ) -> bool:
        """Whether the cache has every set that `get_rules` would return."""
        from rulewood_sql.operations.get_rules import Question, is_mined

        return is_mined(self._store, model, Question(config, on_top_of, improve, batch, test_from))

    def rulesets(self, model: str, ruleset_id: str | None = None) -> list[RuleSet]:
        """The sets that are in the model's tables, or just the one of its cached sets that is named."""
        from rulewood_sql.operations.publishing import open_model

        return open_model(self._store, model).rulesets(ruleset_id)

    @checks_keywords
    def explain_row(
        self,
        model: str,
        row_id: int | None = None,
        *,
        values: Mapping[str, Any] | None = None,
        ruleset_id: str | None = None,
        fixed_columns: Sequence[str] = (),
    ) -> Explanation:
        """The rules that a stored row, or one with these values, fires, its reasons, and the rules that it just misses.

        No advice changes one of `fixed_columns`, or a protected column.
        """
        from rulewood_sql.operations.explain_row import explain_row

        return explain_row(self._store, model, row_id, values, ruleset_id, fixed_columns)

    @checks_keywords
    def test_rule(
        self,
        model: str,
        where: str,
        *,
        keep: bool = False,
        target_class: Label | None = None,
        ruleset_id: str | None = None,
        weight_column: str | None = None,
        value_column: str | None = None,
        gain_per_tp: float | None = None,
        cost_per_fp: float | None = None,
    ) -> TestedRule:
        """Measure a rule written as a SQL WHERE. With `keep`, publish it under the engine `manual`.

        The last four settings mean what they do in `get_rules`. Each that is left out follows the set that the
        rule is compared with. An empty column name stands for none.
        """
        from rulewood_sql.operations.test_rule import test_rule

        amounts = {
            "weight_column": weight_column,
            "value_column": value_column,
            "gain_per_tp": gain_per_tp,
            "cost_per_fp": cost_per_fp,
        }
        return test_rule(
            self._store,
            model,
            where,
            keep=keep,
            target_class=target_class,
            ruleset_id=ruleset_id,
            amounts=amounts,
        )

    @checks_keywords
    def save_rules(
        self,
        model: str,
        name: str,
        rules: Sequence[Mapping[str, Any] | str] | None = None,
        *,
        file: str | Path | None = None,
        from_ruleset: str | Sequence[str] | None = None,
        keep_first: int | None = None,
        drop: Sequence[str | int] | None = None,
        order: Sequence[str | int] | None = None,
        target_class: Label | None = None,
        weight_column: str | None = None,
        value_column: str | None = None,
        gain_per_tp: float | None = None,
        cost_per_fp: float | None = None,
    ) -> SavedBook:
        """Store the next version of the rule book `name`, and publish it.

        Each of `rules` has a `where`, and may have a `name`, an `action` and `locked`. The book starts from the
        sets in `from_ruleset` and the rules in `file`; else from `rules`; else from its latest version. Then come
        `keep_first`, `drop`, any `rules` that are left, which change the rule of that name or are added, and
        `order`. See docs/rule-books.md.
        """
        from rulewood_sql.operations.save_rules import BookRequest, save_rules

        amounts = {
            "weight_column": weight_column,
            "value_column": value_column,
            "gain_per_tp": gain_per_tp,
            "cost_per_fp": cost_per_fp,
        }
        request = BookRequest(name, rules, file, from_ruleset, keep_first, drop, order, target_class, amounts)
        return save_rules(self._store, model, request)

    @checks_keywords
    def review_rules(
        self,
        model: str,
        ruleset_id: str,
        against: str | None = None,
        period: Period | None = None,
        *,
        weight_column: str | None = None,
        value_column: str | None = None,
        gain_per_tp: float | None = None,
        cost_per_fp: float | None = None,
        brief: bool = True,
    ) -> ReviewResult:
        """Say what each rule of a book or set brings, and whether to keep, retune or retire it.

        `against` names a set to compare it with, and `period` asks for a backtest by day, week or month. Weights and
        values follow the set, or are given as in `test_rule`. `brief=False` gives every rule and period.
        """
        from rulewood_sql.operations.review_rules import review_rules

        amounts = {
            "weight_column": weight_column,
            "value_column": value_column,
            "gain_per_tp": gain_per_tp,
            "cost_per_fp": cost_per_fp,
        }
        return review_rules(self._store, model, ruleset_id, against, period, amounts=amounts, brief=brief)

    @checks_keywords
    def score_data(
        self,
        model: str,
        data: pd.DataFrame | str | Path,
        batch: str,
        *,
        ruleset_id: str | None = None,
        replace: bool = False,
        progress: Progress | None = None,
    ) -> ScoredBatch:
        """Fire the rules on new rows, publish them under the name `batch`, and report drift."""
        from rulewood_sql.operations.score_data import score_data

        return score_data(
            self._store,
            model,
            data,
            batch,
            ruleset_id=ruleset_id,
            replace=replace,
            progress=progress or _silent,
        )

    @checks_keywords
    def export_rules(
        self,
        model: str,
        format: str,
        *,
        ruleset_id: str | None = None,
        dialect: str = "duckdb",
        table: str | None = None,
        letter_case: str | None = None,
        column_names: Mapping[str, str] | None = None,
        guarded: bool = False,
    ) -> Export:
        """Write rules as sql, python, dbt, pmml, jsonlogic, json, csv or html, to a new file in the folder `exports`.

        The SQL reads `table`. Names are folded to a `letter_case` (lower, upper or keep; by default the dialect's),
        unless `column_names` gives the table's own. `guarded` SQL assumes no column's type.
        """
        from rulewood_sql.operations.export_rules import TableOptions, export_rules

        options = TableOptions(dialect, table, letter_case, column_names or {}, guarded)
        return export_rules(self._store, model, format, ruleset_id, options)

    def report(self, model: str) -> str:
        """Render the HTML report on the model's published sets, without writing a file."""
        from rulewood_sql.operations.report import published_report

        return published_report(self._store, model)

    def schema(self, model: str) -> dict[str, dict[str, Any]]:
        """Describe the model's tables: what each is `about`, and its `columns` as name, SQL type and meaning."""
        from rulewood_sql.operations.sandbox import describe_tables

        return describe_tables(self.database, self._store.catalog().entry(model).table(""))

    @checks_keywords
    def remove_model(self, name: str, *, book: str | None = None, confirm: bool = False) -> Removal:
        """Delete a model and its tables, or only one `book`. It takes `confirm` to delete books or batches."""
        from rulewood_sql.operations.remove import remove_book, remove_model

        if book is not None:
            return remove_book(self._store, name, book, confirm=confirm)
        return remove_model(self._store, name, confirm=confirm)

    def prune_cache(self) -> Pruning:
        """Delete the cached rule sets that are not published. No version of a book is lost."""
        from rulewood_sql.operations.remove import prune_cache

        return prune_cache(self._store)

    def tree(self, model: str, tree: int = 0) -> Tree:
        """One tree of the imported model, or else of the one that was trained here."""
        from rulewood_sql.operations.inspect_tree import load_tree

        return load_tree(self._store, model, tree)

    @checks_keywords
    def inspect_tree(
        self, model: str, tree: int = 0, *, node: int | None = None, page: int | None = 1
    ) -> TreeResult:
        """A tree's nodes, or one node's ranges, path and neighbours. `page=None` gives every page at once."""
        from rulewood_sql.operations.inspect_tree import inspect_tree

        return inspect_tree(self._store, model, tree, node, page)

    @checks_keywords
    def query(self, sql: str, max_rows: int = 100) -> QueryResult:
        """Run one read-only statement on the published tables."""
        from rulewood_sql.operations.query import query

        catalog = self._store.catalog()
        return query(self._store, catalog if self._store.shows(catalog) else self._repair(), sql, max_rows)

    def _repair(self) -> Catalog:
        with self._store.locked() as catalog:
            # Often another process was only between its two renames, and has finished by now.
            if not self._store.shows(catalog):
                from rulewood_sql.operations.publishing import publish

                publish(self._store, catalog, catalog)
            return self._store.catalog()


def _silent(step: str, done: float) -> None:
    pass
