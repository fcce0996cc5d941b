"""The commands as Python functions."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from helpers.environment import PROJECT_DIRECTORY
from helpers.training import read_history
from helpers.videos import write_video
from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.formats.model_files import load_model

import tf_yolo

IMPORT_SCRIPT = """
import os, sys
environment = dict(os.environ)
import tf_yolo
tf_yolo.train
assert dict(os.environ) == environment
print({"numpy", "tensorflow"} & set(sys.modules))
"""


def test_functions_on_a_worker_thread_match_the_commands(
    run_command, run_evaluate, synthetic_dataset, shapes_keras, capsys
):
    def run_pipeline():
        weights = tf_yolo.convert(shapes_keras, output="function.weights")
        run = tf_yolo.train(train=synthetic_dataset, weights=weights, epochs=1, output="python")
        return run, tf_yolo.evaluate(weights=tf_yolo.freeze(run.model), data=synthetic_dataset)

    with ThreadPoolExecutor(1) as pool:
        run, metrics = pool.submit(run_pipeline).result()
    assert capsys.readouterr().out == ""

    run_command("convert", shapes_keras, "--output", "cli.weights")
    assert Path("cli.weights").read_bytes() == Path("function.weights").read_bytes()
    run_command("train", "--train", synthetic_dataset, "--weights", "cli.weights", "--epochs", 1)
    command_weights = load_model("checkpoint/model.keras").get_weights()
    function_weights = load_model(run.model).get_weights()
    for actual, expected in zip(function_weights, command_weights, strict=True):
        np.testing.assert_array_equal(actual, expected)
    run_command("freeze")
    command_metrics = run_evaluate("--data", synthetic_dataset)
    assert command_metrics["map_all_point"] == metrics.map_all_point
    assert command_metrics["coco"] == metrics.coco
    assert metrics.map_all_point > 0.8


def run_page_examples(page_name, weights):
    """Run the Python blocks of a page with small weights and classes. Return their variables."""
    page = (PROJECT_DIRECTORY / "docs" / page_name).read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    replacements = {
        '"yolov3-tiny", classes': "classes",
        '"yolov3-tiny-coco"': repr(str(weights)),
        ", size=224": "",
        "minutes=3": "epochs=1",
        "epochs=10": "epochs=1",
        '"cat"': '"square", "triangle"',
        '"dog"': '"circle"',
    }
    for original, replacement in replacements.items():
        code = code.replace(original, replacement)
    namespace = {}
    exec(code, namespace)
    return namespace


def test_python_page_examples_run(synthetic_dataset, shapes_keras, three_class_sample):
    shutil.copytree(synthetic_dataset, "my_data")
    shutil.copytree("my_data/JPEGImages", "images")
    shutil.copy(three_class_sample.image_path, "photo.jpg")
    write_video("traffic.mp4", np.zeros((3, 64, 64, 3), np.uint8))
    namespace = run_page_examples("python.md", shapes_keras)
    assert namespace["scores"].map_all_point > 0.8
    assert set(namespace["dogs"].names) == {"circle"}
    assert Path("dogs.jpg").exists()
    assert namespace["detections"].frame_index == 2


def test_keras_page_examples_run(shapes_dataset, shapes_keras, three_class_sample):
    shutil.copytree(shapes_dataset, "my_data")
    shutil.copy(three_class_sample.image_path, "photo.jpg")
    namespace = run_page_examples("keras.md", shapes_keras)
    assert float(read_history("log.csv")[0]["val_map"]) > 0.8
    assert set(namespace["detections"].names) == set(SHAPE_NAMES)
    assert set(namespace["losses"]) == {"box", "confidence", "class"}
    assert namespace["model"].model_config.class_names == ("square", "triangle", "circle")


def test_import_has_no_side_effects_and_loads_no_large_library(spawn_python):
    assert spawn_python("-c", IMPORT_SCRIPT).communicate(timeout=60) == ("set()\n", "")
