"""The `stump_tree` engine: the leaves of a tree of stumps, as a first-match list with a default."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rulewood.engines.class_weights import learning_weight
from rulewood.engines.finish import class_list, missing_on_evidence, most_useful
from rulewood.engines.job import Job, Proposal
from rulewood.errors import RulewoodError, listing
from rulewood.rules import Condition, InSet, Missing, Rule, merge_conditions
from rulewood.rules.linear import SQL_METRICS
from rulewood.rules.ruleset import StopReason
from rulewood.search.sample import Sample, draw_class_sample

if TYPE_CHECKING:
    from rulewood.engines.stumps.base import Test
    from rulewood.engines.stumps.tree import TreeNode

# Leaves of the default class, and sibling leaves of one class, need no rule of their own.
_LEAVES_PER_RULE = 3


def run_stump_tree(job: Job) -> Proposal:
    if (metric := job.config.stumps.distance_metric) not in SQL_METRICS:
        raise RulewoodError(
            f"distance_metric={metric!r} has no SQL form. Use one of {listing(SQL_METRICS, len(SQL_METRICS))}."
        )
    sample = draw_class_sample(job.outcome, len(job.classes), learning_weight(job), None, job.config.growth)
    root, stopped = _grow(job, sample)
    leaves = _decided(root)
    # Leaves do not overlap, so their order changes no prediction. The purest come first.
    leaves.sort(key=lambda leaf: -(leaf[0].value[leaf[1]] * leaf[0].n_rows + 1) / (leaf[0].n_rows + 2))
    default = int(root.value.argmax())
    if default not in (codes := [code for _, code in leaves]):
        default = codes[-1]
    rules = [
        Rule(merge_conditions(_plain(test, job) for test in leaf.path), job.classes[code])
        for leaf, code in leaves
        if code != default
    ]
    rules = missing_on_evidence(job, rules)
    if len(rules) > (most := job.rules_before_default):
        fires = np.vstack([job.fires(rules)[sample.positions].T, np.ones(len(sample.label), dtype=np.bool_)])
        predicted = np.array([*(job.classes.index(rule.target_class) for rule in rules), default])
        rules = [
            rules[place] for place in most_useful(fires, predicted, sample.label, sample.stands_for, most)
        ]
    if_empty = "Every leaf of the tree has the same class. Lower min_support, or try other stumps."
    return class_list(job, rules, default, stopped, if_empty)


def _grow(job: Job, sample: Sample) -> tuple["TreeNode", StopReason | None]:
    # Imported here, since stumps load scikit-learn, which the other engines do without.
    from rulewood.engines.stumps.base import TreeRows
    from rulewood.engines.stumps.registry import STUMPS
    from rulewood.engines.stumps.splitter import Target
    from rulewood.engines.stumps.tree import Grower, choices_of

    config, deadline, rows = job.config, job.deadline(), sample.positions
    table = TreeRows(
        job.train.columns.take(rows), job.features, job.row_ids[rows], classes=tuple(job.classes)
    )
    stumps = [STUMPS[name](config.stumps) for name in config.stumps.base_stumps]
    grower = Grower(
        table,
        Target(sample.label.astype(np.int64), sample.stands_for, len(job.classes)),
        choices_of(stumps, "classification", table) if job.features else [],
        config.stumps.stump_selection if job.features else "best",
        np.random.default_rng(config.growth.seed),
        max_depth=config.max_conditions,
        max_leaves=_LEAVES_PER_RULE * config.most_rules("stump_tree"),
        min_samples_leaf=config.acceptance.min_support,
    )
    for root in grower.steps():
        if root.children and time.monotonic() > deadline:
            return root, "time_budget"
    return root, None


def _decided(node: "TreeNode") -> list[tuple["TreeNode", int]]:
    """The highest nodes whose leaves all have one class, each with that class."""
    below = [each for child in node.children for each in _decided(child)]
    codes = {code for _, code in below} or {int(node.value.argmax())}
    return below if len(codes) > 1 else [(node, codes.pop())]


def _plain(test: "Test", job: Job) -> Condition:
    """The test without "or missing" where no Train row passes by that, and a range by the labels in it."""
    if isinstance(test, InSet) and test.order:
        test = test.within(test.order)
    if isinstance(test, Missing) or not test.missing:
        return test
    plain = replace(test, missing=False)
    return plain if np.array_equal(plain.mask(job.train.columns), test.mask(job.train.columns)) else test
