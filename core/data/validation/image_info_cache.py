"""A persistent cache of the sizes and thumbnails of valid images.

It is only an optimization, so a read-only cache directory or a locked database is not an error.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...utils.files import get_cache_directory
from ..image_io import ImageSize

_DATABASE_NAME = "photo_sizes.sqlite"
# The column `stamp` holds the file fingerprint.
_CREATE_TABLE = "CREATE TABLE IF NOT EXISTS images (stamp PRIMARY KEY, width, height, thumbnail)"
_SELECT_ROW = "SELECT width, height, thumbnail FROM images WHERE stamp = ?"
_INSERT_ROW = "INSERT OR IGNORE INTO images VALUES (?, ?, ?, ?)"


class ImageInfo(NamedTuple):
    size: ImageSize
    thumbnail: bytes  # empty if only the header was read


def get_file_fingerprint(path: Path) -> str:
    """Return a key that changes whenever the file does, or "" if the file is inaccessible."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def read_cached_info(fingerprints: Mapping[Path, str]) -> dict[Path, ImageInfo]:
    """Return the entry of each path whose fingerprint is in the cache."""
    info_by_path = {}
    with _open_database() as connection:
        connection.execute("BEGIN")  # otherwise each query would acquire the file lock again
        for path, fingerprint in fingerprints.items():
            row = connection.execute(_SELECT_ROW, [fingerprint]).fetchone()
            if row:
                width, height, thumbnail = row
                info_by_path[path] = ImageInfo((width, height), thumbnail)
    return info_by_path


def write_cached_info(info_by_fingerprint: Mapping[str, ImageInfo]) -> None:
    """Add entries to the cache in one transaction."""
    rows = (
        (fingerprint, *info.size, info.thumbnail)
        for fingerprint, info in info_by_fingerprint.items()
    )
    with _open_database() as connection, connection:
        connection.executemany(_INSERT_ROW, rows)


@contextmanager
def _open_database() -> Iterator[sqlite3.Connection]:
    """Yield a connection. A database error ends the block and is suppressed."""
    try:
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(get_cache_directory() / _DATABASE_NAME)
    except OSError, sqlite3.Error:
        connection = sqlite3.connect(":memory:")
    with closing(connection), suppress(sqlite3.Error):
        with suppress(sqlite3.Error):
            connection.execute(_CREATE_TABLE)
        yield connection
