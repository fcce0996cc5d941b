"""CVAT's XML, for images and for video."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from ..report import parse_coordinate
from .records import (
    ImageRecord,
    ParseContext,
    RawAnnotation,
    Xyxy,
    convert_xywh_to_xyxy,
    get_bounding_box,
    get_rotated_bounding_box,
    parse_flag,
    parse_image_size,
)
from .voc_xml import read_xml

_SIGNATURE = re.compile(r"<annotations[\s>]")
_BOUNDED_SHAPE_TAGS = ("box", "polygon", "ellipse", "mask")
_SHAPE_TAGS = (*_BOUNDED_SHAPE_TAGS, "polyline", "points", "cuboid", "skeleton")


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Return a record for each <image>, and for each video frame that a <track> occurs in."""
    root = read_xml(path)
    for label in root.iterfind("meta/*/labels/label"):
        if label.findtext("type") != "tag":  # a tag applies to the entire image
            context.class_names[label.findtext("name", "")] = None
    return _parse_images(root, path, context) + _parse_tracks(root, path, context)


def _parse_images(root: etree._Element, path: Path, context: ParseContext) -> list[ImageRecord]:
    return [
        ImageRecord(
            image_name=image.get("name", "?"),
            annotations=_parse_shapes(image.iterchildren(*_SHAPE_TAGS), path, context),
            source_location=f"{path}:{image.sourceline}",
            image_size=parse_image_size(image.get("width"), image.get("height")),
            subset=image.get("subset", ""),
        )
        for image in root.iterchildren("image")
    ]


def _parse_tracks(root: etree._Element, path: Path, context: ParseContext) -> list[ImageRecord]:
    shapes_by_frame = defaultdict(list)
    for track in root.iterchildren("track"):
        subset = track.get("subset", "")
        for shape in track.iterchildren(*_SHAPE_TAGS):
            if shape.get("outside") == "1":  # marks the end of a track
                continue
            shape.set("label", track.get("label", ""))
            frame_index = int(shape.get("frame", ""))
            shapes_by_frame[subset, frame_index].append(shape)
    records = []
    for subset, frame_index in sorted(shapes_by_frame):
        shapes = shapes_by_frame[subset, frame_index]
        annotations = _parse_shapes(shapes, path, context)
        location = f"{path}:{shapes[0].sourceline}"
        records.append(ImageRecord(f"frame_{frame_index:06}", annotations, location, subset=subset))
    return records


def _parse_shapes(
    shapes: Iterable[etree._Element], path: Path, context: ParseContext
) -> list[RawAnnotation]:
    annotations = []
    for shape in shapes:
        location = f"{path}:{shape.sourceline}"
        if shape.tag not in _BOUNDED_SHAPE_TAGS:
            context.report.skipped_boxes.append(f"{location}: <{shape.tag}> has no bounding box")
            continue
        with context.report.collect_errors(location):
            unrotated_box = _get_unrotated_box(shape)
            degrees = parse_coordinate(shape.get("rotation", 0))
            xyxy = get_rotated_bounding_box(unrotated_box, degrees)
            is_difficult = parse_flag(shape.findtext("attribute[@name='difficult']"))
            annotations.append(RawAnnotation(xyxy, shape.get("label", ""), location, is_difficult))
    return annotations


def _get_unrotated_box(shape: etree._Element) -> Xyxy:
    if shape.tag == "polygon":
        return get_bounding_box(point.split(",") for point in shape.get("points", "").split(";"))
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = _parse_attributes(shape, "cx", "cy", "rx", "ry")
        return x - radius_x, y - radius_y, x + radius_x, y + radius_y
    if shape.tag == "mask":
        return convert_xywh_to_xyxy(_parse_attributes(shape, "left", "top", "width", "height"))
    return _parse_attributes(shape, "xtl", "ytl", "xbr", "ybr")


def _parse_attributes(shape: etree._Element, *names: str) -> tuple[float, ...]:
    return tuple(parse_coordinate(str(shape.attrib[name])) for name in names)
