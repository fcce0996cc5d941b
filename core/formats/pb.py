"""The interface of a .pb: its tensor names and its metadata. This module needs no TensorFlow."""

import re
from mmap import ACCESS_READ, mmap
from pathlib import Path

from ..structures.model_config import ModelConfig
from ..utils.errors import YoloError

INPUT_NODE = "input/input_data"
END_TO_END_INPUT_NODE = "image"
END_TO_END_OUTPUT_NODES = ("boxes", "scores", "class_ids", "count")
METADATA_NODE = "tf_yolo/description"
SAVED_MODEL_FILENAME = "saved_model.pb"  # in the directory of a SavedModel

# A GraphDef stores a string constant verbatim, so the metadata is found without parsing 250 MB.
_METADATA_PATTERN = re.compile(rb'\{"format_version": .*\n')
# The protobuf tag of a SavedModel's first field, its version. A GraphDef starts with a node.
_SAVED_MODEL_FIRST_BYTE = b"\x08"


def get_input_name(model_config: ModelConfig) -> str:
    return END_TO_END_INPUT_NODE if model_config.end_to_end else INPUT_NODE


def get_output_names(model_config: ModelConfig) -> list[str]:
    if model_config.end_to_end:
        return list(END_TO_END_OUTPUT_NODES)
    return [f"pred_{output_spec.name}/concat_2" for output_spec in model_config.output_specs]


def get_raw_output_names(model_config: ModelConfig) -> list[str]:
    """Return the last nodes before decoding, where the TensorFlow runtime returns to float32."""
    return [f"conv_{output_spec.name}/raw_output" for output_spec in model_config.output_specs]


def describe_tensors(model_config: ModelConfig) -> dict[str, str]:
    """Return the shape and contents of the input and of each output, by tensor name."""
    if model_config.end_to_end:
        return _describe_end_to_end_tensors(model_config.shape, model_config.end_to_end.max_boxes)
    batch_size = 1 if model_config.shape else "N"
    spatial_shape = _format_spatial_shape(model_config.fixed_input_size)
    input_description = f"[{batch_size}, {spatial_shape}, 3], RGB in 0..1"
    if not model_config.fixed_input_size:
        input_description += f", H and W multiples of {model_config.size_divisibility}"
    descriptions = {f"{INPUT_NODE}:0": input_description}
    output_names = get_output_names(model_config)
    for name, output_spec in zip(output_names, model_config.output_specs, strict=True):
        descriptions[f"{name}:0"] = output_spec.shape
    return descriptions


def _describe_end_to_end_tensors(
    input_size: tuple[int, int] | None, max_boxes: int
) -> dict[str, str]:
    boxes, scores, class_ids, count = END_TO_END_OUTPUT_NODES
    return {
        END_TO_END_INPUT_NODE: f"[1, {_format_spatial_shape(input_size)}, 3], RGB uint8",
        boxes: f"[1, {max_boxes}, 4], xyxy in image pixels",
        scores: f"[1, {max_boxes}]",
        class_ids: f"[1, {max_boxes}]",
        count: "[1]",
    }


def _format_spatial_shape(input_size: tuple[int, int] | None) -> str:
    width, height = input_size or ("W", "H")
    return f"{height}, {width}"


def serialize_metadata(model_config: ModelConfig) -> str:
    """Return the value of METADATA_NODE. The newline terminates it for `read_metadata`."""
    return model_config.to_json() + "\n"


def read_metadata(path: Path) -> ModelConfig | None:
    """Return the configuration in a frozen model, or None if tf-yolo did not write the file."""
    if not path.stat().st_size:  # an empty file cannot be mapped
        return None
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as contents:
        match = _METADATA_PATTERN.search(contents)
        return ModelConfig.from_json(match.group(), path) if match else None


def read_required_metadata(path: Path) -> ModelConfig:
    """Return the configuration in a .pb, or in a SavedModel, .onnx or .tflite exported from one."""
    model_config = read_metadata(path)
    if model_config:
        return model_config
    message = f"{path}: truncated, or not written by tf-yolo."
    if path.suffix.lower() == ".pb":
        message += " A .pb without metadata supports only inference with --runtime tensorflow."
    raise YoloError(message)


def is_saved_model(path: Path) -> bool:
    """Return whether a .pb contains a SavedModel, as opposed to a GraphDef."""
    with path.open("rb") as file:
        return path.suffix.lower() == ".pb" and file.read(1) == _SAVED_MODEL_FIRST_BYTE


def create_unreadable_error(path: Path) -> YoloError:
    """Return the error for a frozen model that its runtime cannot parse."""
    suffix = path.suffix.lower()
    if suffix == ".pb":
        return YoloError(
            f"{path}: truncated, or not frozen by tf-yolo or YunYang1994/tensorflow-yolov3"
        )
    if suffix == ".xml":
        return YoloError(f"{path}: truncated, not written by tf-yolo, or missing its .bin file")
    return YoloError(f"{path}: truncated, or not written by tf-yolo")
