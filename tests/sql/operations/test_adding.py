import gzip

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulewoodError
from tests.sql.helpers import assert_one_meaning, customers, fit_lightgbm, read, snapshot


def test_every_form_of_a_table_is_the_same_content(workspace, table, tmp_path):
    workspace.add_model("m", table, "churn")
    before = snapshot(workspace)
    table.to_csv(tmp_path / "plain.csv", index=False)
    table.to_csv(tmp_path / "excel.CSV", index=False, encoding="utf-8-sig", lineterminator="\r\n", na_rep=" ")
    table.to_csv(tmp_path / "r.tsv.gz", index=False, sep="\t", na_rep="NA")
    table.to_parquet(tmp_path / "rows.parquet")
    files = [tmp_path / name for name in ("plain.csv", "excel.CSV", "r.tsv.gz", "rows.parquet")]
    for data in [
        *files,
        table.set_index("customer_id"),
        table.astype(object),
        table.set_axis(table.index[::-1]),
    ]:
        assert workspace.add_model("M", data, "churn").action == "unchanged"
    assert snapshot(workspace) == before


def test_cells_keep_what_they_say(workspace, table, tmp_path):
    cells = {
        "zip": ["007", "7"],
        "country": ["NA", "EU"],
        "town": ["Oslo", " "],
        "flag": ["TRUE", "false"],
        "big": ["9" * 20, "1"],
    }
    cells |= {"whole": [" 9007199254740993", "NULL"], "exact": ["0.30000000000000004", "1e-320"]}
    table.assign(**{name: pair * 300 for name, pair in cells.items()}).to_csv(tmp_path / "t.csv", index=False)
    workspace.add_model("m", tmp_path / "t.csv", "churn")
    stored = pd.DataFrame(
        read(workspace, "SELECT * FROM m__rows WHERE row_id < 2 ORDER BY row_id"), dtype=object
    )
    assert stored[list(cells)].to_dict("list") == cells | {
        "town": ["Oslo", None],
        "flag": [True, False],
        "whole": [9007199254740993, None],
        "exact": [0.30000000000000004, 1e-320],
    }


@pytest.mark.parametrize("plans", [("NA", "EU", "AS"), ("1", "NA", "2"), ("true", "false", None), (3, 1, 2)])
def test_a_model_decides_how_its_labels_are_read(workspace, table, tmp_path, plans):
    table["plan"] = table["plan"].map(dict(zip(("monthly", "yearly", "biennial"), plans, strict=True)))
    model = fit_lightgbm(table)
    model.booster_.save_model(tmp_path / "model.txt")
    table[:400].to_csv(tmp_path / "data.csv", index=False, na_rep="null")
    table[400:].to_csv(tmp_path / "holdout.csv", index=False, na_rep="null")
    workspace.add_model(
        "m",
        tmp_path / "data.csv",
        "churn",
        model_file=tmp_path / "model.txt",
        holdout=tmp_path / "holdout.csv",
    )
    stored = read(workspace, "SELECT plan, _score FROM m__rows ORDER BY row_id")
    assert {row["plan"] for row in stored} == set(plans)
    X = table[["tenure", "charge", "plan"]].astype({"plan": "category"})
    assert [row["_score"] for row in stored] == model.predict_proba(X)[:, 1].tolist()
    workspace.get_rules("m", max_rules=3)
    assert_one_meaning(workspace, "m", table, "churn")


def test_a_model_without_names_reads_the_other_columns_in_order(workspace, table):
    X = table[["tenure", "charge"]].to_numpy()
    model = DecisionTreeClassifier(max_depth=3).fit(X, table["churn"])
    with pytest.raises(RulewoodError, match=r"reads 2 columns by position.*exclude_columns"):
        workspace.add_model("m", table, "churn", model=model)
    workspace.add_model("m", table, "churn", model=model, id_column="customer_id", exclude_columns=["plan"])
    stored = read(workspace, "SELECT _predicted FROM m__rows ORDER BY row_id")
    assert [row["_predicted"] for row in stored] == list(model.predict(X))


def test_ids_and_split_marks_are_left_out_and_the_frame_is_untouched(workspace, table):
    table = table.assign(
        part=["Train", "Test"] * 300, number=range(600), charge=table["charge"].astype("str")
    )
    original = table.copy()
    added = workspace.add_model("m", table, "churn", positive_label="no")
    assert added.model.unused_columns == {
        "customer_id": "id-like",
        "part": "train/test marks",
        "number": "id-like",
    }
    assert (added.model.positive_label, added.model.columns["charge"]) == ("No", "DOUBLE")
    assert "Test AP" in added.message
    pd.testing.assert_frame_equal(table, original)


