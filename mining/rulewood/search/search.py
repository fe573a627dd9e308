"""One search: its rows and literals, its budgets, and the step that every engine is built from."""

import copy
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Bools, Floats, Ints
from rulewood.config import RulesConfig
from rulewood.rules.ruleset import StopReason
from rulewood.search import kernels
from rulewood.search.kernels import MASS_BITS, Bitset, Counted, Encoded, Goal
from rulewood.search.pool import BARRED, NO_LITERAL, Literals

Segments = NDArray[np.uint8]

_PATHS_SCREENED = 24
# Histograms of one or two segments serve a whole search. Those of more serve one goal, and should stay in the cache.
_COUNTED_BYTES, _MOST_COUNTED, _FEWEST_COUNTED = 1 << 23, 509, 7
_SKETCH_WORDS = 32


@dataclass(frozen=True)
class Found:
    literals: Literals
    score: float
    place: int
    """Where it belongs in a list."""


@dataclass(frozen=True, eq=False)
class Amounts:
    """A gain and a mass per row, in the kernels' form."""

    packed: Ints
    gain_unit: float
    mass_unit: float

    @classmethod
    def of(cls, gain: Floats, mass: Floats) -> "Amounts":
        # Units are chosen so that the sum over all rows, with every rounding upwards, fits its half of the word.
        room = 2.0 ** (MASS_BITS - 1) - len(gain) - 1
        gain_unit, mass_unit = float(np.abs(gain).sum()) / room or 1.0, float(mass.sum()) / room or 1.0
        return cls(kernels.pack(gain, mass, gain_unit, mass_unit), gain_unit, mass_unit)

    def unpack(self, sums: Any) -> tuple[Any, Any]:
        """The gain and the mass of a packed sum, or of an array of them."""
        return (sums >> MASS_BITS) * self.gain_unit, (sums & ((1 << MASS_BITS) - 1)) * self.mass_unit


