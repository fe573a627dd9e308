"""Reading the rules in a user's file: a table, JSON or SQL."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rulewood.errors import RulewoodError, listing
from rulewood.rules import RuleSet
from rulewood_sql.books.editing import check_size
from rulewood_sql.books.sql_file import rules_in_sql
from rulewood_sql.sources.files.names import split_part, table_suffix
from rulewood_sql.sources.files.reading import read_source
from rulewood_sql.sources.files.sizes import Unreadable
from rulewood_sql.sources.files.sizes import check_size as check_bytes
from rulewood_sql.sources.files.text import TextFile

MAX_FILE_BYTES = 100_000_000

# Our CSV export puts an apostrophe before text that a spreadsheet would run.
_AGAINST_FORMULAS = re.compile("^'(?=[-=+@\uff1d\uff0b\uff0d\uff20])")
# For each field, the headers that give it, in lower case and without separators. The first that is there counts.
_HEADERS = {
    "where": "where whereclause sql rulesql sqlcondition condition conditions rulecondition predicate expression "
    "ruleexpression logic rulelogic criteria filter definition rule",
    "name": "name rulename rule ruleid id rulecode code title label",
    "action": "action ruleaction decision outcome",
    "locked": "locked lock islocked",
    "enabled": "enabled isenabled active isactive status",
}
_YES = {"true", "t", "yes", "y", "1", "1.0", "x", "on", "active", "enabled", "live", "locked"}
_NO = {"false", "f", "no", "n", "0", "0.0", "off", "inactive", "disabled", "retired", "paused", "unlocked"}


@dataclass(frozen=True)
class RulesFile:
    rules: Sequence[Any] = ()
    """As `save_rules` takes them."""
    rulesets: Sequence[RuleSet] = ()
    """From a JSON export."""
    notes: Sequence[str] = ()


def read_rules_file(named: Path) -> RulesFile:
    path, encoding = split_part(named)
    if not path.is_file():
        raise RulewoodError(f"There is no rules file {str(path)!r}. Check the path.")
    suffix = table_suffix(path.name)
    try:
        check_bytes(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        if suffix == ".sql":
            rules, notes = rules_in_sql(_text(path, encoding))
            found = RulesFile(rules, notes=notes)
        else:
            found = _from_json(_text(path, encoding)) if suffix == ".json" else _from_table(named)
    except Unreadable as error:
        raise RulewoodError(f"The rules file {path.name!r} cannot be read. {error}") from None
    if not found.rules and not found.rulesets:
        raise RulewoodError(f"The rules file {path.name!r} holds no rules.")
    return found


def _text(path: Path, encoding: str) -> str:
    lines, size = [], 0
    try:
        for line in TextFile(path, encoding).lines():
            check_bytes(size := size + len(line), MAX_FILE_BYTES, "bytes unpacked")
            lines.append(line)
    except (OSError, EOFError) as error:
        raise Unreadable(f"{error}.") from None
    return "".join(lines)


def _from_json(text: str) -> RulesFile:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"It is not JSON: {error}.") from None
    items = content if isinstance(content, list) else [content]
    if items and all(isinstance(each, dict) and {"ruleset_id", "rules"} <= each.keys() for each in items):
        return RulesFile(rulesets=[RuleSet.from_json(json.dumps(each)) for each in items])
    if isinstance(content, dict):
        items = next((each for key, each in content.items() if key.lower() == "rules"), items)
    if not isinstance(items, list) or not all(isinstance(each, dict | str) for each in items):
        raise Unreadable('Give a list of rules such as {"name": "large", "where": "amount > 500"}.')
    return _from_records([{"where": each} if isinstance(each, str) else each for each in items], ())


def _from_table(named: Path) -> RulesFile:
    source = read_source(named, "list of rules")
    check_size(len(source.frame))
    cells = source.frame.astype(object)
    return _from_records(cells.where(pd.notna(cells), "").to_dict("records"), source.notes)


def _from_records(records: Sequence[Mapping[Any, Any]], notes: Sequence[str]) -> RulesFile:
    """Find the fields among the headers, however they are spelled, and leave out rules that are switched off."""
    if not records:
        return RulesFile()
    headers = {re.sub(r"[\W_]", "", str(key).lower()): key for record in records for key in record}
    records = [{re.sub(r"[\W_]", "", str(k).lower()): v for k, v in record.items()} for record in records]
    is_export = {"rulesetid", "scorecutoff"} <= headers.keys()
    if is_export and (len({r["rulesetid"] for r in records}) > 1 or any(r["scorecutoff"] for r in records)):
        raise Unreadable(
            "It holds several sets, or a scorecard. Export one set as json, or use from_ruleset."
        )
    columns: dict[str, str] = {}
    for field, spellings in _HEADERS.items():
        if found := [each for each in spellings.split() if each in headers and each not in columns.values()]:
            columns[field] = found[0]
    if "where" not in columns:
        raise Unreadable(
            f"Name the column with the SQL 'where'. Its columns are {listing(headers.values())}."
        )
    rules, off = [], []
    for number, record in enumerate(records, 1):
        rule = {field: record[key] for field, key in columns.items() if record.get(key) is not None}
        for field in rule.keys() & {"name", "action"} if is_export else ():
            rule[field] = _AGAINST_FORMULAS.sub("", str(rule[field]))
        if "locked" in rule:
            rule["locked"] = _truth(rule["locked"], headers[columns["locked"]], number, if_blank=False)
        if "enabled" not in rule or _truth(rule.pop("enabled"), headers[columns["enabled"]], number, True):
            rules.append(rule)
        else:
            off.append(rule.get("name") or number)
    notes = [*notes, *([f"Left out, as the file switches them off: {listing(off, 5)}."] if off else [])]
    if not is_export and (unread := [name for key, name in headers.items() if key not in columns.values()]):
        notes.append(f"Not read: the columns {listing(unread, 5)}. The rules stand in the file's order.")
    return RulesFile(rules, notes=notes)


def _truth(cell: object, header: object, number: int, if_blank: bool) -> bool:
    word = str(cell).strip().lower()
    if word and word not in _YES | _NO:
        raise Unreadable(f"Rule {number} has {str(cell)[:50]!r} under {header!r}. Write true or false.")
    return word in _YES if word else if_blank
