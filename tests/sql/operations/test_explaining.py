"""`explain_row` against the tables, and against the rules fired on a changed row."""

import asyncio
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from rulewood.config import ENGINES
from rulewood.errors import RulewoodError
from rulewood.rules import InSet, Interval, InTuples, Missing, Rule
from rulewood_server.cli.main import app
from rulewood_server.runtime.service import Service
from rulewood_server.serving.server import RulewoodServer
from rulewood_sql import Workspace
from tests.sql.helpers import customers, read

GIVEN = {"tenure": 3, "charge": 95.5, "plan": "monthly"}


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    workspace, table = Workspace(tmp_path_factory.mktemp("explaining")), customers(1000)
    # One row has no label, and the last row must still be found.
    table.loc[0, "churn"] = None
    workspace.add_model("m", table, "churn")
    workspace.get_rules("m", engine=ENGINES)
    return workspace, table


def use_sets(monkeypatch, rulesets):
    monkeypatch.setattr("rulewood_sql.store.model.StoredModel.rulesets", lambda *_: rulesets)


def outcome(ruleset, frame):
    return (ruleset.predict(frame) if ruleset.target_class is None else ruleset.flags(frame))[0]


def fires_but_for_one(rule, frame):
    rests = (rule.conditions[:place] + rule.conditions[place + 1 :] for place in range(len(rule.conditions)))
    return not rule.fires(frame)[0] and any(Rule(rest, 1).fires(frame)[0] for rest in rests)


def test_stored_rows_agree_with_the_tables(mined):
    workspace, table = mined
    sets = {each.ruleset_id: each for each in workspace.rulesets("m")}
    fired = read(workspace, "FROM m__rules_fired WHERE row_id % 37 = 0")
    for row in read(workspace, "FROM m__decisions WHERE row_id % 37 = 0"):
        row_id, ruleset = row["row_id"], sets[row["ruleset_id"]]
        answer = workspace.explain_row("m", row_id, ruleset_id=ruleset.ruleset_id)
        (shown,) = answer.rulesets
        assert answer.split == row["split"]
        label = table["churn"][row_id]
        assert answer.label == (label if row["split"] == "train" and pd.notna(label) else None)
        assert {rule.rule_id for rule in shown.fired} == {
            each["rule_id"]
            for each in fired
            if (each["row_id"], each["ruleset_id"]) == (row_id, ruleset.ruleset_id)
        }
        assert (shown.decision.flagged, shown.decision.score) == (row["flagged"], row["score"])
        assert shown.decision.deciding_rule == (row["first_rule_id"] if ruleset.ordered else None)
        if ruleset.target_class is None:
            assert shown.decision.predicted_class == row["target_class"]
        if ruleset.score_cutoff is not None:
            assert shown.band.min_score <= row["score"] <= shown.band.max_score


def test_each_change_fires_its_rule_and_decides_as_said(mined):
    workspace, table = mined
    seen = set()
    for ruleset in workspace.rulesets("m"):
        for row_id in range(12):
            frame = table.iloc[[row_id]]
            (shown,) = workspace.explain_row("m", row_id, ruleset_id=ruleset.ruleset_id).rulesets
            near = [rule for rule in ruleset if fires_but_for_one(rule, frame)]
            for rule, miss in zip(near, shown.near_misses, strict=True):
                if not miss.new_values:
                    assert miss.failed.condition.endswith("is missing")
                    continue
                changed = frame.assign(**miss.new_values)
                assert rule.fires(changed)[0]
                assert miss.changes_decision == (outcome(ruleset, changed) != outcome(ruleset, frame))
                assert miss.test.support == rule.test.support
                for name, value in miss.failed.values.items():
                    assert value == (None if pd.isna(cell := table[name][row_id]) else cell)
                seen.add(miss.changes_decision)
    assert seen == {True, False}


