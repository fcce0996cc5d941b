"""Arbitrary changes to an annotation file give valid boxes or a `YoloError` that names the file."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers.annotations import JPEG_BYTES, write_files
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tf_yolo.data.reader import read_dataset

from tf_yolo import YoloError

COCO_DOCUMENT = {
    "images": [{"id": 7, "file_name": "a.jpg", "width": 100, "height": 80}],
    "categories": [{"id": 12, "name": "dog"}, {"id": 3, "name": "red fox"}],
    "annotations": [{"image_id": 7, "category_id": 12, "bbox": [40, 20, 20, 10], "iscrowd": 1}],
}
COCO_AND_YOLO_FILES = {
    "coco.json": json.dumps(COCO_DOCUMENT),
    "a.txt": "1 0.5 0.5 0.2 0.2",
    "data.yaml": "train: .\nnames: {0: cat, 1: dog}",
    "a.jpg": JPEG_BYTES,
}
VOC_XML = (
    "<annotation>\n<object><name>dog</name><difficult>0</difficult><bndbox><xmin>11</xmin>"
    "<ymin>21</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object></annotation>"
)

allow_shared_directory = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def replace_span(text, start, length, replacement):
    return text[:start] + replacement + text[start + length :]


@allow_shared_directory
@given(st.text('a.jpg ,0123456789-e\n\t"\\#~\0狗', max_size=60) | st.text(max_size=20))
def test_arbitrary_annotation_list_is_read_or_raises_yolo_error(text):
    write_files({"list.txt": text})
    try:
        dataset = read_dataset(Path("list.txt"), "train", "voc", require_images=False)
    except YoloError as error:
        assert "list.txt" in str(error)
    else:
        assert all((sample.boxes[:, 2:] >= sample.boxes[:, :2]).all() for sample in dataset.samples)


@allow_shared_directory
@given(st.integers(0, 150), st.integers(0, 12), st.text("<>/&;-.1ne \0", max_size=4))
def test_corrupt_voc_xml_is_read_or_raises_yolo_error(start, length, replacement):
    xml = replace_span(VOC_XML, start, length, replacement)
    files = {
        "Annotations/a.xml": xml,
        "JPEGImages/a.jpg": JPEG_BYTES,
        "ImageSets/Main/all.txt": "a",
    }
    write_files(files, "set")
    try:
        dataset = read_dataset(Path("set"), "train")
    except YoloError as error:
        assert "a.xml" in str(error)
    else:
        assert np.isfinite(dataset.samples[0].boxes).all()


@allow_shared_directory
@pytest.mark.parametrize("file_name", ["coco.json", "data.yaml", "a.txt"])
@given(st.floats(0, 1), st.integers(0, 6), st.text('{}[]":,-.09e &*\n\0', max_size=4))
def test_corrupt_coco_or_yolo_file_is_read_or_raises_yolo_error(
    file_name, start_fraction, length, replacement
):
    text = COCO_AND_YOLO_FILES[file_name]
    corrupt_text = replace_span(text, int(start_fraction * len(text)), length, replacement)
    write_files(COCO_AND_YOLO_FILES | {file_name: corrupt_text})
    dataset_path = Path("coco.json" if file_name == "coco.json" else "data.yaml")
    try:
        dataset = read_dataset(dataset_path, "train")
    except YoloError as error:
        assert any(name in str(error) for name in COCO_AND_YOLO_FILES)
    else:
        assert np.isfinite(dataset.samples[0].boxes).all()
