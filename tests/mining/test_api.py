"""The public functions as a stranger calls them: settings as keywords, a set as a list, a row as a dict."""

import subprocess
import sys
from importlib.metadata import version
from typing import get_type_hints

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from sklearn.tree import DecisionTreeClassifier

import rulewood
import rulewood_server
import rulewood_sql
from rulewood import RulesConfig, RulewoodError, extract_rules, measure_holdout, mine_rules
from rulewood.config import GROUP_OF
from rulewood.config.keywords import SettingKeywords


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "debt": random.integers(0, 100, 600).astype(float),
            "plan": random.choice(["Basic", "Plus", "Max"], 600),
            "store": random.integers(1, 10, 600),
        }
    )
    y = ((X["debt"] > 80) | (X["store"].isin([2, 5, 8]) & (X["plan"] == "Basic"))).astype(int)
    X.loc[::9, "debt"], X.loc[::11, "plan"] = np.nan, None
    return X.assign(fee=[f"${1000 + 200 * label + place % 900:,}" for place, label in enumerate(y)]), y


def test_the_typed_keywords_are_the_settings():
    groups = {name: RulesConfig.model_fields[name].annotation for name in GROUP_OF.values()}
    fields = {name: each for name, each in RulesConfig.model_fields.items() if name not in groups}
    fields |= {name: groups[group].model_fields[name] for name, group in GROUP_OF.items()}
    typed = get_type_hints(SettingKeywords)
    assert set(typed) == set(fields)
    wider = {"engine", "exclude_columns", "base_stumps", "learned_width"}
    for name, described in fields.items():
        TypeAdapter(typed[name]).validate_python(described.default)
        assert name in wider or typed[name] == described.annotation, name


def test_settings_are_keywords_alone_or_over_a_config(rows):
    config = RulesConfig(engine="sequential", max_rules=2, alpha=0.01)
    expected = extract_rules(None, *rows, config=config)
    assert extract_rules(None, *rows, engine="sequential", max_rules=2, alpha=0.01) == expected
    other = RulesConfig(engine="sequential", max_rules=7, alpha=0.01)
    assert mine_rules(None, *rows, config=other, max_rules=2).rulesets == (expected,)
    with pytest.raises(RulewoodError, match=r"max_rules: .* greater than or equal to 1"):
        extract_rules(None, *rows, max_rules=0)


def test_a_misspelt_keyword_is_named_with_the_nearest(rows, stored):
    for call, wrong, right in [
        (lambda **given: extract_rules(None, *rows, **given), "max_rule", "max_rules"),
        (lambda **given: mine_rules(None, *rows, **given), "x_holdout", "X_holdout"),
        (lambda **given: measure_holdout(None, *rows, **given), "score", "scores"),
        (lambda **given: rulewood_sql.mine_spark(None, None, "y", **given), "hold_out", "holdout"),
        (lambda **given: stored.get_rules("own", **given), "ontop_of", "on_top_of"),
        (lambda **given: stored.add_model("new", "file.csv", **given), "targt", "target"),
    ]:
        with pytest.raises(RulewoodError, match=f"'{wrong}'. Did you mean '{right}'") as raised:
            call(**{wrong: 1})
        assert isinstance(raised.value, TypeError)


@pytest.mark.parametrize("has_model", [False, True])
def test_label_columns_are_listed_and_never_compared(rows, has_model):
    X, y = rows[0][["store", "debt"]], rows[1]
    model = (lambda some: some["store"].isin([2, 5, 8]) * 0.5 + 0.1) if has_model else None
    ruleset = extract_rules(model, X, y, label_columns="store", exclude_columns=["debt"])
    assert {type(each).__name__ for rule in ruleset for each in rule.conditions} == {"InSet"}
    assert set(X["store"][ruleset.flags(X)]) == {2, 5, 8}
    with pytest.raises(RulewoodError, match="Did you mean 'store'"):
        extract_rules(model, X, y, label_columns=["stor"])
    with pytest.raises(RulewoodError, match="reads 'store' as a number"):
        extract_rules(DecisionTreeClassifier(max_depth=4).fit(X, y), X, y, label_columns=["store"])


