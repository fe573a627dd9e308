"""Ordered columns, from every kind of source to the rules."""

import numpy as np
import pandas as pd
import pytest

from rulewood import RulewoodError
from rulewood_sql import Workspace

SIZES = ["XS", "S", "M", "L", "XL", "XXL"]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    place = rng.integers(0, len(SIZES), 1200)
    late = rng.random(1200) < np.where(place >= 3, 0.9, 0.05)
    return pd.DataFrame({"size": np.array(SIZES)[place], "noise": rng.random(1200), "late": late})


def typed(rows):
    return rows.assign(size=pd.Categorical(rows["size"], SIZES, ordered=True))


def saved(rows, form, folder):
    if form == "csv":
        rows.to_csv(path := folder / "rows.csv", index=False)
    elif form == "parquet":
        rows.to_parquet(path := folder / "rows.parquet", row_group_size=500)
    elif form == "folder":
        (path := folder / "parts").mkdir()
        rows[:600].to_parquet(path / "a.parquet", index=False)
        rows[600:].to_parquet(path / "b.parquet", index=False)
    return rows if form == "frame" else path


@pytest.mark.parametrize(
    ("form", "asked"),
    [
        ("csv", True),
        ("frame", True),
        ("folder", True),
        ("frame", False),
        ("parquet", False),
        ("folder", False),
    ],
)
def test_an_order_reaches_our_model_and_the_rules(rows, tmp_path, form, asked):
    workspace = Workspace(tmp_path / "workspace")
    data = saved(rows if asked else typed(rows), form, tmp_path)
    orders = {"Size": [size.lower() for size in SIZES]} if asked else None
    added = workspace.add_model("m", data, "late", ordered_columns=orders)
    assert added.model.ordered_columns == {"size": SIZES}
    workspace.get_rules("m", engine="ripper")
    texts = {rule.condition_text for rule in workspace.rulesets("m")[0]}
    assert texts & {'(size is "L" or above)', '(size is "M" or below)'}
    ends = [set(SIZES[:n]) for n in range(7)] + [set(SIZES[n:]) for n in range(7)]
    tests = workspace.tree("m", 0).ensemble.tests
    assert tests and all(set(test.labels) in ends for test in tests)


def test_another_order_is_another_model(rows, tmp_path):
    workspace = Workspace(tmp_path)
    workspace.add_model("m", rows, "late", ordered_columns={"size": SIZES})
    assert workspace.add_model("m", rows, "late", ordered_columns={"size": SIZES}).action == "unchanged"
    with pytest.raises(RulewoodError, match="is taken"):
        workspace.add_model("m", rows, "late", ordered_columns={"size": SIZES[::-1]})


def test_a_holdout_label_outside_a_typed_order_is_kept_and_in_no_range(rows, tmp_path):
    workspace = Workspace(tmp_path)
    holdout = rows[600:].replace({"size": {"XXL": "huge"}})
    workspace.add_model("m", typed(rows[:600]), "late", holdout=holdout)
    workspace.get_rules("m", engine="ripper")
    rule = workspace.rulesets("m")[0].rules[0]
    assert "huge" not in rule.conditions[0].labels
    assert rule.test.support == holdout["size"].isin(rule.conditions[0].labels).sum()


@pytest.mark.parametrize("form", ["csv", "folder"])
@pytest.mark.parametrize(
    ("orders", "message"),
    [
        ({"sise": SIZES}, "ordered_columns names 'sise'.*Did you mean 'size'"),
        ({"size": SIZES[1:]}, "holds 'XS', which ordered_columns does not list"),
        ({"size": [*SIZES, "S"]}, "lists 'S' twice"),
        ({"size": [*SIZES, None]}, "blank label"),
        ({"size": "S,M"}, "a list of at least two labels"),
        (["size"], "must give each column its labels"),
        ({"noise": [0, 1]}, "holds no labels"),
        ({"late": [False, True]}, "is the target"),
    ],
)
def test_a_wrong_order_is_refused(rows, tmp_path, form, orders, message):
    with pytest.raises(RulewoodError, match=message):
        Workspace(tmp_path / "w").add_model("m", saved(rows, form, tmp_path), "late", ordered_columns=orders)
