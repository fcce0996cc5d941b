"""Freezing a model to a .pb: a float32 GraphDef with constant weights and fused batch norm.

The graph is traced with placeholders for the weights, because TensorFlow would copy large
constants several times. Each placeholder becomes a constant as the file is written.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..layers.blocks import ConvBlock
from ..layers.graph import use_precision
from ..model import Yolo
from ..structures.model_config import ModelConfig
from ..utils.files import atomic_write
from ..utils.framework import keras, tf
from . import pb
from .graph_def import check_operations, export_graph

# Adds the named output nodes of a graph, given the outputs of its network.
type _OutputBuilder = Callable[[list[tf.Tensor]], object]


class _WeightPlaceholders:
    """Creates placeholders, and records by node name how to compute the value of each."""

    def __init__(self) -> None:
        self.value_getters: dict[str, Callable[[], Any]] = {}

    def create_placeholder(self, shape: Any, get_value: Callable[[], Any]) -> tf.Tensor:
        placeholder = tf.compat.v1.placeholder(tf.float32, shape, "weights")
        self.value_getters[placeholder.op.name] = get_value
        return placeholder


class _FrozenLayer(keras.layers.Layer):
    """Runs any layer in inference mode, with placeholders for its weights."""

    def __init__(self, layer: keras.Layer, placeholders: _WeightPlaceholders) -> None:
        super().__init__(name=layer.name, dtype="float32")
        self.layer = layer
        self.placeholders = placeholders
        self.built = True

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        return self.layer.compute_output_spec(*args, **kwargs)

    def call(self, *args: Any, **kwargs: Any) -> Any:
        state_mapping = [
            (weight, self.placeholders.create_placeholder(weight.shape, weight.numpy))
            for weight in self.layer.weights
        ]
        with keras.StatelessScope(state_mapping):
            return self.layer(*args, **kwargs)


class _FusedBlock(_FrozenLayer):
    """Runs a `ConvBlock` with its batch normalization folded into the kernel and the bias."""

    def __init__(self, layer: ConvBlock, placeholders: _WeightPlaceholders) -> None:
        super().__init__(layer, placeholders)
        self.weight_shapes = [weight.shape for weight in layer.get_fused_weights()]

    def call(self, x: tf.Tensor) -> tf.Tensor:
        kernel, bias = (
            self.placeholders.create_placeholder(shape, partial(self._get_fused_weight, index))
            for index, shape in enumerate(self.weight_shapes)
        )
        return self.layer.apply_fused(x, kernel, bias)

    def _get_fused_weight(self, index: int) -> tf.Tensor:
        return self.layer.get_fused_weights()[index]


def write_pb(model: Yolo, path: Path) -> Path:
    """Freeze `model` to `path`, and return `path`."""
    model = _convert_to_float32(model)
    model_config = model.model_config

    def add_outputs(raw_outputs: list[tf.Tensor]) -> None:
        raw_outputs = _name_tensors(raw_outputs, pb.get_raw_output_names(model_config))
        predictions = model.head.decode_predictions(raw_outputs)
        _name_tensors(predictions, pb.get_output_names(model_config))

    _write_network(model.network, model_config, add_outputs, path)
    return path


def write_feature_pb(network: keras.Model, model_config: ModelConfig, path: Path) -> list[str]:
    """Freeze a float32 network of a model's first layers, and return its output node names."""
    output_names = [f"features/output_{index}" for index in range(len(network.outputs))]
    _write_network(network, model_config, partial(_name_tensors, names=output_names), path)
    return output_names


def _write_network(
    network: keras.Model, model_config: ModelConfig, add_outputs: _OutputBuilder, path: Path
) -> None:
    placeholders = _WeightPlaceholders()
    graph_def = _trace_network(network, model_config, add_outputs, placeholders)
    check_operations(graph_def, path)  # a custom layer can use any operation
    # Concatenated protobuf messages are parsed as one, so the file is written node by node.
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        for node in graph_def.node:
            message = tf.compat.v1.GraphDef(node=[node])
            get_value = placeholders.value_getters.get(node.name)
            if get_value:
                _convert_to_constant(message.node[0], tf.convert_to_tensor(get_value()))
            file.write(message.SerializeToString())
        file.write(tf.compat.v1.GraphDef(versions=graph_def.versions).SerializeToString())


def _convert_to_float32(model: Yolo) -> Yolo:
    """Return `model`, or a copy if its layers would cast their inputs to a lower precision."""
    if model.network.compute_dtype == "float32":
        return model
    with use_precision("float32"):
        float32_model = Yolo(model.model_config, model.pretrained_layer_count)
    float32_model.set_weights(model.get_weights())
    return float32_model


def _trace_network(
    network: keras.Model,
    model_config: ModelConfig,
    add_outputs: _OutputBuilder,
    placeholders: _WeightPlaceholders,
) -> tf.compat.v1.GraphDef:
    freeze_layer = partial(_freeze_layer, placeholders=placeholders)
    network = keras.models.clone_model(network, clone_function=freeze_layer)
    width, height = model_config.fixed_input_size or (None, None)
    with tf.Graph().as_default() as graph:
        tf.constant(pb.serialize_metadata(model_config), name=pb.METADATA_NODE)
        images = tf.compat.v1.placeholder(tf.float32, [None, height, width, 3], pb.INPUT_NODE)
        add_outputs(keras.tree.flatten(network(images)))
    return export_graph(graph)


def _freeze_layer(layer: keras.Operation, placeholders: _WeightPlaceholders) -> keras.Operation:
    if isinstance(layer, ConvBlock):
        return _FusedBlock(layer, placeholders)
    if isinstance(layer, keras.Layer) and layer.weights:
        return _FrozenLayer(layer, placeholders)
    # A copy, because a shared layer would keep every clone and its weights alive.
    return type(layer).from_config(layer.get_config())


def _name_tensors(tensors: list[tf.Tensor], names: list[str]) -> list[tf.Tensor]:
    return [tf.identity(tensor, name=name) for tensor, name in zip(tensors, names, strict=True)]


def _convert_to_constant(placeholder: tf.compat.v1.NodeDef, value: tf.Tensor) -> None:
    placeholder.op = "Const"
    tensor = placeholder.attr["value"].tensor
    tensor.dtype = placeholder.attr["dtype"].type
    tensor.tensor_content = bytes(memoryview(value))
    tensor.tensor_shape.CopyFrom(placeholder.attr["shape"].shape)
    del placeholder.attr["shape"]
