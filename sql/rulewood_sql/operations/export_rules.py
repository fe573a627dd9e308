"""`export_rules`: choose the sets, render them, and write a new file."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from rulewood.durable import write_unless_taken
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.formatting import TextTable
from rulewood.rules import Expression, RuleSet
from rulewood.rules.points_table import NO_POINTS_TABLE
from rulewood.rules.python.export import python_functions, to_python
from rulewood.rules.reading import NumberReading
from rulewood_sql.computed.definitions import Computed, ComputedColumn
from rulewood_sql.exports.as_csv import points_csv, to_csv
from rulewood_sql.exports.as_dbt import dbt_relation, to_dbt
from rulewood_sql.exports.as_jsonlogic import to_jsonlogic
from rulewood_sql.exports.as_pmml import to_pmml
from rulewood_sql.exports.as_sql import TABLE, select_sql, unnameable
from rulewood_sql.exports.computed_python import computed_in_python, expression_python, row_python
from rulewood_sql.exports.computed_sql import Computing
from rulewood_sql.exports.logic import Translation, input_notes
from rulewood_sql.exports.own_table import LETTER_CASES, OwnTable, folded
from rulewood_sql.exports.readings import OwnColumns, own_columns
from rulewood_sql.operations.batch_reading import target_condition
from rulewood_sql.operations.publishing import open_model
from rulewood_sql.results.paging import EXPORT_BYTES, json_size
from rulewood_sql.results.replies import Answer, Sparse
from rulewood_sql.sqltext.dialects import dialect_named
from rulewood_sql.sqltext.parsing import Where
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel

_MOST_NAMED = 30
_UNRECORDED = (
    "An earlier version stored this model without its conversions, so cells such as ' a' or '1,200' are not "
    "converted. If your table has such cells, add the model again in place of this one, and mine it."
)


class Export(Answer):
    message: str
    """How to use the file."""
    model: str
    format: str
    ruleset_ids: list[str]
    path: str
    content: Sparse[str | None] = None
    """The file's text, when it is short."""

    def tables(self) -> list[TextTable]:
        return [TextTable("", notes=[self.path, self.message])]


@dataclass(frozen=True)
class TableOptions:
    """Where the SQL will run. `Workspace.export_rules` describes each."""

    dialect: str
    table: str | None
    letter_case: str | None
    column_names: Mapping[str, str]
    guarded: bool


@dataclass(frozen=True)
class _Subject:
    model: StoredModel
    rulesets: list[RuleSet]
    options: TableOptions

    @cached_property
    def tested(self) -> list[str]:
        """The columns that the rules read."""
        return list(dict.fromkeys(name for each in self.rulesets for rule in each for name in rule.columns))

    @cached_property
    def computed(self) -> Computed:
        """The computed columns that the rules need."""
        return (self.model.record.computed or Computed()).needed_by(self.tested)

    @cached_property
    def condition(self) -> Where | None:
        """The target, if it is a condition whose earlier answers the rules read."""
        return target_condition(self.model) if self.computed.reads_labels else None

    @cached_property
    def read(self) -> list[str]:
        """The columns that the rules read, and all that those are computed from."""
        target = self.condition.columns if self.condition else [self.model.record.target]
        labels = target if self.computed.reads_labels else []
        read = [*self.tested, *self.computed.names, *self.computed.source_columns, *labels]
        time = self.model.record.derived_time
        return list(dict.fromkeys([*read, *(time.reads if time and time.name in read else ())]))

    @cached_property
    def columns(self) -> OwnColumns:
        return own_columns(self.model, self.read)

    @property
    def letter_case(self) -> str:
        return self.options.letter_case or dialect_named(self.options.dialect).letter_case

    @property
    def unnameable(self) -> dict[str, str]:
        """The columns that the rules read and that cannot keep the user's name in SQL."""
        renamed = unnameable(self.model.record.renamed_columns)
        return {name: renamed[name] for name in self.read if name in renamed}

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The names that the user gave for columns, by the rules' name for each."""
        record = self.model.record
        return {
            name if record.outputs_among([name]) else record.named_column("column_names", name): theirs
            for name, theirs in self.options.column_names.items()
        }

    @cached_property
    def table(self) -> OwnTable:
        renamed = self.unnameable
        names = {name: folded(renamed.get(name, name), self.letter_case) for name in self.read} | self.renamed
        types = {} if self.options.guarded else self.columns.types
        return OwnTable(dialect_named(self.options.dialect), names, self.columns.readings, types)

    @property
    def notes(self) -> list[str]:
        """What the file must say of itself."""
        outputs = self.model.record.outputs_among(self.tested)
        notes = [f"Each row must hold the model's output, as {listing(outputs)}."] if outputs else []
        return notes if self.columns.is_recorded else [*notes, _UNRECORDED]


class _Format(NamedTuple):
    suffix: str
    render: Callable[[_Subject], tuple[str, str]]
    """Gives the file's text, and how to use it."""
    runs: bool = False
    encoding: str = "utf-8"


