"""Writes a dataset and copies of its images, in the layout of an annotation format."""

import logging
import re
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ..utils.progress import show_progress
from .detection_dataset import DetectionDataset
from .formats.registry import get_writable_formats
from .image_io import read_image
from .staging import stage_dataset

_PORTABLE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")  # supported by all annotation tools
_RESERVED_STEMS = ("classes",)  # its annotation file would overwrite classes.txt
# These would be misread in a text file, in XML or in a URL.
_UNSAFE_CHARACTERS = re.compile(r"[\0-\x1f\\%\ud800-\udfff]")

log = logging.getLogger(__name__)


def write_dataset(
    splits: dict[str, DetectionDataset], format_key: str, output_directory: Path
) -> None:
    """Write the annotations and images of all splits, or nothing if an error occurs.

    Args:
        splits: The datasets by split name. They must have the same class names.
        format_key: A key of `get_writable_formats`, such as "coco".
        output_directory: A new or empty directory.
    """
    annotation_format = get_writable_formats()[format_key]
    assert annotation_format.write and annotation_format.get_image_directory
    difficult_count = sum(
        sample.difficult.sum() for dataset in splits.values() for sample in dataset.samples
    )
    if difficult_count and not annotation_format.stores_difficult:
        log.warning(
            "%s has no difficult flag, so %d difficult or crowd boxes are written without it.",
            annotation_format.name,
            difficult_count,
        )
    with stage_dataset(output_directory) as staging_directory:
        used_stems = set(_RESERVED_STEMS)
        copied_splits = {}
        for split, dataset in splits.items():
            image_directory = staging_directory / annotation_format.get_image_directory(split)
            copied_splits[split] = _copy_split_images(split, dataset, image_directory, used_stems)
        annotation_format.write(copied_splits, staging_directory)


def join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _copy_split_images(
    split: str, dataset: DetectionDataset, image_directory: Path, used_stems: set[str]
) -> DetectionDataset:
    """Return `dataset` with the paths of the copies, and add their stems to `used_stems`."""
    image_directory.mkdir(parents=True, exist_ok=True)
    samples = []
    for sample in show_progress(dataset.samples, f"Writing {split}"):
        stem = _create_unique_stem(sample.image_path.stem, used_stems)
        used_stems.add(stem.casefold())
        image_path = _copy_image(sample.image_path, image_directory, stem)
        samples.append(replace(sample, image_path=image_path))
    return replace(dataset, samples=samples)


def _create_unique_stem(source_stem: str, used_stems: set[str]) -> str:
    """Annotation files are named after their images, so stems must be unique in any letter case."""
    words = _UNSAFE_CHARACTERS.sub("_", source_stem).split()
    stem = " ".join(words).lstrip(".") or "photo"
    if stem.casefold() in used_stems:
        stem = f"{stem}_{len(used_stems)}"
    while stem.casefold() in used_stems:
        stem += "_"
    return stem


def _copy_image(source_path: Path, directory: Path, stem: str) -> Path:
    """Return the path of the copy, which is a PNG if few tools support the source's format."""
    suffix = source_path.suffix.lower()
    if suffix in _PORTABLE_SUFFIXES:
        output_path = directory / f"{stem}{suffix}"
        shutil.copyfile(source_path, output_path)
    else:
        output_path = directory / f"{stem}.png"
        Image.fromarray(read_image(source_path)).save(output_path, compress_level=1)
    return output_path
