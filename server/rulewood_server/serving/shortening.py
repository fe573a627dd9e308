"""Keeping an answer of rules under about 2,500 tokens, without cutting a set in two."""

from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from rulewood_sql.results.rules_result import RulesResult

# JSON that is full of rates takes a token for about 2.8 bytes.
_MOST_BYTES = 7_000


def as_sent(result: BaseModel) -> dict[str, Any]:
    """A result as JSON values. A long one loses the figures that matter least."""
    sent = result.model_dump(mode="json")
    if not isinstance(result, RulesResult) or len(to_json(sent)) <= _MOST_BYTES:
        return sent
    cards = sent["rulesets"]
    tested = [rule for card in cards for rule in card.get("rules", ()) if rule.get("test")]
    bands = [
        band for card in cards for band in card.get("score_table", ()) if band.get("test_rows") is not None
    ]
    trains, tests = ([rule[side] for rule in tested if rule.get(side)] for side in ("train", "test"))
    steps = [
        ("lift", tests, ["lift"]),
        ("Train tp", trains, ["tp"]),
        ("Train agreement", trains, ["agreement"]),
        ("recall", tests, ["recall"]),
        ("the score table's Train figures", bands, ["train_rows", "train_rate"]),
        ("cumulative_precision", tests, ["cumulative_precision"]),
        ("Test tp", tests, ["tp", "cascade_tp"]),
    ]
    notes, left_out = sent.get("notes", []), []
    for what, holders, fields in steps:
        if [holder.pop(name) for holder in holders for name in fields if name in holder]:
            left_out.append(what)
            sent["notes"] = [*notes, f"Left out of the rules for length: {', '.join(left_out)}."]
        if len(to_json(sent)) <= _MOST_BYTES:
            break
    return sent
