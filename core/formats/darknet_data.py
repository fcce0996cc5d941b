"""Class names for Darknet weights, from the `names` entry of a .data file in their directory."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from ..structures.classes import read_class_names
from ..utils.errors import YoloError
from ..utils.files import register_input_paths

MAX_DATA_FILE_BYTES = 2**16  # the suffix is also used for tensors and tables

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataFile:
    """The entries of a .data file that determine the class names."""

    path: Path
    class_count: int | None  # None without a `classes` entry
    names_path: Path  # may not exist
    names_line: int


def read_data_files(paths: list[Path]) -> list[DataFile]:
    """Parse those of `paths` that are Darknet .data files with a `names` entry."""
    return [data_file for data_file in map(_parse_data_file, paths) if data_file]


def read_data_class_names(
    weights_path: Path, data_files: list[DataFile], class_count: int
) -> tuple[str, ...] | None:
    """Return the names of the `data_files` that have `class_count` classes, or None if none has.

    Raises:
        YoloError: If two of them have different names.
    """
    sidecar_path = weights_path.with_suffix(".names")
    locations_by_names: dict[tuple[str, ...], str] = {}
    for data_file in data_files:
        if data_file.class_count not in (None, class_count):
            continue
        location = f"{data_file.path}:{data_file.names_line} (names = {data_file.names_path})"
        if not data_file.names_path.is_file():
            log.warning("%s: no such file. This entry is ignored for %s.", location, weights_path)
            continue
        register_input_paths(data_file.path)
        class_names = read_class_names(data_file.names_path.absolute())
        if len(class_names) == class_count:
            locations_by_names.setdefault(class_names, location)
        elif data_file.class_count:
            raise YoloError(
                f"{location}: {len(class_names)} names, but classes = {class_count}. Correct that "
                f"file, or save the class names as {sidecar_path}."
            )
    if not locations_by_names:
        return None
    if len(locations_by_names) > 1:
        raise YoloError(
            f"{weights_path}: {' and '.join(locations_by_names.values())} specify different class "
            f"names. Copy the correct names file to {sidecar_path}."
        )
    class_names, location = locations_by_names.popitem()
    log.info("%s: using the class names from %s.", weights_path, location)
    return class_names


def _parse_data_file(path: Path) -> DataFile | None:
    is_readable = path.is_file() and os.access(path, os.R_OK)
    if not is_readable or path.stat().st_size > MAX_DATA_FILE_BYTES:
        return None
    text = path.read_text("utf-8-sig", "surrogateescape")  # its other paths may be in any encoding
    entries: dict[str, tuple[int, str]] = {}
    for line_number, line in enumerate(text.splitlines(), start=1):
        key, _, value = line.partition("=")
        entries.setdefault(key.strip(), (line_number, value.strip()))  # Darknet uses the first
    names_line, names_entry = entries.get("names", (0, ""))
    if not names_entry:
        return None
    from ..data.discovery.yolo_config import resolve_entry_path  # slow to import, and seldom needed

    _, count_entry = entries.get("classes", (0, ""))
    class_count = int(count_entry) if count_entry.isdecimal() else None
    return DataFile(path, class_count, resolve_entry_path([path.parent], names_entry), names_line)
