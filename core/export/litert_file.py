"""Export to LiteRT's .tflite. The model configuration is stored in its `description` field."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np

from ..formats import pb
from ..formats.graph_def import import_graph, read_graph_def
from ..utils.extras import import_extra
from ..utils.framework import tf
from ..utils.native_logs import suppress_native_stderr

schema = import_extra("ai_edge_litert.schema_py_generated")


def write_model(
    pb_path: Path, output_path: Path, calibration_inputs: Sequence[np.ndarray] = ()
) -> None:
    """Convert a .pb. With `calibration_inputs`, weights and activations are quantized to int8.

    A transformer's activations have outliers that no calibrated range can hold. LiteRT quantizes
    them at run time instead, with a range for each token.
    """
    model_config = pb.read_required_metadata(pb_path)
    graph = import_graph(read_graph_def(pb_path))
    inputs = [graph.get_tensor_by_name(f"{pb.get_input_name(model_config)}:0")]
    outputs = [graph.get_tensor_by_name(f"{name}:0") for name in pb.get_output_names(model_config)]
    with suppress_native_stderr(), tf.compat.v1.Session(graph=graph) as session:
        converter = tf.compat.v1.lite.TFLiteConverter.from_session(session, inputs, outputs)
        if not calibration_inputs:
            flatbuffer = converter.convert()
        elif _has_attention(graph):
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            flatbuffer = converter.convert()
        else:
            flatbuffer = _quantize_model(converter, calibration_inputs)

    model = schema.ModelT.InitFromPackedBuf(flatbuffer)
    model.description = pb.serialize_metadata(model_config)
    # The input is resizable. Its default size is set to the model's, instead of 1x1.
    [subgraph] = model.subgraphs
    width, height = model_config.get_input_size()
    subgraph.tensors[subgraph.inputs[0]].shape = [1, height, width, 3]
    if model_config.end_to_end:
        _add_signature(model)
    builder = flatbuffers.Builder(len(flatbuffer) + 2**20)
    builder.Finish(model.Pack(builder), b"TFL3")
    output_path.write_bytes(builder.Output())


def _add_signature(model: Any) -> None:
    """With a signature, LiteRT resizes the input automatically and names the outputs."""
    [subgraph] = model.subgraphs
    inputs = [schema.TensorMapT(subgraph.tensors[index].name, index) for index in subgraph.inputs]
    outputs = [schema.TensorMapT(subgraph.tensors[index].name, index) for index in subgraph.outputs]
    model.signatureDefs = [schema.SignatureDefT(inputs, outputs, "serving_default")]


def _has_attention(graph: tf.Graph) -> bool:
    """Return whether the result of a softmax is a factor of a matrix product."""
    products = [node for node in graph.get_operations() if node.type == "BatchMatMulV2"]
    return any(product.inputs[0].op.type == "Softmax" for product in products)


def _quantize_model(converter: Any, calibration_inputs: Sequence[np.ndarray]) -> bytes:
    def iterate_inputs() -> Iterator[list[np.ndarray]]:
        return ([images] for images in calibration_inputs)

    float_model = schema.ModelT.InitFromPackedBuf(converter.convert())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = iterate_inputs
    options = tf.lite.experimental.QuantizationDebugOptions(
        denylisted_nodes=_list_unquantized_nodes(float_model)
    )
    with warnings.catch_warnings(action="ignore"):  # about the debugger's own interpreter
        debugger = tf.lite.experimental.QuantizationDebugger(
            converter=converter, debug_dataset=iterate_inputs, debug_options=options
        )
    return debugger.get_nondebug_quantized_model()


def _list_unquantized_nodes(model: Any) -> list[str]:
    """Return the names of the operations that stay in float32.

    256 levels are too coarse for the coordinates in the output layers and the box decoding. The
    ranges of the first layer's channels differ so much that one scale costs over a point of mAP.
    """
    [subgraph] = model.subgraphs
    opcodes = schema.BuiltinOperator
    layer_opcodes = (opcodes.CONV_2D, opcodes.DEPTHWISE_CONV_2D, opcodes.FULLY_CONNECTED)
    nodes = list(subgraph.operators)
    layers = [
        node for node in nodes if model.operatorCodes[node.opcodeIndex].builtinCode in layer_opcodes
    ]
    hidden_tensors: set[int] = set()  # those that a layer depends on
    for node in reversed(nodes):
        if node in layers or node.outputs[0] in hidden_tensors:
            hidden_tensors.update(node.inputs)
    second_layer = layers[min(1, len(layers) - 1)]
    stem_nodes = nodes[: nodes.index(second_layer)]
    return [
        subgraph.tensors[node.outputs[0]].name.decode()
        for node in nodes
        if node in stem_nodes or node.outputs[0] not in hidden_tensors
    ]
