"""YOLOv1 and the classifier, through the commands."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.environment import FIXTURE_DIRECTORY
from helpers.models import create_random_model
from helpers.training import read_history
from PIL import Image
from tf_yolo.data.reader import read_dataset
from tf_yolo.formats.model_files import load_model, load_pretrained_model, save_model
from tf_yolo.model import Yolo
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.model_config import GridConfig, ModelConfig
from tf_yolo.training.checkpoint import CheckpointManager
from tf_yolo.training.transfer import reset_classes

from tf_yolo import Detector, YoloError

OUTPUT_SECTIONS = """[connected]
output=52
activation=linear
[detection]
classes=3
coords=4
side=2
num=2
sqrt=1
"""


def test_yolov1_has_the_layers_of_the_paper():
    model = Yolo(ModelConfig.from_architecture("yolov1", VOC_CLASSES))
    kernel_shapes = [tuple(layer.kernel.shape) for layer in model.weighted_layers]
    assert [len(shape) for shape in kernel_shapes] == [4] * 24 + [2] * 2
    assert kernel_shapes[-2:] == [(7 * 7 * 1024, 4096), (4096, 7 * 7 * 30)]
    assert model.weighted_layers[-1].dropout == 0.5


def test_reset_classes_keeps_the_box_outputs_and_the_common_class():
    model_config = ModelConfig.from_architecture("yolov1-tiny", ("a", "b"))
    model_config = replace(model_config, input_size=64, grid=GridConfig(2, 2))
    old_model = create_random_model(model_config)
    old_model.weighted_layers[-1].bias.assign(np.arange(48) / 48)
    new_model = reset_classes(old_model, replace(model_config, class_names=("b", "c", "d")))
    images = np.random.default_rng(0).random((2, 64, 64, 3), np.float32)
    [old_predictions] = old_model(images)
    [new_predictions] = new_model(images)
    expected = old_predictions.numpy()[..., [0, 1, 2, 3, 4, 6]]
    np.testing.assert_allclose(new_predictions[..., :6], expected, atol=1e-5)


def test_yolov1_trains_resumes_freezes_and_exports(
    run_command, run_expecting_error, run_evaluate, synthetic_dataset
):
    small_cfg = (FIXTURE_DIRECTORY / "small.cfg").read_text()
    backbone_sections = small_cfg.partition("[yolo]")[0].rpartition("[conv")[0]
    model_config = ModelConfig.from_darknet_cfg(
        backbone_sections + OUTPUT_SECTIONS, Path("a.cfg"), ("a", "b", "c"), "stretch"
    )
    weights_path = save_model(create_random_model(model_config), Path("start.keras"))
    arguments = ["--train", synthetic_dataset, "--weights", weights_path, "--batch-size", 4]
    arguments += ["--shrink", 0, "--pair", 0, "--frozen-layers", 0, "--learning-rate", 3e-3]
    assert "--grid" in run_command("train", *arguments, "--epochs", 10).err  # unassigned boxes
    assert "step 20" in run_command("train", "--resume", "--epochs", 80).err
    assert "[N, 2, 2, 2, 5 + 3]" in run_command("freeze").out

    data_arguments = "--data", synthetic_dataset / "ImageSets/Main/trainval.txt"
    expected_score = run_evaluate(*data_arguments)["map_all_point"]
    assert expected_score > 0.2
    for export_path in ("m.xml", "m.tflite", "m.onnx"):
        run_command("freeze", "checkpoint/model.pb", "--output", export_path)
        score = run_evaluate("--weights", export_path, *data_arguments)["map_all_point"]
        assert score == pytest.approx(expected_score, abs=0.1)

    with pytest.raises(YoloError, match=r"128.*256"):
        Detector("checkpoint/model.pb", size=256)
    message = run_expecting_error("train", *arguments, "--fit-anchors", "--output", "other")
    assert "--fit-anchors" in message


def test_pretrained_classifier_initializes_a_detector(
    run_command, run_expecting_error, synthetic_dataset
):
    dataset = read_dataset(synthetic_dataset, "train")
    for sample_index, sample in enumerate(dataset.samples):
        for box_index, (box, class_id, _) in enumerate(sample.iterate_boxes()):
            class_directory = Path("crops", dataset.class_names[class_id])
            class_directory.mkdir(parents=True, exist_ok=True)
            crop = Image.open(sample.image_path).crop(box)
            crop.save(class_directory / f"{sample_index}-{box_index}.png")

    arguments = ["--pretrain", "--model", "yolov1-tiny", "--size", 64, "--output", "backbone"]
    message = run_expecting_error("train", *arguments, "--train", "crops/circle")
    assert "crops/circle" in message
    assert "--pretrain" in message
    # The low momentum lets the statistics converge in so few steps.
    arguments += ["--batch-size", 8, "--batch-norm-momentum", 0.5, "--epochs", 12]
    run_command("train", *arguments, "--train", "crops", "--val", "crops")
    history = read_history("backbone/history.csv")
    assert max(float(row["accuracy"] or 0) for row in history) >= 0.8

    for command in ["freeze"], ["detect", synthetic_dataset / "JPEGImages", "--weights"]:
        assert "--pretrain" in run_expecting_error(*command, "backbone/model.keras")

    arguments = ["--weights", "backbone/model.keras", "--frozen-layers", 1, "--size", 64]
    run_command("train", "--train", synthetic_dataset, *arguments, "--epochs", 1)
    state = CheckpointManager(Path("checkpoint")).load_checkpoint().trainer_state
    assert state.transferred_layer_count == 7
    backbone = load_pretrained_model(Path("backbone/model.keras"))
    detector = load_model("checkpoint/model.keras")
    assert detector.model_config.grid == GridConfig(7, 2)
    first_kernels = [model.weighted_layers[0].kernel for model in (detector, backbone)]
    np.testing.assert_array_equal(*first_kernels)
