"""Filling in the report's templates."""

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rulewood import formatting
from rulewood.report import batches, charts, contribution, old_and_new, over_time, validation
from rulewood.review.findings import Review
from rulewood.rules import Label, Rule, RuleSet, display
from rulewood.rules.changes import Change
from rulewood.rules.fairness import FEW_ROWS
from rulewood.rules.summary import headline
from rulewood.version import __version__

# With more sets than this, each starts folded and the overview leads to it.
_MOST_OPEN_SETS = 6
_LONGEST_SQL = 1000

_PURPOSE_NAMES = {"on_top_of": "{} to add to another set", "improve": "Improved book"}

_ENGINE_NAMES = {
    "positive_miner": "Standalone rules",
    "sequential": "First-match list",
    "scorecard": "Scorecard",
    "all_class": "List over all classes",
    "ripper": "RIPPER list",
    "c45rules": "C4.5rules list",
    "cba": "Association rules (CBA)",
    "ferl": "Fuzzy rules (FERL)",
    "manual": "Your own rules",
}


@dataclass(frozen=True)
class Reviewed:
    """A set's review, with the sentences that open its sections. Without a review, `notes` says why."""

    review: Review | None = None
    verdict: str = ""
    advice: str = ""
    decay: str = ""
    notes: tuple[str, ...] = ()
    effects: Mapping[str, Change] = field(default_factory=dict)
    """By the rule's name, when an improved book is shown against the one that it improves."""


def render_report(
    title: str,
    rulesets: Sequence[RuleSet],
    rule_id: Callable[[RuleSet, int], str],
    overlaps: Mapping[str, Sequence[Sequence[int]]],
    sentences: Mapping[str, str] | None = None,
    reviews: Mapping[str, Reviewed] | None = None,
    history: batches.History | None = None,
    used: validation.DataUsed | None = None,
) -> str:
    """The page. `overlaps` holds, by ruleset_id, the number of Test rows on which both of two rules fire."""
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    template = _environment().get_template("report.html")
    return template.render(
        title=title,
        rulesets=sorted(
            rulesets, key=lambda each: (each.engine != "book", formatting.reading_order(each.engine))
        ),
        reviews=reviews or {},
        history=history or batches.History(),
        used=used or validation.DataUsed(),
        version=__version__,
        rule_id=rule_id,
        overlaps=overlaps,
        sentences=sentences or {},
        headline=headline(rulesets),
        any_reliable=any(rule.reliable for ruleset in rulesets for rule in ruleset),
        notes=list(dict.fromkeys(note for ruleset in rulesets for note in ruleset.notes)),
        folded=len(rulesets) > _MOST_OPEN_SETS,
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def report_on(ruleset: RuleSet, title: str | None, test_rows: Any) -> str:
    """The page on one set, from what the set itself holds. Only its reasons are counted on `test_rows`."""
    counts = {}
    if test_rows is not None and validation.gives_reasons(ruleset):
        counts[ruleset.ruleset_id] = validation.count_reasons(ruleset, test_rows)
    used = validation.DataUsed(reasons=counts)
    return render_report(title or set_name(ruleset), [ruleset], lambda _, position: "", {}, used=used)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": formatting.percent,
        "amount": formatting.amount,
        "verdict": formatting.verdict_text,
        "label": _label,
        "sql": _sql,
        "called": lambda rule, position: (
            f"{position + 1}. {rule.name}" if rule.name else f"Rule {position + 1}"
        ),
        "set_name": set_name,
    }
    environment.globals |= {
        "batches": batches,
        "charts": charts,
        "contribution": contribution,
        "old_and_new": old_and_new,
        "over_time": over_time,
        "validation": validation,
        "few_rows": FEW_ROWS,
    }
    return environment


def set_name(ruleset: RuleSet) -> str:
    if ruleset.engine == "book":
        return f"Rule book {ruleset.name}" + (f", version {ruleset.version}" if ruleset.version else "")
    name = _ENGINE_NAMES.get(ruleset.engine, ruleset.engine)
    return _PURPOSE_NAMES.get(ruleset.purpose, "{}").format(name)


def _sql(rule: Rule) -> str:
    """A committee signs the SQL, so it keeps its lines, and only a very long one is shortened."""
    if not rule.where or rule.reads_as_mined or len(rule.where) > _LONGEST_SQL:
        return rule.condition_text
    return formatting.printable("\n".join(rule.where.strip().expandtabs(4).splitlines()))


def _label(label: Label | None) -> str:
    return "All classes" if label is None else display.class_text(label)
