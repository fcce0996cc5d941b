"""The automatic settings, as pure functions of `Statistics` and of the user's overrides.

There are two stages, because `Statistics.layers` can be measured only on the selected model.
All sizes are in input pixels. The size of a box is the square root of its area.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..config import DEFAULT_LOSS_CONFIG
from ..data.box_sizes import compute_box_sizes
from ..data.letterbox import LetterboxTransform
from ..data.pipeline.config import FINAL_AUGMENTATION
from ..data.pipeline.crops import CropSampler, select_crop_sizes
from ..data.pipeline.loader import estimate_aspect_ratio
from ..structures.architectures import ARCHITECTURES, MAX_AUTO_INPUT_SIZE
from ..structures.model_config import ModelConfig
from ..utils.options import get_option_specs
from .anchors import compute_best_anchor_iou
from .architecture import build_model_config, get_p3_variant
from .config import TrainConfig
from .dataset_statistics import compute_box_size_quantiles
from .overrides import ConfigOverrides
from .statistics import Statistics

REFERENCE_INPUT_SIZE = 416
TARGET_BOX_SIZE = 52
INPUT_SIZE_EXPONENT = 0.6  # below 1, because a larger input takes more time
MAX_UPSCALE_FACTOR = 2
MIN_AUTO_INPUT_SIZE = 320
MIN_INPUT_SIZE_FOR_LARGE_BOXES = 224
# At the reference size: 80% of a box that measures 96 pixels, which COCO calls large, at 224.
MIN_LARGE_BOX_SIZE = REFERENCE_INPUT_SIZE / MIN_INPUT_SIZE_FOR_LARGE_BOXES * 96 * 0.8
MIN_BOX_SIZE_WITHOUT_P3 = 16

CROP_MARGIN = 1.25
MIN_CROP_SIZE_ON_CPU = 192
MIN_CROP_SIZE_ON_GPU = 416
MAX_CROP_AREA_FRACTION = 0.7

MIN_ANCHOR_IOU = 0.3
MAX_UNMATCHED_BOX_FRACTION = 0.25
MIN_BOX_SIZES_PER_ANCHOR = 4

MIN_PRETRAINED_RECALL = 0.35  # from here on, the pretrained model only needs fine-tuning
TRANSFER_LEARNING_RATE = 2.5e-4
FINE_TUNING_LEARNING_RATE = 5e-5
DENSE_HEAD_LEARNING_RATE = 5e-4
PRETRAINED_EQUIVALENT_BOX_COUNT = 1000  # at a recall of 0.5, this many boxes give a blend of 0.5
MAX_INTERPOLATION_RATIO = 0.75
MIN_BOXES_FOR_DENSE_HEAD = 2000  # a dense layer has separate weights for every position

NEW_HEAD_RATE = 16.0
NEIGHBOR_CONFIDENCE_WEIGHT = 2.5
FEATURE_REUSE = 4.0
MAX_FEATURE_CACHE_GB = 16.0

MAX_SIZE_FOR_LARGE_BATCH = 256
SMALL_BATCH_SIZE = 4
LARGE_BATCH_SIZE = 8

_RESCALE_REASON = "all pretrained layers then adapt at the same rate"


class Choice(NamedTuple):
    value: Any
    reason: str


@dataclass(frozen=True)
class Selection:
    """The result of a stage.

    Attributes:
        config: The overrides, with `choices` applied.
        model_config: The model that `config` describes.
        choices: The automatic values by option name, in the order of their selection.
    """

    config: TrainConfig
    model_config: ModelConfig
    choices: Mapping[str, Choice] = field(default_factory=dict)


def select_model_defaults(statistics: Statistics, overrides: ConfigOverrides) -> Selection:
    """Select the input size and the architecture. `statistics.layers` is not read."""
    model_config = _build_model_config(statistics, overrides.config)
    selector = _DefaultSelector(statistics, overrides, Selection(overrides.config, model_config))
    head_spec = model_config.head_spec
    if head_spec.uses_anchors:
        spec = ARCHITECTURES.get(model_config.architecture)
        selector.select_resolution(spec.max_auto_size if spec else MAX_AUTO_INPUT_SIZE)
    elif (
        head_spec.is_detector and statistics.pretrained and not statistics.has_transferable_outputs
    ):
        selector.select_resolution(model_config.input_size)  # pretrained dense layers fix the size
    model_config = _build_model_config(statistics, selector.config)
    return Selection(selector.config, model_config, selector.choices)


def select_training_defaults(
    statistics: Statistics, overrides: ConfigOverrides, model_selection: Selection
) -> Selection:
    """Return `model_selection`, from `select_model_defaults`, extended by all other options."""
    selector = _DefaultSelector(statistics, overrides, model_selection)
    model_config = model_selection.model_config
    selector.select_flip()
    if model_config.head_spec.uses_anchors:
        selector.select_crops()
        selector.select_anchor_fitting()
        selector.select_loss()
    if not statistics.layers.pretrained_count:
        selector.disable_freezing()
    elif model_config.has_convolutional_output:
        selector.select_fine_tuning()
        selector.select_new_head_training()
        selector.select_frozen_layers()
        selector.select_interpolation_ratio()
    else:
        selector.select_dense_head_fine_tuning()
    selector.select_feature_cache()
    selector.select_batch_size()
    return Selection(selector.config, model_config, selector.choices)


def _build_model_config(statistics: Statistics, config: TrainConfig) -> ModelConfig:
    pretrained = statistics.pretrained
    base_config = pretrained.model_config if pretrained else statistics.cfg_model_config
    return build_model_config(config, statistics.dataset.annotations.class_names, base_config)


class _DefaultSelector:
    """Has one method per rule. A rule reads the choices of earlier rules from `config`."""

    def __init__(
        self, statistics: Statistics, overrides: ConfigOverrides, selection: Selection
    ) -> None:
        self.config = selection.config
        self.choices = dict(selection.choices)
        self._model_config = selection.model_config
        self._explicit_keys = overrides.explicit_keys
        self._statistics = statistics
        self._annotations = statistics.dataset.annotations
        self._has_gpu = statistics.hardware.has_gpu
        self._recall = statistics.pretrained_recall
        scales = self._model_config.scales
        self._uses_neighbor_cells = any(scale.uses_neighbor_cells for scale in scales)

    def _set_defaults(self, reason: str, **values: Any) -> None:
        """Set the options that apply to the head and that are not explicit."""
        for name, value in values.items():
            if name not in self._explicit_keys and self._model_config.has_option(name):
                self._set_value(name, value, reason)

    def _set_value(self, name: str, value: Any, reason: str) -> None:
        self.config = replace(self.config, **{name: value})
        self.choices[name] = Choice(value, reason)

    def select_resolution(self, max_size: int) -> None:
        """Select `size`, and as `model` the variant with stride 8 if the boxes remain small."""
        base_size = self._model_config.input_size
        if self._recall >= MIN_PRETRAINED_RECALL:
            reason = f"--weights has a recall of {self._recall:.0%} at this size"
            self._set_defaults(reason, size=base_size)
            return
        small_box_size, median_box_size = compute_box_size_quantiles(
            self._annotations, self._model_config, 0.1, 0.5
        )
        size = base_size
        if "size" not in self._explicit_keys and "multi_scale" not in self._explicit_keys:
            size = self._compute_input_size(math.sqrt(small_box_size * median_box_size), max_size)
            scale = size / base_size
            reason = (
                f"the median box size is then {scale * median_box_size:.0f} pixels, and the 10th "
                f"percentile {scale * small_box_size:.0f}"
            )
            self._set_defaults(reason, size=size)
        median_box_size = median_box_size * size / base_size
        p3_variant = get_p3_variant(self._model_config)
        if p3_variant and median_box_size < MIN_BOX_SIZE_WITHOUT_P3:
            reason = f"a median box size of {median_box_size:.0f} pixels needs a head at stride 8"
            self._set_defaults(reason, model=p3_variant)

    def _compute_input_size(self, box_size: float, max_size: int) -> int:
        """Return a size that moves `box_size` part of the way to TARGET_BOX_SIZE."""
        base_size = self._model_config.input_size
        reference_box_size = box_size * REFERENCE_INPUT_SIZE / base_size
        scale = (TARGET_BOX_SIZE / reference_box_size) ** INPUT_SIZE_EXPONENT

        long_edges = [max(sample.image_size or (1,)) for sample in self._annotations.samples]
        max_upscaled_size = max(MAX_UPSCALE_FACTOR * float(np.median(long_edges)), base_size)
        if self._has_gpu:
            min_size = base_size
        elif reference_box_size > MIN_LARGE_BOX_SIZE:
            min_size = min(MIN_INPUT_SIZE_FOR_LARGE_BOXES, base_size)
        else:
            min_size = min(MIN_AUTO_INPUT_SIZE, base_size)

        size = max(min(REFERENCE_INPUT_SIZE * scale, max_size, max_upscaled_size), min_size)
        divisibility = self._model_config.size_divisibility
        return max(1, round(size / divisibility)) * divisibility

    def select_flip(self) -> None:
        class_names = self._statistics.dataset.flip_sensitive_classes
        if class_names:
            reason = f"the mirror image of class {class_names[0]} resembles class {class_names[1]}"
            self._set_defaults(reason, flip=0.0)

    def select_crops(self) -> None:
        """Select `window` and `larger_crops`, if crops are much smaller than the full images."""
        if "window" in self._explicit_keys or self._has_full_image_option():
            return
        samples = self._annotations.samples
        model_config = self._model_config
        [large_box_size] = compute_box_size_quantiles(self._annotations, model_config, 0.9)
        min_size = MIN_CROP_SIZE_ON_GPU if self._has_gpu else MIN_CROP_SIZE_ON_CPU
        min_size = model_config.round_up_to_stride(max(CROP_MARGIN * large_box_size, min_size))
        crop_sizes = select_crop_sizes(samples, model_config, min_size)

        mean_crop_area = CropSampler(samples, model_config, crop_sizes).mean_crop_area
        letterbox = LetterboxTransform.from_model_config(
            estimate_aspect_ratio(samples), model_config
        )
        if mean_crop_area >= MAX_CROP_AREA_FRACTION * math.prod(letterbox.input_size):
            return
        window, *larger_crops = crop_sizes
        reason = f"the 90th percentile of box size is {large_box_size:.0f} pixels"
        self._set_defaults(reason, window=window)
        if larger_crops and self.config.window:
            reason = f"some boxes do not fit in a crop of {window} pixels"
            self._set_defaults(reason, larger_crops=tuple(larger_crops))

    def _has_full_image_option(self) -> bool:
        specs = get_option_specs(TrainConfig)
        return any(
            specs[name].implies_full_images and np.any(getattr(self.config, name))
            for name in self._explicit_keys
        )

    def select_anchor_fitting(self) -> None:
        box_sizes = compute_box_sizes(self._annotations.samples, self._model_config)
        anchors = [anchor for scale in self._model_config.scales for anchor in scale.anchors]
        best_ious = compute_best_anchor_iou(box_sizes, np.array(anchors))
        unmatched_fraction = np.mean(best_ious < MIN_ANCHOR_IOU)
        if unmatched_fraction <= MAX_UNMATCHED_BOX_FRACTION:
            return
        if len(np.unique(box_sizes, axis=0)) >= MIN_BOX_SIZES_PER_ANCHOR * len(anchors):
            reason = (
                f"{unmatched_fraction:.0%} of the boxes have an IoU below {MIN_ANCHOR_IOU} with "
                "every anchor"
            )
            self._set_defaults(reason, fit_anchors=True)

    def select_loss(self) -> None:
        self._set_defaults(
            "the score then reflects localization quality",
            contested=DEFAULT_LOSS_CONFIG.contested,
            confidence_target=DEFAULT_LOSS_CONFIG.confidence_target,
            confidence_weight=DEFAULT_LOSS_CONFIG.confidence_weight,
            focal_power=DEFAULT_LOSS_CONFIG.focal_power,
        )
        reason = "the class loss would otherwise dominate the box loss"
        self._set_defaults(reason, box_weight=DEFAULT_LOSS_CONFIG.box_weight)
        if self._uses_neighbor_cells:
            reason = "neighbor cells triple the positives of the other loss terms"
            self._set_defaults(reason, confidence_weight=NEIGHBOR_CONFIDENCE_WEIGHT)

    def disable_freezing(self) -> None:
        """Override even a config file, because a frozen layer would keep its random weights."""
        neutral_values = {"frozen_layers": 0, "frozen_epochs": 0, "freeze_huge_kernels": False}
        for name, value in neutral_values.items():
            if getattr(self.config, name):
                self._set_value(name, value, "no layer is pretrained")

    def select_fine_tuning(self) -> None:
        reason = f"--weights has a recall of {self._recall:.0%} before training"
        if self._recall >= MIN_PRETRAINED_RECALL:
            self._set_defaults(reason, learning_rate=FINE_TUNING_LEARNING_RATE, head_rate=4.0)
        else:
            self._set_defaults(reason, learning_rate=TRANSFER_LEARNING_RATE, head_rate=10.0)
        self._set_defaults(_RESCALE_REASON, rescale_kernels=True)
        if "batch_norm_momentum" not in self._explicit_keys:
            reason = "small batches would degrade the pretrained statistics"
            self._set_defaults(reason, freeze_batch_norm=True)
        if self.config.window and self._explicit_keys.isdisjoint(FINAL_AUGMENTATION):
            self._set_defaults("a long run would otherwise overfit", grow_augmentation=True)

    def select_new_head_training(self) -> None:
        """The light heads for ImageNet and self-supervised backbones start from random weights."""
        has_light_head = self._uses_neighbor_cells or self._model_config.has_shared_output_layer
        if has_light_head and not self._statistics.layers.is_fully_pretrained:
            self._set_defaults("the head is not pretrained", muon=True, head_rate=NEW_HEAD_RATE)

    def select_frozen_layers(self) -> None:
        if self._has_gpu:
            return
        layers = self._statistics.layers
        if layers.transformer_count:
            reason = "on a CPU, the time is better spent on more steps of the head"
            self._set_defaults(reason, frozen_layers=layers.transformer_count)
            return
        self._set_defaults(
            "the layers up to stride 2 are the slowest on a CPU, and compute generic features",
            frozen_layers=min(layers.high_resolution_count, layers.pretrained_count),
        )
        if layers.has_huge_kernel:
            reason = "updating these kernels would take a fifth of a step"
            self._set_defaults(reason, freeze_huge_kernels=True)

    def select_interpolation_ratio(self) -> None:
        """Set `blend`, the WiSE-FT ratio, by weighing the recall against the undetected boxes."""
        pretrained = self._statistics.pretrained
        if not (pretrained and self._statistics.layers.is_fully_pretrained):
            return
        class_mapping = pretrained.class_mapping
        is_one_to_one = None not in class_mapping and len(set(class_mapping)) == len(class_mapping)
        if self._recall < MIN_PRETRAINED_RECALL or not is_one_to_one:
            return  # a class that is new, or split from another, needs the trained weights
        is_high_rate = self.config.learning_rate > FINE_TUNING_LEARNING_RATE
        if is_high_rate or not self.config.freeze_batch_norm:
            return  # interpolating between distant weights gives a poor model
        box_count = self._statistics.dataset.box_count
        pretrained_evidence = PRETRAINED_EQUIVALENT_BOX_COUNT * self._recall
        dataset_evidence = box_count * (1 - self._recall)
        ratio = pretrained_evidence / (pretrained_evidence + dataset_evidence)
        reason = f"fine-tuning on {box_count} boxes causes forgetting"
        self._set_defaults(reason, blend=round(min(ratio, MAX_INTERPOLATION_RATIO), 2))

    def select_dense_head_fine_tuning(self) -> None:
        self._set_defaults("the weights are pretrained", learning_rate=DENSE_HEAD_LEARNING_RATE)
        box_count = self._statistics.dataset.box_count
        if not self._model_config.has_option("grid") or box_count >= MIN_BOXES_FOR_DENSE_HEAD:
            return
        layers = self._statistics.layers
        self._set_defaults(
            f"a dense layer would quickly overfit {box_count} boxes",
            frozen_layers=min(layers.pretrained_count, layers.first_output_index) // 2,
            colour=0.4,
            shrink=0.3,
            pair=0.3,
        )
        if not self._statistics.has_transferable_outputs:
            self._set_defaults(_RESCALE_REASON, rescale_kernels=True)

    def select_feature_cache(self) -> None:
        hardware = self._statistics.hardware
        transformer_count = self._statistics.layers.transformer_count
        is_mostly_frozen = 0 < transformer_count < 2 * self.config.frozen_layers
        if is_mostly_frozen and not (self._has_gpu or hardware.is_multi_worker):
            reason = "the frozen layers would otherwise take most of a step"
            self._set_defaults(reason, feature_reuse=FEATURE_REUSE)
        if self.config.caches_features:
            cache_gb = min(max(round(hardware.free_disk_gb / 2, 1), 0.1), MAX_FEATURE_CACHE_GB)
            self._set_defaults("at most half of the free disk space", feature_cache_gb=cache_gb)

    def select_batch_size(self) -> None:
        """On a CPU, more steps converge faster, until the weight update dominates the step time."""
        input_size = self.config.window or self._model_config.input_size
        # The largest crops determine peak memory. Limit it to a small batch of the largest inputs.
        peak_pixel_count = LARGE_BATCH_SIZE * max(self.config.larger_crops, default=0) ** 2
        fits_in_memory = peak_pixel_count <= SMALL_BATCH_SIZE * MAX_AUTO_INPUT_SIZE**2
        is_fast_step = input_size <= MAX_SIZE_FOR_LARGE_BATCH or self.config.caches_features
        if self._has_gpu or (is_fast_step and fits_in_memory):
            replica_batch_size = math.lcm(LARGE_BATCH_SIZE, self.config.accumulate)
        else:
            replica_batch_size = math.lcm(SMALL_BATCH_SIZE, self.config.accumulate)
        device_type = "GPU" if self._has_gpu else "CPU"
        self._set_defaults(
            f"{replica_batch_size} images per {device_type}, for inputs of {input_size} pixels",
            batch_size=self._statistics.hardware.replica_count * replica_batch_size,
        )
