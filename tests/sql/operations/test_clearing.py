"""`explain_row`'s ways to clear a flag, against the set run on a changed table."""

import pandas as pd
import pytest

from rulewood_sql import Workspace
from tests.sql.exports.test_reasons import applicants, telling_values

APPLICANT = {"income": 10, "debt": 95, "late": 3, "age": 30, "home": "rent"}


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    workspace, table = Workspace(tmp_path_factory.mktemp("clearing")), applicants()
    workspace.add_model("m", table, "bad", derive={"burden": "debt / (income + 1)"})
    workspace.add_model("plain", table, "bad")
    return workspace, table


@pytest.mark.parametrize(
    "settings",
    [
        {"engine": "sequential"},
        {"engine": "scorecard"},
        {"engine": "scorecard", "max_conditions": 1, "monotone": "auto", "missing_never_helps": True},
    ],
)
def test_each_way_clears_and_one_column_is_changed_whenever_one_is_enough(loans, settings):
    workspace, table = loans
    [card] = workspace.get_rules("plain", **settings).rulesets
    [ruleset] = [each for each in workspace.rulesets("plain") if each.ruleset_id == card.ruleset_id]
    grid = telling_values([ruleset])
    grid = {
        name: {value for value in grid[name] if value == value // 1} for name in ("income", "debt", "late")
    }
    moves = [(name, value + step) for name, own in grid.items() for value in own for step in (0, 1)]
    moves += [("home", home) for home in table["home"].unique()]
    lengths = set()
    for row_id in range(80):
        row = table.iloc[row_id]
        answer = workspace.explain_row("plain", row_id, ruleset_id=card.ruleset_id, fixed_columns=["age"])
        [shown] = answer.rulesets
        if not ruleset.flags(row):
            assert not shown.to_clear
            continue
        for way in shown.to_clear:
            changed = dict(row) | way.new_values
            assert not ruleset.flags(changed) and not way.new_decision.flagged
            assert way.new_decision.score == (ruleset.score(changed) if ruleset.score_cutoff else None)
            assert "age" not in way.new_values and None not in way.new_values.values()
            assert all(ruleset.flags(changed | {name: row[name]}) for name in way.new_values)
            lengths.add(len(way.new_values))
        moved = pd.DataFrame([dict(row) | {name: value} for name, value in moves])
        if not ruleset.flags(moved).all():
            assert {len(way.new_values) for way in shown.to_clear} == {1}
    assert {1, 2} <= lengths


def explained(workspace, rules):
    workspace.save_rules("m", "book", rules=rules)
    answer = workspace.explain_row("m", values=APPLICANT, ruleset_id="book")
    return answer.rulesets[0], str(answer)


@pytest.mark.parametrize(
    ("rules", "ways"),
    [
        (["debt > 60 AND late > 1"], [{"debt": 60}, {"late": 1}]),
        (["debt > 60", "debt > 50 AND debt <= 60"], [{"debt": 50}]),
        (["debt > 60", "late >= 2", "income < 20"], [{"debt": 60, "late": 1, "income": 20}]),
        ([{"where": "home = 'own'", "action": "allow"}, "debt + late > 5"], [{"home": "own"}]),
        (["debt > 60", "debt * late > 100"], []),
        # A lower debt would also lower the burden, which the row holds as it was.
        (["debt > 60 AND late > 1", "burden < 1"], [{"late": 1}]),
        (["burden > 2"], [{"burden": 2}]),
        (["late > 1 AND income < 20", "_score < 0"], []),
    ],
)
def test_the_ways_of_a_book(loans, rules, ways):
    shown, printed = explained(loans[0], rules)
    assert shown.decision.flagged
    assert [way.new_values for way in shown.to_clear] == ways
    assert printed.count("To clear the flag") == len(ways)


def test_a_near_miss_claims_no_decision_that_a_computed_column_could_overturn(loans):
    shown, _ = explained(loans[0], [{"where": "burden < 1", "action": "allow"}, "income > 200", "late > 3"])
    decided = {name: miss.changes_decision for miss in shown.near_misses for name in miss.new_values}
    assert decided == {"burden": True, "income": None, "late": True}
