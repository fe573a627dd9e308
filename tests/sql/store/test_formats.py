import json
import sys
from pathlib import Path

import pytest

from rulewood import RulewoodError, cache
from rulewood_server.cli.main import main
from rulewood_sql import Workspace
from rulewood_sql.store import folder as store
from rulewood_sql.store.catalog import FORMAT_VERSION
from rulewood_sql.tables import publish as publishing
from tests.sql.helpers import assert_one_meaning, customers, read
from tests.sql.store.make_stored_workspace import shown

NEWER = json.dumps({"format_version": FORMAT_VERSION + 1, "models": "of another shape"})


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("later", [0, 1])
def test_the_stored_workspace_opens_whole(request, monkeypatch, later):
    monkeypatch.setattr(cache, "ALGORITHM_VERSION", cache.ALGORITHM_VERSION + later)
    stored = request.getfixturevalue("stored")
    expected = json.loads((Path(__file__).with_name("format_1") / "shown.json").read_text())
    for row in expected["own rules"]:
        if (points := row[4]) is not None:  # A scorecard's rules now read as their points.
            row[2] = f"{row[2].rpartition(' -> ')[0]} -> {points:+} point{'s' * (abs(points) > 1)}"
    assert shown(stored) == expected
    engines = {"positive_miner", "sequential", "scorecard", "all_class", "manual"}
    assert {ruleset.engine for ruleset in stored.rulesets("own")} == engines
    assert stored.list_models().notes == []
    assert stored.explain_row("own", 350).rulesets and stored.inspect_tree("imported").nodes
    assert stored.test_rule("own", "tenure < 30").rules_tried == 2
    stored.export_rules("own", "html")
    mined = stored.get_rules("imported", engine="sequential", max_rules=3)
    assert not (later and mined.cached)
    assert_one_meaning(stored, "imported", customers(300), "churn")
    stored.add_model("own", customers(200, seed=9), "churn", replace=True)
    assert read(stored, "SELECT count(*) AS n FROM own__rows WHERE _split = 'march'") == [{"n": 100}]


def test_tables_of_an_older_version_are_rebuilt_once(stored, monkeypatch):
    built = stored.database.stat().st_ino
    for module in (store, publishing):
        monkeypatch.setattr(module, "TABLES_VERSION", module.TABLES_VERSION + 1)
    rebuilt = Workspace(stored.folder).database.stat().st_ino
    assert built != rebuilt == Workspace(stored.folder).database.stat().st_ino


def test_adding_the_stored_rows_again_does_nothing_unless_asked_to_replace(stored):
    before = shown(stored)
    assert stored.add_model("own", customers(300), "churn").action == "unchanged"
    assert shown(stored) == before
    with pytest.raises(RulewoodError, match="is taken"):
        stored.add_model("own", customers(301), "churn")
    assert stored.add_model("own", customers(300), "churn", replace=True).action == "replaced"
    assert stored.add_model("own", customers(300), "churn", replace=True).action == "unchanged"


@pytest.mark.parametrize(
    "command",
    [
        *("serve", "models", "prune", "remove m", "tree m", "query FROM(range(1))", "test-rule m x>1"),
        *("mine rows.csv --target churn", "score m rows.csv --batch b"),
    ],
)
def test_no_command_touches_a_newer_workspace(tmp_path, monkeypatch, capsys, command):
    (folder := tmp_path / "newer").mkdir()
    (folder / "catalog.json").write_text(NEWER)
    customers(50).to_csv(tmp_path / "rows.csv")
    before = everything(folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["rulewood", *command.split(), "--workspace", str(folder)])
    with pytest.raises(SystemExit):
        main()
    assert "Upgrade" in capsys.readouterr().err
    assert everything(folder) == before


def test_a_workspace_that_is_upgraded_while_open_is_left_alone(stored):
    (stored.folder / "catalog.json").write_text(NEWER)
    (stored.folder / "catalog.lock").unlink(missing_ok=True)
    before = everything(stored.folder)
    for call in (
        lambda: Workspace(stored.folder),
        lambda: stored.add_model("new", customers(100), "churn"),
        lambda: stored.get_rules("own"),
        lambda: stored.test_rule("own", "tenure < 3"),
        lambda: stored.score_data("own", customers(50), "b"),
        lambda: stored.export_rules("own", "csv"),
        lambda: stored.explain_row("own", 1),
        lambda: stored.query("SELECT 1"),
        lambda: stored.remove_model("own"),
        stored.prune_cache,
    ):
        with pytest.raises(RulewoodError, match="Upgrade"):
            call()
    assert everything(stored.folder) == before
