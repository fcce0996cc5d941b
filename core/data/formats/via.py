"""The VGG Image Annotator (VIA): JSON exports, project files and CSV exports."""

import csv
import io
import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from ...utils.errors import YoloError
from ...utils.files import MAX_TEXT_BYTES
from ..report import parse_coordinate
from .records import (
    ImageRecord,
    JsonObject,
    ParseContext,
    RawAnnotation,
    Xyxy,
    convert_xywh_to_xyxy,
    get_bounding_box,
    parse_class_name,
    parse_flag,
    read_annotation_text,
    read_json,
)

_JSON_SIGNATURE = (
    r'(?s)\A(?!.*"(images|annotations)"\s*:\s*\[)'  # a COCO file can retain VIA's fields
    r'.*"(_via_settings|_via_img_metadata|shape_attributes|file_attributes|fid_list)"'
)
_CSV_SIGNATURE = r"(?im)^.{0,200}region[ _]shape[ _]attributes.*"  # the header line

# Users name the attributes themselves. The first group that occurs contains the class.
_CLASS_ATTRIBUTES = (
    {"class", "classes", "classname", "label", "labels", "category", "categoryname"},
    {"name", "names", "type", "kind", "object", "objects", "objectname", "objecttype", "species"},
)
_VIA3_SHAPES = {
    2: ("rect", "x", "y", "width", "height"),
    3: ("circle", "cx", "cy", "r"),
    4: ("ellipse", "cx", "cy", "rx", "ry"),
}
_VIA3_POINT_LISTS = {1: "point", 5: "line", 6: "polyline", 7: "polygon", 8: "polygon"}


class _Region(NamedTuple):
    image_name: str
    location: str
    shape: JsonObject  # empty for an entry that only lists the image
    attributes: JsonObject


def detect(text: str) -> bool:
    return bool(re.search(_JSON_SIGNATURE, text))


