from rulewood.engines.job import Job, Proposal
from rulewood.rules import Rule


def stump_tree(job: Job) -> Proposal:
    return Proposal((Rule((), job.classes[0]),), ordered=True)
