"""Writing files so that a crash leaves the old content or the new, and telling when a file has changed."""

import hashlib
import os
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import xxhash

PARTIAL_SUFFIX = ".partial"
REPLACE_WAIT_S = 10.0
_RETRY_EVERY_S = 0.02
_CHECKSUM_KEY = b',"checksum":"'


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
    _replace_when_closed(written, target)
    sync(target.parent)


def _replace_when_closed(written: Path, target: Path) -> None:
    """Windows refuses while either is open, as in a running query or a virus scan, so try for a while."""
    deadline = time.monotonic() + REPLACE_WAIT_S
    while True:
        try:
            written.replace(target)
            return
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(_RETRY_EVERY_S)


def write_durably(target: Path, content: bytes) -> None:
    partial = target.with_name(f"{target.name}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        partial.write_bytes(content)
        move_into_place(partial, target)
    finally:
        partial.unlink(missing_ok=True)


class FileStamp(NamedTuple):
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def file_stamp(path: str | Path) -> FileStamp | None:
    """A value that changes when the file is changed or replaced. None if there is no such file."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return FileStamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def file_digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def with_checksum(json_object: bytes) -> bytes:
    """Add a last key with the checksum of the bytes before it, since a changed digit leaves JSON valid."""
    start = json_object.removesuffix(b"}")
    return start + _CHECKSUM_KEY + xxhash.xxh3_128_hexdigest(start).encode() + b'"}'


def matches_checksum(content: bytes) -> bool:
    """Whether this is, byte for byte, what `with_checksum` returned."""
    return content.rstrip() == with_checksum(content.rpartition(_CHECKSUM_KEY)[0] + b"}")


def write_unless_taken(path: Path, content: bytes) -> bool:
    """Write a new file, never changing one that exists, and tell whether `path` now holds `content`."""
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
