"""One cell means one thing in the data, a holdout, a batch and the values of `explain_row`."""

import numpy as np
import pandas as pd
import pytest

from rulewood import RulewoodError
from rulewood.frames.schema import CellFormat, ColumnSchema, Conversions
from rulewood.numerals.written_numbers import NumberFormat
from rulewood_sql import Workspace
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.sources.columns import to_arrow
from rulewood_sql.sources.files.reading import read_source
from rulewood_sql.sources.intake import take_in
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from tests.sql.helpers import customers, fit_lightgbm, read

# Each row: a column, a cell as someone wrote it, and what it means.
CELLS = [
    ("plan", "YEARLY", "yearly"),
    ("plan", " Monthly ", "monthly"),
    ("plan", "weekly", "weekly"),
    ("charge", "$1,514.50", 1514.5),
    ("charge", "n/a", None),
    ("tenure", " 7 ", 7),
    ("paperless", "TRUE", True),
]
RULES = ["plan NOT IN ('yearly')", "plan = 'monthly'", "charge > 1000", "tenure < 8", "paperless"]
USUAL = {"tenure": 30, "charge": 50.5, "plan": "biennial", "paperless": False}


def stored_schema(workspace, name):
    store = Store(workspace.folder)
    return StoredModel(store, store.catalog().entry(name)).schema()


@pytest.fixture(scope="module", params=["own", "imported"])
def four_ways(request, tmp_path_factory):
    """The rows of `CELLS`, at the end of the data, as the holdout and as a batch."""
    folder = tmp_path_factory.mktemp("schema")
    clean = customers(300).drop(columns="customer_id").assign(paperless=np.arange(300) % 2 == 0)
    untidy = pd.DataFrame([USUAL | {name: cell, "churn": "No"} for name, cell, _ in CELLS])
    pd.concat([clean, untidy]).to_csv(folder / "data.csv", index=False)
    untidy.to_csv(folder / "more.csv", index=False)
    workspace, model = Workspace(folder / "w"), fit_lightgbm(clean) if request.param == "imported" else None
    workspace.add_model("m", folder / "data.csv", "churn", holdout=folder / "more.csv", model=model)
    for where in RULES[:-1] if model else RULES:  # That model does not read `paperless`.
        workspace.test_rule("m", where, keep=True)
    workspace.score_data("m", folder / "more.csv", "file")
    # One more row, since the same rows are not stored twice.
    workspace.score_data("m", pd.concat([untidy, untidy[:1]]).astype("str"), "frame")
    return workspace


@pytest.mark.parametrize("position", range(len(CELLS)))
def test_one_cell_gets_one_reading_and_one_decision_on_every_path(four_ways, position):
    name, cell, meant = CELLS[position]
    row_ids = [300 + part * len(CELLS) + position for part in range(4)]
    rows = read(four_ways, f"SELECT _split, {name} FROM m__rows WHERE row_id IN {row_ids} ORDER BY row_id")
    assert rows == [{"_split": split, name: meant} for split in ("train", "test", "file", "frame")]

    explained = four_ways.explain_row("m", values=USUAL | {name: cell}).rulesets
    assert explained == four_ways.explain_row("m", values=USUAL | {name: meant}).rulesets
    for row_id in row_ids:
        fired = read(four_ways, f"SELECT rule_id FROM m__rules_fired WHERE row_id = {row_id}")
        assert {rule.rule_id for rule in explained[0].fired} == {row["rule_id"] for row in fired}


@pytest.mark.parametrize(("name", "cell"), [("tenure", "long"), ("paperless", "2"), ("tenure", "3%")])
def test_a_cell_that_does_not_fit_is_refused_on_every_path(workspace, name, cell):
    clean = customers(200).drop(columns="customer_id").assign(paperless=np.arange(200) % 2 == 0)
    bad = pd.DataFrame([USUAL | {name: cell, "churn": "No"}])
    workspace.add_model("m", clean, "churn")
    workspace.test_rule("m", "tenure < 8 AND paperless", keep=True)
    for call in (
        lambda: workspace.add_model("other", clean, "churn", holdout=bad),
        lambda: workspace.score_data("m", bad, "june"),
        lambda: workspace.explain_row("m", values=USUAL | {name: cell}),
    ):
        with pytest.raises(RulewoodError, match=f"Column '{name}'"):
            call()


UNTIDY = """id;size;price;share;n;paid;y
A1 ;small;1.234,5 €;12%;1;true;yes
a1;Small ;NA;7,5%;2;FALSE;no
b;small;3 €;0;3;true;no
c;large; ;1%;4;;yes
d;;9 €;2%;5;true;yes
"""


def test_the_schema_records_each_conversion_and_reads_the_data_again_alike(tmp_path):
    (file := tmp_path / "t.csv").write_text(UNTIDY, "utf-8")
    intake = take_in(AddModelSpec(file, "y", id_column="id", ordered_columns={"size": ["small", "large"]}))
    columns = {column.name: column for column in intake.schema.listed_columns()}
    assert columns["size"] == ColumnSchema(
        "size",
        "text",
        labels=("large", "small"),
        order=("small", "large"),
        conversions=Conversions(
            trimmed=True, respelled={"Small": "small"}, missing_words=("",), is_needed=True
        ),
    )
    assert {name: column.conversions for name, column in columns.items() if name != "size"} == {
        "id": Conversions(trimmed=True, is_needed=True),
        "price": Conversions(
            True, NumberFormat(",", "€"), missing_words=("", "NA"), marks=" ,.€", is_needed=True
        ),
        "share": Conversions(True, NumberFormat(",", "%"), marks="%,", is_needed=True),
        "n": Conversions(from_text=True),
        "paid": Conversions(from_text=True, missing_words=("",)),
        "y": Conversions(),
    }
    source = read_source(file, "data")
    for name, cells in source.frame.items():
        assert (
            to_arrow(intake.schema.read(cells, source.form)).to_pylist()
            == to_arrow(intake.frame[name]).to_pylist()
        )


def test_typed_cells_find_their_text_labels():
    codes = pd.DataFrame({"id": ["a", "7"], "zip": ["007", "120"], "y": [0, 1]})
    schema = take_in(AddModelSpec(codes, "y", id_column="id")).schema
    assert schema.read(pd.Series([7.0, 120, None], name="zip"), CellFormat()).tolist()[:2] == ["007", "120"]
    assert (schema.read_value("zip", 7), schema.read_value("id", 7.0)) == ("007", "7")


def test_the_schema_is_stored_with_the_model(four_ways):
    columns = stored_schema(four_ways, "m").columns
    assert columns["plan"].labels == ("biennial", "monthly", "weekly", "yearly")
    assert columns["plan"].conversions == Conversions(
        trimmed=True, respelled={"YEARLY": "yearly", "Monthly": "monthly"}, is_needed=True
    )
    assert columns["charge"].conversions.number_format == NumberFormat(".", "$")


@pytest.mark.parametrize("name", ["own", "imported"])
def test_a_model_stored_without_a_schema_gets_one(stored, name):
    schema = stored_schema(stored, name)
    assert [schema.columns[each].kind for each in ("tenure", "charge", "plan")] == [
        "number",
        "number",
        "text",
    ]
    assert bool(schema.columns["plan"].model_labels) == (name == "imported")
    assert schema.columns["plan"].conversions is None
    assert schema.read_value("plan", "YEARLY ") == "yearly"
