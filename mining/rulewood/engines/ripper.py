"""The `ripper` engine: rules for each class from the rarest up, as a first-match list with a default."""

import numpy as np

from rulewood.arrays import Bools, Ints
from rulewood.engines.class_lists import missing_on_evidence, with_default
from rulewood.engines.job import Job, Proposal
from rulewood.engines.rare_classes import class_factors
from rulewood.rules import Rule
from rulewood.search.covering import Covering, most_useful
from rulewood.search.data_splits import encode_features
from rulewood.search.growing import Grower, Steps
from rulewood.search.search import Search


def ripper(job: Job) -> Proposal:
    config, label = job.config, job.sample.label
    deadline = job.deadline()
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
    listed = with_default(
        job, missing_on_evidence(job, rules), np.bincount(label, job.mass, len(job.classes))
    )
    reason = "No rule gets enough Train rows right to be kept." if len(listed) == 1 else None
    return Proposal(listed, ordered=True, stopped=search.stopped, empty_reason=reason)


def _learn_list(job: Job, search: Search, rarest_first: Ints, awkward: Bools) -> list[tuple[Steps, int]]:
    label, rows, left = job.sample.label, job.rows_behind(job.sample.label), search.all_rows
    most = job.rules_before_default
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
