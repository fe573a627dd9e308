import json
import shutil

import pytest
from scipy.stats import fisher_exact

from rulewood.errors import RulewoodError
from rulewood_sql import Workspace
from rulewood_sql.books.ledger import Ledger
from rulewood_sql.store.folder import Store
from tests.sql.helpers import assert_one_meaning, customers, read, snapshot

BOOK = [
    {"name": "loyal", "where": "plan = 'biennial'", "action": "ALLOW"},
    {"name": "new", "where": "tenure < 25 AND plan LIKE 'month%'", "action": "block"},
    {"name": "dear", "where": "charge > 90 OR tenure * 2 < 5", "action": "review"},
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("saved"))
    workspace.add_model("m", customers(), "churn")
    workspace.get_rules("m", engine=["sequential", "scorecard"], max_rules=3)
    workspace.save_rules("m", "live", BOOK)
    return workspace


@pytest.fixture
def books(saved, tmp_path):
    return Workspace(shutil.copytree(saved.folder, tmp_path / "copy"))


def names(workspace, reference):
    return [rule.name for rule in workspace.rulesets("m", reference)[0]]


def flagged(workspace, ruleset_id):
    return read(
        workspace, f"SELECT row_id FROM m__decisions WHERE flagged AND ruleset_id = '{ruleset_id}' ORDER BY 1"
    )


def test_the_first_match_decides_in_the_answer_and_the_tables(saved):
    before = snapshot(saved)
    result = saved.save_rules("m", "Live", BOOK)
    assert (result.action, result.version, snapshot(saved) == before) == ("unchanged", 1, True)
    case = " ".join(f"WHEN {rule['where']} THEN '{rule['action'].lower()}'" for rule in BOOK)
    rows = read(saved, f"SELECT _split, churn, CASE {case} END AS action FROM m__rows ORDER BY row_id")
    decided = read(saved, f"FROM m__decisions WHERE ruleset_id = '{result.ruleset_id}' ORDER BY row_id")
    assert [(d["action"], d["flagged"]) for d in decided] == [
        (row["action"], row["action"] in ("block", "review")) for row in rows
    ]
    for side in ("train", "test"):
        hit = [
            row["churn"] == "Yes"
            for row in rows
            if row["_split"] == side and row["action"] in ("block", "review")
        ]
        numbers = getattr(result, side)
        assert (numbers.flagged, numbers.precision) == (
            len(hit),
            pytest.approx(sum(hit) / len(hit), rel=1e-3),
        )
    assert read(saved, "SELECT name, version FROM m__rulesets WHERE engine = 'book'") == [
        {"name": "live", "version": 1}
    ]
    assert_one_meaning(saved, "m", customers(), "churn")


def test_each_rule_is_a_try_and_an_allow_rule_must_be_poor_in_the_class(books, monkeypatch):
    for rule, side in zip(books.rulesets("m", "live")[0], ("less", "greater", "greater"), strict=True):
        test = rule.test
        whole = books.rulesets("m", "live")[0].test
        rest = [whole.positives - test.tp, whole.rows - whole.positives - test.fp]
        assert rule.p_adjusted == pytest.approx(min(1, 3 * fisher_exact([[test.tp, test.fp], rest], side)[1]))
    writes, write = [], Ledger._write
    monkeypatch.setattr(Ledger, "_write", lambda *given: writes.append(1) or write(*given))
    many = books.save_rules("m", "many", [f"tenure < {n}" for n in range(10, 50)])
    assert (len(writes), many.versions_tried) == (2, 2)
    tenures = {row["tenure"] for row in read(books, "FROM m__rows WHERE _split = 'test'")}
    tried = 3 + len({sum(each < n for each in tenures) for n in range(10, 50)})
    assert books.test_rule("m", BOOK[1]["where"]).rules_tried == tried
    rule = books.rulesets("m", "live")[0].rules[1]
    assert rule.p_adjusted == pytest.approx(tried * rule.p_value)

    books.query("FROM m__rows")
    late = books.save_rules("m", "live", ["tenure < 7"], from_ruleset="live")
    assert [rule.holds_up is None for rule in late.rules] == [False, False, False, True]
    books.score_data("m", customers(seed=1), "june")
    assert books.rulesets("m", "live")[0].rules[3].holds_up
    assert names(books, late.ruleset_id) == names(books, "live")


def test_edits_make_versions_and_every_version_outlasts_the_cache_and_the_model(books):
    first = books.rulesets("m", "live")[0].ruleset_id
    edit = [
        {"name": "NEW", "where": "tenure < 20"},
        {"name": "dear", "action": ""},
        {"where": "charge IS NULL"},
    ]
    second = books.save_rules("m", "live", edit, from_ruleset="live", drop=["loyal"], order=["dear"])
    [added] = second.changes.added
    assert (second.changes.removed, second.changes.changed, second.changes.reordered) == (
        ["loyal"],
        ["dear", "new"],
        True,
    )
    assert [(r.name, r.action) for r in second.rules] == [("dear", None), ("new", "block"), (added, None)]
    assert books.save_rules("m", "live", drop=[1], keep_first=2).version == 3
    books.prune_cache()
    shutil.rmtree(books.folder / "cache")
    assert names(books, "live") == ["new"]
    other = customers(400, seed=3)
    books.add_model("m", other, "churn", replace=True)
    assert names(books, first) == names(books, "live@1") == ["loyal", "new", "dear"]
    [old] = books.rulesets("m", second.ruleset_id)
    assert old.rules[2].train.support + old.rules[2].test.support == other["charge"].isna().sum()
    assert books.save_rules("m", "live", ["charge IS NULL"]).rules[0].name == added
    with pytest.raises(RulewoodError, match="no version 9"):
        books.rulesets("m", "live@9")
    with pytest.raises(RulewoodError, match=r"1 rule book \('live'\)"):
        books.remove_model("m")
    books.remove_model("m", confirm=True)
    assert not list((books.folder / "books").iterdir())


