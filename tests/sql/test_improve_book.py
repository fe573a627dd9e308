from pathlib import Path

import numpy as np
import pytest

from rulewood.errors import RulewoodError
from rulewood_sql import Workspace
from tests.sql.helpers import customers, read

TOKENS_2500_IN_BYTES = 7_500


@pytest.fixture
def model(workspace):
    table = customers(3000).assign(
        amount=lambda rows: 50 + rows.index % 7, shop=lambda rows: rows.index % 600
    )
    workspace.add_model("churn", table, "churn")
    return workspace


def flagged(workspace, ruleset_id):
    where = f"ruleset_id = '{ruleset_id}' AND flagged"
    return sorted(
        row["row_id"] for row in read(workspace, f"SELECT row_id FROM churn__decisions WHERE {where}")
    )


def test_free_sql_is_narrowed_by_the_books_own_values_and_saved_as_the_next_version(model):
    rules = [
        {"name": "staff", "where": "customer_id LIKE '%00'", "action": "allow"},
        {"name": "young", "where": "tenure * 2 < 50 OR tenure IS NULL", "action": "block"},
        {"name": "old", "where": "tenure > 55 AND charge < 80", "action": "review"},
    ]
    saved = model.save_rules("churn", "live", rules, value_column="amount", cost_per_fp=30)
    answer = model.get_rules("churn", improve="live")
    changes = {change.name: change for change in answer.changes}
    assert (changes["young"].kind, changes["old"].kind) == ("retune", "retire")
    assert answer.improvement.verdict == "better" and changes["young"].test.value > 0
    assert "retune  young" in str(answer)

    [card] = answer.rulesets
    assert f'save_rules(model="churn", name="live", from_ruleset="{card.ruleset_id}")' in answer.message
    assert len(flagged(model, saved.ruleset_id)) > len(proposed := flagged(model, card.ruleset_id))
    assert len(proposed) == answer.improvement.train["new"].alerts + answer.improvement.test["new"].alerts
    following = model.save_rules("churn", "live", from_ruleset=card.ruleset_id)
    assert following.version == 2 and flagged(model, following.ruleset_id) == proposed
    [book] = model.rulesets("churn", "live")
    assert [(rule.name, rule.action) for rule in book][:2] == [("staff", "allow"), ("young", "block")]


def test_every_page_for_a_long_book_is_short_and_the_effects_add_up(model):
    model.save_rules("churn", "long", [{"name": f"shop_{n}", "where": f"shop = {n}"} for n in range(120)])
    pages = [model.get_rules("churn", improve="long")]
    while pages[-1].next_page:
        pages.append(model.get_rules("churn", improve="long", page=pages[-1].next_page))
    assert max(len(page.model_dump_json()) for page in pages) <= TOKENS_2500_IN_BYTES
    changes, whole = [change for page in pages for change in page.changes], pages[0].improvement
    assert len(pages) > 1 and len(changes) == whole.added + whole.retuned + whole.retired
    assert sum(len(page.rulesets[0].rules) for page in pages) == 120 + whole.added - whole.retired
    effect = np.sum([(change.test.alerts, change.test.catches) for change in changes], axis=0)
    old, new = whole.test["old"], whole.test["new"]
    assert tuple(effect) == (new.alerts - old.alerts, new.catches - old.catches)


def test_proposals_count_as_tries_and_their_rules_have_whole_names(workspace):
    column = "months_since_the_first_order"
    workspace.add_model("churn", customers(3000).rename(columns={"tenure": column}), "churn")
    workspace.save_rules("churn", "live", [{"name": "dear", "where": "charge > 80"}])
    first = workspace.get_rules("churn", improve="live")
    workspace.get_rules("churn", improve="live", alert_budget=60)
    again = workspace.get_rules("churn", improve="live")
    assert again.improvement.p_adjusted / first.improvement.p_adjusted == pytest.approx(3 / 2, rel=0.01)
    assert (
        workspace.save_rules("churn", "live", from_ruleset=first.rulesets[0].ruleset_id).versions_tried == 3
    )

    [book] = workspace.rulesets("churn", "live")
    added = [rule for rule in book if rule.name != "dear"]
    exported = Path(workspace.export_rules("churn", "sql", ruleset_id="live").path).read_text()
    assert added and all(rule.columns[0] in rule.name and f"-- {rule.name}: (" in exported for rule in added)
    assert {rule.advice for rule in workspace.review_rules("churn", "live").rules} == {"keep"}

    workspace.query("SELECT max(_label) FROM churn__rows")
    assert (
        workspace.get_rules("churn", improve="live@1", alert_budget=200).improvement.verdict == "no_verdict"
    )


def test_one_book_is_removed_with_all_that_is_about_it(model):
    for name, where in (("live", "charge > 90"), ("live", "charge > 80"), ("other", "tenure < 9")):
        other = model.save_rules("churn", name, [where])
    model.review_rules("churn", "live")
    model.review_rules("churn", "other", "live@1")
    model.get_rules("churn", improve="live")
    for book, confirm, reason in (
        ("live", False, "2 versions"),
        ("", True, "no book"),
        ("live@1", True, "no book"),
    ):
        with pytest.raises(RulewoodError, match=reason):
            model.remove_model("churn", book=book, confirm=confirm)
    model.remove_model("churn", book="LIVE", confirm=True)
    for table in ("rulesets", "rules", "rules_fired", "decisions", "review"):
        assert read(model, f"SELECT DISTINCT ruleset_id FROM churn__{table}") == [
            {"ruleset_id": other.ruleset_id}
        ]
    assert not read(model, "FROM churn__swaps")
    assert len(list((Workspace(model.folder).folder / "books").iterdir())) == 1
    assert model.save_rules("churn", "live", ["charge > 70"]).version == 1
