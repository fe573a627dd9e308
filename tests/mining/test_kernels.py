"""The compiled search against slow, plain versions of the same sums."""

import numpy as np
import pytest

from rulewood import RulesConfig
from rulewood.dataset import build_dataset
from rulewood.engines import Job
from rulewood.search import kernels
from rulewood.search.judges import Mirror, Ranking
from rulewood.search.search import Amounts


@pytest.fixture(scope="module")
def job(graded):
    return Job(build_dataset(graded.model, graded.X, graded.y), RulesConfig(smooth=False), 1)


def random_rules(search, count, seed):
    rng = np.random.default_rng(seed)
    return [
        tuple(sorted(rng.choice(len(search.encoded.axis), 2, replace=False).tolist())) for _ in range(count)
    ]


def test_every_literal_holds_on_the_rows_of_its_condition(job):
    search, rows = job.start_search(), job.train.columns.take(job.sample.positions)
    assert len(search.encoded.axis) > 200
    for literal in range(len(search.encoded.axis)):
        assert (search.mask((literal,)) == job.rule((literal,)).fires(rows)).all()


def test_a_list_is_scored_by_its_average_precision_with_the_rule_in_its_best_place(job):
    search, target, mass = job.start_search(), job.sample.target, job.mass
    others = random_rules(search, 4, seed=0)

    def average_precision(rules):
        taken, total = np.zeros(len(mass), bool), 0.0
        for covered in [*map(search.mask, rules), np.ones(len(mass), bool)]:
            gain = (target * mass)[covered & ~taken].sum()
            taken |= covered
            total += gain * (target * mass)[taken].sum() / max(mass[taken].sum(), 1e-9)
        return total / (target * mass).sum()

    amounts = Amounts.of(target * mass, mass)
    goal = search.goal(
        kernels.LIST_PRECISION,
        amounts,
        [0, 1e-9, 0],
        min_mass=0,
        condition_cost=0,
        segments=search.segments(amounts, others),
    )
    for found in search.score(goal, random_rules(search, 20, seed=1)):
        by_place = [average_precision([*others[:at], found.literals, *others[at:]]) for at in range(5)]
        assert found.score == pytest.approx(max(by_place), abs=1e-5)
        assert by_place[found.place] == pytest.approx(max(by_place), abs=1e-5)


@pytest.mark.parametrize("judge", [Ranking, Mirror])
def test_a_climb_ends_where_no_single_change_helps(job, judge):
    search = job.start_search()
    axis = search.encoded.axis
    goal = judge(search, job.sample.target, job.mass).goal(random_rules(search, 1, seed=2))
    climbed = search.improve(goal, [(), *random_rules(search, 3, seed=3)])
    assert climbed
    for found in climbed:
        rule = found.literals
        assert search.score(goal, [rule])[0].score == pytest.approx(found.score)
        bases = [rule, *(rule[:skip] + rule[skip + 1 :] for skip in range(len(rule)))]
        changed = [(*base, literal) for base in bases for literal in range(len(axis))] + bases
        allowed = [other for other in changed if 0 < len(set(axis[list(other)])) <= 4 and len(other) <= 8]
        assert max(other.score for other in search.score(goal, allowed)) <= found.score + 1e-9


@pytest.mark.parametrize("settings", [{}, {"max_search_rows": 1000}])
def test_the_sample_stands_for_all_the_rows(graded, settings):
    job = Job(build_dataset(graded.model, graded.X, graded.y), RulesConfig(**settings), 1)
    for mass in (job.mass, job.sample.sharp_stands_for):
        assert mass.sum() == pytest.approx(len(graded.y), rel=0.02)
        assert mass[job.sample.label == 1].sum() == pytest.approx(graded.y.sum())
