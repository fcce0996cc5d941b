"""The configuration that every model file stores as JSON. The field names are the stored keys."""

import json
import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..utils.errors import YoloError, check_value
from .architectures import (
    ANCHORS_PER_SCALE,
    ARCHITECTURES,
    DARKNET_CFG_ARCHITECTURE,
    HEADS,
    Anchors,
    Architecture,
    HeadSpec,
    ResizeRule,
)
from .classes import MAX_CLASSES
from .darknet_cfg import MAX_GRID_SIZE, MAX_PREDICTORS, DarknetConfig, parse_cfg
from .split_record import SplitRecord

FORMAT_VERSION = 2
COARSEST_STRIDE = 32
MAX_INPUT_SIZE = 4096
# A prediction is x, y, width, height, objectness, then one value per class.
OBJECTNESS_INDEX = 4
FIRST_CLASS_INDEX = 5

_VERSION_2_KEYS = ("shape", "end_to_end")  # a model without them is written as version 1
_OPTIONAL_KEYS = ("grid", "classifier", "split_record", *_VERSION_2_KEYS)
_OUTPUT_NAME_BY_STRIDE = {8: "sbbox", 16: "mbbox", 32: "lbbox"}


def check_input_size(size: int, parameter_name: str = "size", divisibility: int = 1) -> None:
    """Raise `YoloError` unless `size` is a multiple of `divisibility` up to MAX_INPUT_SIZE."""
    requirement = f"from {divisibility} to {MAX_INPUT_SIZE}"
    if divisibility > 1:
        requirement = f"a multiple of {divisibility} {requirement}"
    is_valid = 0 < size <= MAX_INPUT_SIZE and size % divisibility == 0
    check_value(is_valid, parameter_name, size, requirement)


def check_architecture(name: str, parameter_name: str = "model") -> None:
    """Raise `YoloError` unless `name` is a key of ARCHITECTURES."""
    check_value(name in ARCHITECTURES, parameter_name, name, f"one of {', '.join(ARCHITECTURES)}")


@dataclass(frozen=True)
class DetectionScale:
    """One output of YOLOv3: a grid cell covers `stride` pixels and predicts one box per anchor."""

    stride: int
    anchors: Anchors
    scale_x_y: float = 1  # above 1, a box center can reach the edge of its cell
    new_coords: bool = False  # if set, a sigmoid bounds the size at four times the anchor
    uses_neighbor_cells: bool = False  # see `dataset.assign_anchors`


@dataclass(frozen=True)
class GridConfig:
    """The output of YOLOv1: `side` x `side` cells, each of which predicts `predictors` boxes."""

    side: int = 7
    predictors: int = 2

    def __post_init__(self) -> None:
        check_value(1 <= self.side <= MAX_GRID_SIZE, "grid", self.side, f"1 to {MAX_GRID_SIZE}")
        is_valid = 1 <= self.predictors <= MAX_PREDICTORS
        check_value(is_valid, "predictors", self.predictors, f"1 to {MAX_PREDICTORS}")


@dataclass(frozen=True)
class EndToEndConfig:
    """The postprocessing parameters that are built into an end-to-end export."""

    score: float
    iou: float
    max_boxes: int = 300


class OutputSpec(NamedTuple):
    """An output tensor of a frozen model."""

    name: str
    shape: str  # for display


