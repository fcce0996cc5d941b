"""The TensorFlow 1 checkpoints of YunYang1994/tensorflow-yolov3."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from google.protobuf.message import DecodeError

from ..layers.blocks import BATCH_NORM_EPSILON, ConvBlock
from ..model import Yolo
from ..structures.architectures import ANCHORS_PER_SCALE, STANDARD_ANCHORS, Anchors
from ..structures.classes import resolve_class_names
from ..structures.model_config import FIRST_CLASS_INDEX, ModelConfig
from ..utils.errors import YoloError
from ..utils.files import register_input_paths
from ..utils.framework import tf
from .resolve import list_model_files

type CheckpointWeights = Literal["auto", "average", "raw"]
type GraphConstants = dict[str, np.ndarray]

TF1_BATCH_NORM_EPSILON = 1e-3
TF1_EMA_DECAY = 0.9995
# The fraction of the random initialization that may remain in an EMA. Errors add up over 75 layers.
MAX_EMA_INITIAL_FRACTION = 1e-3

_EMA_SUFFIX = "/ExponentialMovingAverage"
_EMA_DECAY_CONSTANT = "ExponentialMovingAverage/decay"
_STEP_VARIABLE = "learn_rate/global_step"
_OUTPUT_BIAS_VARIABLE = "conv_lbbox/bias"
_OPTIMIZER_VARIABLE_PATTERN = re.compile(
    r"(/Adam(_\d+)?|/Momentum|beta\d_power(_\d+)?|global_step)$"
)
_GRAPH_CONSTANT_PATTERN = re.compile(
    rf"(?:^|/)(pred_[sml]bbox/mul_[12]/y|{_EMA_DECAY_CONSTANT})$",
)
_BATCH_NORM_VARIABLES = {
    "scale": "gamma",
    "bias": "beta",
    "mean": "moving_mean",
    "variance": "moving_variance",
}

log = logging.getLogger(__name__)


def read_tf1_checkpoint(
    index_path: Path,
    class_names: tuple[str, ...] | None,
    checkpoint_weights: CheckpointWeights = "auto",
) -> Yolo:
    """Load a checkpoint as a fully pretrained YOLOv3, with the anchors of its .meta file.

    Args:
        index_path: The .index file.
        class_names: The names of its classes, which a checkpoint does not store.
        checkpoint_weights: "raw", "average" (the EMA), or "auto" for the EMA if it has converged.
    """
    register_input_paths(*list_model_files(index_path))
    meta_path = index_path.with_suffix(".meta")
    constants: GraphConstants = {}
    anchors = None
    if meta_path.is_file():
        constants = read_graph_constants(meta_path)
        anchors = compute_anchors(constants, meta_path)
    try:
        checkpoint = tf.train.load_checkpoint(str(index_path.with_suffix("")))
        use_ema = should_use_ema(checkpoint, constants, checkpoint_weights, index_path)
        reader = _VariableReader(checkpoint, use_ema, index_path)
        class_count = reader.count_classes(default=len(class_names) if class_names else 1)
        class_names = resolve_class_names(class_count, class_names, index_path)
        model_config = ModelConfig.from_architecture("yolov3", class_names)
        model = Yolo(replace(model_config, anchors=anchors or STANDARD_ANCHORS))
        for scope, block in zip(_list_scopes(), model.weighted_layers, strict=True):
            _assign_block_weights(block, scope, reader)
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
        raise YoloError(f"{index_path}: corrupt, or its .data file is missing: {error}") from None
    reader.check_all_read()
    if not all(np.isfinite(weight).all() for weight in model.get_weights()):
        raise YoloError(
            f"{index_path}: the weights contain NaN or infinity, because training diverged. Use "
            "an earlier checkpoint."
        )
    if not anchors:
        log.warning(
            "%s does not exist, so the anchors are unknown. Using the default anchors; convert "
            "with --anchors to override them.",
            meta_path,
        )
    elif anchors != STANDARD_ANCHORS:
        log.info("Using the custom anchors from %s.", meta_path)
    return model


class _VariableReader:
    """Reads the model variables of a checkpoint, and tracks those that have not been read."""

    def __init__(self, checkpoint: Any, use_ema: bool, index_path: Path) -> None:
        self._checkpoint = checkpoint
        self._use_ema = use_ema
        self._index_path = index_path
        self._shapes = checkpoint.get_variable_to_shape_map()
        self._unread_names = {
            name.removesuffix(_EMA_SUFFIX)
            for name in self._shapes
            if not _OPTIMIZER_VARIABLE_PATTERN.search(name)
        }

    def count_classes(self, default: int) -> int:
        """Return `default` without an output layer, so that `read_variable` reports the error."""
        for name in (_OUTPUT_BIAS_VARIABLE, _OUTPUT_BIAS_VARIABLE + _EMA_SUFFIX):
            if self._shapes.get(name):
                return self._shapes[name][0] // ANCHORS_PER_SCALE - FIRST_CLASS_INDEX
        return default

    def read_variable(self, name: str, expected_shape: tuple[int, ...]) -> np.ndarray:
        self._unread_names.discard(name)
        if self._use_ema and name + _EMA_SUFFIX in self._shapes:
            name += _EMA_SUFFIX
        if tuple(self._shapes.get(name, ())) != expected_shape:
            actual = tuple(self._shapes[name]) if name in self._shapes else "missing"
            raise YoloError(
                f"{self._index_path}: not a checkpoint of YunYang1994/tensorflow-yolov3: variable "
                f"{name} must have the shape {expected_shape}, but is {actual}"
            )
        return self._checkpoint.get_tensor(name)

    def check_all_read(self) -> None:
        if not self._unread_names:
            return
        has_deconvolution = any("conv2d_transpose" in name for name in self._unread_names)
        cause = 'UPSAMPLE_METHOD = "deconv"' if has_deconvolution else "a modified network"
        example_names = ", ".join(sorted(self._unread_names)[:4])
        raise YoloError(
            f"{self._index_path}: unexpected variables: {example_names}. A checkpoint trained with "
            f"{cause} cannot be converted. A .pb frozen from it runs without conversion."
        )


def _assign_block_weights(block: ConvBlock, scope: str, reader: _VariableReader) -> None:
    for weight in block.weights:
        name = "weight" if weight.name == "kernel" else weight.name
        if block.batch_norm and name in _BATCH_NORM_VARIABLES:
            name = f"batch_normalization/{_BATCH_NORM_VARIABLES[name]}"
        weight.assign(reader.read_variable(f"{scope}/{name}", tuple(weight.shape)))
    if block.batch_norm:  # the output depends only on the sum of the variance and epsilon
        epsilon_difference = TF1_BATCH_NORM_EPSILON - BATCH_NORM_EPSILON
        block.variance.assign_add(np.full(block.filters, epsilon_difference))


def should_use_ema(
    checkpoint: Any,
    constants: GraphConstants,
    checkpoint_weights: CheckpointWeights,
    index_path: Path,
) -> bool:
    """Return whether to load the exponential moving average (EMA) instead of the raw weights.

    The EMA of these checkpoints starts from random weights even if pretrained ones were loaded,
    and that initialization decays slowly.
    """
    has_raw_weights = checkpoint.has_tensor(_OUTPUT_BIAS_VARIABLE)
    has_ema = checkpoint.has_tensor(_OUTPUT_BIAS_VARIABLE + _EMA_SUFFIX)
    if checkpoint_weights != "auto":
        is_available = has_raw_weights if checkpoint_weights == "raw" else has_ema
        if not is_available:
            raise YoloError(
                f"{index_path} contains no {checkpoint_weights} weights. Omit --checkpoint-weights."
            )
        return checkpoint_weights == "average"
    if not (has_raw_weights and has_ema):
        return has_ema

    step_count = 0
    if checkpoint.has_tensor(_STEP_VARIABLE):
        step_count = int(checkpoint.get_tensor(_STEP_VARIABLE))
    decay = max(TF1_EMA_DECAY, float(constants.get(_EMA_DECAY_CONSTANT, 0)))
    initial_fraction = decay**step_count
    has_converged = initial_fraction <= MAX_EMA_INITIAL_FRACTION
    log.info(
        "%s: using the %s weights. After %d steps, %.1f%% of the EMA is its random initialization. "
        "Convert with --checkpoint-weights to override this.",
        index_path,
        "average" if has_converged else "raw",
        step_count,
        100 * initial_fraction,
    )
    return has_converged


def read_graph_constants(meta_path: Path) -> GraphConstants:
    """Return the anchors, strides and EMA decay in a .meta file. Its graph is never run."""
    try:
        graph_def = tf.compat.v1.MetaGraphDef.FromString(meta_path.read_bytes()).graph_def
    except DecodeError:
        return {}
    constants = {}
    for node in graph_def.node:
        match = _GRAPH_CONSTANT_PATTERN.search(node.name) if node.op == "Const" else None
        if match:
            constants[match[1]] = tf.make_ndarray(node.attr["value"].tensor)
    return constants


def compute_anchors(constants: GraphConstants, meta_path: Path) -> Anchors:
    """Return the anchors in pixels. The graph multiplies anchors in grid cells by the stride."""
    try:
        anchors_by_scale = [
            constants[f"pred_{scale}bbox/mul_1/y"] * constants[f"pred_{scale}bbox/mul_2/y"]
            for scale in "sml"
        ]
        anchors = np.reshape(anchors_by_scale, (len(STANDARD_ANCHORS), 2)).astype(float).round(4)
    except KeyError, ValueError:
        raise YoloError(
            f"{meta_path}: corrupt, or without the anchor constants of "
            "YunYang1994/tensorflow-yolov3. Move the file, and convert with --anchors."
        ) from None
    return tuple((width, height) for width, height in anchors.tolist())


def _list_scopes() -> list[str]:
    """Return the variable scope of each convolution, in Darknet's order."""
    scopes = ["darknet/conv0"]
    conv_index = 1
    residual_index = 0
    for residual_count in (1, 2, 8, 8, 4):
        scopes.append(f"darknet/conv{conv_index}")
        for _ in range(residual_count):
            scopes.append(f"darknet/residual{residual_index}/conv1")
            scopes.append(f"darknet/residual{residual_index}/conv2")
            residual_index += 1
        conv_index += 1 + 2 * residual_count
    for scale, neck_indices in [("l", range(52, 57)), ("m", range(57, 63)), ("s", range(63, 69))]:
        scopes += [f"conv{index}" for index in neck_indices]
        scopes += [f"conv_{scale}obj_branch", f"conv_{scale}bbox"]
    return scopes