class Search:
    def __init__(self, encoded: Encoded, paths: Ints, config: RulesConfig, deadline: float) -> None:
        self.encoded, self.config = encoded, config
        self.n_rows = len(encoded.bins)
        self.all_rows = as_bitset(np.ones(self.n_rows, dtype=np.bool_))
        self.rng = np.random.default_rng(config.growth.seed)
        self.stopped: StopReason | None = None
        self._deadline = deadline
        self._counted: tuple[Goal, Counted] | None = None
        # An interval takes two literals, and a set narrowed by others may take more.
        self._slots = 2 * config.max_conditions
        self._one_segment = np.zeros(self.n_rows, dtype=np.uint8)
        most = config.budget.max_candidates
        if not len(paths):
            # None of the model's paths may be usable, so single literals are the starts.
            paths = np.arange(len(encoded.axis), dtype=np.int32)[:, None]
        self._paths = paths[: None if most is None else max(most // 2, 1)]
        self._held: set[Literals] = set()
        self._allowed: Bools | None = None

    def only(self, allowed: Bools) -> "Search":
        """The same search, with the same budgets and random numbers, among the allowed literals alone."""
        narrowed = copy.copy(self)
        narrowed._allowed, narrowed._counted = allowed, None
        narrowed.encoded = self.encoded._replace(cost=np.where(allowed, self.encoded.cost, BARRED))
        paths = -np.sort(-np.where(allowed[self._paths], self._paths, NO_LITERAL), axis=1)
        usable = paths[:, 0] != NO_LITERAL
        narrowed._paths = paths[usable] if usable.any() else paths[:1]
        return narrowed

    def allows(self, rule: Literals) -> bool:
        return self._allowed is None or bool(self._allowed[list(rule)].all())

    def has_budget(self) -> bool:
        """Whether the search may go on. If not, `stopped` says why."""
        most = self.config.budget.max_candidates
        if most is not None and len(self._paths) + len(self._held) >= most:
            self.stopped = "max_candidates"
        elif time.monotonic() > self._deadline:
            self.stopped = "time_budget"
        return self.stopped is None

    def hold(self, rules: Iterable[Literals]) -> None:
        """Count rules against `max_candidates`."""
        self._held.update(rules)

    def goal(
        self,
        kind: int,
        amounts: Amounts,
        settings: Sequence[float] | Floats,
        *,
        min_mass: float,
        condition_cost: float,
        active: Bitset | None = None,
        segments: tuple[Segments, int] | None = None,
    ) -> Goal:
        """A goal on the `active` rows. `segments` is each row's segment, and how many there are."""
        active = self.all_rows if active is None else active
        segment, n_segments = segments or (self._one_segment, 1)
        return Goal(
            kind,
            amounts.packed,
            amounts.gain_unit,
            amounts.mass_unit,
            active,
            segment,
            n_segments,
            np.array(settings, dtype=np.float64),
            # Rounding to whole units must not refuse a rule that is exactly at the limit.
            min_mass * 0.999,
            float(condition_cost),
            self.config.max_conditions,
        )

    def first_matches(self, rules: Sequence[Literals]) -> Ints:
        """Each row's first rule, or the number of rules if none covers it."""
        return kernels.first_matches(self.encoded.bitsets, self.all_rows, self.n_rows, self._padded(rules))

    def left_by(self, rules: Sequence[Literals], amounts: Amounts) -> tuple[Bitset, float, float]:
        """The rows that no rule covers, then the gain and the mass of those that one does."""
        left, sums = kernels.left_by(self.encoded.bitsets, self.all_rows, amounts.packed, self._padded(rules))
        parts = [amounts.unpack(each) for each in sums.tolist()]
        return left, sum((gain for gain, _ in parts), 0.0), sum((mass for _, mass in parts), 0.0)

    def bitset(self, literals: Literals) -> Bitset:
        covered = self.all_rows
        for literal in literals:
            covered = covered & self.encoded.bitsets[literal]
        return covered

    def mask(self, literals: Literals) -> Bools:
        return as_mask(self.bitset(literals), self.n_rows)

    def score(self, goal: Goal, rules: Sequence[Literals]) -> list[Found]:
        scores, places = kernels.score_rules(self.encoded, goal, self._padded(rules))
        return [Found(*found) for found in zip(rules, scores.tolist(), places.tolist(), strict=True)]

    def worth_without(self, goal: Goal) -> float:
        """The score of the set with no rule added: that of a rule that covers nothing and costs nothing."""
        return kernels.score_of_nothing(goal._replace(min_mass=0.0))

    def length(self, rule: Literals) -> float:
        """How many plain conditions the rule costs."""
        return sum(map(self.encoded.cost.item, rule), 0.0)

    def improve(
        self, goal: Goal, starts: Sequence[Literals], fresh: int = 0, barred_axis: int | None = None
    ) -> list[Found]:
        """Climb from each start, and from `fresh` promising paths of the model. The best comes first."""
        encoded = self.encoded
        if barred_axis is not None:
            encoded = encoded._replace(cost=np.where(encoded.axis == barred_axis, np.inf, encoded.cost))
        draws = self.rng.integers(len(self._paths), size=(fresh, _PATHS_SCREENED))
        ends = kernels.climb_from(
            encoded, goal, self._counted_for(goal), self._padded(starts), self._paths.take(draws, axis=0)
        )
        climbed: dict[Literals, Found] = {}
        for slots, score, place in zip(*(part.tolist() for part in ends), strict=True):
            literals = tuple(sorted(slots)[slots.count(NO_LITERAL) :])
            climbed[literals] = Found(literals, score, place)
        self._held.update(climbed)
        allowed = [
            found
            for found in climbed.values()
            if found.literals and found.score > kernels.REFUSED / 2 and self.allows(found.literals)
        ]
        return sorted(allowed, key=lambda found: -found.score)

    def _counted_for(self, goal: Goal) -> Counted:
        """The histograms that are kept, or none yet if they were of other amounts."""
        before, counted = self._counted or (None, None)
        if before is None or counted is None or before.n_segments != goal.n_segments:
            shape = goal.n_segments, self.encoded.n_bins + 1
            room = _COUNTED_BYTES // (8 * math.prod(shape) + self.all_rows.nbytes) * (goal.n_segments <= 2)
            entries = min(max(room, _FEWEST_COUNTED), _MOST_COUNTED)
            counted = Counted(
                np.empty((entries, len(self.all_rows)), np.uint64),
                np.empty((entries, *shape), np.int64),
                np.zeros((entries, min(len(self.all_rows), _SKETCH_WORDS)), np.uint64),
                np.zeros(entries, np.bool_),
            )
        elif before.packed is not goal.packed or before.segment is not goal.segment:
            counted.is_filled[:] = False
        self._counted = goal, counted
        return counted

    def _padded(self, rules: Sequence[Literals]) -> Ints:
        rows = [rule + (NO_LITERAL,) * (self._slots - len(rule)) for rule in rules]
        return np.array(rows, dtype=np.int32).reshape(len(rules), self._slots)


def shorter_rules(rule: Literals) -> list[Literals]:
    """The rule without each of its literals, but never empty."""
    return [rule[:skip] + rule[skip + 1 :] for skip in range(len(rule))] if len(rule) > 1 else []


def as_bitset(mask: Bools) -> Bitset:
    bitset, packed = np.zeros(-(-len(mask) // 64), np.uint64), np.packbits(mask, bitorder="little")
    bitset.view(np.uint8)[: len(packed)] = packed
    return bitset


def as_mask(bitset: Bitset, n_rows: int) -> Bools:
    return np.unpackbits(bitset.view(np.uint8), count=n_rows, bitorder="little").view(np.bool_)
