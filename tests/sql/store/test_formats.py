import json
import shutil
import sys
from pathlib import Path

import pytest

from rulewood import RulewoodError, cache
from rulewood.models import load_ensemble, open_model
from rulewood_server.cli.main import main
from rulewood_sql import Workspace
from rulewood_sql.store import folder as store
from rulewood_sql.store.catalog import FORMAT_VERSION
from rulewood_sql.tables import publish as publishing
from tests.sql.helpers import assert_one_meaning, customers, fit_lightgbm, read
from tests.sql.store.make_stored_workspace import noted_models, shown

FORMAT_1 = Path(__file__).with_name("format_1")
NEWER = json.dumps({"format_version": FORMAT_VERSION + 1, "models": "of another shape"})


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_stored_workspace_opens_whole(stored):
    expected = json.loads((FORMAT_1 / "shown.json").read_text())
    for row in expected["own rules"]:
        if (points := row[4]) is not None:  # A scorecard's rules now read as their points.
            row[2] = f"{row[2].rpartition(' -> ')[0]} -> {points:+} point{'s' * (abs(points) > 1)}"
    found = shown(stored)
    for was, now in zip(expected["own rows"], found["own rows"], strict=True):
        if was[0] == "march":  # A batch had no scores.
            assert was[-1] is None and 0 < now[-1] < 1
            was[-1] = now[-1]
    assert found == expected
    engines = {"positive_miner", "sequential", "scorecard", "all_class", "manual"}
    assert {ruleset.engine for ruleset in stored.rulesets("own")} == engines
    assert stored.list_models().notes == []
    assert stored.explain_row("own", 350).rulesets and stored.inspect_tree("imported").nodes
    assert stored.test_rule("own", "tenure < 30").rules_tried == 2
    stored.export_rules("own", "html")
    # Its sets are from an earlier algorithm, so they answer no new request.
    asked = [stored.get_rules("imported", engine="sequential", max_rules=3) for _ in range(2)]
    assert [mined.cached for mined in asked] == [False, True]
    assert_one_meaning(stored, "imported", customers(300), "churn")
    stored.add_model("own", customers(200, seed=9), "churn", replace=True)
    assert read(stored, "SELECT count(*) AS n FROM own__rows WHERE _split = 'march'") == [{"n": 100}]


def test_every_stored_set_is_read_from_its_file_as_it_was_written(stored):
    files = sorted((FORMAT_1 / "workspace" / "cache").iterdir())
    assert len(files) == 6
    for file in files:
        written = json.loads(file.read_bytes())["ruleset"]
        loaded = cache.RuleCache(stored.folder / "cache").get(file.stem)
        assert [(rule.test.tp, rule.p_value) for rule in loaded] == [
            (rule["test"]["tp"], rule["p_value"]) for rule in written["rules"]
        ]
        assert (stored.folder / "cache" / file.name).read_bytes() == file.read_bytes()
        changed = stored.folder / "cache" / file.name
        changed.write_bytes(file.read_bytes().replace(b'"rank":1', b'"rank":7'))
        assert cache.RuleCache(changed.parent).get(file.stem) is None


def test_opening_moves_the_catalog_to_the_present_format_and_keeps_its_models(stored):
    before, after = (
        json.loads((folder / "catalog.json").read_text())
        for folder in (FORMAT_1 / "workspace", stored.folder)
    )
    assert (before["format_version"], after["format_version"]) == (1, FORMAT_VERSION)
    assert [model["content_id"] for model in after["models"]] == [m["content_id"] for m in before["models"]]


@pytest.mark.parametrize("name", noted_models())
def test_a_model_whose_id_hashed_its_notes_is_recognised(tmp_path, name):
    workspace = Workspace(shutil.copytree(FORMAT_1 / "noted", tmp_path / "noted"))
    rows, arguments = noted_models()[name]
    added = workspace.add_model(name, rows, "churn", **arguments)
    assert added.action == "unchanged" and added.model.notes
    with pytest.raises(RulewoodError, match="is taken"):
        workspace.add_model(name, rows.assign(tenure=rows["tenure"] + 1), "churn", **arguments)


def test_a_stored_model_is_told_from_one_with_other_trees_or_settings(stored):
    table, model = customers(300), fit_lightgbm(customers(300, seed=1), n_estimators=5)
    for name, arguments in [
        ("own", {"exclude_columns": ["charge"]}),
        ("own", {"positive_label": "No"}),
        ("own", {"id_column": "customer_id"}),
        ("own", {"ordered_columns": {"plan": ["monthly", "yearly", "biennial"]}}),
        ("own", {"model": model}),
        ("imported", {"model": model}),
        ("imported", {"model": fit_lightgbm(table, n_estimators=5), "model_saw_rows": False}),
    ]:
        with pytest.raises(RulewoodError, match="is taken"):
            stored.add_model(name, table, "churn", **arguments)
    trees = next((FORMAT_1 / "workspace").rglob("imported.ensemble"))
    if load_ensemble(trees).digest != open_model(model, table).ensemble.digest:
        pytest.skip("this LightGBM fits other trees than the stored ones")
    assert (
        stored.add_model("imported", table, "churn", model=model, model_saw_rows=False).action == "unchanged"
    )


def test_a_damaged_model_of_an_earlier_format_is_mended_by_adding_it_again(stored):
    next(stored.folder.rglob("own.scores.parquet")).write_bytes(b"damaged")
    with pytest.raises(RulewoodError, match="is taken"):
        stored.add_model("own", customers(301), "churn")
    assert stored.add_model("own", customers(300), "churn").action == "replaced"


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
