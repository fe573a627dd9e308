"""Writing files so that a crash leaves the old content or the new, never a part."""

import os
import uuid
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    if os.name == "nt" and path.is_dir():
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_into_place(written: Path, target: Path) -> None:
    """Rename a finished file or folder onto `target`, on the same file system, and make that last."""
    for path in [*written.rglob("*"), written]:
        sync(path)
    written.replace(target)
    sync(target.parent)


def write_durably(target: Path, content: bytes) -> None:
    partial = target.with_name(f"{target.name}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        partial.write_bytes(content)
        move_into_place(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """A value that changes when the file is changed or replaced. None if there is no such file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def write_unless_taken(path: Path, content: bytes) -> bool:
    """Whether `path` now holds `content`. A file that is there already is never changed."""
    try:
        file = path.open("xb")
    except FileExistsError:
        return path.is_file() and path.read_bytes() == content
    try:
        with file:
            file.write(content)
    except OSError:
        path.unlink()
        raise
    return True
