"""The error that users are meant to read."""

import difflib
from collections.abc import Iterable


class RulewoodError(ValueError):
    """Bad input. The message names the cause and the next step, and is safe to show as it is."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote a few items for a message, and count the rest."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence to append that names the nearest known name, or nothing if none is near."""
    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(wrong.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""
