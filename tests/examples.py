"""Runs the examples in docstrings."""

import doctest


def run_example(name, docstring, names):
    """Run a docstring's example with these names, and return the names that it leaves."""
    example = doctest.DocTestParser().get_doctest(docstring, names, name, None, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append, clear_globs=False)
    assert result.attempted and not result.failed, "".join(report) or f"{name} has no example"
    return example.globs
