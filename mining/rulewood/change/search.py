"""Kind `change`: from an engine's rules for both directions to the segments that each tell something new."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from rulewood.arrays import Ints
from rulewood.change.entities import Clumps
from rulewood.change.pockets import pocket_rules
from rulewood.change.segments import Direction, Segment, deviance
from rulewood.config import Engine, RulesConfig, Value
from rulewood.engines import run_engine
from rulewood.engines.job import Job, Proposal
from rulewood.frames.features import Feature
from rulewood.rules import Label, Rule
from rulewood.rules.shares import GREW

# In deviance beyond chance. Once a segment has grown all others have shrunk, and the check rows would confirm that.
_LEAST_EVIDENCE, _LEAST_LATER_EVIDENCE = 3.0, 8.0
_SAME_ROWS = 0.5
_LEAST_SEARCH_ROWS = 10_000


def search_config(config: RulesConfig, labels: Ints) -> RulesConfig:
    """Search a sample that suits the smaller table, without smoothing, which takes a small segment for noise."""
    rows = min(config.growth.max_search_rows, max(_LEAST_SEARCH_ROWS, 20 * int(np.bincount(labels).min())))
    growth = config.growth.model_copy(update={"smooth": False, "max_search_rows": rows})
    return config.model_copy(update={"growth": growth})


def changed_segments(engine: Engine, jobs: Mapping[Label, Job], clumps: Clumps) -> dict[Label, Proposal]:
    """Search each direction, and keep a segment only if the more telling ones, of either, do not explain it."""
    found = {label: run_engine(engine, _with_gates(job, engine)) for label, job in jobs.items()}
    directions = {label: Direction(job, clumps) for label, job in jobs.items()}
    candidates = [each for label in jobs for each in _polished(found[label].rules, directions[label])]
    _, cells = _distinct(candidates, jobs[GREW])
    for label, job in jobs.items():
        if not job.config.exact_bounds:
            candidates += _polished(pocket_rules(job, job.features, cells), directions[label])
            # An attack shows in many histories too, but far more rows can confirm it in its own columns.
            if len(plain := _least_tied(job.features, clumps)) < len(job.features):
                candidates += _polished(pocket_rules(job, plain, np.zeros_like(cells)), directions[label])
    kept, _ = _distinct(candidates, jobs[GREW])

    def proposal(direction: Label) -> Proposal:
        rules = tuple(each.rule for each in kept if each.rule.target_class == direction)
        beyond = "the segments listed explain" if kept else "chance explains"
        return Proposal(
            rules[: jobs[direction].config.most_rules(engine)],
            ordered=False,
            stopped=found[direction].stopped,
            empty_reason=None if rules else f"No segment {direction} more than {beyond}.",
        )

    return {direction: proposal(direction) for direction in jobs}


def _least_tied(features: Sequence[Feature], clumps: Clumps) -> list[Feature]:
    fewest = min(len(clumps.ties[each.name]) for each in features)
    return [each for each in features if len(clumps.ties[each.name]) == fewest]


def _with_gates(job: Job, engine: Engine) -> Job:
    """`min_lift` is the least factor between two shares. The precision that it comes to depends on the sizes."""
    config, base = job.config, float((job.outcome == 1).mean())
    factor = config.acceptance.min_lift
    lift = factor / (factor * base + 1 - base)
    gates = config.acceptance.model_copy(update={"min_lift": lift})
    value = Value(precision_floor=lift * base or None) if engine == "sequential" else config.value
    return job.with_config(config.model_copy(update={"acceptance": gates, "value": value}))


def _polished(rules: Sequence[Rule], direction: Direction) -> list[Segment]:
    bare = (Rule(rule.conditions, rule.target_class) for rule in rules if rule.conditions)
    segments = (Segment(rule, direction).polished() for rule in bare)
    return list({each.rule.conditions: each for each in segments}.values())


def _distinct(candidates: Sequence[Segment], job: Job) -> tuple[list[Segment], Ints]:
    """Take segments from the most telling down. Also numbers the cells of rows that those taken treat alike."""
    kept: list[Segment] = []
    cells = np.zeros(len(job.outcome), dtype=np.intp)
    for new in sorted((each for each in candidates if each.evidence > 0), key=Segment.interest, reverse=True):
        evidence, factor = _change_within(new, cells)
        is_clear = new.direction.beyond_chance(new.rule, evidence) > (
            _LEAST_LATER_EVIDENCE if kept else _LEAST_EVIDENCE
        )
        if (
            is_clear
            and factor >= job.config.acceptance.min_lift
            and not any(_restates(new, old) for old in kept)
        ):
            kept.append(new)
            cells = np.unique(2 * cells + new.fired, return_inverse=True)[1]
    return kept, cells


def _change_within(segment: Segment, cells: Ints) -> tuple[float, float]:
    """The deviance and the factor of a segment's change, among rows that the earlier segments treat alike."""
    own = segment.direction.own
    rows, hits, inside, inside_hits = (
        np.bincount(cells, chosen) for chosen in (None, own, segment.fired, segment.fired & own)
    )
    rate = hits / rows
    evidence = deviance(inside_hits, inside, rate) + deviance(hits - inside_hits, rows - inside, rate)
    # Mantel and Haenszel's ratio of shares.
    more, less = inside_hits @ (1 - rate), (inside - inside_hits) @ rate
    return float(np.sign(inside_hits - inside * rate) @ evidence), float(more / less) if less else math.inf


def _restates(new: Segment, old: Segment) -> bool:
    """Whether a segment is much the rows of another, or in the other direction, much the rows outside it."""
    old_rows = old.fired if new.rule.target_class == old.rule.target_class else ~old.fired
    both = np.count_nonzero(new.fired & old_rows)
    if set(new.rule.columns) != set(old.rule.columns):
        return bool(old_rows is old.fired and both >= _SAME_ROWS * np.count_nonzero(new.fired | old_rows))
    # On the same columns, a wider or narrower segment of the same direction only moves a bound.
    sizes = (old_rows.sum(), new.fired.sum()) if old_rows is old.fired else (old_rows.sum(),)
    return bool(both >= _SAME_ROWS * min(sizes))
