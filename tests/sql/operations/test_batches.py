import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

from rulewood.errors import RulewoodError
from rulewood.frames.leakage import find_leakage
from rulewood.scoring.drift import drift_truth, measure_drift
from rulewood.scoring.tally import tally_rows
from rulewood_sql.results.paging import brief_batch
from tests.sql.helpers import customers, read, snapshot


def assert_fired_as_written(workspace, batch, rows):
    stored = read(workspace, f"SELECT row_id FROM churn__rows WHERE _split = '{batch}' ORDER BY 1")
    ids = np.array([row["row_id"] for row in stored])
    rules = {ruleset.ruleset_id: ruleset.rules for ruleset in workspace.rulesets("churn")}
    published = read(workspace, "SELECT * FROM churn__rules")
    assert published
    for row in published:
        expected = ids[rules[row["ruleset_id"]][row["rank"] - 1].fires(rows)].tolist()
        for source in (
            f"churn__rows WHERE _split = '{batch}' AND {row['sql']}",
            f"churn__rules_fired WHERE split = '{batch}' AND rule_id = '{row['rule_id']}'",
        ):
            assert [
                r["row_id"] for r in read(workspace, f"SELECT row_id FROM {source} ORDER BY 1")
            ] == expected


def test_a_batch_is_published_counted_and_fired_by_later_rules(churn, tmp_path):
    before = read(churn, "SELECT * FROM churn__rules")
    new = customers(300, 1).assign(tenure=lambda rows: rows["tenure"] + 0.5, extra=1)
    new.loc[:4, "plan"] = "weekly"
    new.loc[:2, "churn"] = "Maybe"
    new.assign(churn=new["churn"].str.lower()).drop(columns="customer_id").to_csv(
        tmp_path / "a.csv", index=False
    )
    scored = churn.score_data("churn", tmp_path / "a.csv", "may")

    assert (scored.first_row_id, scored.n_rows, scored.n_labelled) == (600, 300, 297)
    assert "3 rows have a target that is none" in scored.message
    for word in ("'extra'", "'customer_id'", "5 rows have a label in 'plan'"):
        assert word in " ".join(scored.notes)
    assert read(churn, "SELECT * FROM churn__rules") == before
    stored = read(churn, "SELECT tenure, _predicted FROM churn__rows WHERE _split = 'may' ORDER BY row_id")
    assert [row["tenure"] for row in stored] == new["tenure"].tolist()
    assert {row["_predicted"] for row in stored} == {"Yes", "No"}
    rules = [rule for ruleset in churn.rulesets("churn") for rule in ruleset]
    for rule, change in zip(rules, scored.rules, strict=True):
        fired = rule.fires(new)
        shares = change.coverage.batch, change.coverage.test, change.precision.batch, change.precision.test
        precision = (new["churn"][fired & (new["churn"] != "Maybe")] == "Yes").mean()
        assert shares == pytest.approx(
            (fired.mean(), rule.test.coverage, precision, rule.test.precision), 1e-3
        )
    assert len(churn.query(scored.example_query, 500).rows) == scored.rulesets[0].rows
    churn.get_rules("churn", engine="scorecard")
    assert_fired_as_written(churn, "may", new)
    churn.database.unlink()
    churn.query("SELECT 1")
    assert_fired_as_written(churn, "may", new)


def test_rows_never_double_and_ids_are_never_reused(churn, tmp_path):
    new = customers(100, 1)
    churn.score_data("churn", new, "may")
    new[::-1].to_csv(tmp_path / "a.csv", index=False)
    assert churn.score_data("churn", new, "MAY").action == "unchanged"
    assert (
        "already stored as the batch 'may'" in churn.score_data("churn", tmp_path / "a.csv", "june").message
    )
    before, other = snapshot(churn), customers(50, 2).drop(columns="churn")
    for rows, name, cause in [
        (other, "May", "replace=True"),
        (other, "Test", "another name"),
        (other, "it's", "cannot name"),
        (other.drop(columns=["plan", "charge"]), "june", "'charge', 'plan'"),
        (other.assign(tenure="long"), "june", "'tenure' must hold numbers"),
    ]:
        with pytest.raises(RulewoodError, match=cause):
            churn.score_data("churn", rows, name)
    assert snapshot(churn) == before
    scored = churn.score_data("churn", other, "may", replace=True)
    assert (scored.first_row_id, scored.rules[0].precision) == (700, None)
    assert read(churn, "SELECT count(*) AS n FROM churn__rows") == [{"n": 650}]
    assert_fired_as_written(churn, "may", other)


