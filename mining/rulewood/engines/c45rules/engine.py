"""The `c45rules` engine: a first-match list made from the paths of a tree that it grows."""

import time

from rulewood.engines.c45rules.tree_rules import by_class, generalised, tree_paths, undominated
from rulewood.engines.class_weights import weighted_rows
from rulewood.engines.finish import finish_item_list
from rulewood.engines.job import Job, Proposal
from rulewood.rules.ruleset import StopReason


def run_c45rules(job: Job) -> Proposal:
    config, deadline = job.config, job.deadline()
    most_leaves = min(config.c45.tree_leaves, config.budget.max_candidates or config.c45.tree_leaves)
    items, paths = tree_paths(weighted_rows(job), job.plain_features, config, most_leaves)
    is_cut_short = most_leaves < config.c45.tree_leaves and max(len(paths), 1) == most_leaves
    stopped: StopReason | None = "max_candidates" if is_cut_short else None
    rules = []
    # The paths with most rows first, in case the clock stops the rest.
    for index in (-items.count([path.items for path in paths])[1]).argsort(kind="stable"):
        if time.monotonic() > deadline:
            stopped = "time_budget"
            break
        rules.append(generalised(items, paths[index], config))
    if rules:
        rules = undominated(items, rules, config.c45.confidence_factor)
    if_empty = (
        "No path of the tree explains enough rows to be worth a rule. "
        "Lower min_support, or weigh a rare class up with weight_column."
    )
    return finish_item_list(
        job, items, by_class(items, rules, config.acceptance.min_support), stopped, if_empty
    )
