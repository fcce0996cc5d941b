import json
from pathlib import Path

import h5py
import pytest

import tf_yolo
from tf_yolo import Detector, YoloError


@pytest.mark.parametrize("runtime", ["tensorflow", "openvino"])
@pytest.mark.parametrize("suffix", [".pb", ".keras"])
@pytest.mark.parametrize("length", [0, 100_000])
def test_error_for_a_truncated_model_names_the_file(shapes_pb, runtime, suffix, length):
    truncated_path = Path(f"truncated{suffix}")
    truncated_path.write_bytes(shapes_pb.with_suffix(suffix).read_bytes()[:length])
    with pytest.raises(YoloError, match=f"^{truncated_path}: "):
        Detector(truncated_path, runtime=runtime)


def test_error_for_a_keras_2_file_names_the_format(run_expecting_error):
    h5py.File("trained_weights_final.h5", "w").close()
    assert "keras-yolo3" in run_expecting_error("freeze", "trained_weights_final.h5")


def test_inspect_summarizes_darknet_weights(run_command, random_darknet_weights):
    output = run_command("inspect", random_darknet_weights, "--json", "summary.json").out
    summary = json.loads(Path("summary.json").read_text())
    assert summary["weights"] == 8858734
    assert round(summary["operations"] / 1e7) == 556  # Darknet reports 5.56 BFLOPs
    for text in ("yolov3-tiny", "80: person", "letterbox", "81x82", "[N, H/16, W/16, 3, 5 + 80]"):
        assert text in output


def test_inspect_reads_the_classes_of_a_frozen_model(shapes_pb):
    assert tf_yolo.inspect(shapes_pb).classes == ["circle", "square", "triangle"]
