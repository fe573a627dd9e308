"""Improving a rule book: old rules, retuned ones and a fresh `sequential` list compete for the same alerts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from rulewood.arrays import Bools
from rulewood.engines.improve.book import Book
from rulewood.engines.improve.retuning import Retuner, as_retuning
from rulewood.engines.improve.selection import Candidate, Ledger, Selection
from rulewood.engines.job import Job, NothingToSearch, Proposal
from rulewood.engines.limits import LimitsUnmet
from rulewood.engines.sequential.engine import cost_share, run_sequential
from rulewood.rules import Rule, RuleSet
from rulewood.rules.ruleset import StopReason
from rulewood.scoring.weak_alerts import weak_below

DEFAULT_MOST_RULES = 10
# An old rule stays for this share of one catch, so one catch of its own is always enough.
_COST_OF_KEEPING = 0.1
# In conditions, on top of one for each that is new or moved.
_COST_OF_RETUNING, _COST_OF_ADDING = 0.5, 1.0
# Prices of an alert, as shares of what the book's alerts bring on average.
_PRICES = (0.35, 0.55, 0.75, 0.95)
_RETUNING_PRICES = (0.0, 0.5, 0.8)
_MOST_RETUNED = 40
# A longer book is searched from fewer starts, since building it up again rule by rule takes long.
_LONG_BOOK = 40
# The default ceiling gives way where it loses this share of the old book's worth, or of a longer new one's.
_BEARABLE_LOSS, _BEARABLE_SHORTFALL = 0.02, 0.1
_NAME_CHARS = 40

Chosen = list[Candidate]


def improve_book(job: Job, base: RuleSet) -> Proposal:
    """Propose a better book, with no more Train alerts than `base` has, or than the budget if there is one."""
    book = Book(job, base)
    weight = job.truth.full_weight
    if not job.config.value.budgets:
        job = _with_budget(job, float(weight @ book.flagged))
    if not job.limits.allow_rows(book.fixed) and not job.limits.least_precision:
        raise LimitsUnmet(
            f"The locked rules alone break {job.limits.text}. Raise the budget, or unlock some of them."
        )
    search = _Search(job, book)
    chosen = search.best()
    if not job.limits.allow_rows(book.flags(chosen)):
        raise LimitsUnmet(f"No book with these locked rules was found within {job.limits.text}.")
    rules, origins = _in_order(base, chosen)
    reason = None if rules else "No rule of the book earns its place on Train, and no better one was found."
    return Proposal(rules, base.ordered, search.stopped, reason, origins=origins)


def _with_budget(job: Job, weight: float) -> Job:
    """The job with one budget, of so much weight."""
    # A budget of 1 would be a count, and one of 0 is none.
    share = min(max(weight / job.limits.total, 1e-15), 1 - 1e-15)
    only = {**dict.fromkeys(job.config.value.budgets), "alert_budget": share}
    return job.with_value(job.config.value.model_copy(update=only))


class _Search:
    def __init__(self, job: Job, book: Book) -> None:
        self._job, self._book = job, book
        self.stopped: StopReason | None = None
        weight, hits = job.truth.full_weight, book.hit_weight
        self._unit = float(weight.sum() / np.count_nonzero(weight))
        worth_of_hits = float(np.maximum(book.observed, 0).sum())
        self._keep_cost = _COST_OF_KEEPING * (worth_of_hits / max(int(np.count_nonzero(hits)), 1) or 1.0)
        self._old = [Candidate(book.rules[n], rows, self._keep_cost, n) for n, rows in book.rows.items()]
        self._change_cost = self._keep_cost
        """Of one condition. It is set once the fresh rules show how much there is to gain."""
        self._by_labels = Ledger(book.observed, weight, hits)
        # Where flagging is free, an alert still must not be weak.
        pays_per_row = job.seeks_value and job.config.value.cost_per_fp
        self._least_price = (
            0.0 if pays_per_row else weak_below(self._mean(book.flagged), self._mean(~book.flagged))
        )

    def _mean(self, rows: Bools) -> float:
        """What flagging one of these Train rows brings on average."""
        weight = float(self._job.truth.full_weight @ rows)
        return float(self._book.observed @ rows) / weight if weight else 0.0

    def best(self) -> Chosen:
        job, book = self._job, self._book
        most = job.config.max_rules
        pruned = self._select(self._old, self._by_labels, [self._old], most or len(self._old), [0.0])
        try:
            ledger, fresh = book.ledger(), self._fresh()
        except NothingToSearch:
            return pruned
        short = self._within(most or DEFAULT_MOST_RULES, pruned, fresh, ledger)
        if most:
            return pruned if self._loses(short, pruned, _BEARABLE_LOSS) else short
        if len(short) < DEFAULT_MOST_RULES and not self._loses(short, pruned, _BEARABLE_LOSS):
            return short
        long = self._within(len(pruned) + len(fresh), pruned, fresh, ledger)
        if not self._loses(short, pruned, _BEARABLE_LOSS):
            # Only old rules can be a reason to go past the ceiling.
            old = [each for each in long if each.origin is not None]
            is_gutted = len(old) > DEFAULT_MOST_RULES and self._loses(short, long, _BEARABLE_SHORTFALL)
            return long if is_gutted else short
        return pruned if self._loses(long, pruned, _BEARABLE_LOSS) else long

    def _loses(self, chosen: Chosen, other: Chosen, share: float) -> bool:
        return self._book.clearly_beats(self._book.flags(other), self._book.flags(chosen), share)

    def _within(self, most: int, pruned: Chosen, fresh: Chosen, ledger: Ledger) -> Chosen:
        """The best set of at most so many rules: of old rules alone, unless changing more is clearly better."""
        prices = [self._least_price, *self._prices(_PRICES, pruned + fresh)]
        kept = self._select(self._old, self._by_labels, [pruned], most, prices[:1])
        is_long = len(kept) > _LONG_BOOK
        prices = prices[::2] if is_long else prices
        pool = [*self._old, *fresh, *self._as_retunings(fresh)]
        mixed = self._select(pool, ledger, [kept] if is_long else [pruned, fresh], most, prices)
        for context in (kept, mixed):
            pool += self._retuned(context, self._prices(_RETUNING_PRICES, mixed))
        mixed = self._select(pool, ledger, [kept, mixed], most, prices)
        is_needed = self._loses(kept, pruned, _BEARABLE_LOSS) and not self._loses(
            mixed, pruned, _BEARABLE_LOSS
        )
        return mixed if is_needed or self._loses(kept, mixed, 0.0) else kept

    def _select(
        self, pool: Chosen, ledger: Ledger, starts: Sequence[Chosen], most: int, prices: Sequence[float]
    ) -> Chosen:
        if not pool:
            return []
        place = {each: n for n, each in enumerate(pool)}
        selection = Selection(pool, ledger, self._job.limits, self._book.fixed)
        return [
            pool[n] for n in selection.best([[place[c] for c in start] for start in starts], most, prices)
        ]

    def _prices(self, shares: Sequence[float], chosen: Chosen) -> list[float]:
        mean = self._mean(self._book.flags(chosen) & ~self._book.fixed)
        return sorted({max(share * mean, self._least_price) for share in shares})

    def _fresh(self) -> Chosen:
        job, book = self._job, self._book
        if book.fixed_rules.rules:
            room = job.limits.most_share_with(book.flagged) * job.limits.total
            job = _with_budget(job, room - float(job.truth.full_weight @ book.fixed))
            job = job.on_top_of(book.fixed_rules)
        try:
            proposal = run_sequential(job)
        except NothingToSearch:
            proposal = Proposal((), ordered=True)
        self.stopped = proposal.stopped
        rules = [
            replace(rule, conditions=tuple(map(job.readable, rule.conditions))) for rule in proposal.rules
        ]
        found = [Candidate(rule, book.rows_of(rule, None), 0.0) for rule in rules]
        flagged = book.flagged | book.flags(found)
        catches = float(book.hit_weight @ flagged) / self._unit
        worth = float(np.maximum(book.observed, 0) @ flagged) or self._keep_cost
        self._change_cost = worth * cost_share(job, catches + 1)
        return [
            replace(
                each, cost=self._keep_cost + self._change_cost * (_COST_OF_ADDING + len(each.rule.conditions))
            )
            for each in found
        ]

    def _retuned(self, context: Chosen, prices: Sequence[float]) -> Iterator[Candidate]:
        """Versions of the largest old rules, each fitted to the rows that the rest of `context` leaves."""
        book, retuner = self._book, Retuner(self._job, self._change_cost / self._unit)
        large = [each for each in self._old if len(each.rows) >= self._job.config.acceptance.min_support]
        for old in sorted(large, key=lambda each: -len(each.rows))[:_MOST_RETUNED]:
            assert old.origin is not None
            others = book.flags([each for each in context if each.origin != old.origin])
            at_stake = book.open_to(old.origin) & ~others
            versions = {
                rule.conditions: rule
                for price in prices
                for rule in retuner.versions(old.rule, at_stake, price, may_widen=book.may_widen(old.origin))
            }
            yield from (self._version_of(old, rule) for rule in versions.values())

    def _as_retunings(self, fresh: Chosen) -> Iterator[Candidate]:
        """A fresh rule that is an old one with other bounds is a smaller change under the old name."""
        for new in fresh:
            for old in self._old:
                assert old.origin is not None
                rule = as_retuning(old.rule, new.rule, may_widen=self._book.may_widen(old.origin))
                if rule and np.isin(old.rows, new.rows).any():
                    yield self._version_of(old, rule)

    def _version_of(self, old: Candidate, rule: Rule) -> Candidate:
        changed = max(len(set(rule.conditions) - set(old.rule.conditions)), 1)
        cost = self._keep_cost + self._change_cost * (_COST_OF_RETUNING + changed)
        return Candidate(rule, self._book.rows_of(rule, old.origin), cost, old.origin)


def _in_order(base: RuleSet, chosen: Chosen) -> tuple[tuple[Rule, ...], tuple[int | None, ...]]:
    """The rules, and their places in the old book. Old rules keep their order, and added ones come last."""
    staying = {n: rule for n, rule in enumerate(base) if rule.exempts or rule.locked}
    staying |= {each.origin: each.rule for each in chosen if each.origin is not None}
    rules = [replace(staying[n], alternatives=()) for n in sorted(staying)]
    taken = {rule.name.casefold() for rule in base if rule.name}
    # Nobody has seen an added rule at work yet, so it never gets a harsher action.
    action = next((rule.action for rule in base if rule.action == "review"), None)
    for each in sorted((each for each in chosen if each.origin is None), key=lambda each: -len(each.rows)):
        name = _free_name(each.rule, taken)
        taken.add(name)
        rules.append(replace(each.rule, name=name, action=action))
    return tuple(rules), (*sorted(staying), *[None] * (len(rules) - len(staying)))


def _free_name(rule: Rule, taken: set[str]) -> str:
    """Name a rule after its first two columns, or the first alone if both are too long. No name is cut."""
    stems = (
        "_".join(re.findall(r"[^\W_]+", " ".join(["new", *rule.columns[:n]]).casefold())) for n in (2, 1)
    )
    stem = next((each for each in stems if len(each) <= _NAME_CHARS), "new_rule")
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(name for name in names if name not in taken)
