"""The augmented examples that features are computed from, in buckets of one size each."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from ...data.detection_dataset import Sample
from ...data.image_io import ImageSize
from ...data.letterbox import LetterboxTransform
from ...data.pipeline.augmentation import Example
from ...data.pipeline.loader import BatchParameters, DataLoader, get_shuffled_sample
from .sampling import ViewId

MAX_PADDED_SIZES = 4  # the frozen layers are compiled once per size
MIN_BUCKET_FRACTION = 0.03  # of the images

type SamplesBySize = dict[ImageSize, list[Sample]]


class Bucket(NamedTuple):
    size: ImageSize  # of every view
    fraction: float  # of all views
    input_size: int
    samples: Sequence[Sample] = ()  # empty for crops, which are sampled from all images


class ViewLoader(DataLoader):
    """Loads views, each of which depends only on the seed and on its `ViewId`.

    A full image is padded to about its own aspect ratio, because frozen layers cost time per pixel.
    """

    @cached_property
    def buckets(self) -> list[Bucket]:
        if self._config.window:
            sampler = self._crop_sampler
            sizes = zip(sampler.crop_sizes, sampler.probabilities, strict=True)
            fractions = {(size, size): float(probability) for size, probability in sizes}
        else:
            samples_by_size = self._group_samples()
            sample_count = len(self._samples)
            fractions = {size: len(group) / sample_count for size, group in samples_by_size.items()}

        buckets = []
        for input_size in self.input_sizes:
            for size, size_fraction in fractions.items():
                fraction = size_fraction / len(self.input_sizes)
                if self._config.window:
                    buckets.append(Bucket(size, fraction, input_size))
                else:
                    padded_size = self._pad_image_size(size, input_size)
                    buckets.append(Bucket(padded_size, fraction, input_size, samples_by_size[size]))
        return buckets

    def load_view(self, view_id: ViewId) -> Example:
        """Return the augmented example of a view. This method is thread-safe."""
        bucket = self.buckets[view_id.bucket_index]
        position = self._get_view_position(view_id)
        # The augmentation grows with the epochs of views, which are fewer than those of steps.
        config = self._get_scheduled_config(view_id.view_index / bucket.fraction)
        if self._config.window:
            parameters = BatchParameters(bucket.input_size, bucket.size[0], config)
            return self._load_crop_example(position, parameters)
        return self._augment_sample(self._get_view_sample(view_id), position, bucket.size, config)

    def get_view_path(self, view_id: ViewId) -> Path:
        """Return the first source image of a view."""
        if not self._config.window:
            return self._get_view_sample(view_id).image_path
        crop_size, _ = self.buckets[view_id.bucket_index].size
        return self._get_crop_path(self._get_view_position(view_id), crop_size)

    def _get_view_position(self, view_id: ViewId) -> int:
        return view_id.view_index * len(self.buckets) + view_id.bucket_index

    def _get_view_sample(self, view_id: ViewId) -> Sample:
        samples = self.buckets[view_id.bucket_index].samples
        # With multi-scale training, several buckets have these samples, and each needs its order.
        seed = self._config.seed * len(self.buckets) + view_id.bucket_index
        return get_shuffled_sample(samples, seed, view_id.view_index)

    def _pad_image_size(self, image_size: ImageSize, input_size: int | None = None) -> ImageSize:
        transform = LetterboxTransform.from_model_config(image_size, self._model_config, input_size)
        return transform.input_size

    def _group_samples(self) -> SamplesBySize:
        samples_by_size = defaultdict(list)
        for sample in self._samples:
            assert sample.image_size
            samples_by_size[self._pad_image_size(sample.image_size)].append(sample)
        min_count = max(MIN_BUCKET_FRACTION * len(self._samples), self._config.batch_size)
        return merge_sizes(samples_by_size, min_count)


def merge_sizes(samples_by_size: SamplesBySize, min_count: float) -> SamplesBySize:
    """Merge sizes until at most MAX_PADDED_SIZES remain, each with at least `min_count` samples.

    Each merge takes the pair of sizes that needs the least additional padding.
    """
    groups = dict(sorted(samples_by_size.items()))

    def count_added_pixels(sizes: tuple[ImageSize, ImageSize]) -> int:
        merged_area = math.prod(_get_enclosing_size(*sizes))
        return sum(len(groups[size]) * (merged_area - math.prod(size)) for size in sizes)

    while len(groups) > 1:
        pairs = list(combinations(groups, 2))
        if len(groups) <= MAX_PADDED_SIZES:
            pairs = [pair for pair in pairs if any(len(groups[size]) < min_count for size in pair)]
        if not pairs:
            break
        first_size, second_size = min(pairs, key=count_added_pixels)
        samples = groups.pop(first_size) + groups.pop(second_size)
        merged_size = _get_enclosing_size(first_size, second_size)
        groups[merged_size] = groups.get(merged_size, []) + samples
    return groups


def _get_enclosing_size(first: ImageSize, second: ImageSize) -> ImageSize:
    return max(first[0], second[0]), max(first[1], second[1])
