"""The arguments of `add_model`, listed once for Python, the MCP tool and the command.

To add one, add a field here and a keyword to `Workspace.add_model`; a test holds the two together. This module
imports only the standard library, because the command reads it before it prints its help.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, get_args

Label = bool | int | float | str


@dataclass(frozen=True)
class Argument:
    """How the tool and the command offer one field of `AddModelSpec`."""

    help: str
    """Sent to a language model on every connection, so it is short."""
    json_type: Any
    """The type that the tool takes. `Path` stands for the name of a file."""
    flag: str | None = None
    """The command's option, where that is not the field's name."""
    metavar: str | None = None


_TABLES = "CSV, Parquet file/folder/glob, JSONL, book.xlsx#Sheet, db.duckdb#table or Spark table"


@dataclass(frozen=True)
class AddModelSpec:
    """What to store under a model's name. A field with no `Argument` is never a tool's to set."""

    data: Annotated[Any, Argument(_TABLES, Path)]
    target: Annotated[str | None, Argument("Label column, or a condition: price > 500000", str)] = None
    model: Any = None
    model_file: Annotated[
        str | Path | None, Argument("LightGBM, XGBoost, CatBoost or skops file", Path, "--model")
    ] = None
    score_column: Annotated[str | None, Argument("Any model's score; never mined", str)] = None
    holdout: Annotated[Any, Argument("File of Test rows; default: split data", Path)] = None
    positive_label: Annotated[Label | None, Argument("One of two classes", Label)] = None
    id_column: Annotated[str | None, Argument("Names rows; never mined", str)] = None
    group_column: Annotated[str | None, Argument("The split keeps each group together", str)] = None
    time_column: Annotated[str | None, Argument("The latest half is Test", str)] = None
    test_from: Annotated[str | None, Argument("Time at which Test starts", str, metavar="TIME")] = None
    entity_columns: Annotated[
        Sequence[str], Argument("Ids whose history becomes columns", list[str], "--entity", "COLUMN")
    ] = ()
    label_delay: Annotated[str | None, Argument("Until a label is known: 7d", str, metavar="DURATION")] = None
    derive: Annotated[
        Mapping[str, str], Argument("New columns, as SQL on the row", dict[str, str], "--derive", "NAME=SQL")
    ] = field(default_factory=dict)
    split_column: Annotated[str | None, Argument("Says train or test", str)] = None
    test_value: Annotated[Label | None, Argument("Split value for Test, if not a word", Label)] = None
    feature_columns: Annotated[
        Sequence[str], Argument("Id-like columns to train on anyway", list[str], "--feature", "COLUMN")
    ] = ()
    label_columns: Annotated[
        Sequence[str], Argument("Numbers that are codes", list[str], "--label-column", "COLUMN")
    ] = ()
    exclude_columns: Annotated[
        Sequence[str], Argument("Never trained on or mined", list[str], "--drop", "COLUMN")
    ] = ()
    protected_columns: Annotated[
        Sequence[str], Argument("In no rule; impact is reported by group", list[str], "--protected", "COLUMN")
    ] = ()
    ordered_columns: Annotated[
        Mapping[str, Sequence[Label]],
        Argument("Labels, lowest first", dict[str, list[Label]], "--ordered", "COLUMN=A,B,C"),
    ] = field(default_factory=dict)
    class_labels: Annotated[
        Sequence[Label] | None, Argument("In the model's class order", list[Label], "--class-label", "LABEL")
    ] = None
    missing_value: Annotated[float | None, Argument("XGBoost's missing=", float)] = None
    model_saw_rows: Annotated[bool, Argument("Whether the model may have been fitted on data", bool)] = True
    replace: Annotated[bool, Argument("Replace other content of this name", bool, "--replace")] = False
    allow_pickle: bool = False
    sample_rows: Annotated[int | None, Argument("Rows of a folder to search on", int)] = None

    @classmethod
    def from_keywords(cls, given: Mapping[str, Any]) -> "AddModelSpec":
        """Pick the fields out of `given`. None stands for no columns, and one name for a list of one."""
        values = {each.name: given[each.name] for each in fields(cls)}
        for name in (
            "feature_columns",
            "label_columns",
            "exclude_columns",
            "protected_columns",
            "entity_columns",
        ):
            names = values[name]
            values[name] = (names,) if isinstance(names, str) else tuple(() if names is None else names)
        for name in ("ordered_columns", "derive"):
            if values[name] is None:
                values[name] = {}
        return cls(**values)

    @property
    def event_arguments(self) -> list[str]:
        """Name the arguments given that make the rows a log of events in time."""
        given = {"entity_columns": self.entity_columns or None, "label_delay": self.label_delay}
        return [name for name, value in (given | {"test_from": self.test_from}).items() if value is not None]


def offered_arguments() -> Iterator[tuple[Field[Any], Argument]]:
    """Yield each field that the tool and the command take, with its description."""
    for each in fields(AddModelSpec):
        for detail in get_args(each.type):
            if isinstance(detail, Argument):
                yield each, detail
