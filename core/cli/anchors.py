"""`tf-yolo anchors` and scripts/anchors.py."""

from ..api.anchors import COVERAGE_IOU_THRESHOLD, AnchorCoverage, AnchorsConfig, compare_anchors
from ..utils.errors import YoloError
from .parser import format_command, parse_arguments

EXAMPLE = "VOCdevkit --model yolov3-tiny"


def main(arguments: list[str]) -> None:
    config = parse_arguments(AnchorsConfig, "anchors", arguments, EXAMPLE, positional_field="data")
    comparison = compare_anchors(config)
    print(f"{comparison.box_count} boxes at {config.size}, each matched to its highest-IoU anchor")
    _print_coverage("standard", comparison.standard)
    if isinstance(comparison.fitted, YoloError):
        print(f"fitted: none ({comparison.fitted})")
        return
    _print_coverage("fitted", comparison.fitted)
    print("To train with the fitted anchors:", format_command("train", "--fit-anchors"))


def _print_coverage(title: str, coverage: AnchorCoverage) -> None:
    print(f"{title}:", *(f"{width:g}x{height:g}" for width, height in coverage.anchors))
    print(
        f"  mean IoU {coverage.mean_iou:.3f}; "
        f"{coverage.covered_fraction:.1%} above {COVERAGE_IOU_THRESHOLD}"
    )
