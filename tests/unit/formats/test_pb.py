from pathlib import Path

import pytest
from tf_yolo.formats import pb
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import ModelConfig

from tf_yolo import YoloError


def test_newer_format_version_requires_an_upgrade():
    metadata = pb.serialize_metadata(ModelConfig.from_architecture("yolov3", VOC_CLASSES))
    Path("model.pb").write_text(metadata.replace('"format_version": 1', '"format_version": 3'))
    with pytest.raises(YoloError, match=r"model\.pb.*\b3\b.*Upgrade"):
        pb.read_metadata(Path("model.pb"))
