"""Crop sizes that hold every ground-truth box, and the sampling of the box that a crop targets.

A batch has one crop size. Each box belongs to the smallest size that holds it, and a size is used
as often as its boxes are sampled, so only the large boxes incur the cost of large crops.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...structures.model_config import ModelConfig
from ..box_sizes import compute_box_sizes
from ..detection_dataset import Sample

CONTEXT_MARGIN = 1.1  # crop size over a box's long edge, so that the box's border is visible
MAX_LARGER_CROPS = 3  # XLA compiles the training step once per crop size
CROP_SIZE_RATIO = math.sqrt(2)  # between consecutive sizes, unless MAX_LARGER_CROPS needs more
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def compute_required_sizes(samples: Sequence[Sample], model_config: ModelConfig) -> np.ndarray:
    """Return the smallest crop size that holds each non-difficult box at the model's input size."""
    long_edges = compute_box_sizes(samples, model_config).max(axis=1)
    sizes = np.minimum(CONTEXT_MARGIN * long_edges, max(model_config.get_input_size()))
    stride = model_config.size_divisibility
    return np.ceil(sizes / stride).astype(int) * stride


def select_crop_sizes(
    samples: Sequence[Sample], model_config: ModelConfig, min_size: int
) -> list[int]:
    """Return ascending crop sizes of at least `min_size`. The last one holds every box."""
    required_sizes = np.maximum(compute_required_sizes(samples, model_config), min_size)
    smallest = required_sizes.min()
    largest = required_sizes.max()
    larger_count = min(math.ceil(math.log(largest / smallest, CROP_SIZE_RATIO)), MAX_LARGER_CROPS)
    geometric_sizes = np.geomspace(smallest, largest, larger_count + 1).round()
    limits = [model_config.round_up_to_stride(size) for size in geometric_sizes]
    return sorted({int(required_sizes[required_sizes <= limit].max()) for limit in limits})


def sample_evenly(probabilities: Sequence[float] | np.ndarray, step: int, phase: float = 0) -> int:
    """Return the index into `probabilities` for `step`. `phase`, in [0, 1), shifts the sequence.

    A low-discrepancy sequence spaces each index evenly, so a short run does not miss a rare one.
    """
    quantile = (phase + step * GOLDEN_RATIO) % 1
    return int(np.searchsorted(np.cumsum(probabilities)[:-1], quantile))


class CropSampler:
    """Samples a crop size for each batch, and a target box for each of its crops.

    Boxes of rare classes have a higher weight. Boxes in crowded images have a lower one, since
    they also appear in their neighbors' crops. Difficult boxes are never targets.
    """

    def __init__(
        self, samples: Sequence[Sample], model_config: ModelConfig, crop_sizes: Sequence[int]
    ) -> None:
        """`crop_sizes` must be ascending. A box that exceeds all of them belongs to the last."""
        box_indices = [np.flatnonzero(~sample.difficult) for sample in samples]
        image_indices = np.repeat(range(len(samples)), list(map(len, box_indices)))
        self._targets = np.column_stack([image_indices, np.concatenate(box_indices)])

        class_ids = np.concatenate([sample.class_ids[~sample.difficult] for sample in samples])
        boxes_in_class = np.bincount(class_ids)[class_ids]
        boxes_in_image = np.bincount(image_indices)[image_indices]
        weights = (boxes_in_class * boxes_in_image) ** -0.5

        size_indices = np.searchsorted(
            crop_sizes[:-1], compute_required_sizes(samples, model_config)
        )
        self._cumulative_weights = {
            crop_sizes[index]: np.cumsum(weights * (size_indices == index))
            for index in np.unique(size_indices)
        }
        self.crop_sizes = list(self._cumulative_weights)  # only those that have a box
        self.probabilities = np.array([sums[-1] for sums in self._cumulative_weights.values()])
        self.probabilities /= self.probabilities.sum()

    @property
    def mean_crop_area(self) -> float:
        return float(self.probabilities @ np.square(self.crop_sizes))

    def get_crop_size(self, step: int, phase: float) -> int:
        """Return the crop size of `step`. `phase`, in [0, 1), is constant throughout a run."""
        return self.crop_sizes[sample_evenly(self.probabilities, step, phase)]

    def sample_target(self, crop_size: int, rng: np.random.Generator) -> tuple[int, int]:
        """Return the image index and the box index of a box that belongs to `crop_size`."""
        cumulative_weights = self._cumulative_weights[crop_size]
        threshold = rng.random() * cumulative_weights[-1]
        image_index, box_index = self._targets[cumulative_weights.searchsorted(threshold, "right")]
        return image_index, box_index
