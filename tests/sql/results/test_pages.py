import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from rulewood_sql.results import paging
from rulewood_sql.results.paging import RULES_BYTES
from tests.sql.helpers import read


def all_pages(workspace, **settings):
    pages = [workspace.get_rules("m", **settings)]
    while pages[-1].next_page:
        pages.append(workspace.get_rules("m", page=pages[-1].next_page, **settings))
    assert max(len(page.model_dump_json()) for page in pages) <= RULES_BYTES
    shown = [rule.rule_id for page in pages for ruleset in page.rulesets for rule in ruleset.rules]
    assert sorted(shown) == sorted(row["rule_id"] for row in read(workspace, "SELECT rule_id FROM m__rules"))
    whole = workspace.get_rules("m", page=None, **settings)
    assert sorted(shown) == sorted(rule.rule_id for ruleset in whole.rulesets for rule in ruleset.rules)
    assert whole.next_page is None
    return pages


def grid(n_rows, n_classes):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((n_rows, 4)), columns=list("abcd"))
    blurred = table["a"] + table["b"] + random.normal(0, 0.4 / n_classes, n_rows)
    return table.assign(y=pd.qcut(blurred, n_classes, labels=False))


def test_long_sets_run_over_pages(workspace):
    workspace.add_model("m", grid(3000, 2).rename(columns={"a": "a long name " * 100}), "y")
    assert len(all_pages(workspace, engine=("scorecard", "sequential"))) > 1


@pytest.mark.parametrize("n_classes", [6, 50])
def test_page_one_has_the_best_rule_of_every_class(workspace, n_classes):
    workspace.add_model("m", grid(2500, n_classes), "y")
    first = all_pages(workspace, max_rules=10 if n_classes == 6 else 1)[0]
    best = {card.target_class: card.best_rule for card in first.classes}
    best |= {card.target_class: rule.text for card in first.rulesets for rule in card.rules}
    leading = "SELECT target_class, arg_min(text, engine) AS text FROM m__rules WHERE rank = 1 GROUP BY 1"
    assert best == {row["target_class"]: row["text"] for row in read(workspace, leading)}
    assert len(best) == n_classes
    assert len(workspace.list_models("m").model_dump_json()) < RULES_BYTES


def test_alternatives_give_way_to_keep_an_answer_brief(workspace, monkeypatch):
    workspace.add_model("m", grid(2000, 2).pipe(lambda rows: rows.assign(twin=rows.a + rows.c / 100)), "y")
    whole = workspace.get_rules("m", engine="positive_miner", max_rules=1)
    monkeypatch.setattr(paging, "BRIEF_RULES_BYTES", len(whole.model_dump_json()) - 1)
    brief = workspace.get_rules("m", engine="positive_miner", max_rules=1)
    [before], [after] = whole.rulesets[0].rules, brief.rulesets[0].rules
    assert len(before.alternatives) == after.n_alternatives and not after.alternatives
    assert len(brief.model_dump_json()) <= paging.BRIEF_RULES_BYTES and brief.next_page is None


def test_a_wide_table_is_described_briefly(workspace):
    wide = pd.DataFrame(np.random.default_rng(0).random((40, 1000))).add_prefix("measurement_")
    added = workspace.add_model("m", pd.concat([wide, pd.Series([0, 1] * 20, name="y")], axis=1), "y")
    assert len(added.model.columns) + added.model.more_columns == 1001
    assert len(added.model_dump_json()) < RULES_BYTES


@pytest.mark.parametrize("seed", range(20))
def test_pages_are_full_keep_the_order_and_count_a_heading_once(seed):
    random = np.random.default_rng(seed)
    heads = [["é" * size] for size in random.integers(0, 20, 4)]
    items = [(heads[head], ["x" * size]) for head, size in random.integers(0, [4, 120], (40, 2))]

    def size(page):
        sent = [*{id(head): head for head, _ in page}.values(), *(body for _, body in page)]
        return len(json.dumps(sent, ensure_ascii=False, separators=(",", ":")).encode()) - 1

    pages = list(paging.pack(items, 150, parts=lambda item: item))
    assert [item for page in pages for item in page.items] == items
    assert [page.has_more for page in pages] == [True] * (len(pages) - 1) + [False]
    assert all(size(page.items) <= 150 or len(page.items) == 1 for page in pages)
    assert all(size([*page.items, after.items[0]]) > 150 for page, after in pairwise(pages))
    assert paging.fit(items, 3, parts=lambda item: item) == ([], True)
