"""PASCAL VOC's XML: one file per image."""

import json
import math
import re
from pathlib import Path

from lxml import etree
from lxml.builder import E

from ...utils.errors import YoloError
from ...utils.files import read_bytes
from ..detection_dataset import DetectionDataset, Sample
from ..report import parse_coordinate
from .records import (
    ImageRecord,
    ParseContext,
    RawAnnotation,
    Xyxy,
    convert_cxcywh_to_xyxy,
    get_bounding_box,
    get_rotated_bounding_box,
    parse_image_size,
)
from .text_output import write_lines, write_text_file

_SIGNATURE = re.compile(r"<(\w+:)?annotation[\s>/]")
_NON_UTF8_DECLARATION = re.compile(rb"""(?i)<\?xml[^>]*encoding\s*=\s*["'](?!utf-?8["'])""")
_TRUE_VALUES = ("1", "1.0", "true")
_FALSE_VALUES = ("", "0", "0.0", "false", "none", "unspecified")
_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
_SHAPE_TAGS = ("robndbox", "rotated_bndbox", "polygon", "bndbox")


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Return one record, with 0-based continuous coordinates."""
    root = read_xml(path)
    if root.tag.rpartition("}")[2] != "annotation":
        raise YoloError(f"{path}: the root element is <{root.tag}>; expected VOC's <annotation>")
    annotations = []
    # Direct children only: a person's <part> elements also have names and boxes.
    for element in root.iterchildren("{*}object"):
        location = f"{path}:{element.sourceline}"
        with context.report.collect_errors(location):
            annotations.append(_parse_object(element, location))
    size_fields = _get_child_texts(next(root.iterchildren("{*}size"), None))
    image_size = parse_image_size(size_fields.get("width"), size_fields.get("height"))
    return [ImageRecord("", annotations, str(path), image_size)]


def read_xml(path: Path) -> etree._Element:
    """Return the root element. Entities are not resolved, and libxml2 limits the depth to 256."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
    content = read_bytes(path).lstrip()
    is_utf8 = json.detect_encoding(content).startswith("utf-8")
    if is_utf8 and not _NON_UTF8_DECLARATION.match(content):
        # LabelImg on Windows writes <path> in the system's code page; see `check_encoding`.
        content = content.decode("utf-8", "replace").encode()
    try:
        return etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise YoloError(f"{path}:{error.lineno}: not valid XML: {error.msg}") from None


def _parse_object(element: etree._Element, location: str) -> RawAnnotation:
    fields = _get_child_texts(element)
    class_name = fields.get("name")
    if not class_name:
        raise ValueError("the object has no <name>")
    is_difficult = _parse_difficult_flag(fields.get("difficult", "").lower())
    coordinate_texts = _get_child_texts(next(element.iterchildren("{*}bndbox"), None))
    enclosing_box = None if coordinate_texts.get("xmin") else _parse_oriented_shape(element)
    if enclosing_box:
        return RawAnnotation(enclosing_box, class_name, location, is_difficult)
    if not coordinate_texts:
        raise ValueError(f"the object {class_name!r} has no <bndbox>, <robndbox> or <polygon>")
    try:
        x1, y1, x2, y2 = (parse_coordinate(coordinate_texts[tag]) for tag in _CORNER_TAGS)
    except KeyError, ValueError:
        raise ValueError(
            f"invalid <bndbox> {coordinate_texts}; expected the numbers xmin, ymin, xmax and ymax"
        ) from None
    xyxy: Xyxy = x1 - 1, y1 - 1, x2, y2  # VOC's coordinates are 1-based and inclusive
    if "attributes" in fields:  # written by CVAT
        degrees = parse_coordinate(element.findtext("*/attribute[name='rotation']/value") or 0)
        xyxy = get_rotated_bounding_box(xyxy, degrees)
    return RawAnnotation(xyxy, class_name, location, is_difficult)


