"""The tables of heads and architectures.

Implementations are referenced as `module:name`, so reading the tables does not import TensorFlow.
"""

from typing import Literal, NamedTuple

type Anchors = tuple[tuple[float, float], ...]
ResizeRule = Literal["letterbox", "stretch"]

ANCHORS_PER_SCALE = 3
MAX_AUTO_INPUT_SIZE = 1024
DARKNET_CFG_ARCHITECTURE = "darknet-cfg"  # the architecture name of a network read from a .cfg

# fmt: off
STANDARD_ANCHORS = (
    (10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326)
)
# fmt: on
TINY_ANCHORS = ((10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319))


class HeadSpec(NamedTuple):
    """The properties of a head that are needed without TensorFlow.

    Attributes:
        implementation: Its subclass of `heads.Head`.
        title: Its name in messages.
        options: The head-specific training options that apply to it. An option that no head
            lists applies to all heads.
        input_size: The default input size.
        resize: The default resize rule.
        uses_anchors: Whether it predicts one box per anchor at every feature map position. Such a
            head is fully convolutional, so it accepts any input size.
        is_detector: Whether its predictions are bounding boxes.
        metric_name: The validation metric.
    """

    implementation: str
    title: str
    options: frozenset[str]
    input_size: int
    resize: ResizeRule
    uses_anchors: bool = False
    is_detector: bool = True
    metric_name: str = "mAP"


_DETECTOR_OPTIONS = frozenset({"images", "val_images", "teach_difficult"})
_YOLOV3_OPTIONS = _DETECTOR_OPTIONS | {
    "multi_scale",
    "window",
    "larger_crops",
    "fit_anchors",
    "contested",
    "confidence_target",
    "confidence_weight",
    "box_weight",
    "focal_power",
}
_YOLOV1_OPTIONS = _DETECTOR_OPTIONS | {"grid", "predictors", "responsible"}

HEADS = {
    "yolov3": HeadSpec(
        implementation="tf_yolo.heads:YoloV3Head",
        title="YOLOv3",
        options=_YOLOV3_OPTIONS,
        input_size=416,
        resize="letterbox",
        uses_anchors=True,
    ),
    "yolov1": HeadSpec(
        implementation="tf_yolo.heads:YoloV1Head",
        title="YOLOv1",
        options=_YOLOV1_OPTIONS,
        input_size=448,
        resize="stretch",
    ),
    "classifier": HeadSpec(
        implementation="tf_yolo.heads:ClassifierHead",
        title="the classifier of --pretrain",
        options=frozenset(),
        input_size=224,
        resize="stretch",
        is_detector=False,
        metric_name="accuracy",
    ),
}


class ArchitectureSpec(NamedTuple):
    """A backbone combined with a head.

    Attributes:
        backbone: A function from the image to its feature maps by stride.
        prediction_layers: A function from those feature maps and the channel count of each output
            layer to the raw outputs.
        head: A key of `HEADS`.
        anchors: Three per scale, smallest first, in input pixels.
        strides: The stride of each scale, in the order of the outputs.
        uses_neighbor_cells: Whether a box is also assigned to two cells beside its center's.
        darknet_exportable: Whether Darknet implements all of its layers.
        identifiable_by_file_size: Whether a Darknet file without a .cfg is matched against it.
        p3_variant: The same architecture with an additional scale at stride 8.
        variant_of: A `--model` name that also selects it when `--weights` has its backbone.
        input_size: Its default input size as a detector, if that differs from the head's.
        has_grouped_convolutions: Whether any convolution is grouped or depthwise.
        max_auto_size: The largest input size that training selects automatically.
        shared_output_layer: Whether YOLOv1's cells share a convolutional output layer.
            `prediction_layers` then also takes `grid_size`.
    """

    backbone: str
    prediction_layers: str
    head: str = "yolov3"
    anchors: Anchors = ()
    strides: tuple[int, ...] = ()
    uses_neighbor_cells: bool = False
    darknet_exportable: bool = False
    identifiable_by_file_size: bool = False
    p3_variant: str = ""
    variant_of: str = ""
    input_size: int | None = None
    has_grouped_convolutions: bool = False
    max_auto_size: int = MAX_AUTO_INPUT_SIZE
    shared_output_layer: bool = False


