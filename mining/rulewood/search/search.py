"""One search: its rows and literals, its budgets, and the step that every engine is built from."""

import copy
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Bools, Floats, Ints, Map
from rulewood.config import RulesConfig
from rulewood.rules.ruleset import StopReason
from rulewood.search import kernels
from rulewood.search.kernels import MASS_BITS, Bitset, Encoded, Goal
from rulewood.search.pool import BARRED, NO_LITERAL, Literals

Segments = NDArray[np.uint8]

_PATHS_SCREENED = 24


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
        gains, masses = np.rint(gain / gain_unit).astype(np.int64), np.rint(mass / mass_unit).astype(np.int64)
        return cls((gains << MASS_BITS) + masses, gain_unit, mass_unit)

    def unpack(self, sums: Ints) -> tuple[Floats, Floats]:
        return (sums >> MASS_BITS) * self.gain_unit, (sums & ((1 << MASS_BITS) - 1)) * self.mass_unit


class Search:
    def __init__(
        self, encoded: Encoded, paths: Ints, config: RulesConfig, deadline: float, each: Map = map
    ) -> None:
        self.encoded, self.config = encoded, config
        self.n_rows = len(encoded.bins)
        self.all_rows = as_bitset(np.ones(self.n_rows, dtype=np.bool_))
        self.rng = np.random.default_rng(config.growth.seed)
        self.stopped: StopReason | None = None
        self._deadline, self._each = deadline, each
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
        narrowed._allowed = allowed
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
        settings: Sequence[float],
        *,
        min_mass: float,
        condition_cost: float,
        active: Bitset | None = None,
        segments: tuple[Segments, Ints] | None = None,
    ) -> Goal:
        """A goal on the `active` rows. `segments` is each row's segment, and each segment's packed sum."""
        active = self.all_rows if active is None else active
        segment, sums = segments or (self._one_segment, np.zeros(1, np.int64))
        gains, masses = amounts.unpack(sums)
        return Goal(
            kind,
            amounts.packed,
            amounts.gain_unit,
            amounts.mass_unit,
            active,
            segment,
            gains,
            masses,
            np.array(settings, dtype=np.float64),
            # Rounding to whole units must not refuse a rule that is exactly at the limit.
            min_mass * 0.999,
            float(condition_cost),
            self.config.max_conditions,
        )

    def segments(self, amounts: Amounts, rules: Sequence[Literals]) -> tuple[Segments, Ints]:
        """Each row's first rule, and the packed sums of those segments."""
        return kernels.first_matches(self.encoded, self.all_rows, amounts.packed, self._padded(rules))

    def bitset(self, literals: Literals) -> Bitset:
        covered: Bitset = np.bitwise_and.reduce(self.encoded.bitsets[list(literals)]) & self.all_rows
        return covered

    def mask(self, literals: Literals) -> Bools:
        return as_mask(self.bitset(literals), self.n_rows)

    def score(self, goal: Goal, rules: Sequence[Literals]) -> list[Found]:
        scores, places = kernels.score_rules(self.encoded, goal, self._padded(rules))
        return [Found(*found) for found in zip(rules, scores.tolist(), places.tolist(), strict=True)]

    def worth_without(self, goal: Goal) -> float:
        """The score of the set with no rule added: that of a rule that covers nothing and costs nothing."""
        both_sides_of_a_split = (0, 1)
        return self.score(goal._replace(min_mass=0.0, condition_cost=0.0), [both_sides_of_a_split])[0].score

    def length(self, rule: Literals) -> float:
        """How many plain conditions the rule costs."""
        return float(self.encoded.cost[list(rule)].sum())

    def improve(
        self, goal: Goal, starts: Sequence[Literals], fresh: int = 0, barred_axis: int | None = None
    ) -> list[Found]:
        """Climb from each start, and from `fresh` promising paths of the model. The best comes first."""
        encoded = self.encoded
        if barred_axis is not None:
            encoded = encoded._replace(cost=np.where(encoded.axis == barred_axis, np.inf, encoded.cost))
        draws = [self.rng.integers(len(self._paths), size=_PATHS_SCREENED) for _ in range(fresh)]

        def climb(start: Literals | Ints) -> Found:
            if isinstance(start, np.ndarray):
                paths = self._paths[start]
                start = tuple(paths[kernels.score_rules(self.encoded, goal, paths)[0].argmax()].tolist())
            literals = self._padded([start])[0]
            score, place = kernels.climb(encoded, goal, literals)
            return Found(tuple(sorted(literals[literals >= 0].tolist())), score, int(place))

        climbed = {found.literals: found for found in self._each(climb, [*starts, *draws])}
        self._held.update(climbed)
        allowed = [
            found
            for found in climbed.values()
            if found.literals and found.score > kernels.REFUSED / 2 and self.allows(found.literals)
        ]
        return sorted(allowed, key=lambda found: -found.score)

    def _padded(self, rules: Sequence[Literals]) -> Ints:
        rows = [rule + (NO_LITERAL,) * (self._slots - len(rule)) for rule in rules]
        return np.array(rows, dtype=np.int32).reshape(len(rules), self._slots)


def shorter_rules(rule: Literals) -> list[Literals]:
    """The rule without each of its literals, but never empty."""
    return [rule[:skip] + rule[skip + 1 :] for skip in range(len(rule))] if len(rule) > 1 else []


def as_bitset(mask: Bools) -> Bitset:
    return np.packbits(np.pad(mask, (0, -len(mask) % 64)), bitorder="little").view(np.uint64)


def as_mask(bitset: Bitset, n_rows: int) -> Bools:
    return np.unpackbits(bitset.view(np.uint8), count=n_rows, bitorder="little").view(np.bool_)
