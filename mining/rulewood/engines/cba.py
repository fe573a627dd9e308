"""The `cba` engine: a first-match list built from class association rules."""

from rulewood.engines.item_lists import list_proposal, search_rows
from rulewood.engines.job import Job, Proposal
from rulewood.rules.ruleset import StopReason
from rulewood.search.associations import Apriori, association_items, covering_list
from rulewood.search.items import ClassRule, Items


def cba(job: Job) -> Proposal:
    items, ranked, stopped = mine_associations(job)
    if_empty = (
        "No association rule does better than naming the commonest class. "
        "Lower min_class_support or min_support, or weigh a rare class up with weight_column."
    )
    found = covering_list(items, ranked, job.config.acceptance.min_support)
    return list_proposal(job, items, found, stopped, if_empty)


def mine_associations(job: Job) -> tuple[Items, list[ClassRule], StopReason | None]:
    deadline = job.deadline()
    items = association_items(search_rows(job), job.plain_features, job.config)
    apriori = Apriori(items, job.config, deadline)
    return items, apriori.run(), apriori.stopped
