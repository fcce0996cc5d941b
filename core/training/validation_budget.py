"""When a run validates, and on how many images.

A full validation scores the selection set, and may select the best model. That set is the whole
validation split, unless the run is too short for it. A progress validation scores as much of
it as the time allows. A score on a part of it selects nothing: it is noisy, and not comparable.

Costs are counted in epochs, not timed, so that a resumed run validates at the same steps.
"""

import hashlib
import os
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..data.detection_dataset import DetectionDataset

# Fractions of the run's time.
FULL_VALIDATION_FRACTION = 0.05  # for the full validations between its start and its end
TOTAL_FRACTION = 0.07  # for all validations of a run with few full ones
MIN_PROGRESS_FRACTION = 0.035  # for progress validations, even if the full ones use up the total

RELATIVE_IMAGE_COST = 0.3  # of validating an image, relative to training on one
FREEZING_PIXELS = 8e6  # freezing and compiling cost as much as training on this many pixels
LOSS_IMAGES = 16  # for `val_loss`, which runs in TensorFlow
RELATIVE_LOSS_COST = 2  # of the loss of an image, relative to detection with the frozen graph

MIN_SELECTION_IMAGES = 500
MIN_PROGRESS_IMAGES = 50
# One pass over either takes 2 to 3% of the run; the first with yolov3-tiny on two CPU cores.
SELECTION_IMAGES_PER_MINUTE = 25
SELECTION_IMAGES_PER_TRAINING_IMAGE = 0.1
MAX_PROGRESS_VALIDATIONS = 4


class ProgressPlan(NamedTuple):
    """Validations at equal intervals between a run's start and end."""

    validation_count: int = 0
    image_count: int = 0


@dataclass(frozen=True)
class ValidationCosts:
    """Estimates of validation time, in units of one training epoch."""

    train_count: int
    selection_count: int
    input_pixels: int
    candidate_count: int  # the models that a full validation scores
    training_speedup: float = 1  # see `estimate_training_speedup`

    def get_image_epochs(self, image_count: int) -> float:
        return self.training_speedup * RELATIVE_IMAGE_COST * image_count / self.train_count

    @property
    def freezing_epochs(self) -> float:
        """The fixed cost of a validation, which includes that of `val_loss`."""
        return self.training_speedup * FREEZING_PIXELS / self.input_pixels / self.train_count

    @property
    def pass_epochs(self) -> float:
        """The cost of scoring one model on the selection set."""
        return self.freezing_epochs + self.get_image_epochs(self.selection_count)

    @property
    def epochs_per_validation(self) -> int:
        return max(1, round(self.candidate_count * self.pass_epochs / FULL_VALIDATION_FRACTION))

    def plan_progress(self, run_epochs: float, validates_start: bool) -> ProgressPlan:
        """Return the progress validations of a run that has too few full ones to show a trend."""
        full_count = int(run_epochs / self.epochs_per_validation)
        if full_count >= MAX_PROGRESS_VALIDATIONS:
            return ProgressPlan()
        pass_count = (full_count + 1) * self.candidate_count + validates_start
        budget = max(
            TOTAL_FRACTION * run_epochs - pass_count * self.pass_epochs,
            MIN_PROGRESS_FRACTION * run_epochs,
        )
        for count in range(MAX_PROGRESS_VALIDATIONS - full_count, 0, -1):
            image_count = int((budget / count - self.freezing_epochs) / self.get_image_epochs(1))
            if image_count >= min(MIN_PROGRESS_IMAGES, self.selection_count):
                return ProgressPlan(count, min(image_count, self.selection_count))
        return ProgressPlan()


def estimate_training_speedup(frozen_fraction: float, feature_reuse: float) -> float:
    """Return how many times faster cached features make training. Validation runs every layer.

    Args:
        frozen_fraction: The frozen layers' fraction of a forward pass.
        feature_reuse: The number of training examples per forward pass of the frozen layers.
    """
    return 1 / (1 - frozen_fraction + RELATIVE_IMAGE_COST * frozen_fraction / feature_reuse)


def get_max_selection_count(
    train_count: int, epochs: int, minutes: float, training_speedup: float = 1
) -> int:
    """Return the most images that the selection set may have. `minutes` overrides `epochs`."""
    if minutes:
        image_count = SELECTION_IMAGES_PER_MINUTE * minutes
    else:
        image_count = SELECTION_IMAGES_PER_TRAINING_IMAGE * train_count * epochs
    return max(MIN_SELECTION_IMAGES, round(image_count / training_speedup))


def select_subset(data: DetectionDataset, image_count: int) -> DetectionDataset:
    """Return `image_count` images by a hash of their names, after one image of each class."""
    if image_count >= len(data.samples):
        return data
    hashes = [
        hashlib.sha256(os.fsencode(sample.image_path.name)).digest() for sample in data.samples
    ]
    shuffled = sorted(range(len(hashes)), key=hashes.__getitem__)
    first_by_class: dict[int, int] = {}
    for index in shuffled:
        sample = data.samples[index]
        for class_id in sample.class_ids[~sample.difficult].tolist():
            first_by_class.setdefault(class_id, index)
    ordered = list(dict.fromkeys([*first_by_class.values(), *shuffled]))
    return replace(data, samples=[data.samples[index] for index in sorted(ordered[:image_count])])
