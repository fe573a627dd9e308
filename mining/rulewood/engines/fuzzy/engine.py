"""The `ferl` engine: the rules of a fuzzy tree, as a first-match list over all the classes."""

from collections.abc import Mapping

import numpy as np

from rulewood.arrays import Floats, Ints
from rulewood.engines.class_weights import LEAST_SHARE, class_factors
from rulewood.engines.fuzzy.growth import fit_tree
from rulewood.engines.fuzzy.terms import Term
from rulewood.engines.fuzzy.tree import FuzzyTree
from rulewood.engines.job import Job, NothingToSearch, Proposal
from rulewood.engines.missing_evidence import needs_evidence

# Growth stalls where no single term gives the rare class a majority, so heavier weights are tried too.
_LEAST_SHARES = (LEAST_SHARE, 0.6, 0.8)


def run_ferl(job: Job) -> Proposal:
    return tree_and_list(job)[1]


def tree_and_list(
    job: Job, terms: Mapping[str, tuple[Term, ...]] | None = None
) -> tuple[FuzzyTree, Proposal]:
    """Fit the tree and list its rules. `terms` replace the partitions of the columns that they name."""
    given = np.where(job.truth.labelled, job.truth.full_weight, 0.0)
    rows = np.flatnonzero(given)
    if not len(rows):
        raise NothingToSearch("No Train row has both a label and a weight.")
    columns, labels, given = job.train.columns.take(rows), job.outcome[rows], given[rows]
    deadline, room, n_classes = job.deadline(), job.rules_before_default, len(job.classes)
    fits = []
    for factors in dict.fromkeys(tuple(class_factors(job, share)) for share in _LEAST_SHARES):
        weight = given * np.array(factors)[labels]
        tree = fit_tree(
            job.plain_features, columns, labels, weight, n_classes, job.config, deadline, terms, room
        )
        fits.append((_macro_f1(labels, tree.probabilities(columns).argmax(axis=1), given), tree, weight))
        if out_of_time := tree.out_of_time:
            break
    _, tree, weight = max(fits, key=lambda fit: fit[0])
    reason = "No fuzzy rule was found within the limits. Raise max_rules, patience or time_budget_s."
    return tree, Proposal(
        tree.rule_list(columns, labels, weight, job.classes, needs_evidence(job.config)),
        ordered=True,
        stopped="time_budget" if out_of_time else None,
        empty_reason=None if tree.paths else reason,
    )


def _macro_f1(labels: Ints, predicted: Ints, weight: Floats) -> float:
    """The mean F1 of the classes that occur."""
    scores = [
        2
        * weight[(labels == code) & (predicted == code)].sum()
        / (weight[labels == code].sum() + weight[predicted == code].sum())
        for code in np.unique(labels)
    ]
    return round(float(np.mean(scores)), 12)
