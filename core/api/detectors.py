"""Creating and describing the `Detector` of a command."""

import logging
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from ..config import DetectionConfig, RuntimeConfig
from ..data.image_io import ImageSize
from ..inference.detector import Detector
from .defaults import is_stale

MIN_DOWNSCALE_FOR_TILING_HINT = 5

log = logging.getLogger(__name__)


def create_detector(weights: str, config: RuntimeConfig, **overrides: Any) -> Detector:
    """Load a model, and warn if it is a stale .pb.

    Args:
        weights: A model file, or a pretrained name.
        config: A command's config. Only the fields of `DetectionConfig` are used.
        **overrides: Keywords of `Detector`, which take precedence over `config`.
    """
    model_path = Path(weights)
    if is_stale(model_path):
        keras_path = model_path.with_suffix(".keras")
        log.warning("%s is newer than %s. Freeze it again.", keras_path, model_path)
    option_names = {field.name for field in fields(DetectionConfig)}
    options = {name: value for name, value in asdict(config).items() if name in option_names}
    return Detector(weights, **(options | overrides))


def format_detector_summary(weights: str, detector: Detector) -> str:
    """Return one line with the architecture, the input size, the runtime and the precision."""
    architecture = detector.model_config.architecture
    runtime = detector.runtime
    return f"{weights}: {architecture} at {detector.size} on {runtime.name} in {runtime.precision}"


def suggest_tiling(detector: Detector, image_sizes: list[ImageSize]) -> None:
    """Log a hint about --tile if an image is much larger than the detector's input."""
    long_edge = max(map(max, image_sizes), default=0)
    if not detector.config.tile and long_edge >= MIN_DOWNSCALE_FOR_TILING_HINT * detector.size:
        log.info(
            "An image was downscaled from %d to %d pixels. To detect small objects, add --tile.",
            long_edge,
            detector.size,
        )
