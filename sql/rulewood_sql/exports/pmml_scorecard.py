"""A scorecard as PMML's Scorecard, with the set's own reason codes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element

from rulewood.rules import RuleSet
from rulewood.rules.reasons import MOST_REASONS, Reason
from rulewood_sql.exports.logic import Among, Field, Logic, Translation, group
from rulewood_sql.exports.pmml_elements import (
    apply,
    constant,
    derived_output,
    description,
    element,
    expression,
    predicate,
    reference,
    typed,
)


class _Attribute(NamedTuple):
    text: str
    test: Logic
    points: int
    reason: Reason | None


@dataclass(frozen=True)
class _Characteristic:
    name: str
    attributes: list[_Attribute]

    @property
    def baseline(self) -> int:
        """The points from which the cost of a reason counts."""
        costly = (each.points - (each.reason.points or 0) for each in self.attributes if each.reason)
        return next(costly, max(each.points for each in self.attributes))


def scorecard(translation: Translation, prefix: str) -> tuple[Element, Element]:
    """The target and the model."""
    ruleset, no_reason = translation.ruleset, prefix + "none"
    derived = []
    if ruleset.column_bands:
        characteristics = list(_by_column(translation))
    else:
        # A characteristic may read only one field, so each rule becomes a field.
        characteristics = list(_by_rule(ruleset, prefix))
        for each, test in zip(characteristics, translation.tests, strict=True):
            derived.append(typed("DerivedField", each.name, "boolean", expression(test)))
    characteristics = characteristics or [_Characteristic(no_reason, [_Attribute("No rules", True, 0, None)])]
    model = element(
        "Scorecard",
        element("Output", *_score_outputs(ruleset, prefix), *_reason_outputs(prefix, no_reason)),
        *([element("LocalTransformations", *derived)] if derived else []),
        element("Characteristics", *_characteristics(characteristics, no_reason)),
        functionName="regression",
        useReasonCodes=True,
        reasonCodeAlgorithm="pointsAbove",
        baselineMethod="other",
    )
    return typed("DataField", prefix + "target", "double"), model


def _by_column(translation: Translation) -> Iterator[_Characteristic]:
    ruleset = translation.ruleset
    reasons = {(reason.code, reason.fired): reason for reason in ruleset.possible_reasons}
    by_column: dict[str, list[_Attribute]] = {column: [] for column in translation.fields}
    for band in ruleset.column_bands:
        fired = tuple(position for position, fires in band.firing if fires)
        test = group("or", map(translation.condition, band.conditions))
        by_column[band.column].append(
            _Attribute(band.text, test, band.points, reasons.get((band.column, fired)))
        )
    return (_Characteristic(column, attributes) for column, attributes in by_column.items())


def _by_rule(ruleset: RuleSet, prefix: str) -> Iterator[_Characteristic]:
    reasons = {(reason.fired, reason.not_fired): reason for reason in ruleset.possible_reasons}
    for position, rule in enumerate(ruleset):
        name = f"{prefix}{position + 1}"
        fires = Among(Field(name, "boolean"), (True,))
        met = _Attribute(rule.condition_text, fires, rule.points or 0, reasons.get(((position,), ())))
        yield _Characteristic(name, [met, _Attribute("Otherwise", True, 0, reasons.get(((), (position,))))])


def _characteristics(characteristics: list[_Characteristic], no_reason: str) -> Iterator[Element]:
    """Engines break ties between reasons differently, so an earlier baseline is lower by a sliver.

    All the slivers together are less than a point, and no score depends on them.
    """
    count = len(characteristics)
    digits = len(str(count * count))
    for place, characteristic in enumerate(characteristics, 1):
        attributes = (
            element(
                "Attribute",
                description(each.reason.text if each.reason else each.text),
                predicate(each.test),
                partialScore=each.points,
                reasonCode=each.reason.code if each.reason else no_reason,
            )
            for each in characteristic.attributes
        )
        baseline = round(characteristic.baseline - (count - place) / 10**digits, digits)
        yield element("Characteristic", *attributes, name=characteristic.name, baselineScore=baseline)


def _score_outputs(ruleset: RuleSet, prefix: str) -> Iterator[Element]:
    score = prefix + "score"
    yield typed("OutputField", score, "double", feature="predictedValue")
    flagged = apply("greaterOrEqual", reference(score), constant(ruleset.score_cutoff or 0))
    yield derived_output(prefix + "flagged", "boolean", flagged)
    if ruleset.scale:
        scaled = apply("-", constant(ruleset.scale.base_points), reference(score))
        yield derived_output(prefix + "scaled_score", "double", scaled)
    if fitted := ruleset.calibration:
        against = apply(
            "-", constant(-fitted.intercept), apply("*", constant(fitted.slope), reference(score))
        )
        probability = apply("/", constant(1), apply("+", constant(1), apply("exp", against)))
        yield derived_output(prefix + "probability", "double", probability)


def _reason_outputs(prefix: str, no_reason: str) -> Iterator[Element]:
    """Engines also rank what cost nothing. All of that shares one code, which comes last and is then blanked."""
    for rank in range(1, MOST_REASONS + 1):
        ranked = f"{prefix}ranked_{rank}"
        yield typed("OutputField", ranked, "string", feature="reasonCode", rank=rank, isFinalResult=False)
        is_reason = apply("notEqual", reference(ranked), constant(no_reason))
        reason = apply(
            "if", apply("isNotMissing", reference(ranked)), apply("if", is_reason, reference(ranked))
        )
        yield derived_output(f"{prefix}reason_{rank}", "string", reason)