def test_a_book_that_no_longer_fits_is_stored_whole_and_can_be_mended(books):
    added = books.add_model("m", customers().drop(columns="charge"), "churn", replace=True)
    assert "Rule 'dear': The model has no feature 'charge'" in added.message
    assert (books.rulesets("m"), books.list_models().models[0].books[0].ruleset_id) == ([], None)
    with pytest.raises(RulewoodError, match="no feature 'charge'"):
        books.rulesets("m", "live")
    assert books.save_rules("m", "live", drop="dear").n_rules == 2


def test_a_damaged_file_is_named_and_saving_again_mends_the_book(books):
    [file] = (books.folder / "books").iterdir()
    file.write_bytes(file.read_bytes().replace(b"90", b"80"))
    with pytest.raises(RulewoodError, match="damaged"):
        books.save_rules("m", "live", keep_first=1)
    assert books.save_rules("m", "live", BOOK).n_rules == 3
    assert books.save_rules("m", "live", keep_first=1).n_rules == 1


def test_all_bad_rules_are_reported_at_once_and_nothing_is_stored(saved):
    before = snapshot(saved)
    bad = [{"name": "typo", "where": "tenur > 3"}, {"name": "cut", "where": "tenure >"}, {"name": "bare"}]
    bad += [
        {"sql": "tenure > 3"},
        BOOK[0],
        BOOK[0] | {"name": "LOYAL"},
        {"name": "fine", "where": "tenure > 9"},
    ]
    with pytest.raises(RulewoodError) as error:
        saved.save_rules("m", "bad", bad)
    assert all(f"'{name}'" in str(error.value) for name in ("typo", "cut", "bare", "number 4", "loyal"))
    assert "'fine'" not in str(error.value)
    for name, arguments, message in [
        ("live", {"drop": ["loyl"]}, "Did you mean 'loyal'"),
        ("live", {"drop": [1, 2, 3]}, "no rules"),
        ("live", {"rules": []}, "no rules"),
        ("live", {"weight_column": "charge"}, "missing"),
        ("live", {"rules": ["tenure > 1"] * 5001}, "5,000"),
        ("live@1", {"rules": BOOK}, "cannot name a book"),
        ("other", {"keep_first": 1}, "no book 'other'"),
    ]:
        with pytest.raises(RulewoodError, match=message):
            saved.save_rules("m", name, **arguments)
    assert snapshot(saved) == before


def test_mined_sets_become_books_of_the_same_rows_and_verdicts(books):
    listed, scorecard = books.rulesets("m")[:2]
    books.query("FROM m__rows")
    for mined in (listed, scorecard):
        result = books.save_rules("m", mined.engine, from_ruleset=mined.ruleset_id)
        assert flagged(books, result.ruleset_id) == flagged(books, mined.ruleset_id) != []
    [book] = books.rulesets("m", "sequential")
    assert [(r.holds_up, r.p_adjusted) for r in book] == [(r.holds_up, r.p_adjusted) for r in listed]
    for rule in book:
        count = read(books, f"SELECT count(*) AS n FROM m__train WHERE {rule.where}")
        assert count == [{"n": rule.train.support}]
    both = books.save_rules("m", "both", from_ruleset=["live", listed.ruleset_id, "sequential"])
    assert names(books, both.ruleset_id) == names(books, "live") + names(books, "sequential")


def test_kept_rules_are_the_book_manual_also_in_a_stored_workspace(stored):
    [first] = stored.rulesets("own", "manual")
    stored.test_rule("own", "tenure > 40", keep=True, target_class="No")
    stored.test_rule("own", "charge > 90", keep=True)
    assert stored.save_rules("own", "manual", drop="rule_1").version == 4
    assert [[rule.where for rule in each] for each in stored.rulesets("own", "manual")] == [
        ["charge > 90"],
        ["tenure > 40"],
    ]
    assert stored.rulesets("own", first.ruleset_id)[0].rules[0].where == "tenure < 20 AND plan = 'monthly'"


def test_a_long_book_gets_a_short_answer_and_keeps_the_catalog_small(books):
    for start in (0, 250):
        rules = [
            {"name": f"a long name for rule {n}", "where": f"charge > {n / 5}"}
            for n in range(start, start + 500)
        ]
        result = books.save_rules("m", "long", rules)
    assert (result.changes.n_added, result.changes.n_removed) == (250, 250)
    assert len(result.model_dump_json()) < 6_500
    assert "a long name" not in json.dumps(json.loads(Store(books.folder).catalog_file.read_text()))
