"""Models without readable trees, scores that were computed before, and rows without labels."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from rulewood import RulewoodError

COLUMNS = ["a", "b", "c"]


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(1200, 3)), columns=COLUMNS)
    return rows.assign(y=(random.random(1200) < 1 / (1 + np.exp(1.5 - 2 * rows.a - rows.b))).astype(int))


class Cautious(LogisticRegression):
    scored = 0

    def predict_proba(self, X):
        self.scored += len(X)
        return super().predict_proba(X)

    def predict(self, X):
        return (super().predict_proba(X)[:, 1] > 0.2).astype(int)


def stored(workspace):
    import duckdb

    with duckdb.connect(workspace.database, read_only=True) as database:
        return database.sql("FROM m__rows ORDER BY row_id").df()


def assert_mirrors(workspace, rows, decided):
    """The reported agreement is a recount against the decisions, and it is high."""
    answer = workspace.get_rules("m", kind="model", engine="sequential")
    (ruleset,) = workspace.rulesets("m", answer.rulesets[0].ruleset_id)
    test = (stored(workspace)._split == "test").to_numpy()
    recount = f1_score(np.asarray(decided)[test], ruleset.fires(rows).any(axis=1)[test])
    assert answer.rulesets[0].test.agreement_f1 == pytest.approx(recount, abs=1e-3) and recount > 0.8
    assert {name for rule in ruleset for name in rule.columns} <= set(COLUMNS)
    return answer


def test_a_model_without_trees_keeps_its_own_scores_and_decisions(workspace, rows):
    model = Cautious().fit(rows[COLUMNS][:600], rows.y[:600])
    added = workspace.add_model("m", rows[:600], "y", model=model, holdout=rows[600:])
    assert model.scored == len(rows)
    chance, decided = model.predict_proba(rows[COLUMNS])[:, 1], model.predict(rows[COLUMNS])
    assert stored(workspace)._score.tolist() == pytest.approx(chance)
    assert stored(workspace)._predicted.tolist() == decided.tolist()
    expected = average_precision_score(rows.y[600:], chance[600:])
    assert added.model.test_average_precision == pytest.approx(expected, abs=1e-3)
    tree = workspace.inspect_tree("m")
    routes = {assert_mirrors(workspace, rows, decided).route, tree.route, *added.model.route.values()}
    assert routes == {"fitted_to_scores"} and not tree.imported
    assert workspace.add_model("m", rows[:600], "y", model=model, holdout=rows[600:]).action == "unchanged"
    model.coef_[0, 2] += 0.01
    with pytest.raises(RulewoodError, match="is taken"):
        workspace.add_model("m", rows[:600], "y", model=model, holdout=rows[600:])


def test_catboost_is_mirrored_at_its_own_threshold(workspace, rows):
    model = pytest.importorskip("catboost").CatBoostClassifier(20, verbose=0, allow_writing_files=False)
    model.fit(rows[COLUMNS], rows.y).set_probability_threshold(0.2)
    workspace.add_model("m", rows, "y", model=model)
    assert assert_mirrors(workspace, rows, model.predict(rows[COLUMNS])).route == "model_trees"


def test_a_pickle_of_any_model_is_loaded_only_when_trusted(workspace, rows, tmp_path):
    model = LogisticRegression().fit(rows[COLUMNS], rows.y)
    joblib.dump(model, tmp_path / "m.pkl")
    rows[:600].to_csv(tmp_path / "rows.csv", index=False)
    rows[600:].iloc[:, ::-1].to_csv(tmp_path / "later.csv", index=False)
    files = {"model_file": tmp_path / "m.pkl", "holdout": tmp_path / "later.csv"}
    with pytest.raises(RulewoodError, match="allow_pickle"):
        workspace.add_model("m", tmp_path / "rows.csv", "y", **files)
    workspace.add_model("m", tmp_path / "rows.csv", "y", allow_pickle=True, **files)
    assert stored(workspace)._score.tolist() == pytest.approx(model.predict_proba(rows[COLUMNS])[:, 1])


@pytest.mark.parametrize("form", ["frame", "folder", "beside trees", "of the other class"])
def test_a_score_column_decides_and_is_never_a_feature(workspace, rows, tmp_path, form):
    chance = 1 / (1 + np.exp(0.5 - 2 * rows.a))
    data, options = rows.assign(p=1 - chance if form == "of the other class" else chance), {}
    if form == "folder":
        (tmp_path / "parts").mkdir()
        data.to_parquet(tmp_path / "parts" / "0.parquet")
        data = tmp_path / "parts"
    if form == "beside trees":
        options["model"] = DecisionTreeClassifier(max_depth=5, random_state=0).fit(rows[COLUMNS], rows.y)
    added = workspace.add_model("m", data, "y", score_column="p", **options)
    assert added.model.unused_columns == {"p": "the score column"}
    assert stored(workspace)._score.tolist() == pytest.approx(chance)
    assert_mirrors(workspace, rows, chance > 0.5)


def test_a_vendor_score_may_be_lower_where_the_risk_is(workspace, rows):
    data = rows.assign(points=(600 - 60 * rows.a).round())
    added = workspace.add_model("m", data, "y", score_column="points", model_saw_rows=False)
    table = stored(workspace)
    test = table[table._split == "test"]
    assert table._score.tolist() == data.points.tolist()
    expected = average_precision_score(test.y, -test.points)
    assert added.model.test_average_precision == pytest.approx(expected, abs=1e-3)
    train = table[table._split == "train"]
    assert_mirrors(workspace, rows, data.points <= train.points.nsmallest(train.y.sum()).max())


@pytest.mark.parametrize(("cell", "found"), [(None, "nothing"), (np.inf, "'inf'"), ("high", "'high'")])
def test_a_bad_score_is_named(workspace, rows, cell, found):
    holdout = rows[600:].assign(p=[0.5, 0.5, cell, *[0.1] * 597])
    with pytest.raises(RulewoodError, match=f"holdout: row 3 holds {found}"):
        workspace.add_model("m", rows[:600].assign(p=rows.a), "y", score_column="p", holdout=holdout)


@pytest.mark.parametrize("given", ["model", "scores"])
def test_a_model_that_knows_shuffled_labels_by_heart_confirms_no_rule(workspace, rows, given):
    rows["y"] = np.random.default_rng(1).permutation(rows.y)
    model = KNeighborsClassifier(3).fit(rows[COLUMNS], rows.y)
    if given == "model":
        added = workspace.add_model("m", rows, "y", model=model)
    else:
        added = workspace.add_model(
            "m", rows.assign(p=model.predict_proba(rows[COLUMNS])[:, 1]), "y", score_column="p"
        )
    assert added.model.route == {"business": "fitted_to_labels", "model": "fitted_to_scores"}
    assert added.model.test_average_precision is None
    business, mirror = (workspace.get_rules("m", kind=kind).rulesets for kind in ("business", "model"))
    assert not any(rule.reliable for card in business for rule in card.rules)
    assert all((card.test.model_average_precision or 0) < 0.45 for card in business)
    assert {card.holdout_basis for card in mirror} == {"split_model_may_have_seen"}
    assert all(rule.holds_up is None for card in mirror for rule in card.rules)


@pytest.mark.parametrize(("fault", "words"), [("order", "near chance"), ("units", "outside the range")])
def test_a_model_on_the_wrong_columns_is_the_first_thing_said(workspace, rows, fault, words):
    model = DecisionTreeClassifier(max_depth=6, random_state=0).fit(rows[["a"]].to_numpy(), rows.y)
    data = pd.DataFrame({"a": rows.c if fault == "order" else rows.a + 100, "y": rows.y})
    added = workspace.add_model("m", data, "y", model=model)
    mined, cached = (workspace.get_rules("m", engine="sequential") for _ in range(2))
    for answer in (added, mined, cached):
        assert answer.message.startswith(("The model scores", "Most of the model's"))
        assert words in answer.message


@pytest.mark.parametrize("given", ["model", "trees", "probability", "points"])
def test_kind_model_needs_no_labels(workspace, rows, given):
    X = rows[COLUMNS]
    model = (DecisionTreeClassifier(max_depth=3) if given == "trees" else Cautious()).fit(X, rows.y)
    if given == "probability":
        decided = X.a > 0
        added = workspace.add_model("m", X.assign(p=1 / (1 + np.exp(-X.a))), score_column="p")
    elif given == "points":
        data = X.assign(p=600 - 60 * X.a)
        with pytest.raises(RulewoodError, match="or your cut"):
            workspace.add_model("m", data, score_column="p")
        decided = data.p < 570
        added = workspace.add_model("m", data, "p < 570", score_column="p")
    else:
        decided, added = model.predict(X), workspace.add_model("m", X, model=model)
    assert added.model.test_average_precision is None
    assert_mirrors(workspace, X, decided)
    assert workspace.score_data("m", X[:100], "new").n_rows == 100
    with pytest.raises(RulewoodError, match=r"has no labels.*kind='model'"):
        workspace.get_rules("m")


def test_a_threshold_on_a_score_whose_low_end_is_the_class_takes_a_minus_sign(workspace, rows):
    points = (600 - 50 * rows.a).round()
    workspace.add_model("m", rows.assign(points=points), "y", score_column="points")
    workspace.get_rules("m", kind="model", engine="sequential", score_threshold=-560)
    (ruleset,) = workspace.rulesets("m")
    assert (ruleset.flags(rows) == (points <= 560)).mean() > 0.98
