from pathlib import Path

import pytest
from helpers.annotations import BLOCK, BLOCK_LINE, JPEG_BYTES, get_boxes_by_image, write_files
from tf_yolo.data.reader import read_dataset

from tf_yolo import YoloError

LINE = BLOCK_LINE.strip()
LAYOUTS = {
    "one directory": (
        "set",
        {"set/a.jpg": JPEG_BYTES, "set/a.txt": LINE, "set/classes.txt": "no\n狗 dog"},
    ),
    "images/train, with a BOM and CRLF": (
        "set",
        {
            "set/images/train/a.jpg": JPEG_BYTES,
            "set/labels/train/a.txt": f"\ufeff{LINE} \r\n\r\n",
            "set/images/val/b.jpg": JPEG_BYTES,
            "set/classes.names": "no\n狗 dog",
        },
    ),
    "train/images, with a polygon": (
        "set",
        {
            "set/train/images/a.jpg": JPEG_BYTES,
            "set/train/labels/a.txt": "1.0\t.2 .125 .6 .125 .6 .625",
            "set/data.yaml": "train: ../train/images\nval: x\nnc: 2\nnames: [no, 狗 dog]",
        },
    ),
    "external YAML, with an image list": (
        "my.yml",
        {
            "set/images/a.jpg": JPEG_BYTES,
            "set/labels/a.txt": LINE,
            "set/t.txt": "./images/a.jpg",
            "my.yml": "path: set\ntrain: [t.txt]\ntest:\nnames:\n  1: 狗 dog\n  0: no",
        },
    ),
}


@pytest.mark.parametrize("layout_name", LAYOUTS)
def test_directory_layouts_yield_the_same_box(layout_name):
    dataset_path, files = LAYOUTS[layout_name]
    write_files(files)
    dataset = read_dataset(Path(dataset_path), "train")
    assert dataset.class_names == ("no", "狗 dog")
    assert list(get_boxes_by_image(dataset)) == ["a.jpg"]
    assert dataset.samples[0].class_ids.tolist() == [1]
    assert dataset.samples[0].boxes.tolist() == [list(BLOCK[1:])]


def test_all_errors_are_reported_together():
    write_files({f"images/{stem}.jpg": JPEG_BYTES for stem in "abc"})
    annotation_files = {
        "a.txt": f"{LINE}\n1 50 25 20 10",
        "b.txt": "20 .5 .5 .1 .1",
        "orphan.txt": LINE,
    }
    write_files(annotation_files, "labels")
    with pytest.raises(YoloError, match=r"\(3\)") as error_info:
        read_dataset(Path(), "train", "voc")
    for pattern in (r"a\.txt:2: ", r"b\.txt:1: .*\b20\b", r"orphan\.txt: .*orphan"):
        error_info.match(pattern)