@pytest.mark.parametrize(
    ("condition", "change", "new_values"),
    [
        (Interval("tenure", 10.5, 20), "raise tenure to above 10.5", {"tenure": 11}),
        (Interval("tenure", 10), "raise tenure to above 10", {"tenure": 11}),
        (Interval("charge", 10, 90), "lower charge to at most 90", {"charge": 90}),
        (Interval("charge", 96), "raise charge to above 96", {"charge": 96.000001}),
        (Interval("charge", 96, 96 + 1e-9), "raise charge to above 96", {"charge": np.nextafter(96, 97)}),
        (InSet("plan", ("yearly",)), 'set plan to "yearly"', {"plan": "yearly"}),
        (InSet("plan", ("monthly", "yearly"), True), 'set plan to "biennial"', {"plan": "biennial"}),
        (Missing("charge"), "no change is advised, since no value would do", {}),
        (
            InTuples(("plan", Interval("tenure", 5)), (("monthly", True),)),
            "raise tenure to above 5",
            {"tenure": 6},
        ),
        (
            InTuples(("plan", Interval("tenure", 5)), (("yearly", True),)),
            "no change of one value was found",
            {},
        ),
    ],
)
def test_the_nearest_change(mined, monkeypatch, condition, change, new_values):
    workspace, _ = mined
    listed = next(each for each in workspace.rulesets("m") if each.engine == "sequential")
    use_sets(monkeypatch, [replace(listed, rules=(Rule((condition,), "Yes"),))])
    (miss,) = workspace.explain_row("m", values=GIVEN).rulesets[0].near_misses
    assert (miss.change, miss.new_values) == (change, new_values)


def test_given_values_are_typed_as_the_stored_columns(mined):
    workspace, table = mined
    stored = workspace.explain_row("m", 5).rulesets
    for values in (dict(table.iloc[5]), {name: f"{value}" for name, value in table.iloc[5].items()}):
        assert workspace.explain_row("m", values=values).rulesets == stored
    absent = workspace.explain_row("m", values={"tenure": 3, "plan": "montly"})
    assert "Did you mean 'monthly'" in absent.notes[0]
    assert "missing: 'charge'" in absent.notes[1]
    for blank in (None, np.nan, pd.NA, " ", "NA"):
        values = {"tenure": 3, "plan": "montly", "charge": blank}
        # One set at a time, since a longer note leaves less room for the others' rules.
        for named in ({"ruleset_id": each.ruleset_id} for each in absent.rulesets[:4]):
            without = workspace.explain_row("m", values={"tenure": 3, "plan": "montly"}, **named)
            assert workspace.explain_row("m", values=values, **named).rulesets == without.rulesets


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either"),
        ({"row_id": 1, "values": GIVEN}, "either"),
        ({"row_id": 1000}, "from 0 to 999"),
        ({"row_id": -1}, "from 0 to 999"),
        ({"row_id": "C0-00001"}, "whole number"),
        ({"values": {"tenur": 1}}, "Did you mean 'tenure'"),
        ({"values": {"tenure": "long"}}, "must hold numbers"),
        ({"values": {"tenure": [1]}}, "single value"),
    ],
)
def test_bad_requests(mined, arguments, cause):
    with pytest.raises(RulewoodError, match=cause):
        mined[0].explain_row("m", **arguments)


def test_many_sets_fit_and_what_is_left_out_is_said(mined, monkeypatch):
    workspace, _ = mined
    use_sets(monkeypatch, workspace.rulesets("m") * 25)
    answer = workspace.explain_row("m", values=GIVEN)
    assert len(answer.model_dump_json()) < 11_000
    assert f"room for {len(answer.rulesets)} of the sets" in answer.message
    assert answer.rulesets[0].fired


def test_a_batchs_row_is_explained_without_its_label(churn):
    new = customers(50, seed=1)
    churn.score_data("churn", new, "june")
    answer = churn.explain_row("churn", 607)
    assert (answer.split, answer.label) == ("june", None)
    assert answer.rulesets == churn.explain_row("churn", values=dict(new.iloc[7])).rulesets


def test_no_heavy_import(mined):
    script = (
        "import sys; from rulewood_sql import Workspace; w = Workspace(sys.argv[1]);"
        "w.explain_row('m', 1); w.explain_row('m', values={'plan': 'x'});"
        "print(sorted({'numba', 'lightgbm', 'xgboost', 'catboost', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, mined[0].folder], text=True).strip() == "[]"


def test_the_tools_and_the_command(mined):
    workspace, _ = mined
    expected = workspace.explain_row("m", values=GIVEN)
    service = Service(workspace.folder, [], allow_pickle=False, wait_s=1)
    call = RulewoodServer(service).call_tool
    answer = asyncio.run(call("explain_row", {"model": "m", "values": GIVEN}))
    export = asyncio.run(call("export_rules", {"model": "m", "format": "json"}))
    service.close()
    assert answer.structured_content == expected.model_dump(mode="json")
    assert export.structured_content["path"] == workspace.export_rules("m", "json").path
    pairs = [f"--value={name}={value}" for name, value in GIVEN.items()]
    printed = CliRunner().invoke(app, ["explain", "m", *pairs, "--workspace", str(workspace.folder)]).stdout
    assert f"Fires {expected.rulesets[0].fired[0].rule_id}" in printed
