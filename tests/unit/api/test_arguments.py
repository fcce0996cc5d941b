"""Invalid arguments of the functions in api/."""

import pytest
from tf_yolo.api.labels import convert_labels

import tf_yolo


@pytest.mark.parametrize(
    ("function_name", "options", "expected_pattern"),
    [
        ("train", {"epoch": 3}, r"'epoch'.*\bepochs\b"),
        ("train", {"epochs": "many"}, "epochs"),
        ("train", {"train": "absent"}, "absent"),
        ("evaluate", {"weights": "absent.pb"}, r"absent\.pb"),
        ("convert", {"source": "absent.weights"}, r"absent\.weights"),
    ],
)
def test_invalid_argument_raises_yolo_error(function_name, options, expected_pattern):
    with pytest.raises(tf_yolo.YoloError, match=expected_pattern):
        getattr(tf_yolo, function_name)(**options)


def test_unknown_annotation_format_lists_the_writable_formats():
    with pytest.raises(tf_yolo.YoloError, match=r"--to.*coco.*'kitti'"):
        convert_labels("data", to="kitti", output="new")
