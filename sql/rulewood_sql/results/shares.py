"""The cards of kind `change`, which give each segment's shares in place of precision for a class."""

from collections.abc import Sequence

from rulewood.rules import RuleSet
from rulewood.rules.shares import Shares
from rulewood_sql.results.replies import RuleSetCard, SharesCard, rounded
from rulewood_sql.sqltext.dialects import DUCKDB
from rulewood_sql.store.catalog import Entry


def with_shares(card: RuleSetCard, ruleset: RuleSet) -> RuleSetCard:
    """Restate the card of a set of kind `change`."""
    rules = []
    for rule_card, rule in zip(card.rules, ruleset, strict=True):
        shares = Shares.of(ruleset, rule)
        numbers = SharesCard(
            change=shares.change,
            train_share=rounded(shares.train_share),
            batch_share=rounded(shares.batch_share),
            train_rows=shares.train_rows,
            batch_rows=shares.batch_rows,
        )
        rules.append(rule_card.model_copy(update={"train": None, "test": None, "shares": numbers}))
    return card.model_copy(update={"train": None, "test": None, "rules": rules})


def shares_query(entry: Entry, rulesets: Sequence[RuleSet]) -> str:
    """Write SQL that recounts each segment's shares from the rows on which it fired."""
    assert rulesets[0].scope is not None
    splits = {"train_share": "'train'", "batch_share": DUCKDB.text(rulesets[0].scope.batch)}
    shares = ", ".join(
        f"count(*) FILTER (f.split = {split}) / "
        f"(SELECT count(*) FROM {entry.table('rows')} WHERE _split = {split}) AS {name}"
        for name, split in splits.items()
    )
    ids = ", ".join(DUCKDB.text(each.ruleset_id) for each in rulesets)
    return (
        f"SELECT r.outcome, r.rank, r.text, {shares} "
        f"FROM {entry.table('rules')} r JOIN {entry.table('rules_fired')} f USING (rule_id) "
        f"WHERE r.ruleset_id IN ({ids}) GROUP BY 1, 2, 3 ORDER BY 1, 2"
    )
