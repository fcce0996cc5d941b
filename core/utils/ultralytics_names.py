"""Ultralytics' names and their equivalents here, for error messages. None is accepted as an alias.

docs/migrating.md has the same tables.
"""

from typing import NamedTuple


class Equivalent(NamedTuple):
    """What replaces an option of Ultralytics.

    Attributes:
        option_names: The first one that the command has applies. Empty if no option replaces it.
        note: How the value differs, or what to do instead.
    """

    option_names: tuple[str, ...]
    note: str = ""


_OUTPUT = Equivalent(("output",))
_COLOR_JITTER = Equivalent(("colour",))

OPTION_EQUIVALENTS = {
    "agnostic_nms": Equivalent(("class_agnostic",)),
    "amp": Equivalent(("precision",)),
    "batch": Equivalent(("batch_size",)),
    "box": Equivalent(("box_weight",), "It is relative to the class loss."),
    "cfg": Equivalent(("config",), "It is a TOML file."),
    "compile": Equivalent(("xla",)),
    "conf": Equivalent(("score",)),
    "data": Equivalent(("train", "int8")),
    "device": Equivalent((), "Select GPUs with the environment variable CUDA_VISIBLE_DEVICES."),
    "exist_ok": Equivalent(("overwrite",)),
    "fliplr": Equivalent(("flip",)),
    "format": Equivalent(("output",), "Its extension selects the format, as in model.onnx."),
    "freeze": Equivalent(("frozen_layers",), "It counts convolutions, not blocks."),
    "half": Equivalent(("precision",)),
    "hsv_s": _COLOR_JITTER,
    "hsv_v": _COLOR_JITTER,
    "imgsz": Equivalent(("size", "shape")),
    "lr0": Equivalent(("learning_rate",)),
    "lrf": Equivalent(("final_learning_rate",), "It is a learning rate, not a fraction of one."),
    "model": Equivalent(("weights",)),
    "name": _OUTPUT,
    "nms": Equivalent(("end_to_end",)),
    "patience": Equivalent(("early_stopping",)),
    "plots": Equivalent(("report",), "It is a directory."),
    "pretrained": Equivalent(("weights",)),
    "project": _OUTPUT,
    "save_crop": Equivalent(("save_crops",)),
    "save_json": Equivalent(("save_coco", "json"), "It is a file path."),
    "save_txt": Equivalent(("csv",), "For YOLO text files, use the command `labels`."),
    "scale": Equivalent(("zoom",)),
    "source": Equivalent(("image_paths", "video")),
    "time": Equivalent(("minutes",), "It is in minutes, not hours."),
    "tracker": Equivalent(("track",), "It takes no value."),
    "translate": Equivalent(("shift",), "It is a probability."),
}

# The commands that replace each mode, with any flag that they require.
MODE_COMMANDS: dict[str, list[tuple[str, ...]]] = {
    "train": [("train",)],
    "val": [("evaluate",)],
    "predict": [("detect",), ("video",)],
    "export": [("freeze",)],
    "track": [("video", "--track")],
}

UNSUPPORTED_TASKS = ("segment", "classify", "pose", "obb")

MODEL_CLASS_NAME = "YOLO"
ATTRIBUTE_EQUIVALENTS = {
    MODEL_CLASS_NAME: "tf_yolo.Detector to detect, tf_yolo.train, tf_yolo.evaluate, tf_yolo.freeze "
    "to export, or tf_yolo.load_model for the Keras model",
    "predict": "tf_yolo.Detector(model)(source)",
    "track": "tf_yolo.Detector(model).track(source)",
    "val": "tf_yolo.evaluate",
}