def test_a_set_is_indexed_like_its_rules(rows):
    ruleset = extract_rules(None, *rows)
    assert len(ruleset) > 1
    assert [ruleset[place] for place in range(len(ruleset))] == list(ruleset)
    assert ruleset[-1] is ruleset.rules[-1] and ruleset[:2] == ruleset.rules[:2]
    with pytest.raises(IndexError):
        ruleset[len(ruleset)]


@pytest.mark.parametrize("engine", ["sequential", "scorecard", "all_class", "ferl"])
def test_a_dict_is_decided_as_its_row_of_a_frame(rows, engine):
    scale = {"base_score": 600} if engine == "scorecard" else {}
    ruleset = extract_rules(None, *rows, engine=engine, **scale)
    X = rows[0].head(24)
    dicts = X.astype(object).where(X.notna(), None).to_dict("records")
    methods = [ruleset.fires, ruleset.first_match, ruleset.score, ruleset.flags]
    methods += [ruleset[0].fires, ruleset[0].strength]
    methods += [ruleset.probability, ruleset.scaled_score] if scale else []
    methods += [ruleset.predict] if ruleset.covers_all_classes else []
    for method in methods:
        assert repr([method(row) for row in dicts]) == repr(method(X).tolist())
    assert [ruleset.reasons(row) for row in dicts] == ruleset.reasons(X)
    assert [ruleset.fires(row) for _, row in X.head(20).iterrows()] == ruleset.fires(X.head(20)).tolist()
    with pytest.raises(RulewoodError, match="A dict is one row"):
        ruleset.flags(X.to_dict("list"))
    with pytest.raises(RulewoodError, match="no column"):
        ruleset.flags({})


@pytest.mark.parametrize("given", ["nothing", "scores", "function"])
def test_a_set_reads_numbers_as_they_were_written_when_our_trees_are_fitted(given):
    fees = np.random.default_rng(0).integers(10, 30, 400) * 100
    X, y = pd.DataFrame({"fee": [f"${fee:,}" for fee in fees]}), fees > 2000
    scores = (0.1 + 0.8 * y) if given == "scores" else None
    model = (lambda some: 0.1 + 0.8 * (some["fee"] > "$2,000")) if given == "function" else None
    ruleset = extract_rules(model, X, y, scores=scores, engine="sequential")
    assert ruleset.flags(X).tolist() == y.tolist()
    assert ruleset.flags({"fee": "$2,500"}) and not ruleset.flags({"fee": "$1,500"})
    assert measure_holdout(ruleset, X, y).test.flagged.tp == y.sum()


def test_a_written_expression_fires_on_a_dict(rows, tmp_path):
    workspace = rulewood_sql.Workspace(tmp_path)
    workspace.add_model("loans", rows[0].assign(y=rows[1]), "y")
    workspace.save_rules("loans", "book", ["debt / store > 9 OR plan LIKE 'Ba%'"])
    [book] = workspace.rulesets("loans", "book")
    given = [(90, "Max"), (None, "Max"), (None, "Basic"), (1, None), (None, None)]
    flags = [book.flags({"debt": debt, "store": 2, "plan": plan}) for debt, plan in given]
    assert flags == [True, False, True, False, False]


def test_there_is_one_version():
    printed = subprocess.check_output([sys.executable, "-m", "rulewood_server", "--version"], text=True)
    assert printed == f"rulewood {version('rulewood')}\n"
    assert {each.__version__ for each in (rulewood, rulewood_sql, rulewood_server)} == {version("rulewood")}


def test_dir_lists_the_lazy_names():
    for package in (rulewood, rulewood_sql):
        assert {*package.__all__, "__version__"} <= set(dir(package))
