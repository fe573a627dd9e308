import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from typer.testing import CliRunner

from rulewood.errors import RulewoodError
from rulewood_server.cli.main import app
from rulewood_sql import Workspace
from rulewood_sql.books.ledger import Ledger
from rulewood_sql.operations.label_reads import splits_seen
from rulewood_sql.operations.publishing import with_books
from rulewood_sql.operations.sandbox import run_query
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel
from tests.sql.helpers import assert_one_meaning, customers, read

GOOD = "tenure < 25 AND plan = 'monthly'"
PEEK = "SELECT plan, avg((_label = 'Yes')::INT) FROM churn__rows GROUP BY 1"


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("mined"))
    workspace.add_model("churn", customers(), "churn")
    workspace.get_rules("churn")
    return workspace


@pytest.fixture
def churn(mined, tmp_path):
    return Workspace(shutil.copytree(mined.folder, tmp_path / "copy"))


def kept(workspace):
    return read(workspace, "SELECT * FROM churn__rules WHERE engine = 'manual' ORDER BY target_class, rank")


def test_numbers_and_additions_match_a_recount(churn):
    where = "charge > 80 OR charge IS NULL"
    result = churn.test_rule("churn", where)
    rows = pd.DataFrame(read(churn, f"SELECT *, ({where}) AS hit, churn = 'Yes' AS yes FROM churn__rows"))
    for side in ("train", "test"):
        own, numbers = rows[rows["_split"] == side], getattr(result, side)
        assert (numbers.support, numbers.tp) == (own.hit.sum(), (own.hit & own.yes).sum())
    counts = pd.crosstab(~own.hit, ~own.yes)
    assert result.p_value == pytest.approx(fisher_exact(counts, alternative="greater")[1], rel=1e-3)
    assert len(result.adds) == 2
    for each in result.adds:
        flagged = read(churn, f"FROM churn__decisions WHERE flagged AND ruleset_id = '{each.ruleset_id}'")
        new = own[own.hit & ~own.row_id.isin([row["row_id"] for row in flagged])]
        assert (each.test.support, each.test.tp) == (len(new), new.yes.sum())


def test_the_message_says_when_a_reliable_rule_adds_only_poor_rows(churn):
    wider = churn.test_rule("churn", "plan = 'monthly'")
    base_rate = wider.test.precision / wider.test.lift
    assert wider.reliable and len(wider.adds) == 2
    for each in wider.adds:
        assert each.test.precision < base_rate
        assert f"{each.ruleset_id} it adds {each.test.support} Test rows with precision" in wider.message
    assert "adds no Test row" in churn.test_rule("churn", "tenure < 5 AND plan = 'monthly'").message


