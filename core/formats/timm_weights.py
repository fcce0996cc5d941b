"""The weights of convolutional backbones, by the tensor names of timm and torchvision."""

import re

import numpy as np

from ..backbone import MOBILENETV4_SMALL_STAGES, RESNET18_BLOCK_COUNTS, RESNET50_BLOCK_COUNTS
from ..model import Yolo

type Tensors = dict[str, np.ndarray]
type ModuleNames = list[tuple[str, str]]  # each convolution and its batch norm, in layer order

_BATCH_NORM_TENSORS = ("bias", "weight", "running_mean", "running_var")  # in `ConvBlock`'s order
_IGNORED_TENSOR_PATTERN = re.compile(r"^(fc|classifier|conv_head|norm_head)\.|_batches_tracked$")


def load_resnet18_weights(model: Yolo, tensors: Tensors) -> int:
    """Assign `tensors` to the backbone of `model`, and return the number of assigned layers."""
    module_names = _list_resnet_modules(RESNET18_BLOCK_COUNTS, is_bottleneck=False)
    return _assign_weights(model, tensors, module_names)


def load_resnet50_weights(model: Yolo, tensors: Tensors) -> int:
    """Like `load_resnet18_weights`, for ResNet-50."""
    module_names = _list_resnet_modules(RESNET50_BLOCK_COUNTS, is_bottleneck=True)
    return _assign_weights(model, tensors, module_names)


def load_mobilenetv4_weights(model: Yolo, tensors: Tensors) -> int:
    """Like `load_resnet18_weights`, for MobileNetV4-Conv-Small."""
    return _assign_weights(model, tensors, _list_mobilenetv4_modules())


def _assign_weights(model: Yolo, tensors: Tensors, module_names: ModuleNames) -> int:
    """Raise KeyError for a missing tensor, and ValueError for an extra one or another shape."""
    unassigned_tensors = dict(tensors)
    backbone_layers = model.weighted_layers[: len(module_names)]
    for layer, (conv_name, batch_norm_name) in zip(backbone_layers, module_names, strict=True):
        kernel = unassigned_tensors.pop(f"{conv_name}.weight").transpose(2, 3, 1, 0)
        if kernel.shape != tuple(layer.kernel.shape):
            raise ValueError(f"unexpected shape of tensor {conv_name}.weight")
        vectors = [
            unassigned_tensors.pop(f"{batch_norm_name}.{name}") for name in _BATCH_NORM_TENSORS
        ]
        layer.set_weights([kernel, *vectors])
    for name in unassigned_tensors:
        if not _IGNORED_TENSOR_PATTERN.search(name):
            raise ValueError(f"unexpected tensor {name}")
    return len(backbone_layers)


def _list_resnet_modules(block_counts: tuple[int, ...], is_bottleneck: bool) -> ModuleNames:
    conv_numbers = (1, 2, 3) if is_bottleneck else (1, 2)
    names = [("conv1", "bn1")]
    for stage, block_count in enumerate(block_counts, start=1):
        for block_index in range(block_count):
            prefix = f"layer{stage}.{block_index}"
            names += [(f"{prefix}.conv{number}", f"{prefix}.bn{number}") for number in conv_numbers]
            if block_index == 0 and (stage > 1 or is_bottleneck):
                names.append((f"{prefix}.downsample.0", f"{prefix}.downsample.1"))
    return names


def _list_mobilenetv4_modules() -> ModuleNames:
    def name_plain_block(prefix: str) -> tuple[str, str]:
        return f"{prefix}.conv", f"{prefix}.bn1"

    names = [("conv_stem", "bn1")]
    names += map(name_plain_block, ("blocks.0.0", "blocks.0.1", "blocks.1.0", "blocks.1.1"))
    for stage, blocks in enumerate(MOBILENETV4_SMALL_STAGES.values(), start=2):
        for block_index, block in enumerate(blocks):
            is_present = {
                "dw_start": block.start_kernel_size > 0,
                "pw_exp": True,
                "dw_mid": block.middle_kernel_size > 0,
                "pw_proj": True,
            }
            prefixes = [
                f"blocks.{stage}.{block_index}.{name}" for name in is_present if is_present[name]
            ]
            names += [(f"{prefix}.conv", f"{prefix}.bn") for prefix in prefixes]
    return [*names, name_plain_block("blocks.4.0")]
