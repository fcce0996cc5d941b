"""Reading a dataset: from the discovered annotation files to validated samples."""

import logging
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..structures.classes import read_class_names
from ..utils.errors import YoloError
from ..utils.files import register_input_paths
from ..utils.progress import disable_gc, show_progress
from ..utils.urls import remove_user_info
from .class_names.class_ids import ClassNames, ResolvedRecord, assign_class_ids
from .class_names.label_maps import LabelMapResolver
from .detection_dataset import DetectionDataset, SplitName
from .discovery.finder import discover_dataset
from .formats.records import ImageRecord, ParseContext, check_encoding
from .formats.registry import LabelType
from .formats.yolo_keypoints import detect_keypoints
from .layout import AnnotationFile, DatasetLayout, LabelMap
from .report import ValidationReport
from .splits.holdout import merge_class_names
from .validation.boxes import validate_sample
from .validation.images import read_image_sizes

log = logging.getLogger(__name__)


class _ParsedRecord(NamedTuple):
    source: AnnotationFile
    record: ImageRecord
    class_names: ClassNames  # of the source's label map


def read_dataset(
    data: Path | DatasetLayout,
    split: SplitName,
    classes: str | None = None,
    images: Path | None = None,
    fallback_class_names: ClassNames | None = None,
    require_images: bool = True,
) -> DetectionDataset:
    """Read one split, and validate its annotations against its images.

    Args:
        data: A dataset's file or directory, or its discovered layout.
        split: The split to read. `DatasetLayout.select_split` may substitute another.
        classes: The value of --classes: "voc", "coco" or the path of a names file.
        images: The image directory, if the annotations do not lead to it.
        fallback_class_names: Names for class ids that neither the dataset nor `classes` names.
        require_images: Whether a missing image is an error.

    Returns:
        The samples. Corrupt images are removed from a training split. Other splits keep them, so
        that their boxes count as false negatives.

    Raises:
        YoloError: With all errors in the split, or if the split is empty.
    """
    layout = data if isinstance(data, DatasetLayout) else discover_dataset(data, images)
    report = ValidationReport(require_images=require_images)
    sources = layout.get_annotation_files(split)
    dataset = read_annotation_files(layout, sources, report, classes, fallback_class_names)
    if split == "train":
        dataset = dataset.drop_corrupt_images()
    report.emit_messages("skipped" if split == "train" else "evaluated as having no detections")
    if not dataset.samples:
        raise YoloError(f"{layout.path}: no annotated images for the {split} split")
    log.info(
        "%s: %s, %d images%s.",
        layout.path,
        layout.format.name,
        len(dataset.samples),
        _describe_selected_split(layout, split),
    )
    return dataset


def read_splits(
    layout: DatasetLayout, report: ValidationReport, classes: str | None
) -> dict[str, DetectionDataset]:
    """Read every split of `layout`, with one list of class names. Errors go to `report`."""
    splits = {
        name: read_annotation_files(layout, sources, report, classes)
        for name, sources in layout.splits.items()
    }
    class_names = merge_class_names(dataset.class_names for dataset in splits.values())
    return {name: report.remap_classes(dataset, class_names) for name, dataset in splits.items()}


@disable_gc()
def read_annotation_files(
    layout: DatasetLayout,
    sources: list[AnnotationFile],
    report: ValidationReport,
    classes: str | None = None,
    fallback_class_names: ClassNames | None = None,
    decode: bool = True,
) -> DetectionDataset:
    """Read and validate some of a dataset's annotation files.

    Args:
        layout: The dataset that `sources` belong to.
        sources: The files to read.
        report: Collects errors and warnings. The caller emits it.
        classes: The value of --classes: "voc", "coco" or the path of a names file.
        fallback_class_names: Names for class ids that neither the dataset nor `classes` names.
        decode: Whether to decode each image to detect corruption, or to read only its header.
    """
    explicit_names = read_class_names(classes) if classes else ()
    context = ParseContext(report)
    report.info_messages += layout.info_messages
    report.warnings += layout.warnings
    parsed_records = list(_parse_records(layout, sources, context, bool(explicit_names)))
    records = _resolve_image_paths(layout, parsed_records, report)
    register_input_paths(*(record.image_path for record in records))
    if suffix_matches := layout.image_index.suffix_matches:
        written_path, image_path = suffix_matches[0]
        report.info_messages.append(
            f"{len(suffix_matches)} images were matched by path suffix. For example, "
            f"{written_path} is {image_path}."
        )
    # Reading another split must not repeat these messages.
    layout.info_messages = []
    layout.warnings = []
    layout.image_index.suffix_matches = []

    class_names, class_ids = assign_class_ids(
        layout, records, context, explicit_names, fallback_class_names or ()
    )
    paths_to_open = dict.fromkeys(
        image_path
        for image_path, record, _ in records
        if report.require_images or record.is_normalized
    )
    image_sizes = read_image_sizes(list(paths_to_open), decode and report.require_images)
    samples = [
        validate_sample(
            image_path, record, class_ids.get(file_names, {}), image_sizes.get(image_path), report
        )
        for image_path, record, file_names in show_progress(records, "Validating boxes")
    ]
    dataset = DetectionDataset(samples, class_names, context.category_ids)
    return report.remap_classes(dataset, explicit_names or class_names)


