"""Which columns some SQL names, told from its text so that no parser need be loaded."""

import re
from collections.abc import Iterable


def named_columns(sql: str, names: Iterable[str]) -> list[str]:
    """Pick the `names` that occur in some SQL as whole words, in any letter case. A label may pass for one."""
    text = sql.lower()
    words = ((name, name.lower().replace('"', '""')) for name in names)
    return [
        name for name, word in words if word in text and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text)
    ]
