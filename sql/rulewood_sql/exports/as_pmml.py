"""A rule set as PMML 4.4: a Scorecard, or a RuleSetModel in which the first hit decides."""

import re
from collections.abc import Iterable, Iterator, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rulewood import __version__
from rulewood.rules import Label, RuleSet, reasons
from rulewood.rules.comments import about_rule, about_set
from rulewood_sql.exports.logic import Field, Translation, label_type, outcomes
from rulewood_sql.exports.pmml_elements import (
    DATA_TYPES,
    apply,
    constant,
    derived_output,
    description,
    element,
    expression,
    predicate,
    reference,
    typed,
    value_text,
)
from rulewood_sql.exports.pmml_scorecard import scorecard

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_pmml(translation: Translation, notes: Iterable[str] = ()) -> tuple[str, list[str]]:
    """The document, and the names of its outputs."""
    ruleset, fields = translation.ruleset, translation.fields.values()
    prefix = "rule_"
    while any(each.name.startswith(prefix) for each in fields):
        prefix += "_"
    target, model = (scorecard if ruleset.shape == "scorecard" else _list)(translation, prefix)
    model.set("modelName", ruleset.ruleset_id)
    inputs = [element("MiningField", name=each.name) for each in fields]
    model.insert(
        0,
        element("MiningSchema", *inputs, element("MiningField", name=target.get("name"), usageType="target")),
    )
    application = element("Application", name="Rulewood", version=__version__)
    document = element(
        "PMML",
        element("Header", application, description=" ".join([about_set(ruleset), *notes])),
        element("DataDictionary", *map(_data_field, fields), target, numberOfFields=len(fields) + 1),
        model,
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    outputs = [
        each.attrib["name"] for each in model.iter("OutputField") if "isFinalResult" not in each.attrib
    ]
    return _text(document, translation), outputs


def _text(document: Element, translation: Translation) -> str:
    for node in document.iter():
        for text in (node.text or "", *node.attrib.values()):
            if _NOT_IN_XML.search(text):
                raise translation.refusal(
                    f"{text!r:.200}, since XML has no way to write one of its characters"
                )
    ElementTree.indent(document)
    # A parser would read a bare carriage return as a line feed.
    body = ElementTree.tostring(document, encoding="unicode").replace("\r", "&#13;")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _data_field(field: Field) -> Element:
    # No value is listed as valid, since a label that the data never had would then be invalid.
    missing = (element("Value", value=word, property="missing") for word in field.missing_words)
    return typed("DataField", field.name, "double" if field.type == "number" else "string", *missing)


def _list(translation: Translation, prefix: str) -> tuple[Element, Element]:
    """The target and the model. It predicts the rank of the deciding rule, from which each output is looked up."""
    ruleset, hit = translation.ruleset, prefix + "hit"
    ranks = [*map(str, range(1, len(ruleset) + 1)), "0"]
    rules = [
        element("SimpleRule", description(" ".join(about_rule(rule))), predicate(test), id=rank, score=rank)
        for rank, rule, test in zip(ranks, ruleset, translation.tests, strict=False)
    ]
    looked_up = (_looked_up(prefix + name, hit, ranks, values) for name, values in outcomes(ruleset).items())
    # pypmml cannot load every test as part of an output, so the rules that give reasons become fields.
    derived = [
        typed("DerivedField", f"{prefix}{position + 1}", "boolean", expression(translation.tests[position]))
        for reason in ruleset.possible_reasons
        for position in reason.fired
    ]
    predicted = typed("OutputField", hit, "string", feature="predictedValue")
    method = element("RuleSelectionMethod", criterion="firstHit")
    model = element(
        "RuleSetModel",
        element("Output", predicted, *looked_up, *_reason_outputs(ruleset, prefix, hit, ranks)),
        *([element("LocalTransformations", *derived)] if derived else []),
        element("RuleSet", method, *rules, defaultScore="0", defaultConfidence=1),
        functionName="classification",
    )
    values = (element("Value", value=rank) for rank in ranks)
    return typed("DataField", prefix + "target", "string", *values), model


def _reason_outputs(ruleset: RuleSet, prefix: str, hit: str, ranks: Sequence[str]) -> Iterator[Element]:
    """A RuleSetModel has no reason codes. So number the reasons that apply, and take the lowest numbers in turn."""
    possible = ruleset.possible_reasons
    if not possible:
        return

    def step(output: Element) -> Element:
        output.set("isFinalResult", "false")
        return output

    def number_if(test: Element, number: Element) -> Element:
        return apply("if", test, number, constant(len(possible) + 1))

    # As text, since to pypmml no integer equals a double.
    outcome, deciding = list(map(str, reasons.outcomes(ruleset.rules))), prefix + "outcome"
    yield step(_looked_up(deciding, hit, ranks, [*outcome, "none"]))
    numbers = {f"{prefix}number_{number}": number for number in range(1, len(possible) + 1)}
    for (name, number), reason in zip(numbers.items(), possible, strict=True):
        (position,) = reason.fired
        decides = apply("equal", reference(deciding), constant(outcome[position]))
        applies = apply("and", decides, reference(f"{prefix}{position + 1}"))
        yield step(derived_output(name, "double", number_if(applies, constant(number))))
    # pypmml looks a computed number up only as a double.
    last, keys = constant(0), [str(float(number)) for number in numbers.values()]
    for rank in range(1, reasons.MOST_REASONS + 1):
        later = (number_if(apply("greaterThan", reference(name), last), reference(name)) for name in numbers)
        ranked = f"{prefix}ranked_{rank}"
        yield step(derived_output(ranked, "double", apply("min", constant(len(possible) + 1), *later)))
        yield _looked_up(f"{prefix}reason_{rank}", ranked, keys, [each.code for each in possible])
        last = reference(ranked)


def _looked_up(name: str, hit: str, ranks: Sequence[str], values: Sequence[Label | None]) -> Element:
    given = {rank: value for rank, value in zip(ranks, values, strict=True) if value is not None}
    if not given:
        # An InlineTable needs a row, and a Constant without a value is missing.
        return derived_output(name, "string", element("Constant", missing=True))
    types = {"integer" if type(value) is int else DATA_TYPES[label_type(value)] for value in given.values()}
    data_type = types.pop() if len(types) == 1 else "string"
    rows = (
        element("row", element("hit", text=rank), element("value", text=value_text(value)))
        for rank, value in given.items()
    )
    key, table = element("FieldColumnPair", field=hit, column="hit"), element("InlineTable", *rows)
    return derived_output(
        name, data_type, element("MapValues", key, table, outputColumn="value", dataType=data_type)
    )
