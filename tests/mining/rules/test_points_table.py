import json

import numpy as np
import pandas as pd
import pytest

from rulewood import RulesConfig, RuleSet
from rulewood.errors import RulewoodError
from rulewood.rules import Columns, InSet, Interval, Marker, Missing, Rule

GRADES = ("A", "B", "C", "D")
CONDITIONS = [
    Interval("x", high=1.0),
    Interval("x", low=1.0, high=3.0, missing=True, low_closed=True, high_closed=False),
    Interval("x", low=2.0, marker=Marker(4.0, 4.0, 4.0)),
    InSet("x", (2, 5)),
    Missing("x", of_numbers=True),
    InSet("job", ("a", "b")),
    InSet("job", ("b", "c"), negated=True, missing=True),
    Missing("job", negated=True),
    InSet("grade", ("C", "D"), order=GRADES),
    InSet("grade", ("D",), missing=True, order=GRADES),
]
SCALE = {"base_score": 650, "base_odds": 30, "points_to_double_odds": 40}


def card_of(*rules):
    return RuleSet("0" * 12, "business", "scorecard", 1, rules, ordered=False, score_cutoff=1)


def test_every_value_is_in_one_band_of_its_column_and_the_bands_add_up():
    rng = np.random.default_rng(0)
    edges = [np.nextafter(edge, side) for edge in (1.0, 2.0, 3.0, 4.0, 5.0) for side in (0, edge, 9)]
    values = {"x": [*edges, np.nan, np.inf, -np.inf], "job": [*"abcz", None], "grade": [*GRADES, "Z", None]}
    rows = pd.MultiIndex.from_product(values.values(), names=list(values)).to_frame(index=False)
    for _ in range(40):
        chosen = rng.permutation(len(CONDITIONS))[: rng.integers(1, 8)]
        card = card_of(*(Rule((CONDITIONS[at],), 1, points=int(rng.integers(-50, 50))) for at in chosen))
        bands = card.column_bands
        inside = np.array([sum(each.mask(Columns(rows)) for each in band.conditions) for band in bands])
        for column in {band.column for band in bands}:
            assert (inside[[band.column == column for band in bands]].sum(axis=0) == 1).all()
        assert ([band.points for band in bands] @ inside == card.score(rows)).all()
        assert (inside == [band.mask_of(card.fires(rows)) for band in bands]).all()


def test_bands_say_where_missing_and_unseen_values_go():
    card = card_of(*(Rule((CONDITIONS[at],), 1, points=10 - at) for at in (0, 8, 9)))
    assert card.points_table()[["band", "points"]].to_numpy().tolist() == [
        ["x <= 1", 10],
        ["x > 1 or missing", 0],
        ['grade is "B" or below or any other label', 0],
        ['grade in {"C"}', 2],
        ['grade in {"D"}', 3],
        ["grade is missing", 1],
    ]
    with pytest.raises(RulewoodError, match="max_conditions=1"):
        card_of(Rule((CONDITIONS[0], CONDITIONS[5]), 1, points=1)).points_table()


@pytest.fixture(scope="module")
def scaled(graded):
    return graded.extract(engine="scorecard", max_conditions=1, **SCALE)


def test_a_scaled_card_adds_up_and_states_its_own_odds(scaled, graded):
    X, y = graded.X_test, np.asarray(graded.y_test)
    inside = np.array([band.mask_of(scaled.fires(X)) for band in scaled.column_bands])
    table, scores, probability = scaled.points_table(), scaled.scaled_score(X), scaled.probability(X)
    assert (table.scaled_points.to_numpy(int) @ inside == scores).all()
    assert table.test_rows.tolist() == inside.sum(axis=1).tolist()
    assert table.test_rate.tolist() == pytest.approx([y[rows].mean() for rows in inside])
    assert ((scores <= scaled.scaled_cutoff) == scaled.flags(X)).all()
    assert (1 - probability) / probability == pytest.approx(30 * 2 ** ((scores - 650) / 40))
    assert scaled.probability(graded.X).mean() == pytest.approx(np.mean(graded.y), rel=0.02)
    assert scaled.test.ranking.calibration_slope.lower < 1 < scaled.test.ranking.calibration_slope.upper
    assert RuleSet.from_json(scaled.to_json()) == scaled


def test_a_card_stored_without_calibration_loads_and_says_what_it_lacks(scaled, graded):
    stored = json.loads(scaled.to_json())
    del stored["calibration"], stored["scale"]
    for side in ("train", "test"):
        del stored[side]["ranking"], stored[side]["column_bands"]
        for band in stored[side]["score_table"]:
            del band["probability"]
    old = RuleSet.from_json(json.dumps(stored))
    assert old.points_table().points.equals(scaled.points_table().points) and "points" in str(old)
    with pytest.raises(RulewoodError, match="no calibration"):
        old.probability(graded.X)
    with pytest.raises(RulewoodError, match="base_score"):
        old.scaled_score(graded.X)


def test_a_scale_needs_a_scorecard():
    with pytest.raises(ValueError, match="engine='scorecard'"):
        RulesConfig(base_score=600)
