"""Long lines of YOLO text, which are polygons or boxes followed by keypoints."""

import pytest
from helpers.annotations import BLOCK, JPEG_BYTES, read_boxes_by_split, write_files

from tf_yolo import YoloError

BLOCK_BOX = "0 0.4 0.375 0.4 0.5"
POLYGON_BOX = ("block", 40, 32, 50, 40)


def write_yolo_dataset(line):
    write_files({"a.jpg": JPEG_BYTES, "a.txt": line, "classes.txt": "block"}, "set")


@pytest.mark.parametrize(
    "keypoints",
    [
        ".3 .25 .5 .25 .4 .4 .32 .5 .48 .5",
        "-1 -1 " * 5,
        "0 0 " * 5,
        ".3 .25 2 .5 .25 1 0 0 0",
        ".3 .25 1 .5 .25 1",
    ],
)
def test_keypoints_are_detected_without_kpt_shape(keypoints):
    write_yolo_dataset(f"{BLOCK_BOX} {keypoints}")
    assert read_boxes_by_split("set") == {"": {"a.jpg": [BLOCK]}}


@pytest.mark.parametrize(
    "polygon",
    [
        ".4 .4 .5 .4 .5 .5 .4 .5",
        ".4 .4 .5 .4 .5 .47 .45 .5 .4 .47",
        ".4 .4 .5 .4 .45 .45 .5 .5 .4 .5 .4 .4",
    ],
    ids=["oriented box", "convex", "closed"],
)
def test_regular_polygon_is_not_read_as_keypoints(polygon):
    write_yolo_dataset(f"0 {polygon}")
    assert read_boxes_by_split("set") == {"": {"a.jpg": [POLYGON_BOX]}}


def test_ambiguous_polygon_is_rejected_unless_another_split_resolves_it():
    concave_line = "0 .4 .4 .5 .4 .45 .45 .5 .5 .4 .5"
    write_yolo_dataset(concave_line)
    with pytest.raises(YoloError, match=r"a\.txt:1: .*kpt_shape: \[3, 2\]"):
        read_boxes_by_split("set")
    files = {
        "val/a.txt": concave_line,
        "val/a.jpg": JPEG_BYTES,
        "train/b.txt": "0 .5 .5 .9 .5 .9 .875",
        "train/b.jpg": JPEG_BYTES,
        "classes.txt": "block",
    }
    write_files(files, "splits")
    assert read_boxes_by_split("splits")["val"] == {"a.jpg": [POLYGON_BOX]}
