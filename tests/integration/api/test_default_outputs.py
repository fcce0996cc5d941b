"""The default outputs of freeze and convert."""

from pathlib import Path

import pytest
from helpers.one_box_model import predict_score, write_one_box_weights
from tf_yolo.api.defaults import find_latest_model

import tf_yolo


def test_source_named_model_does_not_become_the_default_model():
    weights_path = write_one_box_weights("other/model.weights")
    assert tf_yolo.convert(weights_path).path == Path("checkpoint/other_model.keras")
    assert find_latest_model() is None
    Path("checkpoint/model.pb").write_text("trained")
    assert tf_yolo.freeze(weights_path).path == Path("checkpoint/other_model.pb")
    assert Path("checkpoint/model.pb").read_text() == "trained"


def test_only_the_same_source_overwrites_a_default_output(run_expecting_error):
    tf_yolo.freeze(write_one_box_weights("a/best.weights"))
    second_source = write_one_box_weights("b/best.weights", logit=1)
    for command in ("freeze", "convert"):
        message = run_expecting_error(command, second_source)
        assert "checkpoint/best.pb" in message
        assert "a/best.weights" in message
    tf_yolo.convert(second_source, output="checkpoint/best.keras")
    assert "checkpoint/best.pb" in run_expecting_error("freeze", "checkpoint/best.keras")
    assert predict_score("checkpoint/best.pb") == pytest.approx(0.964, abs=1e-3)

    assert "checkpoint/best.keras" in run_expecting_error("freeze", "a/best.weights")
    Path("checkpoint/best.keras").unlink()
    tf_yolo.freeze(write_one_box_weights("a/best.weights", logit=2))
    assert predict_score("checkpoint/best.pb") == pytest.approx(0.776, abs=1e-3)


def test_freeze_does_not_overwrite_a_third_party_pb(run_expecting_error):
    tf_yolo.convert(write_one_box_weights(), output="net.keras")
    Path("net.pb").write_text("third party")
    assert "net.pb" in run_expecting_error("freeze", "net.keras")
    assert Path("net.pb").read_text() == "third party"
