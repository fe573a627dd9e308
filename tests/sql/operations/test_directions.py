import re

import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood_server.cli.commands.settings import _directions
from rulewood_sql import Workspace


def test_a_workspace_keeps_directions_and_lets_no_computed_column_round_them(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"debt": rng.uniform(1, 9, 900), "income": rng.uniform(1, 9, 900)})
    rows["grade"] = rng.choice(["low", "mid", "high"], 900)
    rows["bad"] = (rows.debt - rows.income + 4 * (rows.grade == "high") + rng.logistic(size=900) > 3) * 1
    workspace = Workspace(tmp_path)
    workspace.add_model(
        "m",
        rows,
        target="bad",
        derive={"load": "debt / income"},
        ordered_columns={"grade": ["low", "mid", "high"]},
    )
    with pytest.raises(RulewoodError, match=r"'income'.* through 'load'"):
        workspace.get_rules("m", monotone={"income": "down"})
    with pytest.raises(RulewoodError, match="monotone names 'incom', which is not a column"):
        workspace.get_rules("m", monotone={"incom": "down"})
    answer = workspace.get_rules(
        "m", engine="scorecard", monotone={"income": "down", "grade": "auto"}, exclude_columns=["load"]
    )
    assert any("only goes up with grade" in note for note in answer.notes)


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"debt": rng.uniform(1, 9, 1200), "income": rng.uniform(1, 9, 1200)})
    rows["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 1200), "D")
    rows["job"] = rng.choice(list("pqr"), 1200)
    odds = rows.debt - rows.income + 4 * rows.opened.between("2020-07-01", "2021-03-01")
    rows["bad"] = (odds + rng.logistic(size=1200) > 3) * 1
    workspace = Workspace(tmp_path_factory.mktemp("directions"))
    derive = {"days": "opened::DATE - DATE '2020-01-01'", "owed": "coalesce(debt, 0)"}
    workspace.add_model("m", rows, target="bad", derive=derive)
    return workspace, rows


def test_a_date_is_read_only_through_a_computed_column_which_must_have_a_direction(lender):
    workspace, rows = lender
    with pytest.raises(RulewoodError, match=r"'opened'.* through 'days'"):
        workspace.get_rules("m", monotone={"opened": "up"})
    with pytest.raises(RulewoodError, match="'job', whose values have no order"):
        workspace.get_rules("m", monotone={"job": "up"})
    workspace.get_rules("m", engine=["sequential", "scorecard"], monotone={"opened": "down", "days": "down"})
    rulesets = workspace.rulesets("m")
    assert any("days" in rule.columns for ruleset in rulesets for rule in ruleset)
    for ruleset in rulesets:
        scores = [ruleset.score(rows.assign(owed=rows.debt, days=days)) for days in range(-50, 1000, 25)]
        assert (np.diff(scores, axis=0) <= 0).all() and "constrained_as_computed" in ruleset.note_codes


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"monotone": "auto"}, "'days', 'owed'"),
        ({"missing_never_helps": True, "exclude_columns": ["days"]}, "'owed'"),
        ({"monotone": {"debt": "up", "owed": "down"}}, "'owed'"),
        ({"monotone": {"income": "down"}}, None),
        ({"monotone": "auto", "exclude_columns": ["days", "owed"]}, None),
    ],
    ids=str,
)
def test_a_computed_column_that_could_undo_a_constraint_is_named(lender, settings, named):
    message = lender[0].get_rules("m", engine="sequential", **settings).message
    assert re.findall("constraints hold for (.*?) as computed", message) == ([named] if named else [])


def test_the_command_line_reads_directions():
    assert _directions(["auto"]) == "auto" and _directions([]) is None
    assert _directions(["a=b=up", "debt = auto"]) == {"a=b": "up", "debt": "auto"}
    for wrong in (["debt"], ["auto", "debt=up"], ["debt=up", "debt=down"]):
        with pytest.raises(RulewoodError, match="--monotone"):
            _directions(wrong)