def test_a_new_model_reads_the_batches_again_or_changes_nothing(churn):
    new = customers(100, 1).assign(age=np.arange(100) % 7)
    churn.score_data("churn", new, "may")
    before, larger = snapshot(churn), customers(800, 3)
    with pytest.raises(RulewoodError, match=r"Nothing was replaced.*'may'.*'height'"):
        churn.add_model("churn", larger.assign(height=np.arange(800) % 5), "churn", replace=True)
    assert snapshot(churn) == before
    added = churn.add_model("churn", larger.assign(age=np.arange(800) % 7), "charge > 80", replace=True)
    assert [(batch.first_row_id, batch.n_labelled) for batch in added.model.batches] == [
        (800, new["charge"].count())
    ]
    counted = read(
        churn, "SELECT sum(age) AS age, sum(_label::INT) AS high FROM churn__rows WHERE _split = 'may'"
    )
    assert counted == [{"age": new["age"].sum(), "high": (new["charge"] > 80).sum()}]


def test_only_real_drift_is_flagged(churn):
    rulesets = churn.rulesets("churn")
    pool, random = customers(100_000, 5).astype({"plan": "category"}), np.random.default_rng(0)

    def sample(n, rows=pool, copies=1):
        taken = rows.iloc[np.repeat(random.integers(0, len(rows), n), copies), 1:]
        taken = taken.assign(group=np.repeat(np.arange(n), copies))
        truth = drift_truth(taken, (taken["churn"] == "Yes").to_numpy(int), "group" if copies > 1 else None)
        return [tally_rows(ruleset.fires(taken), truth) for ruleset in rulesets]

    def rate(draw, runs):
        found = (measure_drift(rulesets, ("No", "Yes"), *draw()) for _ in range(runs))
        return np.mean([any(one.coverage.drifted or one.precision.drifted for one in each) for each in found])

    rates = {
        "same": rate(lambda: (sample(500), sample(500)), 100),
        "huge": rate(lambda: (sample(500), sample(50_000)), 40),
        "grouped": rate(lambda: (sample(200, copies=8), sample(200, copies=8)), 40),
    }
    assert max(rates.values()) <= 0.1, rates
    younger = pool.assign(tenure=pool["tenure"] // 2)
    noisy = pool.assign(churn=pool["churn"].mask(random.random(len(pool)) < 0.4, "No"))
    for shifted in (younger, noisy):
        assert rate(lambda shifted=shifted: (sample(1500), sample(1500, shifted)), 10) >= 0.9
    # Certain at this size, and too small to matter.
    slight = pool.assign(churn=pool["churn"].mask(random.random(len(pool)) < 0.03, "No"))
    assert rate(lambda: (sample(400_000), sample(400_000, slight)), 1) == 0


def test_a_brief_answer_keeps_what_drifted(churn):
    scored = churn.score_data("churn", customers(500, 1).assign(tenure=1, plan="monthly"), "may")
    drifted = next(change for change in scored.rules if change.drifted)
    calm = drifted.model_copy(
        update={"coverage": drifted.coverage.model_copy(update={"drifted": False}), "precision": None}
    )
    brief = brief_batch(
        scored.model_copy(update={"rules": [*(calm.model_copy() for _ in range(500)), drifted]})
    )
    assert brief.rules[0] == drifted
    assert len(brief.model_dump_json()) < 7_000


def test_add_model_names_columns_that_give_the_target_away(workspace, table):
    random, gone = np.random.default_rng(0), (table["churn"] == "Yes").to_numpy()
    leaky = table.assign(
        status=np.where(gone, "closed", "open"),
        refund=np.where(gone & (random.random(600) < 0.7), random.random(600), np.nan),
        late=gone + random.normal(0, 0.15, 600),
    )
    message = workspace.add_model("leaky", leaky, "churn").message
    for part in ("'status' is a copy", "'refund' is filled in only for class 'Yes'", "'late' alone nearly"):
        assert part in message
    assert "tenure" not in message
    only_in_test = table.assign(status=random.choice(["closed", "open"], 600))
    assert (
        "away"
        not in workspace.add_model("fair", only_in_test, "churn", holdout=leaky[only_in_test.columns]).message
    )


def leakage(X, y):
    codes, classes = pd.factorize(y)
    return find_leakage(X, list(X.columns), codes, list(classes))


@pytest.mark.parametrize("name", ["adult", "bank", "credit", "mammography", "segment", "telco"])
def test_no_real_table_leaks(real_table, name):
    assert leakage(*real_table(name)[:2]) == {}


def test_strong_features_are_no_leakage():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    for rows in (slice(None), slice(0, None, 2), slice(1, None, 2)):
        assert leakage(X[rows], y[rows]) == {}


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_a_wide_batch_is_scored_without_a_warning_from_pandas(workspace):
    rows = pd.DataFrame(np.random.default_rng(0).random((400, 110))).add_prefix("x")
    rows = pd.concat([rows, (rows["x0"] > 0.7).rename("y")], axis="columns")
    workspace.add_model("wide", rows[:300], "y")
    workspace.save_rules("wide", "high", ["_score > 0.5"])
    workspace.score_data("wide", rows[300:], "new")
    scores = read(workspace, "SELECT avg(_score) AS mean FROM wide__rows WHERE _split = 'new'")
    again = workspace.score_data("wide", rows[300:], "new")
    assert again.score.batch == pytest.approx(scores[0]["mean"], rel=1e-3)
