"""The compiled search against slow, plain versions of the same sums."""

import numpy as np
import pytest

from rulewood import RulesConfig
from rulewood.dataset import build_dataset
from rulewood.engines import Job
from rulewood.search.objectives import F1Objective, ProfitObjective


@pytest.fixture(scope="module", params=["business", "model"])
def job(graded, request):
    return Job(build_dataset(graded.model, graded.X, graded.y), RulesConfig(kind=request.param), 1)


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


def test_a_set_is_scored_by_the_f1_of_the_rows_that_it_flags(job):
    search, target, mass = job.start_search(), job.target, job.mass
    others = random_rules(search, 4, seed=0)
    flagged = np.any([search.mask(rule) for rule in others], axis=0)
    goal = F1Objective(search, target, mass, 0).goal(others)
    for found in search.score(goal._replace(min_mass=0.0), random_rules(search, 20, seed=1)):
        both = flagged | search.mask(found.literals)
        assert found.score == pytest.approx(
            2 * (target * mass) @ both / (mass @ both + mass @ target), abs=1e-5
        )


@pytest.mark.parametrize("by_value", [False, True])
def test_a_climb_ends_where_no_single_change_helps(job, by_value):
    search = job.start_search()
    axis = search.encoded.axis
    objective = (
        ProfitObjective(search, job.target - 0.5, job.mass, job.sample.label, 0.1, 0.0)
        if by_value
        else F1Objective(search, job.target, job.mass, 1e-4)
    )
    goal = objective.goal(random_rules(search, 1, seed=2))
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
    assert job.mass.sum() == pytest.approx(len(graded.y), rel=0.02)
    assert job.mass[job.sample.label == 1].sum() == pytest.approx(graded.y.sum())
