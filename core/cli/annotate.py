"""`tf-yolo annotate` and scripts/voc_annotation.py."""

from ..api.annotate import AnnotateConfig, write_annotation_lists
from .parser import parse_arguments

EXAMPLE = "--data_path VOC --download"


def main(arguments: list[str]) -> None:
    config = parse_arguments(AnnotateConfig, "annotate", arguments, EXAMPLE)
    datasets = write_annotation_lists(config)
    for list_path, dataset in datasets.items():
        box_count = sum(len(sample.boxes) for sample in dataset.samples)
        difficult_count = sum(sample.difficult.sum() for sample in dataset.samples)
        print(
            f"Wrote {list_path}: {len(dataset.samples)} images, "
            f"{box_count} boxes ({difficult_count} difficult)"
        )
    class_names = datasets[config.test_annotation].class_names
    print(f"{len(class_names)} classes: {', '.join(class_names)}")
