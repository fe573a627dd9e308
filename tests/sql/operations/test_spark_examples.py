"""The docstring examples that need a Spark session. tests/test_docstrings.py runs the others."""

import rulewood_sql
from docs.docstrings import everything
from tests.examples import run_example


def test_the_examples_run(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_example("rulewood_sql", rulewood_sql.__doc__, {"spark": spark})
    examples = [public for public in everything(rulewood_sql) if "spark" in public.name]
    assert examples
    for public in examples:
        run_example(public.name, public.thing.__doc__, names)
