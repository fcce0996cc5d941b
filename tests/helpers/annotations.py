"""Building small annotated datasets, and reading them back. Images are 100x80."""

import io
import json
from pathlib import Path

from PIL import Image
from tf_yolo.data.discovery.finder import discover_dataset
from tf_yolo.data.reader import read_splits
from tf_yolo.data.report import ValidationReport


def _encode_jpeg():
    buffer = io.BytesIO()
    Image.new("RGB", (100, 80), "teal").save(buffer, "JPEG")
    return buffer.getvalue()


JPEG_BYTES = _encode_jpeg()
BLOCK = ("block", 20, 10, 60, 50)
BALL = ("ball", 50, 40, 90, 70)
# The same boxes as YOLO text, with the class indices of CLASS_NAMES_TEXT.
BLOCK_LINE = "1 0.4 0.375 0.4 0.5\n"
BALL_LINE = "0 0.7 0.6875 0.4 0.375\n"
CLASS_NAMES_TEXT = "ball\nblock\n"


def write_files(files, directory="."):
    """Write each relative path's content: bytes or text as given, any other value as JSON."""
    for name, content in files.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes | str):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def get_boxes_by_image(dataset):
    """Return, for each image's file name, its boxes as (class name, x1, y1, x2, y2)."""
    return {
        sample.image_path.name: [
            (dataset.class_names[class_id], *(round(value, 2) for value in box))
            for box, class_id, _ in sample.iterate_boxes()
        ]
        for sample in dataset.samples
    }


def read_boxes_by_split(path, images=None, classes=None):
    """Discover and read a dataset, and return `get_boxes_by_image` for each split."""
    report = ValidationReport()
    layout = discover_dataset(Path(path), images and Path(images))
    splits = read_splits(layout, report, classes)
    report.emit_messages()
    return {name: get_boxes_by_image(dataset) for name, dataset in splits.items()}


def create_voc_xml(*boxes, extra_xml=""):
    """Return VOC XML with a stale file name. `extra_xml` is appended to each object."""
    objects = "".join(
        f"<object><name>{name}</name><difficult>0</difficult><bndbox><xmin>{x1 + 1}</xmin>"
        f"<ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>{extra_xml}</object>\n"
        for name, x1, y1, x2, y2 in boxes
    )
    size = "<size><width>100</width><height>80</height><depth>3</depth></size>"
    return f"<annotation><filename>old name.jpg</filename>{size}\n{objects}</annotation>"


def create_coco_json(boxes_by_image, names=("ball", "block"), first_id=1):
    """Return a COCO document whose category ids start at `first_id`."""
    return {
        "images": [
            {"id": image_id, "file_name": file_name, "width": 100, "height": 80}
            for image_id, file_name in enumerate(boxes_by_image)
        ],
        "categories": [
            {"id": category_id, "name": name} for category_id, name in enumerate(names, first_id)
        ],
        "annotations": [
            {
                "image_id": image_id,
                "category_id": names.index(name) + first_id,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "iscrowd": 0,
            }
            for image_id, boxes in enumerate(boxes_by_image.values())
            for name, x1, y1, x2, y2 in boxes
        ],
    }
