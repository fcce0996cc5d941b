"""Written datasets, read back by this package, by supervision and by pycocotools."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import supervision
from helpers.annotations import BALL, BLOCK, JPEG_BYTES, create_coco_json, write_files
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from tf_yolo.data.detection_dataset import Annotation, DetectionDataset, Sample
from tf_yolo.data.discovery.finder import discover_dataset
from tf_yolo.data.reader import read_splits
from tf_yolo.data.report import ValidationReport
from tf_yolo.data.writer import write_dataset

CLASS_NAMES = [
    "dog", "Dog", "no", "010", "7", "hot dog", "狗", "<a & b>", "x: [y], #z", "'", "null",
]  # fmt: skip
IMAGE_STEMS = [
    "a", "A", "train", "classes", "1", "a 1", "a.jpg", "狗 1,2", "#a", "a%20b", "a\\b", "val_3",
]  # fmt: skip
BOXES_BY_IMAGE = {"a.jpg": [BLOCK, BALL], "b.jpg": [BALL], "empty.jpg": []}
BOX_TOLERANCES = {"voc": 1, "coco": 0.01, "yolo": 0.01, "list": 0.01}  # VOC stores integers
GRAY_LEVEL_STEP = 20


@st.composite
def draw_interval(draw, length):
    start = draw(st.floats(0, length - 1))
    return start, draw(st.floats(start + 1, length))


@st.composite
def draw_annotation(draw, image_size, class_count):
    x1, x2 = draw(draw_interval(image_size[0]))
    y1, y2 = draw(draw_interval(image_size[1]))
    class_id = draw(st.integers(0, class_count - 1))
    return Annotation((x1, y1, x2, y2), class_id, draw(st.booleans()))


@st.composite
def draw_sample(draw, class_count, min_box_count=0):
    image_size = draw(st.sampled_from([(1, 1), (33, 70), (640, 48), (4000, 3)]))
    annotation_strategy = draw_annotation(image_size, class_count)
    annotations = draw(st.lists(annotation_strategy, min_size=min_box_count, max_size=3))
    stem = draw(st.sampled_from(IMAGE_STEMS))
    suffix = draw(st.sampled_from([".jpg", ".PNG", ".tiff"]))
    return Sample.from_annotations(Path(stem + suffix), annotations, "", image_size)


@st.composite
def draw_splits(draw):
    class_names = draw(st.lists(st.sampled_from(CLASS_NAMES), min_size=1, max_size=4, unique=True))
    held_out_splits = sorted(draw(st.sets(st.sampled_from(["val", "test"]))), reverse=True)
    samples_strategy = st.lists(draw_sample(len(class_names)), min_size=1, max_size=3)
    splits = {
        split: DetectionDataset(draw(samples_strategy), tuple(class_names))
        for split in ["train", *held_out_splits]
    }
    splits["train"].samples.append(draw(draw_sample(len(class_names), min_box_count=1)))
    return splits


def write_source_images(splits, directory):
    """Each image has a unique gray level, which identifies it after it is renamed."""
    image_ids = itertools.count()
    for dataset in splits.values():
        for index, sample in enumerate(dataset.samples):
            image_id = next(image_ids)
            image_path = directory / str(image_id) / sample.image_path
            image_path.parent.mkdir()
            Image.new("L", sample.image_size, GRAY_LEVEL_STEP * image_id).save(image_path)
            dataset.samples[index] = replace(sample, image_path=image_path)


def read_image_id(sample):
    with Image.open(sample.image_path) as image:
        return round(image.convert("L").getpixel((0, 0)) / GRAY_LEVEL_STEP)


@pytest.mark.parametrize("format_key", BOX_TOLERANCES)
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(draw_splits())
def test_round_trip_preserves_images_boxes_and_classes(format_key, splits):
    directory = Path(tempfile.mkdtemp(dir="."))
    write_source_images(splits, directory)
    write_dataset(splits, format_key, directory / "out")
    report = ValidationReport()
    actual_splits = read_splits(discover_dataset(directory / "out"), report, None)

    assert list(actual_splits) == list(splits)
    assert report.errors == []
    assert report.skipped_boxes == []
    for split, dataset in splits.items():
        assert actual_splits[split].class_names == dataset.class_names
        actual_samples = sorted(actual_splits[split].samples, key=read_image_id)
        for actual, expected in zip(actual_samples, dataset.samples, strict=True):
            assert read_image_id(actual) == read_image_id(expected)
            assert actual.image_size == expected.image_size
            tolerance = BOX_TOLERANCES[format_key]
            np.testing.assert_allclose(actual.boxes, expected.boxes, rtol=0, atol=tolerance)
            assert actual.class_ids.tolist() == expected.class_ids.tolist()
            expected_difficult = expected.difficult & (format_key != "yolo")
            assert actual.difficult.tolist() == expected_difficult.tolist()


def write_example_dataset(format_key):
    write_files(dict.fromkeys(BOXES_BY_IMAGE, JPEG_BYTES), "set")
    write_files({"labels.json": create_coco_json(BOXES_BY_IMAGE)}, "set")
    [dataset] = read_splits(discover_dataset(Path("set")), ValidationReport(), None).values()
    write_dataset({"train": dataset}, format_key, Path("new"))


@pytest.mark.parametrize(
    ("format_key", "loader_name", "paths"),
    [
        ("voc", "from_pascal_voc", ["new/JPEGImages", "new/Annotations"]),
        ("coco", "from_coco", ["new/images/train", "new/annotations/instances_train.json"]),
        ("yolo", "from_yolo", ["new/images/train", "new/labels/train", "new/data.yaml"]),
    ],
)
def test_supervision_reads_the_output(format_key, loader_name, paths):
    write_example_dataset(format_key)
    dataset = getattr(supervision.DetectionDataset, loader_name)(*paths)
    assert sorted(Path(path).name for path in dataset.annotations) == list(BOXES_BY_IMAGE)
    for image_path, detections in dataset.annotations.items():
        expected_boxes = BOXES_BY_IMAGE[Path(image_path).name]
        class_names = [dataset.classes[class_id] for class_id in detections.class_id]
        assert class_names == [box[0] for box in expected_boxes]
        expected_xyxy = np.reshape([box[1:] for box in expected_boxes], (-1, 4))
        np.testing.assert_allclose(detections.xyxy, expected_xyxy, atol=BOX_TOLERANCES[format_key])


def test_pycocotools_reads_the_output():
    write_example_dataset("coco")
    coco = COCO("new/annotations/instances_train.json")
    assert [image["file_name"] for image in coco.imgs.values()] == list(BOXES_BY_IMAGE)
    [annotation] = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds(["block"]), iscrowd=False))
    assert annotation["image_id"] == 1
    assert annotation["bbox"] == [20, 10, 40, 40]
    assert annotation["area"] == 1600
