"""A rule set: ranked rules from one engine for one class, with their numbers and their settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    computed_field,
    field_serializer,
    field_validator,
)

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.config import DESCRIBING_KINDS, Direction, Kind, RulesConfig, Text, settings_read_by
from rulewood.errors import RulewoodError
from rulewood.formatting import TextTable, tables_html, tables_text
from rulewood.notes import code_of, with_codes
from rulewood.rules.changes import Improvement
from rulewood.rules.columns import Columns, Label, NumberFormats, Row, shaped_like
from rulewood.rules.display import improvement_tables, ruleset_tables
from rulewood.rules.expression import answer_together
from rulewood.rules.fairness import Fairness
from rulewood.rules.fairness_text import fairness_tables
from rulewood.rules.numbers import SetMetrics, TradeOff
from rulewood.rules.points_table import NO_POINTS_TABLE, Band, bands_frame, bands_of
from rulewood.rules.reasons import Reason, first_reasons, outcomes, ranked_reasons
from rulewood.rules.rule import STORED_IF_SET, Rule
from rulewood.rules.scaling import Calibration, Scale
from rulewood.rules.summary import headline
from rulewood.rules.text import ColumnWords, worded
from rulewood.scope import Scope
from rulewood.text import TEXT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1

HoldoutBasis = Literal["provided", "split", "split_model_may_have_seen", "none"]
Route = Literal["model_trees", "fitted_to_scores", "fitted_to_labels"]
"""Whose trees gave the splits: the model's own, or our LightGBM's, fitted to the model's scores or to the labels."""
Shape = Literal["any_of", "first_match", "scorecard"]
StopReason = Literal["max_candidates", "time_budget"]

COUNT_COLUMNS = ("support", "tp", "fp")
RATE_COLUMNS = ("coverage", "precision", "recall", "lift", "precision_lower", "precision_upper")


