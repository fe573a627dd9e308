"""Short IF-THEN rules from a fitted tree model, checked on held-out rows.

The examples of this package use the names that this one defines.

Example:
    >>> from rulewood import bins_to_tree, extract_rules, samples
    >>> table = samples.subscribers()
    >>> X, y = table.drop(columns=["customer_id", "churned"]), table["churned"]
    >>> X_train, y_train, X_test, y_test = X[:3000], y[:3000], X[3000:], y[3000:]
    >>> held_out = {"X_holdout": X_test, "y_holdout": y_test}
    >>> rules = extract_rules(None, X_train, y_train, **held_out, engine="sequential")
    >>> card = extract_rules(None, X_train, y_train, **held_out, engine="scorecard", base_score=600)
    >>> loyal = dict(X.iloc[0], contract="two years", tenure_months=60, support_calls=0, days_since_login=1)
    >>> restless = dict(loyal, contract="monthly", tenure_months=2, support_calls=6)
    >>> tree = bins_to_tree([10, 20, 30], column="age")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rulewood.version import __version__ as __version__

if TYPE_CHECKING:
    from rulewood.config import RulesConfig as RulesConfig
    from rulewood.errors import RulewoodError as RulewoodError
    from rulewood.extract import extract_rules as extract_rules
    from rulewood.extract import mine_rules as mine_rules
    from rulewood.holdout import measure_holdout as measure_holdout
    from rulewood.mining_result import MiningResult as MiningResult
    from rulewood.models import Tree as Tree
    from rulewood.models import bins_to_tree as bins_to_tree
    from rulewood.models import read_model as read_model
    from rulewood.rules import Rule as Rule
    from rulewood.rules import RuleSet as RuleSet
    from rulewood.rules.conflicts import mutually_exclusive as mutually_exclusive
    from rulewood.rules.conflicts import predict_with_rules as predict_with_rules
    from rulewood.rules.conflicts import set_coverage as set_coverage

# Loaded on first use, so that the server can list its tools before pandas and numba are imported.
_EXPORTS = {
    "config": ["RulesConfig"],
    "errors": ["RulewoodError"],
    "extract": ["extract_rules", "mine_rules"],
    "holdout": ["measure_holdout"],
    "mining_result": ["MiningResult"],
    "models": ["Tree", "bins_to_tree", "read_model"],
    "rules": ["Rule", "RuleSet"],
    "rules.conflicts": ["mutually_exclusive", "predict_with_rules", "set_coverage"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rulewood' has no attribute {name!r}")
    return getattr(import_module(f"rulewood.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *(name for name in globals() if name.startswith("__"))]
