"""A run's validation images, as an annotation list that `evaluate --data` reads."""

import itertools
import os
from pathlib import Path

from ..data.detection_dataset import DetectionDataset
from ..data.formats.annotation_list import format_line, get_names_path
from ..utils.errors import YoloError
from ..utils.files import check_output_path, write_text

MARKER = "# Written by tf-yolo"
# A run may be inside its dataset's directory. There, a .txt would be read as annotations, and a
# .names file outside a subdirectory as the dataset's class names.
LIST_DIRECTORY = "held_out"
LIST_SUFFIX = ".list"


def save_validation_list(run_directory: Path, dataset: DetectionDataset | None) -> Path | None:
    """Write the list with its class names. If `dataset` is None, delete an outdated list."""
    path = _find_list_path(run_directory)
    try:
        check_output_path(path)
        check_output_path(get_names_path(path))
    except YoloError:
        return None  # this run reads it, as --val
    if dataset is None:
        if path.exists():
            get_names_path(path).unlink(missing_ok=True)
            path.unlink()
        return None
    lines = [format_line(sample, os.path.abspath(sample.image_path)) for sample in dataset.samples]
    write_text(path, "".join([f"{MARKER}\n", *lines]))
    write_text(get_names_path(path), "".join(f"{name}\n" for name in dataset.class_names))
    return path


def _find_list_path(run_directory: Path) -> Path:
    """Return the first path at which no file of the user's would be replaced."""
    directories = (
        run_directory / (f"{LIST_DIRECTORY}_{number}" if number > 1 else LIST_DIRECTORY)
        for number in itertools.count(1)
    )
    paths = (directory / f"annotations{LIST_SUFFIX}" for directory in directories)
    return next(filter(_is_available, paths))


def _is_available(path: Path) -> bool:
    if path.is_file():
        with path.open("rb") as file:
            return file.read(len(MARKER)) == MARKER.encode()
    if path.parent.is_dir():
        return not os.path.lexists(path) and not os.path.lexists(get_names_path(path))
    return not os.path.lexists(path.parent)
