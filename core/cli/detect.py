"""`tf-yolo detect` and image_demo.py."""

from typing import TYPE_CHECKING

from ..api.detect import DetectConfig, ImageResult, detect_images
from .console import redirect_messages
from .parser import parse_arguments
from .preview import PreviewWindow
from .tables import format_table

if TYPE_CHECKING:
    from ..inference.detections import Detections

EXAMPLE = "image.jpg --weights yolov3-tiny-coco"


def main(arguments: list[str]) -> None:
    config = parse_arguments(
        DetectConfig, "detect", arguments, EXAMPLE, positional_field="image_paths"
    )
    window = PreviewWindow(config.show)

    def show_result(result: ImageResult) -> None:
        if len(result.detections):
            description = _format_detections(result.detections)
        else:
            description = _format_empty_result(result.detections.best_score, config)
        heading = str(result.image_path)
        if result.output_path:
            heading += f" -> {result.output_path}"
        print(f"\n{heading}\n{description}")
        if result.annotated_image is not None:
            window.show_image(result.annotated_image)

    with redirect_messages(config.json, config.csv):
        detect_images(config, on_model_loaded=print, on_image=show_result)


def _format_detections(detections: Detections) -> str:
    rows = [["class", "score", "x1", "y1", "x2", "y2"]]
    for name, score, box in zip(detections.names, detections.scores, detections.xyxy, strict=True):
        coordinates = [f"{coordinate:.0f}" for coordinate in box]
        rows.append([name, f"{score:.3f}", *coordinates])
    return format_table(rows)


def _format_empty_result(best_score: float, config: DetectConfig) -> str:
    message = f"No detections with a score of {config.score:g} or more"
    if config.only and best_score >= config.score:
        return f"{message} for --only {config.only}."
    if best_score:
        return f"{message}. The highest score was {best_score:.3g}; --score sets the threshold."
    return f"{message}."
