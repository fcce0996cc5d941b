"""`tf-yolo labels`: converting, splitting and generating annotations."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config import DetectionConfig
from ..utils.config_parsing import parse_config
from ..utils.errors import YoloError, check_value
from . import define_command

if TYPE_CHECKING:
    from ..data.detection_dataset import DetectionDataset, Sample
    from ..inference.detections import Detections

MIN_BOX_SIZE = 1  # pixels

type Splits = dict[str, DetectionDataset]


@dataclass(frozen=True, kw_only=True)
class LabelsConfig:
    data: Path
    """A dataset in any format; or, with --weights, an image or a directory of images."""
    to: str
    """The annotation format to write: voc, coco, yolo or list."""
    output: Path
    """A new directory for the annotations and copies of the images."""
    split: float = 0
    """Hold out this fraction of the training images as a val split."""
    seed: int = 0
    """The random seed of --split."""
    images: Path | None = None
    """The image directory, if it cannot be inferred from the annotations."""
    classes: str | None = None
    """voc, coco, or a file with one name per line. By default, the dataset's or model's classes."""
    weights: str | None = None
    """Write this model's detections as annotations, for manual correction."""
    score: float = DetectionConfig.score
    """With --weights, the score threshold."""

    def __post_init__(self) -> None:
        check_value(0 <= self.split < 1, "split", self.split, "at least 0 and less than 1")
        if self.score != DetectionConfig.score:
            check_value(bool(self.weights), "score", self.score, "given only with --weights")
        if self.weights and self.images:
            raise YoloError(
                f"With --weights, DATA is the image directory. Remove --images {self.images}."
            )


@define_command(LabelsConfig)
def convert_labels(data: Any, **options: Any) -> Splits:
    """Write a dataset in another annotation format.

    Args:
        data: A dataset in any format; or, with `weights`, an image or a directory of images.
        **options: The flags of scripts/labels.py, as keywords.

    Returns:
        The splits that were written, by name.
    """
    config = parse_config(LabelsConfig, {"data": data, **options})
    from ..data.formats.registry import get_writable_formats
    from ..data.staging import check_output_directory
    from ..data.writer import write_dataset

    # Not a type of the field, because the registry imports NumPy, which would slow `--help` down.
    format_names = get_writable_formats()
    check_value(config.to in format_names, "--to", config.to, f"one of {', '.join(format_names)}")
    check_output_directory(config.output)
    if config.weights:
        splits = {"train": _generate_annotations(config, config.weights)}
    else:
        splits = _read_annotations(config)
    splits = {name: dataset for name, dataset in splits.items() if dataset.samples}
    if not splits:
        raise YoloError(f"{config.data}: no readable images")
    if config.split:
        splits = _add_validation_split(splits, config)
    write_dataset(splits, config.to, config.output)
    return splits


def _read_annotations(config: LabelsConfig) -> Splits:
    from ..data.discovery.finder import discover_dataset
    from ..data.reader import read_splits
    from ..data.report import ValidationReport

    layout = discover_dataset(config.data, config.images)
    report = ValidationReport()
    splits = read_splits(layout, report, config.classes)
    report.emit_messages()
    return {name or "train": dataset.drop_corrupt_images() for name, dataset in splits.items()}


def _add_validation_split(splits: Splits, config: LabelsConfig) -> Splits:
    from ..data.splits.holdout import split_train_validation

    if len(splits) > 1 and "val" in splits:
        raise YoloError(f"{config.data} has a val split already. Remove --split {config.split:g}.")
    source_name, *remaining_names = splits  # train, unless the only split has another name
    train_set, val_set = split_train_validation(splits[source_name], config.split, config.seed)
    if not val_set.samples:
        raise YoloError(
            f"{config.data} has too few images per class for --split {config.split:g}, "
            f"not counting duplicates ({len(splits[source_name].samples)} images in total)"
        )
    return {"train": train_set, "val": val_set} | {name: splits[name] for name in remaining_names}


def _generate_annotations(config: LabelsConfig, weights: str) -> DetectionDataset:
    from ..data.detection_dataset import DetectionDataset
    from ..data.image_io import find_images
    from ..data.report import ValidationReport
    from ..inference.detector import DETECTION_THREAD_COUNT, Detector
    from ..utils.parallel import capture_errors, prefetch_map
    from ..utils.progress import show_progress

    image_paths = find_images([config.data])
    detector = Detector(weights, classes=config.classes, score=config.score, in_bulk=True)
    results = prefetch_map(capture_errors(detector.detect), image_paths, DETECTION_THREAD_COUNT)
    progress = show_progress(results, "Detecting", len(image_paths))
    report = ValidationReport()
    samples = []
    for image_path, result in zip(image_paths, progress, strict=True):
        if isinstance(result, YoloError):
            report.corrupt_images.append(str(result))
        else:
            samples.append(_create_sample(image_path, result, weights))
    report.emit_messages()
    return DetectionDataset(samples, detector.model_config.class_names)


def _create_sample(image_path: Path, detections: Detections, weights: str) -> Sample:
    import numpy as np

    from ..data.detection_dataset import Sample

    box_sizes = detections.xyxy[:, 2:] - detections.xyxy[:, :2]
    detections = detections[(box_sizes >= MIN_BOX_SIZE).all(axis=1)]
    class_ids = detections.class_ids.astype(np.int32)
    difficult = np.zeros(len(detections), bool)
    return Sample(image_path, detections.xyxy, class_ids, difficult, weights, detections.photo_size)
