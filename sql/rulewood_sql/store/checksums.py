"""Telling a stored file from one whose bytes have changed, which may still parse and give other numbers."""

import json
from functools import lru_cache
from pathlib import Path

from rulewood.durable import file_digest, file_stamp, matches_checksum, with_checksum

CHECKSUMS_FILE = "checksums.json"


def seal(folder: Path) -> None:
    """Record the checksum of every file in a finished folder."""
    checksums = {file.name: _checksum(file, file_stamp(file)) for file in sorted(folder.iterdir())}
    (folder / CHECKSUMS_FILE).write_bytes(with_checksum(json.dumps(checksums).encode()))


def is_whole(folder: Path) -> bool:
    """Whether a sealed folder still has each of its files, byte for byte."""
    try:
        content = (folder / CHECKSUMS_FILE).read_bytes()
        return matches_checksum(content) and all(
            name == "checksum" or _checksum(folder / name, file_stamp(folder / name)) == checksum
            for name, checksum in json.loads(content).items()
        )
    except OSError:
        return False


@lru_cache(maxsize=4096)
def _checksum(file: Path, stamp: object) -> str:
    """A process reads a file for this once, and again when `stamp` shows that it was touched."""
    return file_digest(file)
