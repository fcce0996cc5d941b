"""An endless sequence of augmented batches: of full images, or of crops around their boxes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...structures.model_config import ModelConfig
from ..detection_dataset import Sample
from ..image_io import ImageSize
from ..letterbox import LetterboxTransform
from .augmentation import (
    Example,
    apply_mixup_and_color_jitter,
    augment_example,
    build_mosaic,
    crop_around_box,
    flip_horizontally,
    random_rotate90,
    sample_mosaic_tile_sizes,
)
from .config import FINAL_AUGMENTATION, GROWTH_EPOCHS, DataLoaderConfig
from .crops import CropSampler
from .image_cache import ImageCache

BACKGROUND_CROP_PROBABILITY = 0.15  # of a crop at a random position, without a target box

# Independent random streams. Saved runs depend on these numbers.
_ORDER_STREAM, _INPUT_SIZE_STREAM, _AUGMENTATION_STREAM, _CROP_SIZE_STREAM = range(4)
VIEW_SAMPLING_STREAM = 4


class BatchParameters(NamedTuple):
    input_size: int
    crop_size: int  # 0 for full images
    config: DataLoaderConfig  # with the augmentation strength of this step


class _CropTarget(NamedTuple):
    sample: Sample
    box_index: int | None  # None for a crop at a random position


class DataLoader:
    """Loads batches that depend only on the seed and the step.

    Threads can therefore load them in any order, each worker can load its own shard, and a resumed
    run gets the same batches as an uninterrupted one.

    Attributes:
        input_sizes: The long edges from which each batch draws one.
        aspect_ratio: The width and height in proportion to which full images are padded.
    """

    def __init__(
        self, samples: Sequence[Sample], model_config: ModelConfig, config: DataLoaderConfig
    ) -> None:
        self._samples = samples
        self._model_config = model_config
        self._config = config
        min_size = max_size = model_config.input_size
        if all(config.multi_scale):
            min_size, max_size = config.multi_scale
        self.input_sizes: Sequence[int] = range(
            min_size, max_size + 1, model_config.size_divisibility
        )
        self.aspect_ratio = estimate_aspect_ratio(samples)
        self._load_example = ImageCache(max_size)

    @property
    def crop_sizes(self) -> list[int]:
        """The sizes of the batches of crops, ascending. Empty when training on full images."""
        return self._crop_sampler.crop_sizes if self._config.window else []

    @cached_property
    def images_per_epoch(self) -> int:
        """The number of examples per epoch. With crops, they have as many pixels as all images."""
        if not self._config.window:
            return len(self._samples)
        pixels_per_image = math.prod(self._get_padded_size(self._model_config.input_size))
        crops_per_image = max(pixels_per_image / self._crop_sampler.mean_crop_area, 1)
        return round(len(self._samples) * crops_per_image)

    def load_examples(
        self,
        step: int,
        shard_index: int = 0,
        shard_count: int = 1,
        input_size: int = 0,
        crop_size: int = 0,
    ) -> list[Example]:
        """Return the augmented examples of one step, all of the same size.

        Args:
            step: The index of the batch.
            shard_index: Which of `shard_count` equal parts of the batch to load.
            shard_count: It must divide the batch size.
            input_size: One of `input_sizes`, instead of the step's own.
            crop_size: One of `crop_sizes`, instead of the step's own.
        """
        parameters = BatchParameters(
            input_size=input_size or self._sample_input_size(step),
            crop_size=crop_size or self._get_crop_size(step),
            config=self._get_scheduled_config(step * self._config.batch_size),
        )
        load = self._load_crop_example if parameters.crop_size else self._load_full_example
        positions = np.split(self._get_positions(step), shard_count)[shard_index]
        return [load(position, parameters) for position in positions]

    def get_image_paths(self, step: int) -> list[Path]:
        """Return the first source image of each of a step's examples."""
        crop_size = self._get_crop_size(step)
        positions = self._get_positions(step)
        if not crop_size:
            return [self._get_sample(position).image_path for position in positions]
        return [self._get_crop_path(position, crop_size) for position in positions]

    def _get_crop_path(self, position: int, crop_size: int) -> Path:
        rng = self._create_rng(_AUGMENTATION_STREAM, position)
        return self._sample_crop_target(crop_size, rng).sample.image_path

    def _create_rng(self, stream: int, index: int) -> np.random.Generator:
        return np.random.default_rng([self._config.seed, stream, index])

    def _get_positions(self, step: int) -> np.ndarray:
        """Return the indices of a step's examples in the endless sequence."""
        return step * self._config.batch_size + np.arange(self._config.batch_size)

    def _sample_input_size(self, step: int) -> int:
        return int(self._create_rng(_INPUT_SIZE_STREAM, step).choice(self.input_sizes))

    def _get_padded_size(self, input_size: int) -> ImageSize:
        transform = LetterboxTransform.from_model_config(
            self.aspect_ratio, self._model_config, input_size
        )
        return transform.input_size

    def _get_scheduled_config(self, earlier_example_count: float) -> DataLoaderConfig:
        """Strong augmentation slows the first epochs down, but reduces overfitting later."""
        if not self._config.grow_augmentation:
            return self._config
        epoch = earlier_example_count / self.images_per_epoch
        config = self._config
        for name, final_strength in FINAL_AUGMENTATION.items():
            initial_strength = getattr(config, name)
            strengths = initial_strength, max(initial_strength, final_strength)
            config = replace(config, **{name: np.interp(epoch, GROWTH_EPOCHS, strengths)})
        return config

    def _get_sample(self, position: int) -> Sample:
        return get_shuffled_sample(self._samples, self._config.seed, position)

    def _draw_random_sample(self, rng: np.random.Generator) -> Sample:
        return self._samples[int(rng.integers(len(self._samples)))]

    def _load_full_example(self, position: int, parameters: BatchParameters) -> Example:
        size = self._get_padded_size(parameters.input_size)
        return self._augment_sample(self._get_sample(position), position, size, parameters.config)

    def _augment_sample(
        self, sample: Sample, position: int, output_size: ImageSize, config: DataLoaderConfig
    ) -> Example:
        rng = self._create_rng(_AUGMENTATION_STREAM, position)
        return augment_example(
            self._load_example(sample),
            lambda: self._load_example(self._draw_random_sample(rng)),
            output_size,
            self._model_config.resize,
            config,
            rng,
        )

    @cached_property
    def _crop_sampler(self) -> CropSampler:
        crop_sizes = (self._config.window, *self._config.larger_crops)
        return CropSampler(self._samples, self._model_config, crop_sizes)

    def _get_crop_size(self, step: int) -> int:
        if not self._config.window:
            return 0
        phase = self._create_rng(_CROP_SIZE_STREAM, 0).random()
        return self._crop_sampler.get_crop_size(step, phase)

    def _sample_crop_target(self, crop_size: int, rng: np.random.Generator) -> _CropTarget:
        if rng.random() < BACKGROUND_CROP_PROBABILITY:
            return _CropTarget(self._draw_random_sample(rng), None)
        image_index, box_index = self._crop_sampler.sample_target(crop_size, rng)
        return _CropTarget(self._samples[image_index], box_index)

    def _load_crop_example(self, position: int, parameters: BatchParameters) -> Example:
        rng = self._create_rng(_AUGMENTATION_STREAM, position)
        sample_example = partial(self._sample_crop_or_mosaic, parameters, rng)
        first_example = sample_example()
        return apply_mixup_and_color_jitter(first_example, sample_example, parameters.config, rng)

    def _sample_crop_or_mosaic(
        self, parameters: BatchParameters, rng: np.random.Generator
    ) -> Example:
        _, crop_size, config = parameters
        output_size = crop_size, crop_size
        first_target = self._sample_crop_target(crop_size, rng)
        # A larger crop exists to contain its target, which a mosaic would truncate.
        if crop_size > config.window or rng.random() >= config.mosaic:
            example = self._crop_around_target(first_target, output_size, parameters, rng)
        else:
            targets = [first_target, *(self._sample_crop_target(crop_size, rng) for _ in range(3))]
            tile_sizes = sample_mosaic_tile_sizes(output_size, rng)
            tiles = [
                self._crop_around_target(target, tile_size, parameters, rng)
                for target, tile_size in zip(targets, tile_sizes, strict=True)
            ]
            example = build_mosaic(tiles)
        return random_rotate90(example, config.turn, rng)

    def _crop_around_target(
        self,
        target: _CropTarget,
        output_size: ImageSize,
        parameters: BatchParameters,
        rng: np.random.Generator,
    ) -> Example:
        input_size, crop_size, config = parameters
        example = self._load_example(target.sample)
        width, height = example.image_size
        transform = LetterboxTransform.from_model_config(
            (width, height), self._model_config, input_size
        )
        scale = transform.resized_size / example.image_size
        zoom = (1 + config.zoom) ** rng.uniform(-1, 1)
        if target.box_index is None:
            box = np.array([0, 0, width, height])
        else:
            box = example.boxes[target.box_index]
            if crop_size > config.window:  # the target must still fit
                zoom = min(zoom, crop_size / max((box[2:] - box[:2]) * scale))
        example = crop_around_box(example, box, zoom * scale, output_size, rng)
        return flip_horizontally(example) if rng.random() < config.flip else example


def estimate_aspect_ratio(samples: Sequence[Sample]) -> ImageSize:
    """Return the narrowest width and height, out of 1000, that hold 90% of the images.

    If all images are 4:3, a quarter of a square input would be padding.
    """
    sizes = np.array([sample.image_size for sample in samples])
    relative_sizes = sizes / sizes.max(axis=1, keepdims=True)
    width, height = np.quantile(relative_sizes, 0.9, axis=0)
    return max(1, round(1000 * width)), max(1, round(1000 * height))


def get_shuffled_sample(samples: Sequence[Sample], seed: int, position: int) -> Sample:
    """Return the sample at `position` in an endless sequence that is shuffled in every epoch."""
    epoch, index = divmod(position, len(samples))
    return samples[_get_epoch_order(seed, epoch, len(samples))[index]]


@lru_cache(maxsize=16)
def _get_epoch_order(seed: int, epoch: int, sample_count: int) -> np.ndarray:
    return np.random.default_rng([seed, _ORDER_STREAM, epoch]).permutation(sample_count)
