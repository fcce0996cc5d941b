"""Export to SavedModel, for TensorFlow Serving: the frozen graph and its signatures in one file."""

from pathlib import Path

from ..formats import pb
from ..formats.graph_def import SavedModel, import_graph, read_graph_def
from ..utils.framework import tf
from .image_decoding import decode_image

DEFAULT_SIGNATURE = "serving_default"
BYTES_SIGNATURE = "serving_bytes"
BYTES_INPUT_NODE = "image_bytes"


def write_model(pb_path: Path, output_path: Path) -> None:
    """Convert a .pb. `output_path` is the file inside the SavedModel directory."""
    model_config = pb.read_required_metadata(pb_path)
    saved_model = SavedModel(saved_model_schema_version=1)
    meta_graph = saved_model.meta_graphs.add(graph_def=read_graph_def(pb_path))
    meta_graph.meta_info_def.tags.append(tf.saved_model.SERVING)
    # For each signature: the key of its input, and the name of that node.
    if model_config.end_to_end:
        _add_image_decoder(meta_graph.graph_def)
        signature_inputs = {
            DEFAULT_SIGNATURE: (pb.END_TO_END_INPUT_NODE, pb.END_TO_END_INPUT_NODE),
            BYTES_SIGNATURE: (BYTES_INPUT_NODE, BYTES_INPUT_NODE),
        }
    else:
        signature_inputs = {DEFAULT_SIGNATURE: ("images", pb.INPUT_NODE)}

    with import_graph(meta_graph.graph_def).as_default() as graph:
        outputs = {
            name.partition("/")[0]: graph.get_tensor_by_name(f"{name}:0")
            for name in pb.get_output_names(model_config)
        }
        for signature_name, (input_key, node_name) in signature_inputs.items():
            inputs = {input_key: graph.get_tensor_by_name(f"{node_name}:0")}
            signature = tf.compat.v1.saved_model.predict_signature_def(inputs, outputs)
            meta_graph.signature_def[signature_name].CopyFrom(signature)
    output_path.write_bytes(saved_model.SerializeToString())


def _add_image_decoder(graph_def: tf.compat.v1.GraphDef) -> None:
    """Make the decoded file the default of the image input, so both signatures share a graph."""
    image_node = next(node for node in graph_def.node if node.name == pb.END_TO_END_INPUT_NODE)
    with tf.Graph().as_default() as decoder_graph:
        encoded_images = tf.compat.v1.placeholder(tf.string, [1], BYTES_INPUT_NODE)
        with tf.name_scope("decoding"):
            images = decode_image(encoded_images[0])[tf.newaxis]
    graph_def.node.extend(decoder_graph.as_graph_def().node)
    image_node.op = "PlaceholderWithDefault"
    image_node.input.append(images.op.name)