@dataclass(frozen=True, repr=False)
class RuleSet:
    """Rules in rank order, with their numbers. Print it, loop over it, or index it like a list.

    Sets come from `extract_rules`, `mine_rules`, `Workspace.rulesets` and `from_json`, and cannot be changed.

    Attributes:
        ruleset_id: A hash of the rows, the model and the settings that made it.
        kind, engine, config: The settings that made it.
        target_class: The class that it flags, or None for a list over all classes.
        rules: Each `Rule`, in rank order.
        shape: How they decide a row: `any_of`, `first_match` or `scorecard`.
        train, test: The numbers of the whole set on each side. Those of the rows that it flags are under
            `flagged`.
        score_cutoff: In a scorecard, the score from which a row is flagged.
        notes: What you should know before you rely on it.
        empty_reason: Why it has no rules, if it has none.

    Example:
        >>> rules.shape, rules.target_class, rules[0].rank, rules.test.rows
        ('first_match', 'yes', 1, 3000)
    """

    ruleset_id: str
    kind: Kind
    engine: str
    target_class: Label | None
    """None for a list over all classes, whose last rule is its default."""
    rules: tuple[Rule, ...]
    ordered: bool
    """Whether this is a first-match list."""
    config: RulesConfig = field(default_factory=RulesConfig)
    """The settings that made it. Those that its engine does not read are not stored, and have their defaults."""
    feature_columns: tuple[str, ...] = ()
    holdout_basis: HoldoutBasis = "none"
    train: SetMetrics | None = None
    test: SetMetrics | None = None
    match_rates: tuple[float, ...] = ()
    """A row's score: the Train precision of the rows that each rule is first to fire on, then of the rest.

    Rows that an `allow` rule exempts count among the rest, and have its score. Under `monotone` or
    `missing_never_helps`, neighbours are pooled so that no rate is above the one before it.
    """
    score_cutoff: int | None = None
    """Scorecards only: the score from which a row is flagged."""
    score_bands: tuple[int, ...] = ()
    """Scorecards only: the lowest score of each band of the table, from the top band down."""
    score_threshold: float | None = None
    """Kind `model`: the score from which the model counts as flagging a row; None for its predicted class."""
    score_sign: Literal[1, -1] = 1
    """-1 when the score is minus a regressor's output, which is lower on the class."""
    group_column: str | None = None
    groups_recur: bool = False
    """Whether the groups are a log's entities, which come back in use, so that knowing them is no leak."""
    stopped: StopReason | None = None
    """The budget that cut the search short, if one did."""
    empty_reason: str | None = None
    """Why there are no rules, when there are none."""
    notes: tuple[str, ...] = ()
    fingerprint: str = ""
    """A hash of the model and the rows that it was mined from."""
    format_version: Literal[1] = 1
    route: Route | None = None
    """None if there were no trees, or if the set was stored without it."""
    number_formats: NumberFormats = ()
    """By these, `fires` reads text such as `36 months`, and refuses `3 years`."""
    name: Annotated[str, STORED_IF_SET] = ""
    """A rule book's name; empty for a mined set."""
    version: Annotated[int | None, STORED_IF_SET] = None
    """A rule book's version, from 1."""
    purpose: Annotated[str, STORED_IF_SET] = ""
    """What a set was mined for, such as `on_top_of` another. Sets of different purposes are published side by side."""
    on_top_of: Annotated[str, STORED_IF_SET] = field(default="", kw_only=True)
    """The book, as `name@version`, or the id of the set that these rules were mined to add to."""
    trade_off: Annotated[TradeOff | None, STORED_IF_SET] = field(default=None, kw_only=True)
    """What the same search finds under other budgets."""
    improvement: Annotated[Improvement | None, STORED_IF_SET] = field(default=None, kw_only=True)
    """For an improved book: how it differs from the old one."""
    fairness: Annotated[Fairness | None, STORED_IF_SET] = field(default=None, kw_only=True)
    """Its figures by group, if there are protected columns."""
    scope: Annotated[Scope | None, STORED_IF_SET] = field(default=None, kw_only=True)
    """The rows that its numbers rest on, unless they are the model's Train and Test rows with their labels."""
    directions: Annotated[dict[str, Direction], STORED_IF_SET] = field(
        default_factory=dict, hash=False, kw_only=True
    )
    """Under `monotone`: the direction of each column that it names or that a rule reads, with `auto` resolved."""
    calibration: Annotated[Calibration | None, STORED_IF_SET] = field(default=None, kw_only=True)
    """Scorecards only: the probability of each score, fitted on Train."""
    scale: Annotated[Scale | None, STORED_IF_SET] = field(default=None, kw_only=True)
    """For a scorecard that was mined with `base_score`, `base_odds` or `points_to_double_odds`."""
    column_words: Annotated[dict[str, ColumnWords], Field(exclude=True)] = field(
        default_factory=dict, compare=False, kw_only=True
    )
    """For the rules' text alone. Whoever knows the columns sets them."""

    def __post_init__(self) -> None:
        style = worded(self.config.text, self.column_words)
        object.__setattr__(self, "rules", tuple(self._adopt(rule, style) for rule in self.rules))

    @field_serializer("config")
    def _store_own_settings(self, config: RulesConfig) -> dict[str, Any]:
        return config.settings_of(self.engine)

    @field_validator("config", mode="before")
    @classmethod
    def _load_own_settings(cls, stored: Any, info: ValidationInfo) -> Any:
        """Earlier versions stored every engine's settings, which may since have been renamed."""
        if not isinstance(stored, dict):
            return stored
        return {name: stored[name] for name in settings_read_by(info.data.get("engine", "")) & stored.keys()}

    def _adopt(self, rule: Rule, style: Text) -> Rule:
        shared: dict[str, Any] = {
            "array_columns": self.feature_columns,
            "number_formats": self.number_formats,
            "style": style,
        }
        if all(getattr(rule, name) is value for name, value in shared.items()):
            return rule
        others = tuple(self._adopt(other, style) for other in rule.alternatives)
        return replace(rule, alternatives=others, **shared)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def shape(self) -> Shape:
        """How the rules decide a row: any that fires flags it, the first that fires decides, or points add up."""
        if self.score_cutoff is not None:
            return "scorecard"
        return "first_match" if self.ordered else "any_of"

    @property
    def describes(self) -> bool:
        """Whether its rules describe errors or a change. They then predict no label, and are no alerts."""
        return self.kind in DESCRIBING_KINDS

    @property
    def covers_all_classes(self) -> bool:
        """Whether it is a first-match list that gives every row a class, in place of flagging one class."""
        return self.target_class is None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def note_codes(self) -> tuple[str, ...]:
        """What each of the `notes` is about; empty for one that has no code."""
        return tuple(map(code_of, self.notes))

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __len__(self) -> int:
        return len(self.rules)

    @overload
    def __getitem__(self, position: int) -> Rule: ...
    @overload
    def __getitem__(self, position: slice) -> tuple[Rule, ...]: ...
    def __getitem__(self, position: int | slice) -> Rule | tuple[Rule, ...]:
        # A slice is no RuleSet, since the set's numbers and scores would not be those of its rules.
        return self.rules[position]

    @property
    def with_alternatives(self) -> tuple[Rule, ...]:
        """The rules, and after them all their alternatives."""
        return (*self.rules, *(other for rule in self.rules for other in rule.alternatives))

    def __repr__(self) -> str:
        title = f"<RuleSet {self.ruleset_id}: {self.kind}, {self.engine}, {len(self)} rules>"
        return "\n".join([title, *(f"{rule.rank}. {rule.text}" for rule in self.rules)])

    def __str__(self) -> str:
        return tables_text(self._tables())

    def _repr_html_(self) -> str:
        return tables_html(self._tables())

    def _tables(self) -> list[TextTable]:
        return [
            *ruleset_tables(self, headline([self])),
            *fairness_tables(self.fairness),
            *improvement_tables(self),
        ]

    @overload
    def fires(self, rows: Row) -> list[bool]: ...  # type: ignore[overload-overlap]
    @overload
    def fires(self, rows: object) -> Bools: ...
    def fires(self, rows: Any) -> Any:
        """Tell which rules fire on which rows.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            Booleans, shaped (rows, rules).

        Raises:
            RulewoodError: The rows lack a column that a rule reads, or hold words in place of its numbers.

        Example:
            >>> rules.fires(X_test).shape == (3000, len(rules))
            True
        """
        return shaped_like(rows, self._fired(rows))

    def _fired(self, rows: Any) -> Bools:
        return fire_rules(self.rules, Columns.of(rows, self.feature_columns, self.number_formats))

    @overload
    def first_match(self, rows: Row) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def first_match(self, rows: object) -> Ints: ...
    def first_match(self, rows: Any) -> Any:
        """Find the first rule that fires on each row.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            Its position in the set, from 0, or -1 if none fires.

        Raises:
            RulewoodError: The rows lack a column that a rule reads, or hold words in place of its numbers.

        Example:
            >>> rules.first_match(loyal)
            -1
            >>> rules[rules.first_match(restless)].fires(restless)
            True
        """
        return shaped_like(rows, first_fired(self._fired(rows)))

    @overload
    def score(self, rows: Row) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, rows: object) -> Floats: ...
    def score(self, rows: Any) -> Any:
        """Score each row, higher where the class is likelier.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            A scorecard's sum of points. For any other set, the Train precision of the rows that have the same
            first match.

        Raises:
            RulewoodError: The rows lack a column that a rule reads, or hold words in place of its numbers.

        Example:
            >>> rules.score(restless) > 0.5 > rules.score(loyal)
            True
        """
        return shaped_like(rows, self.scores_of(self._fired(rows)))

    @overload
    def probability(self, rows: Row) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def probability(self, rows: object) -> Floats: ...
    def probability(self, rows: Any) -> Any:
        """Estimate from a scorecard how likely each row is to be of the class.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            A probability that was calibrated on Train.

        Raises:
            RulewoodError: The set is no scorecard, or the rows cannot be read.

        Example:
            >>> card.probability(restless) > 0.5 > card.probability(loyal)
            True
        """
        if self.calibration is None:
            raise RulewoodError("This set has no calibration. Mine it again with the engine 'scorecard'.")
        return shaped_like(rows, self.calibration.probability(self.scores_of(self._fired(rows))))

    @overload
    def scaled_score(self, rows: Row) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def scaled_score(self, rows: object) -> Ints: ...
    def scaled_score(self, rows: Any) -> Any:
        """Score each row on a lender's scale.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            A whole number, which is higher where the row is safer.

        Raises:
            RulewoodError: The set is no scorecard with a scale, or the rows cannot be read.

        Example:
            >>> card.scaled_score(loyal) > card.scaled_cutoff >= card.scaled_score(restless)
            True
        """
        if self.scale is None:
            raise RulewoodError(
                "This set has no scale. Mine it with the engine 'scorecard' and any of the settings base_score, "
                "base_odds and points_to_double_odds."
            )
        return shaped_like(rows, self.scale.base_points - self.scores_of(self._fired(rows)).astype(np.int64))

    @property
    def scaled_cutoff(self) -> int | None:
        """The highest scaled score that is flagged."""
        return (
            None if self.scale is None or self.score_cutoff is None else self.scale.scaled(self.score_cutoff)
        )

    @cached_property
    def column_bands(self) -> tuple[Band, ...]:
        """The lines of the points table. Empty unless this is a scorecard whose rules each read one column."""
        bands = bands_of(self.rules, self.scale) if self.shape == "scorecard" else ()
        train, test = (iter(whole.column_bands if whole else ()) for whole in (self.train, self.test))
        return tuple(replace(band, train=next(train, None), test=next(test, None)) for band in bands)

    def points_table(self) -> pd.DataFrame:
        """Lay a scorecard out as a points table. A row's score is the sum of one band's points for each column.

        Returns:
            A DataFrame with each band's points, rows and rates.

        Raises:
            RulewoodError: The set is not a scorecard whose rules each read one column.

        Example:
            >>> classic = extract_rules(None, X_train, y_train, engine="scorecard", max_conditions=1)
            >>> "support_calls" in set(classic.points_table()["column"])
            True
        """
        if not self.column_bands:
            raise RulewoodError(NO_POINTS_TABLE)
        return bands_frame(self.column_bands)

    @overload
    def flags(self, rows: Row) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def flags(self, rows: object) -> Bools: ...
    def flags(self, rows: Any) -> Any:
        """Decide which rows to flag: those from a scorecard's cutoff up, or else those that a rule fires on.

        In a rule book the first match decides, so an `allow` rule exempts its rows from the rules after it.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            A boolean for each row.

        Raises:
            RulewoodError: The rows lack a column that a rule reads, or hold words in place of its numbers.

        Example:
            >>> rules.flags(restless), rules.flags(loyal)
            (True, False)
        """
        return shaped_like(rows, self.flags_of(self._fired(rows)))

    @overload
    def reasons(self, rows: Row) -> tuple[Reason, ...]: ...  # type: ignore[overload-overlap]
    @overload
    def reasons(self, rows: object) -> list[tuple[Reason, ...]]: ...
    def reasons(self, rows: Any) -> Any:
        """Give up to four reasons that push each row towards the set's class, the costliest first.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            A tuple for each row. Each reason has a `code`, a `text`, and in a scorecard its `points`.

        Raises:
            RulewoodError: The rows lack a column that a rule reads, or hold words in place of its numbers.

        Example:
            >>> any("support_calls" in reason.text for reason in card.reasons(restless))
            True
        """
        return shaped_like(rows, self.reasons_of(self._fired(rows)))

    @cached_property
    def possible_reasons(self) -> tuple[Reason, ...]:
        """Every reason that a row can get, in the order in which they are given."""
        return () if self.describes else ranked_reasons(self.rules, is_scorecard=self.shape == "scorecard")

    @overload
    def predict(self, rows: Row) -> Label: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, rows: object) -> NDArray[Any]: ...
    def predict(self, rows: Any) -> Any:
        """Classify each row by a list over all classes.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            The class of the first rule that fires.

        Raises:
            RulewoodError: The set is about one class, or the rows cannot be read.

        Example:
            >>> classifier = extract_rules(None, X_train, y_train, engine="all_class")
            >>> classifier.predict(restless), classifier.predict(loyal)
            ('yes', 'no')
        """
        if not self.covers_all_classes:
            raise RulewoodError(
                "This set is about one class. Use `flags` or `score`, or the engine 'all_class'."
            )
        classes = np.array([rule.target_class for rule in self.rules])
        return shaped_like(rows, classes[first_fired(self._fired(rows))])

    def scores_of(self, fired: Bools) -> Floats:
        """Score rows on which the rules have already been fired.

        Args:
            fired: What `fires` gave for a table.

        Returns:
            What `score` gives.

        Example:
            >>> card.scores_of(card.fires(X_test)).tolist() == card.score(X_test).tolist()
            True
        """
        if self.shape != "scorecard":
            return np.array(self.match_rates)[first_fired(fired)]
        total = np.zeros(len(fired))
        for rule, column in zip(self.rules, fired.T, strict=True):
            total += column * (rule.points or 0)
        return total

    def flags_of(self, fired: Bools) -> Bools:
        """Flag rows on which the rules have already been fired. A default rule flags nothing.

        Args:
            fired: What `fires` gave for a table.

        Returns:
            What `flags` gives.

        Example:
            >>> int(rules.flags_of(rules.fires(X_test)).sum()) == rules.test.flagged.support
            True
        """
        if self.score_cutoff is not None:
            return self.scores_of(fired) >= self.score_cutoff
        flagging = [bool(rule.conditions) and not rule.exempts for rule in self.rules]
        return np.array([*flagging, False])[first_fired(fired)]

    def reasons_of(self, fired: Bools) -> list[tuple[Reason, ...]]:
        """Give reasons for rows on which the rules have already been fired.

        Args:
            fired: What `fires` gave for a table.

        Returns:
            What `reasons` gives.

        Example:
            >>> card.reasons_of(card.fires(X_test[:5])) == card.reasons(X_test[:5])
            True
        """
        if self.shape != "scorecard" and self.rules:
            outcome = np.array(outcomes(self.rules))
            fired = fired & (outcome == outcome[first_fired(fired)][:, None])
        return first_reasons(self.possible_reasons, fired)

    def decides_of(self, fired: Bools) -> Bools:
        """Tell which rows the set flags or exempts. Rules placed after it get the rest.

        Args:
            fired: What `fires` gave for a table.

        Returns:
            A boolean for each row.

        Example:
            >>> import pandas as pd
            >>> rules.decides_of(rules.fires(pd.DataFrame([loyal, restless]))).tolist()
            [False, True]
        """
        return self.flags_of(fired) | (first_fired(fired[:, [rule.exempts for rule in self.rules]]) >= 0)

    def to_dataframe(self) -> pd.DataFrame:
        """Lay the rules out as a table.

        Returns:
            A DataFrame with each rule's text, verdict, Train and Test numbers, and for kind `model` its
            agreement.

        Example:
            >>> rules.to_dataframe().set_index("rank").loc[1, "holds_up"]
            'holds_up'
        """
        described: dict[str, Any] = {
            "rank": "Int64",
            "text": TEXT,
            "points": "Int64",
            "holds_up": TEXT,
            "p_value": "float64",
            "p_adjusted": "float64",
            "reliable": "boolean",
        }
        described |= {name: TEXT for name in ("name", "action") if any(getattr(rule, name) for rule in self)}
        table = {
            name: pd.Series([getattr(rule, name) for rule in self.rules], dtype=dtype)
            for name, dtype in described.items()
        }
        table["target_class"] = pd.Series([rule.target_class for rule in self.rules])
        table["n_conditions"] = pd.Series([len(rule.conditions) for rule in self.rules], dtype="Int64")
        for side in ("train", "test"):
            measured = [getattr(rule, side) for rule in self.rules]
            for name in COUNT_COLUMNS + RATE_COLUMNS:
                values = [getattr(metrics, name, None) for metrics in measured]
                table[f"{side}_{name}"] = pd.Series(
                    values, dtype="Int64" if name in COUNT_COLUMNS else "float64"
                )
            if self.kind == "model":
                agreed = [
                    getattr(getattr(rule, f"{side}_agreement"), "precision", None) for rule in self.rules
                ]
                table[f"{side}_agreement"] = pd.Series(agreed, dtype="float64")
        return pd.DataFrame(table)

    def plot(self, max_rules: int = 30) -> "Figure":
        """Draw the rules' precision and coverage, or a scorecard's points and bands.

        Args:
            max_rules: How many of the first rules to draw.

        Returns:
            A matplotlib figure.

        Raises:
            ImportError: matplotlib is not installed. The extra `plot` has it.
            RulewoodError: The set has no rules or no numbers, or `max_rules` is under 1.

        Example:
            >>> rules.plot().savefig("rules.png")
        """
        from rulewood.report.plots import plot_ruleset

        return plot_ruleset(self, max_rules)

    def to_html(self, title: str | None = None, *, X_holdout: Any = None) -> str:
        """Render the report on this set.

        Args:
            title: The page's heading.
            X_holdout: The Test rows. With them, the report counts how often each reason is given.

        Returns:
            A whole HTML page, to be saved as UTF-8.

        Raises:
            RulewoodError: `X_holdout` lacks a column that a rule reads.

        Example:
            >>> "Who leaves" in rules.to_html("Who leaves")
            True
        """
        from rulewood.report.page import report_on

        return report_on(self, title, X_holdout)

    def to_json(self, indent: int | None = None) -> str:
        """Write the set in full, with its numbers and settings.

        Args:
            indent: The spaces for each level. By default the text is one line.

        Returns:
            JSON that `from_json` loads.

        Example:
            >>> import json
            >>> json.loads(rules.to_json())["engine"]
            'sequential'
        """
        return _adapter().dump_json(self, indent=indent).decode()

    @staticmethod
    def from_json(text: str | bytes) -> "RuleSet":
        """Load a set that `to_json` wrote.

        Args:
            text: The JSON.

        Returns:
            A `RuleSet`.

        Raises:
            RulewoodError: The text is not a rule set, or is of a newer format.

        Example:
            >>> from rulewood import RuleSet
            >>> RuleSet.from_json(rules.to_json()).flags(restless)
            True
        """
        try:
            ruleset = _adapter().validate_json(text)
            codes = _NoteCodes.model_validate_json(text).note_codes if ruleset.notes else ()
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "the text"
            raise RulewoodError(
                f"This is not a rule set of format {FORMAT_VERSION} ({place}: {problem['msg']}). "
                "Export it again, or upgrade Rulewood if a newer version wrote it."
            ) from None
        return replace(ruleset, notes=with_codes(ruleset.notes, codes))


class _NoteCodes(BaseModel, defer_build=True):
    note_codes: tuple[str, ...] = ()


def fire_rules(rules: Sequence[Rule], columns: Columns, each: Map = map) -> Bools:
    """Which rules fire on which rows, shaped (rows, rules), with each rule's column contiguous."""
    answer_together((condition for rule in rules for condition in rule.conditions), columns)
    fired = np.empty((len(rules), len(columns)), dtype=np.bool_)
    for position, own in enumerate(each(lambda rule: rule.fires(columns), rules)):
        fired[position] = own
    return fired.T


def first_fired(fired: Bools) -> Ints:
    """For each row of a (rows, rules) matrix, the first true column, or -1."""
    first = np.full(len(fired), -1, dtype=np.int32)
    for position in reversed(range(fired.shape[1])):
        first[np.flatnonzero(fired[:, position])] = position
    return first


@cache
def _adapter() -> TypeAdapter[RuleSet]:
    return TypeAdapter(RuleSet)
