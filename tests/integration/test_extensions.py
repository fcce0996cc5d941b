"""A backbone, a loss term, an annotation format and a callback are added by table rows alone."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import extensions
from helpers.training import compare_arrays, read_history, read_model_weights
from tf_yolo.data.formats import registry
from tf_yolo.data.reader import read_dataset
from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.formats.frozen_graph import write_pb
from tf_yolo.formats.model_files import load_model
from tf_yolo.model import create_model, get_ordered_weights
from tf_yolo.structures.architectures import ARCHITECTURES, HEADS, ArchitectureSpec
from tf_yolo.structures.model_config import ModelConfig
from tf_yolo.training.checkpoint import CheckpointManager

import tf_yolo
from tf_yolo import YoloError

ARCHITECTURE = ArchitectureSpec(
    backbone="helpers.extensions:build_backbone",
    prediction_layers="helpers.extensions:build_single_scale",
    head="penalized",
    anchors=((12, 12), (20, 20), (30, 30)),
    strides=(32,),
)
OPTIONS = {"train": "data", "model": "custom", "size": 64, "epochs": 3, "precision": "float32"}


@pytest.fixture(autouse=True)
def registered_extensions(monkeypatch):
    head_spec = HEADS["yolov3"]._replace(implementation="helpers.extensions:LogitPenaltyHead")
    monkeypatch.setitem(HEADS, "penalized", head_spec)
    monkeypatch.setitem(ARCHITECTURES, "custom", ARCHITECTURE)
    annotation_format = registry.AnnotationFormat(
        name="box list",
        suffixes=(".boxes",),
        detect=extensions.detect_box_list,
        read=extensions.read_box_list,
    )
    registry.FORMATS.append(annotation_format)
    yield
    registry.FORMATS.remove(annotation_format)


@pytest.fixture
def box_list_dataset(synthetic_dataset):
    Path("data").mkdir()
    lines = ["BOXES"]
    for sample in read_dataset(synthetic_dataset, "train").samples:
        shutil.copy(sample.image_path, "data")
        for box, class_id, _ in sample.iterate_boxes():
            lines.append("|".join([sample.image_path.name, SHAPE_NAMES[class_id], *map(str, box)]))
    Path("data/annotations.boxes").write_text("\n".join(lines))


def load_arrays(directory):
    return CheckpointManager(Path(directory)).load_checkpoint().arrays


@pytest.mark.usefixtures("box_list_dataset")
def test_extensions_train_resume_and_freeze(monkeypatch):
    tf_yolo.train(**OPTIONS, output="uninterrupted")
    callback = extensions.StopAfterEpoch(last_epoch=1)
    result = tf_yolo.train(**OPTIONS, output="resumed", callbacks=[callback])
    assert result.history[-1]["epoch"] == 2
    assert list(callback.epoch_logs) == [0, 1]
    logs = callback.epoch_logs[1]
    terms = [logs[name] for name in extensions.LogitPenaltyHead.loss_names]
    assert logs["logit_penalty"] > 0
    assert logs["loss"] == pytest.approx(sum(terms))

    result = tf_yolo.train(resume=True, output="resumed")
    assert float(read_history("resumed/history.csv")[-1]["logit_penalty"]) > 0
    arrays = load_arrays("resumed")
    for group, expected_arrays in load_arrays("uninterrupted").items():
        assert all(compare_arrays(arrays[group], expected_arrays)), group

    # Every weight of every layer is trained, averaged and saved.
    model = load_model(result.model)
    initial_weights = get_ordered_weights(create_model(model.model_config))
    assert len(initial_weights) == len(model.weights)
    assert not any(compare_arrays(initial_weights, arrays["weights"]))
    assert not any(compare_arrays(initial_weights, arrays["average"]))
    assert all(compare_arrays(read_model_weights(result.model), arrays["average"]))

    images = np.random.default_rng(0).random((2, 64, 96, 3), np.float32)
    frozen_path = tf_yolo.freeze(result.model)
    for runtime in ("tensorflow", "openvino"):
        detector = tf_yolo.Detector(frozen_path, runtime=runtime, precision="float32")
        np.testing.assert_allclose(detector.runtime(images)[0], model(images)[0], 1e-3, 1e-4)

    # The fourth term contributes to the gradients.
    monkeypatch.setattr(extensions.LogitPenaltyHead, "penalty_weight", 0.0)
    tf_yolo.train(**OPTIONS, output="without_penalty")
    assert not any(compare_arrays(load_arrays("without_penalty")["weights"], arrays["weights"]))

    # Fine-tuning transfers the stock layers, and keeps their batch normalization statistics.
    options = OPTIONS | {"epochs": 1, "frozen_layers": 0, "rescale_kernels": False}
    tf_yolo.train(**options, weights=result.model, output="fine_tuned")
    is_unchanged = compare_arrays(arrays["average"], load_arrays("fine_tuned")["weights"])
    unchanged_names = {initial_weights[index].name for index in np.flatnonzero(is_unchanged)}
    assert unchanged_names == {"mean", "variance", "moving_mean", "moving_variance"}


def test_layer_with_integer_weights_is_rejected(monkeypatch):
    architecture = ARCHITECTURE._replace(backbone="helpers.extensions:build_integer_backbone")
    monkeypatch.setitem(ARCHITECTURES, "custom", architecture)
    with pytest.raises(YoloError, match="int8"):
        create_model(ModelConfig.from_architecture("custom", SHAPE_NAMES))


def test_layer_that_cannot_be_frozen_is_rejected(monkeypatch):
    architecture = ARCHITECTURE._replace(backbone="helpers.extensions:build_jit_backbone")
    monkeypatch.setitem(ARCHITECTURES, "custom", architecture)
    model = create_model(ModelConfig.from_architecture("custom", SHAPE_NAMES))
    with pytest.raises(YoloError, match="PartitionedCall"):
        write_pb(model, Path("model.pb"))
    assert not Path("model.pb").exists()
