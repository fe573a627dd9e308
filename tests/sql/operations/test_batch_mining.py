"""Mining on a labelled batch, against planted attacks and recounts in SQL."""

import shutil

import numpy as np
import pandas as pd
import pytest

from rulewood.errors import RulewoodError
from rulewood_sql import Workspace
from tests.sql.helpers import read, snapshot

QUICK = {"engine": "sequential", "max_rules": 3}


def payments(n, seed, month, attack=0.0):
    """Old fraud is in large amounts. The attack, on `attack` of the rows, begins on the 21st of 30 days."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "at": pd.Timestamp(f"2025-{month:02}-01") + pd.to_timedelta(np.arange(n) * 30 * 86_400 // n, "s"),
            "amount": random.uniform(0, 1_000, n).round(2),
            "age": random.uniform(0, 100, n).round(1),
            "channel": random.choice(["web", "shop", "app", "phone"], n),
        }
    )
    table["fraud"] = (random.random(n) < np.where(table["amount"] > 950, 0.6, 0.004)).astype(int)
    hit = random.choice(np.arange(2 * n // 3, n), round(attack * n), replace=False)
    table.loc[hit, ["channel", "fraud"]] = "phone", 1
    table.loc[hit, "age"] = random.uniform(0, 1, len(hit)).round(1)
    return table


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("mined"))
    workspace.add_model("m", payments(4_000, 0, 1), "fraud", time_column="at")
    workspace.save_rules("m", "live", [{"name": "large", "where": "amount > 950"}])
    workspace.score_data("m", payments(30_000, 1, 3, attack=0.002), "march")
    return workspace, workspace.get_rules("m", batch="march", on_top_of="live", **QUICK)


@pytest.fixture
def attacked(mined, tmp_path):
    shutil.copytree(mined[0].folder, tmp_path / "copy")
    return Workspace(tmp_path / "copy"), mined[1].rulesets[0]


def sides_of(workspace, card, columns):
    rows = read(
        workspace,
        f"SELECT m.split, {columns} FROM m__mined_rows m JOIN m__rows r USING (row_id) "
        f"WHERE ruleset_id = '{card.ruleset_id}'",
    )
    return [pd.DataFrame([row for row in rows if row["split"] == side]) for side in ("train", "test")]


def test_an_attack_that_began_late_is_the_first_rule_and_sql_recounts_it(mined):
    workspace, result = mined
    [card] = result.rulesets
    first = card.rules[0]
    assert "age" in first.text and "phone" in first.text and first.reliable
    assert card.mined_on == "the batch 'march'" and result.message.startswith("Mined on the batch 'march'")
    [rule] = read(workspace, f"FROM m__rules WHERE rule_id = '{first.rule_id}'")
    sides = sides_of(workspace, card, f"_split, _label, is_positive, {rule['sql']} AS fires")
    assert sum(map(len, sides)) == 30_000
    for name, side in zip(("train", "test"), sides, strict=True):
        assert set(side["_split"]) == {"march"} and side["is_positive"].equals(side["_label"] == 1)
        counted = side["fires"].sum(), side["_label"][side["fires"]].sum()
        assert counted == (rule[f"{name}_support"], rule[f"{name}_tp"])
    assert rule["train_tp"] + rule["test_tp"] >= 54
    flagged = read(workspace, result.example_query)[1]
    assert flagged["n_rows"] == card.test.flagged
    assert workspace.get_rules("m", batch="MARCH", on_top_of="live", **QUICK).cached


def test_an_exported_book_says_that_a_verdict_rests_on_the_batch(attacked):
    workspace, card = attacked
    workspace.save_rules("m", "live", from_ruleset=["live", card.ruleset_id])
    heading = workspace.export_rules("m", "sql", ruleset_id="live").content.splitlines()[0]
    assert "verdict rests on the Test side of the batch 'march'" in heading


def test_only_an_earlier_version_of_a_book_is_called_unpublished(attacked):
    workspace, _ = attacked
    workspace.save_rules("m", "live", [{"name": "large", "where": "amount > 900"}])
    for reference, is_said in (("live", False), ("live@1", True)):
        notes = workspace.score_data("m", payments(500, 2, 4), "april", ruleset_id=reference).notes
        assert any("is not published" in note for note in notes) == is_said


def test_test_from_keeps_time_order_and_a_daily_budget_is_of_the_batch(attacked):
    workspace, _ = attacked
    [card] = workspace.get_rules(
        "m", batch="march", test_from="2025-03-11", alerts_per_day=20, **QUICK
    ).rulesets
    train, test = sides_of(workspace, card, '"at"')
    assert train["at"].max() < pd.Timestamp("2025-03-11") <= test["at"].min()
    assert 100 < card.train.flagged <= 20 * 10


def test_a_book_keeps_the_mined_verdict_and_the_batch_judges_no_written_rule(attacked):
    workspace, card = attacked
    workspace.query("SELECT sum(_label) FROM m__rows WHERE _split = 'test'", 5)
    assert workspace.test_rule("m", "age < 1.5 AND channel = 'phone'").holds_up is None
    saved = workspace.save_rules("m", "live", from_ruleset=["live", card.ruleset_id])
    assert saved.rules[1].reliable and any("batch 'march'" in note for note in saved.notes)
    # The next model's Test rows hold those that the rule was mined on.
    grown = pd.concat([payments(4_000, 0, 1), payments(30_000, 1, 3, attack=0.002)[-6_000:]])
    workspace.add_model("m", grown, "fraud", time_column="at", replace=True)
    assert workspace.rulesets("m", "live")[0].rules[1].holds_up is None


def test_the_set_goes_with_its_batch(attacked):
    workspace, card = attacked
    workspace.prune_cache()
    workspace.database.unlink()
    assert workspace.query("SELECT count(*) FROM m__mined_rows", 1).rows == [[30_000]]
    assert "phone" in workspace.export_rules("m", "sql", ruleset_id=card.ruleset_id).content
    notes = workspace.score_data("m", payments(500, 2, 3), "march", replace=True).notes
    assert any(card.ruleset_id in note for note in notes)
    assert [each.name for each in workspace.rulesets("m")] == ["live"]
    assert not read(workspace, "FROM m__mined_rows")
    with pytest.raises(RulewoodError, match="has no rule set"):
        workspace.rulesets("m", card.ruleset_id)
    workspace.prune_cache()
    assert not list(workspace.folder.glob("cache/*.parquet"))


def test_a_batch_that_cannot_be_mined_changes_nothing(attacked):
    workspace, _ = attacked
    rows = payments(200, 3, 4)
    lone = rows.assign(fraud=(np.arange(200) == 7).astype(int))
    batches = {
        "open": rows.drop(columns="fraud"),
        "calm": rows.assign(fraud=0),
        "few": rows[:9],
        "lone": lone,
    }
    for name, table in batches.items():
        workspace.score_data("m", table, name)
    before = snapshot(workspace)
    for asked, reason in [
        ({"batch": "marhc"}, "no stored batch 'marhc'.*'march'"),
        ({"batch": "open"}, "has no labels"),
        ({"batch": "calm"}, "have one class"),
        ({"batch": "few"}, "only 9 labelled rows"),
        ({"batch": "lone"}, "rarest has 1 of 200"),
        ({"batch": "march", "kind": "model"}, "true labels"),
        ({"batch": "march", "test_from": "2026-01-01"}, "Test would start"),
        ({"test_from": "2025-01-10"}, "splits a batch"),
    ]:
        with pytest.raises(RulewoodError, match=reason):
            workspace.get_rules("m", **asked)
    assert snapshot(workspace) == before


@pytest.mark.parametrize("options", [{"group_column": "card"}, {}], ids=["groups", "copies"])
def test_groups_and_copies_stay_on_one_side_and_a_book_can_be_improved(tmp_path, options):
    def cards(seed):
        table = (
            payments(600, seed, 1).drop(columns="at").assign(card=lambda t: [f"c{seed}-{n}" for n in t.index])
        )
        return pd.concat([table] * 3)

    workspace = Workspace(tmp_path)
    workspace.add_model("m", cards(0), "fraud", exclude_columns=[] if options else ["card"], **options)
    workspace.save_rules(
        "m", "live", [{"name": "large", "where": "amount > 990"}, {"name": "young", "where": "age < 8"}]
    )
    workspace.score_data("m", cards(1), "next")
    [card] = workspace.get_rules("m", batch="next", improve="live").rulesets
    train, test = sides_of(workspace, card, "card")
    assert len(train) + len(test) == 1_800 and not set(train["card"]) & set(test["card"])
    assert card.test.recall > 0.6


def test_labels_that_are_not_yet_final_are_left_out(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.add_model("m", payments(3_000, 0, 1), "fraud", time_column="at", label_delay="5d")
    rows = payments(6_000, 1, 3)
    cut = rows["at"].max() - pd.Timedelta(days=5)
    workspace.score_data("m", rows.assign(fraud=rows["fraud"] * (rows["at"] <= cut)), "march")
    [card] = workspace.get_rules("m", batch="march", **QUICK).rulesets
    assert max(side["at"].max() for side in sides_of(workspace, card, '"at"')) == cut
    [card] = workspace.get_rules("m", batch="march", test_from="2025-03-16", **QUICK).rulesets
    train, test = sides_of(workspace, card, '"at"')
    assert test["at"].min() - train["at"].max() >= pd.Timedelta(days=5) and test["at"].max() == cut


def test_later_batches_are_held_to_the_sets_own_test_rows(attacked):
    workspace, card = attacked

    def scored(table, name):
        found = workspace.score_data("m", table, name).rulesets
        return next((each for each in found if each.ruleset_id == card.ruleset_id), None)

    own = scored(payments(30_000, 1, 3, attack=0.002), "march")
    assert own.rows == card.train.flagged + card.test.flagged and own.precision.drifted is None
    later = scored(payments(10_000, 5, 4, attack=0.002), "april")
    assert (later.coverage.test, later.precision.test) == (card.test.coverage, card.test.precision)
    assert not (later.coverage.drifted or later.precision.drifted)
    assert scored(payments(10_000, 6, 5), "may").precision.drifted


def test_sets_that_only_describe_are_not_taken_for_alerts(attacked):
    workspace, card = attacked
    errors = workspace.get_rules("m", kind="errors").rulesets[0].ruleset_id
    for call in (
        lambda: workspace.get_rules("m", on_top_of=errors),
        lambda: workspace.review_rules("m", errors),
        lambda: workspace.save_rules("m", "wrong", from_ruleset=errors),
        lambda: workspace.test_rule("m", "age < 1", ruleset_id=errors),
    ):
        with pytest.raises(RulewoodError, match="only describes rows"):
            call()
    with pytest.raises(RulewoodError, match="'m' has 2"):
        workspace.export_rules("m", "sql")
    assert workspace.export_rules("m", "sql", ruleset_id=errors).ruleset_ids == [errors]
    explained = {each.ruleset_id for each in workspace.explain_row("m", 0).rulesets}
    assert card.ruleset_id in explained and errors not in explained