def test_replace_swaps_everything_and_leaves_nothing_behind(churn):
    old_rules = {row["rule_id"] for row in read(churn, "SELECT rule_id FROM churn__rules")}
    assert churn.add_model("Churn", customers(200, seed=5), "churn", replace=True).action == "replaced"
    assert [(model.name, model.rulesets) for model in churn.list_models().models] == [("Churn", [])]
    for table, count in {"rows": 200, "rules": 0, "rules_fired": 0, "decisions": 0}.items():
        assert read(churn, f"SELECT count(*) AS n FROM churn__{table}") == [{"n": count}]
    assert len(list((churn.folder / "models").iterdir())) == 1
    new_rules = {
        rule.rule_id.lower() for ruleset in churn.get_rules("churn").rulesets for rule in ruleset.rules
    }
    assert new_rules
    assert not new_rules & old_rules


def test_a_mistake_names_its_cause_and_changes_nothing(churn, table, tmp_path):
    files = {
        "spaces.csv": b"a:churn\n1:Yes\n",
        "ragged.csv": b"a,churn\n1,Yes\n1,2,3\n",
        "latin.csv": "a,churn\né,Yes\n".encode("cp1252"),
        "twice.csv": b"a,a,churn\n1,2,Yes\n",
        "header.csv": b"a,churn\n",
        "empty.csv": b"",
        "cut.csv.gz": gzip.compress(table.to_csv().encode())[:500],
        "not.parquet": b"a,churn\n",
        "book.sav": b"",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    model = fit_lightgbm(table)
    stray = table.astype({"charge": "str"}).mask(table.isna(), "unknown")
    mistakes = [
        *(
            ({"name": name}, "cannot name a model")
            for name in ("a__b", "a_", "1a", "a b", "é", "a\n", "a" * 49, "")
        ),
        ({"name": "CHURN", "positive_label": "No"}, "replace=True"),
        ({"data": tmp_path / "nowhere.csv"}, "no data file"),
        ({"data": tmp_path / "spaces.csv"}, "single column"),
        ({"data": tmp_path / "ragged.csv"}, "Line 3 has 3 cells"),
        ({"data": tmp_path / "latin.csv"}, "UTF-8"),
        ({"data": tmp_path / "twice.csv"}, "More than one column"),
        ({"data": tmp_path / "header.csv"}, "no rows"),
        ({"data": tmp_path / "empty.csv"}, "cannot be read"),
        ({"data": tmp_path / "cut.csv.gz"}, "cannot be read"),
        ({"data": tmp_path / "not.parquet"}, "Save it as Parquet"),
        ({"data": tmp_path / "book.sav"}, "Save it as .csv"),
        ({"data": table.assign(churn="No")}, "at least two classes"),
        ({"holdout": table.assign(churn=[0, 1] * 300)}, "spelled as in the data"),
        ({"data": table[["customer_id", "churn"]]}, "No column is left"),
        ({"data": stray}, "holds numbers, but also 'unknown'"),
        ({"holdout": stray}, "holds.* 'unknown'"),
        ({"target": "chrun"}, "Did you mean 'churn'"),
        ({"target": "charge"}, "different values"),
        ({"target": "plan", "model": model}, "as an input"),
        ({"positive_label": "Maybe"}, "not a class"),
        ({"id_column": "churn"}, "is the target"),
        ({"exclude_columns": ["tenur"]}, "Did you mean 'tenure'"),
        ({"data": table.assign(site=1), "group_column": "site"}, "too few groups"),
        ({"holdout": table.drop(columns="plan")}, "holdout lacks 'plan'"),
        ({"holdout": table.assign(churn=np.nan)}, "No row of the holdout has a label"),
        ({"class_labels": ["No", "Yes"]}, "Give that model"),
        ({"model": model, "data": table.drop(columns="plan")}, "rows lack"),
        ({"model": "a model"}, "str"),
        ({"model_file": tmp_path / "header.csv"}, "Cannot load"),
    ]
    before = snapshot(churn)
    for arguments, cause in mistakes:
        with pytest.raises(RulewoodError, match=cause):
            churn.add_model(**{"name": "new", "data": table, "target": "churn"} | arguments)
        assert snapshot(churn) == before, cause
    for arguments, cause in [
        ({"model": "chrun"}, "Did you mean 'churn'"),
        ({"max_rule": 3}, "Did you mean 'max_rules'"),
        ({"max_rules": 0}, "max_rules"),
        ({"target_class": "Maybe"}, "not a class"),
        ({"exclude_columns": ["tenur"]}, "Did you mean 'tenure'"),
        ({"page": 9}, "no page 9"),
        ({"page": 0, "max_rules": 2}, "no page 0"),
    ]:
        with pytest.raises(RulewoodError, match=cause):
            churn.get_rules(**{"model": "churn"} | arguments)
        assert snapshot(churn) == before, cause
