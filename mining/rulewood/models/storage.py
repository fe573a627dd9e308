"""An Ensemble as one file: NumPy's zip of arrays, with the other fields as JSON. Nothing is pickled."""

import io
import zipfile
from dataclasses import fields
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from rulewood.durable import write_durably
from rulewood.errors import RulewoodError
from rulewood.frames.features import Feature
from rulewood.models.ensemble import Ensemble, Task
from rulewood.rules import Condition, Label

FORMAT_VERSION = 1


# As constants, an infinite label stays apart from the text "Infinity".
@with_config(ConfigDict(ser_json_inf_nan="constants"))
class _Header(TypedDict):
    library: str
    task: Task
    features: tuple[Feature, ...]
    classes: tuple[Label, ...]
    digest: str
    tests: tuple[Condition, ...]
    by_name: bool


@cache
def _header_type() -> TypeAdapter[_Header]:
    return TypeAdapter(_Header)


def save_ensemble(ensemble: Ensemble, path: str | PathLike[str]) -> None:
    """Write the file whole or not at all."""
    parts: Any = {field.name: getattr(ensemble, field.name) for field in fields(ensemble)}
    header: Any = {name: parts.pop(name) for name in _Header.__annotations__}
    content = io.BytesIO()
    np.savez(
        content,
        allow_pickle=False,
        format_version=FORMAT_VERSION,
        header=np.frombuffer(_header_type().dump_json(header), dtype=np.uint8),
        **{name: array for name, array in parts.items() if array is not None},
    )
    write_durably(Path(path), content.getvalue())


def load_ensemble(path: str | PathLike[str]) -> Ensemble:
    """Read what `save_ensemble` wrote. No model library is needed."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            parts = dict(stored)
        version = int(parts.pop("format_version"))
        if version == FORMAT_VERSION:
            return Ensemble(**_header_type().validate_json(parts.pop("header").tobytes()), **parts)
        cause = f"it has format {version}, and this version of Rulewood reads format {FORMAT_VERSION}"
    except OSError as error:
        cause = error.strerror or str(error)
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError):
        cause = "it is damaged, or another kind of file"
    raise RulewoodError(f"Cannot read the stored trees {str(path)!r}: {cause}. Add or save the model again.")
