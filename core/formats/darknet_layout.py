"""Identifying a built-in architecture and its class count from the size of a .weights file."""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate, takewhile
from pathlib import Path

from ..layers.blocks import is_output_layer
from ..model import Yolo, get_output_layers
from ..structures.architectures import ARCHITECTURES, Architecture
from ..structures.classes import COCO_CLASSES, MAX_CLASSES, VOC_CLASSES, resolve_class_names
from ..structures.model_config import FIRST_CLASS_INDEX, ModelConfig
from ..utils.errors import YoloError

BYTES_PER_VALUE = 4
DARKNET53_LAYER_COUNT = 52  # without its classifier


@dataclass(frozen=True)
class WeightsLayout:
    """The number of float32 values in the files of one architecture.

    Attributes:
        base_count: The values that do not depend on the number of classes.
        count_per_class: The values that each class adds.
        backbone_counts: The cumulative count after each layer before the first output layer.
    """

    base_count: int
    count_per_class: int
    backbone_counts: tuple[int, ...]

    def count_values(self, class_count: int) -> int:
        return self.base_count + class_count * self.count_per_class


@cache
def compute_layout(architecture: Architecture) -> WeightsLayout:
    model = Yolo(ModelConfig.from_architecture(architecture, ("class",)))
    channel_indices = model.head.get_output_channel_indices()
    count_per_class = 0
    for layer, indices in zip(get_output_layers(model), channel_indices, strict=True):
        channels_per_class = len(set(indices[:, FIRST_CLASS_INDEX]))
        count_per_class += channels_per_class * layer.count_params() // layer.filters
    backbone_layers = takewhile(lambda layer: not is_output_layer(layer), model.weighted_layers)
    backbone_counts = tuple(accumulate(layer.count_params() for layer in backbone_layers))
    return WeightsLayout(model.count_params() - count_per_class, count_per_class, backbone_counts)


def identify_architecture(
    path: Path,
    header_bytes: int,
    class_names: tuple[str, ...] | None,
    preferred_architecture: Architecture | None,
) -> tuple[ModelConfig, bool]:
    """Find the built-in architecture that matches the size of a file.

    Args:
        path: The .weights file.
        header_bytes: The length of its header.
        class_names: The names of its classes, if they are known.
        preferred_architecture: Tried first, because architectures can have the same backbone.

    Returns:
        The configuration, and whether the file contains all layers, as opposed to a backbone.
    """
    value_count = (path.stat().st_size - header_bytes) / BYTES_PER_VALUE
    architectures = _list_identifiable_architectures()
    architectures.sort(key=lambda architecture: architecture != preferred_architecture)
    for architecture in architectures:
        layout = compute_layout(architecture)
        class_count = (value_count - layout.base_count) / layout.count_per_class
        if class_count.is_integer() and 1 <= class_count <= MAX_CLASSES:
            class_names = resolve_class_names(int(class_count), class_names, path)
            return ModelConfig.from_architecture(architecture, class_names), True
        if value_count in layout.backbone_counts:
            return ModelConfig.from_architecture(architecture, class_names or VOC_CLASSES), False
    raise YoloError(
        f"{path}: its size, {path.stat().st_size:,} bytes, matches no built-in architecture. The "
        f"file is truncated or requires --cfg. {format_expected_sizes(header_bytes)}"
    )


def format_expected_sizes(header_bytes: int) -> str:
    """Return the file sizes of the built-in architectures, for an error message."""
    lines = ["Expected sizes in bytes:"]
    for architecture in _list_identifiable_architectures():
        layout = compute_layout(architecture)
        coco_bytes = header_bytes + BYTES_PER_VALUE * layout.count_values(len(COCO_CLASSES))
        voc_bytes = header_bytes + BYTES_PER_VALUE * layout.count_values(len(VOC_CLASSES))
        lines.append(
            f"{architecture}: {coco_bytes:,} with 80 classes, {voc_bytes:,} with 20 "
            f"({BYTES_PER_VALUE * layout.count_per_class:,} per class)"
        )
    darknet53_count = compute_layout("yolov3").backbone_counts[DARKNET53_LAYER_COUNT - 1]
    lines.append(f"Darknet-53 backbone: {header_bytes + BYTES_PER_VALUE * darknet53_count:,}")
    return "\n  ".join(lines)


def _list_identifiable_architectures() -> list[Architecture]:
    return [name for name, spec in ARCHITECTURES.items() if spec.identifiable_by_file_size]
