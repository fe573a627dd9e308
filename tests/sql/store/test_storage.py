import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rulewood import RulesConfig, RulewoodError
from rulewood_sql import Workspace
from tests.sql.helpers import assert_one_meaning, customers, fit_lightgbm, read, snapshot


def test_a_restart_or_another_name_hits_the_cache(churn, table):
    again = Workspace(churn.folder)
    first = again.get_rules("CHURN", class_workers=1, exclude_columns=["customer_id"])
    assert first.cached
    again.add_model("twin", table, "churn")
    assert again.published_rules("twin", RulesConfig()) is None
    twin = again.get_rules("twin")
    assert twin.cached
    assert [each.ruleset_id for each in twin.rulesets] == [each.ruleset_id for each in first.rulesets]
    assert not read(again, "SELECT rule_id FROM churn__rules INTERSECT SELECT rule_id FROM twin__rules")


def test_a_changed_row_model_or_setting_misses_the_cache(churn, table):
    assert not churn.get_rules("churn", max_conditions=2).cached
    changed = table.copy()
    changed.loc[3, "tenure"] += 1
    for data, model in [
        (changed, None),
        (table, fit_lightgbm(table)),
        (table, fit_lightgbm(table, num_leaves=4)),
    ]:
        churn.add_model("churn", data, "churn", model=model, model_saw_rows=False, replace=True)
        assert not churn.get_rules("churn").cached


def test_adjusted_p_values_follow_the_last_call(churn, table):
    def adjusted():
        return read(churn, "SELECT p_adjusted FROM churn__rules WHERE engine = 'sequential' AND rank = 1")

    together, config = adjusted(), RulesConfig(engine="sequential")
    assert churn.published_rules("churn", config) is None
    alone = churn.get_rules("churn", config)
    assert (alone.cached, alone.replaced) == (True, [])
    assert adjusted()[0]["p_adjusted"] < together[0]["p_adjusted"]
    assert churn.published_rules("churn", config) == alone
    assert_one_meaning(churn, "churn", table, "churn")


def test_a_published_answer_loads_no_heavy_library(churn):
    script = """
import sys
from rulewood import RulesConfig
from rulewood_sql import Workspace
workspace = Workspace(sys.argv[1])
workspace.list_models()
assert "pandas" not in sys.modules
print(workspace.published_rules("churn", RulesConfig()).model_dump_json())
assert not {"numba", "duckdb", "lightgbm", "sklearn", "scipy"} & sys.modules.keys()
"""
    printed = subprocess.run(
        [sys.executable, "-c", script, churn.folder], capture_output=True, check=True
    ).stdout
    assert json.loads(printed) == churn.get_rules("churn").model_dump()


def test_a_lost_or_damaged_database_is_rebuilt(churn, table):
    rules = read(churn, "SELECT * FROM churn__rules")
    churn.database.unlink()
    assert churn.published_rules("churn", RulesConfig()) is None
    assert churn.query("SELECT count(*) FROM churn__rules").rows == [[len(rules)]]
    churn.database.unlink()
    churn.database.write_bytes(b"damaged")
    assert read(Workspace(churn.folder), "SELECT * FROM churn__rules") == rules
    assert_one_meaning(churn, "churn", table, "churn")


def test_a_moved_workspace_works(churn, tmp_path):
    moved = Workspace(shutil.move(churn.folder, tmp_path / "moved"))
    assert moved.published_rules("churn", RulesConfig()).cached


def test_damaged_sets_and_models_are_made_again(churn, table):
    answer = churn.get_rules("churn")
    (churn.folder / "cache" / f"{answer.rulesets[0].ruleset_id}.json").write_text("{}")
    churn.database.unlink()
    assert read(Workspace(churn.folder), "SELECT DISTINCT engine FROM churn__rules") == [
        {"engine": "sequential"}
    ]
    assert churn.get_rules("churn").rulesets == answer.rulesets

    next(churn.folder.glob("models/*/rows.parquet")).write_bytes(b"")
    churn.database.unlink()
    with pytest.raises(RulewoodError, match="add the model again"):
        Workspace(churn.folder).get_rules("churn")
    churn.add_model("churn", table, "churn")
    assert_one_meaning(churn, "churn", table, "churn")


@pytest.mark.parametrize("renames", range(4))
def test_a_crash_at_any_rename_is_repaired(churn, table, tmp_path, monkeypatch, renames):
    real_replace, done = Path.replace, []

    def replace(path, target):
        if len(done) == renames:
            # All that a kill would leave, with no chance to clean up.
            shutil.copytree(churn.folder, tmp_path / "crashed")
        done.append(target)
        return real_replace(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    churn.add_model("churn", customers(200, seed=5), "churn", replace=True)
    monkeypatch.undo()
    assert len(done) == 4
    crashed = Workspace(tmp_path / "crashed")
    assert_one_meaning(crashed, "churn", table, "churn")
    assert [len(list((crashed.folder / name).iterdir())) for name in ("models", "tmp")] == [1, 0]


def test_a_full_disk_changes_nothing(churn, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    before = snapshot(churn)
    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(RulewoodError, match="No space left"):
        churn.add_model("churn", customers(200, seed=5), "churn", replace=True)
    assert snapshot(churn) == before


def test_publishers_lose_none_of_each_others_work(workspace):
    def work(seed):
        own = Workspace(workspace.folder)
        own.add_model(f"m{seed}", customers(300, seed), "churn")
        own.get_rules(f"m{seed}", max_rules=2)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(3)))
    for seed in range(3):
        assert_one_meaning(workspace, f"m{seed}", customers(300, seed), "churn")


def test_a_folder_that_is_not_ours_is_left_alone(churn, tmp_path):
    own_file = churn.folder / "models" / "mine" / "notes.txt"
    own_file.parent.mkdir()
    own_file.write_text("keep")
    churn.get_rules("churn", max_rules=1)
    assert own_file.read_text() == "keep"

    catalog = churn.folder / "catalog.json"
    for content, cause in [
        ('{"format_version": 99}', "Upgrade"),
        ("[]", "cannot be read"),
        (None, "no catalog.json"),
    ]:
        catalog.write_text(content) if content else catalog.unlink()
        before = snapshot(churn)
        with pytest.raises(RulewoodError, match=cause):
            Workspace(churn.folder)
        assert snapshot(churn) == before
