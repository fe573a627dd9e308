"""Short IF-THEN rules from a fitted tree model, checked on held-out rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rulewood.config import RulesConfig
    from rulewood.errors import RulewoodError
    from rulewood.holdout import measure_holdout
    from rulewood.mine import extract_rules, mine_rules
    from rulewood.models import Tree, bins_to_tree, read_model
    from rulewood.rules import Rule, RuleSet
    from rulewood.rules.conflicts import mutually_exclusive, predict_with_rules, set_coverage

__all__ = [
    "Rule",
    "RuleSet",
    "RulesConfig",
    "RulewoodError",
    "Tree",
    "bins_to_tree",
    "extract_rules",
    "measure_holdout",
    "mine_rules",
    "mutually_exclusive",
    "predict_with_rules",
    "read_model",
    "set_coverage",
]

# Loaded on first use, so that the server can list its tools before pandas and numba are imported.
_HOMES = {
    "Rule": "rules",
    "RuleSet": "rules",
    "RulesConfig": "config",
    "RulewoodError": "errors",
    "Tree": "models",
    "bins_to_tree": "models",
    "extract_rules": "mine",
    "measure_holdout": "holdout",
    "mine_rules": "mine",
    "mutually_exclusive": "rules.conflicts",
    "predict_with_rules": "rules.conflicts",
    "read_model": "models",
    "set_coverage": "rules.conflicts",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rulewood' has no attribute {name!r}")
    return getattr(import_module(f"rulewood.{_HOMES[name]}"), name)
