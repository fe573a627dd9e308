import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulewood.errors import RulewoodError
from tests.sql.helpers import assert_one_meaning, read

INPUTS = ["area", "age"]


@pytest.fixture
def houses():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"area": random.normal(100, 20, 400), "age": random.normal(30, 9, 400)})
    price = 5000 * table["area"] + random.normal(0, 20_000, 400)
    return table.assign(price=price, grade=np.digitize(price, [420_000, 500_000, 580_000]))


def column(workspace, name):
    return [row[name] for row in read(workspace, "FROM m__rows ORDER BY row_id")]


@pytest.mark.parametrize(
    ("target", "labels"),
    [
        ("PRICE > 5e5", "price > 5e5"),
        ("price > 5e5 OR price IS NULL", "coalesce(price > 5e5, true)"),
        ("price > 5e5 AND grade < 3", "CASE WHEN price IS NOT NULL THEN price > 5e5 AND grade < 3 END"),
    ],
)
def test_a_condition_labels_the_rows(workspace, houses, target, labels):
    houses.loc[:40, "price"] = np.nan
    workspace.add_model("m", houses, target)
    assert not read(workspace, f"FROM m__rows WHERE _label IS DISTINCT FROM ({labels})")
    assert read(workspace, "SELECT DISTINCT typeof(_label) AS type FROM m__rows") == [{"type": "BOOLEAN"}]
    workspace.get_rules("m", max_rules=2)
    assert all("price" not in ruleset.feature_columns for ruleset in workspace.rulesets("m"))
    assert_one_meaning(workspace, "m", houses.assign(label=column(workspace, "_label")), "label")


@pytest.mark.parametrize(("target", "sign"), [("price > 550000", 1), ("price < 450000", -1)])
def test_a_regressor_is_mirrored_in_the_direction_of_the_condition(workspace, houses, target, sign):
    model = DecisionTreeRegressor(max_depth=4).fit(houses[INPUTS][:200], houses["price"][:200])
    added = workspace.add_model("m", houses[:200], target, model=model, holdout=houses[200:])
    assert column(workspace, "_score") == pytest.approx(sign * model.predict(houses[INPUTS]))
    assert added.model.test_average_precision > 0.8
    workspace.get_rules("m", kind="model", engine="sequential")
    assert workspace.rulesets("m")[0].test.precision > 0.7


@pytest.mark.parametrize(
    ("fitted_to", "target", "classes"),
    [("grade", "grade IN (0, 3)", [0, 3]), ("cheap", "cheap = 0", [0]), ("cheap", "price < 500000", [1])],
)
def test_a_classifier_scores_the_classes_that_meet_the_condition(
    workspace, houses, fitted_to, target, classes
):
    houses["cheap"] = (houses["price"] < 500_000).astype(int)
    model = DecisionTreeClassifier(max_depth=3).fit(houses[INPUTS][:200], houses[fitted_to][:200])
    workspace.add_model("m", houses[:200], target, model=model, holdout=houses[200:])
    chance = model.predict_proba(houses[INPUTS])[:, classes].sum(axis=1)
    assert column(workspace, "_score") == pytest.approx(chance)
    assert column(workspace, "_predicted") == (chance > 0.5).tolist()
    workspace.get_rules("m", kind="model", engine="sequential")
    assert workspace.rulesets("m")[0].test.agreement.precision > 0.9


def test_class_one_of_an_unrelated_model_is_not_true(workspace, houses):
    model = DecisionTreeClassifier(max_depth=3).fit(houses[INPUTS], houses["grade"])
    added = workspace.add_model("m", houses, "price > 500000", model=model, model_saw_rows=False)
    assert set(column(workspace, "_predicted")) == {None}
    assert added.model.test_average_precision is None


def test_a_name_wins_and_a_date_can_be_tested_for_missing(workspace, houses):
    houses["age > 3"] = houses["area"] > 100
    workspace.add_model("m", houses, "age > 3")
    assert column(workspace, "_label") == houses["age > 3"].tolist()
    houses["sold"] = pd.Series(pd.date_range("2024", periods=400)).where(houses["age"] > 30)
    workspace.add_model("m", houses, "sold IS NOT NULL", replace=True)
    assert column(workspace, "_label") == (houses["age"] > 30).tolist()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("price", r"is an amount.*such as: price > \d+"),
        ("grdae", "Did you mean 'grade'"),
        ("prise > 5", "Did you mean 'price'"),
        ("price > 1e9", "true on 0 of the 150"),
    ],
)
def test_targets_that_are_refused(workspace, houses, target, message):
    with pytest.raises(RulewoodError, match=message):
        workspace.add_model("m", houses[:150], target)
