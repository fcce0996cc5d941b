"""Loading a model despite a corrupt cache, and reporting system errors while loading."""

import errno
import os
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from helpers.one_box_model import predict_score, write_one_box_weights
from tf_yolo.formats.model_files import load_model
from tf_yolo.utils.files import get_cache_directory

import tf_yolo
from tf_yolo import Detector, YoloError


def test_frozen_cache_is_thread_safe_and_rebuilt_if_corrupt():
    weights_path = write_one_box_weights()
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(predict_score, [weights_path] * 4))
    assert scores == pytest.approx([0.964] * 4, abs=1e-3)
    (cached_path,) = get_cache_directory().glob("frozen/*.pb")
    contents = cached_path.read_bytes()
    truncated_contents = contents[: len(contents) // 2]
    zero_bias_contents = contents.replace(np.float32([4, 4]).tobytes(), bytes(8))
    for corrupt_contents in (truncated_contents, zero_bias_contents):
        cached_path.write_bytes(corrupt_contents)
        assert predict_score(weights_path) == pytest.approx(0.964, abs=1e-3)


def test_system_errors_are_not_reported_as_a_corrupt_model(monkeypatch):
    model_path = tf_yolo.convert(write_one_box_weights(), output="net.keras").path
    model_class = type(load_model(model_path))
    disk_error = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    for target, attribute_name, error, expected_texts in [
        (zipfile.ZipFile, "extract", disk_error, [tempfile.gettempdir(), "No space", "TMPDIR"]),
        (zipfile, "ZipFile", PermissionError(errno.EACCES, ""), ["net.keras", "Permission"]),
        (model_class, "load_weights", ValueError("Unable to allocate"), ["memory"]),
    ]:
        with monkeypatch.context() as patch, pytest.raises(YoloError) as error_info:
            patch.setattr(target, attribute_name, Mock(side_effect=error))
            load_model(model_path)
        message = str(error_info.value)
        assert all(text in message for text in expected_texts)
        assert "corrupt" not in message


def test_runtime_allocation_failure_is_reported_as_out_of_memory(monkeypatch):
    pb_path = tf_yolo.freeze(write_one_box_weights(), output="net.pb").path
    monkeypatch.setattr(
        "tf_yolo.inference.runtimes.openvino_runtime.convert_frozen_graph",
        Mock(side_effect=RuntimeError("std::bad_alloc")),
    )
    with pytest.raises(YoloError, match=r"net\.pb.*memory"):
        Detector(pb_path, runtime="openvino")
