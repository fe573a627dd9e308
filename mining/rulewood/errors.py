"""The error that users are meant to read."""

import difflib
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Keyword(NamedTuple):
    """A keyword argument that an error tells the user to pass, named as in Python."""

    name: str
    value: object = True

    def __str__(self) -> str:
        return f"{self.name}={self.value!r}"


class RulewoodError(ValueError):
    """Bad input. The message names the cause and the next step, and is safe to show. It is a `ValueError`.

    Args:
        parts: The pieces of the message: text, and each `Keyword` that it tells the user to pass.

    Example:
        >>> from rulewood import RulewoodError
        >>> try:
        ...     extract_rules(None, X, y, max_rule=3)
        ... except RulewoodError as error:
        ...     print(error)
        extract_rules has no argument or setting 'max_rule'. Did you mean 'max_rules'?
    """

    def __init__(self, *parts: str | Keyword) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts

    def message(self, spell: Callable[[Keyword], str]) -> str:
        """Write the message with each argument in a caller's own terms, such as a command's option.

        Args:
            spell: A function from a `Keyword` to its text.

        Returns:
            The message.

        Example:
            >>> from rulewood.errors import Keyword, RulewoodError
            >>> RulewoodError("Pass ", Keyword("replace"), ".").message(lambda keyword: f"--{keyword.name}")
            'Pass --replace.'
        """
        return "".join(spell(part) if isinstance(part, Keyword) else part for part in self.parts)


class NotFoundError(RulewoodError):
    """There is no model or rule set of that name."""


class UnknownKeywordError(RulewoodError, TypeError):
    """A function was given a keyword that it does not take."""


class UnreadableModelError(RulewoodError):
    """The model may be sound, but its structure cannot be stated as splits on the user's columns."""


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether Python, DuckDB or a model library failed to allocate memory."""
    # By name, to import none of them. Model libraries pass on only the text of C++'s std::bad_alloc.
    kind = type(error).__name__
    if kind in ("LightGBMError", "XGBoostError", "CatBoostError"):
        return "bad_alloc" in str(error) or "bad allocation" in str(error)
    return isinstance(error, MemoryError) or kind == "OutOfMemoryException"


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote a few items for a message, and count the rest."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Write a sentence to append that names the nearest known name, or nothing if none is near."""
    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(wrong.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""
