"""How an exported module converts cells. Each function that it needs is copied into it."""

from typing import Any


def _read_label(cell: Any, spaces: str = "", kept: Any = (), missing: Any = (), spellings: Any = None) -> Any:
    if not isinstance(cell, str):
        # A loader has guessed a type for the column.
        cell = str(cell).lower().removesuffix(".0")
    if cell in kept:
        return cell
    text = cell.strip(spaces)
    return None if text in missing else (spellings or {}).get(text, text)


def _read_number(
    cell: Any,
    spaces: str = " ",
    missing: Any = (),
    zeros: Any = (),
    replacements: Any = (),
    minus_last: bool = False,
    percent: bool = False,
    needs_text: bool = False,
) -> Any:
    if not isinstance(cell, str):
        if needs_text:
            raise ValueError(f"{cell!r} is given where a point sets off thousands. Pass the cell as text.")
        return cell
    text = cell.strip(spaces)
    if not text or text in missing:
        return None
    if text in zeros:
        return 0
    for old, new in replacements:
        text = text.replace(old, new)
    if minus_last and text.endswith("-"):
        text = "-" + text[:-1]
    return float(text + "e-2" if percent else text)


def _read_boolean(cell: Any, spaces: str = " ") -> Any:
    text = str(cell).strip(spaces).lower()
    return 1 if text in ("true", "1", "1.0") else 0 if text in ("false", "0", "0.0") else None


def _read_duration(cell: Any) -> Any:
    if not hasattr(cell, "days"):
        return cell
    return ((cell.days * 86_400 + cell.seconds) * 10**6 + cell.microseconds) / 864e8


def _read_time(cell: Any, spaces: str = " ", missing: Any = ()) -> Any:
    return None if isinstance(cell, str) and cell.strip(spaces) in missing else cell