def export_rules(
    store: Store, model: str, format: str, ruleset_id: str | None, options: TableOptions
) -> Export:
    if format not in _FORMATS:
        raise RulewoodError(
            f"There is no format {format!r}.{suggestion(format, _FORMATS)} Use {listing(_FORMATS)}."
        )
    dialect_named(options.dialect)
    if options.letter_case and options.letter_case not in LETTER_CASES:
        raise RulewoodError(f"There is no letter case {options.letter_case!r}. Use {listing(LETTER_CASES)}.")
    form, stored = _FORMATS[format], open_model(store, model)
    entry, rulesets = stored.entry, stored.rulesets(ruleset_id)
    if form.runs:
        # What is to run in production is never, unasked, a set that only describes.
        rulesets = [each for each in rulesets if ruleset_id or not each.describes]
    if not rulesets:
        which = "rules that predict its label" if entry.published else "rules"
        raise RulewoodError(f"The model {entry.name!r} has no published {which}. Call get_rules first.")
    if format == "points_csv" and not (rulesets := [each for each in rulesets if each.column_bands]):
        raise RulewoodError(NO_POINTS_TABLE)
    if form.runs and len(rulesets) > 1:
        raise RulewoodError(
            f"A {format} export runs one rule set, and {entry.name!r} has {len(rulesets)}. "
            f"Give one as ruleset_id: {_choices(rulesets)}."
        )
    text, message = form.render(_Subject(stored, rulesets, options))
    ids = [ruleset.ruleset_id for ruleset in rulesets]
    stem = f"{entry.name}_{ids[0] if len(ids) == 1 else 'rules'}"
    path = _write_new(store.folder / "exports", stem, form.suffix, text.encode(form.encoding))
    export = Export(
        message=message, model=entry.name, format=format, ruleset_ids=ids, path=str(path), content=text
    )
    if json_size(export) > EXPORT_BYTES:
        export.content = None
    return export


