"""Class names from the .data file next to Darknet weights."""

from pathlib import Path

import pytest
from helpers.one_box_model import write_one_box_weights
from tf_yolo.config import RuntimeConfig
from tf_yolo.formats.model_files import load_model
from tf_yolo.inference.runtimes.factory import create_runtime

from tf_yolo import Detector, YoloError


def write_data_file(name, names_entry, class_count=1):
    Path(name).write_text(f"classes = {class_count}\n# names = old\nnames = {names_entry}\n")


def test_data_file_provides_class_names_and_is_part_of_the_cache_key():
    weights_path = write_one_box_weights("set/tiny.weights")
    Path("set/bird.names").write_text("bird\n")
    Path("set/cat.names").write_text("cat\n")
    Path("set/tensors.data").write_bytes(bytes(range(256)))
    write_data_file("set/two_classes.data", "cat.names", class_count=2)
    write_data_file("set/obj.data", r"C:\darknet\data\bird.names")
    assert Detector(weights_path).model_config.class_names == ("bird",)
    Path("set/bird.names").write_text("crow\n")
    assert Detector(weights_path).model_config.class_names == ("crow",)
    write_data_file("set/obj.data", "data/cat.names")
    assert Detector(weights_path).model_config.class_names == ("cat",)


def test_conflicting_data_files_are_named_in_the_error():
    weights_path = write_one_box_weights()
    for name in ("bird", "cat"):
        Path(f"{name}.names").write_text(name)
        write_data_file(f"{name}.data", f"{name}.names")
    with pytest.raises(YoloError, match=r"bird\.data:3.*cat\.data:3.*net\.names"):
        load_model(weights_path)
    runtime = create_runtime(weights_path, RuntimeConfig(), True, class_names=("dog",))
    assert runtime.model_config.class_names == ("dog",)
    Path("cat.data").rename("net.data")
    assert load_model(weights_path).model_config.class_names == ("cat",)
    Path("cat.names").write_text("cat\ndog\n")
    with pytest.raises(YoloError, match=r"net\.data:3.*cat\.names.*2"):
        load_model(weights_path)
