"""Telling a stored file from one whose bytes have changed, which may still parse and give other numbers."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path

import xxhash

CHECKSUMS_FILE = "checksums.json"

_LAST_KEY = b',"checksum":"'


def seal(folder: Path) -> None:
    """Record the checksum of every file in a finished folder."""
    checksums = {file.name: _file_checksum(file) for file in sorted(folder.iterdir())}
    (folder / CHECKSUMS_FILE).write_bytes(with_checksum(json.dumps(checksums).encode()))


def is_whole(folder: Path) -> bool:
    """Whether a sealed folder still has each of its files, byte for byte."""
    try:
        content = (folder / CHECKSUMS_FILE).read_bytes()
        return matches_checksum(content) and all(
            name == "checksum" or _file_checksum(folder / name) == checksum
            for name, checksum in json.loads(content).items()
        )
    except OSError:
        return False


def with_checksum(json_object: bytes) -> bytes:
    """The object with one more key, which holds the checksum of the bytes before it."""
    return _closed(json_object.removesuffix(b"}"))


def matches_checksum(content: bytes) -> bool:
    return content.rstrip() == _closed(content.rpartition(_LAST_KEY)[0])


def _closed(start: bytes) -> bytes:
    return start + _LAST_KEY + xxhash.xxh3_128_hexdigest(start).encode() + b'"}'


def _file_checksum(file: Path) -> str:
    status = file.stat()
    return _read_checksum(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4096)
def _read_checksum(file: Path, stamp: object) -> str:
    """A process reads a file for this once, and again when `stamp` shows that it was touched."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, xxhash.xxh3_128).hexdigest()
