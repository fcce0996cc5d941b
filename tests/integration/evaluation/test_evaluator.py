"""Evaluation of models."""

from pathlib import Path

import pytest
from tf_yolo.data.synthetic import SHAPE_NAMES

REFERENCE_PROTOCOL = ("--square", "--precision", "float32")


def test_official_tiny_weights_match_the_opencv_map_on_voc(
    run_command, run_evaluate, shared_directory, tiny_weights, tiny_pb
):
    data_arguments = ("--data", shared_directory / "data/voc2012_100")
    metrics = run_evaluate("--weights", tiny_pb, *data_arguments, *REFERENCE_PROTOCOL)
    assert metrics["map_all_point"] == pytest.approx(0.661, abs=0.007)
    assert metrics["coco"]["AP50"] == pytest.approx(metrics["map_all_point"], abs=0.01)
    assert metrics["coco"]["AP"] < metrics["coco"]["AP50"] > metrics["coco"]["AP75"]
    assert len(metrics["per_class"]) == 20
    assert run_evaluate("--weights", tiny_pb, *data_arguments)["map_all_point"] >= 0.673

    run_command("convert", tiny_weights, "--train_from_coco", "--output", "voc.keras")
    voc_metrics = run_evaluate("--weights", "voc.keras", *data_arguments, *REFERENCE_PROTOCOL)
    assert voc_metrics["map_all_point"] == pytest.approx(metrics["map_all_point"], abs=1e-4)


def test_official_tiny_weights_match_the_reference_map_on_coco_in_yolo_text(
    run_evaluate, shared_directory, tiny_pb
):
    data_path = shared_directory / "data/coco_val128"
    metrics = run_evaluate("--weights", tiny_pb, "--data", data_path, *REFERENCE_PROTOCOL)
    assert metrics["map_all_point"] == pytest.approx(0.452, abs=0.007)


def test_evaluate_rejects_a_model_without_a_common_class(
    run_expecting_error, shapes_pb, three_class_sample
):
    Path("list.txt").write_text(f"{three_class_sample.image_path} 1,1,50,50,0")
    arguments = ("--weights", shapes_pb, "--data", "list.txt", "--classes", "voc")
    message = run_expecting_error("evaluate", *arguments)
    for expected in (*SHAPE_NAMES, "aeroplane", "--classes"):
        assert expected in message


def test_boxes_of_a_truncated_image_count_as_false_negatives(
    run_command, run_evaluate, shapes_pb, three_class_sample
):
    image_path = three_class_sample.image_path
    annotations = " ".join(
        ",".join(map(str, [*box, class_id]))
        for box, class_id, _ in three_class_sample.iterate_boxes()
    )
    Path("truncated.jpg").write_bytes(image_path.read_bytes()[:1500])
    Path("list.txt").write_text(f"{image_path} {annotations}\ntruncated.jpg {annotations}")
    arguments = ("--weights", shapes_pb, "--data", "list.txt")
    assert "truncated.jpg" in run_command("evaluate", *arguments).err
    assert run_evaluate(*arguments)["map_all_point"] == 0.5


def test_evaluate_rejects_an_output_that_is_an_input_or_a_hard_link_to_one(
    run_command, run_expecting_error, shapes_pb, synthetic_dataset
):
    run_command("labels", synthetic_dataset, "--to", "coco", "--output", "set")
    annotation_path = Path("set/annotations/instances_test.json")
    image_path = Path("set/images/test/test_000.jpg")
    Path("link.json").hardlink_to(annotation_path)
    original_contents = {path: path.read_bytes() for path in (annotation_path, image_path)}
    outputs = [
        ("--save-coco", annotation_path),
        ("--save-coco", "link.json"),
        ("--json", image_path),
    ]
    for flag, output_path in outputs:
        arguments = ("--weights", shapes_pb, "--data", "set", flag, output_path)
        assert str(output_path) in run_expecting_error("evaluate", *arguments)
    assert {path: path.read_bytes() for path in original_contents} == original_contents
