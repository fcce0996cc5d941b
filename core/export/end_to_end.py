"""The preprocessing and postprocessing of `Detector`, as operations around a frozen network."""

from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.letterbox import PADDING_VALUE, LetterboxTransform
from ..formats import pb
from ..formats.graph_def import export_graph, read_graph_def
from ..structures.boxes import box_area, convert_cxcywh_to_xyxy
from ..structures.model_config import EndToEndConfig, ModelConfig
from ..structures.scores import compute_class_scores
from ..utils.framework import tf

CLASSES_PER_ROW = 64  # of the grid that separates the classes for NMS


class _GraphTransform(NamedTuple):
    """The fields of a `LetterboxTransform`, each a float32 (x, y) array or tensor."""

    image_size: Any
    resized_size: Any
    offset: Any
    input_size: Any


def wrap_graph(pb_path: Path, model_config: ModelConfig, output_path: Path) -> Path:
    """Write a frozen network with a fixed input shape, end-to-end processing, or both.

    Args:
        pb_path: A .pb with neither.
        model_config: Its `shape` and `end_to_end` define what is added.
        output_path: The .pb to write.

    Returns:
        `output_path`.
    """
    network_config = replace(model_config, shape=None, end_to_end=None)
    source_graph_def = read_graph_def(pb_path)
    replaced_names = (pb.METADATA_NODE, pb.INPUT_NODE)
    nodes = [node for node in source_graph_def.node if node.name not in replaced_names]
    network_graph_def = tf.compat.v1.GraphDef(node=nodes, versions=source_graph_def.versions)
    output_names = [f"{name}:0" for name in pb.get_output_names(network_config)]
    width, height = model_config.shape or (None, None)
    input_dtype = tf.uint8 if model_config.end_to_end else tf.float32
    input_name = pb.get_input_name(model_config)

    with tf.Graph().as_default() as graph:
        tf.constant(pb.serialize_metadata(model_config), name=pb.METADATA_NODE)
        images = tf.compat.v1.placeholder(input_dtype, [1, height, width, 3], input_name)
        if model_config.end_to_end:
            transform = _compute_transform(images, model_config.shape, network_config)
            images = _preprocess_image(images, transform)
        input_map = {f"{pb.INPUT_NODE}:0": images}
        outputs = tf.import_graph_def(network_graph_def, input_map, output_names, name="")
        if model_config.end_to_end:
            results = _postprocess_predictions(outputs, transform, model_config.end_to_end)
            for tensor, name in zip(results, pb.END_TO_END_OUTPUT_NODES, strict=True):
                tf.identity(tensor[tf.newaxis], name=name)
    output_path.write_bytes(export_graph(graph).SerializeToString())
    return output_path


def _compute_transform(
    images: tf.Tensor, fixed_size: tuple[int, int] | None, model_config: ModelConfig
) -> _GraphTransform:
    """`LetterboxTransform.from_model_config` in TensorFlow. `fixed_size` makes shapes static."""
    if fixed_size:
        transform = LetterboxTransform.from_model_config(fixed_size, model_config)
        return _GraphTransform(*np.array(astuple(transform), np.float32))
    image_size = tf.cast(tf.gather(tf.shape(images), [2, 1]), tf.float32)
    input_size = tf.constant(model_config.get_input_size(), tf.float32)
    resized_size = input_size
    if model_config.resize == "letterbox":
        scale = tf.reduce_min(input_size / image_size)
        resized_size = tf.maximum(tf.round(image_size * scale), 1)
        if not model_config.fixed_input_size:
            divisibility = model_config.size_divisibility
            input_size = tf.math.ceil(resized_size / divisibility) * divisibility
    offset = tf.floor((input_size - resized_size) / 2)
    return _GraphTransform(image_size, resized_size, offset, input_size)


def _preprocess_image(images: tf.Tensor, transform: _GraphTransform) -> tf.Tensor:
    """Resize and pad uint8 [1, H, W, 3] to the network input, in float32 from 0 to 1."""
    resized_height, resized_width = _convert_to_yx(transform.resized_size)
    top, left = _convert_to_yx(transform.offset)
    input_height, input_width = _convert_to_yx(transform.input_size)
    resized_images = tf.raw_ops.ResizeBilinear(
        images=tf.cast(images, tf.float32),
        size=[resized_height, resized_width],
        half_pixel_centers=True,
    )
    bottom = input_height - resized_height - top
    right = input_width - resized_width - left
    paddings = [[0, 0], [top, bottom], [left, right], [0, 0]]
    padded_images = tf.pad(resized_images - PADDING_VALUE, paddings) + PADDING_VALUE
    # LiteRT's convolutions need a static channel count, which dynamic padding erases.
    return tf.reshape(padded_images / 255, [1, input_height, input_width, 3])


def _convert_to_yx(xy: Any) -> tuple[Any, Any]:
    """Return the integer y and x of a float pair: tensors for a tensor, and otherwise constants."""
    integers = tf.cast(xy, tf.int32) if tf.is_tensor(xy) else xy.astype(int).tolist()
    return integers[1], integers[0]


def _postprocess_predictions(
    outputs: list[tf.Tensor], transform: _GraphTransform, config: EndToEndConfig
) -> list[tf.Tensor]:
    """`inference.postprocess` in TensorFlow.

    Returns:
        Boxes [M, 4], scores [M], class ids [M] and the number of valid rows, where M is
        `config.max_boxes`. The other rows are zeros.
    """
    predictions = tf.concat(
        [tf.reshape(output, [-1, output.shape[-1]]) for output in outputs], axis=0
    )
    class_scores = compute_class_scores(predictions, tf)
    class_ids = tf.argmax(class_scores, axis=1, output_type=tf.int32)

    # The boxes are normalized to the image and clipped to it. Empty boxes get a score of 0.
    input_boxes = convert_cxcywh_to_xyxy(predictions[:, :4], tf)
    boxes = (input_boxes - tf.tile(transform.offset, [2])) / tf.tile(transform.resized_size, [2])
    boxes = tf.minimum(tf.maximum(boxes, 0), 1)
    scores = tf.reduce_max(class_scores, axis=1) * tf.cast(box_area(boxes) > 0, tf.float32)

    kept_indices, kept_count = tf.raw_ops.NonMaxSuppressionV4(
        boxes=boxes + _compute_class_offsets(class_ids),
        scores=scores,
        max_output_size=config.max_boxes,
        iou_threshold=config.iou,
        score_threshold=config.score,
        pad_to_max_output_size=True,
    )
    integer_mask = tf.cast(tf.range(config.max_boxes) < kept_count, tf.int32)
    float_mask = tf.cast(integer_mask, tf.float32)
    kept_indices *= integer_mask
    image_boxes = tf.gather(boxes, kept_indices) * tf.tile(transform.image_size, [2])
    return [
        image_boxes * float_mask[:, tf.newaxis],
        tf.gather(scores, kept_indices) * float_mask,
        tf.gather(class_ids, kept_indices) * integer_mask,
        tf.reduce_sum(integer_mask),
    ]


def _compute_class_offsets(class_ids: tf.Tensor) -> tf.Tensor:
    """Return offsets [N, 4] that separate normalized boxes by class, so that one NMS suffices."""
    indices = tf.cast(class_ids[:, tf.newaxis], tf.float32)
    rows = tf.floor(indices / CLASSES_PER_ROW)
    columns = indices - CLASSES_PER_ROW * rows
    return 2 * tf.tile(tf.concat([columns, rows], axis=1), [1, 2])
