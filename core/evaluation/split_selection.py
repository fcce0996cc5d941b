"""Which images of a dataset are evaluated, given those that the model was trained on."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from ..data.detection_dataset import DetectionDataset, Sample
from ..data.layout import AnnotationFile, DatasetLayout
from ..data.paths import infer_split_name
from ..data.reader import read_annotation_files, read_dataset
from ..data.report import ValidationReport
from ..data.splits.holdout import merge_datasets
from ..structures.split_record import MIN_OVERLAP_FRACTION, SplitRecord, compute_image_digest
from ..utils.errors import YoloError, format_value

SplitName = Literal["train", "val", "test", "all"]

MAJORITY_FRACTION = 0.5

log = logging.getLogger(__name__)


class Selection(NamedTuple):
    dataset: DetectionDataset
    protocol: list[str]  # how the images relate to the model's training
    data_path: Path
    training_image_count: int | None  # None if the model does not record its training images


class SplitSelector:
    """Reads the images to evaluate.

    Args:
        layout: The dataset's annotation files, by split.
        record: None for saved detections, and for a model that does not record its split.
        classes: The value of `--classes`.
        fallback_class_names: Used if neither `classes` nor the dataset names the classes.
        require_images: Whether a missing image file is an error.
    """

    def __init__(
        self,
        layout: DatasetLayout,
        record: SplitRecord | None,
        classes: str | None,
        fallback_class_names: tuple[str, ...] | None = None,
        require_images: bool = True,
    ) -> None:
        self._layout = layout
        self._record = record or SplitRecord()
        self._classes = classes
        self._fallback_class_names = fallback_class_names
        self._require_images = require_images
        self._held_out_digests = self._record.held_out_digests
        self._get_digest: Callable[[Path], str] = cache(compute_image_digest)

    def select_images(self, split: SplitName | None) -> Selection:
        """Without `split`, return the test split, or the held-out images of training data."""
        return self.describe_selection(*self.read_images(split), split)

    def read_images(self, split: SplitName | None) -> tuple[DetectionDataset, int]:
        """Return the images to evaluate, and the number of images that they were selected from."""
        return self._read_requested_split(split) if split else self._read_default_split()

    def describe_selection(
        self, dataset: DetectionDataset, total_count: int, split: SplitName | None
    ) -> Selection:
        """Relate `dataset` to the model's training, and warn if it contains training images."""
        path = self._layout.path
        default_lines = [f"Split: {split}"] if split else []
        if not self._record.trained:
            return Selection(dataset, default_lines, path, None)
        image_count = len(dataset.samples)
        digests = self._get_digests(dataset.samples)
        if digests <= self._held_out_digests:
            line = f"Split: the {image_count} images that were held out from this model's training"
            if image_count < total_count:
                line += f", of {total_count}. For the others, use --split train or --split all."
            return Selection(dataset, [line], path, 0)
        trained_fraction = self._record.estimate_trained_fraction(digests)
        if not trained_fraction:
            return Selection(dataset, default_lines, path, 0)
        trained_count = max(1, round(trained_fraction * image_count))
        qualifier = "" if self._record.is_complete else "about "
        warning = (
            f"{qualifier}{trained_count} of these {image_count} images are training images of this "
            "model, so the metrics overestimate its accuracy on new images."
        )
        log.warning("%s: %s", path, warning)
        return Selection(dataset, [f"Split: {warning}"], path, trained_count)

    def _read_default_split(self) -> tuple[DetectionDataset, int]:
        dataset = read_dataset(
            self._layout,
            "test",
            self._classes,
            None,
            self._fallback_class_names,
            self._require_images,
        )
        if self._held_out_digests and self._is_training_data(dataset):
            full_dataset = self._read_all_splits() if len(self._layout.splits) > 1 else dataset
            held_out_dataset = self._filter_samples(full_dataset, held_out=True)
            if held_out_dataset.samples:
                return held_out_dataset, len(full_dataset.samples)
        return dataset, len(dataset.samples)

    def _read_requested_split(self, split: SplitName) -> tuple[DetectionDataset, int]:
        layout = self._layout
        is_unsplit = list(layout.splits) == [""]
        if split == "all":
            dataset = self._read_all_splits()
            return dataset, len(dataset.samples)
        if split != "train" and split in layout.splits:
            dataset = self._read_files(layout.splits[split])
            return dataset, len(dataset.samples)
        if is_unsplit or (split != "test" and "train" in layout.splits):
            dataset = self._read_files(layout.get_annotation_files("train"))
            subset = self._filter_samples(dataset, held_out=split == "val")
            if split != "test" and subset.samples:
                return subset, len(dataset.samples)
            if is_unsplit and self._infer_split_from_path() == split:
                return dataset, len(dataset.samples)
        split_names = ", ".join(filter(None, layout.splits)) or "none"
        detail = ", and no image that the model held out" if split == "val" else ""
        raise YoloError(
            f"--split {split}: {layout.path} has no {split} split (its splits: {split_names})"
            f"{detail}. To evaluate every image, use --split all."
        )

    def _is_training_data(self, dataset: DetectionDataset) -> bool:
        """A test set with a few duplicates of training images is still a test set."""
        digests = self._get_digests(dataset.samples)
        trained_digests = self._record.trained_digests
        # This holds however many images were added to the dataset after training.
        if len(trained_digests & digests) > MAJORITY_FRACTION * len(trained_digests):
            return True
        split_name = self._layout.select_split("test") or self._infer_split_from_path()
        threshold = MAJORITY_FRACTION if split_name in ("val", "test") else MIN_OVERLAP_FRACTION
        return self._record.estimate_trained_fraction(digests) >= threshold

    def _infer_split_from_path(self) -> str:
        """Return the split that the dataset's file or directory is named after, or ""."""
        return infer_split_name(self._layout.path.stem)

    def _get_digests(self, samples: Iterable[Sample]) -> set[str]:
        return {self._get_digest(sample.image_path) for sample in samples}

    def _is_held_out(self, sample: Sample) -> bool:
        if not self._held_out_digests:  # avoids reading the image
            return False
        return self._get_digest(sample.image_path) in self._held_out_digests

    def _filter_samples(self, dataset: DetectionDataset, held_out: bool) -> DetectionDataset:
        samples = [sample for sample in dataset.samples if self._is_held_out(sample) == held_out]
        return replace(dataset, samples=samples)

    def _read_all_splits(self) -> DetectionDataset:
        """An image that is listed in several splits is evaluated once."""
        splits = [self._read_files(files) for files in self._layout.splits.values()]
        if not splits:
            raise YoloError(f"{self._layout.path}: no annotated images")
        dataset = merge_datasets(splits)
        sample_by_path = {sample.image_path: sample for sample in dataset.samples}
        unique_samples = list(sample_by_path.values())
        return replace(dataset, samples=unique_samples, category_ids=splits[0].category_ids)

    def _read_files(self, annotation_files: list[AnnotationFile]) -> DetectionDataset:
        report = ValidationReport(require_images=self._require_images)
        dataset = read_annotation_files(
            self._layout, annotation_files, report, self._classes, self._fallback_class_names
        )
        report.emit_messages("evaluated as images without detections")
        if not dataset.samples:
            paths = [str(file.path or file.image_path) for file in annotation_files]
            raise YoloError(
                f"{self._layout.path}: no annotated images in the requested split, whose "
                f"files are {format_value(paths)}"
            )
        return dataset


