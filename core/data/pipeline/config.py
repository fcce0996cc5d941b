"""The options of augmentation and of the data loader."""

from dataclasses import dataclass
from itertools import pairwise

from ...structures.model_config import MAX_INPUT_SIZE, check_input_size
from ...utils.errors import check_value
from ...utils.options import (
    NON_NEGATIVE,
    POSITIVE,
    ZERO_TO_ONE,
    Interval,
    Requirement,
    check_option_values,
    define_option,
)

# With grow_augmentation, these options rise linearly to these values between these epochs.
GROWTH_EPOCHS = (8, 20)
FINAL_AUGMENTATION = {"zoom": 0.6, "colour": 0.4, "mosaic": 0.5}

_FULL_IMAGES = Requirement(
    lambda config: config.window == 0,
    "applies to full images, not to crops (--window {config.window}). Add --window 0",
)


def _define_full_image_probability(default: float, automatic: bool = False) -> float:
    """Return the field of an augmentation that does not apply to crops."""
    return define_option(
        default,
        automatic=automatic,
        valid_range=ZERO_TO_ONE,
        requires=(_FULL_IMAGES,),
        implies_full_images=True,
    )


def _check_size_range(sizes: tuple[int, int], option_name: str) -> None:
    if not any(sizes):
        return
    min_size, max_size = sizes
    check_value(min_size <= max_size, option_name, sizes, "in ascending order")
    for size in sizes:
        check_input_size(size, option_name)


@dataclass(frozen=True, kw_only=True)
class AugmentationConfig:
    """Data augmentation. A value of 0 disables a transform."""

    flip: float = define_option(0.5, automatic=True, valid_range=ZERO_TO_ONE)
    """The probability of a horizontal flip."""
    turn: float = define_option(0.0, valid_range=ZERO_TO_ONE)
    """The probability of a rotation by 90, 180 or 270 degrees."""
    crop: float = _define_full_image_probability(0.5)
    """The probability of a random crop that contains every box."""
    shift: float = _define_full_image_probability(0.5)
    """The probability of a random translation."""
    zoom: float = define_option(0.3, automatic=True, valid_range=ZERO_TO_ONE)
    """Scale jitter: the maximum relative change in size."""
    colour: float = define_option(0.1, automatic=True, valid_range=ZERO_TO_ONE)
    """Color jitter: the maximum relative change in brightness, contrast and saturation."""
    shrink: float = _define_full_image_probability(0.0, automatic=True)
    """The probability of a random zoom-out, with edge padding."""
    pair: float = _define_full_image_probability(0.0, automatic=True)
    """The probability of concatenating two images side by side."""
    mosaic: float = define_option(0.0, automatic=True, valid_range=ZERO_TO_ONE)
    """The probability of a mosaic of four images."""
    mixup: float = define_option(0.0, valid_range=ZERO_TO_ONE)
    """The probability of mixup, the weighted average of two images."""

    def __post_init__(self) -> None:
        check_option_values(self)


@dataclass(frozen=True, kw_only=True)
class DataLoaderConfig(AugmentationConfig):
    """How batches are sampled."""

    batch_size: int = define_option(
        4, basic=True, automatic=True, immutable_on_resume=True, valid_range=POSITIVE
    )
    """The number of images per step, summed over all devices."""
    seed: int = define_option(0, basic=True, immutable_on_resume=True, valid_range=NON_NEGATIVE)
    """The random seed of initialization, the validation split, shuffling and augmentation."""
    window: int = define_option(
        0, automatic=True, immutable_on_resume=True, valid_range=Interval(0, MAX_INPUT_SIZE)
    )
    """The crop size: train on square crops around the boxes. 0 trains on full images."""
    larger_crops: tuple[int, ...] = define_option((), immutable_on_resume=True)
    """Crop sizes for the boxes that do not fit in --window. Selected along with --window."""
    multi_scale: tuple[int, int] = define_option(
        (0, 0), validator=_check_size_range, implies_full_images=True
    )
    """Multi-scale training: each batch has a random input size in this range."""
    grow_augmentation: bool = define_option(False, automatic=True)
    """Increase --zoom, --colour and --mosaic linearly between epochs 8 and 20."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for previous_size, size in pairwise((self.window, *self.larger_crops)):
            expected = f"ascending sizes above a nonzero window (window is {self.window})"
            check_value(0 < previous_size < size, "larger_crops", self.larger_crops, expected)
            check_input_size(size, "larger_crops")
