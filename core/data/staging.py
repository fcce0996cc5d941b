"""Stages a dataset in a hidden directory, since a partial dataset would be read as complete."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from ..utils.errors import YoloError
from .formats.registry import get_writable_formats

STAGING_PREFIX = ".partial"
LOCK_NAME = f"{STAGING_PREFIX}.lock"

_STAGING_NAME = re.compile(re.escape(STAGING_PREFIX) + "[a-z0-9_]{8}")


def check_output_directory(output_directory: Path) -> None:
    """Require a new or empty directory. The staging files of a killed process are ignored."""
    has_user_files = any(
        entry.name != LOCK_NAME and not _is_staging_directory(entry)
        for entry in output_directory.glob("*")
    )
    if output_directory.is_file() or has_user_files:
        raise YoloError(
            f"{output_directory} is not empty. Set --output to a new or empty directory."
        )


@contextmanager
def stage_dataset(output_directory: Path) -> Iterator[Path]:
    """Yield a directory whose entries move into `output_directory` if the block succeeds."""
    check_output_directory(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    try:
        with _lock_directory(output_directory):
            check_output_directory(output_directory)  # another process may have just finished
            for stale_directory in filter(_is_staging_directory, list(output_directory.iterdir())):
                shutil.rmtree(stale_directory)
            with TemporaryDirectory(prefix=STAGING_PREFIX, dir=output_directory) as staging_path:
                yield Path(staging_path)
                for entry in list(Path(staging_path).iterdir()):
                    entry.move_into(output_directory)
    except OSError as error:
        # A failed copy has the source as `filename` and the destination as `filename2`.
        path = Path(error.filename2 or error.filename or output_directory)
        if not path.resolve().is_relative_to(output_directory.resolve()):
            raise  # a source image could not be opened
        raise YoloError(
            f"{output_directory}: cannot write the dataset: {error.strerror or error}"
        ) from error


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """The OS releases the lock of a killed process, so unlocked staging files are stale."""
    lock = FileLock(directory / LOCK_NAME, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise YoloError(
            f"{directory} is being written by another process. Wait for it, or change --output."
        ) from None
    try:
        yield
    finally:
        lock.release()
        (directory / LOCK_NAME).unlink(missing_ok=True)


def _is_staging_directory(path: Path) -> bool:
    if not _STAGING_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir()}
    # The images are written first, so their directory is in any staging directory with content.
    image_directory_names = {
        Path(annotation_format.get_image_directory("train")).parts[0]
        for annotation_format in get_writable_formats().values()
        if annotation_format.get_image_directory
    }
    return not names or not names.isdisjoint(image_directory_names)
