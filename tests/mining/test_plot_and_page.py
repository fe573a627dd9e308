"""A set's plot and report, with no workspace."""

import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from rulewood import RulesConfig, RulewoodError, mine_rules

# As a formula, this would not parse.
COLUMN = r"$\debt{$ <i>"


@pytest.fixture(scope="module")
def sets():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({COLUMN: rng.integers(0, 50, 900), "age": rng.integers(18, 70, 900)})
    y = ((X[COLUMN] > 40) | (X["age"] < 25)) ^ (rng.random(900) < 0.05)
    config = RulesConfig(engine=("positive_miner", "sequential", "scorecard", "all_class"), max_rules=4)
    return mine_rules(None, X[:600], y[:600], X_holdout=X[600:], y_holdout=y[600:], config=config).rulesets


def test_the_plot_draws_the_numbers_of_the_set(sets):
    matplotlib.use("agg")
    for ruleset in sets:
        figure = ruleset.plot()
        figure.draw_without_rendering()
        left, right = figure.axes
        if ruleset.shape == "scorecard":
            lines = ruleset.column_bands or ruleset.rules
            assert [bar.get_width() for bar in left.patches] == [line.points for line in lines]
            axes, measured = right, [band.metrics for band in ruleset.test.score_table]
        else:
            axes, measured = left, [rule.test_cascade or rule.test for rule in ruleset]
        [dots] = [line for line in axes.lines if line.get_label() == "Test"]
        np.testing.assert_array_equal(dots.get_xdata(), np.array([m.precision for m in measured], float))
        pyplot.close(figure)


def test_the_plot_says_what_it_lacks(sets, monkeypatch):
    with pytest.raises(RulewoodError, match=r"no rules to plot\. Too few\."):
        replace(sets[0], rules=(), empty_reason="Too few.").plot()
    monkeypatch.delitem(sys.modules, "rulewood.report.plots")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="needs matplotlib"):
        sets[0].plot()


def test_the_page_needs_no_workspace(sets):
    for ruleset in sets:
        page = ruleset.to_html()
        assert page.count("<article") == len(ruleset) and "<i>" not in page
        assert f"{ruleset.rules[0].test.tp} of {ruleset.rules[0].test.support}" in page
