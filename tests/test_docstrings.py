"""Every public function, class and method says what it takes and gives, and its example runs."""

import contextlib
import inspect
import re
import shutil

import pytest

import rulewood
import rulewood_sql
from docs.docstrings import PACKAGES, estimators, everything
from rulewood.config import GROUP_OF
from tests.examples import run_example

PUBLIC = [(package, each) for package in PACKAGES for each in everything(package)]
PUBLIC += [(rulewood, each) for each in estimators()]
CALLABLE = [(package, each) for package, each in PUBLIC if not each.is_property]
WITHOUT_SPARK = [(package, each) for package, each in CALLABLE if "spark" not in each.name]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """What each package's own example defines."""
    with contextlib.chdir(tmp_path_factory.mktemp("examples")):
        return {package: run_example(package.__name__, package.__doc__, {}) for package in PACKAGES}


@pytest.mark.parametrize(("package", "public"), WITHOUT_SPARK, ids=[each.name for _, each in WITHOUT_SPARK])
def test_the_example_runs(package, public, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = dict(shared[package])
    if package is rulewood_sql:
        names["workspace"] = rulewood_sql.Workspace(shutil.copytree(names["workspace"].folder, "rules"))
    run_example(public.name, public.thing.__doc__, names)


def test_each_parameter_is_documented_in_one_entry():
    for _, public in CALLABLE:
        documented = [name for names, _ in public.entries() for name in names]
        assert sorted(documented) == sorted(each.name for each in public.parameters), public.name


def test_a_parameter_that_is_described_elsewhere_is_found_there():
    by_name = {public.name.removeprefix("Workspace."): public for _, public in CALLABLE}
    for public in by_name.values():
        for names, meaning in public.entries():
            if other := re.fullmatch(r"As in `(\w+)`\.", meaning):
                assert set(names) <= {each.name for each in by_name[other[1]].parameters}, public.name
            elif meaning.startswith("The settings of these names"):
                assert set(names) <= {*rulewood.RulesConfig.model_fields, *GROUP_OF}, public.name


def test_each_documented_attribute_exists(shared):
    rules = shared[rulewood]["rules"]
    instances = [rules, rules[0], rulewood.MiningResult((), (), False), shared[rulewood_sql]["workspace"]]
    instance_of = {type(each): each for each in instances}
    for _, public in CALLABLE:
        for names, _ in public.entries("Attributes"):
            assert [name for name in names if not hasattr(instance_of[public.thing], name)] == []


def test_each_says_what_it_is_and_returns_and_raises():
    for _, public in PUBLIC:
        assert public.paragraphs(), public.name
        if inspect.isroutine(public.thing) and not public.is_property:
            returns = inspect.signature(public.thing).return_annotation not in (None, "None")
            assert returns == ("Returns" in public.sections), public.name
            assert "Raises" in public.sections or " raise " not in inspect.getsource(public.thing), (
                public.name
            )


def test_each_method_of_an_estimator_says_what_it_does():
    for estimator in estimators():
        for name, member in inspect.getmembers(estimator.thing):
            function = inspect.unwrap(member.fget if isinstance(member, property) else member)
            if not name.startswith("_") and getattr(function, "__module__", "").startswith("rulewood"):
                assert inspect.getdoc(member), f"{estimator.name}.{name}"