def _parse_difficult_flag(text: str) -> bool:
    if text in _FALSE_VALUES:
        return False
    if text in _TRUE_VALUES:
        return True
    raise ValueError(f"<difficult> must be 0 or 1, not {text!r}")


def _parse_oriented_shape(element: etree._Element) -> Xyxy | None:
    """Return the axis-aligned box around a rotated box or a polygon, if the object has one."""
    if points := element.findall("polygon/pt"):  # the XML of the original LabelMe
        return get_bounding_box(
            (point.findtext("x", ""), point.findtext("y", "")) for point in points
        )
    for tag in _SHAPE_TAGS:
        fields = _get_child_texts(element.find(f"{{*}}{tag}"))
        # Vertices are <x1>, <y1>, ... or, in DIOR-R, <x_left_top>, <y_left_top>, ...
        suffixes = [key[1:] for key in fields if re.fullmatch(r"x(\d+|_[a-z]+_[a-z]+)", key)]
        if len(suffixes) > 2:
            return get_bounding_box(
                (fields[f"x{suffix}"], fields[f"y{suffix}"]) for suffix in suffixes
            )
        if "cx" in fields:  # written by roLabelImg
            center_x, center_y, width, height, angle = (
                parse_coordinate(fields[key]) for key in ("cx", "cy", "w", "h", "angle")
            )
            if abs(angle) > 2 * math.pi + 0.01:
                raise ValueError(f"<angle> is {fields['angle']}, but must be in radians")
            unrotated_box = convert_cxcywh_to_xyxy(center_x, center_y, width, height)
            return get_rotated_bounding_box(unrotated_box, math.degrees(angle))
    return None


def _get_child_texts(element: etree._Element | None) -> dict[str, str]:
    """Return the text of each child element, by its tag without the namespace."""
    children = [] if element is None else element.iterchildren("{*}*")
    return {child.tag.rpartition("}")[2]: (child.text or "").strip() for child in children}


def get_image_directory(split: str) -> str:
    return "JPEGImages"


def write(splits: dict[str, DetectionDataset], directory: Path) -> None:
    """Write `Annotations/<image>.xml`, `ImageSets/Main/<split>.txt` and `classes.names`."""
    class_names = next(iter(splits.values())).class_names
    for split, dataset in splits.items():
        for sample in dataset.samples:
            xml_path = directory / f"Annotations/{sample.image_path.stem}.xml"
            write_text_file(xml_path, format_xml(sample, class_names))
        stems = [sample.image_path.stem for sample in dataset.samples]
        write_lines(directory / f"ImageSets/Main/{split}.txt", stems)
    write_lines(directory / "classes.names", class_names)


def format_xml(sample: Sample, class_names: tuple[str, ...]) -> str:
    """Return the XML document of `sample`, with its boxes rounded to integer pixels."""
    width, height = sample.image_size or (0, 0)
    size = E.size(E.width(str(width)), E.height(str(height)), E.depth("3"))
    root = E.annotation(E.filename(sample.image_path.name), size)
    for box, class_id, is_difficult in sample.iterate_boxes():
        object_element = E.object(
            E.name(class_names[class_id]),
            E.pose("Unspecified"),
            E.truncated("0"),
            E.difficult(str(int(is_difficult))),
            _create_bndbox(box, width, height),
        )
        root.append(object_element)
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def _create_bndbox(box: list[float], image_width: int, image_height: int) -> etree._Element:
    """The result is at least one pixel in size, and inside the image unless its size is 0."""
    x1, y1, x2, y2 = map(round, box)
    xmin = min(x1 + 1, image_width) if image_width else x1 + 1
    ymin = min(y1 + 1, image_height) if image_height else y1 + 1
    return E.bndbox(
        E.xmin(str(xmin)),
        E.ymin(str(ymin)),
        E.xmax(str(max(xmin, x2))),
        E.ymax(str(max(ymin, y2))),
    )
