"""Export to ONNX. The model configuration is stored in its metadata."""

from pathlib import Path
from typing import Any

import numpy as np

from ..formats import pb
from ..formats.graph_def import extract_weights, read_graph_def
from ..utils.extras import import_extra

OPSET = 17


def write_model(pb_path: Path, output_path: Path) -> None:
    """Convert a .pb."""
    model_config = pb.read_required_metadata(pb_path)
    # The converter would hold about 60 copies of the weights, so they are inserted afterwards.
    graph_def, weights = extract_weights(read_graph_def(pb_path))
    model, _ = import_extra("tf2onnx").convert.from_graph_def(
        graph_def,
        input_names=[f"{pb.get_input_name(model_config)}:0", *weights],
        output_names=[f"{name}:0" for name in pb.get_output_names(model_config)],
        opset=OPSET,
    )
    _insert_weights(model.graph, weights)
    if model_config.end_to_end:
        _normalize_tensor_names(model.graph)
    model.metadata_props.add(key=pb.METADATA_NODE, value=pb.serialize_metadata(model_config))
    output_path.write_bytes(model.SerializeToString())


def _insert_weights(graph: Any, weights: dict[str, np.ndarray]) -> None:
    """Replace the weight inputs with initializers. Kernels are stored in ONNX's axis order."""
    del graph.input[1:]
    for node in list(graph.node):
        if node.op_type == "Transpose" and node.input[0] in weights:
            permutation = node.attribute[0].ints
            weights[node.output[0]] = weights[node.input[0]].transpose(permutation)
            graph.node.remove(node)
    numpy_helper = import_extra("onnx").numpy_helper
    used_names = {name for node in graph.node for name in node.input}
    for name in sorted(weights.keys() & used_names):
        graph.initializer.append(numpy_helper.from_array(weights[name], name))


def _normalize_tensor_names(graph: Any) -> None:
    """Remove TensorFlow's ":0" suffix from the input and outputs of an end-to-end graph."""
    node_names = (pb.END_TO_END_INPUT_NODE, *pb.END_TO_END_OUTPUT_NODES)
    new_names = {f"{name}:0": name for name in node_names}
    for node in graph.node:
        for tensor_names in (node.input, node.output):
            tensor_names[:] = [new_names.get(name, name) for name in tensor_names]
    for value_info in (*graph.input, *graph.output, *graph.value_info):
        value_info.name = new_names.get(value_info.name, value_info.name)
