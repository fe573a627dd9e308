"""An Ensemble as one file: NumPy's zip of arrays, with the other fields as JSON. Nothing is pickled."""

import io
import zipfile
from dataclasses import fields, replace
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
NO_LIBRARY = "none"
"""The library of a file that holds features and no trees."""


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
    _write(path, header, parts)


def save_split_source(
    features: tuple[Feature, ...], ensemble: Ensemble | None, path: str | PathLike[str]
) -> None:
    """Write a dataset's features, which begin with those of its trees, and the trees if it has any."""
    if ensemble is not None:
        save_ensemble(replace(ensemble, features=features), path)
        return
    header = _Header(
        library=NO_LIBRARY,
        task="classifier",
        features=features,
        classes=(),
        digest="",
        tests=(),
        by_name=True,
    )
    _write(path, header, {})


def _write(path: str | PathLike[str], header: _Header, parts: dict[str, Any]) -> None:
    content = io.BytesIO()
    np.savez(
        content,
        format_version=FORMAT_VERSION,
        header=np.frombuffer(_header_type().dump_json(header), dtype=np.uint8),
        **{name: array for name, array in parts.items() if array is not None},
    )
    write_durably(Path(path), content.getvalue())


def load_ensemble(path: str | PathLike[str]) -> Ensemble:
    """Read what `save_ensemble` wrote. No model library is needed."""
    _, ensemble = load_split_source(path)
    if ensemble is None:
        raise RulewoodError("There is no model, so there are no trees. Add one that reads plain columns.")
    return ensemble


def load_split_source(path: str | PathLike[str]) -> tuple[tuple[Feature, ...], Ensemble | None]:
    """Read what `save_split_source` wrote."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            parts = dict(stored)
        version = int(parts.pop("format_version"))
        if version == FORMAT_VERSION:
            header = _header_type().validate_json(parts.pop("header").tobytes())
            return header["features"], None if header["library"] == NO_LIBRARY else Ensemble(
                **header, **parts
            )
        cause = f"it has format {version}, and this version of Rulewood reads format {FORMAT_VERSION}"
    except OSError as error:
        cause = error.strerror or str(error)
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError):
        cause = "it is damaged, or another kind of file"
    raise RulewoodError(f"Cannot read the stored trees {str(path)!r}: {cause}. Add or save the model again.")
