"""VoTT's JSON: the export of a project, or the file of one asset."""

import re
from pathlib import Path

from .records import (
    ImageRecord,
    JsonObject,
    ParseContext,
    RawAnnotation,
    convert_xywh_to_xyxy,
    parse_class_name,
    parse_image_size,
    read_json,
)

_SIGNATURE = re.compile(r'"asset"\s*:\s*\{')
_TYPE_VIDEO = 2
_STATE_NOT_VISITED = 0


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """A region with several tags becomes one box per tag."""
    document = read_json(path, JsonObject, "a VoTT export")
    class_names = [parse_class_name(tag["name"], path) for tag in document.get("tags", [])]
    context.class_names |= dict.fromkeys(class_names)
    entries = document["assets"].values() if "assets" in document else [document]
    records = []
    for entry in entries:
        asset = entry["asset"]
        location = f"{path}: {asset['name']}"
        if _should_skip_asset(entry):
            context.report.warnings.append(f"{path}: skipped videos and unvisited images.")
            continue
        annotations = _parse_regions(entry["regions"], location)
        size = asset.get("size") or {}
        image_size = parse_image_size(size.get("width"), size.get("height"))
        records.append(ImageRecord(str(asset["name"]), annotations, location, image_size))
    return records


def _should_skip_asset(entry: JsonObject) -> bool:
    if entry["asset"].get("type") == _TYPE_VIDEO:
        return True
    return entry["asset"].get("state") == _STATE_NOT_VISITED and not entry["regions"]


def _parse_regions(regions: list[JsonObject], location: str) -> list[RawAnnotation]:
    annotations = []
    for region in regions:
        box = region["boundingBox"]
        xyxy = convert_xywh_to_xyxy(box[key] for key in ("left", "top", "width", "height"))
        for tag in region["tags"]:
            annotations.append(RawAnnotation(xyxy, parse_class_name(tag, location), location))
    return annotations
