"""Class names: the VOC and COCO lists, names files, and matching names between two lists."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ..utils.errors import YoloError
from ..utils.files import read_lines

MAX_CLASSES = 5000

# fmt: off
VOC_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)
COCO_CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)
# fmt: on
_COCO_NAME_BY_VOC_NAME = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
}
_STANDARD_CLASSES = {"voc": VOC_CLASSES, "coco": COCO_CLASSES}


def read_class_names(source: str | Path) -> tuple[str, ...]:
    """Return the class names of `source`: "voc", "coco", or a file with one name per line."""
    standard_names = _STANDARD_CLASSES.get(str(source).lower())
    if standard_names:
        return standard_names
    if not Path(source).is_file():
        raise YoloError(
            f"{source}: no such file. Specify voc, coco, or a file with one class name per line."
        )
    line_numbers: dict[str, int] = {}
    for line_number, line in read_lines(Path(source)):
        source_location = f"{source}:{line_number}"
        name = normalize_class_name(line, source_location)
        if name in line_numbers:
            raise YoloError(
                f"{source_location}: duplicate class name {name!r}, first defined on line "
                f"{line_numbers[name]}"
            )
        line_numbers[name] = line_number
    if not 1 <= len(line_numbers) <= MAX_CLASSES:
        raise YoloError(f"{source}: {len(line_numbers)} class names; expected 1 to {MAX_CLASSES}")
    return tuple(line_numbers)


def normalize_class_name(name: str, source_location: object) -> str:
    """Return `name` in NFC on a single line, as names files and tables require.

    Raises:
        YoloError: If the name is empty. The message starts with `source_location`.
    """
    name = re.sub(r"[\0-\x1f\ufffe\uffff]", " ", name)
    name = unicodedata.normalize("NFC", name)
    name = " ".join(name.split())
    if not name:
        raise YoloError(f"{source_location}: a class has an empty name")
    return name


def match_classes(names: Sequence[str], target_names: Sequence[str]) -> list[int | None]:
    """Return the index of each of `names` in `target_names`, or None.

    An exact match takes precedence. Otherwise, names are compared by `get_class_match_key`.
    """
    index_by_name = {name: index for index, name in enumerate(target_names)}
    index_by_key = {get_class_match_key(name): index for index, name in enumerate(target_names)}
    return [index_by_name.get(name, index_by_key.get(get_class_match_key(name))) for name in names]


def get_class_match_key(name: str) -> str:
    """Ignore case, spaces, hyphens and underscores, and map VOC's names to COCO's."""
    key = unicodedata.normalize("NFKC", name).casefold()
    key = re.sub(r"[\s_-]", "", key)
    return _COCO_NAME_BY_VOC_NAME.get(key, key)


def resolve_class_names(
    class_count: int, explicit_names: tuple[str, ...] | None, model_name: object
) -> tuple[str, ...]:
    """Return the class names for a model file that stores only `class_count`.

    Args:
        class_count: The number of classes of the model.
        explicit_names: The names that the user specified, if any.
        model_name: Identifies the model in an error message.

    Returns:
        `explicit_names`, else the COCO or VOC names of that count, else "class 0", "class 1", ...
    """
    if explicit_names:
        if len(explicit_names) != class_count:
            raise YoloError(
                f"{model_name} has {class_count} classes, but {len(explicit_names)} names were "
                "specified. To replace its classes, convert it with --train_from_coco."
            )
        return explicit_names
    for standard_names in _STANDARD_CLASSES.values():
        if len(standard_names) == class_count:
            return standard_names
    return tuple(f"class {index}" for index in range(class_count))
