"""A cache of frozen graphs, so that a model that has been opened once loads without TensorFlow."""

import hashlib
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from ..utils.errors import YoloError
from ..utils.files import get_cache_directory, register_input_paths, write_text
from ..utils.system_errors import create_temporary_directory
from .resolve import find_data_files, list_model_files

MAX_CACHE_BYTES = 2_000_000_000
CHECKSUM_SUFFIX = ".crc32"
CHUNK_BYTES = 2**20

_FREEZE_LOCK = threading.Lock()  # so that threads that open the same model freeze it once


@contextmanager
def open_frozen_graph(
    model_path: Path, class_names: tuple[str, ...] | None = None
) -> Iterator[Path]:
    """Yield the path of a .pb that the current code has frozen from the model's current contents.

    Args:
        model_path: A model that is not frozen.
        class_names: Replace the names from Darknet .data files, which may be ambiguous.
    """
    register_input_paths(*list_model_files(model_path))
    if not find_data_files(model_path):
        class_names = None
    cache_key = _compute_cache_key(model_path, class_names)
    graph_path = get_cache_directory() / "frozen" / f"{cache_key}.pb"
    with ExitStack() as cleanup:
        if not _is_valid_entry(graph_path):
            with _FREEZE_LOCK:
                if not _is_valid_entry(graph_path):  # another thread may have written it
                    graph_path = _freeze_model(model_path, class_names, graph_path, cleanup)
        with suppress(OSError):
            os.utime(graph_path)  # eviction is by modification time
        yield graph_path


def _freeze_model(
    model_path: Path, class_names: tuple[str, ...] | None, entry_path: Path, cleanup: ExitStack
) -> Path:
    """Write the graph to `entry_path`, or else to a temporary file that `cleanup` deletes."""
    from .frozen_graph import write_pb
    from .model_files import load_detector

    model = load_detector(model_path, class_names)
    # A training run may have replaced the file since its key was computed.
    if _compute_cache_key(model_path, class_names) == entry_path.stem:
        with suppress(OSError, YoloError):  # the cache may be read-only or full
            entry_path.parent.mkdir(0o700, parents=True, exist_ok=True)  # models may be private
            _evict_entries(entry_path.parent, required_bytes=4 * model.count_params())
            write_pb(model, entry_path)
            write_text(entry_path.with_suffix(CHECKSUM_SUFFIX), _compute_checksum(entry_path))
            return entry_path
    directory = cleanup.enter_context(create_temporary_directory())
    return write_pb(model, directory / "model.pb")


def _is_valid_entry(entry_path: Path) -> bool:
    try:
        return entry_path.with_suffix(CHECKSUM_SUFFIX).read_text() == _compute_checksum(entry_path)
    except OSError, ValueError:
        return False


def _compute_checksum(path: Path) -> str:
    """CRC-32 suffices for accidental corruption, and is faster than a cryptographic hash."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def _compute_cache_key(model_path: Path, class_names: tuple[str, ...] | None) -> str:
    digest = hashlib.sha256(_compute_code_digest() + ascii(class_names).encode())
    for path in list_model_files(model_path):
        with path.open("rb") as file:
            digest.update(path.suffix.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


@cache
def _compute_code_digest() -> bytes:
    """Hash the source of this package, because any change to it may change a graph."""
    source_paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in source_paths)).digest()


def _evict_entries(directory: Path, required_bytes: int) -> None:
    """Delete the least recently used graphs until `required_bytes` fit in MAX_CACHE_BYTES."""
    total_bytes = required_bytes
    with suppress(OSError):  # another process may be evicting concurrently
        for entry_path in sorted(directory.glob("*.pb"), key=os.path.getmtime, reverse=True):
            total_bytes += entry_path.stat().st_size
            if total_bytes > MAX_CACHE_BYTES:
                entry_path.unlink()
                entry_path.with_suffix(CHECKSUM_SUFFIX).unlink(missing_ok=True)