@pytest.mark.parametrize("group_column", [None, "shop"])
def test_a_mined_rule_written_by_hand_gets_its_own_numbers(workspace, table, group_column):
    workspace.add_model("churn", table.assign(shop=table.index // 4), "churn", group_column=group_column)
    workspace.get_rules("churn", max_rules=3, engine="positive_miner")
    written = read(workspace, "SELECT sql FROM churn__rules ORDER BY rank")
    for rule, row in zip(workspace.rulesets("churn")[0], written, strict=True):
        result = workspace.test_rule("churn", row["sql"])
        assert (result.holds_up, result.train.tp, result.similar[0].overlap) == (
            rule.holds_up,
            rule.train.tp,
            1,
        )
        assert (result.p_value, result.test.precision_lower) == pytest.approx(
            (rule.p_value, rule.test.precision_lower), rel=1e-3
        )


@pytest.mark.parametrize("where", ["churn = 'Yes'", "tenure + 1", "TRUE", ""])
def test_anything_else_is_refused_with_an_example(mined, where):
    with pytest.raises(RulewoodError, match="true or false of one row, such as"):
        mined.test_rule("churn", where, keep=True)
    assert not (mined.folder / "ledger").exists()


def test_the_count_and_the_mark_belong_to_the_rows(churn, table):
    spellings = [GOOD, "PLAN IN ('monthly') AND NOT tenure >= 25", "tenure <= 24 AND plan = 'monthly'"]
    assert [churn.test_rule("churn", where).rules_tried for where in spellings] == [1, 1, 1]
    churn.remove_model("churn")
    again = Workspace(churn.folder)
    again.add_model("other", table.drop(columns="charge"), "churn")
    second = again.test_rule("other", "tenure < 20")
    assert second.rules_tried == 2
    assert second.p_adjusted == pytest.approx(2 * second.p_value, rel=1e-3)
    again.query("SELECT * FROM other__rows LIMIT 1")
    again.add_model("churn", table, "churn")
    assert again.test_rule("churn", "tenure < 10").holds_up is None
    assert again.test_rule("churn", GOOD).holds_up == "holds_up"


def test_no_count_is_lost_between_writers_or_reset_by_damage(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: Ledger(Store(tmp_path)).admit("rows", {str(number % 12)}), range(24)))
    ledger = Ledger(Store(tmp_path))
    assert len(ledger.spent("rows").tried) == 12
    (tmp_path / "ledger" / "rows.json").write_text("{")
    assert not ledger.admit("rows", {"new"})


READS = [
    "SELECT _label FROM churn__rows",
    "SELECT count(*) FROM rules.main.\"CHURN__ROWS\" WHERE Churn = 'Yes'",
    "FROM churn__rows",
    "SUMMARIZE churn__rows",
    "SELECT r FROM churn__rows r",
    "SELECT r._label.upper() FROM churn__rows r",
    "SELECT _label.upper() FROM churn__rows",
    "SELECT #3 FROM churn__rows",
    "SELECT COLUMNS('.*abel') FROM churn__rows",
    "SELECT c FROM churn__rows AS r(a, b, c)",
    "SELECT * EXCLUDE (_label) FROM churn__rows",
    "SELECT count(*) FROM churn__rows NATURAL JOIN (SELECT 'Yes' AS _label)",
    "SELECT (SELECT _label) FROM churn__rows",
    "SELECT _label FROM churn__rows WHERE _split = 'train' OR tenure > 3",
    "SELECT b._label FROM churn__rows a, churn__rows b WHERE a._split = 'train' LIMIT 1",
    "SELECT r._label FROM churn__rows r, churn__decisions d WHERE d.split = 'train' LIMIT 1",
    "SELECT _label FROM churn__train UNION SELECT _label FROM churn__rows",
    "SELECT count(*) FILTER (_split = 'train'), max(_label) FROM churn__rows",
    "FROM histogram(churn__rows, _label)",
    "FROM histogram('churn__rows', _label)",
    "FROM churn__rows PIVOT (count(*) FOR plan IN ('monthly'))",
]
BLIND = [
    "SELECT * FROM churn__train",
    "SUMMARIZE churn__train",
    "FROM churn__rules",
    "DESCRIBE churn__rows",
    "FROM histogram(churn__train, _label)",
    "SELECT plan, count(*), avg(_score) FROM churn__rows GROUP BY 1",
    "SELECT * EXCLUDE (_label, churn) FROM churn__rows",
    "SELECT * FROM churn__rows WHERE tenure > 3 AND _split = 'train'",
    "WITH t AS (FROM churn__rows r WHERE r._split IN ('train')) SELECT _label FROM t",
    "SELECT d.* FROM churn__decisions d JOIN churn__rows USING (row_id)",
    "SELECT _label FROM churn__decisions d JOIN churn__rows USING (row_id) WHERE d.split = 'train'",
    "SELECT _label FROM churn__rules_fired f JOIN churn__rows r ON f.row_id = r.row_id WHERE split = 'train'",
]


@pytest.mark.parametrize("sql", READS + BLIND)
def test_what_counts_as_reading_test_labels(mined, sql):
    store, trees = Store(mined.folder), []
    run_query(mined.database, sql, on_run=trees.append)
    entry = store.catalog().entry("churn")
    assert splits_seen(entry, store.record(entry), trees[0]) == ({"test"} if sql in READS else set())


def test_the_columns_of_a_condition_target_are_labels(workspace, table):
    workspace.add_model("churn", table, "charge > 80")
    assert not workspace.query("SELECT avg(tenure) FROM churn__rows").notes
    assert "held-out labels" in workspace.query("SELECT avg(charge) FROM churn__rows").notes[0]


def test_the_example_query_and_a_typo_read_nothing_but_an_error_may(churn):
    churn.query(churn.get_rules("churn").example_query)
    with pytest.raises(RulewoodError):
        churn.query("SELECT _label, typo FROM churn__rows")
    assert churn.test_rule("churn", GOOD).reliable
    with pytest.raises(RulewoodError, match="Could not convert"):
        churn.query("SELECT _label::INT FROM churn__rows")
    assert churn.test_rule("churn", "tenure < 9").holds_up is None


def test_after_a_look_only_new_labelled_rows_give_a_verdict(churn, table):
    churn.test_rule("churn", "tenure > 50")
    churn.query(PEEK)
    result = churn.test_rule("churn", GOOD, keep=True)
    assert result.test.support > 0
    assert (result.holds_up, result.p_value, kept(churn)[0]["reliable"]) == (None, None, None)
    assert "score_data" in result.message

    churn.score_data("churn", table.sample(frac=0.9, random_state=0), "again")
    assert churn.test_rule("churn", GOOD).holds_up is None

    fresh = customers(seed=1).dropna()
    churn.score_data("churn", fresh, "june")
    assert kept(churn)[0]["reliable"]
    result = churn.test_rule("churn", "tenure < 20")
    assert (result.judged_on, result.rules_tried) == ("june", 2)
    assert result.batch.tp == len(fresh.query("tenure < 20 and churn == 'Yes'"))

    churn.query("SELECT _label FROM churn__rows WHERE _split = 'test'")
    assert churn.test_rule("churn", "tenure < 15").judged_on == "june"
    churn.query(PEEK)
    assert churn.test_rule("churn", "tenure < 10").judged_on is None


def test_kept_rules_are_published_and_follow_the_count(churn, table):
    first = churn.test_rule("churn", GOOD, keep=True)
    churn.test_rule("churn", "plan = 'monthly' AND NOT tenure >= 25", keep=True)
    churn.test_rule("churn", "tenure > 40", keep=True, target_class="no")
    assert [row["target_class"] for row in kept(churn)] == ["No", "Yes"]
    churn.add_model("twin", table, "churn")
    churn.test_rule("twin", "charge > 90")
    assert kept(churn)[1]["rule_id"] == first.rule_id
    assert kept(churn)[1]["p_adjusted"] / first.p_value == pytest.approx(3, rel=1e-3)
    assert_one_meaning(churn, "churn", table, "churn")


def test_kept_rules_outlast_the_cache_and_the_model(churn):
    for where in (GOOD, "charge > 90"):
        churn.test_rule("churn", where, keep=True)
    store = Store(churn.folder)
    entry = store.catalog().entry("churn")
    shutil.rmtree(store.cache)
    assert with_books(store, entry) == entry
    assert [len(ruleset) for ruleset in churn.rulesets("churn")] == [2]

    other = customers(seed=2).drop(columns="charge")
    churn.add_model("churn", other, "churn", replace=True)
    assert [row["holds_up"] for row in kept(churn)] == ["holds_up"]
    assert_one_meaning(churn, "churn", other, "churn")
    assert "no feature 'charge'" in churn.test_rule("churn", GOOD).notes[0]
    churn.add_model("churn", customers(), "churn", replace=True)
    assert len(kept(churn)) == 2


def test_many_rules_on_noise_give_no_more_reliable_ones_than_chance(workspace):
    """Unadjusted, most of the tables would have a winner."""
    random = np.random.default_rng(0)
    with_reliable = with_winner = 0
    for number in range(4):
        noise = pd.DataFrame(random.random((200, 10))).add_prefix("x").assign(y=random.random(200) < 0.5)
        workspace.add_model(f"m{number}", noise, "y", feature_columns=list(noise)[:10])
        rules = [f"x{column} {test}" for column in range(10) for test in ("< 0.3", "> 0.7", "< 0.6", "> 0.4")]
        best = min(rules, key=lambda where: workspace.test_rule(f"m{number}", where).p_value)
        result = workspace.test_rule(f"m{number}", best)
        assert result.rules_tried == 40
        with_reliable += result.reliable
        with_winner += result.p_value <= 0.05
    assert with_winner >= 2
    assert with_reliable <= 1


def test_many_classes_and_a_renamed_column(workspace):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"_score": random.random(600), "y": [f"class {n % 50}" for n in range(600)]})
    workspace.add_model("m", table, "y", feature_columns=["_score"])
    with pytest.raises(RulewoodError, match="target_class"):
        workspace.test_rule("m", "_score_2 > 0.5")
    result = workspace.test_rule("m", "_score_2 > 0.5", target_class="class 7", keep=True)
    assert result.train.support + result.test.support == (table["_score"] > 0.5).sum()
    assert len(result.model_dump_json()) < 11_000


