"""Every algorithm, each a function from a Job to a Proposal."""

from collections.abc import Callable

from rulewood.config import Engine
from rulewood.engines.all_class import all_class
from rulewood.engines.c45rules import c45rules
from rulewood.engines.cba import cba
from rulewood.engines.ferl import ferl
from rulewood.engines.job import Job, NothingToSearch, Proposal
from rulewood.engines.positive_miner import positive_miner
from rulewood.engines.ripper import ripper
from rulewood.engines.scorecard import scorecard
from rulewood.engines.sequential import sequential
from rulewood.engines.stump_tree import stump_tree

__all__ = ["Job", "Proposal", "run_engine"]

_ENGINES: dict[Engine, Callable[[Job], Proposal]] = {
    "positive_miner": positive_miner,
    "sequential": sequential,
    "scorecard": scorecard,
    "all_class": all_class,
    "ripper": ripper,
    "c45rules": c45rules,
    "cba": cba,
    "ferl": ferl,
    "stump_tree": stump_tree,
}
_UNORDERED = ("positive_miner", "scorecard")


def run_engine(engine: Engine, job: Job) -> Proposal:
    try:
        return _ENGINES[engine](job)
    except NothingToSearch as nothing:
        return Proposal((), ordered=engine not in _UNORDERED, empty_reason=str(nothing))
