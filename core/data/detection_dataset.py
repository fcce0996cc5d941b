"""Annotated images, independent of their annotation format. Shapes use M boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

SplitName = Literal["train", "val", "test"]
CocoId = int | str


class Annotation(NamedTuple):
    """One ground-truth object."""

    box: tuple[float, ...]  # xyxy in pixels
    class_id: int
    difficult: bool = False
    area: float | None = None  # of the segmentation mask, if a COCO file states it


@dataclass(frozen=True, eq=False, slots=True)
class Sample:
    """The ground truth of one image. A sample without boxes is a background image.

    Attributes:
        boxes: [M, 4] float32 xyxy, in pixels of the image with its EXIF orientation applied.
        class_ids: [M] int32.
        difficult: [M] bool. Neither missing such a box nor detecting it counts as an error.
        source_location: The file, or file:line, of the annotations.
        image_size: Width and height: from the image if it was opened, else from the annotations.
        areas: [M]. The COCO metrics classify objects as small, medium or large by these.
        coco_id: The image id in a COCO file.
        is_corrupt: Whether the image file exists but cannot be decoded.
    """

    image_path: Path
    boxes: np.ndarray
    class_ids: np.ndarray
    difficult: np.ndarray
    source_location: str
    image_size: tuple[int, int] | None = None
    areas: np.ndarray | None = None
    coco_id: CocoId | None = None
    is_corrupt: bool = False

    @classmethod
    def from_annotations(
        cls,
        image_path: Path,
        annotations: Sequence[Annotation],
        source_location: str,
        image_size: tuple[int, int] | None = None,
    ) -> Sample:
        """Stack `annotations` into arrays. `areas` is None unless every annotation has one."""
        boxes = [annotation.box for annotation in annotations]
        areas = [annotation.area for annotation in annotations]
        return cls(
            image_path=image_path,
            boxes=np.array(boxes, np.float32).reshape(-1, 4),
            class_ids=np.array([annotation.class_id for annotation in annotations], np.int32),
            difficult=np.array([annotation.difficult for annotation in annotations], bool),
            source_location=source_location,
            image_size=image_size,
            areas=None if None in areas else np.array(areas),
        )

    def iterate_boxes(self) -> Iterator[tuple[list[float], int, bool]]:
        """Yield each box with its class id and its difficult flag."""
        columns = self.boxes.tolist(), self.class_ids.tolist(), self.difficult.tolist()
        return zip(*columns, strict=True)


@dataclass(frozen=True)
class DetectionDataset:
    """Samples, and the class names that their class ids index."""

    samples: list[Sample]
    class_names: tuple[str, ...]
    category_ids: dict[str, CocoId] = field(default_factory=dict)  # of a COCO file, by class name

    def drop_corrupt_images(self) -> DetectionDataset:
        """Return a copy that has only the samples whose image can be decoded."""
        return replace(self, samples=[sample for sample in self.samples if not sample.is_corrupt])

    def count_boxes_per_class(self) -> np.ndarray:
        """Return the number of non-difficult boxes of each class."""
        class_ids_by_image = [sample.class_ids[~sample.difficult] for sample in self.samples]
        # The empty array lets a dataset without samples be concatenated.
        class_ids = np.concatenate([np.zeros(0, int), *class_ids_by_image])
        return np.bincount(class_ids, minlength=len(self.class_names))


def get_coco_id_sort_key(coco_id: CocoId | None) -> tuple[int, str]:
    """Sort by length first, so that integer ids and string ids are both in numeric order."""
    return len(str(coco_id)), str(coco_id)