def _write_new(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    paths = (folder / f"{stem}{f'_{number}' if number > 1 else ''}{suffix}" for number in count(1))
    try:
        folder.mkdir(exist_ok=True)
        return next(path for path in paths if write_unless_taken(path, content))
    except OSError as error:
        raise RulewoodError(
            f"The export cannot be written: {error}. Check that {folder} is a writable folder with free space."
        ) from error


def _choices(rulesets: list[RuleSet]) -> str:
    named = [
        f"{each.ruleset_id} ({each.kind}, {each.name or each.engine}, "
        f"{'all classes' if each.target_class is None else f'class {each.target_class!r:.60}'})"
        for each in rulesets[:_MOST_NAMED]
    ]
    rest = ", or another that list_models shows" if len(rulesets) > _MOST_NAMED else ""
    return ", ".join(named) + rest


def _reading_advice(subject: _Subject) -> str:
    as_text = [
        f"Load {name!r} as text, since a point in it sets off thousands."
        for name, reading in subject.columns.readings.items()
        if isinstance(reading, NumberReading) and reading.needs_text
    ]
    return "".join(f" {note}" for note in [*as_text, *subject.notes])


def _sql_advice(subject: _Subject) -> str:
    names, mapped = subject.table.column_names, subject.options.column_names
    advice = "".join(
        f" SQL cannot tell the column {name!r} by that name, so call it {names[name]!r}."
        for name in subject.unnameable
        if name not in mapped
    )
    if any(folded(name, subject.letter_case) != name for name in subject.read if name not in mapped):
        advice += (
            f" Names are in {subject.letter_case} case; if yours are not, set the letter case to 'keep'."
        )
    return advice + _reading_advice(subject)


def _sql(subject: _Subject) -> tuple[str, str]:
    table, usage = TABLE, f"Put your table's name in place of {TABLE}, and run it."
    if subject.options.table:
        table = ".".join(folded(part, subject.letter_case) for part in subject.options.table.split("."))
        usage = f"Run it where the table {table!r} is."
    return _select(subject, table), usage + _select_advice(subject)


def _dbt(subject: _Subject) -> tuple[str, str]:
    relation = dbt_relation(subject.options.table or TABLE)
    usage = (
        f"Put the file in the models folder of a dbt project on {subject.table.sql.name}. It reads {relation}"
    )
    usage += "." if subject.options.table else ", so put your model's name there."
    return to_dbt(partial(_select, subject), relation, subject.table.sql), usage + _select_advice(subject)


def _select(subject: _Subject, table: str) -> str:
    others = subject.model.record.column_types
    computing, notes = None, subject.notes
    if subject.computed.columns:
        computing = Computing(subject.model, subject.computed, subject.table, subject.condition).steps
        notes = [*notes, *_definitions(subject.computed, subject.computed.columns)]
    return select_sql(subject.rulesets[0], table, subject.table, others, notes, computing)


def _select_advice(subject: _Subject) -> str:
    advice = ""
    if subject.computed.columns:
        advice += f" It computes {listing(subject.computed.names)} from the raw table."
    if subject.computed.history:
        advice += " The table must hold the earlier events too, so filter the result and not the table."
    return advice + _sql_advice(subject)


def _definitions(computed: Computed, columns: Iterable[ComputedColumn]) -> list[str]:
    """A line for each, with no character that could end a comment."""
    return [repr(f"{column.name}: {computed.sentences[column.name]}")[1:-1] for column in columns]


def _python(subject: _Subject) -> tuple[str, str]:
    (ruleset,) = subject.rulesets
    calls = ", ".join(f"{name}(row)" for name in python_functions(ruleset))
    usage = f"Import the file, which needs only Python, and call {calls} with a dict."
    made, given = computed_in_python(subject.computed, subject.tested)
    formulas = {column.name: row_python(column, subject.model.record.source_columns) for column in made}
    readings = {name: each for name, each in subject.columns.readings.items() if name in given}
    notes = subject.notes
    if history := [column for column in subject.computed.history if column.name in given]:
        needs = (
            f"Each row must hold the history columns {listing([each.name for each in history], len(history))}"
        )
        usage += f" {needs}, which the sql export computes."
        notes = [
            *notes,
            "Each row must hold these history columns:",
            *_definitions(subject.computed, history),
        ]
    conditions = (condition for rule in ruleset for condition in rule.conditions)
    written = {each: expression_python(each) for each in conditions if isinstance(each, Expression)}
    return to_python(ruleset, readings, notes, formulas, given, written), usage + _reading_advice(subject)


def _translated(subject: _Subject, format: str) -> tuple[Translation, list[str]]:
    """The set for a decision engine, and what must be known of its inputs."""
    kinds = {name: column.kind for name, column in subject.model.schema().columns.items()}
    translation = Translation(format, subject.rulesets[0], kinds, subject.columns.readings, subject.renamed)
    notes = [*subject.notes, *input_notes(translation)]
    if made := [column for column in subject.computed.columns if column.name in subject.tested]:
        definitions = "; ".join(_definitions(subject.computed, made))
        notes.append(f"Each row must hold these columns, which the sql export computes: {definitions}")
    return translation, notes


def _pmml(subject: _Subject) -> tuple[str, str]:
    translation, notes = _translated(subject, "PMML")
    text, outputs = to_pmml(translation, notes)
    return text, " ".join([f"Load it in a PMML 4.4 engine. It gives {', '.join(outputs)}.", *notes])


def _jsonlogic(subject: _Subject) -> tuple[str, str]:
    translation, notes = _translated(subject, "JsonLogic")
    text, outputs = to_jsonlogic(translation)
    usage = (
        f"Apply it to a row, with null for missing. It gives [name, value] pairs for {', '.join(outputs)}."
    )
    return text, " ".join([usage, *notes])


def _json(subject: _Subject) -> tuple[str, str]:
    texts = [ruleset.to_json() for ruleset in subject.rulesets]
    if len(texts) == 1:
        return texts[0] + "\n", "Load it with rulewood.RuleSet.from_json(text)."
    return (
        "[\n" + ",\n".join(texts) + "\n]\n",
        "A list of sets. Load it with [rulewood.RuleSet.from_json(json.dumps(one)) for one in json.loads(text)].",
    )


def _csv(subject: _Subject) -> tuple[str, str]:
    text = to_csv(subject.model.entry, subject.rulesets, subject.table)
    usage = "A row per rule. Its sql column is a WHERE for your own table."
    return text, usage + _computed_advice(subject) + _sql_advice(subject)


def _computed_advice(subject: _Subject) -> str:
    made = [name for name in subject.tested if name in subject.computed.names]
    return f" That must hold {listing(made)}, which the sql export computes." if made else ""


def _points_csv(subject: _Subject) -> tuple[str, str]:
    usage = (
        "A row per column and band. A row's score is the sum of the points of one band for each column. The sql "
        "column is a WHERE for your own table."
    )
    return points_csv(subject.rulesets, subject.table), usage + _computed_advice(subject) + _sql_advice(
        subject
    )


def _html(subject: _Subject) -> tuple[str, str]:
    from rulewood_sql.operations.report import report

    text = report(subject.model, subject.rulesets)
    return text, "Open the file in a browser. It needs no network."


_FORMATS = {
    "sql": _Format(".sql", _sql, runs=True),
    "python": _Format(".py", _python, runs=True),
    "dbt": _Format(".sql", _dbt, runs=True),
    "pmml": _Format(".pmml", _pmml, runs=True),
    "jsonlogic": _Format(".logic.json", _jsonlogic, runs=True),
    "json": _Format(".json", _json),
    # Without a byte order mark, Excel reads a file in the system's code page.
    "csv": _Format(".csv", _csv, encoding="utf-8-sig"),
    "points_csv": _Format("_points.csv", _points_csv, encoding="utf-8-sig"),
    "html": _Format(".html", _html),
}
