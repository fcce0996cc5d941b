"""`tf-yolo labels` and scripts/labels.py."""

from ..api.labels import LabelsConfig, convert_labels
from .parser import parse_arguments

EXAMPLE = "my_data --to yolo --output new --split 0.2"


def main(arguments: list[str]) -> None:
    config = parse_arguments(LabelsConfig, "labels", arguments, EXAMPLE, positional_field="data")
    splits = convert_labels(**vars(config))
    for split_name, dataset in splits.items():
        box_count = sum(len(sample.boxes) for sample in dataset.samples)
        print(f"{split_name}: {len(dataset.samples)} images, {box_count} boxes")
    if config.weights:
        print(f"Wrote {config.output}. The annotations are model predictions: review them.")
    else:
        print(f"Wrote {config.output}")
