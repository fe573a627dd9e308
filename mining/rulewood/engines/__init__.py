"""Every algorithm, each a function from a Job to a Proposal."""

from collections.abc import Callable

from rulewood.config import Engine
from rulewood.engines.all_class.engine import run_all_class
from rulewood.engines.c45rules.engine import run_c45rules
from rulewood.engines.cba.engine import run_cba
from rulewood.engines.fuzzy.engine import run_ferl
from rulewood.engines.improve.engine import improve_book
from rulewood.engines.job import Job, NothingToSearch, Proposal
from rulewood.engines.positive_miner import run_positive_miner
from rulewood.engines.ripper.engine import run_ripper
from rulewood.engines.scorecard.engine import run_scorecard
from rulewood.engines.sequential.engine import run_sequential
from rulewood.engines.stumps.engine import run_stump_tree

__all__ = ["Job", "Proposal", "run_engine"]

_ENGINES: dict[Engine, Callable[[Job], Proposal]] = {
    "positive_miner": run_positive_miner,
    "sequential": run_sequential,
    "scorecard": run_scorecard,
    "all_class": run_all_class,
    "ripper": run_ripper,
    "c45rules": run_c45rules,
    "cba": run_cba,
    "ferl": run_ferl,
    "stump_tree": run_stump_tree,
}
_UNORDERED = ("positive_miner", "scorecard")


def run_engine(engine: Engine, job: Job) -> Proposal:
    if job.base and job.base.purpose == "improve":
        return improve_book(job, job.base.ruleset)
    try:
        return _ENGINES[engine](job)
    except NothingToSearch as nothing:
        return Proposal((), ordered=engine not in _UNORDERED, empty_reason=str(nothing))
