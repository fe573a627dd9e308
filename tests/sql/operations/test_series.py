import numpy as np
import pandas as pd
import pytest

from rulewood.engines.job import Proposal
from rulewood.errors import RulewoodError
from rulewood.rules import Distance, Linear, Rule, Shapelet, Value
from rulewood_sql import Workspace

WIDE = [f"c{place}" for place in range(30)]


def table(seed, plain):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(80, 30)).round(3), columns=WIDE) if plain else pd.DataFrame()
    frame["s"] = [None, *(random.normal(size=random.integers(2, 9)).round(3).tolist() for _ in range(79))]
    frame["y"] = np.arange(80) % 2
    return frame


def saved(frame, form, path):
    if form == "frame":
        return frame
    path = path.with_suffix(f".{form}")
    frame.to_parquet(path) if form == "parquet" else frame.to_json(path, orient="records", lines=True)
    return path


@pytest.mark.parametrize(("form", "plain"), [("frame", True), ("parquet", False), ("jsonl", False)])
def test_series_are_stored_fired_and_explained(tmp_path, monkeypatch, form, plain):
    frame, workspace = table(0, plain), Workspace(tmp_path / "workspace")
    added = workspace.add_model("m", data=saved(frame, form, tmp_path / "a"), target="y")
    assert added.model.columns["s"] == "DOUBLE[]"
    for card in workspace.get_rules("m").rulesets + workspace.get_rules("m", engine="ripper").rulesets:
        assert plain or "series" in card.reason

    def engine(name, job):
        assert job.features[-1].kind == "series"
        assert job.train.columns.series_values("s")[-1, 0] == frame["s"][job.row_ids[-1]][0]
        sums = [(((1, Shapelet("s", (0, 1, 0), 3, 0)),), 1.5)]
        if plain:
            sums += [(((1, Distance(WIDE, frame.loc[5, WIDE], [1] * 30, row_id=5)),), 1)]
            sums += [(((2, Value("c0")), (1, Value("c1"))), -9)]
        return Proposal(tuple(Rule((Linear(*each),), 1) for each in sums), ordered=False)

    monkeypatch.setattr("rulewood.class_miner.run_engine", engine)
    ruleset_id = workspace.get_rules("m", engine="cba", target_class=1).rulesets[0].ruleset_id
    workspace.score_data("m", data=saved(table(1, plain), form, tmp_path / "b"), batch="new")
    for rule_id, sql in workspace.query(
        f"SELECT rule_id, sql FROM m__rules WHERE ruleset_id = '{ruleset_id}'"
    ).rows:
        fired = workspace.query(
            f"SELECT count(*), sum(row_id) FROM m__rules_fired WHERE rule_id = '{rule_id}'"
        ).rows
        assert workspace.query(f"SELECT count(*), sum(row_id) FROM m__rows WHERE {sql}").rows == fired

    (given,) = workspace.explain_row("m", values={"s": [9, 0, 1, 1]}, ruleset_id=ruleset_id).rulesets
    assert given.fired[0].met[0].computed == 1
    stored = workspace.explain_row("m", row_id=0, ruleset_id=ruleset_id).rulesets[0].near_misses
    assert stored[0].failed.computed == "missing"
    if plain:
        assert stored[1].failed.more_values == 26
        assert stored[1].change.startswith("lower distance to row 5 from")
        after = frame.loc[0].to_dict() | stored[2].new_values
        assert -9.2 < 2 * after["c0"] + after["c1"] <= -9
    for kind in ("html", "csv", "json"):
        assert workspace.export_rules("m", format=kind, ruleset_id=ruleset_id).ruleset_ids == [ruleset_id]
    with pytest.raises(RulewoodError, match="list of numbers"):
        workspace.score_data("m", data=frame.assign(s="word"), batch="bad")


def test_a_series_is_refused_where_single_values_are_needed(tmp_path):
    frame, workspace = table(0, plain=False), Workspace(tmp_path)
    for target in ("s", "s > 0"):
        with pytest.raises(RulewoodError, match="holds lists"):
            workspace.add_model("m", frame, target)
    workspace.add_model("m", frame, "y")
    with pytest.raises(RulewoodError, match=r"Cannot compare values of type DOUBLE\[\]"):
        workspace.test_rule("m", "s > 0")
    first_above_0 = workspace.test_rule("m", "s[1] > 0")
    assert first_above_0.train.support + first_above_0.test.support == sum(
        cell[0] > 0 for cell in frame["s"].dropna() if len(cell)
    )
    with pytest.raises(RulewoodError, match="no trees"):
        workspace.inspect_tree("m")
