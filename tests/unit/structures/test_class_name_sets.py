from pathlib import Path

import pytest
from tf_yolo.structures.classes import COCO_CLASSES, VOC_CLASSES, match_classes, read_class_names

from tf_yolo import YoloError


def test_every_voc_class_matches_a_coco_class():
    coco_ids = match_classes(VOC_CLASSES, COCO_CLASSES)
    assert len(set(coco_ids) - {None}) == 20
    assert COCO_CLASSES[coco_ids[VOC_CLASSES.index("tvmonitor")]] == "tv"


def test_duplicate_class_name_is_rejected():
    Path("names").write_text("cat\ndog\n\ncat\n")
    with pytest.raises(YoloError, match=r"names:4: .*'cat'.*\b1\b"):
        read_class_names("names")
