"""PMML's small elements, and tests in its two languages: predicates for models, expressions for derived fields."""

import re
from xml.etree.ElementTree import Element

from rulewood.rules import Label
from rulewood.rules.comments import one_line
from rulewood_sql.exports.logic import Absent, Among, Compare, Group, Logic, label_type

DATA_TYPES = {"number": "double", "text": "string", "boolean": "boolean"}
_OPERATORS = {"<": "lessThan", "<=": "lessOrEqual", ">": "greaterThan", ">=": "greaterOrEqual"}
# Other labels go in attributes. An Array has no escape for a backslash, and some engines lose quotes, runs of
# spaces or entities from an element's text.
_PLAIN = re.compile(r'[^\s"\\&<>]+( [^\s"\\&<>]+)*')


def element(tag: str, /, *children: Element, text: str | None = None, **attributes: Label | None) -> Element:
    made = Element(tag, {name: value_text(value) for name, value in attributes.items() if value is not None})
    made.extend(children)
    made.text = text
    return made


def typed(tag: str, name: str, data_type: str, *children: Element, **attributes: Label | None) -> Element:
    optype = "continuous" if data_type == "double" else "categorical"
    return element(tag, *children, text=None, name=name, optype=optype, dataType=data_type, **attributes)


def derived_output(name: str, data_type: str, value: Element) -> Element:
    return typed("OutputField", name, data_type, value, feature="transformedValue")


def description(text: str) -> Element:
    return element("Extension", name="description", value=one_line(text))


def value_text(value: Label) -> str:
    """A float's text is the shortest that reads back as the same double."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def predicate(test: Logic) -> Element:
    """Never UNKNOWN as a whole, since a test for a missing value settles each comparison."""
    match test:
        case Group():
            return element("CompoundPredicate", *map(predicate, test.members), booleanOperator=test.operator)
        case Absent():
            return _simple(test.field.name, "isNotMissing" if test.negated else "isMissing")
        case Compare():
            return _simple(test.field.name, _OPERATORS[test.operator], test.bound)
        case Among():
            return _among(test)
    return element("True" if test else "False")


def _simple(field: str, operator: str, value: Label | None = None) -> Element:
    return element("SimplePredicate", field=field, operator=operator, value=value)


def _is_plain(test: Among) -> bool:
    return all(_PLAIN.fullmatch(str(label)) for label in test.labels)


def _among(test: Among) -> Element:
    name, is_text = test.field.name, test.field.type != "number"
    if len(test.labels) > 1 and _is_plain(test):
        text = " ".join(f'"{label}"' if is_text else value_text(label) for label in test.labels)
        array = element("Array", text=text, n=len(test.labels), type="string" if is_text else "real")
        operator = "isNotIn" if test.negated else "isIn"
        return element("SimpleSetPredicate", array, field=name, booleanOperator=operator)
    each = [_simple(name, "notEqual" if test.negated else "equal", label) for label in test.labels]
    if len(each) == 1:
        return each[0]
    return element("CompoundPredicate", *each, booleanOperator="and" if test.negated else "or")


def expression(test: Logic) -> Element:
    if isinstance(test, bool):
        return constant(test)
    if isinstance(test, Group):
        return apply(test.operator, *map(expression, test.members))
    name = test.field.name
    if isinstance(test, Absent):
        return apply("isNotMissing" if test.negated else "isMissing", reference(name))
    if isinstance(test, Compare):
        found = apply(_OPERATORS[test.operator], reference(name), constant(test.bound))
    elif _is_plain(test):
        found = apply("isNotIn" if test.negated else "isIn", reference(name), *map(constant, test.labels))
    else:
        matches = apply("sum", *(element("NormDiscrete", field=name, value=label) for label in test.labels))
        found = apply("equal" if test.negated else "greaterThan", matches, constant(0))
    # One missing argument makes a whole `and` or `or` missing, whatever the others say.
    return apply("if", apply("isMissing", reference(name)), constant(False), found)


def apply(function: str, *arguments: Element) -> Element:
    return element("Apply", *arguments, function=function)


def reference(field: str) -> Element:
    return element("FieldRef", field=field)


def constant(value: Label) -> Element:
    return element("Constant", text=value_text(value), dataType=DATA_TYPES[label_type(value)])
