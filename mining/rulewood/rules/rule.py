"""A rule: an AND of conditions, a class, and the evidence for it."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, overload

import numpy as np
from pydantic import Field

from rulewood.arrays import Bools, Floats
from rulewood.config import Text
from rulewood.rules.columns import Columns, Label, NumberFormats, Row, shaped_like
from rulewood.rules.display import class_text, rule_table, sql_text
from rulewood.rules.fuzzy import FIRING_STRENGTH, Graded, membership_of
from rulewood.rules.kinds import Condition
from rulewood.rules.numbers import Metrics
from rulewood.rules.text import DEFAULT_TEXT, name_text

Verdict = Literal["holds_up", "does_not_hold_up", "too_few_rows"]

ALLOW = "allow"
"""The action that exempts a row. Any other flags it."""
# What a rule is called when its author gave no name. It would tell a reader nothing.
_MADE_UP_NAME = re.compile(r"rule_[0-9a-f]+")
STORED_IF_SET = Field(exclude_if=lambda value: not value)


@dataclass(frozen=True, repr=False)
class Rule:
    """IF every condition holds THEN `target_class`. With no conditions it fires on every row.

    Rules come from a `RuleSet`, and cannot be changed. See docs/concepts.md#reading-the-numbers.

    Attributes:
        conditions: What must all hold. Each has a `text`.
        target_class: The class that the rule predicts.
        rank: Its place in its set, from 1.
        points: In a scorecard, what it adds to the score.
        train, test: Its numbers on each side, such as `support`, `precision`, `recall` and `lift`. `test` is None
            without a holdout.
        train_cascade, test_cascade: In a list, its numbers on the rows that earlier rules leave.
        holds_up: Its verdict on Test: `holds_up`, `does_not_hold_up` or `too_few_rows`.
        reliable: Whether it holds up, even allowing for the number of rules that were tested.
        alternatives: Other rules that cover nearly the same rows.
        name, action, where, locked: In a book, the fields that it was saved with.

    Example:
        >>> rule = rules[0]
        >>> rule.rank, rule.target_class, rule.reliable
        (1, 'yes', True)
    """

    conditions: tuple[Condition, ...]
    target_class: Label
    rank: int | None = None
    """The place in its set, from 1."""
    points: int | None = None
    """Scorecards only."""
    leaf: int | None = None
    """Leaf rules only: the node of the tree."""
    class_shares: tuple[tuple[Label, float], ...] = ()
    """Fuzzy rules only: each class's share of the Train rows, weighted by the rule's strength on them."""

    train: Metrics | None = None
    test: Metrics | None = None
    train_cascade: Metrics | None = None
    """Ordered lists only: the numbers on the rows that earlier rules leave."""
    test_cascade: Metrics | None = None
    train_agreement: Metrics | None = None
    """Kind `model` only: the numbers against the model's decisions in place of the labels."""
    test_agreement: Metrics | None = None

    holds_up: Verdict | None = None
    p_value: float | None = None
    """Of the rule alone."""
    p_adjusted: float | None = None
    """The larger of `p_value` and `p_added`, by Holm's adjustment over every rule of the call that returned it."""
    reliable: bool | None = None
    """Whether it holds up and `p_adjusted` is at most alpha."""

    alternatives: tuple["Rule", ...] = ()
    """Other rules that cover nearly the same rows."""

    p_added: Annotated[float | None, Field(exclude_if=lambda p: p is None)] = field(
        default=None, kw_only=True
    )
    """Of what the rule adds: its own rows in a list, its points given the other rules in a scorecard."""
    may_add_nothing: Annotated[bool, STORED_IF_SET] = field(default=False, kw_only=True)
    """Whether `p_added` is above alpha, even before any adjustment."""

    name: Annotated[str | None, STORED_IF_SET] = field(default=None, kw_only=True)
    """In a rule book: the name that the rule keeps across versions."""
    action: Annotated[str | None, STORED_IF_SET] = field(default=None, kw_only=True)
    """In a rule book: what to do with a row that this rule is first to match, such as `block` or `allow`."""
    locked: Annotated[bool, STORED_IF_SET] = field(default=False, kw_only=True)
    """In a rule book: whether the rule must stay as it is when the book is improved."""
    where: Annotated[str | None, STORED_IF_SET] = field(default=None, kw_only=True)
    """In a rule book: the SQL as its author wrote it."""
    reads_as_mined: Annotated[bool, STORED_IF_SET] = field(default=False, kw_only=True)
    """In a rule book: whether its text shows its conditions, as a mined rule's does, and not `where`."""

    # The set stores these once, and hands them to its rules.
    array_columns: Annotated[tuple[str, ...], Field(exclude=True)] = field(default=(), compare=False)
    """The names of an array's columns, for `fires` on rows that have none."""
    number_formats: Annotated[NumberFormats, Field(exclude=True)] = field(
        default=(), compare=False, kw_only=True
    )
    style: Annotated[Text, Field(exclude=True)] = field(default=DEFAULT_TEXT, compare=False)

    @property
    def condition_text(self) -> str:
        """The IF part of the text. A book's rule shows its author's SQL, shortened if long."""
        if self.name and self.where and not self.reads_as_mined:
            return sql_text(self.where)
        return (
            " AND ".join(f"({condition.render(self.style)})" for condition in self.conditions) or "(always)"
        )

    @property
    def text(self) -> str:
        """The whole rule on one line, with its class, points or action."""
        if self.points is not None:
            outcome = f"{self.points:+d} point{'s' * (abs(self.points) != 1)}"
        else:
            outcome = name_text(self.action) if self.action else f"[{class_text(self.target_class)}]"
        name = f"{name_text(self.name)}: " if self.name and not _MADE_UP_NAME.fullmatch(self.name) else ""
        return f"{name}{self.condition_text} -> {outcome}"

    @property
    def exempts(self) -> bool:
        """Whether a row that this rule is first to match goes unflagged, whatever later rules say."""
        return self.action == ALLOW

    @property
    def speaks_against(self) -> bool:
        """Whether it has minus points or exempts, and so claims that its class is less likely."""
        return (self.points or 0) < 0 or self.exempts

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the rule reads, each once."""
        return tuple(dict.fromkeys(name for condition in self.conditions for name in condition.columns))

    @property
    def is_fuzzy(self) -> bool:
        """Whether a condition holds by degrees."""
        return any(isinstance(condition, Graded) for condition in self.conditions)

    @overload
    def strength(self, rows: Row) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def strength(self, rows: object) -> Floats: ...
    def strength(self, rows: Any) -> Any:
        """Measure how far the rule holds on each row.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            The product of its conditions' memberships, from 0 to 1. A rule that is not fuzzy gives 0 or 1.

        Raises:
            RulewoodError: The rows lack a column that a rule reads, or hold words in place of its numbers.

        Example:
            >>> rules[0].strength(loyal)
            0.0
        """
        columns = Columns.of(rows, self.array_columns, self.number_formats)
        strength = np.ones(len(columns))
        for condition in self.conditions:
            strength *= membership_of(condition, columns)
        return shaped_like(rows, strength)

    @overload
    def fires(self, rows: Row) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def fires(self, rows: object) -> Bools: ...
    def fires(self, rows: Any) -> Any:
        """Tell on which rows every condition holds. A fuzzy rule fires from a strength of 0.5.

        Args:
            rows: A DataFrame, an array with the columns that were mined, or one row as a dict or Series. One row
                gets one answer in place of an array.

        Returns:
            A boolean for each row.

        Raises:
            RulewoodError: The rows lack a column that a rule reads, or hold words in place of its numbers.

        Example:
            >>> rules[0].fires(loyal)
            False
            >>> int(rules[0].fires(X_test).sum()) == rules[0].test.support
            True
        """
        if self.is_fuzzy:
            return self.strength(rows) >= FIRING_STRENGTH
        columns = Columns.of(rows, self.array_columns, self.number_formats)
        fired = np.ones(len(columns), dtype=np.bool_)
        for condition in self.conditions:
            fired &= condition.mask(columns)
        return shaped_like(rows, fired)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Rule {self.text}>"

    def _repr_html_(self) -> str:
        return rule_table(self).html()
