"""Reading the graph of a .pb or a SavedModel, whose operations must have no side effects."""

from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from ..utils.errors import YoloError
from ..utils.framework import tf
from . import pb

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel  # isort: skip (after `framework`)

__all__ = [
    "SavedModel",
    "check_operations",
    "export_graph",
    "extract_weights",
    "import_graph",
    "read_graph_def",
]

MAX_INLINE_CONSTANT_BYTES = 100_000

# A graph could also access files or call Python, so its operations are restricted to these.
# fmt: off
_ALLOWED_OPERATIONS = {
    # Graph structure
    "Assert", "Const", "EnsureShape", "Identity", "IdentityN", "Merge", "NoOp", "Placeholder",
    "PlaceholderWithDefault", "StopGradient", "Switch",
    # Elementwise arithmetic
    "Abs", "Add", "AddN", "AddV2", "BiasAdd", "Cast", "Ceil", "ClipByValue", "Cos", "DivNoNan",
    "Erf", "Erfc", "Exp", "Expm1", "Floor", "FloorDiv", "FloorMod", "Log", "Log1p", "Maximum",
    "Minimum", "Mul", "MulNoNan", "Neg", "Pow", "RealDiv", "Reciprocal", "Round", "Rsqrt", "Sign",
    "Sin", "Sqrt", "Square", "SquaredDifference", "Sub",
    # Comparison and logic
    "Equal", "Greater", "GreaterEqual", "IsFinite", "IsInf", "IsNan", "Less", "LessEqual",
    "LogicalAnd", "LogicalNot", "LogicalOr", "NotEqual", "Select", "SelectV2",
    # Reductions
    "All", "Any", "ArgMax", "ArgMin", "Cumsum", "Max", "Mean", "Min", "Prod", "Sum",
    # Activations and normalization
    "Elu", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "LRN", "LeakyRelu",
    "LogSoftmax", "Relu", "Relu6", "Selu", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh",
    # Matrix products, convolution, pooling and resizing
    "AvgPool", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Conv2D", "Conv2DBackpropInput",
    "DepthwiseConv2dNative", "Einsum", "ExtractImagePatches", "MatMul", "MaxPool", "ResizeBicubic",
    "ResizeBilinear", "ResizeNearestNeighbor",
    # Shapes, indexing and padding. A dilated convolution uses SpaceToBatchND and BatchToSpaceND.
    "BatchToSpaceND", "BroadcastArgs", "BroadcastTo", "ConcatV2", "DepthToSpace", "ExpandDims",
    "Fill", "GatherNd", "GatherV2", "MatrixBandPart", "MirrorPad", "OneHot", "OnesLike", "Pack",
    "Pad", "PadV2", "Range", "Rank", "Reshape", "ReverseV2", "Roll", "Shape", "ShapeN", "Size",
    "Slice", "SpaceToBatchND", "SpaceToDepth", "Split", "SplitV", "Squeeze", "StridedSlice", "Tile",
    "Transpose", "Unpack", "ZerosLike",
    # Postprocessing and image decoding in an end-to-end export
    "DecodeImage", "DecodeJpeg", "DecodePaddedRaw", "DecodePng", "NonMaxSuppressionV4",
    "StaticRegexReplace", "StringJoin", "StringLength", "StringSplitV2", "Substr",
}
# fmt: on

# TensorFlow 1.15 rejects a node with an attribute that was added later, even at its default value.
_ATTRIBUTES_AFTER_TF_1_15 = {
    "BatchMatMulV2": ("grad_x", "grad_y"),
    "DepthwiseConv2dNative": ("explicit_paddings",),
    "MatMul": ("grad_a", "grad_b"),
    "MaxPool": ("explicit_paddings",),
}


def read_graph_def(path: Path) -> tf.compat.v1.GraphDef:
    """Parse a .pb or the saved_model.pb of a SavedModel.

    Raises:
        YoloError: If the file is corrupt, or has functions or operations that are not allowed.
    """
    try:
        contents = np.memmap(path, mode="r").data
        if pb.is_saved_model(path):
            graph_def = SavedModel.FromString(contents).meta_graphs[0].graph_def
        else:
            graph_def = tf.compat.v1.GraphDef.FromString(contents)
    except DecodeError, IndexError, ValueError:
        raise pb.create_unreadable_error(path) from None
    check_operations(graph_def, path)
    return graph_def


def check_operations(graph_def: tf.compat.v1.GraphDef, path: Path) -> None:
    """Raise `YoloError` if the graph of the file `path` has functions or disallowed operations."""
    disallowed_operations = {node.op for node in graph_def.node} - _ALLOWED_OPERATIONS
    if disallowed_operations or graph_def.library.function:
        names = ", ".join(sorted(disallowed_operations)) or "library functions"
        raise YoloError(f"{path}: the graph contains operations that are not allowed: {names}")


def extract_weights(
    graph_def: tf.compat.v1.GraphDef,
) -> tuple[tf.compat.v1.GraphDef, dict[str, np.ndarray]]:
    """Replace large constants with placeholders, because a session copies constants several times.

    Returns:
        The new graph, and the values to feed by tensor name.
    """
    stripped_graph_def = tf.compat.v1.GraphDef(versions=graph_def.versions)
    weights = {}
    for node in graph_def.node:
        contents = _get_float_contents(node)
        if len(contents) <= MAX_INLINE_CONSTANT_BYTES:
            stripped_graph_def.node.append(node)
            continue
        tensor = node.attr["value"].tensor
        shape = [dimension.size for dimension in tensor.tensor_shape.dim]
        # TensorFlow's allocations are aligned, so feeding this array needs no copy.
        value = tf.constant(np.frombuffer(contents, np.float32).reshape(shape))
        weights[f"{node.name}:0"] = np.asarray(memoryview(value))
        placeholder = stripped_graph_def.node.add(name=node.name, op="Placeholder")
        placeholder.attr["dtype"].type = tensor.dtype
        placeholder.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
    return stripped_graph_def, weights


def _get_float_contents(node: tf.compat.v1.NodeDef) -> bytes:
    """Return the bytes of a float32 constant, and no bytes for any other node."""
    if node.op != "Const":
        return b""
    tensor = node.attr["value"].tensor
    return tensor.tensor_content if tensor.dtype == tf.float32 else b""


def import_graph(graph_def: tf.compat.v1.GraphDef) -> tf.Graph:
    """Return a new graph with the nodes of `graph_def`, under their original names."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


def export_graph(graph: tf.Graph) -> tf.compat.v1.GraphDef:
    """Return the GraphDef in a form that TensorFlow 1.15 also loads.

    Other default attributes are kept, because only TensorFlow defines their default values.
    """
    graph_def = graph.as_graph_def()
    for node in graph_def.node:
        for attribute_name in _ATTRIBUTES_AFTER_TF_1_15.get(node.op, ()):
            node.attr.pop(attribute_name, None)
    return graph_def
