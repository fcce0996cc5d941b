"""Dividing a run's images into training and validation sets, consistently with earlier runs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..data.detection_dataset import DetectionDataset
from ..data.splits.holdout import merge_datasets
from ..data.splits.legacy import select_legacy_validation_split
from ..structures.split_record import SplitRecord, compute_image_digest
from ..utils.errors import YoloError
from .config import (
    REPORT_ONLY,
    TrainConfig,
    is_validation_dataset,
    make_portable,
    parse_validation_fraction,
)
from .dataset_sources import TrainingSource, read_test_list, read_validation_dataset
from .run_split import Role, RunSplit, create_run_split, match_prior_use
from .untrained_split import get_image_paths, select_images, split_images, split_untrained_images

AUTO_VALIDATION_FRACTION = 0.1
MAX_AUTO_VALIDATION_IMAGES = 500
MIN_IMAGES_TO_SPLIT = 10

log = logging.getLogger(__name__)


class DataSplit(NamedTuple):
    """The result of `DataSplitter.split_data`. At most one of `val` and `test` is set."""

    train: DetectionDataset
    val: DetectionDataset | None
    test: DetectionDataset | None
    run_split: RunSplit


class DataSplitter:
    """Applies `--val` to the training data. See `read_training_data` for the arguments."""

    def __init__(
        self,
        dataset: DetectionDataset,
        sources: Sequence[TrainingSource],
        config: TrainConfig,
        history: RunSplit | SplitRecord | None,
        legacy_split: bool,
    ) -> None:
        """`dataset` is the union of the training splits of `sources`."""
        self._dataset = dataset
        self._sources = sources
        self._config = config
        self._legacy_split = legacy_split
        self._portable_val = make_portable("val", config.val)
        self._resumed_split = history if isinstance(history, RunSplit) else None
        self._keeps_split = isinstance(history, RunSplit) and history.val == self._portable_val
        self._has_val_dataset = is_validation_dataset(config.val)

        self._predefined_sets = [source.val for source in sources if source.val]
        if self._has_val_dataset:
            val = read_validation_dataset(Path(config.val), dataset.class_names, config)
            self._predefined_sets = [val]
        paths = get_image_paths(dataset).union(*map(get_image_paths, self._predefined_sets))
        self._digests = {path: compute_image_digest(path) for path in paths}
        self._prior_use = match_prior_use(history, self._digests)

    def split_data(self) -> DataSplit:
        test = self._read_test_list()
        validation_sets = [] if test else self._predefined_sets
        excluded_paths: set[Path] = set()
        is_holdout_disabled = self._has_val_dataset or self._config.val in ("none", REPORT_ONLY)
        if not (test or is_holdout_disabled):
            validation_sets, excluded_paths = self._add_holdout_set()

        train = self._dataset
        val = None
        if validation_sets:
            val = self._remove_trained_images(merge_datasets(validation_sets))
            train = self._remove_validation_images(get_image_paths(val), excluded_paths)
        paths_by_role: dict[Role, set[Path]] = {
            "trained": get_image_paths(train),
            "validation": get_image_paths(val) if val else set(),
            "excluded": excluded_paths,
        }
        run_split = create_run_split(
            self._portable_val, paths_by_role, self._digests, self._resumed_split
        )
        return DataSplit(train, val, test, run_split)

    def _read_test_list(self) -> DetectionDataset | None:
        if self._keeps_split and self._prior_use.validation:
            return None
        is_resumed_without_val = self._keeps_split and not self._predefined_sets
        return read_test_list(self._dataset.class_names, self._config, is_resumed_without_val)

    def _add_holdout_set(self) -> tuple[list[DetectionDataset], set[Path]]:
        """Return all validation sets, and the paths to exclude from both splits."""
        held_out_paths, excluded_paths = self._select_holdout_paths()
        holdout_set = select_images(self._dataset, held_out_paths)
        if holdout_set.count_boxes_per_class().any():
            log.info("%d images are held out for validation (--val).", len(holdout_set.samples))
            return [*self._predefined_sets, holdout_set], excluded_paths
        if self._predefined_sets:
            return self._predefined_sets, set()
        if self._config.val != "auto":
            raise YoloError(
                f"--val {self._config.val}: there are too few images with boxes to hold any out "
                f"({len(self._dataset.samples)} images in total)"
            )
        log.info("%d images are too few for a validation split.", len(self._dataset.samples))
        return [], set()

    def _select_holdout_paths(self) -> tuple[set[Path], set[Path]]:
        """Return the paths to validate on and to exclude, of the sources without a val split."""
        paths: set[Path] = set()
        for source in self._sources:
            if not source.val:
                paths |= get_image_paths(source.train)
        prior_use = self._prior_use
        if self._keeps_split:
            return paths & prior_use.validation, paths & prior_use.excluded

        candidates = select_images(self._dataset, paths)
        fraction = self._get_holdout_fraction(len(get_image_paths(candidates)))
        seed = self._config.seed
        if not fraction:
            return set(), set()
        if self._legacy_split:
            return split_images(candidates, fraction, seed, select_legacy_validation_split)
        held_out, excluded = split_images(candidates, fraction, seed)
        if held_out.isdisjoint(prior_use.trained):
            return held_out, excluded
        untrained, untrained_excluded = split_untrained_images(
            candidates, fraction, seed, prior_use
        )
        if select_images(candidates, untrained).count_boxes_per_class().any():
            return untrained, untrained_excluded
        return held_out, excluded  # a resumed run rejects these, and a new run warns about them

    def _get_holdout_fraction(self, image_count: int) -> float:
        if self._config.val == "auto" and image_count >= MIN_IMAGES_TO_SPLIT:
            return min(AUTO_VALIDATION_FRACTION, MAX_AUTO_VALIDATION_IMAGES / image_count)
        return parse_validation_fraction(self._config.val)

    def _remove_trained_images(self, val: DetectionDataset) -> DetectionDataset:
        """Remove the images that a resumed run was trained on. For `--weights`, only warn."""
        leaked_paths = get_image_paths(val) & self._prior_use.trained
        if self._keeps_split:
            leaked_paths -= self._prior_use.validation
        if not leaked_paths:
            return val
        if not self._resumed_split:
            log.warning(
                "--weights was trained on %d of the validation images (such as %s), so the mAP "
                "will be overestimated.",
                len(leaked_paths),
                min(leaked_paths),
            )
            return val
        untrained_set = select_images(val, get_image_paths(val) - leaked_paths)
        if not untrained_set.count_boxes_per_class().any():
            raise YoloError(
                f"--val {self._config.val}: this run was already trained on the images that it "
                f"would validate on, such as {min(leaked_paths)}. Resume without --val, set --val "
                "to a dataset of other images, or start a new run."
            )
        log.warning(
            "Validation skips %d images that this run was already trained on, such as %s.",
            len(leaked_paths),
            min(leaked_paths),
        )
        return untrained_set

    def _remove_validation_images(
        self, validation_paths: set[Path], excluded_paths: set[Path]
    ) -> DetectionDataset:
        """Return the training set."""
        config = self._config
        # If --val is also a dataset of --train, its trainval split contains its val split.
        if not self._has_val_dataset or any(map(Path(config.val).samefile, config.train)):
            return _remove_images(self._dataset, validation_paths | excluded_paths)
        if not self._resumed_split:
            return self._dataset
        # Validation images that the run was never trained on must remain so.
        untrained_paths = validation_paths - self._prior_use.trained
        untrained_digests = {self._digests[path] for path in untrained_paths}
        paths = {path for path, digest in self._digests.items() if digest in untrained_digests}
        return _remove_images(self._dataset, paths)


def _remove_images(dataset: DetectionDataset, paths: set[Path]) -> DetectionDataset:
    """Return `dataset` without `paths`, or unchanged if no image would remain."""
    remaining_samples = [sample for sample in dataset.samples if sample.image_path not in paths]
    return replace(dataset, samples=remaining_samples or dataset.samples)
