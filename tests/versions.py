"""What tests need to run beside the lowest versions of the libraries too."""

from importlib import import_module

import pytest
from packaging.version import Version


def has(library, version):
    return Version(import_module(library).__version__) >= Version(version)


def needs(library, version):
    return pytest.mark.skipif(not has(library, version), reason=f"needs {library} {version}")


STR = "str" if has("pandas", "3.0") else object
"""The type that a user's text has. In pandas 2, `astype("str")` would spell out the missing cells."""
