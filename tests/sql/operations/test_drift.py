import numpy as np
import pandas as pd
import pytest

from rulewood.scoring.drift_amounts import DAY, Days, Positives, alerts_a_day, usual_hours, value_missed
from rulewood_sql import Workspace
from rulewood_sql.operations.batch_comparison import stored_comparisons
from rulewood_sql.operations.publishing import open_model
from rulewood_sql.results.paging import brief_batch

START = pd.Timestamp("2025-01-06")


def payments(first_day, n_days, seed, a_day=150):
    """Weekends have half the rows. Most fraud is a risky payment on a young account."""
    random, days = np.random.default_rng(seed), np.arange(first_day, first_day + n_days)
    day = np.repeat(days, random.poisson(np.where(days % 7 < 5, a_day, a_day / 2)))
    n = len(day)
    rows = pd.DataFrame(
        {
            "time": START + pd.to_timedelta(np.sort(day + random.random(n)), unit="D").round("s"),
            "risk": random.random(n).round(3),
            "age": random.integers(0, 100, n),
            "channel": random.choice(["web", "shop", "phone"], n),
            "amount": random.lognormal(3, 1.5, n).round(2),
        }
    )
    return rows.assign(fraud=random.random(n) < np.where((rows.risk > 0.8) & (rows.age < 30), 0.8, 0.018))


def watched(folder, **settings):
    workspace = Workspace(folder)
    workspace.add_model(
        "pay", payments(0, 70, 0), "fraud", time_column="time", test_from="2025-02-10", **settings
    )
    rules = [{"name": "risky", "where": "risk > 0.8 AND age < 30"}]
    workspace.save_rules("pay", "live", rules, value_column="amount")
    return workspace


@pytest.fixture(scope="module")
def pay(tmp_path_factory):
    return watched(tmp_path_factory.mktemp("pay"))


def first_sentence(scored):
    return scored.message.split(". ")[0]


def test_a_new_attack_leads_the_answer_with_the_call_that_meets_it(pay, tmp_path):
    rows = payments(70, 21, 1)
    rows["fraud"] |= (rows.channel == "phone") & (rows.age > 63)
    scored = pay.score_data("pay", rows, "attack")
    (book,), flagged = scored.rulesets, (rows.risk > 0.8) & (rows.age < 30)
    missed = rows.amount[rows.fraud & ~flagged].sum()
    assert (book.recall.batch, book.base_rate.batch, book.value_missed.batch) == pytest.approx(
        (flagged[rows.fraud].mean(), rows.fraud.mean(), missed / rows.amount[rows.fraud].sum()), 1e-3
    )
    assert book.value_missed.batch_amount == pytest.approx(missed)
    assert book.alerts_per_day.batch == pytest.approx(flagged.sum() / 21, abs=0.01)
    assert book.recall.test == pytest.approx(pay.rulesets("pay")[0].test.flagged.recall, 1e-3)
    assert book.recall.drifted and book.base_rate.drifted and book.value_missed.drifted
    assert not (
        book.coverage.drifted or book.precision.drifted or book.alerts_per_day.drifted or scored.columns
    )
    assert first_sentence(scored).startswith("Rules miss more")
    assert f"to {book.recall.batch:.1%}" in first_sentence(scored)
    assert scored.next_calls == ['get_rules("pay", batch="attack", on_top_of="live")']
    assert scored.next_calls[0] in scored.message

    model = open_model(pay._store, "pay")
    again = {batch.name: found for batch, found in stored_comparisons(model, model.published())}
    assert again["attack"].rulesets == scored.rulesets

    rows.to_parquet(tmp_path / "a.parquet")
    in_place = pay.score_data("pay", tmp_path, "folder")
    assert in_place.rulesets[0].recall == book.recall and not in_place.next_calls


def test_the_offered_call_gives_a_set_that_is_held_to_its_own_test_rows(tmp_path):
    workspace, rows = watched(tmp_path), payments(70, 42, 9)
    rows["fraud"] |= (rows.channel == "phone") & (rows.age > 63)
    workspace.score_data("pay", rows[:2500], "first")
    workspace.get_rules("pay", batch="first", on_top_of="live", engine="sequential")
    book, added = workspace.score_data("pay", rows[2500:], "second").rulesets
    assert book.recall.drifted and added.mined_on == "first"
    assert added.precision.test > 0.9 and not added.drifted


def test_a_feed_gone_null_is_named_first(pay, tmp_path):
    rows = payments(91, 7, 2).assign(risk=np.nan, channel="web").drop(columns="fraud")
    rows.to_parquet(tmp_path / "a.parquet")
    for data, name in ((rows, "null"), (tmp_path, "null folder")):
        scored = pay.score_data("pay", data, name)
        assert first_sentence(scored).startswith("A column broke: 'risk'") and "PSI" in first_sentence(scored)
        found = [(each.column, each.change, each.in_rules) for each in scored.columns]
        assert found == [("risk", "newly_missing", True), ("channel", "constant", False)]
        assert scored.rulesets[0].recall is None and scored.score.drifted and not scored.next_calls


