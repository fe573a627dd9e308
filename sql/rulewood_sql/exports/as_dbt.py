"""The SQL export as a dbt model."""

import re
from collections.abc import Callable
from uuid import uuid4

from rulewood.errors import RulewoodError
from rulewood_sql.sqltext.dialects import Dialect

# What opens a Jinja tag, and the carriage return, which Jinja would turn into a line feed.
_JINJA = re.compile(r"\{(?=[{%#])|\r")


def dbt_relation(table: str) -> str:
    """The call that finds a table: `ref` for `model`, and `source` for `source.table`."""
    parts = table.split(".")
    if len(parts) > 2 or not all(re.fullmatch(r"[\w$ -]+", part) for part in parts):
        raise RulewoodError(
            f"For dbt, the table is a model, such as customers, or a source and its table, such as "
            f"shop.customers, and not {table!r}."
        )
    return f"{'source' if len(parts) == 2 else 'ref'}({', '.join(map(repr, parts))})"


def to_dbt(select_from: Callable[[str], str], relation: str, sql: Dialect) -> str:
    """A model that compiles to what `select_from` writes for a table, with `relation` as that table."""
    # Random, so that no label can be taken for it.
    stand_in = uuid4().hex
    text = _JINJA.sub(lambda found: "{{ " + repr(found[0]) + " }}", select_from(stand_in))
    return text.replace(sql.quote(stand_in), "{{ " + relation + " }}")
