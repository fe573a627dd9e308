"""Filling in the report's templates."""

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from rulewood import formatting
from rulewood.rules import Label, RuleSet, display
from rulewood.rules.summary import headline
from rulewood_sql.exports.report import charts

# With more sets than this, each starts folded and the overview leads to it.
_MOST_OPEN_SETS = 6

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


def render_report(
    title: str,
    rulesets: Sequence[RuleSet],
    rule_id: Callable[[RuleSet, int], str],
    overlaps: Mapping[str, Sequence[Sequence[int]]],
    sentences: Mapping[str, str] | None = None,
) -> str:
    """The page. `overlaps` holds, by ruleset_id, the number of Test rows on which both of two rules fire."""
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    template = _environment().get_template("report.html")
    return template.render(
        title=title,
        rulesets=sorted(rulesets, key=lambda ruleset: formatting.reading_order(ruleset.engine)),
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
        "set_name": lambda ruleset: _ENGINE_NAMES.get(ruleset.engine, ruleset.engine),
    }
    environment.globals["charts"] = charts
    return environment


def _label(label: Label | None) -> str:
    return "All classes" if label is None else display.class_text(label)
