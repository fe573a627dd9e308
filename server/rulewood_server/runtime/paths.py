"""The folders that a server may read from."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from pydantic import BaseModel

from rulewood.errors import RulewoodError, listing, suggestion
from rulewood_sql.workspace import (
    NEEDS_ADDRESS,
    ParquetFiles,
    TableName,
    list_files,
    may_name_table,
    names_many,
    split_part,
)

LISTED_FILES = 30
# A data folder may be a whole disk, and listing it must stay quick.
_VISITED_FOLDERS = 200


class FolderContents(BaseModel):
    folder: str
    files: list[str]
    more_files: bool = False


class DataFolders:
    def __init__(self, folders: Sequence[Path], *, has_spark: bool = False) -> None:
        self._has_spark = has_spark
        self.folders = [Path(os.path.realpath(folder.expanduser())) for folder in folders]
        for folder in self.folders:
            if not folder.is_dir():
                raise RulewoodError(f"The data folder {folder} is not a folder. Create it, or name another.")

    def resolve(self, path: str) -> Path:
        """Find the real path of a file under a data folder. A relative path is looked up in each of them.

        A file outside gets the same answer whether or not it exists.
        """
        if "\0" in path:
            raise RulewoodError(f"{path!r} is not a path. {self._describe()}")
        places = dict.fromkeys(os.path.realpath(folder / os.path.expanduser(path)) for folder in self.folders)
        found = [Path(place) for place in places if self._holds(place) and os.path.isfile(place)]
        if not found and not all(map(self._holds, places)):
            raise RulewoodError(
                f"{path!r} is outside the data folders. Copy the file into one, or start the server with "
                f"--data-dir for its folder. {self._describe()}"
            )
        if not found:
            raise RulewoodError(self._no_file(path))
        if len(found) > 1:
            raise RulewoodError(f"{path!r} could be {listing(map(str, found))}. Give the whole path.")
        return found[0]

    def resolve_model(self, path: str) -> Path:
        """As `resolve`, for a name that may be an MLflow folder. The model's file must be inside too."""
        for folder in self.folders if "\0" not in path else ():
            place = os.path.realpath(folder / os.path.expanduser(path))
            if self._holds(place) and os.path.isdir(place):
                from rulewood.models.mlflow_folders import file_in_folder

                return self.resolve(os.path.join(path, file_in_folder(Path(place))))
        return self.resolve(path)

    def resolve_rows(self, path: str) -> Path | ParquetFiles | TableName:
        """Find the files that a name stands for. One that no data folder has may be a Spark table's."""
        if not may_name_table(path) or any(os.path.lexists(folder / path) for folder in self.folders):
            return self._resolve_files(path)
        if not self._has_spark:
            raise RulewoodError(f"{self._no_file(path)} {NEEDS_ADDRESS}")
        return TableName(path)

    def _resolve_files(self, path: str) -> Path | ParquetFiles:
        """As `resolve_table`, for a name that may be a folder or glob. Each of its files must be inside too."""
        patterns = []
        for folder in self.folders if "\0" not in path else ():
            place = folder / os.path.expanduser(path)
            root = next(each for each in (place, *place.parents) if os.path.isdir(each))
            inner, real = place.relative_to(root), os.path.realpath(root)
            if self._holds(real) and ".." not in inner.parts and names_many(place):
                patterns.append(str(Path(real, inner)))
        if not patterns:
            return self.resolve_table(path)
        found = [files for files in map(list_files, dict.fromkeys(patterns)) if files.paths]
        if not found or not all(self._holds(str(file)) for files in found for file in files.paths):
            raise RulewoodError(
                f"{path!r} names no Parquet file, or a link in it leads outside the data folders. {self._describe()}"
            )
        if len(found) > 1:
            raise RulewoodError(
                f"{path!r} could be {listing(each.pattern for each in found)}. Give the whole path."
            )
        return found[0]

    def resolve_table(self, path: str) -> Path:
        """As `resolve`, for a name that may go on to choose a sheet, a table or an encoding."""
        file, part = split_part(Path(path))
        real = self.resolve(str(file) if part else path)
        named = real.with_name(f"{real.name}#{part}") if part else real
        # A link may lead to a name that the reader would split elsewhere, and so to a file that was not checked.
        if split_part(named) != (real, part):
            raise RulewoodError(
                f"{path!r} leads to {real.name!r}, which cannot name a table's file. Rename it."
            )
        return named

    def contents(self) -> list[FolderContents]:
        listed = {folder: list(islice(self._files(folder), LISTED_FILES + 1)) for folder in self.folders}
        return [
            FolderContents(
                folder=str(folder), files=files[:LISTED_FILES], more_files=len(files) > LISTED_FILES
            )
            for folder, files in listed.items()
        ]

    def _holds(self, real_path: str) -> bool:
        # At a loop of links, `realpath` gives up and leaves the links after it unresolved.
        if os.path.realpath(real_path) != real_path:
            return False
        return any(Path(real_path).is_relative_to(folder) for folder in self.folders)

    def _files(self, folder: Path) -> Iterator[str]:
        for parent, inner, names in islice(os.walk(folder), _VISITED_FOLDERS):
            inner[:] = sorted(name for name in inner if not name.startswith("."))
            for name in sorted(names):
                file = Path(parent, name)
                if not name.startswith(".") and os.path.isfile(file) and self._holds(os.path.realpath(file)):
                    # A name that is not valid Unicode could not be sent as JSON.
                    yield file.relative_to(folder).as_posix().encode(errors="replace").decode()

    def _no_file(self, path: str) -> str:
        hint = suggestion(path, [name for folder in self.contents() for name in folder.files])
        return f"There is no file {path!r}.{hint} {self._describe()}"

    def _describe(self) -> str:
        return " ".join(
            f"The data folder {held.folder} holds {listing(held.files, LISTED_FILES) or 'no files'}"
            f"{' and more' if held.more_files else ''}."
            for held in self.contents()
        )


def files_of(*sources: Path | ParquetFiles | TableName) -> list[Path]:
    on_disk = (each for each in sources if not isinstance(each, TableName))
    return [file for each in on_disk for file in (each.paths if isinstance(each, ParquetFiles) else [each])]