def test_the_command(churn):
    command = ["test-rule", "churn", GOOD, "--workspace", str(churn.folder)]
    assert "holds up" in CliRunner().invoke(app, command).output
    assert json.loads(CliRunner().invoke(app, [*command, "--keep", "--json"]).output)["rule_id"]


def test_published_p_values_follow_the_count_in_a_large_database(churn):
    first = churn.test_rule("churn", GOOD, keep=True)
    store = Store(churn.folder)
    # The catalog's record of the file's size is all that publishing knows of it.
    large = store.catalog().model_copy(update={"database_stamp": (1 << 30, 0)})
    store.catalog_file.write_bytes(large.as_stored())
    churn.test_rule("churn", "charge > 90")
    assert kept(churn)[0]["p_adjusted"] / first.p_value == pytest.approx(2, rel=1e-3)


def test_a_batch_that_judges_one_models_rule_raises_the_count_of_another(churn, table):
    churn.add_model("twin", table, "churn")
    churn.query(PEEK)
    churn.test_rule("churn", GOOD, keep=True)
    churn.test_rule("twin", "charge > 90", keep=True)
    churn.score_data("churn", customers(seed=1), "june")
    alone = kept(churn)[0]["p_adjusted"]
    churn.score_data("twin", customers(seed=1), "june")
    assert kept(churn)[0]["p_adjusted"] / alone == pytest.approx(2)


