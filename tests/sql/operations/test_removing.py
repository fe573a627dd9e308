import pytest

from rulewood.errors import RulewoodError
from tests.sql.helpers import assert_one_meaning, customers, read, snapshot


def test_removing_needs_confirm_and_leaves_a_twin_whole(churn, table):
    churn.add_model("twin", table, "churn")
    churn.get_rules("twin")
    for name in ("churn", "twin"):
        churn.score_data(name, customers(50, 1), "may")
    before = snapshot(churn)
    with pytest.raises(RulewoodError, match=r"1 batch \('may'\).*confirm=True"):
        churn.remove_model("churn")
    assert snapshot(churn) == before
    assert churn.remove_model("CHURN", confirm=True).n_batches == 1
    assert not read(churn, "SELECT * FROM information_schema.tables WHERE table_name LIKE 'churn%'")
    assert churn.get_rules("twin").cached
    assert read(churn, "SELECT count(*) AS n FROM twin__rows") == [{"n": 650}]
    churn.remove_model("twin", confirm=True)
    assert not [path for name in ("models", "batches", "cache") for path in (churn.folder / name).iterdir()]


def test_manual_rules_outlast_pruning_a_lost_file_and_a_new_model(churn):
    def manual_rules():
        return [row["sql"] for row in read(churn, "SELECT sql FROM churn__rules WHERE engine = 'manual'")]

    churn.test_rule("churn", "tenure < 10", keep=True)
    kept = manual_rules()
    assert len(kept) == 1
    churn.get_rules("churn", max_rules=1)
    assert churn.prune_cache().n_removed == 2
    assert churn.get_rules("churn", max_rules=1).cached
    (manual,) = (ruleset for ruleset in churn.rulesets("churn") if ruleset.engine == "manual")
    (churn.folder / "cache" / f"{manual.ruleset_id}.json").unlink()
    churn.get_rules("churn")
    assert manual_rules() == kept
    added = churn.add_model("churn", customers(500, 2), "churn", replace=True)
    assert (manual_rules(), added.model.manual_rules) == (kept, ["tenure < 10"])
    added = churn.add_model("churn", customers(500, 2).drop(columns="tenure"), "churn", replace=True)
    assert "Left out of the tables" in added.message
    assert (manual_rules(), added.model.manual_rules) == ([], ["tenure < 10"])
    with pytest.raises(RulewoodError, match="1 manual rule"):
        churn.remove_model("churn")


def test_pruning_between_mining_and_publishing_loses_nothing(workspace, table):
    workspace.add_model("churn", table, "churn")
    pruned = []

    def prune(step, done):
        if step == "Publishing the rules":
            pruned.append(workspace.prune_cache().n_removed)

    workspace.get_rules("churn", progress=prune)
    assert pruned == [2]
    assert_one_meaning(workspace, "churn", table, "churn")


def test_the_other_tables_are_copied_whole_and_the_file_keeps_no_removed_row(churn, table, monkeypatch):
    def contents():
        columns = read(
            churn,
            "SELECT table_name, column_name, data_type, comment FROM duckdb_columns() "
            "WHERE table_name LIKE 'churn%' ORDER BY table_name, column_index",
        )
        tables = dict.fromkeys(column["table_name"] for column in columns)
        return columns, [read(churn, f"FROM {name} ORDER BY ALL") for name in tables]

    churn.add_model("secret", table.assign(note="q7#Zk"), "churn")
    before = contents()
    assert b"q7#Zk" in churn.database.read_bytes()
    monkeypatch.delattr("rulewood_sql.tables.publish.edit_database")
    churn.remove_model("secret")
    assert contents() == before
    assert b"q7#Zk" not in churn.database.read_bytes()
