"""The workspace: users' files in; checked rules out, as DuckDB tables.

The examples of this package use the names that this one defines.

Example:
    >>> from rulewood import samples
    >>> from rulewood_sql import Workspace
    >>> workspace = Workspace("rules")
    >>> added = workspace.add_model("churn", samples.subscribers(), "churned", id_column="customer_id")
    >>> mined = workspace.get_rules("churn", engine="sequential")
    >>> new = {"name": "new", "where": "tenure_months <= 6"}
    >>> unhappy = {"name": "unhappy", "where": "support_calls >= 4"}
    >>> saved = workspace.save_rules("churn", "production", [new, unhappy])
    >>> [book] = workspace.rulesets("churn", "production")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rulewood import __version__ as __version__

if TYPE_CHECKING:
    from rulewood.rules.python.export import to_python as to_python
    from rulewood_sql.exports.as_sql import to_sql as to_sql
    from rulewood_sql.operations.spark import mine_spark as mine_spark
    from rulewood_sql.operations.spark import spark_tables as spark_tables
    from rulewood_sql.sqltext.predicates import predicate as predicate
    from rulewood_sql.sqltext.predicates import strength_sql as strength_sql
    from rulewood_sql.workspace import Workspace as Workspace

# Loaded on first use, so that the server can list its tools before pandas is imported.
_HOMES = {
    "Workspace": "rulewood_sql.workspace",
    "mine_spark": "rulewood_sql.operations.spark",
    "predicate": "rulewood_sql.sqltext.predicates",
    "spark_tables": "rulewood_sql.operations.spark",
    "strength_sql": "rulewood_sql.sqltext.predicates",
    "to_python": "rulewood.rules.python.export",
    "to_sql": "rulewood_sql.exports.as_sql",
}
# The Spark functions are left out of `import *`, since they need PySpark.
__all__ = [name for name in _HOMES if "spark" not in name]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rulewood_sql' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*_HOMES, *(name for name in globals() if name.startswith("__"))]
