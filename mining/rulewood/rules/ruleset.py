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
    """Rules in rank order."""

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
        """Which rules fire on which rows, shaped (rows, rules)."""
        return shaped_like(rows, self._fired(rows))

    def _fired(self, rows: Any) -> Bools:
        return fire_rules(self.rules, Columns.of(rows, self.feature_columns, self.number_formats))

    @overload
    def first_match(self, rows: Row) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def first_match(self, rows: object) -> Ints: ...
    def first_match(self, rows: Any) -> Any:
        """For each row, the position in `rules` of the first rule that fires on it, or -1."""
        return shaped_like(rows, first_fired(self._fired(rows)))

    @overload
    def score(self, rows: Row) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, rows: object) -> Floats: ...
    def score(self, rows: Any) -> Any:
        """A score per row, higher where the class is likelier: a scorecard's sum of points, else `match_rates`."""
        return shaped_like(rows, self.scores_of(self._fired(rows)))

    @overload
    def probability(self, rows: Row) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def probability(self, rows: object) -> Floats: ...
    def probability(self, rows: Any) -> Any:
        """A scorecard's calibrated probability that each row is of the class."""
        if self.calibration is None:
            raise RulewoodError("This set has no calibration. Mine it again with the engine 'scorecard'.")
        return shaped_like(rows, self.calibration.probability(self.scores_of(self._fired(rows))))

    @overload
    def scaled_score(self, rows: Row) -> int: ...  # type: ignore[overload-overlap]
    @overload
    def scaled_score(self, rows: object) -> Ints: ...
    def scaled_score(self, rows: Any) -> Any:
        """A scorecard's score on the lender's scale, where higher is safer."""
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
        """A row per column and band, with its points, rows and rates. A score is the sum of one for each column."""
        if not self.column_bands:
            raise RulewoodError(NO_POINTS_TABLE)
        return bands_frame(self.column_bands)

    @overload
    def flags(self, rows: Row) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def flags(self, rows: object) -> Bools: ...
    def flags(self, rows: Any) -> Any:
        """The rows that the set flags: those from a scorecard's cutoff up, else those that a rule fires on.

        In a rule book the first match decides, so an `allow` rule exempts its rows from the rules after it.
        """
        return shaped_like(rows, self.flags_of(self._fired(rows)))

    @overload
    def reasons(self, rows: Row) -> tuple[Reason, ...]: ...  # type: ignore[overload-overlap]
    @overload
    def reasons(self, rows: object) -> list[tuple[Reason, ...]]: ...
    def reasons(self, rows: Any) -> Any:
        """For each row, up to four reasons that push it towards the set's class, the costliest first."""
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
        """The class of each row, by a list over all classes."""
        if not self.covers_all_classes:
            raise RulewoodError(
                "This set is about one class. Use `flags` or `score`, or the engine 'all_class'."
            )
        classes = np.array([rule.target_class for rule in self.rules])
        return shaped_like(rows, classes[first_fired(self._fired(rows))])

    def scores_of(self, fired: Bools) -> Floats:
        """As `score`, from the result of `fires`."""
        if self.shape != "scorecard":
            return np.array(self.match_rates)[first_fired(fired)]
        total = np.zeros(len(fired))
        for rule, column in zip(self.rules, fired.T, strict=True):
            total += column * (rule.points or 0)
        return total

    def flags_of(self, fired: Bools) -> Bools:
        """As `flags`, from the result of `fires`. A default rule flags nothing."""
        if self.score_cutoff is not None:
            return self.scores_of(fired) >= self.score_cutoff
        flagging = [bool(rule.conditions) and not rule.exempts for rule in self.rules]
        return np.array([*flagging, False])[first_fired(fired)]

    def reasons_of(self, fired: Bools) -> list[tuple[Reason, ...]]:
        """As `reasons`, from the result of `fires`."""
        if self.shape != "scorecard" and self.rules:
            outcome = np.array(outcomes(self.rules))
            fired = fired & (outcome == outcome[first_fired(fired)][:, None])
        return first_reasons(self.possible_reasons, fired)

    def decides_of(self, fired: Bools) -> Bools:
        """From the result of `fires`, the rows that the set flags or exempts. Rules placed after it get the rest."""
        return self.flags_of(fired) | (first_fired(fired[:, [rule.exempts for rule in self.rules]]) >= 0)

    def to_dataframe(self) -> pd.DataFrame:
        """A row per rule, with its text, verdict, Train and Test numbers, and for kind `model` agreement."""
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
        """Draw the first rules with matplotlib: their precision and coverage, or a scorecard's points and bands."""
        from rulewood.report.plots import plot_ruleset

        return plot_ruleset(self, max_rules)

    def to_html(self, title: str | None = None, *, X_holdout: Any = None) -> str:
        """The report on this set: a whole page, to be saved as UTF-8. Given the Test rows, it counts reasons."""
        from rulewood.report.page import report_on

        return report_on(self, title, X_holdout)

    def to_json(self, indent: int | None = None) -> str:
        return _adapter().dump_json(self, indent=indent).decode()

    @staticmethod
    def from_json(text: str | bytes) -> "RuleSet":
        """Load what `to_json` wrote."""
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
    fired = np.array(list(each(lambda rule: rule.fires(columns), rules)), dtype=np.bool_)
    return fired.reshape(len(rules), len(columns)).T


def first_fired(fired: Bools) -> Ints:
    """For each row of a (rows, rules) matrix, the first true column, or -1."""
    first = np.full(len(fired), -1, dtype=np.int32)
    for position in reversed(range(fired.shape[1])):
        np.putmask(first, fired[:, position], position)
    return first


@cache
def _adapter() -> TypeAdapter[RuleSet]:
    return TypeAdapter(RuleSet)
