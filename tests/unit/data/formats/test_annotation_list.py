import re
from pathlib import Path

import pytest
from helpers.annotations import BLOCK, JPEG_BYTES, create_voc_xml, read_boxes_by_split, write_files
from tf_yolo.data.formats.registry import LIST, detect_format
from tf_yolo.data.reader import read_dataset
from tf_yolo.structures.classes import COCO_CLASSES, VOC_CLASSES

from tf_yolo import YoloError

LIST_FILES = {
    "VOCdevkit/VOC2007/JPEGImages/a.jpg": JPEG_BYTES,
    "2007_train.txt": "VOCdevkit/VOC2007/JPEGImages/a.jpg 20,10,60,50,1",
    "model_data/voc_classes.txt": "\n".join(VOC_CLASSES),
    "model_data/coco_classes.txt": "\n".join(COCO_CLASSES),
}
XML_FILE = {"VOCdevkit/VOC2007/Annotations/a.xml": create_voc_xml(BLOCK)}
NAMES_FILE = {"model_data/my_classes.txt": "ball\nblock"}
CONFLICTING_NAMES_FILE = {"model_data/old_classes.txt": "cat\ndog"}


def read_list_without_images(text, encoding="utf-8", classes="voc"):
    Path("list.txt").write_bytes(text.encode(encoding))
    return read_dataset(Path("list.txt"), "train", classes, require_images=False)


def get_error_line_numbers(error):
    return sorted(map(int, re.findall(r"list\.txt:(\d)", str(error))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "my images/狗 1,2.jpg 1.5,2,30,40,11 5,6,7,8,0,1\nempty.png\n",
        '\r\n"my images\\狗 1,2.jpg"\t1.5, 2, 30.0, 4e1, 11  5,6,7,8,0.0,1 \r\n\r\nempty.png ',
    ],
)
def test_encoding_quotes_and_whitespace_do_not_affect_the_result(text, encoding):
    sample, background_sample = read_list_without_images(text, encoding).samples
    assert sample.image_path == Path("my images/狗 1,2.jpg")
    assert sample.boxes.tolist() == [[1.5, 2, 30, 40], [5, 6, 7, 8]]
    assert sample.class_ids.tolist() == [11, 0]
    assert sample.difficult.tolist() == [False, True]
    assert background_sample.boxes.shape == (0, 4)


def test_all_errors_are_reported_with_line_numbers():
    text = "a.jpg 1,2,3,4\nb.jpg 1,2,3,4,5\nc.jpg 1,2,3,4,20\nd.jpg .1,.1,.5,.5,0\ne.jpg nan"
    with pytest.raises(YoloError) as error_info:
        read_list_without_images(text)
    assert get_error_line_numbers(error_info.value) == [1, 3, 4, 5]


def test_missing_images_are_reported_with_other_errors():
    lines = [
        "valid.jpg",
        "missing.jpg",
        "truncated.jpg",
        "valid.jpg 400,1,500,9,0",
        "valid.jpg 1,2",
    ]
    write_files({"valid.jpg": JPEG_BYTES, "truncated.jpg": JPEG_BYTES[: len(JPEG_BYTES) // 2]})
    write_files({"list.txt": "\n".join(lines)})
    with pytest.raises(YoloError) as error_info:
        read_dataset(Path("list.txt"), "train", "voc")
    assert get_error_line_numbers(error_info.value) == [2, 4, 5]


def test_relative_path_is_resolved_against_the_list_directory_then_the_working_directory():
    write_files(dict.fromkeys(["lists/a.jpg", "a.jpg", "b.jpg"], JPEG_BYTES))
    write_files({"lists/list.txt": "a.jpg\nb.jpg"})
    samples = read_dataset(Path("lists/list.txt"), "train", "voc").samples
    assert [sample.image_path for sample in samples] == [Path("lists/a.jpg"), Path("b.jpg")]


def test_list_with_five_boxes_is_not_detected_as_a_table():
    write_files({"list.txt": "# image x1 y1 x2 y2 class\na.jpg" + "\t1,2,3,4,0" * 5})
    assert detect_format(Path("list.txt")) is LIST


def test_voc_class_names_are_inferred_only_from_voc_paths():
    dataset = read_list_without_images("/d/VOC2007/JPEGImages/1.jpg 1,2,3,4,7", classes=None)
    assert dataset.class_names == VOC_CLASSES
    with pytest.raises(YoloError, match="--classes"):
        read_list_without_images("1.jpg 1,2,3,4,7", classes=None)


@pytest.mark.parametrize(
    "files", [NAMES_FILE, XML_FILE, NAMES_FILE | CONFLICTING_NAMES_FILE | XML_FILE]
)
def test_class_names_in_files_take_precedence_over_fallbacks(files):
    write_files(LIST_FILES | files)
    assert read_boxes_by_split("2007_train.txt") == {"": {"a.jpg": [BLOCK]}}
    dataset = read_dataset(Path("2007_train.txt"), "test", fallback_class_names=VOC_CLASSES)
    assert "block" in dataset.class_names


@pytest.mark.parametrize(
    ("files", "expected_values"),
    [
        (NAMES_FILE, ["my_classes.txt", "old_classes.txt"]),
        (XML_FILE, ["'dog'", "'block'", "a.xml"]),
    ],
)
def test_conflicting_class_names_are_rejected(files, expected_values):
    write_files(LIST_FILES | CONFLICTING_NAMES_FILE | files)
    with pytest.raises(YoloError) as error_info:
        read_boxes_by_split("2007_train.txt")
    for value in expected_values:
        assert value in str(error_info.value)
