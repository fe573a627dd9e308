import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from rulewood.errors import RulewoodError
from rulewood_server.cli.main import app
from tests.sql.helpers import customers, read

GOOD = "tenure < 25 AND plan = 'monthly'"
AMOUNTS = {"weight_column": "weight", "value_column": "worth", "cost_per_fp": 3}


def with_amounts(seed=0):
    table, random = customers(seed=seed), np.random.default_rng(seed)
    return table.assign(weight=random.integers(1, 6, len(table)), worth=random.integers(5, 50, len(table)))


@pytest.fixture
def valued(workspace):
    workspace.add_model("m", with_amounts(), "churn", exclude_columns=["weight", "worth"])
    return workspace


def recount(workspace, where, split="test"):
    """Weighted precision and net value."""
    rows = pd.DataFrame(read(workspace, f"FROM m__rows WHERE _split = '{split}' AND ({where})"))
    yes = rows["churn"] == "Yes"
    return np.average(yes, weights=rows["weight"]), rows["weight"] @ np.where(yes, rows["worth"], -3)


def test_a_rule_follows_the_weights_and_values_of_the_mined_set(valued):
    valued.get_rules("m", engine="positive_miner", max_rules=2, **AMOUNTS)
    for row in read(valued, "FROM m__rules"):
        result = valued.test_rule("m", row["sql"])
        assert (result.test.precision, result.test.net_value) == pytest.approx(
            recount(valued, row["sql"]), rel=1e-3
        )
        mined = valued.rulesets("m")[0].rules[row["rank"] - 1]
        assert result.p_value == pytest.approx(mined.p_value, rel=1e-3)
    [added] = valued.test_rule("m", "tenure < 40").adds
    new = "tenure < 40 AND row_id NOT IN (SELECT row_id FROM m__rules_fired)"
    assert (added.test.precision, added.test.net_value) == pytest.approx(recount(valued, new), rel=1e-3)

    plain = valued.test_rule("m", GOOD, weight_column="", value_column="")
    assert plain.test.precision == pytest.approx(plain.test.tp / plain.test.support, rel=1e-3)
    assert plain.test.net_value is None
    assert "other weights or values" in plain.notes[0]


def test_other_weights_are_another_try_and_other_values_are_not(valued):
    settings = [{}, {"value_column": "worth"}, {"weight_column": "weight"}, AMOUNTS]
    assert [valued.test_rule("m", GOOD, **each).rules_tried for each in settings] == [1, 1, 2, 2]


def test_kept_rules_keep_their_weights_and_values(valued):
    valued.test_rule("m", "charge > 90", keep=True)
    assert "All kept rules" in valued.test_rule("m", GOOD, keep=True, **AMOUNTS).notes[1]
    valued.add_model("m", with_amounts(1), "churn", exclude_columns=["weight", "worth"], replace=True)
    rules = read(valued, "FROM m__rules")
    assert len(rules) == 2
    for row in rules:
        assert (row["test_precision"], row["test_net_value"]) == pytest.approx(recount(valued, row["sql"]))
    valued.add_model("m", customers(), "churn", replace=True)
    assert "no column 'weight'" in valued.test_rule("m", GOOD).notes[0]


def test_only_a_batch_with_weights_judges_a_weighted_rule(valued):
    valued.query("FROM m__rows")
    valued.test_rule("m", GOOD, keep=True, **AMOUNTS)
    valued.score_data("m", customers(seed=1), "unweighted")
    assert valued.test_rule("m", GOOD).judged_on is None
    valued.score_data("m", with_amounts(2).dropna(), "weighted")
    assert read(valued, "FROM m__rules")[0]["reliable"]
    assert valued.test_rule("m", GOOD).batch.precision == pytest.approx(
        recount(valued, GOOD, "weighted")[0], rel=1e-3
    )


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"weight_column": "wieght"}, "not a column"),
        ({"weight_column": "charge"}, "missing, negative or infinite"),
        ({"cost_per_fp": 2}, "something to gain"),
        ({"gain_per_tp": -1}, "gain_per_tp"),
    ],
)
def test_bad_settings_cost_no_try(valued, settings, error):
    with pytest.raises(RulewoodError, match=error):
        valued.test_rule("m", GOOD, **settings)
    assert not (valued.folder / "ledger").exists()


def test_the_command_takes_the_settings(valued):
    command = ["test-rule", "m", GOOD, "--workspace", str(valued.folder), "--weight-column", "weight"]
    command += ["--value-column", "worth", "--cost-per-fp", "3"]
    numbers = json.loads(CliRunner().invoke(app, [*command, "--json"]).output)["test"]
    assert (numbers["precision"], numbers["net_value"]) == pytest.approx(recount(valued, GOOD), rel=1e-3)
    assert "Net value" in CliRunner().invoke(app, command).output
