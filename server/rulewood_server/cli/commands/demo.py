"""`rulewood demo`."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from rulewood_server.cli.commands.options import workspace_folder

DEMO_TITLE = "Breast Cancer Wisconsin (Wolberg, Street and Mangasarian), as shipped with scikit-learn"


def demo(
    workspace: Annotated[
        Path | None, Option(envvar="RULEWOOD_WORKSPACE", help="Keep the result here. Default: keep nothing.")
    ] = None,
) -> None:
    """Mine rules from a real table, then query them in SQL."""
    from rulewood_server.cli import render
    from rulewood_sql.workspace import Workspace

    with ExitStack() as stack:
        store = Workspace(
            workspace_folder(workspace or Path(stack.enter_context(tempfile.TemporaryDirectory())))
        )
        with render.progress_bar() as progress:
            from sklearn.datasets import load_breast_cancer

            tumours = load_breast_cancer(as_frame=True)
            rows = tumours.data.assign(diagnosis=tumours.target_names[tumours.target])
            added = store.add_model("demo", rows, "diagnosis", positive_label="malignant", progress=progress)
            rules = store.get_rules("demo", max_rules=5, max_conditions=3, page=None, progress=progress)
        render.say(DEMO_TITLE)
        render.show_rules(rules, added.message)
        if rules.example_query:
            render.show_answer(store.query(rules.example_query))
