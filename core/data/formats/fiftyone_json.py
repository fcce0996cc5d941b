"""FiftyOne's JSON: an image detection dataset's labels.json, or a full dataset's samples.json."""

import re
from pathlib import Path

from ...utils.errors import YoloError
from ..report import parse_class_id
from .records import (
    ImageRecord,
    JsonObject,
    ParseContext,
    RawAnnotation,
    convert_xywh_to_xyxy,
    parse_class_name,
    parse_flag,
    read_json,
)

_SIGNATURE = re.compile(r'"bounding_box"\s*:')


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    document = read_json(path, JsonObject, "a FiftyOne export")
    class_names = [parse_class_name(name, path) for name in document.get("classes") or []]
    context.class_names |= dict.fromkeys(class_names)
    detections_by_image = document.get("labels") or {
        sample["filepath"]: _get_ground_truth(sample, path) for sample in document["samples"]
    }
    records = []
    for image_name, detections in detections_by_image.items():
        location = f"{path}: {image_name}"
        annotations = [
            _parse_detection(detection, class_names, location) for detection in detections or []
        ]
        records.append(ImageRecord(str(image_name), annotations, location, is_normalized=True))
    return records


def _parse_detection(detection: JsonObject, class_names: list[str], location: str) -> RawAnnotation:
    class_name = parse_class_name(detection["label"], location)
    if class_names and (isinstance(detection["label"], int) or class_name not in class_names):
        class_name = class_names[parse_class_id(class_name)]
    crowd_flag = detection.get("iscrowd") or (detection.get("attributes") or {}).get("iscrowd")
    xyxy = convert_xywh_to_xyxy(detection["bounding_box"])
    return RawAnnotation(xyxy, class_name, location, parse_flag(crowd_flag))


def _get_ground_truth(sample: JsonObject, path: Path) -> list[JsonObject]:
    """Return the detections of the field `ground_truth`, or of the only field with detections."""
    field_names = [
        name
        for name, value in sample.items()
        if isinstance(value, dict) and value.get("_cls") == "Detections"
    ]
    if "ground_truth" in field_names:
        field_names = ["ground_truth"]
    if len(field_names) > 1:
        raise YoloError(
            f"{path}: the fields {field_names[0]} and {field_names[1]} both contain detections. "
            "Export only one of them."
        )
    return sample[field_names[0]]["detections"] if field_names else []
