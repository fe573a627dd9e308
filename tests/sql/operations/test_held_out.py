import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from rulewood import RulewoodError
from rulewood.frames.splits import held_out_half
from tests.sql.helpers import customers, fit_lightgbm, read, texts


@pytest.mark.parametrize("imported", [False, True])
def test_test_labels_change_no_rule(workspace, table, imported):
    holdout = customers(300, seed=1)
    flipped = holdout.assign(churn=holdout["churn"].map({"Yes": "No", "No": "Yes"}))
    model = fit_lightgbm(table) if imported else None
    workspace.add_model("true", table, "churn", model=model, holdout=holdout)
    workspace.add_model("flipped", table, "churn", model=model, holdout=flipped)
    for kind in ("business", "model"):
        true, other = (workspace.get_rules(name, kind=kind) for name in ("true", "flipped"))
        assert texts(true) == texts(other)
        assert true.rulesets[0].rules[0].reliable
        # An imported model is near chance on these labels, which is said first.
        assert other.message.split("coding of training. ")[-1].startswith("No rule was confirmed")


def test_test_rows_of_our_split_change_no_rule(workspace, table):
    workspace.add_model("before", table, "churn")
    is_test = [
        row["_split"] == "test" for row in read(workspace, "SELECT _split FROM before__rows ORDER BY row_id")
    ]
    table.loc[is_test, ["tenure", "charge", "plan"]] = [7, 1.5, "other"]
    workspace.add_model("after", table, "churn")
    assert texts(workspace.get_rules("before")) == texts(workspace.get_rules("after"))


def test_a_model_fitted_on_shuffled_labels_confirms_no_more_than_chance(workspace, is_long):
    def confirms_a_rule(seed, model_saw_rows):
        random = np.random.default_rng(seed)
        X = pd.DataFrame(random.random((600, 300)) < 0.3).add_prefix("x").astype(int)
        y = random.random(600) < 0.3
        # With few columns to choose from, the search meets just those that fit the noise in the Test rows.
        model = lightgbm.LGBMClassifier(n_estimators=3, learning_rate=1, num_leaves=8, verbosity=-1).fit(X, y)
        workspace.add_model("m", X.assign(y=y), "y", model=model, model_saw_rows=model_saw_rows, replace=True)
        return any(rule.reliable for ruleset in workspace.get_rules("m").rulesets for rule in ruleset.rules)

    # At 5%, more than 2 of 10 happens once in 90 times, and more than 1 of 4 once in 70.
    n_seeds, most = (10, 2) if is_long else (4, 1)
    assert sum(confirms_a_rule(seed, True) for seed in range(n_seeds)) <= most
    # The leak is real: falsely told that the model never saw the rows, the same check is fooled.
    assert sum(confirms_a_rule(seed, False) for seed in range(4)) >= 2


def test_each_kind_states_its_basis(workspace, table):
    model = fit_lightgbm(table)
    seen = workspace.add_model("seen", table, "churn", model=model).model
    assert seen.holdout_basis == {"business": "split", "model": "split_model_may_have_seen"}
    assert seen.test_average_precision is None
    business, mirror = (workspace.get_rules("seen", kind=kind) for kind in ("business", "model"))
    assert "our own LightGBM" in business.notes[0]
    assert business.rulesets[0].rules[0].holds_up == "holds_up"
    assert mirror.message.startswith("On Test rows that the model may have seen")
    assert "Give `holdout`" in mirror.message
    rules = [rule for ruleset in mirror.rulesets for rule in ruleset.rules]
    assert {(rule.holds_up, rule.reliable) for rule in rules} == {(None, None)}
    assert rules[0].test.agreement > 0.8
    assert mirror.rulesets[1].rules[0].test.cascade_precision is not None

    unseen = workspace.add_model("unseen", table, "churn", model=model, model_saw_rows=False).model
    assert unseen.holdout_basis == {"business": "split", "model": "split"}
    assert not any("LightGBM" in note for note in workspace.get_rules("unseen").notes)
    test = pd.DataFrame(
        read(workspace, "SELECT _label = 'Yes' AS y, _score FROM unseen__rows WHERE _split = 'test'")
    )
    assert unseen.test_average_precision == pytest.approx(
        average_precision_score(test["y"], test["_score"]), 1e-3
    )
    assert unseen.test_base_rate == pytest.approx(test["y"].mean(), 1e-3)


def test_repeated_holdout_rows_are_reported(workspace, table):
    holdout = pd.concat([customers(100, seed=1).dropna(), table.iloc[:7]])
    added = workspace.add_model("m", table, "churn", holdout=holdout).model
    assert added.holdout_basis == {"business": "provided", "model": "provided"}
    assert workspace.get_rules("m").notes[0].startswith(f"7 of the {len(holdout)} Test rows repeat")


def test_a_repeating_id_asks_and_each_answer_works(workspace):
    visits = pd.concat([customers(150)] * 4, ignore_index=True)
    with pytest.raises(RulewoodError, match=r"customer_id.*group_column.*feature_columns.*exclude_columns"):
        workspace.add_model("m", visits, "churn")
    for name in ("group_column", "id_column"):
        assert (
            workspace.add_model(name, visits, "churn", **{name: "customer_id"}).model.group_column
            == "customer_id"
        )
        assert not read(
            workspace, f"SELECT 1 FROM {name}__rows GROUP BY customer_id HAVING count(DISTINCT _split) > 1"
        )
    assert (
        workspace.add_model("used", visits, "churn", feature_columns=["customer_id"]).model.unused_columns
        == {}
    )
    left = workspace.add_model("left", visits, "churn", exclude_columns=["customer_id"]).model
    assert (left.unused_columns, left.group_column) == ({"customer_id": "excluded"}, None)

    grouped, by_row = (workspace.get_rules(name).rulesets[0].rules[0].test for name in ("id_column", "left"))
    assert grouped.precision - grouped.precision_lower > 1.3 * (by_row.precision - by_row.precision_lower)


def test_columns_set_aside_are_never_mined_even_if_the_model_reads_them(workspace, table):
    workspace.add_model("m", table, "churn", model=fit_lightgbm(table), exclude_columns=["tenure"])
    workspace.get_rules("m", exclude_columns=["customer_id"])
    workspace.get_rules("m", kind="model")
    used = {name for ruleset in workspace.rulesets("m") for rule in ruleset for name in rule.columns}
    assert used == {"charge", "plan"}


@pytest.mark.parametrize("seed", range(10))
def test_the_half_is_stratified_and_keeps_groups_whole(seed):
    random = np.random.default_rng(seed)
    labels = random.choice([-1, 0, 1, 2], 500, p=[0.05, 0.8, 0.14, 0.01])
    is_test = held_out_half(labels)
    for label in np.unique(labels):
        assert abs(2 * is_test[labels == label].sum() - (labels == label).sum()) <= 1
    groups = random.integers(-1, 100, 500)
    is_test = held_out_half(labels, groups)
    assert set(groups[is_test]) & set(groups[~is_test]) <= {-1}
    assert 0.45 < is_test.mean() < 0.55
