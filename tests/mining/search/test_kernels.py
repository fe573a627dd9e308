"""The compiled search against slow, plain versions of the same sums."""

import numpy as np
import pytest

from rulewood import RulesConfig
from rulewood.dataset import build_dataset
from rulewood.engines import Job
from rulewood.engines.scorecard.additive import AdditiveSearch
from rulewood.engines.scorecard.kernels import segments
from rulewood.search import kernels
from rulewood.search.objectives import F1Objective, ProfitObjective
from rulewood.search.search import Amounts, as_bitset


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


@pytest.mark.parametrize("n_edges", [0, 1, 2, 3, 8, 41])
def test_values_are_binned_as_numpy_bins_them(n_edges):
    rng = np.random.default_rng(n_edges)
    edges = np.sort(rng.normal(size=n_edges))
    values = np.r_[rng.normal(size=200), edges, np.nextafter(edges, np.inf), -np.inf, np.inf]
    assert kernels.edges_below(edges, values).tolist() == np.searchsorted(edges, values).tolist()


@pytest.mark.parametrize("n_rows", [1, 63, 64, 65, 1000])
@pytest.mark.parametrize("n_segments", [1, 3])
def test_covered_rows_are_summed_wherever_the_last_word_ends(job, n_rows, n_segments):
    rng = np.random.default_rng(n_rows)
    masks = rng.random((4, n_rows)) < np.array([[0], [0.1], [0.9], [1]])
    amounts = Amounts.of(rng.normal(size=n_rows), rng.random(n_rows))
    segment, covers = (
        rng.integers(n_segments, size=n_rows, dtype=np.uint8),
        np.array([*map(as_bitset, masks)]),
    )
    goal = job.start_search().goal(
        0, amounts, (), min_mass=0, condition_cost=0, active=covers[-1], segments=(segment, n_segments)
    )
    expected = [[amounts.packed[mask & (segment == at)].sum() for mask in masks] for at in range(n_segments)]
    assert kernels.sums_by_cover(goal, covers).tolist() == expected


def test_kept_histograms_change_no_climb(job):
    used = job.start_search()
    objectives = [F1Objective(used, target, job.mass, 1e-4) for target in (job.target, 1 - job.target)]
    for seed in range(12):
        goal = objectives[seed // 3 % 2].goal(random_rules(used, seed % 3, seed))
        for start in [(), *random_rules(used, 2, seed=99)]:
            assert used.improve(goal, [start]) == job.start_search().improve(goal, [start])


def test_the_bound_on_a_newton_gain_hides_no_better_rule(job):
    search, target, mass = job.start_search(), job.target, job.mass
    others = [
        found.literals for found in search.improve(F1Objective(search, target, mass, 0).goal([]), [], 3)
    ]
    cells, cell = AdditiveSearch(search, target, mass).cells(others)
    risk = np.average(target, weights=mass)
    gradient, hessian = mass * (target - risk), mass * risk * (1 - risk)
    curvature = np.bincount(cell, hessian)
    segment, described = segments(cells.design.T, curvature, np.argsort(-curvature))
    goal = search.goal(
        kernels.NEWTON,
        Amounts.of(gradient, hessian),
        np.append([1.0, 1.0], described),
        min_mass=0,
        condition_cost=0.5,
        segments=(segment[cell], described.shape[1]),
    )
    design = cells.design[cell]
    inverse = np.linalg.inv((design.T * hessian) @ design + np.eye(design.shape[1]))

    def plain_score(rule):
        rows = search.mask(rule)
        shared = hessian[rows] @ design[rows]
        new = hessian[rows].sum() - shared @ inverse @ shared
        return gradient[rows].sum() ** 2 / (new + 1) / 2 - 0.5 * search.length(rule)

    [found] = search.improve(goal._replace(max_conditions=1), [()])
    assert found.score == pytest.approx(plain_score(found.literals), rel=1e-3)
    assert found.score >= 0.999 * max(plain_score((each,)) for each in range(len(search.encoded.axis)))
