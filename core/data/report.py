"""The errors and warnings of a dataset, collected so that one pass reports all of them."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from ..structures.classes import MAX_CLASSES, match_classes
from ..utils.errors import YoloError, format_error_list, format_value
from .detection_dataset import DetectionDataset, Sample

MAX_BOXES_PER_IMAGE = 2000
MAX_COORDINATE = 1e6

_MAX_EXCEPTION_LENGTH = 300  # characters; an exception may quote an entire file
_UNMATCHED = -1

log = logging.getLogger(__name__)


@dataclass
class ValidationReport:
    """The messages that reading a dataset produces. `emit_messages` logs or raises them.

    Attributes:
        errors: These stop training and evaluation.
        skipped_boxes: The location and the reason of each box that was skipped.
        corrupt_images: One message for each image file that cannot be decoded.
        clipped_box_count: The number of boxes that exceeded their image by more than one pixel.
        require_images: Whether a missing image file is an error.
    """

    errors: list[str] = field(default_factory=list)
    skipped_boxes: list[str] = field(default_factory=list)
    corrupt_images: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    info_messages: list[str] = field(default_factory=list)
    clipped_box_count: int = 0
    require_images: bool = True

    @contextmanager
    def collect_errors(self, source_location: str) -> Iterator[None]:
        """Record a parse error of the block at `source_location`, and continue after the block."""
        try:
            yield
        except YoloError as error:
            self.errors.append(str(error))
        except KeyError as error:
            self.errors.append(f"{source_location}: {error} is missing")
        except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError) as error:
            self.errors.append(f"{source_location}: {str(error)[:_MAX_EXCEPTION_LENGTH]}")

    def remap_classes(
        self, dataset: DetectionDataset, class_names: tuple[str, ...]
    ) -> DetectionDataset:
        """Return `dataset` with class ids that index `class_names`, matched by name.

        Boxes of other classes are removed, and recorded in `skipped_boxes`.
        """
        if len(class_names) > MAX_CLASSES:
            raise YoloError(
                f"The annotations have {len(class_names):,} classes, such as {class_names[-1]!r}. "
                f"The limit is {MAX_CLASSES:,}."
            )
        if class_names == dataset.class_names:
            return dataset
        matches = match_classes(dataset.class_names, class_names)
        class_mapping = np.array(
            [_UNMATCHED if match is None else match for match in matches], np.int32
        )
        samples = [
            self._remap_sample(sample, class_mapping, dataset.class_names)
            for sample in dataset.samples
        ]
        return replace(dataset, samples=samples, class_names=class_names)

    def get_info_messages(self) -> list[str]:
        """Return the distinct info messages, followed by the number of clipped boxes, if any."""
        messages = remove_duplicates(self.info_messages)
        if self.clipped_box_count:
            messages.append(
                f"{self.clipped_box_count} boxes exceed the bounds of their image, and are clipped."
            )
        return messages

    def emit_messages(self, corrupt_image_handling: str = "skipped") -> None:
        """Log the info messages and the warnings, then raise `YoloError` if there are errors.

        Args:
            corrupt_image_handling: What the caller does with corrupt images, for the warning.
        """
        for message in self.get_info_messages():
            log.info(message)
        for warning in remove_duplicates(self.warnings):
            log.warning(warning)
        if self.corrupt_images:
            headline = f"Corrupt images, {corrupt_image_handling}"
            log.warning(format_error_list(headline, self.corrupt_images))
        if self.skipped_boxes:
            log.warning(format_error_list("Skipped boxes", remove_duplicates(self.skipped_boxes)))
        if self.errors:
            raise YoloError(format_error_list("Dataset errors", remove_duplicates(self.errors)))

    def _remap_sample(
        self, sample: Sample, class_mapping: np.ndarray, original_names: tuple[str, ...]
    ) -> Sample:
        class_ids = class_mapping[sample.class_ids]
        is_matched = class_ids != _UNMATCHED
        for original_id in sample.class_ids[~is_matched]:
            self.skipped_boxes.append(
                f"{sample.source_location}: class {original_names[original_id]!r} is not among "
                "the specified classes"
            )
        return replace(
            sample,
            boxes=sample.boxes[is_matched],
            class_ids=class_ids[is_matched],
            difficult=sample.difficult[is_matched],
            areas=None if sample.areas is None else sample.areas[is_matched],
        )


def remove_duplicates(messages: list[str]) -> list[str]:
    """Return the first occurrence of each message, in order."""
    return list(dict.fromkeys(messages))


def parse_coordinate(text: str | float) -> float:
    """Like `float`, but raise `ValueError` for NaN and for a magnitude above MAX_COORDINATE."""
    try:
        value = float(text)
    except ValueError, TypeError:
        raise ValueError(f"{format_value(text)} is not a number") from None
    if not math.isfinite(value) or abs(value) > MAX_COORDINATE:
        raise ValueError(f"{value} is out of range: the limit is {MAX_COORDINATE:,.0f}")
    return value


def parse_class_id(text: str) -> int:
    """Parse a class id, which may be written as a float, such as "3.0"."""
    value = parse_coordinate(text)
    if not value.is_integer() or not 0 <= value < MAX_CLASSES:
        raise ValueError(f"{text} is not a class id (an integer from 0 to {MAX_CLASSES - 1})")
    return int(value)
