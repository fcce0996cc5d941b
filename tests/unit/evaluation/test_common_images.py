"""The images on which several models are compared."""

from pathlib import Path

import pytest
from PIL import Image
from tf_yolo.data.discovery.finder import discover_dataset
from tf_yolo.evaluation.comparison import create_summary_table
from tf_yolo.evaluation.metrics import Metrics
from tf_yolo.evaluation.split_selection import SplitSelector, select_common_images
from tf_yolo.evaluation.voc_metrics import OperatingPoint
from tf_yolo.structures.split_record import SplitRecord, compute_image_digest

from tf_yolo import YoloError

IMAGE_INDICES = range(6)


@pytest.fixture(autouse=True)
def annotation_list(isolated_environment):
    for index in IMAGE_INDICES:
        Image.new("RGB", (32, 32), (index, 0, 0)).save(f"{index}.png")
    Path("list.txt").write_text("\n".join(f"{index}.png 1,1,20,20,0" for index in IMAGE_INDICES))


def create_selector(held_out_indices, class_names=("cat", "dog")):
    """None stands for a model without a record of its training images."""
    record = None
    if held_out_indices is not None:
        digests = [compute_image_digest(Path(f"{index}.png")) for index in IMAGE_INDICES]
        held_out = {digests[index] for index in held_out_indices}
        record = SplitRecord().add_run(set(digests) - held_out, held_out)
    return SplitSelector(discover_dataset(Path("list.txt"), None), record, None, class_names)


@pytest.mark.parametrize(
    ("second_held_out", "expected_stems", "expected_training_count", "has_warning"),
    [
        ([0, 1, 2], ["0", "1", "2"], 0, False),
        ([1, 2, 3], ["1", "2"], 0, True),
        (None, ["0", "1", "2"], None, True),
        ([], ["0", "1", "2"], 3, True),
    ],
)
def test_models_are_evaluated_on_the_intersection_of_their_splits(
    caplog, second_held_out, expected_stems, expected_training_count, has_warning
):
    selectors = {"a.pb": create_selector([0, 1, 2]), "b.pb": create_selector(second_held_out)}
    selections = select_common_images(selectors, None)
    for selection in selections.values():
        assert [sample.image_path.stem for sample in selection.dataset.samples] == expected_stems
        assert ("a.pb: 3" in selection.protocol[0]) == has_warning
    assert ("a.pb: 3" in caplog.text) == has_warning
    assert selections["a.pb"].training_image_count == 0
    assert selections["b.pb"].training_image_count == expected_training_count


def test_disjoint_held_out_images_are_an_error():
    selectors = {"a.pb": create_selector([0, 1]), "b.pb": create_selector([2])}
    with pytest.raises(YoloError, match=r"--weights.*a\.pb: 2, b\.pb: 1.*--data"):
        select_common_images(selectors, None)


def test_ambiguous_class_ids_are_an_error():
    selectors = {"a.pb": create_selector(None), "b.pb": create_selector(None, ("dog", "cat"))}
    with pytest.raises(YoloError, match="--classes"):
        select_common_images(selectors, None)


def test_summary_table_marks_models_that_are_not_comparable():
    values = {
        "coco": dict.fromkeys(["AP", "AP50", "AP75"], 0.5),
        "best_f1": OperatingPoint(0.3, 1, 1, 1),
        "image_count": 9,
    }
    metrics_by_model = {
        "a.pb": Metrics([], **values),
        "b.pb": Metrics([], training_image_count=4, **values),
        "c.pb": Metrics([], is_standard_map=False, score_threshold=0.25, **values),
    }
    notes = [row[-1] for row in create_summary_table(metrics_by_model)[1:]]
    assert notes[0] == ""
    assert "4 of 9" in notes[1]
    assert "0.25" in notes[2]
