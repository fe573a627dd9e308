from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest

from rulewood import RulesConfig
from rulewood.frames.align import align_frame
from rulewood.frames.features import Feature
from rulewood.rules import Columns, InSet, Rule, RuleSet, merge_conditions

SIZES = ("XS", "S", "M", "L", "XL")


def sizes(*labels, **options):
    return InSet("size", labels, order=SIZES, **options)


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (sizes("L", "M", "XL"), 'size is "M" or above'),
        (sizes("S", "XS", missing=True), 'size is "S" or below or missing'),
        (sizes("S", "M", "L"), 'size is from "S" to "L"'),
        (sizes("XS", "S", negated=True), 'size is not from "XS" to "S"'),
        (sizes("XS", "S", negated=True).within(SIZES), 'size is "M" or above'),
        (sizes("M"), 'size in {"M"}'),
        (sizes("S", "L"), 'size in {"L", "S"}'),
        (sizes("L", "XL", "XXL"), 'size in {"L", "XL", "XXL"}'),
    ],
)
def test_a_run_of_an_order_reads_as_a_range_also_after_json(condition, text):
    rules = RuleSet("0" * 12, "business", "sequential", 1, (Rule((condition,), 1),), True, RulesConfig(), ())
    assert RuleSet.from_json(rules.to_json()).rules[0].conditions[0].text == condition.text == text


def test_two_ranges_merge_into_their_overlap():
    ends = list(combinations_with_replacement(range(len(SIZES)), 2))
    for (a, b), (c, d) in product(ends, ends):
        (merged,) = merge_conditions([sizes(*SIZES[a : b + 1]), sizes(*SIZES[c : d + 1])])
        assert merged.run == SIZES[max(a, c) : min(b, d) + 1]


@pytest.mark.parametrize(("known", "order"), [((), ("3", "1", "2")), ((1, 2, 3), (3, 1, 2))])
def test_an_order_survives_aligning_and_taking_rows(known, order):
    rows = pd.DataFrame({"band": pd.Categorical(["1", "3", None], ["3", "1", "2"], ordered=True)})
    rows["plain"] = rows["band"].cat.as_unordered()
    columns = Columns(align_frame(rows, [Feature("band", "label", known)]))
    assert columns.order("band") == columns.take(np.array([0])).order("band") == order
    assert columns.order("plain") is None