@dataclass(frozen=True)
class ModelConfig:
    """Everything except the weights that is needed to rebuild and to run a model.

    Attributes:
        architecture: A key of ARCHITECTURES, or DARKNET_CFG_ARCHITECTURE.
        class_names: In the order of the class outputs.
        anchors: Width and height in input pixels.
        masks: For each scale, the indices of its anchors.
        input_size: The long edge of the input.
        resize: How an image is fitted to the input.
        cfg: The text of the Darknet .cfg, for DARKNET_CFG_ARCHITECTURE.
        grid: The output grid of YOLOv1, which has no anchors.
        classifier: Whether a classifier replaces the head, to pretrain the backbone.
        shape: The fixed input width and height of an export.
        end_to_end: The postprocessing of an export that has it built in.
        split_record: Digests of the training and held-out images. Earlier releases ignore this
            key, so it needs no format version.
    """

    architecture: str
    class_names: tuple[str, ...]
    anchors: Anchors
    masks: tuple[tuple[int, ...], ...]
    input_size: int = 416
    resize: ResizeRule = "letterbox"
    cfg: str | None = None
    grid: GridConfig | None = None
    classifier: bool = False
    shape: tuple[int, int] | None = None
    end_to_end: EndToEndConfig | None = None
    split_record: SplitRecord | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.architecture != DARKNET_CFG_ARCHITECTURE:
            check_architecture(self.architecture, "architecture")
        class_count = len(self.class_names)
        is_valid = 1 <= class_count <= MAX_CLASSES
        check_value(is_valid, "the number of classes", class_count, f"1 to {MAX_CLASSES}")
        used_anchors = [anchor for scale in self.scales for anchor in scale.anchors]
        are_positive = all(0 < length < math.inf for anchor in used_anchors for length in anchor)
        check_value(are_positive, "anchors", self.anchors, "positive")
        has_grid = self.grid is not None
        check_value(has_grid == self.has_option("grid"), "grid", self.grid, "set for YOLOv1 only")
        self.get_input_size()  # validates input_size

    @classmethod
    def from_architecture(
        cls, architecture: Architecture, class_names: tuple[str, ...], classifier: bool = False
    ) -> ModelConfig:
        """Return the default configuration of a built-in architecture, or of its classifier."""
        check_architecture(architecture)
        architecture_spec = ARCHITECTURES[architecture]
        head_spec = HEADS["classifier" if classifier else architecture_spec.head]
        anchors = architecture_spec.anchors if head_spec.uses_anchors else ()
        masks = tuple(batched(range(len(anchors)), ANCHORS_PER_SCALE, strict=True))
        input_size = None if classifier else architecture_spec.input_size
        return cls(
            architecture,
            class_names,
            anchors,
            masks=masks[::-1],  # the coarsest scale comes first, and has the largest anchors
            input_size=input_size or head_spec.input_size,
            resize=head_spec.resize,
            grid=GridConfig() if "grid" in head_spec.options else None,
            classifier=classifier,
        )

    @classmethod
    def from_darknet_cfg(
        cls, cfg_text: str, cfg_path: Path, class_names: tuple[str, ...], resize: ResizeRule
    ) -> ModelConfig:
        """Return the configuration of the network in a Darknet .cfg. `cfg_path` is for errors."""
        darknet_config = parse_cfg(cfg_text, cfg_path)
        input_size = max(darknet_config.width, darknet_config.height)
        last_layer = darknet_config.layers[-1]
        anchors: Anchors = ()
        masks: tuple[tuple[int, ...], ...] = ()
        grid = None
        if last_layer.type == "detection":
            grid = GridConfig(last_layer.options["side"], last_layer.options["predictors"])
            resize = "stretch"  # every version of Darknet stretches images for YOLOv1
        else:
            anchors, masks = _merge_anchors(darknet_config)
        return cls(
            DARKNET_CFG_ARCHITECTURE,
            class_names,
            anchors,
            masks,
            input_size=input_size,
            resize=resize,
            cfg=cfg_text,
            grid=grid,
        )

    @cached_property
    def darknet_config(self) -> DarknetConfig | None:
        """The parsed `cfg`, or None for a built-in architecture."""
        if self.architecture != DARKNET_CFG_ARCHITECTURE:
            return None
        return parse_cfg(self.cfg or "", "the model's cfg")

    @property
    def head_name(self) -> str:
        """The key of this model's head in HEADS."""
        if self.classifier:
            return "classifier"
        if self.darknet_config:
            return "yolov1" if self.darknet_config.layers[-1].type == "detection" else "yolov3"
        return ARCHITECTURES[self.architecture].head

    @property
    def head_spec(self) -> HeadSpec:
        return HEADS[self.head_name]

    @property
    def has_convolutional_output(self) -> bool:
        """Whether a detector's output layers share their weights between all positions."""
        return self.head_spec.uses_anchors or self.has_shared_output_layer

    @property
    def has_shared_output_layer(self) -> bool:
        """Whether YOLOv1's output layer is a convolution instead of a dense layer."""
        architecture_spec = ARCHITECTURES.get(self.architecture)
        if architecture_spec is None or self.classifier:
            return False
        return architecture_spec.shared_output_layer

    def has_option(self, option_name: str) -> bool:
        """Return whether a training option applies to this model's head."""
        is_head_specific = any(option_name in spec.options for spec in HEADS.values())
        return option_name in self.head_spec.options or not is_head_specific

    @cached_property
    def scales(self) -> list[DetectionScale]:
        """The scales of a head with anchors, in output order: coarsest first unless from a .cfg."""
        if not self.head_spec.uses_anchors:
            return []
        anchors_by_scale = [tuple(self.anchors[index] for index in mask) for mask in self.masks]
        if not self.darknet_config:
            spec = ARCHITECTURES[self.architecture]
            # A neighbor must be able to predict a center half a cell outside its own.
            scale_x_y = 2 if spec.uses_neighbor_cells else 1
            return [
                DetectionScale(
                    stride, anchors, scale_x_y, uses_neighbor_cells=spec.uses_neighbor_cells
                )
                for stride, anchors in zip(spec.strides, anchors_by_scale, strict=True)
            ]
        scales = []
        for layer, anchors in zip(self.darknet_config.output_layers, anchors_by_scale, strict=True):
            scale_x_y = layer.options["scale_x_y"]
            new_coords = layer.options["new_coords"]
            scales.append(DetectionScale(layer.stride, anchors, scale_x_y, new_coords))
        return scales

    @cached_property
    def output_specs(self) -> list[OutputSpec]:
        """The decoded outputs, named sbbox, mbbox and lbbox, or by index for other strides."""
        last_axis = f"5 + {len(self.class_names)}"
        if not self.scales:
            grid = self.grid or GridConfig(side=1, predictors=1)
            shape = f"[N, {grid.side}, {grid.side}, {grid.predictors}, {last_axis}]"
            return [OutputSpec("grid", shape)]
        names = [_OUTPUT_NAME_BY_STRIDE.get(scale.stride, "") for scale in self.scales]
        if not all(names) or len(set(names)) < len(names):
            names = [str(index) for index in range(len(names))]
        specs = []
        for name, scale in zip(names, self.scales, strict=True):
            shape = f"[N, H/{scale.stride}, W/{scale.stride}, {len(scale.anchors)}, {last_axis}]"
            specs.append(OutputSpec(name, shape))
        return specs

    @cached_property
    def size_divisibility(self) -> int:
        """The number that the input width and height must be multiples of."""
        darknet_config = self.darknet_config
        if not darknet_config:
            return COARSEST_STRIDE
        required = math.lcm(*(layer.stride for layer in darknet_config.layers))
        preferred = math.lcm(required, COARSEST_STRIDE)
        if darknet_config.width % preferred or darknet_config.height % preferred:
            return required
        return preferred

    @property
    def fixed_input_size(self) -> tuple[int, int] | None:
        """The only valid input width and height, or None if the model accepts any."""
        if self.head_spec.uses_anchors and not self.shape:
            return None
        return self.get_input_size()

    def round_up_to_stride(self, length: float) -> int:
        return math.ceil(length / self.size_divisibility) * self.size_divisibility

    def get_input_size(self, long_edge: int | None = None) -> tuple[int, int]:
        """Return the full input width and height: a square, unless a .cfg or `shape` differs.

        Args:
            long_edge: Replaces `input_size`.

        Raises:
            YoloError: If the model does not accept `long_edge`.
        """
        long_edge = long_edge or self.input_size
        check_input_size(long_edge, divisibility=self.size_divisibility)
        if not self.head_spec.uses_anchors or self.shape or self.end_to_end:
            requirement = f"{self.input_size} for this model"
            check_value(long_edge == self.input_size, "size", long_edge, requirement)
        if self.shape:
            return self.shape
        if not self.darknet_config:
            return long_edge, long_edge
        cfg_width, cfg_height = self.darknet_config.width, self.darknet_config.height
        cfg_long_edge = max(cfg_width, cfg_height)
        width = self.round_up_to_stride(long_edge * cfg_width / cfg_long_edge)
        height = self.round_up_to_stride(long_edge * cfg_height / cfg_long_edge)
        return width, height

    def to_json(self) -> str:
        values = {
            key: value for key, value in asdict(self).items() if value or key not in _OPTIONAL_KEYS
        }
        version = 2 if values.keys() & _VERSION_2_KEYS else 1
        # `formats.pb` locates the JSON by its first key.
        return json.dumps({"format_version": version, **values})

    @classmethod
    def from_json(cls, text: str | bytes, source: str | Path) -> ModelConfig:
        """Parse the output of `to_json` of this or an earlier release. `source` is for errors."""
        try:
            version = json.loads(text)["format_version"]
            if version > FORMAT_VERSION:
                raise YoloError(
                    f"format version {version} is newer than {FORMAT_VERSION}. Upgrade tf-yolo."
                )
            return msgspec.json.decode(text, type=cls)
        except (YoloError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise YoloError(f"{source}: invalid model description: {error}") from None


def _merge_anchors(darknet_config: DarknetConfig) -> tuple[Anchors, tuple[tuple[int, ...], ...]]:
    """Concatenate the distinct anchor lists of the [yolo] sections, and offset their masks."""
    anchors: Anchors = ()
    offsets: dict[Anchors, int] = {}
    masks = []
    for layer in darknet_config.output_layers:
        layer_anchors = layer.options["anchors"]
        if layer_anchors not in offsets:
            offsets[layer_anchors] = len(anchors)
            anchors += layer_anchors
        masks.append(tuple(offsets[layer_anchors] + index for index in layer.options["mask"]))
    return anchors, tuple(masks)
