"""`tf-yolo detect`: detection in image files, with annotated images as output."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..utils.errors import YoloError
from ..utils.files import check_output_paths, register_input_paths
from . import enter_command_context
from .demo import DemoConfig, create_demo_detector

if TYPE_CHECKING:
    import numpy as np

    from ..inference.crop_writer import CropWriter
    from ..inference.detections import Detections
    from ..inference.detector import Detector

CROP_DIRECTORY_NAME = "crops"

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class DetectConfig(DemoConfig):
    image_paths: tuple[Path, ...]
    """Images, or directories of images."""
    output: Path = Path("output")
    """The directory for the annotated images and the crops."""


class ImageResult(NamedTuple):
    image_path: Path
    output_path: Path | None  # None without `save`
    detections: Detections
    annotated_image: np.ndarray | None  # [H, W, 3] RGB; only with `show`, to limit memory


@enter_command_context()
def detect_images(
    config: DetectConfig,
    on_model_loaded: Callable[[str], object],
    on_image: Callable[[ImageResult], object],
) -> None:
    """Detect objects in each image, and write the outputs that `config` selects.

    Args:
        config: The images, the model and the outputs.
        on_model_loaded: Called with a one-line summary of the model and its runtime.
        on_image: Called for each image, in input order, once its outputs are written.

    Raises:
        YoloError: If any image failed, after all others have been processed.
    """
    from ..data.image_io import find_images
    from ..inference.crop_writer import CropWriter
    from ..inference.image_argument import reject_url
    from ..inference.pipeline import DETECTION_THREAD_COUNT
    from ..inference.result_writer import ResultWriter
    from ..utils.parallel import capture_errors, prefetch_map
    from .detectors import suggest_tiling

    for path in config.image_paths:
        reject_url(path, "image_paths")
    image_paths = find_images(config.image_paths)
    if not image_paths:
        raise YoloError("No input images. Specify an image or a directory, such as image.jpg.")
    register_input_paths(*image_paths)
    detector = create_demo_detector(config, len(image_paths), on_model_loaded)
    output_paths = list(generate_output_paths(image_paths, config.output))
    check_output_paths(config.json, config.csv)
    if config.save:
        check_output_paths(*output_paths)
    crop_writer = None
    if config.save_crops:
        crop_directory = config.output / CROP_DIRECTORY_NAME
        crop_writer = CropWriter(crop_directory, detector.classes, [config.json, config.csv])

    def process_image(paths: tuple[Path, Path]) -> ImageResult:
        image_path, output_path = paths
        return _process_image(detector, image_path, output_path, config, crop_writer)

    path_pairs = zip(image_paths, output_paths, strict=True)
    results = prefetch_map(capture_errors(process_image), path_pairs, DETECTION_THREAD_COUNT)
    image_sizes = []
    with ResultWriter(config.json, config.csv) as result_writer:
        for result in results:
            if isinstance(result, YoloError):
                log.warning("%s", result)
                continue
            result_writer.add_detections(str(result.image_path), result.detections)
            image_sizes.append(result.detections.photo_size)
            on_image(result)
    suggest_tiling(detector, image_sizes)
    if failure_count := len(image_paths) - len(image_sizes):
        raise YoloError(f"{failure_count} of {len(image_paths)} images failed")


def generate_output_paths(image_paths: list[Path], output_directory: Path) -> Iterator[Path]:
    """Yield a path per image that collides with neither an input nor an earlier output."""
    resolved_directory = output_directory.resolve()
    used_names = {
        path.name.lower() for path in image_paths if path.resolve().parent == resolved_directory
    }
    last_numbers: dict[str, int] = {}
    for image_path in image_paths:
        stem = image_path.stem
        name = f"{stem}_detected.jpg"
        while name.lower() in used_names:
            last_numbers[stem] = last_numbers.get(stem, 1) + 1
            name = f"{stem}_detected_{last_numbers[stem]}.jpg"
        used_names.add(name.lower())
        yield output_directory / name


def _process_image(
    detector: Detector,
    image_path: Path,
    output_path: Path,
    config: DetectConfig,
    crop_writer: CropWriter | None,
) -> ImageResult:
    from ..data.image_io import decode_image, is_decoded_reduced
    from ..visualization.boxes import draw_boxes, save_image

    needs_drawing = config.save or config.show
    if not needs_drawing and not crop_writer:
        return ImageResult(image_path, None, detector.detect(image_path), None)

    # `Detector` decodes a large JPEG file at reduced size. Passing the path keeps the detections
    # equal to those of `--no-save`, `evaluate` and the Python API. A pipe can be read only once.
    is_reduced = os.path.isfile(image_path) and is_decoded_reduced(image_path, detector.size)
    detections = detector.detect(image_path) if is_reduced else None
    annotated_image = None
    with decode_image(image_path) as (image, _):
        if detections is None:
            detections = detector.detect(image)
        if crop_writer:
            crop_writer.write_crops(image, detections, output_path.stem)
        if needs_drawing:
            labels = detections.format_labels()
            annotated_image = draw_boxes(image, detections.xyxy, detections.class_ids, labels)
            if config.save:
                save_image(annotated_image, output_path)
    return ImageResult(
        image_path=image_path,
        output_path=output_path if config.save else None,
        detections=replace(detections, path=image_path),
        annotated_image=annotated_image if config.show else None,
    )
