"""`rulewood demo`."""

import tempfile
import textwrap
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from rulewood_server.cli.commands.options import workspace_folder

_WIDTH = 80
_REVENUE_AT_RISK = """\
SELECT rank AS rule, count(*) AS customers, sum(monthly_charge)::INT AS monthly_revenue
FROM demo__rules JOIN demo__rules_fired USING (rule_id) JOIN demo__rows USING (row_id)
GROUP BY rule_id, rank ORDER BY rank"""


def demo(
    workspace: Annotated[
        Path | None, Option(envvar="RULEWOOD_WORKSPACE", help="Keep the result here. Default: keep nothing.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace another model that the workspace calls demo.")
    ] = False,
) -> None:
    """Find which subscribers leave in a generated table, then query the rules in SQL."""
    from rulewood.formatting import percent, verdict_text
    from rulewood.samples import subscribers
    from rulewood_server.cli import render
    from rulewood_sql.workspace import Workspace

    with ExitStack() as stack:
        store = Workspace(
            workspace_folder(workspace or Path(stack.enter_context(tempfile.TemporaryDirectory())))
        )
        rows = subscribers()
        with render.progress_bar() as progress:
            store.add_model("demo", rows, "churned", replace=replace, progress=progress)
            answer = store.get_rules("demo", engine="sequential", progress=progress)
        render.say(f"Which of {len(rows):,} generated subscribers leave?\n")
        render.show_table(
            ["Rule", "Train precision", "Test precision", "Verdict"],
            (
                [
                    rule.text,
                    percent(rule.train.precision),
                    percent(rule.test.precision if rule.test else None),
                    verdict_text(rule),
                ]
                for rule in answer.rulesets[0].rules
                if rule.train and rule.test
            ),
            wrapped="Rule",
        )
        render.say(textwrap.fill(answer.message, _WIDTH), f"\n{_REVENUE_AT_RISK}\n")
        render.show_answer(store.query(_REVENUE_AT_RISK))
