"""Verification of an export: it is reloaded, and its outputs are compared with its source's."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..config import RuntimeConfig
from ..data.letterbox import LetterboxTransform
from ..inference.runtimes.factory import Runtime, create_runtime, get_supported_runtimes
from ..inference.runtimes.tensorflow_runtime import TensorFlowRuntime
from ..structures.model_config import ModelConfig
from ..structures.scores import compute_class_scores
from ..utils.errors import YoloError
from ..utils.hardware import has_gpu

TOLERANCE = 1e-3  # relative to 1 + |expected|
GPU_TOLERANCE = 5e-2  # since Ampere, NVIDIA GPUs multiply in TF32, which has a 10-bit mantissa
END_TO_END_TOLERANCE = 0.05  # of a score, because the graph does not round the resized pixels
INT8_TOLERANCE = 0.25  # of a score
INT8_IMAGE_COUNT = 4
INT8_TOP_K = 20

Network = Callable[[np.ndarray], Sequence[Any]]


def verify_export(path: Path, source: Network, model_config: ModelConfig) -> float:
    """Compare a float32 export with `source` on random input.

    Returns:
        The maximum difference: of all outputs or, for an end-to-end export, of the highest score.

    Raises:
        YoloError: If the difference exceeds the tolerance, or the export lacks `model_config`.
    """
    runtime = _load_export(path, model_config)
    if model_config.end_to_end:
        threshold = model_config.end_to_end.score
        difference = _compare_top_scores(runtime, source, model_config, threshold)
        tolerance = END_TO_END_TOLERANCE
    else:
        difference = _compare_outputs(runtime, source, model_config)
        tolerance = GPU_TOLERANCE if has_gpu() else TOLERANCE
    _check_tolerance(difference, tolerance)
    return difference


def verify_int8_export(
    path: Path, source: Network, model_config: ModelConfig, inputs: Sequence[np.ndarray]
) -> float:
    """Compare an int8 export with `source` on the first INT8_IMAGE_COUNT calibration `inputs`.

    Returns:
        The mean absolute change of the source's INT8_TOP_K highest scores.

    Raises:
        YoloError: If the change exceeds INT8_TOLERANCE, or the export lacks `model_config`.
    """
    runtime = _load_export(path, model_config)
    inputs = inputs[:INT8_IMAGE_COUNT]
    actual = np.concatenate([_compute_box_scores(runtime(images)) for images in inputs])
    expected = np.concatenate([_compute_box_scores(source(images)) for images in inputs])
    top_indices = np.argsort(-expected)[:INT8_TOP_K]
    difference = float(np.mean(abs(actual - expected)[top_indices]))
    _check_tolerance(difference, INT8_TOLERANCE)
    return difference


def _load_export(path: Path, model_config: ModelConfig) -> Runtime:
    """Load an export on the native runtime of its format."""
    runtime: Runtime
    runtime_name = get_supported_runtimes(path)[-1]
    if runtime_name == "tensorflow":
        runtime = TensorFlowRuntime(path, "float32", optimize=False)
    else:
        runtime_config = RuntimeConfig(runtime=runtime_name, precision="float32")
        runtime = create_runtime(path, runtime_config, quick_start=True)
    if runtime.model_config != model_config:
        field_names = [
            field.name
            for field in fields(model_config)
            if getattr(runtime.model_config, field.name) != getattr(model_config, field.name)
        ]
        raise YoloError(
            "The export was discarded: its model description differs from the source's in "
            f"{', '.join(field_names)}."
        )
    return runtime


def _compare_outputs(runtime: Runtime, source: Network, model_config: ModelConfig) -> float:
    # A non-square input reveals transposed axes.
    non_square_size = (3 * model_config.size_divisibility, 2 * model_config.size_divisibility)
    width, height = model_config.fixed_input_size or non_square_size
    batch_size = 1 if model_config.shape else 2
    images = np.random.default_rng(0).random((batch_size, height, width, 3), np.float32)
    pairs = zip(runtime(images), map(np.asarray, source(images)), strict=True)
    errors = [np.max(abs(actual - expected) / (1 + abs(expected))) for actual, expected in pairs]
    return float(np.max(errors))


def _compare_top_scores(
    runtime: Runtime, source: Network, model_config: ModelConfig, score_threshold: float
) -> float:
    """Noise yields few boxes, so apart from one score this shows only that the full graph runs."""
    width, height = model_config.shape or model_config.get_input_size()
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    network_config = replace(model_config, shape=None, end_to_end=None)
    transform = LetterboxTransform.from_model_config((width, height), network_config)
    expected = _compute_box_scores(source(transform.create_network_input(image))).max()
    _, scores, *_ = runtime(image[np.newaxis])
    # The export returns no scores below its threshold.
    return float(np.ptp(np.clip([scores[0, 0], expected], score_threshold, 1)))


def _compute_box_scores(outputs: Sequence[Any]) -> np.ndarray:
    """Return the highest class score of every box, as one flat array."""
    class_scores = (compute_class_scores(np.asarray(output)) for output in outputs)
    return np.concatenate([scores.max(axis=-1).ravel() for scores in class_scores])


def _check_tolerance(difference: float, tolerance: float) -> None:
    if not difference <= tolerance:  # also true for NaN
        raise YoloError(
            f"The export was discarded: its outputs differ from the source's by {difference:.1e}, "
            f"which exceeds the tolerance of {tolerance:g}."
        )
