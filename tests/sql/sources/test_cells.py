"""Numbers that look like labels, and the types of pandas and databases, mean the same at every entry point."""

from datetime import time
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import pytest

from rulewood import RulesConfig, RuleSet, RulewoodError, extract_rules
from rulewood.dataset import build_dataset
from rulewood.frames.align import align_frame
from rulewood.frames.identifiers import is_date
from rulewood.frames.schema import CellFormat
from rulewood.frames.targets import encode_labels
from rulewood.learners import RipperClassifier
from rulewood.rules import Columns
from rulewood_sql import Workspace
from rulewood_sql.arguments import AddModelSpec
from rulewood_sql.sources.intake import take_in

X = np.arange(240) % 12
Y = X < 4


def listed(cells):
    return [None if pd.isna(cell) else cell for cell in cells]


def taken_in(folder, cells, name="v"):
    file = folder / "t.csv"
    pd.DataFrame({name: cells, "y": np.arange(len(cells)) % 2}).to_csv(file, index=False)
    return take_in(AddModelSpec(file, "y", holdout=file))


@pytest.mark.parametrize(
    ("cells", "meant", "said"),
    [
        (["01", "02", "03", "04", "05"], [1, 2, 3, 4, 5], "leading zeros"),
        (["1 month", "36 months", "?"], [1, 36, None], "'month', 'months' and with '?' as missing"),
        (["Rs. 1,200.5", "Rs. 7"], [1200.5, 7], "'Rs.'"),
        (["1.5", "#DIV/0!", "2"], [1.5, None, 2], "'#DIV/0!' as missing"),
        ([" $1,200.00 ", " $-   ", " $(3.00)"], [1200, 0, -3], "'$-' as 0"),
        (["1,514.50", "7"], [1514.5, 7], None),
        (["1.514,50", "7,5"], [1514.5, 7.5], None),
        (["12%", "0"], [0.12, 0], None),
        (["0", "-", "4"], [0, None, 4], "'-' as missing"),
        (["$67,349", "$120"], [67349, 120], None),
        (["10115", "01067"], ["10115", "01067"], "the cell '01067'"),
        (["1", "2", "3+"], ["1", "2", "3+"], "the cell '3+'"),
        (["5 m", "7 ms"], ["5 m", "7 ms"], "the cell '5 m'"),
        (["Q1", "Q2"], ["Q1", "Q2"], None),
        (["a", "?"], ["a", "?"], None),
    ],
)
def test_a_cell_means_the_same_in_data_holdout_batch_and_values(tmp_path, cells, meant, said):
    intake = taken_in(tmp_path, cells)
    batch = intake.schema.read(pd.Series(cells, name="v"), CellFormat())
    assert listed([*intake.frame["v"], *batch]) == meant * 3
    assert [intake.schema.read_value("v", cell) for cell in cells] == meant
    assert [said in note for note in intake.notes] == ([True] if said else [])

    frame = pd.DataFrame({"v": cells * 4, "y": np.arange(4 * len(cells)) % 2})
    frame.to_parquet(tmp_path / "t.parquet")
    for table in (frame, tmp_path / "t.parquet"):
        typed = take_in(AddModelSpec(table, "y"))
        assert (listed(typed.frame["v"]), typed.notes) == (meant * 4, intake.notes)
    dataset = build_dataset(None, frame[["v"]], frame["y"])
    assert (listed(dataset.train.frame["v"]), dataset.notes) == (meant * 4, intake.notes)
    if dataset.features[0].kind == "number":
        for rows in [*([row] for row in range(len(cells))), [1, 0]]:
            assert listed(Columns(frame.iloc[rows], (("v", dataset.features[0].written),)).numbers("v")) == [
                meant[row] for row in rows
            ]
            assert listed(align_frame(frame.iloc[rows], dataset.features)["v"]) == [
                meant[row] for row in rows
            ]


@pytest.mark.parametrize(
    "cells", [[f"{n},234" for n in range(1, 30)], ["1.234", "7,5"], ["$5", "-", "$7"], ["$5", "7 €"]]
)
def test_text_of_a_frame_stays_labels_if_some_of_its_rows_could_be_misread(tmp_path, cells):
    frame = pd.DataFrame({"v": cells * 20, "y": np.arange(20 * len(cells)) % 2})
    intake = take_in(AddModelSpec(frame, "y"))
    assert intake.frame["v"].tolist() == cells * 20
    assert "labels, not numbers" in intake.notes[0]
    Workspace(tmp_path).add_model("m", frame, "y")


def test_rows_that_prove_no_format_take_the_fitted_one_or_are_refused():
    frame = pd.DataFrame({"x": [f"{x + 1},000" + ".50" * (x % 2) for x in X]})
    learner = RipperClassifier().fit(frame, Y)
    assert learner.predict(frame.iloc[[0, 6]]).tolist() == [True, False]
    stored = RuleSet.from_json(learner.ruleset_.to_json())
    assert stored.predict(frame.iloc[[0, 6]]).tolist() == [True, False]
    for mined, later in [([f"{x} months" for x in X], "3 years"), (X, "12%")]:
        rule = extract_rules(None, pd.DataFrame({"x": mined}), Y, config=RulesConfig(engine="ripper")).rules[
            0
        ]
        with pytest.raises(RulewoodError, match=later):
            rule.fires(pd.DataFrame({"x": [later]}))
    with pytest.raises(RulewoodError, match="these rows have %"):
        learner.predict(pd.DataFrame({"x": ["12%"]}))


