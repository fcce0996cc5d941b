"""Evaluation of several models in one call."""

import json
from pathlib import Path

import pytest

import tf_yolo
from tf_yolo import YoloError


@pytest.fixture
def model_paths(shapes_pb):
    """Two copies of a model, with the same file name."""
    paths = [Path(directory, "<b>.pb") for directory in ("first", "second")]
    for path in paths:
        path.parent.mkdir()
        shapes_pb.copy(path)
    return list(map(str, paths))


def test_each_model_has_its_own_row_and_outputs(
    run_command, run_evaluate, model_paths, synthetic_dataset
):
    expected = run_evaluate("--weights", model_paths[1], "--data", synthetic_dataset)
    arguments = ["--weights", *model_paths, "--data", synthetic_dataset, "--json", "all.json"]
    arguments += ["--report", "report", "--save-coco", "coco.json", "--save-devkit", "devkit"]
    output_lines = run_command("evaluate", *arguments).out.splitlines()

    metrics_by_model = json.loads(Path("all.json").read_text())
    assert list(metrics_by_model) == model_paths
    assert metrics_by_model[model_paths[1]] == expected
    page = Path("report/index.html").read_text()
    assert "<b>" not in page
    for number, model_path in enumerate(model_paths, start=1):
        [row] = [line for line in output_lines if line.startswith(f"{number} {model_path}")]
        assert row.split()[3] == f"{100 * expected['map_all_point']:.2f}"
        label = f"{number}-_b_"
        assert f'href="{label}/index.html"' in page
        assert Path(model_path).parent.name in Path("report", label, "index.html").read_text()
        assert json.loads(Path(f"coco-{label}.json").read_text())
        assert len(list(Path("devkit", label).iterdir())) == 3


def test_list_of_weights_returns_a_dictionary(shapes_pb, synthetic_dataset):
    metrics_by_model = tf_yolo.evaluate(weights=[shapes_pb], data=synthetic_dataset)
    assert metrics_by_model[str(shapes_pb)].image_count == 4


def test_inputs_and_outputs_are_checked_before_any_model_runs(model_paths, synthetic_dataset):
    options = {"data": synthetic_dataset, "report": "report"}
    with pytest.raises(YoloError, match=r"--weights.*absent\.pb"):
        tf_yolo.evaluate(weights=[model_paths[0], "absent.pb"], **options)
    with pytest.raises(YoloError, match=r"coco-2-_b_\.json"):
        tf_yolo.evaluate(
            weights=model_paths, json="coco-2-_b_.json", save_coco="coco.json", **options
        )
    assert not Path("report").exists()