def test_earlier_batches_are_read_once_at_most_however_many_rules_are_kept(churn, monkeypatch):
    for limit in (10, 20, 30):
        churn.test_rule("churn", f"tenure < {limit}", keep=True)
    for seed in (1, 2, 3):
        churn.score_data("churn", customers(100, seed), f"b{seed}")
    opened, open_batch = [], StoredModel.batch
    monkeypatch.setattr(
        StoredModel, "batch", lambda model, batch: opened.append(batch.name) or open_batch(model, batch)
    )
    churn.score_data("churn", customers(100, 4), "b4")
    assert set(opened) == {"b4"}
    opened.clear()
    churn.test_rule("churn", GOOD, keep=True)
    assert opened.count("b1") <= 2  # For its labels' hash, and to fire the new set.
    for rule in kept(churn):
        fired = f"SELECT row_id, split FROM churn__rules_fired WHERE rule_id = '{rule['rule_id']}' ORDER BY 1"
        by_sql = f"SELECT row_id, _split AS split FROM churn__rows WHERE {rule['sql']} ORDER BY 1"
        assert read(churn, fired) == read(churn, by_sql)


def test_a_folder_counts_keeps_and_explains_all_its_rows_as_a_file_does(workspace, tmp_path):
    table = customers(4000).assign(part=["train", "test"] * 2000)
    (tmp_path / "parts").mkdir()
    table.to_parquet(tmp_path / "parts" / "one.parquet")
    split = {"split_column": "part", "test_value": "test"}
    workspace.add_model("file", table, "churn", **split)
    workspace.add_model("churn", tmp_path / "parts", "churn", sample_rows=1000, **split)
    of_file, of_folder = (workspace.test_rule(name, GOOD, keep=True) for name in ("file", "churn"))
    assert (of_folder.train, of_folder.test, of_folder.p_value) == (
        of_file.train,
        of_file.test,
        of_file.p_value,
    )
    assert kept(workspace)[0]["test_support"] == of_file.test.support

    sampled = {row["row_id"] for row in read(workspace, "SELECT row_id FROM churn__rows")}
    for row_id in [*sorted(set(range(4000)) - sampled)[:6], 3999]:
        one, other = (workspace.explain_row(name, row_id) for name in ("file", "churn"))
        assert (one.split, one.label) == (other.split, other.label)
        assert one.rulesets[0].n_fired == other.rulesets[0].n_fired

    workspace.add_model("file", tmp_path / "parts", "churn", sample_rows=1000, replace=True, **split)
    assert read(workspace, "FROM file__rules")[0]["test_tp"] == of_file.test.tp
    for table_name in ("churn__rows", "churn__train", "churn__rules_fired", "churn__decisions"):
        assert "only a sample" in " ".join(workspace.query(f"SELECT count(*) FROM {table_name}").notes)
    comment = "SELECT comment FROM duckdb_tables() WHERE table_name = 'churn__rows'"
    assert "only a sample" in read(workspace, comment)[0]["comment"]
