"""Reading text files, and writing files atomically without overwriting an input."""

import json
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from .errors import YoloError
from .streams import is_stream, open_output
from .system_errors import create_temporary_directory, report_write_errors

MAX_TEXT_BYTES = 2**30
MAX_TEMPORARY_STEM_LENGTH = 48  # at four bytes a character, the name stays under 255 bytes


@dataclass
class _DeclaredOutputs:
    """A command's output paths, by the keys of their files and of the directories they need."""

    files: dict[object, Path] = field(default_factory=dict)
    directories: dict[object, Path] = field(default_factory=dict)


type _FileId = tuple[int, int]  # device and inode, which all links and paths to a file share

_inputs: ContextVar[dict[_FileId, Path] | None] = ContextVar("inputs", default=None)
_outputs: ContextVar[_DeclaredOutputs | None] = ContextVar("outputs", default=None)


@contextmanager
def protect_input_paths() -> Iterator[None]:
    """Within this block, no output can overwrite a file that has been read, or another output."""
    with _inputs.set({}), _outputs.set(_DeclaredOutputs()):
        yield


def register_input_paths(*paths: str | Path | None) -> None:
    """Protect `paths` from being overwritten. It has no effect outside `protect_input_paths`."""
    inputs = _inputs.get()
    if inputs is None:
        return
    for path in filter(None, paths):
        if file_id := _get_file_id(path):
            inputs[file_id] = Path(path)


def check_output_paths(*outputs: Path | None) -> None:
    """Declare outputs of this command, early, so that no long work is wasted.

    Raises if one is an input, or collides with an output of this or an earlier call. So declare
    each output once; `check_output_path` can be called repeatedly.
    """
    declared = _outputs.get() or _DeclaredOutputs()
    for output in filter(None, outputs):
        check_output_path(output)
        if not output.is_char_device():  # /dev/null or a terminal can receive several outputs
            _declare_output(output, declared)


def check_output_path(output: Path) -> None:
    """Raise if `output` is a directory or an input of this command."""
    if output.is_dir():
        raise YoloError(f"{output} is a directory. Specify the path of an output file.")
    inputs = _inputs.get() or {}
    file_id = _get_file_id(output)
    # If the input no longer has that id, it was deleted and its inode was reused.
    if file_id in inputs and _get_file_id(inputs[file_id]) == file_id:
        raise YoloError(f"{output} is also an input of this command. Specify another output path.")


def _declare_output(output: Path, declared: _DeclaredOutputs) -> None:
    target = output.resolve()
    file_keys = [_get_path_key(target), _get_file_id(target)]  # the inode matches hard links
    for key in filter(None, file_keys):
        if previous := declared.files.get(key):
            raise YoloError(
                f"The outputs {previous} and {output} are the same file. Specify distinct paths."
            )
        if previous := declared.directories.get(key):
            raise YoloError(
                f"The output {previous} is below the output file {output}. Change one path."
            )
        declared.files[key] = output
    for key in map(_get_path_key, target.parents):
        if key in declared.directories:
            break
        if previous := declared.files.get(key):
            raise YoloError(
                f"The output {output} is below the output file {previous}. Change one path."
            )
        declared.directories[key] = output


def _get_path_key(path: Path) -> str:
    """The default file systems of macOS and Windows ignore case."""
    return str(path).casefold() if sys.platform in ("darwin", "win32") else str(path)


def _get_file_id(path: str | Path) -> _FileId | None:
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


def get_cache_directory() -> Path:
    """Return TF_YOLO_CACHE, or by default the user cache directory. It may not exist yet."""
    return Path(os.environ.get("TF_YOLO_CACHE") or platformdirs.user_cache_dir("tf-yolo"))


def read_bytes(path: Path) -> bytes:
    """Read a file of at most MAX_TEXT_BYTES, and register it as an input."""
    if not os.path.isfile(path):
        raise YoloError(f"{path}: no such file")
    byte_count = path.stat().st_size
    if byte_count > MAX_TEXT_BYTES:
        raise YoloError(
            f"{path}: {byte_count:,} bytes, larger than the limit of 1 GiB for a text file"
        )
    register_input_paths(path)
    return path.read_bytes()


def read_text(path: Path) -> str:
    """Read UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    data = read_bytes(path)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        invalid_bytes = error.object[error.start : error.end]
        raise YoloError(
            f"{path}:{line_number}: invalid Unicode ({invalid_bytes!r}). Save it as UTF-8."
        ) from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the 1-based number and the stripped text of each line that is not blank."""
    lines = enumerate((line.strip() for line in read_text(path).splitlines()), start=1)
    return [(number, line) for number, line in lines if line]


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` once the block has succeeded.

    A symlink's target is replaced, and keeps its mode. A FIFO or device receives the bytes.
    """
    check_output_path(path)
    # Keras and Pillow choose the format by the suffix, so it stays last.
    stem = path.stem[:MAX_TEMPORARY_STEM_LENGTH]
    temporary_name = f".{stem}.{secrets.token_hex(6)}.partial{path.suffix}"
    write = _write_to_stream if is_stream(path) else _write_atomically
    with report_write_errors(path), write(path, temporary_name) as temporary_path:
        yield temporary_path


@contextmanager
def _write_atomically(path: Path, temporary_name: str) -> Iterator[Path]:
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(temporary_name)
    previous = get_file_status(target)
    try:
        if previous:
            temporary_path.touch(0o600, exist_ok=False)  # the previous mode may be private
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())  # or a power failure could leave an empty file
        if previous:
            restore_permissions(temporary_path, previous)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def _write_to_stream(path: Path, temporary_name: str) -> Iterator[Path]:
    """Writers seek in their file and exports are reloaded, so the stream gets a copy."""
    with create_temporary_directory() as directory:
        temporary_path = directory / temporary_name
        yield temporary_path
        with temporary_path.open("rb") as file, open_output(path) as stream:
            shutil.copyfileobj(file, stream)


def get_file_status(path: Path) -> os.stat_result | None:
    """Return None if `path` does not exist. Other errors, such as a symlink loop, are raised."""
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def restore_permissions(path: Path, previous: os.stat_result) -> None:
    """Give `path` the group, owner and mode in `previous`, as far as the system permits."""
    if sys.platform != "win32":
        with suppress(OSError):  # only root can change the owner
            os.chown(path, -1, previous.st_gid)
            os.chown(path, previous.st_uid, -1)
    with suppress(OSError):  # some file systems have no modes
        path.chmod(stat.S_IMODE(previous.st_mode))


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically. Surrogates, as from a non-Unicode file name, are escaped."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text, "utf-8", "backslashreplace")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def get_natural_sort_key(path: Path) -> tuple[str, str]:
    """Return a key that sorts frame2 before frame10."""
    text = path.as_posix()
    return re.sub(r"[0-9]+", lambda match: match[0].zfill(20), text), text
