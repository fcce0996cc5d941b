from pathlib import Path

import numpy as np
import pytest
from tf_yolo.formats.anchor_file import read_anchors
from tf_yolo.structures.architectures import STANDARD_ANCHORS
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import ModelConfig

from tf_yolo import YoloError

STRIDES = np.repeat([8, 16, 32], 3)[:, None]
YOLOV3_CONFIG = ModelConfig.from_architecture("yolov3", VOC_CLASSES)


def write_anchor_file(anchors):
    path = Path("anchors.txt")
    path.write_text(", ".join(f"{width},{height}" for width, height in anchors) + "\r\n")
    return path


@pytest.mark.parametrize(("divisor", "model_name"), [(STRIDES, "a.index"), (1, "a.weights")])
def test_anchors_in_cells_or_pixels_are_returned_in_pixels(divisor, model_name):
    path = write_anchor_file(np.divide(STANDARD_ANCHORS, divisor))
    assert read_anchors(path, YOLOV3_CONFIG, Path(model_name)) == STANDARD_ANCHORS


def test_ambiguous_unit_requires_the_anchor_unit_option():
    # YunYang1994/tensorflow-yolov3 has these values in coco_anchors.txt, and reads them as cells.
    path = write_anchor_file(STANDARD_ANCHORS)
    with pytest.raises(YoloError, match="--anchor-unit"):
        read_anchors(path, YOLOV3_CONFIG, Path("a.index"))
    anchors = read_anchors(path, YOLOV3_CONFIG, Path("a.index"), "cells")
    assert anchors[0] == (80, 104)
    assert anchors[-1] == (11936, 10432)
