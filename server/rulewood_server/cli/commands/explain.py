"""`rulewood explain`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from rulewood_server.cli.commands.options import JsonOption, WorkspaceOption, workspace_folder

if TYPE_CHECKING:
    from rulewood_sql.results.explanation import Check, Decision, ExplainedRule, ExplainedSet


def explain(
    model: Annotated[str, Argument(help="The model's name in the workspace.")],
    row_id: Annotated[int | None, Argument(help="A stored row.")] = None,
    value: Annotated[
        list[str] | None, Option(help="COLUMN=VALUE, in place of a stored row. Repeat it.")
    ] = None,
    ruleset_id: Annotated[str | None, Option(help="Only this set.")] = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Show the rules that one row fires, and those that it just misses."""
    from rulewood_server.cli import render as terminal
    from rulewood_sql.workspace import Workspace

    if any("=" not in pair for pair in value or ()):
        raise typer.BadParameter("Write each --value as COLUMN=VALUE.")
    values = dict(pair.split("=", 1) for pair in value) if value else None
    store = Workspace(workspace_folder(workspace))
    answer = store.explain_row(model, row_id, values=values, ruleset_id=ruleset_id)
    if as_json:
        typer.echo(answer.model_dump_json())
        return
    if answer.split:
        label = "" if answer.label is None else f", labelled {answer.label!r}"
        terminal.say(f"Row {answer.row_id} ({answer.split}){label}")
    terminal.say(answer.message, *answer.notes, *(line for each in answer.rulesets for line in _lines(each)))


def _lines(explained: "ExplainedSet") -> Iterator[str]:
    subject = "all classes" if explained.target_class is None else repr(explained.target_class)
    yield f"\n{explained.engine} for {subject} ({explained.ruleset_id}): {_decision(explained.decision)}"
    if band := explained.band:
        rate = "" if band.test_rate is None else f", with a Test rate of {band.test_rate:.1%}"
        yield f"  The cutoff is {explained.score_cutoff}. Band {band.min_score} to {band.max_score}{rate}."
    if evidence := explained.evidence:
        spans = (f"{each.label!r} {each.belief:.1%} to {each.plausibility:.1%}" for each in evidence.classes)
        yield f"  Belief to plausibility: {', '.join(spans)}. Ignorance {evidence.ignorance:.1%}."
    for rule in explained.fired:
        yield from _rule_lines("Fires", rule)
    for miss in explained.near_misses:
        yield from _rule_lines("Misses", miss)
        yield _check("no ", miss.failed)
        outcome = _decision(miss.new_decision) if miss.changes_decision and miss.new_decision else None
        yield f"    To fire it: {miss.change}." + (f" The row would then be {outcome}." if outcome else "")


def _decision(decision: "Decision") -> str:
    text = "flagged" if decision.flagged else "not flagged"
    if decision.predicted_class is not None:
        text = f"predicted {decision.predicted_class!r}"
    if decision.score is not None:
        text += f" with a score of {decision.score}"
    return f"{text} by {decision.deciding_rule}" if decision.deciding_rule else text


def _rule_lines(verb: str, rule: "ExplainedRule") -> Iterator[str]:
    facts = [] if rule.target_class is None else [f"class {rule.target_class!r}"]
    if rule.points is not None:
        facts.append(f"{rule.points:+} points")
    if rule.strength is not None:
        # Rounded down, so that a miss never shows the 0.5 that would fire.
        facts.append(f"strength {int(rule.strength * 1000) / 1000:g}")
    if rule.test and rule.test.precision is not None:
        facts.append(f"Test precision {rule.test.precision:.1%} of {rule.test.support:,}")
    if rule.holds_up:
        facts.append(rule.holds_up.replace("_", " "))
    yield f"  {verb} {rule.rule_id}: {', '.join(facts)}"
    yield from (_check("yes", check) for check in rule.met)


def _check(mark: str, check: "Check") -> str:
    values = ", ".join("missing" if value is None else repr(value) for value in check.values.values())
    degree = "" if check.membership is None else f"  membership {check.membership:g}"
    return f"    {mark}  {check.condition}  [{values}]{degree}"
