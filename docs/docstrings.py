"""Finds the public Python API and reads its docstrings, for the reference page and for the tests."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import rulewood
import rulewood_sql
from rulewood import learners

PACKAGES = (rulewood, rulewood_sql)
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)


@dataclass(frozen=True)
class Documented:
    """A function, class, method or property, whose docstring has sections in Google's style."""

    name: str
    thing: Any

    @cached_property
    def sections(self) -> dict[str, str]:
        # Not `getdoc`, which would fall back on a base class's docstring.
        about, *parts = _SECTION.split(inspect.cleandoc(self.thing.__doc__ or ""))
        bodies = (textwrap.dedent(body).strip() for body in parts[1::2])
        return {"About": about.strip(), **dict(zip(parts[::2], bodies, strict=True))}

    def paragraphs(self, section: str = "About") -> list[str]:
        return [" ".join(each.split()) for each in self.sections.get(section, "").split("\n\n") if each]

    def entries(self, section: str = "Args") -> list[tuple[list[str], str]]:
        """Read each `name, name: meaning` of a section."""
        lines = filter(None, re.split(r"\n(?=\S)", self.sections.get(section, "")))
        parted = (" ".join(line.split()).split(": ", 1) for line in lines)
        return [(names.split(", "), meaning) for names, meaning in parted]

    @property
    def is_property(self) -> bool:
        return isinstance(self.thing, property | cached_property)

    @property
    def parameters(self) -> list[inspect.Parameter]:
        """What a caller passes. Users never build a dataclass, and `RulesConfig` takes any setting."""
        if self.thing is rulewood.RulesConfig:
            return [inspect.Parameter("settings", inspect.Parameter.VAR_KEYWORD)]
        if self.is_property or hasattr(self.thing, "__dataclass_fields__"):
            return []
        return [each for each in inspect.signature(self.thing).parameters.values() if each.name != "self"]

    @property
    def members(self) -> list["Documented"]:
        """A class's own public methods and properties."""
        own = vars(self.thing) if inspect.isclass(self.thing) else {}
        kinds = staticmethod | classmethod | property | cached_property
        return [
            Documented(f"{self.name}.{name}", getattr(self.thing, name))
            for name, member in own.items()
            if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, kinds))
        ]


def exported(package: Any) -> dict[str, Documented]:
    names = (name for name in dir(package) if not name.startswith("_"))
    return {name: Documented(name, getattr(package, name)) for name in names}


def estimators() -> list[Documented]:
    """The classes of `rulewood.learners`. Their methods follow scikit-learn, and docs/learners.md has the rest."""
    return [Documented(name, getattr(learners, name)) for name in learners.__all__]


def everything(package: Any) -> Iterator[Documented]:
    for each in exported(package).values():
        yield each
        yield from each.members
