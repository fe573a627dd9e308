"""The Train rows that a set in force leaves undecided, which are all that rules placed after it can change."""

from dataclasses import replace

import numpy as np

from rulewood.config import RulesConfig
from rulewood.dataset import Dataset, with_own_trees
from rulewood.frames.targets import NO_LABEL
from rulewood.rules import RuleSet


def rows_left(dataset: Dataset, config: RulesConfig, in_force: RuleSet) -> Dataset:
    """Blank the labels of the rows that the set decides, and fit trees to the others.

    The first model spent its splits and its confidence on what the set already catches. It may not even know
    what is left, and then its scores would talk the search out of it.
    """
    train = dataset.train
    labels = np.where(in_force.decides_of(in_force.fires(train.frame)), NO_LABEL, train.labels)
    present = [dataset.classes[code] for code in np.unique(labels) if code != NO_LABEL]
    left = replace(dataset, train=replace(train, labels=labels, scores=None), test=None)
    if config.exact_bounds or in_force.target_class not in present or len(present) < 2:
        return left
    refitted = with_own_trees(replace(left, split_source=None), config)
    return left if refitted.split_source is None else refitted
