"""Our own LightGBM on a large table, with the limits lowered so that a small one stands in."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from rulewood.models import training
from rulewood_sql import Workspace
from rulewood_sql.operations import fitting


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    size, shop = random.normal(size=4_000), random.choice(np.array(["a", "b", "c", None]), 4_000)
    sold = random.random(4_000) < 0.02 + 0.5 * (size > 1) * (shop != "a")
    return pd.DataFrame({"size": np.where(size < -1, np.nan, size), "shop": shop, "sold": sold})


def stored(folder, rows):
    Workspace(folder).add_model("m", rows, "sold")
    with duckdb.connect(folder / "rules.duckdb", read_only=True) as connection:
        return connection.sql("FROM m__rows ORDER BY row_id").df()


def test_a_large_class_is_sampled_and_keeps_its_weight(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_LEAST_CLASS_ROWS", 400)
    given, train_model = [], fitting.train_model
    monkeypatch.setattr(fitting, "train_model", lambda *each: given.append(each) or train_model(*each))
    table = stored(tmp_path, rows)
    is_train, (_, _, labels, _, _, weights) = table["_split"] == "train", given[0]
    unsold, sold = np.bincount(rows["sold"][is_train])
    assert is_train[labels >= 0].all()
    assert list(np.bincount(labels[labels >= 0])) == [400, sold]
    assert [weights[labels == code].sum() for code in (0, 1)] == pytest.approx([unsold, sold])
    assert table["_score"][is_train].mean() == pytest.approx(rows["sold"][is_train].mean(), rel=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_batch_gets_the_scores_of_a_model_that_trained_on_a_sample(rows, tmp_path, monkeypatch, n_classes):
    monkeypatch.setattr(training, "_LEAST_CLASS_ROWS", 400)
    rows["sold"] = np.where(rows["sold"], 1 + rows.index % (n_classes - 1), 0)
    table, workspace = stored(tmp_path, rows), Workspace(tmp_path)
    high = table["_score"] > 0.3
    workspace.save_rules("m", "high", rules=["_score > 0.3"], target_class=1)
    (scored,) = workspace.score_data("m", rows, batch="again").rulesets
    assert 0 < scored.rows == high.sum()


def test_a_model_that_trained_on_all_rows_is_still_recognised(rows, workspace, monkeypatch):
    workspace.add_model("m", rows, "sold")
    monkeypatch.setattr(training, "_LEAST_CLASS_ROWS", 400)
    assert workspace.add_model("m", rows, "sold").action == "unchanged"
    assert workspace.add_model("m", rows, "sold", replace=True).action == "replaced"


def test_summed_leaves_give_the_scores_of_the_library(rows, tmp_path, monkeypatch):
    expected = stored(tmp_path / "library", rows)
    monkeypatch.setattr(fitting, "_SUMMED_ROWS", 1_500)
    monkeypatch.setattr(fitting, "_outputs", None)
    monkeypatch.setattr("rulewood.models.leaf_sums._PAIRS_AT_ONCE", 120_000)
    pd.testing.assert_frame_equal(stored(tmp_path / "summed", rows), expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize("columns", [["shop"], ["shop", "size"]])
def test_a_batch_gets_the_very_scores_of_its_twins_however_few_they_are(rows, tmp_path, monkeypatch, columns):
    monkeypatch.setattr(training, "_LEAST_CLASS_ROWS", 400)
    rows = rows[[*columns, "sold"]]
    scores, workspace = stored(tmp_path, rows)["_score"], Workspace(tmp_path)
    middle = float(scores.quantile(interpolation="lower"))
    workspace.save_rules("m", "high", rules=[f"_score >= {middle!r}", f"_score <= {middle!r}"])
    scored = workspace.score_data("m", rows, batch="again")
    assert [rule.rows for rule in scored.rules] == [(scores >= middle).sum(), (scores <= middle).sum()]