def test_a_no_break_space_makes_no_second_label(tmp_path):
    assert set(taken_in(tmp_path, ["New York", "New York", "New\xa0York"]).frame["v"]) == {"New York"}


def test_a_column_named_as_a_code_keeps_its_zeros(tmp_path):
    assert taken_in(tmp_path, ["01", "02", "03", "04", "05"], "area_code").frame["area_code"][0] == "01"


def test_declared_labels_keep_their_text():
    cells = ["1", "2", "?"]
    intake = take_in(AddModelSpec(pd.DataFrame({"v": cells, "y": [0, 1, 0]}), "y", label_columns=["v"]))
    assert (intake.frame["v"].tolist(), intake.notes) == (cells, ())


def test_percent_points_are_refused_where_the_data_had_percentages(tmp_path):
    schema = taken_in(tmp_path, ["12%", "30%"]).schema
    assert [schema.read_value("v", cell) for cell in ("12%", 0.12)] == [0.12, 0.12]
    for cell in ("12", 12):
        with pytest.raises(RulewoodError, match="holds 12, but the data has percentages"):
            schema.read_value("v", cell)


def test_a_word_and_its_initial_are_not_two_classes():
    with pytest.raises(RulewoodError, match="both 'yes' and 'Y'"):
        encode_labels(["yes", "Y", "no", "N"])


def test_a_month_is_a_date():
    cells = ["Jan-23", "March 2023", "2023-01", "01-Jan-2023", "Jan", "10-20", "Market 12"]
    assert [is_date(pd.Series([cell])) for cell in cells] == [True] * 4 + [False] * 3


COLUMNS = {
    "bins": (pd.cut(X, [-1, 1, 3, 7, 12]), "label"),
    "duration": (pd.to_timedelta(X, unit="D"), "number"),
    "arrow duration": (pd.Series(pd.to_timedelta(X, unit="D")).astype("duration[us][pyarrow]"), "number"),
    "decimal": ([Decimal(int(x)) / 4 for x in X], "number"),
    "uuid": ([UUID(int=int(x) // 4) for x in X], "label"),
    "time": ([time(x // 4) for x in X], "label"),
    "sparse": (pd.arrays.SparseArray(X), "number"),
    "long codes": (2**60 + X // 4, "label"),
    "dollars": ([f"${x + 1},349" for x in X], "number"),
    "percent": ([f"{x}%" for x in X], "number"),
    "months": (pd.Series([f"{x} months" for x in X], dtype=object), "number"),
    "ambiguous": ([f"{x // 4 + 1},234" for x in X], "label"),
    "category": (pd.Categorical([f"${x // 4}" for x in X]), "label"),
    "question mark": (["?" if x == 11 else str(x) for x in X], "number"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_rules_fire_on_the_frame_as_it_was_given(tmp_path, name):
    column, kind = COLUMNS[name]
    frame = pd.DataFrame({"x": column})
    assert [feature.kind for feature in build_dataset(None, frame, Y).features] == [kind]
    learner = RipperClassifier().fit(frame, Y)
    assert (learner.predict(frame) == Y).all()
    workspace = Workspace(tmp_path)
    workspace.add_model("m", frame.assign(y=Y), "y", holdout=frame.assign(y=Y)[:120])
    workspace.get_rules("m", engine="sequential")
    workspace.score_data("m", frame, "batch")
    for ruleset in (learner.ruleset_, workspace.rulesets("m")[0]):
        assert (ruleset.fires(frame)[:, 0] == Y).all()
        assert (ruleset.fires(frame[3:5])[:, 0] == Y[3:5]).all()
    intake = take_in(AddModelSpec(frame.assign(y=Y), "y"))
    assert intake.schema.read_value("x", frame["x"][5]) == intake.frame["x"][5]


def test_bins_keep_their_order():
    frame = pd.DataFrame({"x": pd.cut(X, [-1, 3, 10, 12]), "y": Y})
    assert take_in(AddModelSpec(frame, "y")).schema.columns["x"].order == ("(-1, 3]", "(3, 10]", "(10, 12]")


def test_names_of_several_levels_and_relations_are_tables():
    levels = pd.DataFrame({("amount", "max"): X, ("y", ""): Y})
    relation = duckdb.connect().from_df(pd.DataFrame({"amount_max": X, "y": Y}))
    for table, rows in ((levels, levels.iloc[:, :1]), (relation, relation.select("amount_max"))):
        assert take_in(AddModelSpec(table, "y")).frame["amount_max"].tolist() == X.tolist()
        assert build_dataset(None, rows, Y).feature_names == ("amount_max",)
        assert (RipperClassifier().fit(rows, Y).predict(rows) == Y).all()
