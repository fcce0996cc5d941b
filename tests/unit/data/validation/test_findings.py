"""The findings of a dataset's splits."""

from dataclasses import replace
from pathlib import Path

import pytest
from tf_yolo.data.detection_dataset import Annotation, DetectionDataset, Sample
from tf_yolo.data.validation.findings import collect_findings


def create_sample(*boxes, class_id=0):
    annotations = [Annotation(box, class_id) for box in boxes]
    return Sample.from_annotations(Path("a.jpg"), annotations, "list.txt:3")


@pytest.mark.parametrize(
    ("width", "height", "is_tiny"),
    [(1, 1, True), (3, 3, True), (90, 2.001, True), (0.5, 90, True), (3, 4, False)],
)
def test_tiny_box_limits(width, height, is_tiny):
    dataset = DetectionDataset([create_sample((10, 10, 10 + width, 10 + height))], ("ball",))
    findings = collect_findings({"val": dataset})
    expected = [("tiny_box", "val", "list.txt:3")] if is_tiny else []
    assert [(item.kind, item.split, item.source_location) for item in findings] == expected


def test_background_and_corrupt_images_have_no_findings():
    corrupt_sample = replace(create_sample((0, 0, 1, 1)), is_corrupt=True)
    dataset = DetectionDataset([create_sample(), corrupt_sample], ("ball",))
    assert collect_findings({"train": dataset}) == []


def test_box_counts_of_class_names_are_summed_over_splits():
    class_names = ("truck", "truk")
    box = (0, 0, 9, 9)
    splits = {
        "train": DetectionDataset([create_sample(box)] * 10, class_names),
        "val": DetectionDataset([create_sample(box, class_id=1)], class_names),
    }
    assert [finding.classes for finding in collect_findings(splits)] == [["truk", "truck"]]
