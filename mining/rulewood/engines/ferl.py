"""The `ferl` engine: the rules of a fuzzy tree, as a first-match list over all the classes."""

import numpy as np

from rulewood.engines.fuzzy.growth import fit_tree
from rulewood.engines.job import Job, NothingToSearch, Proposal
from rulewood.engines.missing_evidence import needs_evidence
from rulewood.engines.rare_classes import learning_weight


def ferl(job: Job) -> Proposal:
    given = learning_weight(job)
    weight = np.where(job.truth.labelled, 1.0 if given is None else given, 0.0)
    rows = np.flatnonzero(weight)
    if not len(rows):
        raise NothingToSearch("No Train row has both a label and a weight.")
    columns, labels, weight = job.train.columns.take(rows), job.outcome[rows], weight[rows]
    room = job.rules_before_default
    tree = fit_tree(
        job.plain_features, columns, labels, weight, len(job.classes), job.config, most_witnesses=room
    )
    reason = "No fuzzy rule was found within the limits. Raise max_rules, patience or time_budget_s."
    return Proposal(
        tree.rule_list(columns, labels, weight, job.classes, needs_evidence(job.config)),
        ordered=True,
        stopped="time_budget" if tree.out_of_time else None,
        empty_reason=None if tree.paths else reason,
    )
