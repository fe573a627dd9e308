"""The `ripper` engine: rules for each class from the rarest up, as a first-match list with a default."""

import time

import numpy as np

from rulewood.arrays import Bools, Floats, Ints
from rulewood.engines.job import Job, Proposal
from rulewood.engines.rare_classes import class_factors
from rulewood.rules import Rule
from rulewood.search.covering import Covering, most_useful
from rulewood.search.data_splits import encode_features
from rulewood.search.growing import Grower, Steps
from rulewood.search.search import Search


def ripper(job: Job) -> Proposal:
    config, label = job.config, job.sample.label
    deadline = time.monotonic() + (config.budget.time_budget_s or np.inf)
    present = np.unique(label)
    # Rounded, so that the order of equal classes does not hang on the last bit of a sum.
    rarest_first = present[np.argsort(np.bincount(label, job.mass)[present].round(6), kind="stable")]
    encoding = encode_features(
        job.plain_features, job.train.columns, job.sample.positions, config.ripper.grow_thresholds, job.each
    )
    if encoding is None:
        default = Rule((), job.classes[rarest_first[-1]])
        return Proposal((default,), ordered=True, empty_reason="No column that rules may use has two values.")
    encoded, vocabulary = encoding
    search = Search(encoded, np.empty((0, 0), dtype=np.int32), config, deadline)
    found = _learn_list(job, search, rarest_first, vocabulary.awkward)
    rules = [Rule(vocabulary.conditions(steps), job.classes[code]) for steps, code in found]
    rules = _with_default(job, rules, int(rarest_first[-1]))
    reason = "No rule gets enough Train rows right to be kept." if len(rules) == 1 else None
    return Proposal(tuple(rules), ordered=True, stopped=search.stopped, empty_reason=reason)


def _learn_list(job: Job, search: Search, rarest_first: Ints, awkward: Bools) -> list[tuple[Steps, int]]:
    label, rows, left = job.sample.label, _unweighted_rows(job), search.all_rows
    most = max(job.config.max_rules - 1, 1)  # The default counts as one of the rules.
    mass = job.mass * class_factors(job)[label]
    mass *= job.mass.sum() / mass.sum()
    found: list[tuple[Steps, int]] = []
    for code in rarest_first[:-1].tolist():
        grower = Grower(search, label == code, mass, rows, len(rarest_first), awkward)
        for steps in Covering(grower, left, most).run():
            found.append((steps, code))
            left = left & ~search.bitset(steps)
    if len(found) <= most:
        return found
    # Cutting the list short would leave the commoner classes, which come last, without a rule.
    fires = np.array([*(search.mask(steps) for steps, _ in found), np.ones(len(label), dtype=np.bool_)])
    predicted = np.array([*(code for _, code in found), rarest_first[-1]])
    return [found[place] for place in most_useful(fires, predicted, label, mass, most)]


def _unweighted_rows(job: Job) -> Floats:
    """How many Train rows each search row stands for, whatever their weights."""
    weight, label = job.truth.weight, job.sample.label
    counted = job.truth.labelled if weight is None else job.truth.labelled & (weight > 0)
    return np.asarray(np.bincount(job.outcome[counted])[label] / np.bincount(label)[label])


def _with_default(job: Job, rules: list[Rule], commonest: int) -> list[Rule]:
    """The rules that decide `min_support` of all the Train rows, then the commonest class of the rest."""
    kept, left = [], job.truth.labelled.copy()
    for rule in rules:
        decided = job.fires([rule])[:, 0] & left
        if np.count_nonzero(decided) >= job.config.acceptance.min_support:
            kept.append(rule)
            left &= ~decided
    weight = None if job.truth.weight is None else job.truth.weight[left]
    rest = np.bincount(job.outcome[left], weight, len(job.classes))
    return [*kept, Rule((), job.classes[commonest if rest[commonest] == rest.max() else rest.argmax()])]
