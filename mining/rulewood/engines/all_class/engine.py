"""The `all_class` engine: a first-match list over all the classes, which ends in a default rule."""

import numpy as np

from rulewood.arrays import Bools
from rulewood.engines.all_class.list_search import ClassListSearch, ListedRule
from rulewood.engines.bounds import Stakes, settled
from rulewood.engines.finish import class_list, supported_rules
from rulewood.engines.job import Job, NothingToSearch, Proposal
from rulewood.rules import Rule
from rulewood.rules.ruleset import fire_rules, first_fired


def run_all_class(job: Job) -> Proposal:
    sample = job.sample
    try:
        search = job.start_search()
    except NothingToSearch as nothing:
        # Without its default the list could not predict.
        return class_list(job, [], int(np.bincount(sample.label, job.mass).argmax()), if_empty=str(nothing))
    lists = ClassListSearch(search, job.target, job.mass, sample.label)
    found, default = lists.run(job.rules_before_default)
    rules = [job.rule(rule.literals, job.classes[rule.code]) for rule in found]
    if job.follows_the_rows:
        rules = _settled(job, lists, found, rules, default)
    floors, weight = job.config.classifier, job.truth.full_weight

    def keeps_floors(rule: Rule, decided: Bools) -> bool:
        covered, right = (
            weight @ decided,
            weight @ (decided & (job.outcome == job.classes.index(rule.target_class))),
        )
        return bool(
            covered >= floors.min_coverage * weight.sum() and right >= floors.min_confidence * covered
        )

    rules, _ = supported_rules(job, rules, keeps_floors)
    return class_list(job, rules, default, search.stopped)


def _settled(
    job: Job, lists: ClassListSearch, found: list[ListedRule], rules: list[Rule], default: int
) -> list[Rule]:
    """Each rule is settled on the rows that reach it, against the class that later rules would give them."""
    fired, codes = fire_rules(rules, job.search_rows), np.array([*(rule.code for rule in found), default])
    labels = np.eye(len(job.classes))[job.sample.label]
    for place in range(len(rules)):
        fallback = codes[place + 1 :][first_fired(fired[:, place + 1 :])]
        observed, expected = (lists.gains(found, place, fallback, target) for target in (labels, job.target))
        reaching = job.mass * (first_fired(fired[:, :place]) < 0)
        stakes = Stakes.of(observed, expected, expected**2).times(reaching)
        rules[place] = settled(rules[place], job.search_rows, stakes)
        fired[:, place] = rules[place].fires(job.search_rows)
    return rules