def detect_csv(text: str) -> bool:
    return bool(re.search(_CSV_SIGNATURE, text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Read a JSON export or a project file of VIA 1, 2 or 3."""
    document: Any = read_json(path, object, "a VIA file")
    if isinstance(document, list):
        document = dict(enumerate(document))
    if "view" in document and "metadata" in document:
        definitions = {entry["aname"]: entry for entry in document["attribute"].values()}
        return _build_records(path, _parse_via3_regions(path, document), definitions, context)
    definitions = document.get("_via_attributes", {}).get("region", {})
    regions = _parse_image_regions(path, document.get("_via_img_metadata", document))
    return _build_records(path, regions, definitions, context)


def _parse_image_regions(path: Path, images: JsonObject) -> list[_Region]:
    regions = []
    for image in images.values():
        image_name = str(image["filename"])
        regions.append(_Region(image_name, f"{path}: {image_name}", {}, {}))
        entries = image.get("regions") or []  # an object in VIA 1, an array in VIA 2
        indexed_entries = entries.items() if isinstance(entries, dict) else enumerate(entries)
        for index, entry in indexed_entries:
            if entry:  # a deleted region can remain as null
                location = f"{path}: {image_name}: regions[{index}]"
                attributes = entry.get("region_attributes") or {}
                regions.append(_Region(image_name, location, entry["shape_attributes"], attributes))
    return regions


def read_csv(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Read a CSV export, which has one row per region."""
    text = read_annotation_text(path)
    header_match = re.search(_CSV_SIGNATURE, text)
    header_line = header_match[0] if header_match else ""
    delimiter = max(",;\t", key=header_line.count)
    csv.field_size_limit(MAX_TEXT_BYTES)
    reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    regions = []
    try:
        for row in reader:
            headings = [cell.strip("# ").lower().replace(" ", "_") for cell in row]
            if "region_shape_attributes" in headings:
                header = headings
            elif header and any(cell.strip() for cell in row):
                location = f"{path}:{reader.line_num}"
                with context.report.collect_errors(location):
                    cells = dict(zip(header, map(str.strip, row), strict=False))
                    if not cells["filename"]:
                        raise ValueError("the filename is empty")
                    shape = _parse_json_cell(cells, "region_shape_attributes")
                    attributes = _parse_json_cell(cells, "region_attributes")
                    regions.append(_Region(cells["filename"], location, shape, attributes))
    except (csv.Error, RecursionError) as error:
        raise YoloError(f"{path}:{reader.line_num}: not a valid VIA table: {error}") from None
    return _build_records(path, regions, {}, context)


def _parse_json_cell(cells: dict[str, str], column: str) -> JsonObject:
    try:
        return dict(json.loads(cells[column] or "{}"))
    except ValueError, TypeError:
        raise ValueError(f"{column} is {cells[column][:60]!r}; expected a JSON object") from None


def _parse_via3_regions(path: Path, project: JsonObject) -> list[_Region]:
    image_names = {
        view_id: str(project["file"][str(view["fid_list"][0])]["fname"])
        for view_id, view in project["view"].items()
    }
    regions = [_Region(name, f"{path}: {name}", {}, {}) for name in image_names.values()]
    for key, entry in project["metadata"].items():
        location = f"{path}: metadata[{key}]"
        if entry.get("z"):
            raise YoloError(f"{location}: z={entry['z']} is a video time; only images are read.")
        if not entry.get("xy"):
            continue  # an attribute of the entire image
        shape_id, *values = entry["xy"]
        if shape_id in _VIA3_SHAPES:
            shape_name, *fields = _VIA3_SHAPES[shape_id]
            shape = {"name": shape_name, **dict(zip(fields, values, strict=True))}
        else:
            shape_name = _VIA3_POINT_LISTS.get(shape_id, str(shape_id))
            shape = {"name": shape_name, "all_points_x": values[::2], "all_points_y": values[1::2]}
        attributes = {
            project["attribute"][attribute_id]["aname"]: value
            for attribute_id, value in entry["av"].items()
        }
        regions.append(_Region(image_names[str(entry["vid"])], location, shape, attributes))
    return regions


def _build_records(
    path: Path, regions: list[_Region], definitions: JsonObject, context: ParseContext
) -> list[ImageRecord]:
    """Group `regions` by image. `definitions` has the project's attributes, by name."""
    records: dict[str, ImageRecord] = {}
    bounded_regions = []
    for region in regions:
        records.setdefault(region.image_name, ImageRecord(region.image_name, [], region.location))
        with context.report.collect_errors(region.location):
            xyxy = _get_shape_box(region.shape) if region.shape else None
            if xyxy:
                bounded_regions.append((region, xyxy))
            elif region.shape:
                message = f"{region.location}: a {region.shape['name']} has no bounding box"
                context.report.skipped_boxes.append(message)

    selections = [_get_selections(region.attributes) for region, _ in bounded_regions]
    attribute = _select_class_attribute(path, selections)
    descriptions = definitions.get(attribute or "", {}).get("options") or {}
    for (region, xyxy), selection in zip(bounded_regions, selections, strict=True):
        flag_names = list(selection) or ["object"]
        names = flag_names if attribute is None else selection.get(attribute, [])
        if not names:
            context.report.errors.append(f"{region.location}: {attribute!r} is empty. Set a class.")
        is_difficult = parse_flag(region.attributes.get("difficult"))
        for name in names:
            # A project can number its options, and name them in their descriptions.
            description = descriptions.get(name) if name.isdecimal() else None
            display_name = parse_class_name(description or name, region.location)
            annotation = RawAnnotation(xyxy, display_name, region.location, is_difficult)
            records[region.image_name].annotations.append(annotation)
    if selections and not any(selections):
        context.report.warnings.append(
            f"{path}: no region has a class attribute, so every box has the class 'object'."
        )
    if empty_count := sum(not record.annotations for record in records.values()):
        context.report.info_messages.append(
            f"{path}: {empty_count} images without boxes are background."
        )
    return list(records.values())


def _get_selections(attributes: JsonObject) -> dict[str, list[str]]:
    """Return the values of each attribute that is set. A checkbox can have several."""
    selections = {}
    for key, value in attributes.items():
        if isinstance(value, dict):
            values = [option for option, is_checked in value.items() if is_checked]
        else:
            values = [] if value is None else [str(value).strip()]
        values = [text for text in values if text not in ("", "not_defined")]  # VIA's default
        if values and key != "difficult":
            selections[key] = values
    return selections


def _select_class_attribute(path: Path, selections: list[dict[str, list[str]]]) -> str | None:
    """Return None if no attribute is set, or if each class is a separate boolean attribute."""
    keys = sorted({key for selection in selections for key in selection})
    if len(keys) <= 1:
        return keys[0] if keys else None
    for conventional_keys in _CLASS_ATTRIBUTES:
        matches = [key for key in keys if re.sub(r"[\W_]", "", key.lower()) in conventional_keys]
        if len(matches) == 1:
            return matches[0]
        if matches:
            keys = matches
            break
    flags = ([parse_flag(values[0]) for values in selection.values()] for selection in selections)
    if all(region_flags == [True] for region_flags in flags):
        return None
    raise YoloError(
        f"{path}: the class attribute is ambiguous: {' or '.join(map(repr, keys[:5]))}. "
        "Rename exactly one region attribute to 'class'."
    )


def _get_shape_box(shape: JsonObject) -> Xyxy | None:
    """Return the axis-aligned bounding box, or None for a point or an open line."""
    shape_name = shape["name"]
    if shape_name == "rect":
        return convert_xywh_to_xyxy(shape[key] for key in ("x", "y", "width", "height"))
    if shape_name in ("circle", "ellipse"):
        radius_keys = ("r", "r") if shape_name == "circle" else ("rx", "ry")
        x, y, radius_x, radius_y = (
            parse_coordinate(shape[key]) for key in ("cx", "cy", *radius_keys)
        )
        theta = parse_coordinate(shape.get("theta") or 0)  # radians
        half_width = math.hypot(radius_x * math.cos(theta), radius_y * math.sin(theta))
        half_height = math.hypot(radius_x * math.sin(theta), radius_y * math.cos(theta))
        return x - half_width, y - half_height, x + half_width, y + half_height
    if shape_name in ("polygon", "polyline"):
        points = list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        xyxy = get_bounding_box(points)
        if shape_name == "polygon":
            return xyxy
        # Objects are often traced with the polyline tool, which ends near where it began.
        gap = math.dist(map(parse_coordinate, points[0]), map(parse_coordinate, points[-1]))
        return xyxy if gap <= 0.25 * math.dist(xyxy[:2], xyxy[2:]) else None
    if shape_name in ("point", "line"):
        return None
    raise ValueError(f"unknown region shape {shape_name!r}")
