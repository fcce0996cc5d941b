"""Adding an annotation format with one row of `FORMATS`."""

import pytest
from helpers.annotations import (
    BALL,
    BLOCK,
    CLASS_NAMES_TEXT,
    JPEG_BYTES,
    read_boxes_by_split,
    write_files,
)
from tf_yolo.data.formats import registry
from tf_yolo.data.formats.records import ImageRecord, RawAnnotation

from tf_yolo import YoloError

IMAGES = {"a.jpg": JPEG_BYTES, "b.jpg": JPEG_BYTES}


def detect_header(text):
    return text.startswith("BOXES")


def read_records(path, context):
    """Read lines of `image|label|x1|y1|x2|y2` below a header."""
    records = []
    for line in path.read_text().splitlines()[1:]:
        image_name, label, *coordinates = line.split("|")
        label = int(label) if label.isdecimal() else label
        annotation = RawAnnotation(tuple(map(float, coordinates)), label, str(path))
        records.append(ImageRecord(image_name, [annotation], str(path)))
    return records


def format_boxes(*rows):
    return "\n".join(["BOXES", *("|".join(map(str, row)) for row in rows)])


@pytest.fixture
def register_format(monkeypatch):
    def register_format(**capabilities):
        annotation_format = registry.AnnotationFormat(
            name="box list",
            suffixes=(".boxes",),
            detect=detect_header,
            read=read_records,
            **capabilities,
        )
        monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, annotation_format])

    return register_format


@pytest.mark.parametrize("path", [".", "all.boxes"])
def test_new_format_is_discovered_and_partitioned_by_split_lists(path, register_format):
    register_format()
    write_files(IMAGES | {"all.boxes": format_boxes(("a.jpg", *BALL), ("b.jpg", *BLOCK))})
    assert read_boxes_by_split(path) == {"": {"a.jpg": [BALL], "b.jpg": [BLOCK]}}
    write_files({"val.txt": "b"})
    assert read_boxes_by_split(path) == {"train": {"a.jpg": [BALL]}, "val": {"b.jpg": [BLOCK]}}


@pytest.mark.parametrize("path", [".", "a.boxes"])
def test_new_per_image_format_with_class_indices_and_background(path, register_format):
    register_format(
        is_per_image=True, label_type=registry.LabelType.INDEX, has_implicit_background=True
    )
    annotations = format_boxes(("", 1, *BLOCK[1:]))
    write_files(IMAGES | {"a.boxes": annotations, "classes.txt": CLASS_NAMES_TEXT})
    assert read_boxes_by_split(path) == {"": {"a.jpg": [BLOCK], "b.jpg": []}}


def test_split_list_may_contain_annotation_paths_of_a_new_format(register_format):
    register_format(is_per_image=True)
    annotations = {"a.boxes": format_boxes(("", *BALL)), "b.boxes": format_boxes(("", *BLOCK))}
    write_files(IMAGES | annotations | {"val.txt": "b.boxes"})
    assert read_boxes_by_split(".") == {"train": {"a.jpg": [BALL]}, "val": {"b.jpg": [BLOCK]}}


def test_new_format_is_listed_among_the_supported_formats(register_format):
    register_format()
    write_files(IMAGES)
    with pytest.raises(YoloError, match="box list"):
        read_boxes_by_split(".")


def test_writable_formats_have_the_keys_of_the_command_line():
    assert set(registry.get_writable_formats()) == {"voc", "coco", "yolo", "list"}