def test_alerts_a_day_on_test_are_one_figure(tmp_path):
    pay = watched(tmp_path)
    (mined,) = pay.get_rules("pay", engine="sequential", alerts_per_day=30).rulesets
    scored = pay.score_data("pay", payments(103, 2, 3), "two days", ruleset_id=mined.ruleset_id)
    daily = scored.rulesets[0].alerts_per_day
    assert daily.test == mined.test.alerts_per_day
    ((on_weekends,),) = pay.query(
        "SELECT sum(flagged::INT) / count(DISTINCT time::DATE) FROM pay__decisions JOIN pay__rows USING (row_id) "
        f"WHERE ruleset_id = '{mined.ruleset_id}' AND split = 'test' AND isodow(time) > 5"
    ).rows
    assert daily.expected == pytest.approx(on_weekends, 1e-3) and daily.expected < 0.8 * daily.test


def test_a_quiet_weekend_is_no_change_and_more_traffic_is(pay):
    weekend = pay.score_data("pay", payments(103, 2, 3), "weekend")
    assert first_sentence(weekend).startswith("Nothing changed")
    assert weekend.rulesets[0].alerts_per_day.drifted is False
    busy = pay.score_data("pay", payments(105, 7, 4, a_day=450), "busy")
    assert first_sentence(busy).startswith("Rules fire on more") and "alerts a day" in first_sentence(busy)
    mean = pay.query("SELECT avg(_score) FROM pay__rows WHERE _split = 'busy'").rows[0][0]
    assert (busy.score.batch, busy.score.drifted) == (pytest.approx(mean, 1e-3), False)


def test_shifted_rows_offer_the_call_for_what_changed(pay):
    rows = payments(112, 14, 5).drop(columns="fraud")
    scored = pay.score_data("pay", rows.assign(age=rows.age**2 // 100), "young")
    assert first_sentence(scored).startswith("Rules fire on more") and scored.columns[0].column == "age"
    assert scored.next_calls == ['get_rules("pay", batch="young", kind="change")']


def test_only_rows_within_the_batchs_times_are_repeats(pay):
    scored = pay.score_data("pay", pd.concat([payments(0, 70, 0)[-40:], payments(70, 1, 6)]), "overlap")
    assert any(note.startswith("40 rows of the batch repeat") for note in scored.notes)


def test_labels_that_are_still_arriving_are_no_fall(tmp_path):
    workspace, rows = watched(tmp_path, label_delay="7d"), payments(70, 14, 7, a_day=400)
    young = rows.time > rows.time.max() - pd.Timedelta(days=7)
    late = rows.assign(fraud=rows.fraud & ~young)
    blank = rows.assign(fraud=rows.fraud.astype("boolean").mask(young & ~rows.fraud))
    for name, batch, verdict in [
        ("late", late, False),
        ("blank", blank, False),
        ("young", late[young], None),
    ]:
        (book,) = workspace.score_data("pay", batch, name).rulesets
        assert (book.precision.drifted, book.base_rate.drifted) == (verdict, verdict)
    (book,) = workspace.score_data("pay", rows.assign(fraud=False), "none").rulesets
    assert book.precision.drifted and book.base_rate.drifted


def test_a_large_book_keeps_its_power_and_a_short_answer(tmp_path):
    workspace = watched(tmp_path)
    rules = [
        {"name": f"r{at}", "where": f"risk > {0.8 + at // 30 / 100:g} AND age = {at % 30}"}
        for at in range(300)
    ]
    workspace.save_rules("pay", "live", rules)
    rows = payments(70, 7, 8)
    rows["fraud"] |= rows.age > 92
    scored = brief_batch(workspace.score_data("pay", rows, "week"))
    assert scored.rulesets[0].recall.drifted and len(scored.model_dump_json()) < 7_000


def test_heavy_tails_raise_no_false_alarm_on_value():
    random = np.random.default_rng(0)

    def side(n, dear_misses=1, tail=0.9):
        missed = random.random(n) < 0.3
        return Positives((random.pareto(tail, n) + 1) * np.where(missed, dear_misses, 1), missed)

    assert np.mean([value_missed(side(300), side(60), 0.05).drifted for _ in range(300)]) <= 0.06
    assert (
        np.mean([value_missed(side(300, 1, 1.5), side(300, 10, 1.5), 0.0025).drifted for _ in range(20)])
        >= 0.8
    )


def test_uneven_days_raise_no_false_alarm_on_volume():
    random = np.random.default_rng(0)

    def side(first, n_days, scale=1.0):
        days = np.arange(first, first + n_days)
        counts = random.poisson(scale * np.where(days % 7 < 5, 100, 30) * random.lognormal(0, 0.25, n_days))
        times = np.repeat(days * DAY, counts) + random.integers(0, DAY, counts.sum())
        every = np.ones(len(times), dtype=bool)
        return Days.of(times, every, usual_hours(np.arange(0, DAY, DAY // 100))), every

    def rate(n_days, scale, runs):
        found = (alerts_a_day(*side(0, 28), *side(33, n_days, scale), 0.05) for _ in range(runs))
        return np.mean([bool(each and each.drifted) for each in found])

    assert max(rate(2, 1, 200), rate(10, 1, 200)) <= 0.07
    assert rate(7, 2, 20) >= 0.9
