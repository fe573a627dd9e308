"""The `ripper` engine: rules for each class from the rarest up, as a first-match list with a default."""

import numpy as np

from rulewood.arrays import Bools, Ints
from rulewood.engines.class_weights import class_factors
from rulewood.engines.finish import class_list, finish_list, most_useful
from rulewood.engines.job import Job, Proposal
from rulewood.engines.ripper.covering import Covering
from rulewood.engines.ripper.growing import RuleGrower, Steps
from rulewood.rules import Condition, InSet, Interval, Missing, Rule
from rulewood.search.data_splits import splits_from_rows
from rulewood.search.encoding import encode
from rulewood.search.search import Search


def run_ripper(job: Job) -> Proposal:
    config, label = job.config, job.sample.label
    deadline = job.deadline()
    present = np.unique(label)
    # Rounded, so that the order of equal classes does not hang on the last bit of a sum.
    rarest_first = present[np.argsort(np.bincount(label, job.mass)[present].round(6), kind="stable")]
    pool = splits_from_rows(job.plain_features, job.search_rows, config.ripper.grow_thresholds, job.each)
    if not pool.axes:
        return class_list(job, [], rarest_first[-1], if_empty="No column that rules may use has two values.")
    search = Search(encode(pool, job.search_rows, job.each), pool.paths, config, deadline)
    awkward = np.array([_is_awkward(pool.condition(literal)) for literal in range(2 * pool.first_split[-1])])
    found = _learn_list(job, search, rarest_first, awkward)
    rules = [Rule(pool.conditions(map(int, steps)), job.classes[code]) for steps, code in found]
    class_mass = np.bincount(label, job.mass, len(job.classes))
    return finish_list(
        job, rules, class_mass, search.stopped, "No rule gets enough Train rows right to be kept."
    )


def _is_awkward(test: Condition) -> bool:
    """Whether a condition reads `not in` or lets a missing value pass."""
    if isinstance(test, InSet) and test.negated and not test.order:
        return True
    return isinstance(test, Interval | InSet | Missing) and test.missing


def _learn_list(job: Job, search: Search, rarest_first: Ints, awkward: Bools) -> list[tuple[Steps, int]]:
    label, rows, left = job.sample.label, job.rows_behind(job.sample.label), search.all_rows
    most = job.rules_before_default
    mass = job.mass * class_factors(job)[label]
    mass *= job.mass.sum() / mass.sum()
    found: list[tuple[Steps, int]] = []
    for code in rarest_first[:-1].tolist():
        grower = RuleGrower(search, label == code, mass, rows, len(rarest_first), awkward)
        for steps in Covering(grower, left, most).run():
            found.append((steps, code))
            left = left & ~search.bitset(steps)
    if len(found) <= most:
        return found
    # Cutting the list short would leave the commoner classes, which come last, without a rule.
    fires = np.array([*(search.mask(steps) for steps, _ in found), np.ones(len(label), dtype=np.bool_)])
    predicted = np.array([*(code for _, code in found), rarest_first[-1]])
    return [found[place] for place in most_useful(fires, predicted, label, mass, most)]
