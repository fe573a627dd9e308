"""The rows of the small tables that describe published sets, keyed by the columns of `schema`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from rulewood.rules import Metrics, Rule, RuleSet, SetMetrics
from rulewood.rules.numbers import ESTIMATES, Ranking
from rulewood_sql.sqltext.predicates import predicate
from rulewood_sql.store.catalog import Entry
from rulewood_sql.tables.schema import NUMBERS, PART_NUMBERS, SIDES

Row = dict[str, Any]


def set_tables(
    entry: Entry, rulesets: Iterable[RuleSet], column_names: Mapping[str, str]
) -> dict[str, list[Row]]:
    """Each table's rows, by its suffix. A row leaves out the columns that do not apply to it."""
    tables: dict[str, list[Row]] = {
        "rules": [],
        "alternatives": [],
        "rulesets": [],
        "curve": [],
        "points": [],
        "reason_codes": [],
    }
    for ruleset in rulesets:
        shared = _picked(ruleset, "ruleset_id", "kind", "engine", "target_class", "holdout_basis")
        shared["mined_on"] = ruleset.scope and ruleset.scope.rows
        # An outcome is no class of the model's, and need not have their type.
        found = {"target_class": None, "outcome": str(ruleset.target_class)} if ruleset.describes else {}
        shared |= found
        tables["rulesets"].append(shared | _set_row(ruleset))
        tables["curve"] += [shared | step for step in _steps(entry, ruleset)]
        bands = points_rows(ruleset, partial(predicate, column_names=column_names))
        tables["points"] += [shared | band for band in bands]
        tables["reason_codes"] += _reason_rows(ruleset)
        for position, rule in enumerate(ruleset):
            place = shared | {"rule_id": entry.rule_id(ruleset.ruleset_id, position), "rank": position + 1}
            tables["rules"].append(
                place | _added_by(ruleset, position) | _rule_row(rule, column_names) | found
            )
            tables["alternatives"] += [
                place | _rule_row(other, column_names) | found for other in rule.alternatives
            ]
    return tables


def points_rows(ruleset: RuleSet, sql_of: Callable[[Rule], str]) -> Iterator[Row]:
    """The lines of a set's points table, if it has one."""
    for number, band in enumerate(ruleset.column_bands, start=1):
        tests = [sql_of(Rule((each,), ruleset.rules[0].target_class)) for each in band.conditions]
        sql = tests[0] if len(tests) == 1 else f"(({') OR ('.join(tests)}))"
        yield band.line._asdict() | {"line": number, "column_name": band.column, "sql": sql}


def _rule_row(rule: Rule, column_names: Mapping[str, str]) -> Row:
    row = _picked(
        rule, "target_class", "text", "points", "holds_up", "p_adjusted", "reliable", "name", "action"
    )
    row |= {"sql": predicate(rule, column_names=column_names), "n_conditions": len(rule.conditions)}
    for side in SIDES:
        row |= _numbers(side, getattr(rule, side), [*NUMBERS, "base_rate"])
        row |= _numbers(f"{side}_cascade", getattr(rule, f"{side}_cascade"), PART_NUMBERS)
        if agreement := getattr(rule, f"{side}_agreement"):
            row[f"{side}_agreement"] = agreement.precision
    return row


def _reason_rows(ruleset: RuleSet) -> Iterator[Row]:
    for priority, reason in enumerate(ruleset.possible_reasons, 1):
        ranks = {
            name: [position + 1 for position in getattr(reason, name)] for name in ("fired", "not_fired")
        }
        yield {"ruleset_id": ruleset.ruleset_id, "priority": priority} | asdict(reason) | ranks


def _added_by(ruleset: RuleSet, position: int) -> Row:
    row: Row = {}
    for side, whole in _sides(ruleset):
        if whole.addition:
            row |= _numbers(f"{side}_added", whole.addition.by_rule[position], PART_NUMBERS)
    return row


def _set_row(ruleset: RuleSet) -> Row:
    row = _picked(ruleset, "ordered", "score_cutoff", "stopped", "version")
    row |= {"n_rules": len(ruleset), "name": ruleset.name or None}
    if ruleset.scale:
        row |= vars(ruleset.scale) | {"scaled_cutoff": ruleset.scaled_cutoff}
    if calibration := ruleset.calibration:
        row |= {"calibration_intercept": calibration.intercept, "log_odds_per_point": calibration.slope}
    for side, whole in _sides(ruleset):
        row |= _ranking_numbers(side, whole.ranking) if whole.ranking else {}
        row |= _numbers(
            side, whole, ["rows", "base_rate", "coverage", "precision", "recall", "f1", "accuracy"]
        )
        row |= _numbers(
            side, whole, ["average_precision", "model_average_precision", "average_precision_kept"]
        )
        row[f"{side}_flagged"], row[f"{side}_net_value"] = whole.flagged.support, whole.flagged.net_value
        row[f"{side}_agreement_accuracy"] = whole.accuracy_against_model
        if addition := whole.addition:
            row |= _numbers(f"{side}_added", addition.added, PART_NUMBERS) | {"on_top_of": ruleset.on_top_of}
            row[f"{side}_recall_before"] = addition.before.recall
            row[f"{side}_recall_after"] = addition.recall_after
        if whole.agreement and not ruleset.covers_all_classes:
            row[f"{side}_agreement_f1"] = whole.agreement.f1
    return row


def _ranking_numbers(side: str, ranking: Ranking) -> Row:
    row: Row = {f"{side}_mean_probability": ranking.mean_probability}
    for name in ESTIMATES:
        if estimate := getattr(ranking, name):
            column = f"{side}_{name}"
            row |= {
                column: estimate.value,
                f"{column}_lower": estimate.lower,
                f"{column}_upper": estimate.upper,
            }
    return row


def _steps(entry: Entry, ruleset: RuleSet) -> Iterator[Row]:
    for position in range(len(ruleset.score_bands or ruleset.rules)):
        row: Row = {"step": position + 1}
        if not ruleset.score_bands:
            row["rule_id"] = entry.rule_id(ruleset.ruleset_id, position)
        for side, whole in _sides(ruleset):
            row |= _numbers(side, whole.curve[position], NUMBERS)
            if whole.score_table:
                band = whole.score_table[position]
                row |= {"min_score": band.low, "max_score": band.high}
                row |= _numbers(f"{side}_band", band.metrics, PART_NUMBERS)
                row[f"{side}_band_probability"] = band.probability
                if scale := ruleset.scale:
                    row |= {
                        "min_scaled_score": scale.scaled(band.high),
                        "max_scaled_score": scale.scaled(band.low),
                    }
        yield row


def _sides(ruleset: RuleSet) -> list[tuple[str, SetMetrics]]:
    return [(side, whole) for side in SIDES if (whole := getattr(ruleset, side))]


def _numbers(prefix: str, measured: Metrics | SetMetrics | None, names: Iterable[str]) -> Row:
    return {f"{prefix}_{name}": getattr(measured, name) for name in names} if measured else {}


def _picked(source: Rule | RuleSet, *names: str) -> Row:
    return {name: getattr(source, name) for name in names}
