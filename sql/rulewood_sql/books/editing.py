"""Putting a book's next version together from sets, written rules and edits."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from rulewood.config import Value
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood.rules import Label, Rule, RuleSet
from rulewood.rules.rule import ALLOW
from rulewood_sql.books.evidence import Evidence
from rulewood_sql.books.judging import VERDICT_FIELDS
from rulewood_sql.books.language import read_rule
from rulewood_sql.books.sets import fitted
from rulewood_sql.sqltext.predicates import predicate
from rulewood_sql.store.book_files import conditions_text
from rulewood_sql.store.book_records import BookRule, MinedVerdict, WrittenRule, lasting_name
from rulewood_sql.store.model import StoredModel

MAX_RULES = 5_000
MAX_NAME_CHARS = 200

# Each of the first bad rules gets a line. Those after them are named, as far as an answer has room.
_MOST_EXPLAINED = 40
_REASON_CHARS = 300


@dataclass(frozen=True)
class Draft:
    """A rule on its way into a book."""

    name: str
    where: str
    action: str | None = None
    locked: bool = False
    conditions: str = ""
    """As JSON. Empty until `where` is read."""
    reads_as_mined: bool = False
    read_for: str = ""
    mined: MinedVerdict | None = None
    rule_id: str = ""
    """In the set that it is taken from."""
    problem: str = ""

    @classmethod
    def of(cls, stored: BookRule) -> "Draft":
        return cls(**{name: cell for name, cell in stored if name not in ("target_class", "value")})


def drafts_of(model: StoredModel, ruleset: RuleSet, *, was_mined_here: bool) -> list[Draft]:
    """Turn a set into rules that flag the same rows. Those mined for this model bring their verdicts."""
    if ruleset.describes:
        raise RulewoodError(
            f"The set {ruleset.ruleset_id} only describes rows, and a book predicts the label."
        )
    if ruleset.covers_all_classes:
        raise RulewoodError(
            f"The set {ruleset.ruleset_id} is a list over all classes, and a book flags one class. Take a set "
            "that was mined for one class."
        )
    names = model.record.renamed_columns
    unjudged = MinedVerdict(
        content_id=model.entry.content_id,
        weight_column=ruleset.config.value.weight_column,
        batch=ruleset.scope.batch if ruleset.scope else "",
    )
    if ruleset.shape == "scorecard" and ruleset.rules:
        terms = (f"CASE WHEN {predicate(r, column_names=names)} THEN {r.points} ELSE 0 END" for r in ruleset)
        where = f"{' + '.join(terms)} >= {ruleset.score_cutoff}"
        has_seen_test = ruleset.holdout_basis == "split_model_may_have_seen"
        name = lasting_name(where).replace("rule", "scorecard")
        return [Draft(name, where, mined=unjudged if has_seen_test or unjudged.batch else None)]

    def draft(position: int, rule: Rule) -> Draft:
        where = rule.where or predicate(rule, column_names=names)
        rule_id = model.entry.rule_id(ruleset.ruleset_id, position)
        made = Draft(rule.name or lasting_name(where), where, rule.action, rule.locked, rule_id=rule_id)
        if rule.where and not rule.reads_as_mined:
            return made
        verdict = unjudged.model_copy(update={name: getattr(rule, name) for name in VERDICT_FIELDS})
        # A rule that has been in a book may have been picked after a look at Test, so the ledger judges it.
        mined = verdict if was_mined_here and not rule.where else None
        return replace(made, conditions=conditions_text(rule.conditions), reads_as_mined=True, mined=mined)

    return [draft(position, rule) for position, rule in enumerate(ruleset) if rule.conditions]


def combined(drafts: Iterable[Draft]) -> tuple[list[Draft], list[str]]:
    """Take a rule that comes twice once, and tell apart other rules of one name. Also returns notes."""
    by_name: dict[str, Draft] = {}
    renamed = []
    for draft in drafts:
        held = by_name.get(draft.name.casefold())
        if held is None or (held.where, held.action) != (draft.where, draft.action):
            name = free_name(draft.name, by_name)
            by_name[name.casefold()] = replace(draft, name=name)
            renamed += [name] if held else []
    notes = [f"Rules whose names were taken are now {listing(renamed, 5)}."] if renamed else []
    return list(by_name.values()), notes


def free_name(name: str, taken: Mapping[str, object]) -> str:
    """`taken` has the names in use, case-folded."""
    free, number = name, 1
    while free.casefold() in taken:
        free = f"{name}_{(number := number + 1)}"
    return free


def with_written(base: Sequence[Draft], given: Sequence[Any], earlier: Sequence[BookRule]) -> list[Draft]:
    """Change the rules of `base` that are named, and add the others. A bad one is marked with its `problem`."""
    check_size(len(given))
    drafts = {draft.name.casefold(): draft for draft in base}
    written = [_written(each, number) for number, each in enumerate(given, 1)]
    n_named = Counter(each.name.casefold() for each in written if each.name)
    known = {stored.where: Draft.of(stored) for stored in reversed(earlier)}
    for rule in written:
        if isinstance(rule, Draft):
            drafts[free_name(rule.name, drafts).casefold()] = rule
            continue
        where, name = (rule.where or "").rstrip("; \t\r\n"), rule.name
        if not name:
            # A rule that the book has had keeps its name, unless another has taken it.
            name = known[where].name if where in known else lasting_name(where)
            held = drafts.get(name.casefold())
            is_free = name.casefold() not in n_named and (held is None or held.where == where)
            name = name if is_free else free_name(name, {**drafts, **n_named})
        draft = drafts.get(name.casefold()) or Draft(name, "")
        if where and where != draft.where:
            read = known.get(where) or Draft(name, where)
            draft = replace(read, name=draft.name, action=draft.action, locked=draft.locked)
        if rule.action is not None:
            exempts = unicodedata.normalize("NFKC", rule.action).lower().rstrip(".") == ALLOW
            draft = replace(draft, action=ALLOW if exempts else rule.action or None)
        if rule.locked is not None:
            draft = replace(draft, locked=rule.locked)
        if n_named[name.casefold()] > 1:
            draft = replace(
                draft, problem=f"{n_named[name.casefold()]} rules have this name. Give each its own."
            )
        elif not draft.where:
            draft = replace(draft, problem=f"It has no `where`.{suggestion(name, [d.name for d in base])}")
        drafts[name.casefold()] = draft
    return list(drafts.values())


def _written(given: Any, number: int) -> WrittenRule | Draft:
    """Check one item of `rules`. One of the wrong shape becomes a draft with a problem."""
    try:
        rule = WrittenRule.model_validate({"where": given} if isinstance(given, str) else given)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        return Draft(f"number {number}", "", problem=f"{problem}. A rule has name, where, action and locked.")
    for field in ("name", "action"):
        if text := getattr(rule, field):
            setattr(rule, field, text := " ".join(unicodedata.normalize("NFC", text).split()))
            if len(text) > MAX_NAME_CHARS or any(unicodedata.category(each) == "Cc" for each in text):
                problem = f"Its {field} must be printable text of at most {MAX_NAME_CHARS} characters."
                return Draft(f"number {number}", "", problem=problem)
    if not rule.name and not rule.where:
        return Draft(f"number {number}", "", problem="It has no `where`.")
    return rule


def check_size(n_rules: int) -> None:
    if n_rules > MAX_RULES:
        raise RulewoodError(
            f"A book holds up to {MAX_RULES:,} rules, not {n_rules:,}. Split it into several."
        )


def positions_of(drafts: Sequence[Draft], wanted: Sequence[str | int], argument: str) -> list[int]:
    """Find rules by name, by `rule_id`, or by their place from 1."""
    places: dict[str, int] = {}
    for keys in (range(1, len(drafts) + 1), (d.rule_id for d in drafts), (d.name for d in drafts)):
        places |= {str(key).casefold(): position for position, key in enumerate(keys) if key}
    if unknown := [each for each in wanted if str(each).casefold() not in places]:
        names = [draft.name for draft in drafts]
        raise RulewoodError(
            f"{argument} names {listing(unknown)}, which the rules do not include."
            f"{suggestion(str(unknown[0]), names)} They are {listing(names, 20)}. Nothing was stored."
        )
    return list(dict.fromkeys(places[str(each).casefold()] for each in wanted))


def cut(drafts: Sequence[Draft], keep_first: int | None, drop: Sequence[str | int]) -> list[Draft]:
    if keep_first is not None and keep_first < 1:
        raise RulewoodError(f"keep_first must be 1 or more, not {keep_first}.")
    dropped = set(positions_of(drafts, drop, "drop"))
    return [draft for position, draft in enumerate(drafts[:keep_first]) if position not in dropped]


def reordered(drafts: Sequence[Draft], order: Sequence[str | int]) -> list[Draft]:
    """Put the named rules first. The others follow in the order that they had."""
    return [
        drafts[each] for each in dict.fromkeys([*positions_of(drafts, order, "order"), *range(len(drafts))])
    ]


def checked(evidence: Evidence, drafts: Sequence[Draft], label: Label, value: Value) -> list[BookRule]:
    """Read every rule for the model, or raise one error that names all the bad ones."""
    check_size(len(drafts))
    if not drafts:
        raise RulewoodError("That leaves no rules, and a book needs one at least. Nothing was stored.")
    rules, problems = [], []
    for draft in drafts:
        try:
            rules.append(_read(evidence, draft, label, value))
        except RulewoodError as error:
            problems.append((draft.name, str(error)))
    if problems:
        raise RulewoodError(_report(problems, len(drafts)))
    return rules


def _read(evidence: Evidence, draft: Draft, label: Label, value: Value) -> BookRule:
    if draft.problem:
        raise RulewoodError(draft.problem)
    content_id = evidence.model.entry.content_id
    if not draft.conditions or draft.read_for not in ("", content_id):
        conditions = conditions_text(read_rule(evidence, draft.where))
        draft = replace(draft, conditions=conditions, read_for=content_id)
    stored = BookRule.model_validate(vars(draft) | {"target_class": label, "value": value})
    if not stored.read_for:
        fitted(evidence, stored)
    return stored


def _report(problems: Sequence[tuple[str, str]], n_rules: int) -> str:
    by_reason: dict[str, list[str]] = {}
    for name, reason in problems:
        by_reason.setdefault(reason, []).append(name)
    reasons = list(by_reason.items())
    lines = [f"Nothing was stored, as {len(problems):,} of {n_rules:,} rules cannot be used."]
    for number, (reason, names) in enumerate(reasons[:_MOST_EXPLAINED]):
        # The first says in full what a rule may be, which the others would repeat.
        is_cut = number > 0 and len(reason) > _REASON_CHARS
        lines.append(f"- {listing(names, 100)}: {f'{reason[:_REASON_CHARS]}...' if is_cut else reason}")
    if rest := [name for _, names in reasons[_MOST_EXPLAINED:] for name in names]:
        lines.append(f"- Also {listing(rest, 500)}.")
    return "\n".join(lines)
