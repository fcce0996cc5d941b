"""Reading, writing and evaluating files of detections."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from helpers.evaluation import write_detections_json
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tf_yolo.data.reader import read_dataset
from tf_yolo.evaluation.read_results import read_results

from tf_yolo import YoloError

CAT_ROW = ("cat", 0.05, [0, 0, 9, 9])
HOT_DOG_ROW = ("hot/dog", 0.05, [20, 20, 40, 40])
VALID_FILES = {
    "comp4_det_test_aeroplane.txt": "1 0.5 1 1 10 10\n" * 5,
    "coco.json": '[{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.5}]',
    "tf_yolo.json": '[{"image":"1.jpg","detections":[{"class":"cat","score":1,"box":[0,0,9,9]}]}]',
}


@pytest.fixture
def data_arguments():
    """Annotations of two images with the same file name. The image files do not exist."""
    Path("list.names").write_text("cat\nhot/dog\n")
    Path("list.txt").write_text("a/1.jpg 0,0,10,10,0\nb/1.jpg 20,20,40,40,1\n")
    return "--data", "list.txt"


def read_coco_entries(path):
    results = json.loads(path.read_text())
    return sorted((row["image_id"], row["category_id"], row["score"]) for row in results)


def test_voc2007_detections_reproduce_the_published_map(run_evaluate, shared_directory):
    directory = shared_directory / "oracles/voc2007_test"
    metrics = run_evaluate(
        "--detections", directory / "detections", "--data", directory / "ground_truth.txt"
    )
    assert metrics["map_11_point"] == pytest.approx(0.6775, abs=5e-5)
    assert metrics["map_all_point"] == pytest.approx(0.6968, abs=5e-5)


def test_coco_results_reproduce_the_published_ap_and_round_trip(run_evaluate, shared_directory):
    results_path = shared_directory / "oracles/coco_eval/detections.json"
    ground_truth_path = shared_directory / "oracles/coco_eval/ground_truth.json"
    metrics = run_evaluate(
        "--detections", results_path, "--data", ground_truth_path, "--save-coco", "saved.json"
    )
    actual = [metrics["coco"][name] for name in ("AP", "AP50", "AP75")]
    assert actual == pytest.approx([0.503647, 0.696973, 0.571667], abs=1e-6)
    assert read_coco_entries(Path("saved.json")) == read_coco_entries(results_path)


def test_every_saved_format_reproduces_the_model_metrics_without_images(
    run_command, run_evaluate, shapes_dataset, shapes_pb
):
    data_path = Path("set")
    shutil.copytree(shapes_dataset, data_path, ignore=shutil.ignore_patterns("trainval*"))
    save_arguments = ("--save-coco", "coco.json", "--save-devkit", "devkit")
    expected = run_evaluate("--weights", shapes_pb, "--data", data_path, *save_arguments)
    image_directory = next(data_path.glob("**/JPEGImages"))
    detect_arguments = ("--score", 0.005, "--every-class", "--json", "tf_yolo.json")
    run_command("detect", image_directory, "--weights", shapes_pb, *detect_arguments)
    shutil.copytree(next(data_path.glob("**/Annotations")), "annotations only/Annotations")
    for detections_path in ("coco.json", "devkit", "tf_yolo.json"):
        actual = run_evaluate("--detections", detections_path, "--data", "annotations only")
        assert actual["map_all_point"] == pytest.approx(expected["map_all_point"], abs=1e-3)
        assert actual["coco"] == pytest.approx(expected["coco"], abs=1e-3)


def test_images_are_matched_by_path_suffix(run_evaluate, data_arguments):
    rows_by_image = {"C:\\x\\b\\1.jpg": [HOT_DOG_ROW], "y/a/1.png": [("Cat", 0.05, [0, 0, 9, 9])]}
    metrics = run_evaluate(*write_detections_json(rows_by_image), *data_arguments)
    assert metrics["map_all_point"] == 1


def test_save_devkit_rejects_duplicate_file_stems(run_expecting_error, data_arguments):
    arguments = write_detections_json({"a/1.jpg": [CAT_ROW], "b/1.jpg": [HOT_DOG_ROW]})
    message = run_expecting_error("evaluate", *arguments, *data_arguments, "--save-devkit", "out")
    for expected in ("list.txt:1", "list.txt:2", "'1'"):
        assert expected in message


def test_an_ambiguous_image_path_is_rejected(run_expecting_error, data_arguments):
    arguments = write_detections_json({"1.jpg": [CAT_ROW]})
    message = run_expecting_error("evaluate", *arguments, *data_arguments)
    assert "detections.json" in message
    assert "1.jpg" in message
    assert "--data" not in message


def test_detections_of_only_unknown_images_are_rejected(run_expecting_error, data_arguments):
    arguments = write_detections_json({"2.jpg": [CAT_ROW]})
    message = run_expecting_error("evaluate", *arguments, *data_arguments)
    for expected in ("detections.json", "2.jpg", "--data"):
        assert expected in message


def test_devkit_files_escape_class_names_and_round_trip(
    run_evaluate, run_expecting_error, data_arguments
):
    Path("list.txt").write_text("my image.jpg 20,20,40,40,1\n")
    json_arguments = write_detections_json({"my image.jpg": [HOT_DOG_ROW]})
    run_evaluate(*json_arguments, *data_arguments, "--save-devkit", "out")
    line = Path("out/comp4_det_test_hot%2Fdog.txt").read_text()
    assert line == "my image 0.0500000 21.0000 21.0000 40.0000 40.0000\n"

    devkit_arguments = ("--detections", "out", *data_arguments)
    assert run_evaluate(*devkit_arguments)["map_all_point"] == 1
    cat_path = Path("out/comp4_det_test_cat.txt")
    overwrite_error = run_expecting_error("evaluate", *devkit_arguments, "--save-devkit", "out")
    assert str(cat_path) in overwrite_error
    cat_path.write_text("\nmy image 0,5 1 1 9 9\n")
    assert f"{cat_path}:2: " in run_expecting_error("evaluate", *devkit_arguments)


def test_an_unannotated_test_set_is_saved_with_its_coco_ids(
    run_command, shapes_pb, three_class_sample
):
    shutil.copy(three_class_sample.image_path, "a.jpg")
    test_set = {
        "images": [{"id": 7, "file_name": "a.jpg"}],
        "categories": [{"id": 18, "name": "circle"}],
    }
    Path("test-dev.json").write_text(json.dumps(test_set))
    run_command(
        "evaluate", "--weights", shapes_pb, "--data", "test-dev.json", "--save-coco", "out.json"
    )
    top_result = json.loads(Path("out.json").read_text())[0]
    assert top_result["image_id"] == 7
    assert top_result["category_id"] == 18
    assert top_result["score"] > 0.5


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    filename=st.sampled_from(list(VALID_FILES)),
    offset=st.integers(0, 80),
    deleted_length=st.integers(0, 4),
    inserted_text=st.text(' ,:"[]{}.-019eanif\n', max_size=5),
)
def test_corrupt_detections_raise_only_yolo_error(filename, offset, deleted_length, inserted_text):
    Path("list.txt").write_text("1.jpg 0,0,10,10,0\n")
    text = VALID_FILES[filename]
    Path(filename).write_text(text[:offset] + inserted_text + text[offset + deleted_length :])
    dataset = read_dataset(Path("list.txt"), "test", "voc", require_images=False)
    with suppress(YoloError):
        assert len(read_results(Path(filename), dataset)) == 1


@pytest.mark.parametrize(
    ("category_ids", "unknown_id", "offset"), [((0, 1), 0, "+1"), ((2, 3), 3, "-1")]
)
def test_off_by_one_category_ids_are_rejected(
    run_expecting_error, category_ids, unknown_id, offset
):
    box = {"image_id": 0, "bbox": [2, 1, 4, 4]}
    ground_truth = {
        "images": [{"id": 0, "file_name": "0.jpg"}],
        "annotations": [box | {"category_id": 1}],
        "categories": [{"id": 1, "name": "ball"}, {"id": 2, "name": "block"}],
    }
    results = [box | {"category_id": category_id, "score": 0.05} for category_id in category_ids]
    Path("instances.json").write_text(json.dumps(ground_truth))
    Path("results.json").write_text(json.dumps(results))
    arguments = ("--data", "instances.json", "--detections", "results.json")
    message = run_expecting_error("evaluate", *arguments)
    for expected in ("results.json", f"category_id {unknown_id}", offset):
        assert expected in message
