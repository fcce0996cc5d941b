"""A bounded SQLite file of views. It is only memoization, so every failure is a cache miss."""

import logging
import shutil
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np

from ...utils.system_errors import is_disk_full_error
from .sampling import ViewId

BYTES_PER_GB = 10**9
PAGE_BYTES = 2**14
# Upper estimates of what a view needs in addition to its features.
RELATIVE_OVERHEAD = 0.01
ROW_OVERHEAD_BYTES = PAGE_BYTES + 2**13  # a partly filled page, and the boxes

_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SETUP_SCRIPT = f"""
    PRAGMA page_size = {PAGE_BYTES};
    PRAGMA synchronous = OFF;  -- the journal handles a kill, and the checksums a power failure
    PRAGMA secure_delete = OFF;
    CREATE TABLE IF NOT EXISTS metadata (fingerprint TEXT);
    CREATE TABLE IF NOT EXISTS views (
        bucket_index INTEGER, slot INTEGER, view_index INTEGER, checksum INTEGER, arrays BLOB,
        PRIMARY KEY (bucket_index, slot)
    );
"""
_VIEW_CONDITION = "bucket_index = ? AND slot = ? AND view_index = ?"
_ARRAY_DECODER = msgspec.msgpack.Decoder(list[tuple[str, list[int], memoryview]])

log = logging.getLogger(__name__)


def compute_capacity(max_bytes: int, view_bytes: float) -> int:
    """Return how many views with `view_bytes` of features fit in a file of `max_bytes`."""
    return int(max_bytes / (view_bytes * (1 + RELATIVE_OVERHEAD) + ROW_OVERHEAD_BYTES))


class FeatureCache:
    """Stores the arrays of each view in a ring buffer per bucket. It belongs to one thread.

    Args:
        path: The file, which is created on first use.
        fingerprint: Identifies all that the views depend on. A file with another one is replaced.
        slot_counts: The number of views that each bucket keeps.
        max_bytes: The maximum size of the file.
        reserved_bytes: The disk space to leave free. Below half of it, the file is deleted.
    """

    def __init__(
        self,
        path: Path,
        fingerprint: str,
        slot_counts: Sequence[int],
        max_bytes: int,
        reserved_bytes: int,
    ) -> None:
        self._path = path
        self._fingerprint = fingerprint
        self._slot_counts = slot_counts
        self._max_bytes = max_bytes
        self._reserved_bytes = reserved_bytes
        self._connection: sqlite3.Connection | None = None
        self._verified_ids: set[ViewId] = set()  # a checksum takes longer than a read
        self._has_warned = False

    def has_view(self, view_id: ViewId) -> bool:
        return self._select_row("view_index", view_id) is not None

    def read_view(self, view_id: ViewId) -> list[np.ndarray] | None:
        """Return the read-only arrays of a view, or None if it is missing or corrupt."""
        row = self._select_row("checksum, CAST(arrays AS BLOB)", view_id)
        if row is None:
            return None
        checksum, data = row
        if view_id not in self._verified_ids and zlib.crc32(data or b"") != checksum:
            return None
        self._verified_ids.add(view_id)
        arrays = _ARRAY_DECODER.decode(data)
        return [np.frombuffer(buffer, dtype).reshape(shape) for dtype, shape, buffer in arrays]

    def write_view(self, view_id: ViewId, arrays: Sequence[np.ndarray]) -> None:
        """Store a view in place of the one in its slot, if the size limit and the disk permit."""
        data = msgspec.msgpack.encode(
            [(array.dtype.str, array.shape, array.tobytes()) for array in arrays]
        )
        row = (*self._get_key(view_id), zlib.crc32(data), data)
        if is_disk_low(self._path, self._reserved_bytes):
            self.delete_file()
        with self._suppress_errors():
            connection = self._get_connection()
            spare_bytes = shutil.disk_usage(self._path.parent).free - self._reserved_bytes
            max_bytes = min(self._max_bytes, self._path.stat().st_size + spare_bytes)
            connection.execute(f"PRAGMA max_page_count = {max(max_bytes // PAGE_BYTES, 1)}")
            connection.execute("REPLACE INTO views VALUES (?, ?, ?, ?, ?)", row)
            self._verified_ids.add(view_id)

    def retry_if_disk_is_full[Result](self, write_file: Callable[[], Result]) -> Result:
        """Call `write_file`. If the disk is full, delete the cache and call it again."""
        try:
            return write_file()
        except Exception as error:  # HDF5 raises several types
            if not is_disk_full_error(error):
                raise
            self.delete_file()
            return write_file()

    def delete_file(self) -> None:
        self.close()
        self._verified_ids.clear()
        delete_cache_file(self._path)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _get_key(self, view_id: ViewId) -> tuple[int, int, int]:
        bucket_index, view_index = view_id
        return bucket_index, view_index % self._slot_counts[bucket_index], view_index

    def _select_row(self, columns: str, view_id: ViewId) -> tuple | None:
        with self._suppress_errors():
            query = f"SELECT {columns} FROM views WHERE {_VIEW_CONDITION}"
            return self._get_connection().execute(query, self._get_key(view_id)).fetchone()
        return None

    def _get_connection(self) -> sqlite3.Connection:
        if self._connection is not None:
            return self._connection
        try:
            connection = self._open_file()
            stored_rows = connection.execute("SELECT fingerprint FROM metadata").fetchall()
            if stored_rows != [(self._fingerprint,)]:
                self.delete_file()
                connection = self._open_file()
                connection.execute("INSERT INTO metadata VALUES (?)", [self._fingerprint])
        except BaseException:
            self.close()
            raise
        return connection

    def _open_file(self) -> sqlite3.Connection:
        self._connection = sqlite3.connect(self._path, autocommit=True)
        self._connection.executescript(_SETUP_SCRIPT)
        return self._connection

    @contextmanager
    def _suppress_errors(self) -> Iterator[None]:
        """Delete a corrupt file, so that it is rebuilt. Warn once about any other failure."""
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            # Python raises errors without a code for text that it cannot decode.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
            if not isinstance(error, OSError) and code & 0xFF in _CORRUPTION_CODES:
                log.warning("%s is corrupt (%s), so it is rebuilt.", self._path, error)
                self.delete_file()
            elif not self._has_warned:
                self._has_warned = True
                log.warning(
                    "%s: cannot cache more features: %s. Training continues, but is slower.",
                    self._path,
                    error,
                )


def is_disk_low(cache_path: Path, reserved_bytes: int) -> bool:
    """Return whether other files have taken the space that the cache leaves for checkpoints."""
    try:
        return shutil.disk_usage(cache_path.parent).free < reserved_bytes / 2
    except OSError:
        return False


def delete_cache_file(path: Path) -> None:
    """Delete a cache, and the journal that a killed run may have left."""
    for file_path in (path, path.with_name(f"{path.name}-journal")):
        with suppress(OSError):
            file_path.unlink()
