"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

WorkspaceOption = Annotated[
    Path | None,
    Option(envvar="RULEWOOD_WORKSPACE", help="The folder of models and rules. Default: your user's own."),
]
SparkOption = Annotated[
    str | None,
    Option(
        metavar="ADDRESS", envvar="RULEWOOD_SPARK", help="A Spark Connect server whose tables may be named."
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
WeightOption = Annotated[str | None, Option(help="How many rows each row stands for.")]
ValueOption = Annotated[str | None, Option(help="What catching each positive row is worth.")]
GainOption = Annotated[float | None, Option(help="Gained for each positive row that is flagged.")]
CostOption = Annotated[float | None, Option(help="Lost for each other row that is flagged.")]
PickleOption = Annotated[
    bool, Option("--allow-pickle", help="Load pickle and joblib models, which can run any code.")
]


def workspace_folder(workspace: Path | None) -> Path:
    if workspace is None:
        from platformdirs import user_data_path

        return user_data_path("rulewood", appauthor=False)
    return workspace.expanduser().absolute()