def _describe_selected_split(layout: DatasetLayout, requested_split: SplitName) -> str:
    split = layout.select_split(requested_split)
    if not split:
        return ""
    if split == requested_split == "train" and layout.trainval and "val" in layout.splits:
        split = "train and val"
    return f" in {split} (available splits: {', '.join(layout.splits)})"


def _parse_records(
    layout: DatasetLayout,
    sources: list[AnnotationFile],
    context: ParseContext,
    has_explicit_names: bool,
) -> Iterator[_ParsedRecord]:
    report = context.report
    resolver = LabelMapResolver(layout, report.info_messages)

    @cache
    def infer_keypoints() -> bool:
        # All splits vote, so that a small one is parsed like the others.
        paths = {source.path for source in sources if source.path}
        paths.update(layout.list_annotation_paths())
        return detect_keypoints(sorted(paths, key=str), report)

    def resolve_label_map(path: Path) -> LabelMap:
        if layout.format.label_type is LabelType.NAME:
            return LabelMap()
        try:
            return resolver.resolve_label_map(path)
        except YoloError:
            if layout.format.label_type is LabelType.INDEX and not has_explicit_names:
                raise
            return LabelMap()

    context.infer_keypoints = infer_keypoints
    background_count = sum(source.path is None for source in sources)
    if background_count:
        report.info_messages.append(
            f"{background_count} images have no annotation file, and are used as background."
        )
    for source in show_progress(sources, "Reading annotations"):
        if not source.path:
            location = source.list_location or str(layout.path)
            yield _ParsedRecord(source, ImageRecord("", [], location), ())
            continue
        if source.list_location and not os.path.isfile(source.path):
            report.errors.append(f"{source.list_location}: {source.path} does not exist")
            continue
        label_map = resolve_label_map(source.path)
        context.has_keypoints = label_map.has_keypoints
        records = []
        with report.collect_errors(str(source.path)):
            records = layout.format.read(source.path, context)
        for record in records:
            if source.includes_record(record):
                yield _ParsedRecord(source, record, label_map.class_names)


def _resolve_image_paths(
    layout: DatasetLayout, parsed_records: list[_ParsedRecord], report: ValidationReport
) -> list[ResolvedRecord]:
    """Find the image of each record. Report missing images, and images that two records claim."""
    index = layout.image_index
    resolved_records = []
    first_claims: dict[Path, tuple[Path, ImageRecord]] = {}
    for source, record, class_names in show_progress(parsed_records, "Finding images"):
        image_path = source.image_path
        annotation_path = source.path or layout.path
        if record.image_name and not image_path:
            with report.collect_errors(record.source_location):
                check_encoding(record.image_name, record.source_location)
                image_path = index.find_image(record.image_name, annotation_path, record.subset)
        if not image_path:
            if report.require_images or record.is_normalized:
                name = remove_user_info(record.image_name or annotation_path.stem)
                hint = "" if index.image_paths else " Pass the image directory as --images."
                report.errors.append(f"{record.source_location}: no such image: {name}.{hint}")
                continue
            name = record.image_name or f"{annotation_path.stem}.jpg"
            image_path = annotation_path.parent / name.replace("\\", "/")

        # One file may repeat an image under the same name, which oversamples it.
        first_path, first_record = first_claims.setdefault(image_path, (annotation_path, record))
        if first_record is not record and (
            first_path != annotation_path
            or Path(first_record.image_name) != Path(record.image_name)
        ):
            report.errors.append(
                f"Both {first_record.source_location} and {record.source_location} annotate "
                f"{image_path}. Pass one annotation file, or provide a separate image for each."
            )
        resolved_records.append(ResolvedRecord(image_path, record, class_names))
    return resolved_records