ARCHITECTURES = {
    "yolov3": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_darknet53",
        prediction_layers="tf_yolo.yolov3:build_fpn_heads",
        anchors=STANDARD_ANCHORS,
        strides=(32, 16, 8),
        darknet_exportable=True,
        identifiable_by_file_size=True,
    ),
    "yolov3-tiny": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_darknet_tiny",
        prediction_layers="tf_yolo.yolov3:build_tiny_heads",
        anchors=TINY_ANCHORS,
        strides=(32, 16),
        darknet_exportable=True,
        identifiable_by_file_size=True,
        p3_variant="yolov3-tiny-3l",
    ),
    "yolov3-tiny-3l": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_darknet_tiny",
        prediction_layers="tf_yolo.yolov3:build_tiny_heads",
        anchors=((6, 8), (9, 16), (16, 11), *TINY_ANCHORS),
        strides=(32, 16, 8),
        darknet_exportable=True,
    ),
    "yolov3-spp": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_darknet53",
        prediction_layers="tf_yolo.yolov3:build_spp_heads",
        anchors=STANDARD_ANCHORS,
        strides=(32, 16, 8),
        darknet_exportable=True,
        identifiable_by_file_size=True,
    ),
    "yolov3-dinov2-small": ArchitectureSpec(
        backbone="tf_yolo.vision_transformer:build_dinov2_small",
        prediction_layers="tf_yolo.necks:build_vit_heads",
        anchors=STANDARD_ANCHORS,
        strides=(32, 16, 8),
        uses_neighbor_cells=True,
        variant_of="yolov3",
        max_auto_size=640,  # the cost of attention grows with the square of the pixel count
    ),
    "yolov3-mobilenetv4-small": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_mobilenetv4_small",
        has_grouped_convolutions=True,
        prediction_layers="tf_yolo.necks:build_mobile_heads",
        anchors=STANDARD_ANCHORS,
        strides=(32, 16, 8),
        uses_neighbor_cells=True,
        variant_of="yolov3",
    ),
    "yolov3-resnet18": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_resnet18",
        prediction_layers="tf_yolo.necks:build_resnet_heads",
        anchors=STANDARD_ANCHORS,
        strides=(32, 16, 8),
        uses_neighbor_cells=True,
        variant_of="yolov3",
    ),
    "yolov3-resnet50": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_resnet50",
        prediction_layers="tf_yolo.necks:build_resnet_heads",
        anchors=STANDARD_ANCHORS,
        strides=(32, 16, 8),
        uses_neighbor_cells=True,
        variant_of="yolov3",
    ),
    # Not identifiable by size: Darknet's yolov1.cfg is a later network than the paper's.
    "yolov1": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_extraction",
        prediction_layers="tf_yolo.yolov1:build_head",
        head="yolov1",
        darknet_exportable=True,
    ),
    "yolov1-tiny": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_darknet_tiny_v1",
        prediction_layers="tf_yolo.yolov1:build_tiny_head",
        head="yolov1",
        darknet_exportable=True,
        identifiable_by_file_size=True,
    ),
    "yolov1-resnet18": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_resnet18",
        prediction_layers="tf_yolo.yolov1:build_resnet_head",
        head="yolov1",
        variant_of="yolov1",
    ),
    "yolov1-resnet50": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_resnet50",
        prediction_layers="tf_yolo.yolov1:build_convolutional_head",
        head="yolov1",
        variant_of="yolov1",
        shared_output_layer=True,
    ),
    "yolov1-mobilenetv4-small": ArchitectureSpec(
        backbone="tf_yolo.backbone:build_mobilenetv4_small",
        has_grouped_convolutions=True,
        prediction_layers="tf_yolo.yolov1:build_convolutional_head",
        head="yolov1",
        variant_of="yolov1",
        shared_output_layer=True,
    ),
    "yolov1-dinov2-small": ArchitectureSpec(
        backbone="tf_yolo.vision_transformer:build_dinov2_small",
        prediction_layers="tf_yolo.yolov1:build_convolutional_head",
        head="yolov1",
        variant_of="yolov1",
        input_size=224,  # 14 x 14 tokens, or 2 x 2 per cell
        shared_output_layer=True,
    ),
}

Architecture = str  # a key of ARCHITECTURES
