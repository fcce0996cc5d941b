from pathlib import Path

import numpy as np
import pytest
from helpers.annotations import (
    BALL,
    BLOCK,
    JPEG_BYTES,
    create_coco_json,
    get_boxes_by_image,
    read_boxes_by_split,
    write_files,
)
from tf_yolo.data.reader import read_dataset


def test_classes_are_sorted_by_sparse_id_and_a_crowd_is_difficult():
    document = {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 100, "height": 80}],
        "categories": [{"id": 12, "name": "dog"}, {"id": 3, "name": "red fox"}],
        "annotations": [{"image_id": 7, "category_id": 12, "bbox": [40, 20, 20, 10], "iscrowd": 1}],
    }
    write_files({"annotations/instances_val.json": document, "val/a.jpg": JPEG_BYTES})
    dataset = read_dataset(Path("annotations/instances_val.json"), "test")
    assert dataset.class_names == ("red fox", "dog")
    assert get_boxes_by_image(dataset) == {"a.jpg": [("dog", 40, 20, 60, 30)]}
    assert get_boxes_by_image(read_dataset(Path(), "train")) == get_boxes_by_image(dataset)
    assert dataset.samples[0].difficult.tolist() == [True]


def encode_block_mask():
    from faster_coco_eval.core import mask as mask_utils

    mask = np.zeros((80, 100), np.uint8, order="F")
    mask[10:50, 20:60] = 1
    return {"size": [80, 100], "counts": mask_utils.encode(mask)["counts"].decode()}


@pytest.mark.parametrize("bbox", [{}, {"bbox": []}, {"bbox": None}, {"bbox": [0, 0, 0, 0]}])
def test_segmentation_replaces_a_missing_bbox(bbox):
    segmentations = [
        [[20, 10, 30, 10, 30, 20], [50, 40, 60, 40, 60, 50]],
        [20, 10, 60, 10, 60, 50],
        {"size": [80, 100], "counts": [1610, *[40] * 79, 3230]},
        encode_block_mask(),
    ]
    document = create_coco_json({"a.jpg": []})
    document["annotations"] = [
        {"image_id": 0, "category_id": 2, "segmentation": segmentation, **bbox}
        for segmentation in segmentations
    ]
    write_files({"coco.json": document, "a.jpg": JPEG_BYTES})
    assert read_boxes_by_split(".") == {"": {"a.jpg": [BLOCK] * 4}}


@pytest.mark.parametrize("directory", ["images", "pictures", "train2017"])
def test_exact_file_name_takes_precedence_over_a_subdirectory(directory):
    boxes_by_image = {"a.jpg": [BLOCK], "night/a.jpg": [BALL], "data/a.jpg": []}
    write_files({"annotations/instances.json": create_coco_json(boxes_by_image)}, "set")
    write_files(dict.fromkeys(boxes_by_image, JPEG_BYTES), f"set/{directory}")
    samples = read_dataset(Path("set"), "train").samples
    expected_paths = [Path("set", directory, name) for name in boxes_by_image]
    assert [sample.image_path for sample in samples] == expected_paths
