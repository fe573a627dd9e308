"""Checks what users pass, and says briefly what is wrong with it."""

import reprlib
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rulewood.config import GROUP_OF, RulesConfig
from rulewood.errors import RulewoodError, listing, suggestion
from rulewood_server.runtime.settings import SETTINGS, no_such_setting

Model = TypeVar("Model", bound=BaseModel)

_SHOWN_PROBLEMS = 5


def validated(model: type[Model], given: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        # A union reports once for each of its types, and the last is enough.
        problems = {_name(problem, given): problem for problem in error.errors()}
        sentences = [_sentence(name, problem, model) for name, problem in problems.items()]
        raise RulewoodError(" ".join(sentences[:_SHOWN_PROBLEMS])) from None


def rules_config(common: Mapping[str, Any], others: Mapping[str, Any]) -> RulesConfig:
    """Build a config from the settings that have arguments of their own (None when not given) and the rest."""
    given = {name: value for name, value in common.items() if value is not None}
    if twice := [name for name in given if others.get(name, given[name]) != given[name]]:
        raise RulewoodError(f"{listing(twice)} is given twice, with different values. Give it once.")
    for name in others:
        if name not in RulesConfig.model_fields and name not in GROUP_OF:
            raise RulewoodError(no_such_setting(name))
    return validated(RulesConfig, {**given, **others})


def _name(problem: ErrorDetails, given: Mapping[str, Any]) -> str:
    """Name the setting as the user wrote it, without its group or the branch of a union."""
    path = [str(part) for part in problem["loc"]]
    return next((part for part in path if part in given and part not in GROUP_OF.values()), ".".join(path))


def _sentence(name: str, problem: ErrorDetails, model: type[BaseModel]) -> str:
    match problem["type"]:
        case "value_error":
            return problem["msg"].removeprefix("Value error, ")
        case "missing":
            return f"The argument {name!r} is required."
        case "extra_forbidden" if model is RulesConfig:
            return no_such_setting(str(problem["loc"][-1]))
        case "extra_forbidden":
            hint = suggestion(name, model.model_fields) or f" Use {', '.join(model.model_fields)}."
            if name in SETTINGS and "settings" in model.model_fields:
                hint = " Put it inside 'settings'."
            return f"There is no argument {name!r}.{hint}"
    expected = problem["msg"].replace("Input should", "it should").replace("valid tuple", "list")
    return f"{name} is {reprlib.repr(problem['input'])}, but {expected[0].lower()}{expected[1:]}."
