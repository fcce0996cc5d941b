"""The detections of one image."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data.image_io import read_image
from ..structures.boxes import convert_xyxy_to_cxcywh
from ..utils.errors import YoloError, check_value
from ..utils.extras import import_extra
from ..utils.signatures import validate_call
from ..visualization.boxes import draw_boxes
from .image_argument import normalize_image
from .settings import check_flag
from .sources import ImageRef

COORDINATE_NAMES = ("x1", "y1", "x2", "y2")
MAX_DRAWING_SIZE = 1000  # pixels of a line width or a font size


class ClassNameList(list[str]):
    """A list whose comparison with a string is elementwise, and returns a boolean mask."""

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return np.array([name == other for name in self], bool)
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        if isinstance(other, str):
            return ~(self == other)
        return super().__ne__(other)


@dataclass(frozen=True, eq=False)
class Detections:
    """N bounding boxes by descending score. Index with an integer, a slice, a list or a mask.

    Attributes:
        xyxy: [N, 4] float32, in the pixels of the image as displayed.
        scores: [N] float32.
        class_ids: [N] indices into `class_names`.
        class_names: All classes of the model.
        photo_size: The width and height of the image.
        best_score: The highest score in the image, even if it is below the threshold.
        track_ids: [N] integers in a tracked video, otherwise None.
        source: A reference to the image, for `plot` and `crops`.
        path: The image file or the video file; None for any other source.
        frame_index: The 0-based index in a video or a tracked sequence, otherwise None.
    """

    xyxy: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    class_names: tuple[str, ...] = field(repr=False)
    photo_size: tuple[int, int]
    best_score: float = 0.0
    track_ids: np.ndarray | None = None
    source: ImageRef = field(default=ImageRef(), repr=False)
    path: Path | None = None
    frame_index: int | None = None

    @property
    def xywh(self) -> np.ndarray:
        """[N, 4] float32: center x, center y, width and height, as in Ultralytics."""
        return convert_xyxy_to_cxcywh(self.xyxy)

    @property
    def names(self) -> ClassNameList:
        """The class name of each box."""
        return ClassNameList(self.class_names[class_id] for class_id in self.class_ids)

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detections]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Detections:
        indices = self._resolve_index(index)
        return replace(
            self,
            xyxy=self.xyxy[indices],
            scores=self.scores[indices],
            class_ids=self.class_ids[indices],
            track_ids=None if self.track_ids is None else self.track_ids[indices],
        )

    @validate_call
    def plot(
        self,
        photo: Any = None,
        *,
        labels: bool = True,
        scores: bool = True,
        line_width: int | None = None,
        font_size: int | None = None,
    ) -> Image.Image:
        """Return a copy of the image with the boxes drawn.

        Args:
            photo: The image to draw on. Required if the source was an array that has been freed.
            labels: Whether to draw a label with the class name and any track id.
            scores: Whether a label includes the score.
            line_width: In pixels. By default, it scales with each box.
            font_size: In pixels. By default, it scales with each box.
        """
        check_flag(labels, "labels")
        check_flag(scores, "scores")
        annotated_image = draw_boxes(
            self._read_image(photo),
            self.xyxy,
            self.class_ids,
            self.format_labels(scores) if labels else None,
            line_width=_parse_drawing_size(line_width, "line_width"),
            font_size=_parse_drawing_size(font_size, "font_size"),
        )
        return Image.fromarray(annotated_image)

    @validate_call
    def crops(self, photo: Any = None, *, margin: int = 0) -> list[Image.Image]:
        """Return a copy of the pixels of each box.

        Args:
            photo: The image to crop. Required if the source was an array that has been freed.
            margin: The pixels to add on each side, as far as the image extends.
        """
        check_value(_is_integer(margin) and margin >= 0, "margin", margin, "an integer from 0")
        crops = crop_boxes(self._read_image(photo), self.xyxy, margin)
        return [Image.fromarray(crop) for crop in crops]

    @validate_call
    def format_labels(self, scores: bool = True) -> list[tuple[str, str]]:
        """Return each box's class name and suffix for `draw_boxes`, such as ("car", "#3 0.91")."""
        check_flag(scores, "scores")
        suffixes = [f"{score:.2f}" if scores else "" for score in self.scores]
        if self.track_ids is not None:
            pairs = zip(self.track_ids, suffixes, strict=True)
            suffixes = [f"#{track_id} {suffix}".strip() for track_id, suffix in pairs]
        return list(zip(self.names, suffixes, strict=True))

    @validate_call
    def to_rows(self) -> list[dict[str, Any]]:
        """Return one flat dict per box, for `pandas.DataFrame` or `csv.DictWriter`.

        The keys are `class`, `score`, `x1`, `y1`, `x2` and `y2`, and those of `path`,
        `frame_index` and `track_id` that have a value.
        """
        origin: dict[str, Any] = {}
        if self.path is not None:
            origin["path"] = str(self.path)
        if self.frame_index is not None:
            origin["frame_index"] = self.frame_index
        rows = [origin | record for record in self._serialize_boxes()]
        for row in rows:
            box = row.pop("box")
            row.update(zip(COORDINATE_NAMES, box, strict=True))
        return rows

    @validate_call
    def to_record(self, image_name: str) -> dict[str, Any]:
        """Return this image's entry in the detections JSON."""
        check_value(isinstance(image_name, str), "image_name", image_name, "a string")
        width, height = self.photo_size
        return {
            "image": image_name,
            "width": width,
            "height": height,
            "detections": self._serialize_boxes(),
        }

    @validate_call
    def to_supervision(self) -> Any:
        """Convert to a `supervision.Detections`."""
        return import_extra("supervision").Detections(
            xyxy=self.xyxy,
            confidence=self.scores,
            class_id=self.class_ids,
            tracker_id=self.track_ids,
            data={"class_name": np.array(self.names, str)},
        )

    def _resolve_index(self, index: Any) -> np.ndarray:
        """Return the indices [M] of the boxes that `index` selects."""
        try:
            indices = np.arange(len(self))[index]
        except IndexError, TypeError, ValueError:
            indices = None
        # A boolean scalar or None adds an axis.
        if indices is None or indices.ndim > 1:
            raise YoloError(
                f"index must be an integer, a slice, a list or a mask within {len(self)} boxes, "
                f"not {index!r}. To filter, use detections[detections.names == 'car'] or "
                "detections[detections.scores > 0.5]."
            )
        return np.atleast_1d(indices)

    def _read_image(self, image: Any) -> np.ndarray:
        if image is None:
            return self.source.read_image()
        pixels = read_image(normalize_image(image, self.source.bgr, "photo"))
        height, width, _ = pixels.shape
        requirement = f"an image of width and height {self.photo_size}"
        check_value(
            (width, height) == tuple(self.photo_size), "photo", (width, height), requirement
        )
        return pixels

    def _serialize_boxes(self) -> list[dict[str, Any]]:
        rows = zip(self.names, self.scores.tolist(), self.xyxy.tolist(), strict=True)
        records: list[dict[str, Any]] = [
            {"class": name, "score": round(score, 6), "box": [round(value, 4) for value in box]}
            for name, score, box in rows
        ]
        if self.track_ids is not None:
            for record, track_id in zip(records, self.track_ids.tolist(), strict=True):
                record["track_id"] = track_id
        return records


def crop_boxes(image: np.ndarray, boxes: np.ndarray, margin: int = 0) -> list[np.ndarray]:
    """Return a view of `image` [H, W, 3] for each of `boxes` [N, 4], of at least one pixel."""
    height, width, _ = image.shape
    margin = min(margin, max(width, height))
    top_left = np.clip(np.floor(boxes[:, :2]) - margin, 0, [width - 1, height - 1])
    bottom_right = np.clip(np.ceil(boxes[:, 2:]) + margin, top_left + 1, [width, height])
    xyxy = np.hstack([top_left, bottom_right]).astype(int)
    return [image[y1:y2, x1:x2] for x1, y1, x2, y2 in xyxy]


def _parse_drawing_size(size: int | None, parameter_name: str) -> int | None:
    if size is None:
        return None
    is_valid = _is_integer(size) and 1 <= size <= MAX_DRAWING_SIZE
    check_value(is_valid, parameter_name, size, f"an integer from 1 to {MAX_DRAWING_SIZE}")
    return int(size)


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
