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
    from rulewood.config import RulesConfig
    from rulewood.models import Tree
    from rulewood.review.findings import Period
    from rulewood.rules import RuleSet
    from rulewood_sql.operations.export_rules import Export
    from rulewood_sql.operations.remove import Pruning, Removal
    from rulewood_sql.operations.score_data import ScoredBatch
    from rulewood_sql.results.explanation import Explanation
    from rulewood_sql.results.model_info import AddModelResult
    from rulewood_sql.results.model_list import ModelList
    from rulewood_sql.results.replies import Label, Progress, QueryResult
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
    """Open or create a folder of models, rows and rules. Any number of threads and processes may share it.

    Its methods return pydantic models, which `model_dump()` turns into dicts.

    Args:
        folder: Where the workspace is kept. It is made if need be.
        repair: Whether to start by mending what a killed process left half done.
        spark: The address of a Spark Connect server. Rows may then be given as the name of a table there.

    Attributes:
        database: The path of `rules.duckdb`, which holds the published tables.

    Raises:
        RulewoodError: The workspace is damaged or of a newer format, or the folder cannot be made.

    Example:
        >>> Workspace("another").list_models().models
        []
    """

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
    def check(folder: str | Path) -> None:
        """Check that a folder can be opened as a workspace, and touch nothing.

        Args:
            folder: The folder, which need not exist.

        Raises:
            RulewoodError: It holds a workspace that is damaged or of a newer format.

        Example:
            >>> Workspace.check("rules")
        """
        Store(Path(folder).expanduser()).refuse_unreadable()

    @checks_keywords
    def add_model(
        self,
        name: str,
        data: Any,
        target: str | None = None,
        *,
        model: Any = None,
        model_file: str | Path | None = None,
        score_column: str | None = None,
        holdout: Any = None,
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
        """Store labelled rows under a name, with your fitted model or its scores. With neither, train a model.

        Half of the rows become Test, unless you choose them. Adding the same content again does nothing. A
        Parquet folder or a Spark table is not copied: rules are searched on a sample, and counted on all its
        rows. See docs/data.md#adding-a-model.

        Args:
            name: The model's name, which prefixes its tables. It starts with a letter, and has up to 48 ASCII
                letters and digits, with single underscores between them.
            data: The rows, as a file, a folder or glob of Parquet files, or a Spark table's name. Python also
                takes a DataFrame. See docs/data.md#files.
            target: The column of labels, or a condition such as `price > 500000`. Kind `model` needs none.
            model: Any fitted model, pipeline or function of the rows.
            model_file: A saved model. See docs/models.md#files.
            score_column: The column that holds a model's score, in place of the model or beside it.
            holdout: The Test rows, in any form that `data` takes.
            positive_label: Which of two classes to find rules for.
            id_column: A column that names the rows. If its values repeat, it is also the group.
            group_column: Rows that share its value stay on one side of a random split, and the verdicts allow for
                them.
            time_column: The column of times. The latest half of the rows is then Test.
            test_from: The time at which Test starts, in place of the latest half.
            entity_columns: The ids, such as a card, whose history becomes columns. See
                docs/data.md#computed-columns-and-history.
            label_delay: How long a label takes to be known, such as `7d`. Train ends that long before Test.
            derive: Columns to compute, as `{name: definition}`. A definition is SQL on the row, or history such
                as `mean(amount) by card over 14d`.
            split_column: A column that marks each row as train or test.
            test_value: The mark of the Test rows in `split_column`, if it is not a word for that.
            feature_columns: Columns to keep although they look like ids, dates, split marks or spoiled numbers.
            label_columns: Columns whose numbers are codes, such as a store's. Rules list them and never compare
                them.
            exclude_columns: Columns to store, but keep out of every rule and of the model that Rulewood trains.
            protected_columns: Columns such as sex or age. They are kept out likewise, with all that is computed
                from them, and every set is measured by their groups.
            ordered_columns: Each graded column's labels, as `{column: [lowest, ..., highest]}`, so that rules
                read ranges.
            class_labels: The labels in the model's order of classes, which a model file may not keep.
            missing_value: The `missing` that an XGBoost model was trained with, which its file does not keep.
            model_saw_rows: Give false if the model trained on none of `data`.
            replace: Whether to replace other content that has this name. Its books and batches stay.
            allow_pickle: Whether `model_file` may be a pickle or joblib file, which can run any code.
            sample_rows: For a Parquet folder or Spark table, about how many rows to search on.
            progress: A function to call with each step's name and the share of the work that is done.

        Returns:
            A `message` on what was stored, and under `model` its rows, columns, classes and notes.

        Raises:
            RulewoodError: The rows or the model cannot be read or do not fit each other, a column is unknown, or
                the name is taken. Nothing changes then.

        Example:
            >>> loans = workspace.add_model("loans", samples.applicants(), "bad", protected_columns=["sex"])
            >>> loans.model.name, loans.action
            ('loans', 'added')
        """
        spec = AddModelSpec.from_keywords(locals())
        from rulewood_sql.operations.add_model import add_model

        return add_model(self._store, name, spec, progress or _silent)

    def list_models(self, name: str | None = None) -> ModelList:
        """List the models with their published sets and tables.

        Args:
            name: Give only this model, and add its columns and classes.

        Returns:
            The `models`, and the path of the `database`.

        Raises:
            RulewoodError: There is no model of that name.

        Example:
            >>> [model.name for model in workspace.list_models().models]
            ['churn']
        """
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
        """Mine rules or read them from the cache, check them on the Test rows, and publish them as tables.

        See docs/concepts.md#reading-the-numbers.

        Args:
            model: The model's name in the workspace.
            config: A `RulesConfig` to start from. Settings given as keywords override it.
            on_top_of: A book or set that stays in force. The answer has the rules that add most to it.
            improve: A book or set to make better. The answer proposes a new one, and lists the changes.
            batch: A scored batch to mine in place of the model's own rows. It gets its own Train and Test.
            test_from: The time at which the Test rows of `batch` start.
            page: The `next_page` of the last answer. In Python, None gives the whole answer.
            progress: A function to call with each step's name and the share of the work that is done.
            settings: Any other setting by name, such as `min_support`.

        Returns:
            A `message` that says what acting on the rules would do, the `rulesets` with a card for each rule, and
            an `example_query`. `replaced` names the sets that left the tables.

        Raises:
            RulewoodError: The model, set, batch or page does not exist, or a setting is wrong for these rows.

        Example:
            >>> found = workspace.get_rules("churn", engine="sequential", max_rules=2)
            >>> [rule.holds_up for rule in found.rulesets[0].rules]
            ['holds_up', 'holds_up']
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

    @checks_keywords
    def published_rules(
        self,
        model: str,
        config: RulesConfig | None = None,
        page: int = 1,
        *,
        on_top_of: str | None = None,
        improve: str | None = None,
        batch: str | None = None,
        test_from: str | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> RulesResult | None:
        """Give the answer of `get_rules` only if it needs no mining and no publishing.

        Args:
            model: The model's name in the workspace.
            page, config, on_top_of, improve, batch, test_from, settings: As in `get_rules`.

        Returns:
            That answer, or None.

        Raises:
            RulewoodError: As for `get_rules`.

        Example:
            >>> workspace.published_rules("churn", engine="sequential").cached
            True
            >>> print(workspace.published_rules("churn", engine="scorecard"))
            None
        """
        from rulewood_sql.operations.get_rules import Question, published_rules

        question = Question(with_settings(config, settings), on_top_of, improve, batch, test_from)
        return published_rules(self._store, model, question, page)

    @checks_keywords
    def is_mined(
        self,
        model: str,
        config: RulesConfig | None = None,
        *,
        on_top_of: str | None = None,
        improve: str | None = None,
        batch: str | None = None,
        test_from: str | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> bool:
        """Tell whether `get_rules` could answer from the cache.

        Args:
            model: The model's name in the workspace.
            config, on_top_of, improve, batch, test_from, settings: As in `get_rules`.

        Returns:
            True if the cache has every set that it would return.

        Raises:
            RulewoodError: As for `get_rules`.

        Example:
            >>> workspace.is_mined("churn", engine="sequential"), workspace.is_mined("churn", engine="scorecard")
            (True, False)
        """
        from rulewood_sql.operations.get_rules import Question, is_mined

        question = Question(with_settings(config, settings), on_top_of, improve, batch, test_from)
        return is_mined(self._store, model, question)

    def rulesets(self, model: str, ruleset_id: str | None = None) -> list[RuleSet]:
        """Load a model's published sets, to fire them on rows of your own.

        Args:
            model: The model's name in the workspace.
            ruleset_id: Load only this book or set, which may be cached and not published.

        Returns:
            A list of `RuleSet`.

        Raises:
            RulewoodError: The model or set does not exist.

        Example:
            >>> [book] = workspace.rulesets("churn", "production")
            >>> book.flags({"tenure_months": 3, "support_calls": 0})
            True
        """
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
        """Say what each published set decides for one row, and why.

        See docs/using-rules.md#explaining-a-row.

        Args:
            model: The model's name in the workspace.
            row_id: A stored row. Give this or `values`.
            values: A new row, as `{column: value}`. A column that you leave out counts as missing.
            ruleset_id: Explain only this book or set.
            fixed_columns: Columns that no advice may change. Protected columns never change.

        Returns:
            Under `rulesets`, each set's `decision` and `reasons`, ways `to_clear` a flag, the rules that `fired`,
            and the `near_misses`.

        Raises:
            RulewoodError: The model, set, row or a column does not exist, or a value cannot be read.

        Example:
            >>> row = {"tenure_months": 30, "support_calls": 5}
            >>> [answer] = workspace.explain_row("churn", values=row, ruleset_id="production").rulesets
            >>> answer.decision.flagged, [reason.code for reason in answer.reasons]
            (True, ['unhappy'])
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
        """Measure a rule that you write, exactly as a mined rule is measured.

        Each try raises the bar for the next. See docs/using-rules.md#trying-one-rule.

        Args:
            model: The model's name in the workspace.
            where: The rule, as DuckDB SQL that is true or false of one row.
            keep: Whether to publish it in the book `manual`.
            target_class: The class that the rule predicts. By default it is the positive class.
            ruleset_id: Compare the rule with this book or set alone.
            weight_column, value_column, gain_per_tp, cost_per_fp: The settings of these names. Each that you leave
                out follows the set that the rule is compared with. In Python, an empty column name stands for none.

        Returns:
            The rule's `train` and `test` numbers, its verdict in `holds_up` and `reliable`, the `similar` mined
            rules, and what it `adds` to each set.

        Raises:
            RulewoodError: The model or set does not exist, or the SQL is invalid or reads what a rule may not.

        Example:
            >>> workspace.test_rule("churn", "contract = 'monthly' AND tenure_months <= 6").holds_up
            'holds_up'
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
        """Store the next version of a rule book, measure it, and publish it.

        The book starts from `from_ruleset` and `file`, or else from `rules`, or else from its latest version. The
        edits then apply in the order `keep_first`, `drop`, `rules`, `order`. See docs/using-rules.md#rule-books.

        Args:
            model: The model's name in the workspace.
            name: The book's name. As a `ruleset_id`, `NAME` is then its latest version and `NAME@1` its first.
            rules: Rules that each have a `where`, and may have a `name`, an `action` and `locked`. Given alone,
                they are the whole book. As an edit, each changes the rule of its name or is added at the end.
            file: A CSV, Excel, JSON or SQL file of rules.
            from_ruleset: One or more books or sets to start from.
            keep_first: Keep only so many of the first rules.
            drop: Rules to leave out, each by its name, its `rule_id` or its place from 1.
            order: Rules to put first, named as in `drop`.
            target_class: The class that the book flags. By default it is the positive class.
            weight_column, value_column, gain_per_tp, cost_per_fp: The settings of these names. Each that you leave
                out follows `from_ruleset`, or else the last version, or else the published sets.

        Returns:
            The book's `version` and `ruleset_id`, the `changes` from the last version, and the numbers of its
            `rules`.

        Raises:
            RulewoodError: A model, set or rule that you name does not exist, or some rules are bad. One error
                lists all the bad rules, and nothing is stored.

        Example:
            >>> edited = workspace.save_rules("churn", "production", drop=["new"])
            >>> edited.version, [rule.name for rule in edited.rules]
            (2, ['unhappy'])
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

        See docs/using-rules.md#reviewing.

        Args:
            model: The model's name in the workspace.
            ruleset_id: The book or set to review.
            against: A second book or set, to compare it with on Test.
            period: Add a backtest by `day`, `week` or `month`. The model needs a time column.
            weight_column, value_column, gain_per_tp, cost_per_fp: The settings of these names. Each that you leave
                out follows the set.
            brief: Whether to give only the rules and periods that matter most.

        Returns:
            The `rules` with their `advice`, the numbers of the `whole` set, and the `against` and `backtest` that
            you asked for.

        Raises:
            RulewoodError: The model or a set does not exist, or `period` is given without a time column.

        Example:
            >>> copy = {"name": "furious", "where": "support_calls >= 6"}
            >>> draft = workspace.save_rules("churn", "draft", [unhappy, copy])
            >>> sorted(rule.advice for rule in workspace.review_rules("churn", "draft").rules).count("retire")
            1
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
        data: Any,
        batch: str,
        *,
        ruleset_id: str | None = None,
        replace: bool = False,
        progress: Progress | None = None,
    ) -> ScoredBatch:
        """Fire the published rules on new rows, add those rows to the tables, and report drift from Test.

        See docs/using-rules.md#scoring-a-batch.

        Args:
            model: The model's name in the workspace.
            data: The new rows, in any form that `add_model` takes. Labels are optional.
            batch: A name for these rows, which is their split in the tables.
            ruleset_id: Report only on this book or set.
            replace: Whether to replace other rows that have this name.
            progress: A function to call with each step's name and the share of the work that is done.

        Returns:
            A `message` that opens with the gravest finding, the changes in the `rulesets`, `rules`, `columns` and
            `score`, and the `next_calls` to make.

        Raises:
            RulewoodError: The model or set does not exist, the name is taken, or a feature is absent or
                unreadable.

        Example:
            >>> march = samples.subscribers().head(500).assign(support_calls=0)
            >>> scored = workspace.score_data("churn", march, "march")
            >>> scored.n_rows, [column.column for column in scored.columns]
            (500, ['support_calls'])
        """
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
        """Write rules as code, data or a report, to a new file in the workspace's folder `exports`.

        See docs/exports.md.

        Args:
            model: The model's name in the workspace.
            format: One of `sql`, `python`, `dbt`, `pmml`, `jsonlogic`, `json`, `csv`, `points_csv` and `html`.
            ruleset_id: The book or set to write. A format that runs needs it if several are published.
            dialect: Where the SQL runs: `duckdb`, which is the default, `spark`, `postgres`, `sqlite`,
                `bigquery`, `snowflake` or `trino`.
            table: The table that the SQL reads, such as `shop.customers`.
            letter_case: The case of names in SQL: `lower`, `upper` or `keep`. By default it is lower for
                PostgreSQL, upper for Snowflake, and otherwise kept.
            column_names: Your table's exact name for a column, as `{column: name}`.
            guarded: Whether to write longer SQL that assumes no column's type.

        Returns:
            The file's `path`, and its `content` if that is short.

        Raises:
            RulewoodError: The model, set, format or dialect is unknown, or the format cannot express a rule.

        Example:
            >>> export = workspace.export_rules("churn", "sql", ruleset_id="production", table="customers")
            >>> '"tenure_months" <= 6' in export.content
            True
        """
        from rulewood_sql.operations.export_rules import TableOptions, export_rules

        options = TableOptions(dialect, table, letter_case, column_names or {}, guarded)
        return export_rules(self._store, model, format, ruleset_id, options)

    def report(self, model: str) -> str:
        """Render the report on a model's published sets, without writing a file.

        Args:
            model: The model's name in the workspace.

        Returns:
            A whole HTML page.

        Raises:
            RulewoodError: The model does not exist.

        Example:
            >>> "tenure_months" in workspace.report("churn")
            True
        """
        from rulewood_sql.operations.report import published_report

        return published_report(self._store, model)

    def schema(self, model: str) -> dict[str, dict[str, Any]]:
        """Describe a model's tables.

        Args:
            model: The model's name in the workspace.

        Returns:
            For each table, what it is `about`, and its `columns` as name, SQL type and meaning.

        Raises:
            RulewoodError: The model does not exist.

        Example:
            >>> list(workspace.schema("churn")["churn__rules"])
            ['about', 'columns']
        """
        from rulewood_sql.operations.sandbox import describe_tables

        return describe_tables(self.database, self._store.catalog().entry(model).table(""))

    @checks_keywords
    def remove_model(self, name: str, *, book: str | None = None, confirm: bool = False) -> Removal:
        """Delete a model with its rows, tables and cached sets, or only one of its books.

        See docs/operations.md#removing.

        Args:
            name: The model to remove, or whose book to remove.
            book: Delete only this book, with all its versions.
            confirm: It must be true if a book or a batch would go, since mining cannot bring those back.

        Returns:
            A `message` on what was deleted.

        Raises:
            RulewoodError: The model or book does not exist, or `confirm` is needed.

        Example:
            >>> workspace.remove_model("churn", book="production", confirm=True).n_books
            1
        """
        from rulewood_sql.operations.remove import remove_book, remove_model

        if book is not None:
            return remove_book(self._store, name, book, confirm=confirm)
        return remove_model(self._store, name, confirm=confirm)

    def prune_cache(self) -> Pruning:
        """Delete the cached sets that are not published. No version of a book is lost.

        Returns:
            The counts `n_removed`, `n_kept` and `bytes_freed`.

        Raises:
            RulewoodError: The workspace cannot be written to.

        Example:
            >>> shorter = workspace.get_rules("churn", engine="sequential", max_rules=1)
            >>> workspace.prune_cache().n_removed
            1
        """
        from rulewood_sql.operations.remove import prune_cache

        return prune_cache(self._store)

    def tree(self, model: str, tree: int = 0) -> Tree:
        """Load one of a model's trees, to walk or draw it.

        Args:
            model: The model's name in the workspace.
            tree: As in `inspect_tree`.

        Returns:
            A `Tree`, whose conditions are never cut short.

        Raises:
            RulewoodError: The model or tree does not exist.

        Example:
            >>> tree = workspace.tree("churn", 0)
            >>> tree.n_nodes == 2 * len(tree.leaves) - 1
            True
        """
        from rulewood_sql.operations.inspect_tree import load_tree

        return load_tree(self._store, model, tree)

    @checks_keywords
    def inspect_tree(
        self, model: str, tree: int = 0, *, node: int | None = None, page: int | None = 1
    ) -> TreeResult:
        """Describe one tree of your model, or of Rulewood's LightGBM if yours has none that can be read.

        A condition is cut at 500 bytes, and a neighbour's `where` at 2,000. See docs/models.md#reading-trees.

        Args:
            model: The model's name in the workspace.
            tree: The tree's number, from 0. Each answer gives `n_trees`.
            node: Describe this node, in place of listing them all.
            page: As in `get_rules`.

        Returns:
            The `nodes` by depth: each split with its `yes` and `no` child, and each leaf with its `value`, which
            speaks for `scored_class`. With `node`, its `path` from the root, its `ranges` in the columns that the
            path narrows, and a leaf's `neighbours`. Each of those lies `across` a split, `where` the other
            columns allow.

        Raises:
            RulewoodError: The model, tree, node or page does not exist.

        Example:
            >>> root = workspace.inspect_tree("churn").nodes[0]
            >>> [step.branch for step in workspace.inspect_tree("churn", node=root.yes).path] == [root.split]
            True
        """
        from rulewood_sql.operations.inspect_tree import inspect_tree

        return inspect_tree(self._store, model, tree, node, page)

    @checks_keywords
    def query(self, sql: str, max_rows: int = 100) -> QueryResult:
        """Run one read-only SQL statement on the published tables.

        Explore `NAME__train`, since your own rules get no verdict on Test rows whose labels a query has read. See
        docs/tables.md#the-query-tool.

        Args:
            sql: A `SELECT`, `WITH`, `DESCRIBE`, `SUMMARIZE` or `SHOW` statement in DuckDB's dialect.
            max_rows: The most rows to return, up to 10,000.

        Returns:
            The `columns` and `rows`, whether they were `truncated`, and any `notes`.

        Raises:
            RulewoodError: The SQL is invalid, would write or read a file, or passes a limit on time or memory.

        Example:
            >>> workspace.query("SELECT count(*) FROM churn__train").rows
            [[3000]]
        """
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
