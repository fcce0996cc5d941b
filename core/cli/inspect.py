"""`tf-yolo inspect` and scripts/inspection.py."""

from typing import TYPE_CHECKING

from ..api.inspect import InspectConfig, ModelSummary, inspect
from ..utils.errors import YoloError
from .parser import parse_arguments
from .tables import format_table, format_tensors

if TYPE_CHECKING:
    from ..data.summary import DatasetSummary

EXAMPLE = "my_data --report report"


def main(arguments: list[str]) -> None:
    config = parse_arguments(
        InspectConfig, "inspect", arguments, EXAMPLE, positional_field="subject"
    )
    summary = inspect(**vars(config))
    if isinstance(summary, ModelSummary):
        _print_model_summary(summary)
        return
    _print_dataset_summary(summary)
    if config.report:
        print(f"\nWrote {config.report / 'index.html'}")
    if summary.errors:
        raise YoloError(f"{summary.path}: the errors above would stop training or evaluation")


def _print_model_summary(summary: ModelSummary) -> None:
    print(f"architecture  {summary.architecture} ({summary.kind})")
    print(f"classes       {len(summary.classes)}: {', '.join(summary.classes)}")
    print(f"size          {summary.input_size}")
    print(f"resize        {summary.resize}")
    for output_name, anchors in summary.anchors.items():
        anchor_sizes = [f"{width:g}x{height:g}" for width, height in anchors]
        print(f"anchors       {output_name}:", *anchor_sizes)
    print(f"weights       {summary.weights:,}")
    print(f"operations    {summary.operations / 1e9:.3g} GFLOP per image")
    print(format_tensors(summary.tensors))


def _print_dataset_summary(summary: DatasetSummary) -> None:
    print(f"{summary.path}: {summary.format}")
    print(f"\n{_format_split_counts(summary)}")
    if summary.box_sides:
        print(f"\n{_format_size_quantiles(summary)}")
    sections = {
        "Notes": summary.notes,
        "Findings": [finding.message for finding in summary.findings],
        "Warnings": summary.warnings,
        "Errors": summary.errors,
    }
    for title, messages in sections.items():
        if messages:
            print(f"\n{title} ({len(messages)}):", *messages, sep="\n  ")


def _format_split_counts(summary: DatasetSummary) -> str:
    splits = list(summary.splits.values())
    rows = [
        ["", *summary.splits],
        ["images", *(str(split.photos) for split in splits)],
        ["background", *(str(split.background) for split in splits)],
    ]
    for class_name in splits[0].boxes:
        rows.append([f"  {class_name}", *(str(split.boxes[class_name]) for split in splits)])
    rows.append(["difficult boxes", *(str(split.difficult) for split in splits)])
    return format_table(rows)


def _format_size_quantiles(summary: DatasetSummary) -> str:
    return format_table(
        [
            ["pixels", *summary.box_sides],
            ["image long edge", *(f"{size:.0f}" for size in summary.photo_sides.values())],
            ["sqrt(box area)", *(f"{size:.0f}" for size in summary.box_sides.values())],
        ]
    )
