"""What is stored of a rule book: its versions in the catalog, and the rules of each in a file."""

from typing import Annotated, Any

import xxhash
from pydantic import BaseModel, ConfigDict, Field

from rulewood.config import Value

MANUAL = "manual"
"""The book that `test_rule` keeps rules in, and its engine."""
BOOK_ENGINE = "book"
TEST = "test"
AS_MINED = "(as mined)"
"""In place of the rows that a rule was judged on: it has the verdict that it was mined with."""

Label = bool | int | float | str


class WrittenRule(BaseModel, defer_build=True):
    # A field that is left out stays as it is in the rule of that name. An empty action takes the action away.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    name: str | None = None
    where: str | None = None
    action: str | None = None
    locked: bool | None = None


class MinedVerdict(BaseModel, frozen=True, defer_build=True):
    """The verdict that a rule was mined with. It stands for that model and those weights alone."""

    content_id: str
    weight_column: str | None
    holds_up: str | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    reliable: bool | None = None
    batch: Annotated[str, Field(exclude_if=lambda name: not name)] = ""
    """The batch that it was mined and judged on, if not the model's own rows."""


class BookRule(BaseModel, frozen=True, defer_build=True):
    name: str
    where: str
    conditions: str
    """As JSON."""
    target_class: Label
    """One for the whole book, except in `manual`."""
    value: Value = Value()
    """The weights and values that it is measured with, which all the book's rules of its class share."""
    action: str | None = None
    locked: bool = False
    reads_as_mined: bool = False
    read_for: str = ""
    """The content id of the model that `where` was read for. Empty if the conditions stand for any model."""
    mined: MinedVerdict | None = None

    @property
    def meaning(self) -> tuple[object, ...]:
        """Equal for two rules of one name if saving one over the other changes nothing."""
        return self.where, self.action, self.locked, self.target_class, self.value


class Definition(BaseModel, frozen=True, defer_build=True):
    """The content of a file in the folder `books`."""

    rules: tuple[BookRule, ...]


class Version(BaseModel, frozen=True, defer_build=True):
    definition: str | Definition
    """Names its file. Rules that were kept before there were books stand here themselves."""
    n_rules: int
    ids: dict[str, Label] = {}
    """Every `ruleset_id` that it was published under, oldest first, with that set's class."""


class Book(BaseModel, frozen=True, defer_build=True):
    name: str
    versions: tuple[Version, ...]
    judged_on: dict[str, str | None] = {}
    """By rule of the latest version, the rows that its verdict rests on unless they are Test; None for no verdict."""
    problems: tuple[str, ...] = ()
    """Why the latest version is not published, or in `manual` some rules of it."""

    @property
    def is_manual(self) -> bool:
        return self.name == MANUAL

    @property
    def latest(self) -> Version:
        return self.versions[-1]


def lasting_name(where: str) -> str:
    """Name a rule after its SQL, so that it has the same name in whichever version or place it comes."""
    return f"rule_{xxhash.xxh3_64_hexdigest(' '.join(where.split()).encode(errors='replace'))[:6]}"


def with_kept_rules_as_book(entry: dict[str, Any]) -> dict[str, Any]:
    """Turn the list `manual` of an entry that an earlier version stored into the book of that name."""
    names = [f"rule_{kept['number']}" for kept in entry["manual"]]
    rules = [
        kept | {"name": name, "reads_as_mined": True}
        for kept, name in zip(entry["manual"], names, strict=True)
    ]
    published = [held | {"name": MANUAL} if held["engine"] == MANUAL else held for held in entry["published"]]
    ids = {held["ruleset_id"]: held["target_class"] for held in published if held["engine"] == MANUAL}
    book = {
        "name": MANUAL,
        "versions": [{"definition": {"rules": rules}, "n_rules": len(rules), "ids": ids}],
        "judged_on": {rule["name"]: rule["judged_on"] for rule in rules if rule["judged_on"] != TEST},
    }
    return entry | {"published": published, "books": [book]}
