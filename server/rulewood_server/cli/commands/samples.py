"""`rulewood samples`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def samples(folder: Annotated[Path, Argument(help="Where to write them. It is made if need be.")]) -> None:
    """Write the generated tables that the guides use, as CSV files."""
    from rulewood.samples import write_samples
    from rulewood_server.cli.render import say

    say(*map(str, write_samples(folder.expanduser())))
