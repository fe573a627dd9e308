"""Dividing a written rule into the terms of its AND, and telling which of them typed conditions can hold."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from rulewood.databases import locked_session
from rulewood.rules.expression import WHOLE_TYPES

_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END)
_EXACT_INTEGER = 2**53
# Every number of this many digits has a double of its own.
_EXACT_DIGITS = 15


def and_terms(text: str) -> list[str]:
    """The terms in the author's own words: a tree that is written out again may not mean the same."""
    try:
        tokens = sqlglot.tokenize(text, read="duckdb")
    except sqlglot.errors.SqlglotError:
        return [text]
    return [text[term[0].start : term[-1].end + 1] for term in _terms(tokens)] if tokens else [text]


def _terms(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    depth, in_between = 0, False
    outermost, cuts = [], []
    for place, token in enumerate(tokens):
        kind = token.token_type
        depth -= kind in _CLOSING
        if depth == 0:
            outermost.append(kind)
            if kind is TokenType.AND and not in_between:
                cuts.append(place)
            in_between = kind is TokenType.BETWEEN or (in_between and kind is not TokenType.AND)
        depth += kind in _OPENING
    parts = [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]
    if outermost == [TokenType.L_PAREN, TokenType.R_PAREN] and len(tokens) > 2:
        yield from _terms(tokens[1:-1])
    elif depth or not cuts or TokenType.OR in outermost or not all(parts):
        yield tokens
    else:
        for part in parts:
            yield from _terms(part)


def compares_as_doubles_do(term: exp.Expr, sql_type: str) -> bool:
    """Whether DuckDB reads the constants of a term on one column as `parsing` does, which takes no heed of types."""
    if sql_type == "VARCHAR":
        return True
    if sql_type not in (*WHOLE_TYPES, "DOUBLE", "BOOLEAN"):
        return False
    casts = [each for each in term.find_all(exp.Cast) if isinstance(each.this, exp.Column)]
    as_text = any(each.to.is_type("TEXT", "VARCHAR") for each in casts)
    if as_text and sql_type not in WHOLE_TYPES:
        return False
    constants = [each for each in term.find_all(exp.Literal) if not _is_our_guard(each)]
    if sql_type == "DOUBLE" or (casts and not as_text):
        return all(map(_is_the_nearest_double, constants))
    is_a_list = not term.find(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
    if all(_is_whole(each.name) for each in constants) and is_a_list:
        return True
    # Text is rounded to the column's type, and a decimal is compared exactly.
    return not as_text and all(
        not has_many_digits(each.name)
        and (_is_whole(each.name) or (not each.is_string and abs(float(each.name)) < _EXACT_INTEGER))
        for each in constants
    )


def _is_our_guard(constant: exp.Literal) -> bool:
    return constant.is_string and constant.name in ("NaN", "FLOAT", "DOUBLE")


def _is_whole(text: str) -> bool:
    digits = text.removeprefix("-")
    return digits.isascii() and digits.isdecimal() and (text == "0" or not digits.startswith("0"))


def has_many_digits(number: str) -> bool:
    """Whether a double may stand for other numbers of this length too."""
    return sum(map(str.isdecimal, number.lower().partition("e")[0])) > _EXACT_DIGITS


def _is_the_nearest_double(constant: exp.Literal) -> bool:
    text = constant.name
    if constant.is_string or not has_many_digits(text) or "e" in text.lower():
        return True
    return int(text) <= _EXACT_INTEGER if text.isdecimal() else _decimal_as_double(text) == float(text)


@lru_cache(maxsize=4096)
def _decimal_as_double(number: str) -> float:
    """DuckDB takes a long number for a DECIMAL, and may round that to the next double but one."""
    with locked_session() as session:
        ((double,),) = session.execute(f"SELECT CAST({number} AS DOUBLE)").fetchall()
    return float(double)
