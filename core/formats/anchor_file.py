"""Anchor files: widths and heights, smallest anchor first, separated by commas or whitespace."""

import logging
import re
from pathlib import Path

import numpy as np

from ..data.report import parse_coordinate
from ..structures.architectures import Anchors
from ..structures.model_config import ModelConfig
from ..utils.errors import YoloError
from ..utils.files import read_text

MAX_ANCHOR_CELLS = 32  # a length from this value on is in pixels

log = logging.getLogger(__name__)


def read_anchors(
    path: Path, model_config: ModelConfig, model_path: Path, unit: str = "auto"
) -> Anchors:
    """Read the anchors of a model.

    Args:
        path: The anchor file.
        model_config: Determines the number of anchors and their strides.
        model_path: The file of the model, whose format is used to detect the unit.
        unit: "pixels", "cells" (grid cells of the anchor's scale) or "auto".

    Returns:
        The width and height of each anchor, in pixels.
    """
    if not model_config.head_spec.uses_anchors:
        raise YoloError(f"{path}: {model_config.head_spec.title} has no anchors. Omit --anchors.")
    sizes = _read_sizes(path, len(model_config.anchors))
    anchors_by_unit = {"pixels": sizes, "cells": sizes * _get_anchor_strides(model_config)}
    if unit == "auto":
        unit = _detect_unit(anchors_by_unit, model_config, model_path)
    if not unit:
        raise YoloError(
            f"{path}: the unit is ambiguous. Darknet uses pixels, whereas "
            "YunYang1994/tensorflow-yolov3 uses grid cells for every file, including "
            "coco_anchors.txt. Add --anchor-unit pixels or --anchor-unit cells."
        )
    log.info("%s: the anchor unit is %s.", path, unit)
    return tuple((width, height) for width, height in anchors_by_unit[unit].tolist())


def _read_sizes(path: Path, anchor_count: int) -> np.ndarray:
    """Return the values of the file as [anchor_count, 2]."""
    try:
        lengths = [parse_coordinate(token) for token in re.findall(r"[^,\s]+", read_text(path))]
    except ValueError as error:
        raise YoloError(f"{path}: an anchor file must contain only numbers ({error})") from None
    if len(lengths) != 2 * anchor_count or min(lengths) <= 0:
        raise YoloError(
            f"{path}: expected {2 * anchor_count} positive numbers (w,h, w,h, ...), not "
            f"{len(lengths)} numbers with a minimum of {min(lengths, default=0):g}"
        )
    return np.reshape(lengths, (-1, 2))


def _get_anchor_strides(model_config: ModelConfig) -> np.ndarray:
    """Return the stride of each anchor as [anchors, 1]. It is 1 for an anchor in no mask."""
    strides = np.ones((len(model_config.anchors), 1), int)
    for mask, scale in zip(model_config.masks, model_config.scales, strict=True):
        strides[list(mask)] = scale.stride
    return strides


def _detect_unit(
    anchors_by_unit: dict[str, np.ndarray], model_config: ModelConfig, model_path: Path
) -> str:
    """Return a key of `anchors_by_unit`, or "" if the unit is ambiguous."""
    is_tf1_checkpoint = model_path.suffix == ".index"
    if is_tf1_checkpoint and model_path.with_suffix(".meta").is_file():
        # The model has the anchors of the .meta graph, which it was trained with.
        for unit, anchors in anchors_by_unit.items():
            if np.allclose(anchors, model_config.anchors, rtol=1e-3):
                return unit
        return ""
    sizes = anchors_by_unit["pixels"]
    if sizes.max() >= MAX_ANCHOR_CELLS:
        return "" if is_tf1_checkpoint else "pixels"
    # Anchors are sorted by area in pixels. In cells of three different strides, they seldom are.
    is_sorted_by_area = (np.diff(sizes.prod(axis=1)) >= 0).all()
    return "" if is_sorted_by_area else "cells"
