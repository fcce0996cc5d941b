"""Export to OpenVINO IR: an .xml with the network and its configuration, and a .bin of weights."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from ..formats import pb
from ..utils.extras import import_extra

# How much of the activations' range SmoothQuant moves into the kernels. With NNCF's 0.95, the
# error of DINOv2's features is over twice as large.
SMOOTH_QUANT_ALPHA = 0.5


def write_model(
    pb_path: Path, output_path: Path, calibration_inputs: Sequence[np.ndarray] = ()
) -> None:
    """Convert a .pb. With `calibration_inputs`, weights and activations are quantized to int8."""
    openvino = import_extra("openvino")
    model_config = pb.read_required_metadata(pb_path)
    model = openvino.Core().read_model(pb_path)
    if model_config.end_to_end:
        for port in (*model.inputs, *model.outputs):
            port.get_tensor().add_names({name.removesuffix(":0") for name in port.names})
    if calibration_inputs:
        model = _quantize_model(model, calibration_inputs)
    model.set_rt_info(model_config.to_json(), pb.METADATA_NODE.split("/"))
    try:
        openvino.save_model(model, output_path, compress_to_fp16=False)
    except RuntimeError as error:  # its C++ streams do not preserve errno
        reason = str(error).strip().rpartition("\n")[2]
        message = f"OpenVINO failed to save the model; the disk may be full ({reason})"
        raise OSError(message) from error


def _quantize_model(model: Any, calibration_inputs: Sequence[np.ndarray]) -> Any:
    nncf = import_extra("nncf")
    nncf.disable_logging()
    # 256 levels are too coarse for box coordinates.
    ignored_names = _list_decoding_nodes(model)
    transformer_options = {}
    attention_names = _list_attention_products(model)
    if attention_names:
        # They are also too coarse for the attention weights and for a transformer's input.
        ignored_names += attention_names + _list_patch_embedding_nodes(model)
        alphas = nncf.AdvancedSmoothQuantParameters(matmul=SMOOTH_QUANT_ALPHA)
        transformer_options = {
            "model_type": nncf.ModelType.TRANSFORMER,
            "advanced_parameters": nncf.AdvancedQuantizationParameters(smooth_quant_alphas=alphas),
        }
    with redirect_stdout(sys.stderr):  # NNCF prints progress bars
        return nncf.quantize(
            model,
            nncf.Dataset(calibration_inputs),
            subset_size=len(calibration_inputs),
            preset=nncf.QuantizationPreset.MIXED,  # leaky ReLU's outputs are highly asymmetric
            ignored_scope=nncf.Scope(names=ignored_names, validate=False),
            **transformer_options,
        )


def _list_attention_products(model: Any) -> list[str]:
    """Return the names of the matrix products directly before and after each softmax."""
    neighbors = []
    for node in model.get_ops():
        if node.get_type_name() == "Softmax":
            neighbors.append(node.input_value(0).get_node())
            neighbors += [port.get_node() for port in node.output(0).get_target_inputs()]
    return [node.friendly_name for node in neighbors if node.get_type_name() == "MatMul"]


def _list_patch_embedding_nodes(model: Any) -> list[str]:
    """Return the names in the name scope of a `PatchEmbedding` layer."""
    names = [node.friendly_name for node in model.get_ops()]
    return [name for name in names if "/patch_embedding" in name]


def _list_decoding_nodes(model: Any) -> list[str]:
    """Return the names of the nodes that no convolution or dense layer depends on."""
    network_nodes = set()
    for node in reversed(model.get_ordered_ops()):
        if node.get_type_name() in ("Convolution", "MatMul") or node in network_nodes:
            network_nodes.add(node)
            network_nodes.update(value.get_node() for value in node.input_values())
    return [node.friendly_name for node in model.get_ops() if node not in network_nodes]
