"""A published answer is kept in memory, and must follow every change of the workspace."""

import subprocess
import sys

import pytest

from rulewood import RulesConfig, RulewoodError
from rulewood_sql.books.ledger import Ledger
from rulewood_sql.operations import get_rules
from rulewood_sql.store.folder import Store
from tests.sql.helpers import customers


@pytest.fixture
def asked(churn, monkeypatch):
    """Ask with the memory, and check the answer against one that is built without it."""

    def ask(**question):
        answer = churn.published_rules("churn", RulesConfig(), **question)
        with monkeypatch.context() as patch:
            patch.setattr(get_rules, "_laid_out", get_rules.Remembered())
            assert answer == churn.published_rules("churn", RulesConfig(), **question)
        return answer

    assert ask().cached
    return ask


def test_a_repeated_call_builds_no_card_and_shares_none(churn, asked, monkeypatch):
    first = asked()
    expected = first.model_dump()
    first.rulesets[0].rules[0].text = "edited"
    first.notes.append("edited")
    monkeypatch.delattr(get_rules, "rules_result")
    assert churn.get_rules("churn").model_dump() == expected


def test_another_process_publishes_other_rules(churn, asked):
    script = "import sys, rulewood_sql; rulewood_sql.Workspace(sys.argv[1]).get_rules('churn', engine='sequential')"
    subprocess.run([sys.executable, "-c", script, churn.folder], check=True)
    assert asked() is None


def test_the_model_is_replaced_and_then_removed(churn, asked):
    old = asked()
    churn.add_model("churn", customers(seed=1), "churn", replace=True)
    assert asked() is None
    churn.get_rules("churn")
    assert asked().rulesets != old.rulesets
    churn.remove_model("churn")
    with pytest.raises(RulewoodError, match="no model"):
        churn.published_rules("churn", RulesConfig())


def test_a_batch_is_added_and_then_replaced(churn, asked):
    churn.score_data("churn", customers(seed=1), "new")
    assert asked().cached
    churn.get_rules("churn", batch="new")
    assert asked(batch="new").cached
    churn.score_data("churn", customers(seed=2), "new", replace=True)
    assert asked(batch="new") is None


def test_tries_are_spent_on_the_test_rows(churn, asked):
    churn.save_rules("churn", "live", [{"where": "charge > 90"}])
    churn.get_rules("churn", improve="live")
    before = asked(improve="live").improvement.p_adjusted
    # Only the ledger changes, as when a call is killed before it publishes.
    [ledger] = churn.folder.glob("ledger/*.json")
    tries = Ledger(Store(churn.folder)).count_version(ledger.stem, "another version")
    after = asked(improve="live").improvement.p_adjusted
    assert after == pytest.approx(before * tries / (tries - 1), rel=0.02, abs=0)
    assert after > before


def test_a_file_behind_the_answer_is_damaged(churn, asked):
    cached = churn.folder / "cache" / f"{asked().rulesets[0].ruleset_id}.json"
    content = cached.read_bytes()
    cached.write_text("{}")
    assert asked() is None
    cached.write_bytes(content)
    assert asked().cached
    next(churn.folder.glob("models/*/rows.parquet")).write_bytes(b"")
    with pytest.raises(RulewoodError, match="damaged"):
        churn.published_rules("churn", RulesConfig())
