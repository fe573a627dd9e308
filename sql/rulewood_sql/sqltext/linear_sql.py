"""A linear condition's sum as SQL text, with the same operations in the same order as `Linear.values`.

It is built as text, since a syntax tree for a wide distance is slow to make and too deep to print.
"""

from collections.abc import Callable, Sequence

from rulewood.errors import RulewoodError, listing
from rulewood.rules import SQL_METRICS, Distance, Element, Linear, Shapelet, Term, Value
from rulewood_sql.sqltext.dialects import DUCKDB, Dialect
from rulewood_sql.sqltext.literals import with_exponent as _double

Quote = Callable[[str], str]

# DuckDB limits how deep an expression may be, and each + is a level.
_LONGEST_CHAIN = 64


def sum_sql(condition: Linear, quote: Quote) -> str:
    """For DuckDB, a DOUBLE that is NULL or NaN where an input is missing. `quote` spells a column's name."""
    terms = ((weight, _term(term, quote)) for weight, term in condition.terms)
    return _added([term if weight == 1 else f"{_double(weight)} * {term}" for weight, term in terms])


def plain_sum_sql(condition: Linear, quote: Quote, sql: Dialect) -> str:
    """As `sum_sql` in any dialect, when every term is a column's value."""
    terms = (
        f"{sql.double(weight)} * {sql.number.format(quote(term.columns[0]))}"
        for weight, term in condition.terms
    )
    return f"({' + '.join(terms)})"


def _term(term: Term, quote: Quote) -> str:
    match term:
        case Value():
            return _number(quote(term.column))
        case Element():
            return f"{_series(quote(term.column))}[{term.index + 1}]"
        case Shapelet():
            return _shapelet(term, _series(quote(term.column)))
        case Distance():
            return _distance(term, quote)


def _distance(term: Distance, quote: Quote) -> str:
    scaled = [
        f"(({_number(quote(name))} - {_double(origin)}) / {_double(scale)})"
        for name, origin, scale in zip(term.columns, term.origin, term.scales, strict=True)
    ]
    match term.metric:
        case "euclidean":
            return f"SQRT({_squares(scaled)})"
        case "sqeuclidean":
            return _squares(scaled)
        case "manhattan":
            return _added([f"ABS{x}" for x in scaled])
        case "chebyshev":
            # GREATEST skips a NULL, but takes NaN for the greatest of all.
            sizes = ", ".join(f"COALESCE(ABS{x}, CAST('NaN' AS DOUBLE))" for x in scaled)
            return f"GREATEST({sizes})"
        case "cosine":
            lengths = f"(SQRT({_squares(scaled)}) * {_double(term.centre_norm)})"
            product = _added([f"{x} * {_double(c)}" for x, c in zip(scaled, term.scaled_centre, strict=True)])
            return f"CASE WHEN {lengths} = 0 THEN 1e0 ELSE 1e0 - {product} / {lengths} END"
    raise RulewoodError(f"The metric {term.metric!r} has no SQL form. Use one of {listing(SQL_METRICS)}.")


def _shapelet(term: Shapelet, series: str) -> str:
    """A stretch with a gap gives NULL or NaN, and LIST_MIN prefers any number to both."""
    squares = _squares([f"(s[i + {at}] - {_double(x)})" for at, x in enumerate(term.pattern, 1)])
    least = f"LIST_MIN(LIST_TRANSFORM(RANGE(LEN(s) - {len(term.pattern) - 1}), LAMBDA i: {squares}))"
    # The outer list names the series, so that it is cast once.
    return f"SQRT(LIST_TRANSFORM([{series}], LAMBDA s: {least})[1])"


def _squares(parts: Sequence[str]) -> str:
    return _added([f"{x} * {x}" for x in parts])


def _added(parts: Sequence[str]) -> str:
    if len(parts) > _LONGEST_CHAIN:
        return f"LIST_REDUCE([{', '.join(parts)}], LAMBDA a, b: a + b)"
    return f"({' + '.join(parts)})"


def _number(column: str) -> str:
    return DUCKDB.number.format(column)


def _series(column: str) -> str:
    return f"TRY_CAST({column} AS DOUBLE[])"