def select_common_images(
    selector_by_model: Mapping[str, SplitSelector], split: SplitName | None
) -> dict[str, Selection]:
    """Select one dataset for all models: the images that each model alone would be evaluated on.

    Raises:
        YoloError: If no image is common to all, or the class ids have no common meaning.
    """
    images_by_model = {
        weights: selector.read_images(split) for weights, selector in selector_by_model.items()
    }
    datasets = [dataset for dataset, _ in images_by_model.values()]
    first_dataset = datasets[0]
    for dataset in datasets:
        if dataset.class_names != first_dataset.class_names:
            raise YoloError(
                "The models of --weights have different class names, "
                f"{format_value(first_dataset.class_names)} and "
                f"{format_value(dataset.class_names)}, and the dataset does not name its classes. "
                "Name them with --classes."
            )
    path_sets = [{sample.image_path for sample in dataset.samples} for dataset in datasets]
    common_paths = set.intersection(*path_sets)
    image_counts = ", ".join(
        f"{weights}: {len(paths)}"
        for weights, paths in zip(images_by_model, path_sets, strict=True)
    )
    if not common_paths:
        raise YoloError(
            f"The models of --weights held out different images ({image_counts}) and have none in "
            "common, so they cannot be compared on this dataset. Set --data to a separate test "
            "set, or train the models with the same --val."
        )
    common_samples = [
        sample for sample in first_dataset.samples if sample.image_path in common_paths
    ]
    common_dataset = replace(first_dataset, samples=common_samples)
    is_restricted = any(paths != common_paths for paths in path_sets)
    restriction = (
        f"the models' splits differ ({image_counts} images), so all are evaluated on the "
        f"{len(common_samples)} images that they have in common."
    )
    if is_restricted:
        log.warning("--weights: %s", restriction)

    selections = {}
    for weights, selector in selector_by_model.items():
        _, total_count = images_by_model[weights]
        selection = selector.describe_selection(common_dataset, total_count, split)
        # The model's own line would present the common images as all of its held-out images.
        if is_restricted:
            warnings = selection.protocol if selection.training_image_count else []
            selection = selection._replace(protocol=[f"Split: {restriction}", *warnings])
        selections[weights] = selection
    return selections
