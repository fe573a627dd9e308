"""The `cba` engine: a first-match list built from class association rules."""

from rulewood.engines.cba.associations import Apriori, association_items, covering_list
from rulewood.engines.class_weights import weighted_rows
from rulewood.engines.finish import finish_item_list
from rulewood.engines.job import Job, Proposal
from rulewood.rules.ruleset import StopReason
from rulewood.search.items import ClassRule, Items


def run_cba(job: Job) -> Proposal:
    items, ranked, stopped = mine_associations(job)
    if_empty = (
        "No association rule does better than naming the commonest class. "
        "Lower min_class_support or min_support, or weigh a rare class up with weight_column."
    )
    found = covering_list(items, ranked, job.config.acceptance.min_support)
    return finish_item_list(job, items, found, stopped, if_empty)


def mine_associations(job: Job) -> tuple[Items, list[ClassRule], StopReason | None]:
    deadline = job.deadline()
    items = association_items(weighted_rows(job), job.plain_features, job.config)
    apriori = Apriori(items, job.config, deadline)
    return items, apriori.run(), apriori.stopped
