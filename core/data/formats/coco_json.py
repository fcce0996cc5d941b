"""COCO's instances JSON: one file for all images of a split."""

import json
import re
from collections import defaultdict
from itertools import batched
from pathlib import Path
from typing import Any

import msgspec

from ...structures.classes import normalize_class_name
from ...utils.errors import check_unique, format_value
from ..detection_dataset import CocoId, DetectionDataset, get_coco_id_sort_key
from ..report import parse_coordinate
from .records import (
    ImageRecord,
    JsonObject,
    ParseContext,
    RawAnnotation,
    Xyxy,
    convert_xywh_to_xyxy,
    get_bounding_box,
    get_rotated_bounding_box,
    parse_image_size,
    read_json,
)
from .text_output import write_text_file

_SIGNATURE = re.compile(r'(?s)\A\s*\{.*"(file_name|category_id)"')


class _Image(msgspec.Struct):
    id: CocoId
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct):
    image_id: CocoId
    category_id: CocoId
    bbox: list[float] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # decoded only if there is no bbox
    iscrowd: bool | float | None = False
    area: float | None = None
    attributes: Any = None  # written by CVAT


class _RunLengthMask(msgspec.Struct):
    size: tuple[int, int]  # height, width
    counts: str | list[int]


class _Category(msgspec.Struct):
    id: CocoId
    name: str
    supercategory: Any = None


class _Instances(msgspec.Struct):
    """The schema skips decoding the segmentations, which are most of a typical file."""

    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []  # test sets have none


def detect(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


def read(path: Path, context: ParseContext) -> list[ImageRecord]:
    """Classes are ordered by category id, which may have gaps. A crowd is a difficult box."""
    instances = read_json(path, _Instances, "a COCO instances file")
    categories = sorted(
        instances.categories, key=lambda category: get_coco_id_sort_key(category.id)
    )
    names_by_id = {
        str(category.id): normalize_class_name(category.name, path) for category in categories
    }
    image_ids = {str(image.id) for image in instances.images}
    check_unique((str(image.id) for image in instances.images), f"{path}: the image ids")
    check_unique((str(category.id) for category in categories), f"{path}: the category ids")

    used_ids = {str(annotation.category_id) for annotation in instances.annotations}
    for category in categories:
        if str(category.id) in used_ids or not _is_root_category(category, categories):
            class_name = names_by_id[str(category.id)]
            context.class_names[class_name] = None
            context.category_ids[class_name] = category.id

    annotations_by_image = defaultdict(list)
    for index, annotation in enumerate(instances.annotations):
        location = f"{path}: annotations[{index}]"
        with context.report.collect_errors(location):
            image_id = str(annotation.image_id)
            if image_id not in image_ids:
                raise ValueError(f"no image has the id {image_id}")
            raw_annotation = _parse_annotation(annotation, names_by_id, location)
            annotations_by_image[image_id].append(raw_annotation)
    return [
        ImageRecord(
            image_name=image.file_name,
            annotations=annotations_by_image[str(image.id)],
            source_location=f"{path}: images[{index}]",
            image_size=parse_image_size(image.width, image.height),
            coco_id=image.id,
        )
        for index, image in enumerate(instances.images)
    ]


def _is_root_category(category: _Category, categories: list[_Category]) -> bool:
    """Roboflow lists the parent of all classes as an additional category."""
    if category.supercategory != "none":
        return False
    return any(child.supercategory == category.name for child in categories)


def _parse_annotation(
    annotation: _Annotation, names_by_id: dict[str, str], location: str
) -> RawAnnotation:
    class_name = names_by_id.get(str(annotation.category_id))
    if not class_name:
        raise ValueError(f"no category has the id {annotation.category_id}")
    is_crowd = bool(annotation.iscrowd)
    bbox = annotation.bbox or []
    segmentation_box = None if any(bbox) else _get_segmentation_box(annotation)
    if segmentation_box:
        x1, y1, x2, y2 = segmentation_box
        area = annotation.area or (x2 - x1) * (y2 - y1)
        return RawAnnotation(segmentation_box, class_name, location, is_crowd, area)
    if not bbox:
        raise ValueError("the annotation has neither a bbox nor a segmentation")
    if len(bbox) != 4:
        raise ValueError(f"bbox has {len(bbox)} values; expected [x, y, width, height]")
    attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
    unrotated_box = convert_xywh_to_xyxy(bbox)
    degrees = parse_coordinate(attributes.get("rotation") or 0)
    xyxy = get_rotated_bounding_box(unrotated_box, degrees)
    area = annotation.area or bbox[2] * bbox[3]
    return RawAnnotation(xyxy, class_name, location, is_crowd, area)


def _get_segmentation_box(annotation: _Annotation) -> Xyxy | None:
    """Return the bounding box of all polygons or of a run-length mask; None without either."""
    segmentation = msgspec.json.decode(annotation.segmentation)
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        return _get_mask_box(msgspec.convert(segmentation, _RunLengthMask, strict=False))
    # Some tools omit the outer list, and some nest each vertex.
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    points = []
    for polygon in filter(None, polygons):
        if isinstance(polygon[0], list):
            points += polygon
        elif len(polygon) % 2:
            raise ValueError(f"a polygon has {len(polygon)} coordinates; expected x, y pairs")
        else:
            points += batched(polygon, 2, strict=True)
    return get_bounding_box(points) if points else None


def _get_mask_box(mask: _RunLengthMask) -> Xyxy:
    from faster_coco_eval.core import mask as mask_utils  # slow to import, and rarely needed

    height, width = mask.size
    if min(mask.size) <= 0:
        raise ValueError(f"the mask's size is {list(mask.size)}; expected [height, width]")
    encoded_mask = {"size": [height, width], "counts": mask.counts}
    if isinstance(mask.counts, list):
        if sum(mask.counts) != height * width or min(mask.counts) < 0:
            raise ValueError(
                f"the mask's counts must be non-negative and sum to its size, {height} x {width}, "
                f"not {format_value(mask.counts)} with a sum of {sum(mask.counts)}"
            )
        encoded_mask = mask_utils.frPyObjects(encoded_mask, height, width)
    try:
        return convert_xywh_to_xyxy(mask_utils.toBbox(encoded_mask))
    except RuntimeError as error:
        raise ValueError(f"the mask's counts are invalid: {error}") from None


def get_image_directory(split: str) -> str:
    return f"images/{split}"


def write(splits: dict[str, DetectionDataset], directory: Path) -> None:
    """Write `annotations/instances_<split>.json` for each split."""
    for split, dataset in splits.items():
        write_text_file(directory / f"annotations/instances_{split}.json", _format_json(dataset))


def _format_json(dataset: DetectionDataset) -> str:
    images: list[JsonObject] = []
    annotations: list[JsonObject] = []
    for image_id, sample in enumerate(dataset.samples, start=1):
        width, height = sample.image_size or (0, 0)
        images.append(
            {"id": image_id, "file_name": sample.image_path.name, "width": width, "height": height}
        )
        for (x1, y1, x2, y2), class_id, is_difficult in sample.iterate_boxes():
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": class_id + 1,
                "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                "area": round((x2 - x1) * (y2 - y1), 3),
                "iscrowd": int(is_difficult),
                "segmentation": [],
            }
            annotations.append(annotation)
    categories = [
        {"id": category_id, "name": class_name, "supercategory": ""}
        for category_id, class_name in enumerate(dataset.class_names, start=1)
    ]
    document = {
        "info": {},
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": categories,
    }
    return json.dumps(document)
