"""Writing the crop of each detection to a directory for its class."""

import ntpath
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..utils.errors import YoloError
from ..visualization.boxes import save_image
from .detections import Detections, crop_boxes

MAX_DIRECTORY_NAME_LENGTH = 48  # at four bytes a character, the name stays under 255 bytes

_UNSAFE_CHARACTER_PATTERN = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]')


class CropWriter:
    """Writes `directory`/CLASS/STEM_N.jpg for the Nth box of an image. It is thread-safe.

    Args:
        directory: It is created with the first crop.
        class_names: All classes of the model.
        other_outputs: The other files of the command, which must be outside `directory`.
    """

    def __init__(
        self, directory: Path, class_names: Sequence[str], other_outputs: Sequence[Path | None]
    ) -> None:
        for path in filter(None, other_outputs):
            if path.resolve().is_relative_to(directory.resolve()):
                raise YoloError(
                    f"The output {path} is inside {directory}, the directory of --save-crops. "
                    "Specify another path."
                )
        self._class_directories = [directory / name for name in create_directory_names(class_names)]

    def write_crops(self, image: np.ndarray, detections: Detections, stem: str) -> None:
        """Write the crops of an RGB uint8 image [H, W, 3]. `stem` must be unique to the image."""
        crops = crop_boxes(image, detections.xyxy)
        for index, (crop, class_id) in enumerate(zip(crops, detections.class_ids, strict=True)):
            save_image(crop, self._class_directories[class_id] / f"{stem}_{index + 1}.jpg")


def create_directory_names(class_names: Sequence[str]) -> list[str]:
    """Return one path component per class that is valid and unique on every file system."""
    directory_names = []
    used_keys = set()
    for class_id, class_name in enumerate(class_names):
        name = _UNSAFE_CHARACTER_PATTERN.sub("_", class_name)
        name = name[:MAX_DIRECTORY_NAME_LENGTH].strip(". ")
        if not name or ntpath.isreserved(name):
            name = f"_{name}"
        while _get_name_key(name) in used_keys:
            name = f"{name}_{class_id}"
        used_keys.add(_get_name_key(name))
        directory_names.append(name)
    return directory_names


def _get_name_key(name: str) -> str:
    """Some file systems ignore case and Unicode normalization."""
    return unicodedata.normalize("NFC", name.casefold())
