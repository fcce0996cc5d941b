"""The settings under which detections are produced, as values and as text."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ..config import DetectionConfig
from ..inference.detector import Detector
from .evaluator import MAP_DETECTION_OPTIONS

STANDARD_SCORE_THRESHOLD: float = MAP_DETECTION_OPTIONS["score"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Protocol:
    """How the evaluated detections were produced.

    Attributes:
        lines: The description for the terminal and the report.
        score_threshold: Lower scores were discarded. None for unfiltered saved detections.
        nms_iou_threshold: None for saved detections.
    """

    lines: list[str]
    score_threshold: float | None
    nms_iou_threshold: float | None = None


def exceeds_standard_score(score_threshold: float | None) -> bool:
    """Return whether `score_threshold` discards detections that the standard AP includes."""
    return score_threshold is not None and score_threshold > STANDARD_SCORE_THRESHOLD


def describe_saved_detections(
    path: Path, detection_count: int, score_threshold: float | None
) -> Protocol:
    if score_threshold is None:
        line = f"{path}: {detection_count} detections, evaluated without postprocessing"
    else:
        line = f"{path}: {detection_count} detections with scores from {score_threshold}"
    return Protocol([line, *_describe_deviations(score_threshold, None)], score_threshold)


def describe_inference(summary_line: str, detector: Detector) -> Protocol:
    """Describe the settings of `detector`, and warn if its graph has a higher score threshold."""
    config = detector.config
    resizing: str = detector.model_config.resize
    if config.square and resizing == "letterbox":
        resizing += " to a square"
    if config.tile:
        resizing += " in tiles"

    score_threshold = config.score
    nms_iou_threshold = config.iou
    scored_classes = "every class"
    end_to_end = detector.model_config.end_to_end
    if end_to_end:
        scored_classes = "the best class"
        score_threshold = max(config.score, end_to_end.score)
        nms_iou_threshold = min(config.iou, end_to_end.iou)  # both are applied, in sequence
    if score_threshold > config.score:
        log.warning(
            "The end-to-end model drops scores below %g, which reduces AP. "
            "To measure its mAP, export it with --score %g.",
            score_threshold,
            config.score,
        )
    settings_line = (
        f"Protocol: {resizing}, scores from {score_threshold} for {scored_classes} of a box, "
        f"NMS at IoU {nms_iou_threshold}"
    )
    lines = [summary_line, settings_line, *_describe_deviations(score_threshold, nms_iou_threshold)]
    return Protocol(lines, score_threshold, nms_iou_threshold)


def _describe_deviations(
    score_threshold: float | None, nms_iou_threshold: float | None
) -> list[str]:
    lines = []
    if exceeds_standard_score(score_threshold):
        lines.append(
            f"Not the standard mAP: --score {score_threshold} truncates the precision-recall "
            f"curves, which reduces AP. The standard threshold is {STANDARD_SCORE_THRESHOLD}."
        )
    if nms_iou_threshold not in (None, DetectionConfig.iou):
        lines.append(
            f"--iou {nms_iou_threshold} is the threshold of NMS (default {DetectionConfig.iou}), "
            "not the IoU at which a detection matches the ground truth."
        )
    return lines
